import type { Pacer } from './flow.ts';
import type { Pulled } from './loop.ts';
import { recordsIn } from './misuse.ts';
import type { BatchCursor } from './read-position.ts';

/** The records of one partition. They can be read once, in any mix of these three ways. */
export interface PartitionRecords<T> extends AsyncIterable<T> {
  /** The records in arrays of the engine's choosing, which is much faster than one at a time. */
  batches(): AsyncIterable<T[]>;
  /** All the records that are left. They must fit in memory. */
  toArray(): Promise<T[]>;
}

/** How many records are handed out one by one between turns for other work. */
const RECORDS_PER_CHECK = 64;

export class RecordReader<T> implements PartitionRecords<T> {
  readonly #pacer: Pacer & { check(): void };
  readonly #source: AsyncGenerator<unknown[]>;
  readonly #cursor: BatchCursor | undefined;
  #batch: readonly T[] = [];
  #position = 0;
  #state: 'open' | 'exhausted' = 'open';
  #refilling: Promise<void> | undefined;

  constructor(pacer: Pacer & { check(): void }, source: AsyncGenerator<unknown[]>) {
    this.#pacer = pacer;
    this.#source = source;
    this.#cursor = pacer.position?.cursor();
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<T> {
    this.#refuseSecondPass();
    const iterator: AsyncIterableIterator<T> = {
      next: async () => {
        if (this.#position % RECORDS_PER_CHECK === 0) await this.#pacer.pace();
        while (this.#position === this.#batch.length && this.#state === 'open') await this.#refill();
        this.#pacer.check();
        if (this.#position === this.#batch.length) return { done: true, value: undefined };
        this.#cursor?.advance(1);
        return { done: false, value: this.#batch[this.#position++]! };
      },
      // Leaving a loop early keeps the rest, as for a header row that is read apart from the body.
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator;
  }

  async *batches(): AsyncGenerator<T[]> {
    this.#refuseSecondPass();
    for (;;) {
      while (this.#position === this.#batch.length && this.#state === 'open') await this.#refill();
      this.#pacer.check();
      if (this.#position === this.#batch.length) return;
      // A copy, since the batch may be the cache's own and the user may sort or empty it.
      const rest = this.#batch.slice(this.#position);
      this.#position = this.#batch.length;
      this.#cursor?.advance(rest.length);
      yield rest;
    }
  }

  async toArray(): Promise<T[]> {
    const records: T[] = [];
    for await (const batch of this.batches()) for (const record of batch) records.push(record);
    return records;
  }

  /** Releases what the unread records hold, such as a block's lock. */
  async close(): Promise<void> {
    if (this.#state === 'open') await this.#source.return(undefined);
  }

  #refill(): Promise<void> {
    if (!this.#refilling) this.#cursor?.release();
    this.#refilling ??= this.#source.next().then((next) => {
      this.#refilling = undefined;
      if (next.done) this.#state = 'exhausted';
      else {
        [this.#batch, this.#position] = [next.value as T[], 0];
        this.#cursor?.hold(this.#batch.length);
      }
    });
    return this.#refilling;
  }

  #refuseSecondPass(): void {
    if (this.#state === 'exhausted' && this.#batch.length > 0) {
      throw new Error(
        "A partition's records can be read only once. Keep the result of toArray() to go over them again.",
      );
    }
  }
}

/** Whatever a per-partition function returned, as the source of a `returnedFlow`. */
export async function* sourceIn(returned: unknown, method: string): AsyncGenerator<unknown[] | Pulled> {
  if (returned instanceof RecordReader) return yield* returned.batches();
  if (Array.isArray(returned)) return yield returned;
  const iterateAsync = (returned as Partial<AsyncIterable<unknown>> | null | undefined)?.[Symbol.asyncIterator];
  const iterator = iterateAsync ? iterateAsync.call(returned) : recordsIn(returned, method);
  const pulled: Pulled = { iterator, isAsync: iterateAsync !== undefined, done: false };
  try {
    yield pulled;
  } finally {
    if (!pulled.done) await iterator.return?.();
  }
}
