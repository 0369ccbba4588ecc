import { readFile } from 'node:fs/promises';
import { isIP, isIPv6 } from 'node:net';
import { JetStreamApiCodes, JetStreamApiError, jetstream, jetstreamManager } from '@nats-io/jetstream';
import type { JetStreamClient, StreamInfo } from '@nats-io/jetstream';
import { connect, credsAuthenticator, errors, nanos } from '@nats-io/transport-node';
import type { NatsConnection, NodeConnectionOptions, TlsOptions } from '@nats-io/transport-node';
import { EventEmitter } from 'eventemitter3';
import type { Cancel } from '../../ports/index.ts';
import { messageOf } from '../../protocol/errors.ts';
import { type Access, isLoopback } from '../access.ts';
import { STREAM, SUBJECTS } from '../contract.ts';
import { MAX_CHUNK_BYTES, MAX_INLINE_BYTES, ServerProblem, STREAM_TIMEOUT_MS } from '../transport.ts';
import type { Consumer, Incoming, StreamState, Transport, TransportEvents } from '../transport.ts';

/** With two pings unanswered, a server that has vanished is noticed sooner than the silence of its clients. */
const PING_INTERVAL_MS = 1500;
const CONNECT_TIMEOUT_MS = 3000;
const RECONNECT_MS = 250;
/** Room in a message for what wraps a chunk. */
const WRAPPING_BYTES = 1024;
const MIN_PAYLOAD_BYTES = 64 * 1024;
/** The stream keeps envelopes longer than a session survives an outage. One that is dropped unread ends its session. */
const KEEP_MS = 120_000;
const KEEP_BYTES = 256 * 1024 * 1024;
/** The server forgets the consumer of an endpoint that has died after this long. */
const IDLE_CONSUMER_MS = 10_000;
const PULL_MESSAGES = 1000;

/** The transport on a real NATS server, with JetStream for the stream. */
export class NatsTransport extends EventEmitter<TransportEvents> implements Transport {
  readonly nats: NatsConnection;
  readonly inlineBytes = MAX_INLINE_BYTES;
  isUp = true;
  complaint: string | undefined;
  readonly #address: string;
  readonly #jetstream: JetStreamClient;

  private constructor(nats: NatsConnection, address: string) {
    super();
    this.nats = nats;
    this.#address = address;
    this.#jetstream = jetstream(nats, { timeout: STREAM_TIMEOUT_MS });
    void this.#watch();
  }

  /** Rejects with a `ServerProblem`. `name` is what the server's monitoring calls this client. */
  static async connect(access: Access, name: string): Promise<NatsTransport> {
    const nats = await dial(access, name).catch((error: unknown) => Promise.reject(explain(access, error)));
    const { jetstream: hasJetStream, max_payload: maxPayload = 0 } = nats.info ?? {};
    if (hasJetStream && maxPayload >= MIN_PAYLOAD_BYTES) return new NatsTransport(nats, access.address);
    await nats.close();
    const problem = hasJetStream
      ? 'needs a max_payload of 64KB or more'
      : 'has JetStream switched off. Start it with -js';
    throw new ServerProblem(access.address, problem, true);
  }

  get isClosed(): boolean {
    return this.nats.isClosed();
  }

  get chunkBytes(): number {
    return Math.min(MAX_CHUNK_BYTES, (this.nats.info?.max_payload ?? Infinity) - WRAPPING_BYTES);
  }

  publish(subject: string, data?: Uint8Array): void {
    if (!this.isClosed) this.nats.publish(subject, data);
  }

  subscribe(subject: string, receive: (message: Incoming) => void): Cancel {
    const subscription = this.nats.subscribe(subject, {
      callback: (error, message) => {
        if (error) this.emit('problem', `On ${subject}: ${messageOf(error)}`);
        else receive({ data: message.data, respond: (data) => message.reply && this.publish(message.reply, data) });
      },
    });
    return () => subscription.unsubscribe();
  }

  async request(subject: string, data: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    return (await this.nats.request(subject, data, { timeout: timeoutMs })).data;
  }

  flush(): Promise<void> {
    return this.nats.flush();
  }

  async openStream(): Promise<StreamState> {
    const { created, state } = await this.#findOrAddStream().catch(this.#explainJetStream);
    return { created, lastSequence: state.last_seq };
  }

  async append(subject: string, data: Uint8Array): Promise<void> {
    await this.#jetstream.publish(subject, data);
  }

