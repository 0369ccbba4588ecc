import { sizeOfColumns } from '../pipeline/flow.ts';
import type { Columns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BucketFile } from './bucket-file.ts';

/** Frames of about this size, as objects, are worth a read of their own. */
const BYTES_PER_BUCKET = 96 * 1024;
const MAX_BUFFER_BYTES = 32 * 1024 * 1024;

/** Deals pairs out to the buckets of a file. It holds few at a time, so that they die young. */
export class Scatter {
  readonly file: BucketFile;
  bufferedBytes = 0;
  records = 0;
  readonly #task: RunningTask;
  readonly #bucketOf: (key: unknown) => number;
  readonly #limitBytes: number;
  #buckets: (Columns | undefined)[];
  #flushing: Promise<void> = Promise.resolve();

  constructor(task: RunningTask, file: BucketFile, bucketCount: number, bucketOf: (key: unknown) => number) {
    this.#task = task;
    this.file = file;
    this.#bucketOf = bucketOf;
    this.#limitBytes = Math.min(bucketCount * BYTES_PER_BUCKET, MAX_BUFFER_BYTES);
    this.#buckets = new Array<undefined>(bucketCount).fill(undefined);
  }

  async write(columns: Columns): Promise<void> {
    this.#deal(columns);
    this.records += columns.keys.length;
    this.bufferedBytes += sizeOfColumns(columns);
    if (this.bufferedBytes >= this.#limitBytes) await this.flush();
  }

  /** Takes the buffered pairs at once, and writes them after those of any earlier flush. */
  flush(): Promise<void> {
    const buckets = this.#buckets;
    this.#buckets = buckets.map(() => undefined);
    this.bufferedBytes = 0;
    this.#flushing = this.#flushing.then(async () => {
      for (const [bucket, columns] of buckets.entries()) if (columns) await this.file.append(bucket, columns);
      await this.#task.pace();
    });
    return this.#flushing;
  }

  #deal({ keys, values }: Columns): void {
    const buckets = this.#buckets;
    const bucketOf = this.#bucketOf;
    for (let index = 0; index < keys.length; index++) {
      const key = keys[index];
      const bucket = (buckets[bucketOf(key)] ??= { keys: [], values: [] });
      bucket.keys.push(key);
      bucket.values.push(values[index]);
    }
  }
}
