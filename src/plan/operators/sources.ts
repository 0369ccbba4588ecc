import type { FileSplit } from '../../io/contract.ts';
import type { BadRecord, FolderPicker } from '../../io/index.ts';
import { sliceOf, totalLength } from '../layout.ts';
import type { Layout, Reading } from '../layout.ts';
import { operator } from './declaration.ts';
import type { UserFunction } from './declaration.ts';

/** The partitions of the lineage that a checkpoint has replaced. */
type Replaced = Pick<Layout, 'partitionCount' | 'partitioning'>;

/** Operators without inputs. Where `partitionCount` is optional, it defaults to one for each slot. */
export const SOURCES = {
  /** Each piece is a list of encoded batches, and each partition a run of pieces. */
  parallelize: operator<{ planning: { pieces: readonly Uint8Array[][]; partitionCount?: number } }, Uint8Array[]>(
    {},
    ({ planning: { pieces, partitionCount: given } }, context) => {
      const partitionCount = given ?? context.defaultPartitions();
      const splitOf = (at: number): Uint8Array[] => pieces.slice(...sliceOf(pieces.length, partitionCount, at)).flat();
      return { partitionCount, splitOf, sizeOf: (at) => totalLength(splitOf(at)) };
    },
  ),

  range: operator<
    { start: number; step: number; planning: { length: number; partitionCount?: number } },
    [firstIndex: number, endIndex: number]
  >({}, ({ planning }, context) => {
    const { length, partitionCount = context.defaultPartitions() } = planning;
    return {
      partitionCount,
      splitOf: (at) => sliceOf(length, partitionCount, at),
      sizeOf: () => length / partitionCount,
    };
  }),

  files: operator<
    {
      reading: Reading;
      onBadRecord?: UserFunction<[BadRecord]>;
      planning: { patterns: readonly string[]; pickFolder?: FolderPicker };
    },
    FileSplit[]
  >({}, ({ reading, planning }, context) => context.splitFiles(reading, planning.patterns, planning.pickFolder)),

  /** Part of laying out `files`. Each partition runs one of the format's probes, and its one record is the finding. */
  probe: operator<{ reading: Reading; planning: { probes: readonly unknown[] } }, unknown>(
    {},
    ({ planning: { probes } }) => ({ partitionCount: probes.length, splitOf: (at) => probes[at] }),
  ),

  /** Reads the part files of a checkpoint. */
  checkpoint: operator<{ folder: string; planning: Replaced }>({}, ({ planning }) => planning),

  /** Stands for the lineage that a local checkpoint cut off, and fails if it is ever computed. */
  lostLineage: operator<{ planning: Replaced }>({}, ({ planning }) => planning),
};
