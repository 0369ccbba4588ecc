// Where the buckets of a shuffle lie. Only those that have records are listed, at a few bytes each, so that a shuffle
// between many partitions costs no more than its records do.
import type { BucketPlace, MapStatus } from '../protocol/messages.ts';

/** A bucket's place, with the bucket's number in a map task's list, or the map partition's in a reducer's. */
export interface Entry extends BucketPlace {
  readonly id: number;
}

/** One bucket of one map task's output. */
export interface BucketSource extends BucketPlace {
  readonly status: MapStatus;
}

// A list is its entries' numbers one after another, seven bits to a byte. The top bit says that a number goes on.
const BASE = 128;

function lengthOf(number: number): number {
  let length = 1;
  for (let rest = number; rest >= BASE; rest /= BASE) length++;
  return length;
}

const bytesFor = (id: number, { size, offset, indexBytes }: BucketPlace): number =>
  lengthOf(id) + lengthOf(size) + lengthOf(offset) + lengthOf(indexBytes);

/** Gives the position after the entry. */
function write(list: Uint8Array, start: number, id: number, { size, offset, indexBytes }: BucketPlace): number {
  let at = start;
  for (let rest of [id, size, offset, indexBytes]) {
    for (; rest >= BASE; rest = Math.floor(rest / BASE)) list[at++] = BASE + (rest % BASE);
    list[at++] = rest;
  }
  return at;
}

export function packEntries(entries: readonly Entry[]): Uint8Array {
  const list = new Uint8Array(entries.reduce((sum, entry) => sum + bytesFor(entry.id, entry), 0));
  let at = 0;
  for (const entry of entries) at = write(list, at, entry.id, entry);
  return list;
}

export function entriesIn(list: Uint8Array): Entry[] {
  let at = 0;
  const next = (): number => {
    let [number, unit] = [0, 1];
    for (; list[at]! >= BASE; unit *= BASE) number += (list[at++]! - BASE) * unit;
    return number + list[at++]! * unit;
  };
  const entries: Entry[] = [];
  while (at < list.length) entries.push({ id: next(), size: next(), offset: next(), indexBytes: next() });
  return entries;
}

/** The lists of a shuffle's map tasks, turned into one for each reducer. */
export class ShuffleIndex {
  readonly statuses: readonly MapStatus[];
  readonly #lists: Uint8Array;
  /** Where each bucket's list ends. Empty buckets after the last that has records are left out. */
  readonly #ends: number[] = [];

  constructor(statuses: readonly MapStatus[]) {
    this.statuses = statuses;
    const lengths: number[] = [];
    for (const [map, { buckets }] of statuses.entries())
      for (const entry of entriesIn(buckets)) lengths[entry.id] = (lengths[entry.id] ?? 0) + bytesFor(map, entry);
    const ends = this.#ends;
    let total = 0;
    for (const length of lengths) {
      ends.push(total);
      total += length ?? 0;
    }
    this.#lists = new Uint8Array(total);
    for (const [map, { buckets }] of statuses.entries())
      for (const entry of entriesIn(buckets)) ends[entry.id] = write(this.#lists, ends[entry.id]!, map, entry);
  }

  /** In the order of the map partitions. */
  sourcesOf(bucket: number): BucketSource[] {
    if (bucket >= this.#ends.length) return [];
    const entries = entriesIn(this.#lists.subarray(this.#ends[bucket - 1] ?? 0, this.#ends[bucket]));
    return entries.map(({ id, size, offset, indexBytes }) => ({
      status: this.statuses[id]!,
      size,
      offset,
      indexBytes,
    }));
  }
}
