import type { BucketSlice, MapStatus } from '../protocol/messages.ts';
import type { DriverClient } from '../storage/peers.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { slicesOf } from './bucket-slices.ts';

/** The most slices that one reader may have asked for and not yet used. */
const AHEAD = 8;

/** One bucket of the map outputs that lie with other workers. It asks a little ahead of its reader, and no further. */
export class RemoteBuckets {
  readonly #task: RunningTask;
  readonly #worker: DriverClient;
  readonly #unasked: Iterator<{ status: MapStatus; slice: BucketSlice }, undefined>;
  readonly #asked: { status: MapStatus; frames: Promise<Uint8Array[]> }[] = [];

  constructor(task: RunningTask, worker: DriverClient, bucket: number, statuses: readonly MapStatus[]) {
    this.#task = task;
    this.#worker = worker;
    this.#unasked = statuses.flatMap((status) => slicesOf(status, bucket).map((slice) => ({ status, slice }))).values();
    this.#askAhead();
  }

  /** The bucket's frames in one map output. It must be called for each status, in the order given to the constructor. */
  async *framesOf(status: MapStatus): AsyncGenerator<Buffer> {
    while (this.#asked[0]?.status === status) {
      const subject = `the map output of executor ${status.executorId}`;
      const frames = await this.#task.wait('fetch', subject, this.#asked[0].frames);
      void this.#asked.shift();
      this.#askAhead();
      for (const { buffer, byteOffset, length } of frames) yield Buffer.from(buffer, byteOffset, length);
    }
  }

  #askAhead(): void {
    while (this.#asked.length < AHEAD) {
      const next = this.#unasked.next().value;
      if (!next) return;
      const { status, slice } = next;
      const frames = this.#worker.ask('readMapOutput', { executorId: status.executorId, slice });
      // The reader may stop before it gets this far.
      frames.catch(() => {});
      this.#asked.push({ status, frames });
    }
  }
}
