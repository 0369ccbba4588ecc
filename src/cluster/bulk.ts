import type { Cancel } from '../ports/index.ts';
import { type Connection, fromJson, REQUEST_TIMEOUT_MS, type RetryPolicy, toJson } from './connection.ts';
import { SUBJECTS } from './contract.ts';
import type { Incoming } from './transport.ts';
import { Window } from './window.ts';

/** Goes in a message in place of bytes that are too many for it, and says where to pull them from. */
export interface BulkHandle {
  readonly ownerId: string;
  readonly id: string;
  readonly size: number;
}

/** What an endpoint has in flight each way, over all its transfers. Heartbeats wait behind it, so it must drain quickly. */
const WINDOW_BYTES = 2 * 1024 * 1024;
/** A smaller reply skips the window, which costs a round trip to the server. */
const MAX_UNPACED_BYTES = 4096;
/** The chunks that one transfer asks for at once. */
const LANES = 8;
/** A reader that has waited this long for its turn is told to ask again, well before it would think the owner gone. */
const MAX_TURN_WAIT_MS = 500;
/** The reply that says so. A chunk as short as this is never paced, so the reader cannot confuse the two. */
const BUSY = new Uint8Array(1);

/** A request without a range says that the reader is done. */
type Request = [id: string, start?: number, end?: number];

interface Offer {
  readonly bytes: Uint8Array;
  /** Aborted when the offer's session ends. A shared offer has none. */
  readonly scope?: AbortSignal;
  /** How long its reader may be silent. */
  readonly keepMs?: number;
  cancelExpiry?: Cancel;
}

/** Moves bytes of any size. The owner holds them and the reader asks for chunks, so that nothing piles up between. */
export class Bulk {
  readonly #connection: Connection;
  readonly #ownerId: string;
  readonly #offers = new Map<string, Offer>();
  readonly #sending = new Window(WINDOW_BYTES);
  /** A session's messages have a window of their own, so that they do not wait for all of a shuffle. */
  readonly #receiving = { session: new Window(WINDOW_BYTES), data: new Window(WINDOW_BYTES) };
  #serial = 0;

  constructor(connection: Connection, ownerId: string) {
    this.#connection = connection;
    this.#ownerId = ownerId;
    connection.serve(SUBJECTS.bulk(ownerId), async (message) => {
      const [id, start, end] = fromJson<Request>(message.data);
      const offer = this.#offers.get(id);
      if (start === undefined) return offer?.scope && this.withdraw(id);
      if (offer) this.#keep(id, offer);
      await this.#send(message, offer?.bytes.subarray(start, end));
    });
  }

  /** Holds bytes for one reader, until it is done, `sweep` finds their scope aborted, or it is silent for `keepMs`. */
  offer(bytes: Uint8Array, scope: AbortSignal, keepMs?: number): BulkHandle {
    const id = `#${this.#serial++}`;
    this.#keep(id, { bytes, scope, keepMs });
    return { ownerId: this.#ownerId, id, size: bytes.length };
  }

  /** Holds bytes for any number of readers, until withdrawn. */
  share(id: string, bytes: Uint8Array): void {
    this.#offers.set(id, { bytes });
  }

  withdraw(id: string): void {
    this.#offers.get(id)?.cancelExpiry?.();
    this.#offers.delete(id);
  }

  sweep(): void {
    for (const [id, { scope }] of this.#offers) if (scope?.aborted) this.withdraw(id);
  }

  /** Gives nothing if the owner has withdrawn the bytes. */
  async pull(
    { ownerId, id, size }: BulkHandle,
    kind: 'session' | 'data',
    retries: RetryPolicy,
  ): Promise<Uint8Array | undefined> {
    const connection = this.#connection;
    const { transport } = connection;
    const subject = SUBJECTS.bulk(ownerId);
    const bytes = Buffer.allocUnsafeSlow(size);
    let next = 0;
    let isWhole = true;
    const ask = (start: number, end: number): Promise<Uint8Array> =>
      this.#receiving[kind].pass(end - start, () => {
        retries.signal.throwIfAborted();
        return transport.request(subject, toJson([id, start, end] satisfies Request), REQUEST_TIMEOUT_MS);
      });
    const lane = async (): Promise<void> => {
      while (isWhole && next < size) {
        const start = next;
        const end = Math.min(size, start + transport.chunkBytes);
        next = end;
        let reply: Uint8Array;
        do reply = await connection.retry(() => ask(start, end), retries);
        while (reply.length === BUSY.length && end - start > MAX_UNPACED_BYTES);
        if (reply.length === end - start) bytes.set(reply, start);
        else isWhole = false;
      }
    };
    try {
      await Promise.all(Array.from({ length: LANES }, lane));
      return isWhole ? bytes : undefined;
    } finally {
      next = size;
      transport.publish(subject, toJson([id] satisfies Request));
    }
  }

  /** Calls `reply` when the link has room for so many bytes. If it says that it sent them, they count until the server has them. */
  async pace(bytes: number, reply: () => boolean): Promise<void> {
    const { transport } = this.#connection;
    if (bytes <= MAX_UNPACED_BYTES) return void reply();
    await this.#sending.pass(bytes, async () => {
      // If the connection breaks, the reader asks again.
      if (!transport.isClosed && reply() && transport.isUp) await transport.flush().catch(() => {});
    });
  }

  /** Holds an offer, and starts its reader's time afresh. */
  #keep(id: string, offer: Offer): void {
    this.#offers.set(id, offer);
    offer.cancelExpiry?.();
    if (offer.keepMs) offer.cancelExpiry = this.#connection.ports.clock.after(offer.keepMs, () => this.withdraw(id));
  }

  async #send(request: Incoming, chunk: Uint8Array = new Uint8Array()): Promise<void> {
    const { clock } = this.#connection.ports;
    const askedAt = clock.now();
    await this.pace(chunk.length, () => {
      const isInTime = chunk.length <= MAX_UNPACED_BYTES || clock.now() - askedAt <= MAX_TURN_WAIT_MS;
      request.respond(isInTime ? chunk : BUSY);
      return isInTime;
    });
  }
}
