import type { SizedSplit } from '../io/splits.ts';
import { type DurableFolder, readEach } from './folder.ts';
import { readValues, writeValues } from './runs.ts';
import type { SegmentIndex } from './segments.ts';

// Where files are cut into splits depends on all the input and on the number of slots, so one more file would move every
// cut. A file therefore keeps the cuts under which its results were stored. Files named ID.cuts remember them.

export interface FileUnit {
  readonly key: string;
  readonly fileKey: string;
  readonly split: SizedSplit;
}

type Cut = readonly Omit<SizedSplit, 'path' | 'version'>[];

const keyOf = (fileKey: string, { offset, length }: Cut[number]): string => `${fileKey}-${offset}-${length}`;

/** Each reading of a file, as its splits in order, with the partition of each. A file may be listed twice. */
function readingsIn(partitions: readonly (readonly SizedSplit[])[]): { split: SizedSplit; partition: number }[][] {
  const readings: { split: SizedSplit; partition: number }[][] = [];
  for (const [partition, splits] of partitions.entries()) {
    for (const split of splits) {
      const before = readings.at(-1)?.at(-1)!.split;
      if (before?.path !== split.path || before.offset >= split.offset) readings.push([]);
      readings.at(-1)!.push({ split, partition });
    }
  }
  return readings;
}

export interface StoredFiles {
  readonly folder: DurableFolder;
  readonly names: readonly string[];
  readonly index: SegmentIndex;
}

/** The units of each partition, in the order of the input. A unit goes to the partition that now has its first byte. */
export async function fileUnitsOf(
  partitions: readonly (readonly SizedSplit[])[],
  fileKeyOf: (split: SizedSplit) => string,
  { folder, names, index }: StoredFiles,
  newId: string,
): Promise<FileUnit[][]> {
  const known = new Map<string, Cut[]>();
  const lists = names.filter((name) => name.endsWith('.cuts'));
  for (const list of (await readEach(lists, (name) => readValues<[string, Cut]>(folder, name))).values()) {
    for (const [fileKey, cut] of list ?? []) known.set(fileKey, [...(known.get(fileKey) ?? []), cut]);
  }
  const units = partitions.map((): FileUnit[] => []);
  const added: [string, Cut][] = [];
  for (const reading of readingsIn(partitions)) {
    const { path, version, isReplaced } = reading[0]!.split;
    const fileKey = fileKeyOf(reading[0]!.split);
    const stored = known.get(fileKey) ?? [];
    const planned = reading.map(({ split: { path: _, version: __, ...rest } }) => rest);
    const cut = mostAdvanced([planned, ...stored], fileKey, index);
    const isKnown = (other: Cut): boolean =>
      other.length === cut.length && other.every(({ offset }, at) => offset === cut[at]!.offset);
    if (!stored.some(isKnown)) added.push([fileKey, cut]);
    for (const piece of cut) {
      const { partition } = reading.findLast(({ split }) => split.offset <= piece.offset) ?? reading[0]!;
      units[partition]!.push({ key: keyOf(fileKey, piece), fileKey, split: { ...piece, path, version, isReplaced } });
    }
  }
  if (added.length > 0) await writeValues(folder, `${newId}.cuts`, added);
  return units;
}

/** The first of the cuts under which most is stored. An unfinished split counts half. */
function mostAdvanced(cuts: readonly Cut[], fileKey: string, index: SegmentIndex): Cut {
  const weightOf = (piece: Cut[number]): number => {
    const last = index.rowOf(keyOf(fileKey, piece)).at(-1);
    return last ? piece.length / (last.to === Infinity ? 1 : 2) : 0;
  };
  const weights = cuts.map((cut) => cut.reduce((sum, piece) => sum + weightOf(piece), 0));
  return cuts[weights.indexOf(Math.max(...weights))]!;
}
