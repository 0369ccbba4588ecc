import type { ToExecutor } from '../../protocol/messages.ts';
import type { Relayed } from '../contract.ts';
import type { ToRelay } from './relay-messages.ts';

/** Keeps one copy of each large blob on offer while any executor has it, instead of sending one to each. */
export class SharedBlobs {
  readonly #tell: (message: ToRelay) => void;
  readonly #minBytes: number;
  readonly #holders = new Map<string, Set<string>>();

  constructor(tell: (message: ToRelay) => void, minBytes: number) {
    this.#tell = tell;
    this.#minBytes = minBytes;
  }

  /** What to send to the executor's worker in place of a message. */
  divert(executorId: string, message: ToExecutor): Relayed {
    if (message.type === 'dropBlob') this.#release(message.blobId, executorId);
    if (message.type !== 'putBlob' || message.bytes.length < this.#minBytes) return message;
    const { blobId, bytes } = message;
    if (!this.#holders.has(blobId)) this.#tell({ type: 'share', blobId, bytes });
    this.#holders.set(blobId, (this.#holders.get(blobId) ?? new Set<string>()).add(executorId));
    return { type: 'pullBlob', blobId, size: bytes.length };
  }

  dropExecutor(executorId: string): void {
    for (const blobId of this.#holders.keys()) this.#release(blobId, executorId);
  }

  #release(blobId: string, executorId: string): void {
    const holders = this.#holders.get(blobId);
    if (!holders?.delete(executorId) || holders.size > 0) return;
    this.#holders.delete(blobId);
    this.#tell({ type: 'withdraw', blobId });
  }
}
