import { deserialize } from 'node:v8';
import type { SessionEvent } from '../../machines/index.ts';
import type { Cancel } from '../ports/index.ts';
import { messageOf } from '../protocol/errors.ts';
import { Bulk } from './bulk.ts';
import type { Connection } from './connection.ts';
import { DurableQueue } from './durable-queue.ts';
import { type Envelope, Session, type SessionListener, type SessionServices, type SessionTerms } from './session.ts';
import { repeat } from './timers.ts';

const TICK_MS = 250;
/** When no peer has been heard for this long, the fault may lie with our own consumer. */
const SUSPICIOUS_SILENCE_MS = 2500;

/** A driver's or a worker's end of the cluster: its connection, its queue, and the clock of its sessions. */
export class Endpoint implements SessionServices {
  readonly role: SessionServices['role'];
  readonly connection: Connection;
  readonly queue: DurableQueue;
  readonly bulk: Bulk;
  readonly #sessions = new Map<string, Session<unknown, unknown>>();
  readonly #stopTicking: Cancel;
  #sinceOpenedMs = 0;
  #needsOpening = false;

  private constructor(connection: Connection, endpointId: string, role: Endpoint['role']) {
    this.role = role;
    this.connection = connection;
    this.bulk = new Bulk(connection, endpointId);
    this.queue = new DurableQueue(connection, endpointId, (bytes) => this.#dispatch(bytes));
    this.#stopTicking = repeat(connection.ports.clock, TICK_MS, () => this.#tick());
    connection.transport.on('down', () => this.#notifyAll({ type: 'serverLost' }));
    connection.transport.on('up', () => {
      this.#notifyAll({ type: 'serverFound' });
      this.#reopen();
    });
  }

  /** Rejects with a `ServerProblem`, and then closes the connection. */
  static async open(connection: Connection, endpointId: string, role: Endpoint['role']): Promise<Endpoint> {
    const endpoint = new Endpoint(connection, endpointId, role);
    try {
      await endpoint.queue.open();
      return endpoint;
    } catch (error) {
      await endpoint.close('');
      throw error;
    }
  }

  openSession<Outgoing, Incoming>(
    terms: SessionTerms,
    listener: SessionListener<Incoming>,
  ): Session<Outgoing, Incoming> {
    const session = new Session<Outgoing, Incoming>(terms, this, listener);
    this.#sessions.set(terms.sessionId, session as Session<unknown, unknown>);
    session.signal.addEventListener('abort', () => this.#sessions.delete(terms.sessionId));
    return session;
  }

  async close(why: string): Promise<void> {
    const { transport } = this.connection;
    this.#stopTicking();
    const closing = [...this.#sessions.values()].map((session) => session.close(why));
    if (transport.isUp) await Promise.all([...closing, this.queue.close()]);
    await transport.close();
  }

  #dispatch(bytes: Uint8Array): void {
    try {
      const envelope = deserialize(bytes) as Envelope;
      this.#sessions.get(envelope.sessionId)?.receive(envelope);
    } catch (error) {
      this.connection.transport.emit('problem', `A message cannot be read: ${messageOf(error)}`);
    }
  }

  #notifyAll(event: SessionEvent): void {
    for (const session of [...this.#sessions.values()]) session.notify(event);
  }

  /** Time is counted in ticks, so that a pause of this process is not taken for the silence of others. */
  #tick(): void {
    const sessions = [...this.#sessions.values()];
    this.#notifyAll({ type: 'tick', elapsedMs: TICK_MS });
    if (!this.connection.transport.isUp) return;
    // Sessions with a short timeout end before their silence is suspicious.
    this.#needsOpening ||= sessions.some(({ signal }) => signal.aborted);
    const isDeaf = sessions.length > 0 && sessions.every(({ silentMs }) => silentMs >= SUSPICIOUS_SILENCE_MS);
    this.#sinceOpenedMs += TICK_MS;
    if (this.#needsOpening || (isDeaf && this.#sinceOpenedMs >= SUSPICIOUS_SILENCE_MS)) this.#reopen();
  }

  /** JetStream may be ready only some time after the server is. */
  #reopen(): void {
    this.#needsOpening = false;
    this.#sinceOpenedMs = 0;
    this.queue.open().catch(() => (this.#needsOpening = true));
  }
}
