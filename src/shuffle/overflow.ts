import { hashKey, keysEqual, KeyTable } from '../codec/index.ts';
import { type Columns, type Flow, pairFlow } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { BucketFile, type PositionedPairs } from './bucket-file.ts';
import { Scatter } from './scatter.ts';
import { SortedRuns } from './sorted-runs.ts';

// What combining and grouping do when their keys do not fit in memory. They give keys in order of first arrival, and
// must do so however they spill, or two reads of one shuffle would not line up. So each pair that is spilled takes its
// position along, the keys are divided by hash until they fit, and the results are merged by position.

/** The part of a `KeyTable` that combining and grouping use. */
export type Table = Pick<KeyTable, 'add' | 'keys' | 'size' | 'byteSize'>;

/** The positions of the pairs that a pass is reading. Each pair takes one, as it enters a table or is spilled again. */
class Positions {
  #batch: number[] = [];
  #taken = 0;

  async *of(batches: AsyncIterable<PositionedPairs>): AsyncGenerator<Columns> {
    for await (const { keys, values, positions } of batches) {
      [this.#batch, this.#taken] = [positions!, 0];
      yield { keys, values };
    }
  }

  next(): number {
    return this.#batch[this.#taken++]!;
  }

  take(count: number): number[] {
    this.#taken += count;
    return this.#batch.slice(this.#taken - count, this.#taken);
  }
}

/** A table of spilled keys, which notes the position that each first came with. */
class PositionedTable implements Table {
  readonly positions: number[] = [];
  readonly #table = new KeyTable();
  readonly keys = this.#table.keys;
  readonly #incoming: Positions;

  constructor(incoming: Positions) {
    this.#incoming = incoming;
  }

  get size(): number {
    return this.keys.length;
  }

  get byteSize(): number {
    return this.#table.byteSize + Float64Array.BYTES_PER_ELEMENT * this.size;
  }

  add(key: unknown): number {
    const index = this.#table.add(key);
    const position = this.#incoming.next();
    if (index === this.positions.length) this.positions.push(position);
    return index;
  }
}

const BUCKET_BITS = 5;
/** After the buckets that a hash chooses comes one for the key that is set apart. */
const APART_BUCKET = 1 << BUCKET_BITS;
const BUCKET_COUNT = APART_BUCKET + 1;
/** Four rounds cut the keys into a million buckets, so a bucket that still does not fit holds a few huge keys. */
const MAX_DEPTH = 4;

/** The inputs of one pass, in the order in which it reads them. One that has no pairs may be absent. */
export type Sides = readonly (Flow | undefined)[];

interface PositionedKey {
  readonly key: unknown;
  readonly position: number;
}

interface Bucket {
  /** Each reads one side from its start, as often as it is called. */
  readonly sides: readonly ((() => AsyncIterable<PositionedPairs>) | undefined)[];
  /** Its key, if it has just one. */
  readonly only: PositionedKey | null;
}

/** Where one pass puts the pairs that it has no room for: in buckets by hash, with a file for each side. */
export class Overflow {
  /** How often the pass's keys have been divided already. */
  readonly depth: number;
  readonly #task: RunningTask;
  readonly #scatters: (Scatter | undefined)[] = [];
  /** For each bucket, the first key that went there, or `null` once another has followed it. */
  readonly #onlyKeys = new Array<PositionedKey | null | undefined>(BUCKET_COUNT).fill(undefined);
  readonly #incoming = new Positions();
  /** Above depth 0: for each key of the pass's table, its position. */
  #tablePositions: number[] = [];
  #written = 0;
  #apart: { key: unknown; hash: number } | undefined;

  constructor(task: RunningTask, depth: number) {
    this.#task = task;
    this.depth = depth;
  }

  get isEmpty(): boolean {
    return this.#scatters.length === 0;
  }

