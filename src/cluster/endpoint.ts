import { deserialize } from 'node:v8';
import { JetStreamApiError } from '@nats-io/jetstream';
import { messageOf } from '../protocol/errors.ts';
import type { Access } from './access.ts';
import { Bulk } from './bulk.ts';
import { Connection, ServerProblem } from './connection.ts';
import { DurableQueue } from './durable-queue.ts';
import { Session } from './session.ts';
import type { Envelope, SessionTerms } from './session.ts';

const TICK_MS = 250;
/** How long sessions outlive a server that is out of reach. */
const MAX_OUTAGE_MS = 60_000;
/** When no peer has been heard for this long, the fault may lie with our own consumer. */
const SUSPICIOUS_SILENCE_MS = 2500;
const MIN_PAYLOAD_BYTES = 64 * 1024;

/** A driver's or a worker's end of the cluster: its connection, its queue, and its sessions with their heartbeats. */
export class Endpoint {
  readonly connection: Connection;
  readonly bulk: Bulk;
  readonly #durableQueue: DurableQueue;
  /** What to call the other end of a session. */
  readonly #peer: 'driver' | 'worker';
  readonly #sessions = new Map<string, Session<unknown, unknown>>();
  readonly #timer = setInterval(() => this.#tick(), TICK_MS);
  #downMs = 0;
  #sinceOpenedMs = 0;
  #needsOpening = false;

  private constructor(connection: Connection, endpointId: string, role: 'driver' | 'worker') {
    this.connection = connection;
    this.#peer = role === 'driver' ? 'worker' : 'driver';
    this.bulk = new Bulk(connection, endpointId);
    this.#durableQueue = new DurableQueue(connection, endpointId, (bytes) => this.#dispatch(bytes));
    connection.on('up', () => {
      for (const session of this.#sessions.values()) session.silentMs = 0;
      this.#downMs = 0;
      this.#reopen();
    });
  }

  /** Rejects with a `ServerProblem`. */
  static async connect(access: Access, endpointId: string, role: 'driver' | 'worker'): Promise<Endpoint> {
    const endpoint = new Endpoint(await Connection.open(access, `stagelet ${role} ${endpointId}`), endpointId, role);
    try {
      const { jetstream, max_payload: maxPayload = 0 } = endpoint.connection.nats.info ?? {};
      if (!jetstream) throw new ServerProblem(access, 'has JetStream switched off. Start it with -js', true);
      if (maxPayload < MIN_PAYLOAD_BYTES) throw new ServerProblem(access, 'needs a max_payload of 64KB or more', true);
      await endpoint.#durableQueue.open().catch((error: unknown) => {
        const isLasting = error instanceof JetStreamApiError || /permission|not enabled/i.test(messageOf(error));
        throw new ServerProblem(access, `does not let stagelet use JetStream (${messageOf(error)})`, isLasting);
      });
      return endpoint;
    } catch (error) {
      await endpoint.close('');
      throw error;
    }
  }

  open<Outgoing, Incoming>(terms: SessionTerms): Session<Outgoing, Incoming> {
    const session = new Session<Outgoing, Incoming>(terms, this.#durableQueue, this.bulk);
    this.#sessions.set(terms.sessionId, session as Session<unknown, unknown>);
    session.signal.addEventListener('abort', () => this.#sessions.delete(terms.sessionId));
    return session;
  }

  async close(why: string): Promise<void> {
    clearInterval(this.#timer);
    const closing = [...this.#sessions.values()].map((session) => session.close(why));
    if (this.connection.isUp) await Promise.all([...closing, this.#durableQueue.close()]);
    await this.connection.nats.close();
  }

  #dispatch(bytes: Uint8Array): void {
    try {
      const envelope = deserialize(bytes) as Envelope;
      this.#sessions.get(envelope.sessionId)?.receive(envelope);
    } catch (error) {
      this.connection.emit('problem', `A message cannot be read: ${messageOf(error)}`);
    }
  }

  /** Time is counted in ticks, so that a pause of this process is not taken for the silence of others. */
  #tick(): void {
    const sessions = [...this.#sessions.values()];
    if (!this.connection.isUp) {
      this.#downMs += TICK_MS;
      if (this.#downMs < MAX_OUTAGE_MS) return;
      for (const session of sessions) void session.close(`the NATS server was out of reach for ${MAX_OUTAGE_MS} ms`);
      return;
    }
    for (const session of sessions) {
      session.tick(TICK_MS);
      const { timeoutMs } = session.terms;
      if (session.silentMs < timeoutMs) continue;
      void session.close(`the ${this.#peer} was not heard for ${timeoutMs} ms`);
      // Sessions with a short timeout end before their silence is suspicious.
      this.#needsOpening = true;
    }
    const isDeaf = sessions.length > 0 && sessions.every(({ silentMs }) => silentMs >= SUSPICIOUS_SILENCE_MS);
    this.#sinceOpenedMs += TICK_MS;
    if (this.#needsOpening || (isDeaf && this.#sinceOpenedMs >= SUSPICIOUS_SILENCE_MS)) this.#reopen();
  }

  /** JetStream may be ready only some time after the server is. */
  #reopen(): void {
    this.#needsOpening = false;
    this.#sinceOpenedMs = 0;
    this.#durableQueue.open().catch(() => (this.#needsOpening = true));
  }
}
