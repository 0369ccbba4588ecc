import type { BucketSlice, MapStatus } from '../protocol/messages.ts';
import type { DriverClient } from '../storage/peers.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { slicesOf } from './bucket-slices.ts';

/** The slices that one reader has asked for and not yet used. */
const AHEAD = 8;

/** One bucket of the map outputs that lie with other workers. It asks a little ahead of its reader, and no further. */
export class FarBuckets {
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

  /** Called for each status in turn. */
  async *framesOf(status: MapStatus): AsyncGenerator<Buffer> {
    while (this.#asked[0]?.status === status) {
      const frames = await this.#task.wait(
        'fetch',
        `the map output of executor ${status.executorId}`,
        this.#asked[0].frames,
      );
      void this.#asked.shift();
      this.#askAhead();
      for (const { buffer, byteOffset, length } of frames) yield Buffer.from(buffer, byteOffset, length);
    }
  }

  #askAhead(): void {
    for (let next; this.#asked.length < AHEAD && (next = this.#unasked.next().value);) {
      const { status, slice } = next;
      const frames = this.#worker.ask('readMapOutput', { executorId: status.executorId, slice });
      // The reader may stop before it gets this far.
      frames.catch(() => {});
      this.#asked.push({ status, frames });
    }
  }
}
