import type { FileSplit } from '../../io/contract.ts';
import type { BadRecord, FolderPicker, Pruning } from '../../io/index.ts';
import { type Layout, type Reading, sliceOf, type SpooledBatch, totalLength } from '../layout.ts';
import { operator, type UserFunction } from './declaration.ts';

/** The partitions of the lineage that a checkpoint has replaced. */
type Replaced = Pick<Layout, 'partitionCount' | 'partitioning'>;

/** The records of a batch from `from` up to `to`. */
export type SpooledSlice = SpooledBatch & { readonly from: number; readonly to: number };

/** As for files, the default partition count keeps a partition to about this size. */
const MAX_SPOOLED_PARTITION_BYTES = 32 << 20;

function sliceEvenly(batches: readonly SpooledBatch[], partitionCount: number): SpooledSlice[][] {
  const total = batches.reduce((sum, { count }) => sum + count, 0);
  let [next, from] = [0, 0];
  return Array.from({ length: partitionCount }, (_, at) => {
    const [start, end] = sliceOf(total, partitionCount, at);
    const slices: SpooledSlice[] = [];
    for (let left = end - start; left > 0;) {
      const batch = batches[next]!;
      const to = Math.min(batch.count, from + left);
      slices.push({ ...batch, from, to });
      left -= to - from;
      [next, from] = to === batch.count ? [next + 1, 0] : [next, to];
    }
    return slices;
  });
}

/** The spool lasts while its `owner` can be reached, so a stage that still has this layout keeps it too. */
const spooledLayout = (splits: SpooledSlice[][], owner: object): Layout<SpooledSlice[]> & { owner: object } => ({
  owner,
  partitionCount: splits.length,
  splitOf: (at) => splits[at]!,
  sizeOf: (at) => splits[at]!.reduce((sum, { from, to }) => sum + to - from, 0),
});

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

  /** The spool's id says only where the records are. The splits say which they are. */
  fromAsync: operator<{ tuning: { spoolId: string }; planning: { partitionCount?: number } }, SpooledSlice[]>(
    {},
    async ({ tuning, planning }, context) => {
      const batches = await context.fillSpool(tuning.spoolId);
      const slots = context.defaultPartitions();
      const waves = Math.max(1, Math.ceil(totalLength(batches) / MAX_SPOOLED_PARTITION_BYTES / slots));
      const splits = sliceEvenly(batches, planning.partitionCount ?? waves * slots);
      return spooledLayout(splits, planning);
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
      /** Set for one stage at a time, and never in the plan: see `scheduler/pruning.ts`. */
      tuning?: { pruning: Pruning };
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
