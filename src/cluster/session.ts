import { deserialize } from 'node:v8';
import { serialize } from '../ports/serialization.ts';
import { messageOf } from '../protocol/errors.ts';
import { MAX_INLINE_BYTES } from './bulk.ts';
import type { Bulk, BulkHandle } from './bulk.ts';
import type { RetryPolicy } from './connection.ts';
import type { DurableQueue } from './durable-queue.ts';

const MAX_HEARTBEAT_MS = 1000;
const CLOSE_TIMEOUT_MS = 1000;

/** Carries a batch of messages, or none as a heartbeat. A session's last envelope says why its sender closed it. */
export type Envelope =
  { sessionId: string; serial: number; body?: Uint8Array | BulkHandle } | { sessionId: string; closeReason: string };

export interface SessionTerms {
  readonly sessionId: string;
  readonly peerId: string;
  readonly timeoutMs: number;
}

export interface SessionListener<Incoming> {
  /** Later messages wait for a promise that this returns. */
  onMessages(messages: Incoming[]): void | Promise<void>;
  /** Called once. `why` is a clause that holds for both ends, such as `the worker was shut down`. */
  onEnd(why: string): void;
}

/** Messages between a driver and a worker. Each arrives once and in order, or the session ends. */
export class Session<Outgoing, Incoming> {
  readonly terms: SessionTerms;
  /** How long nothing has come, counted only while the server is in reach. */
  silentMs = 0;
  readonly #durableQueue: DurableQueue;
  readonly #bulk: Bulk;
  readonly #ending = new AbortController();
  #listener: SessionListener<Incoming> | undefined;
  #startReading!: () => void;
  #reading = new Promise<void>((resolve) => (this.#startReading = resolve));
  #queue: Outgoing[] = [];
  #isSending = false;
  #idleMs = 0;
  #sent = 0;
  #received = 0;

  constructor(terms: SessionTerms, durableQueue: DurableQueue, bulk: Bulk) {
    this.terms = terms;
    this.#durableQueue = durableQueue;
    this.#bulk = bulk;
  }

  /** Aborted when the session ends, with the reason why. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** For a request that should outlast any gap that the session does. */
  get retries(): RetryPolicy {
    return { signal: this.signal, limitMs: 2 * this.terms.timeoutMs };
  }

  /** Called when both ends know of the session. What came before is kept until then. */
  start(listener: SessionListener<Incoming>): void {
    this.#listener = listener;
    this.#startReading();
  }

  send(message: Outgoing): void {
    if (this.signal.aborted) return;
    this.#queue.push(message);
    void this.#pump();
  }

  /** Heartbeats go through the stream too, so one check covers a dead peer, a stuck consumer and a lost envelope. */
  tick(elapsedMs: number): void {
    if (!this.#listener) return;
    this.silentMs += elapsedMs;
    this.#idleMs += elapsedMs;
    if (this.#idleMs >= Math.min(MAX_HEARTBEAT_MS, this.terms.timeoutMs / 4)) void this.#pump();
  }

  receive(envelope: Envelope): void {
    if ('closeReason' in envelope) return this.#end(envelope.closeReason);
    if (envelope.serial < this.#received) return;
    if (envelope.serial > this.#received) return void this.close('the NATS server lost messages');
    this.#received++;
    this.silentMs = 0;
    const { body } = envelope;
    if (body) this.#reading = this.#reading.then(() => this.#read(body)).catch(this.#fail);
  }

  /** Ends the session at once, and tells the peer if it can. Never rejects. */
  async close(why: string): Promise<void> {
    if (this.signal.aborted) return;
    this.#end(why);
    const { sessionId, peerId } = this.terms;
    const last = serialize({ sessionId, closeReason: why } satisfies Envelope);
    // A peer that does not get this finds out by the silence.
    await this.#durableQueue.send(peerId, last, { signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) }).catch(() => {});
  }

  async #read(body: Uint8Array | BulkHandle): Promise<void> {
    const { signal } = this;
    const bytes = body instanceof Uint8Array ? body : await this.#bulk.pull(body, 'session', this.retries);
    if (!bytes) throw new Error('its sender has ended the session');
    if (!signal.aborted) await this.#listener!.onMessages(deserialize(bytes) as Incoming[]);
  }

  /** One envelope is in flight at a time, which keeps the order through retries, and makes batches grow with the load. */
  async #pump(): Promise<void> {
    if (this.#isSending) return;
    this.#isSending = true;
    const { sessionId, peerId } = this.terms;
    try {
      await Promise.resolve();
      do {
        this.#idleMs = 0;
        const bytes = this.#queue.length > 0 ? serialize(this.#queue.splice(0)) : undefined;
        const body = bytes && bytes.length > MAX_INLINE_BYTES ? this.#bulk.offer(bytes, this.signal) : bytes;
        const envelope = serialize({ sessionId, serial: this.#sent++, body } satisfies Envelope);
        await this.#durableQueue.send(peerId, envelope, { signal: this.signal });
      } while (this.#queue.length > 0);
    } catch (error) {
      this.#fail(error);
    }
    this.#isSending = false;
  }

  readonly #fail = (error: unknown): void => void this.close(`a message could not be passed on: ${messageOf(error)}`);

  #end(why: string): void {
    if (this.signal.aborted) return;
    this.#ending.abort(new Error(why));
    this.#queue = [];
    this.#bulk.sweep();
    this.#listener?.onEnd(why);
  }
}
