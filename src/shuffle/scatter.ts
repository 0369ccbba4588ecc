import { sizeOfColumns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { gather, orderByBucket } from './arrays.ts';
import type { BucketFile, PositionedPairs } from './bucket-file.ts';
import { batchLengthOf, type Buffered, empty } from './draining.ts';

/** Frames of about this size, as objects, are worth a read of their own. */
const BYTES_PER_BUCKET = 96 * 1024;
const MAX_BUFFER_BYTES = 32 * 1024 * 1024;
const KEYS_PER_TURN = 4096;
const MAX_PREPARED_BUCKETS = 1024;

type BucketOf = (key: unknown, position?: number) => number;

/** Distributes pairs over the buckets of a file. It holds few at a time, which keeps garbage collection cheap. */
export class Scatter {
  readonly file: BucketFile;
  bufferedBytes = 0;
  readonly #task: RunningTask;
  readonly #bucketOf: BucketOf;
  readonly #limitBytes: number;
  readonly #bucketCount: number;
  /** By bucket. With very many, it stays a sparse array until most have been used. */
  readonly #buckets: (PositionedPairs | undefined)[];
  /** The buckets that hold pairs now. */
  #filled: number[] = [];
  #flushing: Promise<void> = Promise.resolve();
  #readBytesAtFlush = 0;

  constructor(task: RunningTask, file: BucketFile, bucketCount: number, bucketOf: BucketOf) {
    this.#task = task;
    this.file = file;
    this.#bucketOf = bucketOf;
    this.#limitBytes = Math.min(bucketCount * BYTES_PER_BUCKET, MAX_BUFFER_BYTES);
    this.#bucketCount = bucketCount;
    this.#buckets = new Array<undefined>(Math.min(bucketCount, MAX_PREPARED_BUCKETS)).fill(undefined);
  }

  async write(columns: PositionedPairs): Promise<void> {
    this.#distribute(columns);
    this.bufferedBytes += sizeOfColumns(columns);
    // After a filter, a few short strings may be slices that keep all the input alive.
    const pinnedBytes = this.#readBytes() - this.#readBytesAtFlush;
    if (this.bufferedBytes >= this.#limitBytes || pinnedBytes >= MAX_BUFFER_BYTES) await this.flush();
  }

  /** Writes a whole buffer bucket by bucket, and empties it. Nothing else may be writing. */
  async writeBuffer(buffered: Buffered): Promise<void> {
    const { keys, values } = buffered;
    const buckets = new Uint32Array(keys.length);
    for (let from = 0; from < keys.length; from += KEYS_PER_TURN) {
      route(keys, buckets.subarray(from, from + KEYS_PER_TURN), from, this.#bucketOf);
      await this.#task.pace();
    }
    const order = positionsByBucket(buckets, this.#bucketCount);
    const batchLength = batchLengthOf(this.#task, buffered);
    for (let start = 0; start < order.length;) {
      const bucket = buckets[order[start]!]!;
      const limit = Math.min(start + batchLength, order.length);
      let end = start + 1;
      while (end < limit && buckets[order[end]!] === bucket) end++;
      const positions = order.subarray(start, end);
      start = end;
      await this.file.append(bucket, { keys: gather(keys, positions), values: gather(values, positions) });
      await this.#task.pace();
    }
    empty(buffered);
  }

  /** Takes the buffered pairs at once, and writes them after those of any earlier flush. */
  flush(): Promise<void> {
    const taken = this.#filled.sort((a, b) => a - b).map((bucket) => [bucket, this.#buckets[bucket]!] as const);
    for (const bucket of this.#filled) this.#buckets[bucket] = undefined;
    this.#filled = [];
    this.bufferedBytes = 0;
    this.#readBytesAtFlush = this.#readBytes();
    this.#flushing = this.#flushing.then(async () => {
      for (const [bucket, columns] of taken) await this.file.append(bucket, columns);
      await this.#task.pace();
    });
    return this.#flushing;
  }

  #readBytes(): number {
    const { inputBytes, inputMemoryBytes, shuffleReadBytes } = this.#task.metrics;
    return inputBytes - inputMemoryBytes + shuffleReadBytes;
  }

  #distribute({ keys, values, positions }: PositionedPairs): void {
    const buckets = this.#buckets;
    const bucketOf = this.#bucketOf;
    for (let index = 0; index < keys.length; index++) {
      const key = keys.at(index);
      const position = positions?.[index];
      const at = bucketOf(key, position);
      let bucket = buckets[at];
      if (!bucket) {
        bucket = buckets[at] = { keys: [], values: [], positions: positions && [] };
        this.#filled.push(at);
      }
      bucket.keys.push(key);
      bucket.values.push(values.at(index));
      bucket.positions?.push(position!);
    }
  }
}

/** A counting sort visits every bucket, which is too much work for a few keys. */
function positionsByBucket(buckets: Uint32Array, bucketCount: number): Uint32Array {
  if (buckets.length * 64 >= bucketCount) return orderByBucket(buckets, bucketCount).order;
  return Uint32Array.from(buckets.keys()).sort((a, b) => buckets[a]! - buckets[b]! || a - b);
}

function route(keys: readonly unknown[], buckets: Uint32Array, from: number, bucketOf: (key: unknown) => number): void {
  for (let index = 0; index < buckets.length; index++) buckets[index] = bucketOf(keys.at(from + index));
}