  /** The pass's one table. */
  newTable(): Table {
    if (this.depth === 0) return new KeyTable();
    const table = new PositionedTable(this.#incoming);
    this.#tablePositions = table.positions;
    return table;
  }

  /** Whether spilling a table of so many keys could make the next pass smaller. */
  canDivide(keyCount: number): boolean {
    return this.depth === 0 || (this.depth < MAX_DEPTH && keyCount > 1);
  }

  /** Gives a key a bucket to itself, so that a large one is not written again at each depth. Call it before any write. */
  setApart(key: unknown): void {
    this.#apart = { key, hash: hashKey(key) };
  }

  /**
   * Pairs must be written in their order of arrival, one batch at a time. Those that were in the table come with
   * their keys' indexes there.
   */
  async write(side: number, { keys, values, bytes }: Columns, indexes?: ArrayLike<number>): Promise<void> {
    const positions = this.#positionsOf(keys.length, indexes);
    const task = this.#task;
    this.#scatters[side] ??= new Scatter(task, await BucketFile.create(task, 'spill'), BUCKET_COUNT, this.#bucketOf);
    await this.#scatters[side].write({ keys, values, bytes, positions });
  }

  /** Runs a pass over a bucket of the overflow before this one, and gives its results with their positions. */
  async *run(pass: Pass, bucket: Bucket): AsyncGenerator<PositionedPairs> {
    const sides = bucket.sides.map((side) => side && pairFlow(this.#incoming.of(side())));
    let given = 0;
    for await (const { keys, values } of pass(sides, this)) {
      yield { keys, values, positions: this.#tablePositions.slice(given, given + keys.length) };
      given += keys.length;
    }
    this.#tablePositions = [];
  }

  /** Ends the writing, and gives each bucket that has any pairs. */
  async buckets(): Promise<Bucket[]> {
    for (const scatter of this.#scatters) {
      if (!scatter) continue;
      await scatter.flush();
      await scatter.file.flush();
      this.#task.metrics.spilledDiskBytes += scatter.file.writer.size;
    }
    return this.#onlyKeys.flatMap((only, bucket) => {
      if (only === undefined) return [];
      const sides = Array.from(this.#scatters, (scatter) =>
        scatter?.file.extentsOf(bucket).length ? () => scatter.file.read(bucket) : undefined,
      );
      return { sides, only };
    });
  }

  async remove(): Promise<void> {
    for (const scatter of this.#scatters) await scatter?.file.remove();
  }

  #positionsOf(count: number, indexes: ArrayLike<number> | undefined): number[] {
    if (this.depth > 0 && !indexes) return this.#incoming.take(count);
    const positions: number[] = [];
    for (let at = 0; at < count; at++)
      positions.push(this.depth === 0 ? this.#written + at : this.#tablePositions[indexes![at]!]!);
    this.#written += count;
    return positions;
  }

  /** Each depth mixes the hash anew, since the keys of one bucket agree in the bits that chose it. */
  readonly #bucketOf = (key: unknown, position?: number): number => {
    const hash = hashKey(key);
    const isApart = hash === this.#apart?.hash && keysEqual(this.#apart.key, key);
    const bucket = isApart
      ? APART_BUCKET
      : Math.imul(hash, 0x9e3779b1 + this.depth * 0x3c6ef372) >>> (32 - BUCKET_BITS);
    const only = this.#onlyKeys[bucket];
    if (only === undefined) this.#onlyKeys[bucket] = { key, position: position! };
    else if (only !== null && !keysEqual(only.key, key)) this.#onlyKeys[bucket] = null;
    return bucket;
  };
}

/** Gives each key of its input once, in order of first arrival. Or it gives none, and writes all to the overflow. */
export type Pass = (sides: Sides, overflow: Overflow) => AsyncGenerator<Columns>;

/** Gives the results for a key that has a bucket to itself, and may therefore be of any size. */
export type LonePass = (key: unknown, sides: Bucket['sides']) => AsyncIterable<Columns>;

interface LoneKey {
  readonly position: number;
  results(): AsyncIterable<Columns>;
}

/** Runs a pass over the input, and again over each bucket of whatever overflows. */
export async function* inArrivalOrder(
  task: RunningTask,
  input: Sides,
  pass: Pass,
  lonePass?: LonePass,
): AsyncGenerator<Columns> {
  const first = new Overflow(task, 0);
  yield* pass(input, first);
  if (first.isEmpty) return;

  const runs = new SortedRuns(task, (a, b) => (a as number) - (b as number));
  const loneKeys: LoneKey[] = [];
  const stillNeeded: Overflow[] = [];
  const divide = async (overflow: Overflow): Promise<void> => {
    const buckets = await overflow.buckets();
    for (const bucket of buckets) {
      const { only, sides } = bucket;
      const next = new Overflow(task, overflow.depth + 1);
      // A key that is alone may be huge, and its place is known without writing its result and reading it back.
      if (only) {
        loneKeys.push({
          position: only.position,
          results: () => lonePass?.(only.key, sides) ?? next.run(pass, bucket),
        });
      } else {
        await runs.add(next.run(pass, bucket));
        await divide(next);
      }
    }
    if (buckets.some(({ only }) => only)) stillNeeded.push(overflow);
    else await overflow.remove();
  };
  try {
    await divide(first);
    for await (const { keys, values } of interleaved(runs.merged(), loneKeys)) yield { keys, values };
  } finally {
    await runs.remove();
    for (const overflow of stillNeeded) await overflow.remove();
  }
}

/** Puts the results of the lone keys in their places among the others. Each is computed when its turn comes. */
async function* interleaved(others: AsyncIterable<PositionedPairs>, loneKeys: LoneKey[]): AsyncGenerator<Columns> {
  const lastFirst = loneKeys.toSorted((a, b) => b.position - a.position);
  for await (const { keys, values, positions } of others) {
    let start = 0;
    for (let end = 0; end < keys.length && lastFirst.length > 0; end++) {
      while (lastFirst.length > 0 && lastFirst.at(-1)!.position < positions![end]!) {
        if (end > start) yield { keys: keys.slice(start, end), values: values.slice(start, end) };
        start = end;
        yield* lastFirst.pop()!.results();
      }
    }
    yield { keys: keys.slice(start), values: values.slice(start) };
  }
  while (lastFirst.length > 0) yield* lastFirst.pop()!.results();
}
