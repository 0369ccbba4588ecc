import { headers } from '@nats-io/transport-node';
import type { Msg } from '@nats-io/transport-node';
import { REQUEST_TIMEOUT_MS } from './connection.ts';
import type { Connection, RetryPolicy } from './connection.ts';
import { SUBJECTS } from './contract.ts';
import { Window } from './window.ts';

/** Goes in a message in place of bytes that are too many for it, and says where to pull them from. */
export interface BulkHandle {
  readonly ownerId: string;
  readonly id: string;
  readonly size: number;
}

/** A larger payload goes as a handle, so that its reader sets the pace, and the server stores only small envelopes. */
export const MAX_INLINE_BYTES = 32 * 1024;
/** What an endpoint has in flight each way, over all its transfers. Heartbeats wait behind it, so it must drain quickly. */
const WINDOW_BYTES = 2 * 1024 * 1024;
/** A smaller reply skips the window, which costs a round trip to the server. */
const MAX_UNPACED_BYTES = 4096;
/** The chunks that one transfer asks for at once. */
const LANES = 8;
/** A reader that has waited this long for its turn is told to ask again, well before it would think the owner gone. */
const MAX_TURN_WAIT_MS = 500;
const BUSY_HEADER = 'Stagelet-Busy';

/** A request without a range says that the reader is done. */
type Request = [id: string, start?: number, end?: number];

interface Offer {
  readonly bytes: Uint8Array;
  /** Aborted when the offer's session ends. A shared offer has none. */
  readonly scope?: AbortSignal;
  readonly expiry?: NodeJS.Timeout;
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
      const [id, start, end] = message.json<Request>();
      const offer = this.#offers.get(id);
      if (start === undefined) return offer?.scope && this.withdraw(id);
      offer?.expiry?.refresh();
      await this.#send(message, offer?.bytes.subarray(start, end));
    });
  }

  /** Holds bytes for one reader, until it is done, `sweep` finds their scope aborted, or it is silent for `keepMs`. */
  offer(bytes: Uint8Array, scope: AbortSignal, keepMs?: number): BulkHandle {
    const id = `#${this.#serial++}`;
    const expiry = keepMs === undefined ? undefined : setTimeout(() => this.withdraw(id), keepMs).unref();
    this.#offers.set(id, { bytes, scope, expiry });
    return { ownerId: this.#ownerId, id, size: bytes.length };
  }

  /** Holds bytes for any number of readers, until withdrawn. */
  share(id: string, bytes: Uint8Array): void {
    this.#offers.set(id, { bytes });
  }

  withdraw(id: string): void {
    clearTimeout(this.#offers.get(id)?.expiry);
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
    const subject = SUBJECTS.bulk(ownerId);
    const bytes = Buffer.allocUnsafeSlow(size);
    let next = 0;
    let isWhole = true;
    const ask = (start: number, end: number): Promise<Msg> =>
      this.#receiving[kind].pass(end - start, () => {
        retries.signal.throwIfAborted();
        const request = JSON.stringify([id, start, end] satisfies Request);
        return connection.nats.request(subject, request, { timeout: REQUEST_TIMEOUT_MS });
      });
    const lane = async (): Promise<void> => {
      while (isWhole && next < size) {
        const start = next;
        const end = Math.min(size, start + connection.chunkBytes);
        next = end;
        let reply: Msg;
        do reply = await connection.retry(() => ask(start, end), retries);
        while (reply.headers?.has(BUSY_HEADER));
        if (reply.data.length === end - start) bytes.set(reply.data, start);
        else isWhole = false;
      }
    };
    try {
      await Promise.all(Array.from({ length: LANES }, lane));
      return isWhole ? bytes : undefined;
    } finally {
      next = size;
      connection.nats.publish(subject, JSON.stringify([id] satisfies Request));
    }
  }

  /** Calls `reply` when the link has room for so many bytes. If it says that it sent them, they count until the server has them. */
  async pace(bytes: number, reply: () => boolean): Promise<void> {
    const { nats } = this.#connection;
    if (bytes <= MAX_UNPACED_BYTES) return void reply();
    await this.#sending.pass(bytes, async () => {
      // If the connection breaks, the reader asks again.
      if (!nats.isClosed() && reply() && this.#connection.isUp) await nats.flush().catch(() => {});
    });
  }

  async #send(request: Msg, chunk: Uint8Array = new Uint8Array()): Promise<void> {
    const askedAt = performance.now();
    await this.pace(chunk.length, () => {
      if (performance.now() - askedAt <= MAX_TURN_WAIT_MS) return request.respond(chunk);
      const busy = headers();
      busy.set(BUSY_HEADER, 'yes');
      request.respond(undefined, { headers: busy });
      return false;
    });
  }
}
