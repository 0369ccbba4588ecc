import { hashKey, keysEqual, KeyTable } from '../codec/index.ts';
import { pairFlow } from '../pipeline/flow.ts';
import type { Columns, Flow } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { BucketFile } from './bucket-file.ts';
import { Scatter } from './scatter.ts';
import { SortedRuns } from './sorted-runs.ts';

// What combining and grouping do when their keys do not fit in memory. They give keys in order of first arrival, and
// must do so however they spill, or two reads of one shuffle would not line up. So each pair that is spilled takes its
// position along, the keys are divided by hash until they fit, and the results are merged by position.

/** A key as it is spilled: behind a number that rises in the order in which the pairs arrived. */
type NumberedKey = [position: number, key: unknown];

/** The part of a `KeyTable` that combining and grouping use. */
export type Table = Pick<KeyTable, 'add' | 'keys' | 'size' | 'byteSize'>;

const NUMBERED_KEY_BYTES = 80;

/** A table of spilled keys. Each keeps the position that it first came with. */
class NumberedKeyTable implements Table {
  readonly keys: NumberedKey[] = [];
  readonly #table = new KeyTable();

  get size(): number {
    return this.keys.length;
  }

  get byteSize(): number {
    return this.#table.byteSize + NUMBERED_KEY_BYTES * this.size;
  }

  add(numbered: NumberedKey): number {
    const index = this.#table.add(numbered[1]);
    if (index === this.keys.length) this.keys.push([numbered[0], this.#table.keys[index]]);
    return index;
  }
}

const BUCKET_BITS = 5;
/** By here a million-fold of the memory has been divided. What still does not fit is a few huge keys. */
const MAX_DEPTH = 4;

/** The inputs of one pass, in the order in which it reads them. One that has no pairs may be absent. */
export type Sides = readonly (Flow | undefined)[];

interface Bucket {
  readonly sides: Sides;
  /** Its key, if it has just one. */
  readonly onlyKey: NumberedKey | null;
}

/** Where one pass puts the pairs that it has no room for: in buckets by hash, with a file for each side. */
export class Overflow {
  /** How often the pass's keys have been divided already. Above 0 they are numbered. */
  readonly depth: number;
  readonly #task: RunningTask;
  readonly #scatters: (Scatter | undefined)[] = [];
  /** For each bucket, the first key that went there, or `null` once another has followed it. */
  readonly #onlyKeys = new Array<NumberedKey | null | undefined>(1 << BUCKET_BITS).fill(undefined);
  #position = 0;

  constructor(task: RunningTask, depth: number) {
    this.#task = task;
    this.depth = depth;
  }

  get isEmpty(): boolean {
    return this.#scatters.length === 0;
  }

  newTable(): Table {
    return this.depth === 0 ? new KeyTable() : new NumberedKeyTable();
  }

  /** The user's key, from one that the pass has read. */
  plainKey(key: unknown): unknown {
    return this.depth === 0 ? key : (key as NumberedKey)[1];
  }

  /** Whether spilling a table of so many keys would get anywhere. */
  canDivide(keyCount: number): boolean {
    return this.depth === 0 || (this.depth < MAX_DEPTH && keyCount > 1);
  }

  /** Pairs must be written in their order of arrival, one batch at a time. */
  async write(side: number, { keys, values, bytes }: Columns): Promise<void> {
    const task = this.#task;
    this.#scatters[side] ??= new Scatter(
      task,
      await BucketFile.create(task, 'spill'),
      1 << BUCKET_BITS,
      this.#bucketOf,
    );
    const first = this.#position;
    this.#position += keys.length;
    const numbered = this.depth === 0 ? keys.map((key, index) => [first + index, key]) : keys;
    await this.#scatters[side].write({ keys: numbered, values, bytes });
  }

  /** Ends the writing, and gives each bucket that has any pairs. */
  async buckets(): Promise<Bucket[]> {
    for (const scatter of this.#scatters) {
      if (!scatter) continue;
      await scatter.flush();
      await scatter.file.flush();
      this.#task.metrics.spilledDiskBytes += scatter.file.writer.size;
    }
    return this.#onlyKeys.flatMap((onlyKey, bucket) => {
      if (onlyKey === undefined) return [];
      const sides = Array.from(this.#scatters, (scatter) =>
        scatter?.file.extentsOf(bucket).length ? pairFlow(scatter.file.read(bucket)) : undefined,
      );
      return { sides, onlyKey };
    });
  }

  async remove(): Promise<void> {
    for (const scatter of this.#scatters) await scatter?.file.remove();
  }

  /** Each depth mixes the hash anew, since the keys of one bucket agree in the bits that chose it. */
  readonly #bucketOf = (spilled: unknown): number => {
    const numbered = spilled as NumberedKey;
    const bucket = Math.imul(hashKey(numbered[1]), 0x9e3779b1 + this.depth * 0x3c6ef372) >>> (32 - BUCKET_BITS);
    const onlyKey = this.#onlyKeys[bucket];
    if (onlyKey === undefined) this.#onlyKeys[bucket] = numbered;
    else if (onlyKey !== null && !keysEqual(onlyKey[1], numbered[1])) this.#onlyKeys[bucket] = null;
    return bucket;
  };
}

/** Gives each key of its input once, in order of first arrival. Or it gives none, and writes all to the overflow. */
export type Pass = (sides: Sides, overflow: Overflow) => AsyncGenerator<Columns>;

/** Runs a pass over the input, and again over each bucket of whatever overflows. */
export async function* inArrivalOrder(task: RunningTask, input: Sides, pass: Pass): AsyncGenerator<Columns> {
  const first = new Overflow(task, 0);
  yield* pass(input, first);
  if (first.isEmpty) return;

  const runs = new SortedRuns(task, (a, b) => (a as NumberedKey)[0] - (b as NumberedKey)[0]);
  const stillNeeded: Overflow[] = [];
  const divide = async (overflow: Overflow): Promise<void> => {
    const buckets = await overflow.buckets();
    for (const { sides, onlyKey } of buckets) {
      const next = new Overflow(task, overflow.depth + 1);
      // A key that is alone may be huge, and its place is known without writing its result and reading it back.
      if (onlyKey) runs.defer(onlyKey, () => onlyBatchOf(pass(sides, next)));
      else {
        await runs.add(pass(sides, next));
        await divide(next);
      }
    }
    if (buckets.some(({ onlyKey }) => onlyKey)) stillNeeded.push(overflow);
    else await overflow.remove();
  };
  try {
    await divide(first);
    for await (const { keys, values } of runs.merged())
      yield { keys: (keys as NumberedKey[]).map((numbered) => numbered[1]), values };
  } finally {
    await runs.remove();
    for (const overflow of stillNeeded) await overflow.remove();
  }
}

async function onlyBatchOf(batches: AsyncIterable<Columns>): Promise<Columns> {
  let only: Columns | undefined;
  for await (const batch of batches) only = batch;
  return only!;
}
