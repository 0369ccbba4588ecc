import type { Collector } from '../../ports/index.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';

/** Bytes that tasks need on their executor: a task binary, a broadcast, or a large captured value. */
export interface Blob {
  readonly id: string;
  readonly bytes: Uint8Array;
}

/** Sends each blob to each executor once, and takes it back when the driver has no more use for it. */
export class Shipper {
  readonly #pool: ExecutorPool;
  readonly #collector: Collector;
  readonly #watched = new WeakSet<Blob>();
  /** Two objects can have one id, when equal content is packed again before the first object's collection is noticed. */
  readonly #objectCounts = new Map<string, number>();

  constructor(pool: ExecutorPool, collector: Collector) {
    this.#pool = pool;
    this.#collector = collector;
  }

  ship(executor: ExecutorHandle, { id, bytes }: Blob): void {
    if (executor.blobs.has(id)) return;
    executor.blobs.add(id);
    executor.send({ type: 'putBlob', blobId: id, bytes });
  }

  recall(blobId: string): void {
    for (const executor of this.#pool.ready)
      if (executor.blobs.delete(blobId)) executor.send({ type: 'dropBlob', blobId });
  }

  recallWhenUnreachable(blob: Blob): void {
    if (this.#watched.has(blob)) return;
    this.#watched.add(blob);
    this.#objectCounts.set(blob.id, (this.#objectCounts.get(blob.id) ?? 0) + 1);
    this.#collector.whenUnreachable(blob, this.#forget.bind(this, blob.id));
  }

  #forget(blobId: string): void {
    const left = this.#objectCounts.get(blobId)! - 1;
    if (left > 0) return void this.#objectCounts.set(blobId, left);
    this.#objectCounts.delete(blobId);
    this.recall(blobId);
  }
}
