import type { Columns } from '../pipeline/flow.ts';
import type { Tuning } from '../protocol/settings.ts';
import { gather, joined, orderByBucket } from './arrays.ts';
import type { Table } from './overflow.ts';

/** What each value costs beyond itself: its key's number, and its place once the groups are laid out. */
const BYTES_PER_VALUE = 20;
const BYTES_PER_GROUP = 64;
/** The values are laid out in one array, and V8 has none longer than about 2²⁷. */
export const MAX_GROUPED_VALUES = 120_000_000;

/** A batch of values as it came, with the number of each one's key. */
interface ValueBatch {
  readonly owners: Uint32Array;
  readonly values: unknown[];
  readonly bytes: number;
}

/** One input's values, and their positions in order of key. */
interface SortedValues {
  readonly values: unknown[];
  readonly order: Uint32Array;
  readonly ends: Uint32Array;
}

/**
 * Values by key, from one or more inputs. The groups' arrays are made only as they are given out, which keeps garbage
 * collection cheap, and adding a value touches nothing but the table.
 */
export class Groups {
  readonly table: Table;
  valueCount = 0;
  readonly #sides: ValueBatch[][];
  #valueBytes = 0;

  constructor(table: Table, sideCount: number) {
    this.table = table;
    this.#sides = Array.from({ length: sideCount }, () => []);
  }

  get bytes(): number {
    return this.table.byteSize + this.#valueBytes + 4 * this.#sides.length * this.table.size;
  }

  add(side: number, { keys, values, bytes }: Columns & { bytes: number }): void {
    const { table } = this;
    const owners = new Uint32Array(keys.length);
    for (let index = 0; index < keys.length; index++) owners[index] = table.add(keys.at(index));
    this.#sides[side]!.push({ owners, values, bytes });
    this.#valueBytes += bytes + BYTES_PER_VALUE * values.length;
    this.valueCount += values.length;
  }

  /** The key whose values take the most room. The values of one batch count as equal in size. */
  largest(): { key: unknown; bytes: number } {
    const totals = new Float64Array(this.table.size);
    let top = 0;
    for (const { owners, bytes } of this.#sides.flat()) {
      const valueBytes = BYTES_PER_VALUE + bytes / owners.length;
      for (let index = 0; index < owners.length; index++) {
        const owner = owners[index]!;
        totals[owner]! += valueBytes;
        if (totals[owner]! > totals[top]!) top = owner;
      }
    }
    return { key: this.table.keys[top], bytes: totals[top] ?? 0 };
  }

  /** Gives one input's pairs back as they came, with their keys' indexes, and lets them go. */
  *takePairs(side: number): Generator<[pairs: Columns, indexes: Uint32Array]> {
    for (const held = this.#sides[side]!.reverse(); held.length > 0;) {
      const { owners, values } = held.pop()!;
      yield [{ keys: gather(this.table.keys, owners), values }, owners];
    }
  }

  /** Gives each key with its group, or with a group for each input if there are several, and then lets all go. */
  *takeGroups({ batchBytes, maxBatchRecords }: Tuning): Generator<Columns> {
    const { keys } = this.table;
    const bytesPerValue = this.bytes / this.valueCount;
    const sides = this.#sides.map((held) => layOut(held.splice(0), keys.length));
    for (let start = 0, end = 0; start < keys.length; start = end) {
      const limit = Math.min(keys.length, start + maxBatchRecords);
      for (let bytes = 0; end < limit && bytes < batchBytes; end++) {
        for (const { ends } of sides) bytes += BYTES_PER_GROUP + bytesPerValue * (ends[end]! - startOf(ends, end));
        // A large group gets a batch of its own.
        if (bytes > 2 * batchBytes && end > start) break;
      }
      const groups = sides.map((side) => groupsOf(side, start, end));
      yield { keys: keys.slice(start, end), values: sideBySide(groups) };
    }
    keys.length = sides.length = 0;
  }
}

const startOf = (ends: Uint32Array, key: number): number => (key === 0 ? 0 : ends[key - 1]!);

function layOut(held: readonly ValueBatch[], keyCount: number): SortedValues {
  const values = joined(held.map((batch) => batch.values));
  const owners = new Uint32Array(values.length);
  for (let index = 0, at = 0; index < held.length; at += held[index]!.owners.length, index++)
    owners.set(held[index]!.owners, at);
  return { values, ...orderByBucket(owners, keyCount) };
}

function groupsOf({ values, order, ends }: SortedValues, start: number, end: number): unknown[][] {
  const first = startOf(ends, start);
  // A key that has the table to itself may be so large that there is no room for a copy.
  if (end - start === 1 && ends[start]! - first === values.length && values.length > 0) return [values];
  const gathered = gather(values, order.subarray(first, ends[end - 1]));
  const groups = new Array<unknown[]>(end - start);
  for (let key = start; key < end; key++)
    groups[key - start] = gathered.slice(startOf(ends, key) - first, ends[key]! - first);
  return groups;
}

function sideBySide(sides: readonly unknown[][][]): unknown[] {
  const [left, right] = sides as [unknown[][], unknown[][]];
  if (sides.length === 1) return left;
  if (sides.length === 2) return left.map((group, index) => [group, right[index]]);
  return left.map((_, index) => sides.map((groups) => groups[index]));
}
