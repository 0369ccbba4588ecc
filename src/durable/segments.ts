// Work that outlives the program. A durable RDD is stored in units, each a split of an input file or a partition, and a
// unit in segments, each the output for a run of its input records. A segment's name says all that, so listing a folder
// shows what is finished. Start here, then read `packs.ts` (small units), `runs.ts` (the folders) and `folder.ts` (the files).
// `rdd/durable.ts` decides what to reuse, and `executor/operators/durable.ts` reads, computes and stores.

import type { DurableFolder } from './folder.ts';
import { tablesOf } from './packs.ts';

/** The output for the input records `from` up to `to`, which is `Infinity` in a unit's last segment. */
export interface Segment {
  /** Its file, which for a whole unit may be a pack. */
  readonly name: string;
  readonly unitKey: string;
  readonly from: number;
  readonly to: number;
}

export type Frames = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

const SEGMENT_NAME = /^([\w-]+)\.(\d+)\.(\d+|end)\.[\w-]+\.segment$/;

/** `writerId` is new for each segment, so that no two attempts or programs ever write the same file. */
export const segmentName = (unitKey: string, from: number, to: number, writerId: string): string =>
  `${unitKey}.${from}.${to === Infinity ? 'end' : to}.${writerId}.segment`;

export const overflowName = (unitKey: string, writerId: string, index: number): string =>
  `${unitKey}.${writerId}.${index}.overflow`;

export function parseSegment(name: string): Segment | undefined {
  const [, unitKey, from, to] = SEGMENT_NAME.exec(name) ?? [];
  return unitKey ? { name, unitKey, from: Number(from), to: to === 'end' ? Infinity : Number(to) } : undefined;
}

/** A segment's frames, or nothing if any of its files is gone or damaged. All are checked before the first is given. */
export async function openSegment(folder: DurableFolder, { name, unitKey }: Segment): Promise<Frames | undefined> {
  const last = await folder.read(name);
  if (!last?.overflowCount) return last?.frames;
  const writerId = name.split('.')[3]!;
  const names = Array.from({ length: last.overflowCount }, (_, index) => overflowName(unitKey, writerId, index));
  for (const each of names) if (!(await folder.read(each))) return undefined;
  return (async function* () {
    for (const each of names) {
      const contents = await folder.read(each);
      if (!contents)
        throw new Error(`The file ${each} in ${folder.path} was removed or damaged while it was being read.`);
      yield* contents.frames;
    }
    yield* last.frames;
  })();
}

/** The segments of one folder that the driver knows of: those that it listed, and those that attempts have reported. */
export class SegmentIndex {
  /** Rises whenever a unit may have ceased to be finished. */
  losses = 0;
  readonly #units = new Map<string, Map<string, Segment>>();
  /** The keys of the units in each pack. */
  readonly #packs = new Map<string, readonly string[]>();

  /** Lists the folder afresh, and gives the names of all its files. */
  async refresh(folder: DurableFolder): Promise<string[]> {
    const names = await folder.names();
    const tables = await tablesOf(folder, names);
    this.losses++;
    this.#units.clear();
    this.#packs.clear();
    for (const name of names)
      this.update(
        name,
        true,
        tables.get(name)?.map(({ unitKey }) => unitKey),
      );
    return names;
  }

  /** A pack that is stored comes with the keys of its units. Other files than packs and segments are ignored. */
  update(name: string, isStored: boolean, packedKeys = this.#packs.get(name)): void {
    if (!isStored) this.losses++;
    if (packedKeys) this.#packs.set(name, packedKeys);
    const packed = packedKeys?.map((unitKey) => ({ name, unitKey, from: 0, to: Infinity }));
    for (const segment of packed ?? [parseSegment(name) ?? []].flat()) {
      const segments = this.#units.get(segment.unitKey) ?? new Map<string, Segment>();
      this.#units.set(segment.unitKey, segments);
      if (isStored) segments.set(name, segment);
      else segments.delete(name);
    }
  }

  /** The row of segments that gets furthest from a unit's start without a gap. Several writers may have left others. */
  rowOf(unitKey: string): Segment[] {
    const segments = this.#units.get(unitKey);
    if (!segments) return [];
    const arrivals = new Map<number, Segment>();
    let furthest = 0;
    for (const segment of [...segments.values()].sort((a, b) => a.from - b.from)) {
      const { from, to } = segment;
      if (to <= from || arrivals.has(to) || (from > 0 && !arrivals.has(from))) continue;
      arrivals.set(to, segment);
      furthest = Math.max(furthest, to);
    }
    const row: Segment[] = [];
    for (let last = arrivals.get(furthest); last; last = arrivals.get(last.from)) row.push(last);
    return row.reverse();
  }

  isFinished(unitKey: string): boolean {
    return this.rowOf(unitKey).at(-1)?.to === Infinity;
  }
}
