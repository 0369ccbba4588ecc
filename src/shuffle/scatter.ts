import { sizeOfColumns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { gather, orderByBucket } from './arrays.ts';
import type { BucketFile, PositionedPairs } from './bucket-file.ts';
import { batchLengthOf, type Buffered, empty } from './draining.ts';

/** Frames of about this size, as objects, are worth a read of their own. */
const BYTES_PER_BUCKET = 96 * 1024;
const MAX_BUFFER_BYTES = 32 * 1024 * 1024;
const KEYS_PER_TURN = 4096;

type BucketOf = (key: unknown, position?: number) => number;

/** Distributes pairs over the buckets of a file. It holds few at a time, which keeps garbage collection cheap. */
export class Scatter {
  readonly file: BucketFile;
  bufferedBytes = 0;
  readonly #task: RunningTask;
  readonly #bucketOf: BucketOf;
  readonly #limitBytes: number;
  #buckets: (PositionedPairs | undefined)[];
  #flushing: Promise<void> = Promise.resolve();
  #readBytesAtFlush = 0;

  constructor(task: RunningTask, file: BucketFile, bucketCount: number, bucketOf: BucketOf) {
    this.#task = task;
    this.file = file;
    this.#bucketOf = bucketOf;
    this.#limitBytes = Math.min(bucketCount * BYTES_PER_BUCKET, MAX_BUFFER_BYTES);
    this.#buckets = new Array<undefined>(bucketCount).fill(undefined);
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
    const { order, ends } = orderByBucket(buckets, this.#buckets.length);
    const batchLength = batchLengthOf(this.#task, buffered);
    for (let start = 0; start < order.length;) {
      const bucket = buckets[order[start]!]!;
      const positions = order.subarray(start, Math.min(start + batchLength, ends[bucket]!));
      start += positions.length;
      await this.file.append(bucket, { keys: gather(keys, positions), values: gather(values, positions) });
      await this.#task.pace();
    }
    empty(buffered);
  }

  /** Takes the buffered pairs at once, and writes them after those of any earlier flush. */
  flush(): Promise<void> {
    const buckets = this.#buckets;
    this.#buckets = buckets.map(() => undefined);
    this.bufferedBytes = 0;
    this.#readBytesAtFlush = this.#readBytes();
    this.#flushing = this.#flushing.then(async () => {
      for (const [bucket, columns] of buckets.entries()) if (columns) await this.file.append(bucket, columns);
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
      const bucket = (buckets[bucketOf(key, position)] ??= { keys: [], values: [], positions: positions && [] });
      bucket.keys.push(key);
      bucket.values.push(values.at(index));
      bucket.positions?.push(position!);
    }
  }
}

function route(keys: readonly unknown[], buckets: Uint32Array, from: number, bucketOf: (key: unknown) => number): void {
  for (let index = 0; index < buckets.length; index++) buckets[index] = bucketOf(keys.at(from + index));
}
