import { dirname } from 'node:path';
import { Readable } from 'node:stream';
import { encodeBatch, roughSize } from '../../codec/index.ts';
import { ReuseGuard } from '../../pipeline/reuse-guard.ts';
import type { SpooledBatch } from '../../plan/layout.ts';
import type { FileWriter, Ports } from '../../ports/index.ts';
import { explainingDisk, JobFailedError, messageOf } from '../../protocol/errors.ts';
import type { Settings } from '../../protocol/settings.ts';
import { digestOf } from '../../serializer/digest.ts';
import { type Extent, FrameWriter, readFrame } from '../../storage/frames.ts';

const OTHER_LOCAL_DIR = "choose another folder with the option 'localDir'";

/** The source of `fromAsync`, and the file on the driver into which it is read, once. */
export class Spool {
  readonly #source: AsyncIterable<unknown>;
  readonly #iterator: AsyncIterator<unknown>;
  readonly #path: string;
  readonly #settings: Settings;
  readonly #ports: Ports;
  /** It settles once for all actions, so a source that threw is never taken for one that ended. */
  #filled: Promise<SpooledBatch[]> | undefined;
  #file: FileWriter | undefined;
  /** How many actions are waiting for the source to end. While none is, it is not pulled. */
  #waiting = 0;
  #resume: (() => void) | undefined;
  #count = 0;
  #state: 'open' | 'ended' | 'closed' = 'open';

  constructor(
    source: AsyncIterable<unknown>,
    iterator: AsyncIterator<unknown>,
    path: string,
    settings: Settings,
    ports: Ports,
  ) {
    this.#source = source;
    this.#iterator = iterator;
    this.#path = path;
    this.#settings = settings;
    this.#ports = ports;
  }

  /** Reads the source to its end. If `unlessCancelled` gives up, the next call carries on from there. */
  async fill(unlessCancelled: <T>(work: Promise<T>) => Promise<T>): Promise<SpooledBatch[]> {
    this.#waiting++;
    this.#resume?.();
    this.#filled ??= this.#writeAll().catch(async (error: unknown) => {
      await this.remove();
      throw error;
    });
    try {
      return await unlessCancelled(this.#filled);
    } finally {
      this.#waiting--;
    }
  }

  async read(extent: Extent): Promise<Uint8Array> {
    try {
      const file = await this.#ports.disk.open(this.#path);
      return await readFrame(file, extent).finally(() => file.close());
    } catch (error) {
      const advice = 'Their source can be read only once, so call fromAsync() with a new one.';
      throw new Error(`Cannot read the records of fromAsync() from ${this.#path}: ${messageOf(error)}. ${advice}`, {
        cause: error,
      });
    }
  }

  /** Ends a source that has been read in part, as leaving a loop over it would. One that was never pulled is left alone. */
  close(): void {
    this.#file?.close();
    if (this.#state !== 'open' || !this.#filled) return;
    this.#state = 'closed';
    this.#resume?.();
    // A stream's iterator would first wait for the data that it was last asked for.
    if (this.#source instanceof Readable) this.#source.destroy();
    (async () => this.#iterator.return?.())().catch((error: unknown) =>
      this.#ports.warn(`Closing the source of fromAsync() failed: ${messageOf(error)}`),
    );
  }

  /** Never rejects: a file that is left now goes with the context's folder. */
  async remove(): Promise<void> {
    this.close();
    if (this.#file) await this.#ports.disk.remove(this.#path).catch(() => {});
  }

  async #writeAll(): Promise<SpooledBatch[]> {
    const { disk, clock } = this.#ports;
    const explaining = <T>(work: () => Promise<T>): Promise<T> => explainingDisk(this.#path, OTHER_LOCAL_DIR, work);
    await explaining(() => disk.makeFolder(dirname(this.#path), { private: true }));
    this.#file = await explaining(() => disk.create(this.#path));
    const writer = new FrameWriter(this.#file);
    const guard = new ReuseGuard();
    const batches: SpooledBatch[] = [];
    while (this.#state !== 'ended') {
      const records = await this.#pullBatch(guard);
      if (records.length === 0) continue;
      const bytes = encodeBatch(records);
      const extent = await explaining(() => writer.append(bytes));
      batches.push({ ...extent, count: records.length, digest: digestOf(bytes) });
      // A source that never waits for anything would leave no turn for a cancellation, or for other jobs.
      await new Promise<void>(clock.soon);
    }
    await explaining(() => writer.finish());
    return batches;
  }

  async #pullBatch(guard: ReuseGuard): Promise<unknown[]> {
    const { batchBytes, maxBatchRecords } = this.#settings;
    const records: unknown[] = [];
    for (let bytes = 0; ;) {
      while (this.#waiting === 0 && this.#state === 'open')
        await new Promise<void>((resolve) => (this.#resume = resolve));
      this.#refuseIfClosed();
      let next: IteratorResult<unknown>;
      try {
        next = await this.#iterator.next();
      } catch (cause) {
        this.#state = 'ended';
        const problem = `the source passed to fromAsync() threw after ${this.#count} records: ${messageOf(cause)}`;
        throw new JobFailedError(`Job failed: ${problem}`, { cause });
      }
      this.#refuseIfClosed();
      if (next.done) break;
      const record: unknown = next.value;
      records.push(typeof record === 'object' && record !== null ? guard.admit(record, records) : record);
      this.#count++;
      bytes += roughSize(record);
      if (records.length < maxBatchRecords && bytes < batchBytes) continue;
      guard.endStride();
      if (!guard.isUndecided) return records;
    }
    this.#state = 'ended';
    guard.endStride();
    guard.finish();
    return records;
  }

  #refuseIfClosed(): void {
    if (this.#state === 'closed') throw new Error('The source passed to fromAsync() was closed before its end.');
  }
}
