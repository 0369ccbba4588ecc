// Work that outlives the program. A durable RDD is stored in units, each a split of an input file or a partition, and a
// unit in segments, each the output for a run of its input records. A segment's name says all that, so listing a folder
// shows what is finished. Start here, then read `runs.ts` (the folders) and `folder.ts` (the files).
// `rdd/durable.ts` decides what to reuse, and `executor/operators/durable.ts` reads, computes and stores.

import type { DurableFolder } from './folder.ts';

/** The output for the input records `from` up to `to`, which is `Infinity` in a unit's last segment. */
export interface Segment {
  readonly name: string;
  readonly unitKey: string;
  readonly from: number;
  readonly to: number;
}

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
export async function openSegment(
  folder: DurableFolder,
  { name, unitKey }: Segment,
): Promise<Iterable<Uint8Array> | AsyncIterable<Uint8Array> | undefined> {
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
  readonly #units = new Map<string, Map<string, Segment>>();

  /** Takes a fresh listing of the folder. */
  reset(names: readonly string[]): void {
    this.#units.clear();
    for (const name of names) this.update(name, true);
  }

  /** Other names than those of segments are ignored. */
  update(name: string, isStored: boolean): void {
    const segment = parseSegment(name);
    if (!segment) return;
    const segments = this.#units.get(segment.unitKey) ?? new Map<string, Segment>();
    this.#units.set(segment.unitKey, segments);
    if (isStored) segments.set(name, segment);
    else segments.delete(name);
  }

  /** The row of segments that gets furthest from a unit's start without a gap. Several writers may have left others. */
  rowOf(unitKey: string): Segment[] {
    const arrivals = new Map<number, Segment>();
    let furthest = 0;
    for (const segment of [...(this.#units.get(unitKey)?.values() ?? [])].sort((a, b) => a.from - b.from)) {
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
