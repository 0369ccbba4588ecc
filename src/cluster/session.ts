import { deserialize } from 'node:v8';
import { type Actor, createActor } from 'xstate';
import { type SessionEvent, type SessionInput, sessionMachine, type SessionOutput } from '../../machines/index.ts';
import { serialize } from '../ports/serialization.ts';
import { messageOf } from '../protocol/errors.ts';
import type { Bulk, BulkHandle } from './bulk.ts';
import type { Connection, RetryPolicy } from './connection.ts';
import type { DurableQueue } from './durable-queue.ts';

const CLOSE_TIMEOUT_MS = 1000;
const MAX_OUTAGE_MS = 60_000;

type Body = Uint8Array | BulkHandle;

/** Carries a batch of messages, or none as a heartbeat. A session's last envelope says why its sender closed it. */
export type Envelope = { sessionId: string; serial: number; body?: Body } | { sessionId: string; closeReason: string };

export interface SessionTerms {
  readonly sessionId: string;
  readonly peerId: string;
  readonly timeoutMs: number;
}

export interface SessionListener<Incoming> {
  /** Later messages wait for a promise that this returns. */
  onMessages(messages: Incoming[]): void | Promise<void>;
  /** On the driver: the worker may be used. */
  onJoined?(): void;
  /** The worker has begun to drain. */
  onLeaving(): void;
  /** Called once. `why` is a clause that holds for both ends, such as `the worker was shut down`. */
  onEnd(why: string): void;
}

/** What the sessions of one endpoint share. */
export interface SessionServices {
  readonly role: SessionInput['role'];
  readonly connection: Connection;
  readonly queue: DurableQueue;
  readonly bulk: Bulk;
}

/** Runs one end of a session: holds its messages, and does what its actor says. machines/session.ts has the rules. */
export class Session<Outgoing, Incoming> {
  readonly terms: SessionTerms;
  readonly #services: SessionServices;
  readonly #listener: SessionListener<Incoming>;
  readonly #actor: Actor<typeof sessionMachine>;
  readonly #ending = new AbortController();
  readonly #outgoing: Outgoing[] = [];
  /** The body of the envelope that the actor is judging. */
  #arriving: Body | undefined;
  #reading = Promise.resolve();
  #tellingPeer = Promise.resolve();

  constructor(terms: SessionTerms, services: SessionServices, listener: SessionListener<Incoming>) {
    this.terms = terms;
    this.#services = services;
    this.#listener = listener;
    const actor = createActor(sessionMachine, {
      id: `session:${terms.sessionId}`,
      input: { role: services.role, timeoutMs: terms.timeoutMs, maxOutageMs: MAX_OUTAGE_MS },
      inspect: services.connection.ports.inspect,
    });
    actor.on('transmit', ({ serial }) => void this.#transmit(serial).catch(this.#fail));
    actor.on('deliver', () => this.#deliver(this.#arriving));
    actor.on('admitWorker', () => listener.onJoined?.());
    actor.on('announceLeaving', () => listener.onLeaving());
    actor.subscribe({ complete: () => this.#end(actor.getSnapshot().output!) });
    this.#actor = actor.start();
  }

  /** Aborted when the session ends, with the reason why. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** For a request that should outlast any gap that the session does. */
  get retries(): RetryPolicy {
    return { signal: this.signal, limitMs: 2 * this.terms.timeoutMs };
  }

  get hasJoined(): boolean {
    return this.#actor.getSnapshot().hasTag('joined');
  }

  get silentMs(): number {
    return this.#actor.getSnapshot().context.silentMs;
  }

  notify(event: SessionEvent): void {
    if (!this.signal.aborted) this.#actor.send(event);
  }

  /** The messages of one burst of work share an envelope. */
  send(message: Outgoing): void {
    if (this.signal.aborted) return;
    this.#outgoing.push(message);
    if (this.#outgoing.length > 1) return;
    void Promise.resolve().then(() => this.#outgoing.length > 0 && this.notify({ type: 'queued' }));
  }

  receive(envelope: Envelope): void {
    if ('closeReason' in envelope) return this.notify({ type: 'peerClosed', reason: envelope.closeReason });
    this.#arriving = envelope.body;
    this.notify({ type: 'arrived', serial: envelope.serial });
    this.#arriving = undefined;
  }

  /** Ends the session at once. Resolves when the peer has been told, or cannot be. */
  close(reason: string): Promise<void> {
    this.notify({ type: 'close', reason });
    return this.#tellingPeer;
  }

  async #transmit(serial: number): Promise<void> {
    const { connection, queue, bulk } = this.#services;
    const { sessionId, peerId } = this.terms;
    const bytes = this.#outgoing.length > 0 ? serialize(this.#outgoing.splice(0)) : undefined;
    const body = bytes && bytes.length > connection.transport.inlineBytes ? bulk.offer(bytes, this.signal) : bytes;
    await queue.send(peerId, serialize({ sessionId, serial, body } satisfies Envelope), { signal: this.signal });
    this.notify({ type: 'stored', serial });
  }

  #deliver(body: Body | undefined): void {
    if (body) this.#reading = this.#reading.then(() => this.#read(body)).catch(this.#fail);
  }

  async #read(body: Body): Promise<void> {
    const bytes = body instanceof Uint8Array ? body : await this.#services.bulk.pull(body, 'session', this.retries);
    if (!bytes) throw new Error('its sender has ended the session');
    if (!this.signal.aborted) await this.#listener.onMessages(deserialize(bytes) as Incoming[]);
  }

  readonly #fail = (error: unknown): void => void this.close(`a message could not be passed on: ${messageOf(error)}`);

  #end({ reason, shouldTellPeer }: SessionOutput): void {
    this.#ending.abort(new Error(reason));
    this.#outgoing.length = 0;
    this.#services.bulk.sweep();
    this.#listener.onEnd(reason);
    if (shouldTellPeer) this.#tellingPeer = this.#tellPeer(reason);
  }

  /** A peer that does not get this finds out by the silence. */
  async #tellPeer(closeReason: string): Promise<void> {
    const { connection, queue } = this.#services;
    const { sessionId, peerId } = this.terms;
    const timeout = new AbortController();
    const cancel = connection.ports.clock.after(CLOSE_TIMEOUT_MS, () => timeout.abort());
    await queue.send(peerId, serialize({ sessionId, closeReason } satisfies Envelope), timeout).catch(() => {});
    cancel();
  }
}