  async consume(...[subject, firstSequence, receive]: Parameters<Transport['consume']>): Promise<Consumer> {
    const range = { filter_subjects: subject, opt_start_seq: firstSequence, inactive_threshold: IDLE_CONSUMER_MS };
    const consumer = await this.#jetstream.consumers.get(STREAM, range).catch(this.#explainJetStream);
    const messages = await consumer
      .consume({ max_messages: PULL_MESSAGES, callback: ({ seq, data }) => receive(seq, data) })
      .catch(this.#explainJetStream);
    // Left alone, the client would go on from its own position, even in a stream that has been made anew.
    const stop = (): void => messages.stop();
    this.once('down', stop);
    return {
      close: async () => {
        this.off('down', stop);
        stop();
        await consumer.delete().catch(() => {});
      },
    };
  }

  close(): Promise<void> {
    return this.nats.close();
  }

  /** A stream that exists is left as it is, since its operator may have given it replicas or other limits. */
  async #findOrAddStream(): Promise<StreamInfo> {
    const { streams } = await jetstreamManager(this.nats, { checkAPI: false, timeout: STREAM_TIMEOUT_MS });
    return streams.info(STREAM).catch((error: unknown) => {
      if (!(error instanceof JetStreamApiError) || error.code !== JetStreamApiCodes.StreamNotFound) throw error;
      const config = { name: STREAM, subjects: [SUBJECTS.queue('*')], max_age: nanos(KEEP_MS), max_bytes: KEEP_BYTES };
      // Endpoints that start together all try to make it.
      return streams.add(config).catch((cause: unknown) => streams.info(STREAM).catch(() => Promise.reject(cause)));
    });
  }

  readonly #explainJetStream = (error: unknown): never => {
    const isLasting = error instanceof JetStreamApiError || /permission|not enabled/i.test(messageOf(error));
    throw new ServerProblem(this.#address, `does not let stagelet use JetStream (${messageOf(error)})`, isLasting);
  };

  async #watch(): Promise<void> {
    for await (const status of this.nats.status()) {
      // A server that turns us away does so again at every try.
      if (status.type === 'error' && status.error.message !== this.complaint) {
        this.complaint = status.error.message;
        this.emit('problem', `The NATS server says: ${this.complaint}`);
      }
      if (status.type !== (this.isUp ? 'disconnect' : 'reconnect')) continue;
      this.isUp = !this.isUp;
      if (this.isUp) this.complaint = undefined;
      this.emit(this.isUp ? 'up' : 'down');
    }
  }
}

async function dial(access: Access, name: string): Promise<NatsConnection> {
  const { user, pass, token, creds } = access;
  return connect({
    ...routeTo(access),
    name,
    user,
    pass,
    token,
    authenticator: creds === undefined ? undefined : credsAuthenticator(await readFile(creds)),
    ignoreClusterUpdates: isLoopback(access),
    ignoreAuthErrorAbort: true,
    maxReconnectAttempts: -1,
    reconnectTimeWait: RECONNECT_MS,
    reconnectJitterTLS: RECONNECT_MS,
    pingInterval: PING_INTERVAL_MS,
    noAsyncTraces: true,
  });
}

/** The client's options that say where the server is, and how to secure the way there. */
export function routeTo({ hostname, port, needsTls, ca, cert, key }: Access): NodeConnectionOptions {
  // The client checks a certificate against the server's name, and has none to offer for a bare address.
  const tls = { caFile: ca, certFile: cert, keyFile: key, host: isIP(hostname) ? hostname : undefined };
  return {
    servers: `${isIPv6(hostname) ? `[${hostname}]` : hostname}:${port}`,
    tls: needsTls ? (tls as TlsOptions) : undefined,
    timeout: CONNECT_TIMEOUT_MS,
  };
}

const NETWORK_CODE = /^(ECONN|EHOST|ENET|ETIMEDOUT|ENOTFOUND|EAI_|EPIPE|ENODATA|ESERVFAIL)/;

function explain({ address }: Access, error: unknown): ServerProblem {
  const words = messageOf(error);
  const { code = '' } = ((error as Error | undefined)?.cause ?? error ?? {}) as { code?: string };
  if (error instanceof errors.TimeoutError || NETWORK_CODE.test(code))
    return new ServerProblem(address, `cannot be reached (${words || code})`, false);
  if (error instanceof errors.AuthorizationError || error instanceof errors.UserAuthenticationExpiredError) {
    const ways = 'in the URL, or through NATS_USER and NATS_PASSWORD, NATS_TOKEN or NATS_CREDS';
    return new ServerProblem(address, `refused the login (${words}). Give the right credentials ${ways}`, true);
  }
  const remedy = 'Check the URL, and the files of NATS_CREDS, NATS_CA, NATS_CERT and NATS_KEY';
  return new ServerProblem(address, `cannot be used (${words}). ${remedy}`, true);
}
