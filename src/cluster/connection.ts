import { readFile } from 'node:fs/promises';
import { isIP, isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, credsAuthenticator, errors } from '@nats-io/transport-node';
import type { Msg, NatsConnection, NodeConnectionOptions, Subscription, TlsOptions } from '@nats-io/transport-node';
import { EventEmitter } from 'eventemitter3';
import { messageOf } from '../protocol/errors.ts';
import { isLoopback } from './access.ts';
import type { Access } from './access.ts';

/** With two pings unanswered, a server that has vanished is noticed sooner than the silence of its clients. */
const PING_INTERVAL_MS = 1500;
const CONNECT_TIMEOUT_MS = 3000;
const RECONNECT_MS = 250;
const RETRY_MS = 100;
export const REQUEST_TIMEOUT_MS = 5000;
/** Room in a message for what wraps a chunk. */
const WRAPPING_BYTES = 1024;
const MAX_CHUNK_BYTES = 256 * 1024;

/** Why a server cannot be used. A lasting cause needs somebody to mend it. */
export class ServerProblem extends Error {
  readonly isLasting: boolean;

  constructor({ address }: Access, problem: string, isLasting: boolean) {
    super(`the NATS server at ${address} ${problem}`);
    this.isLasting = isLasting;
  }
}

export interface RetryPolicy {
  readonly signal: AbortSignal;
  /** How long to keep trying after the first failure, not counting the time for which the server is out of reach. Default: until aborted. */
  readonly limitMs?: number;
}

/** A NATS connection that comes back by itself, and requests that outlast its gaps. */
export class Connection extends EventEmitter<{ up: []; down: []; problem: [message: string] }> {
  readonly nats: NatsConnection;
  isUp = true;
  /** The server's last complaint, until it next lets us in. */
  complaint: string | undefined;

  private constructor(nats: NatsConnection) {
    super();
    this.nats = nats;
    void this.#watch();
  }

  /** Rejects with a `ServerProblem`. */
  static async open(access: Access, name: string): Promise<Connection> {
    const { user, pass, token, creds } = access;
    try {
      const nats = await connect({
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
      return new Connection(nats);
    } catch (error) {
      throw explain(access, error);
    }
  }

  /** The most data that one message carries. */
  get chunkBytes(): number {
    return Math.min(MAX_CHUNK_BYTES, (this.nats.info?.max_payload ?? Infinity) - WRAPPING_BYTES);
  }

  /** Anything on the server may publish anything, so a message that the handler cannot take is only reported. */
  serve(subject: string, handle: (message: Msg) => void | Promise<void>): Subscription {
    const report = (error: unknown): void => void this.emit('problem', `On ${subject}: ${messageOf(error)}`);
    return this.nats.subscribe(subject, {
      callback: (error, message) => (error ? report(error) : void (async () => handle(message))().catch(report)),
    });
  }

  /** Repeats the request until it is answered, so it must be safe to repeat. */
  async request(subject: string, data: Uint8Array, { signal, limitMs = Infinity }: RetryPolicy): Promise<Uint8Array> {
    const timeout = Math.max(1, Math.min(REQUEST_TIMEOUT_MS, limitMs / 2));
    const call = (): Promise<Msg> => this.nats.request(subject, data, { timeout });
    return (await this.retry(call, { signal, limitMs: limitMs - timeout })).data;
  }

  /** Repeats a call until it succeeds. */
  async retry<T>(call: () => Promise<T>, { signal, limitMs = Infinity }: RetryPolicy): Promise<T> {
    for (let since: number | undefined; ; await sleep(RETRY_MS)) {
      signal.throwIfAborted();
      try {
        if (this.isUp) return await call();
      } catch (error) {
        since ??= performance.now();
        if (this.nats.isClosed() || (this.isUp && performance.now() - since > limitMs)) throw error;
      }
      if (!this.isUp) since = undefined;
    }
  }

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

function explain(access: Access, error: unknown): ServerProblem {
  const words = messageOf(error);
  const { code = '' } = ((error as Error | undefined)?.cause ?? error ?? {}) as { code?: string };
  if (error instanceof errors.TimeoutError || NETWORK_CODE.test(code))
    return new ServerProblem(access, `cannot be reached (${words || code})`, false);
  if (error instanceof errors.AuthorizationError || error instanceof errors.UserAuthenticationExpiredError) {
    const ways = 'in the URL, or through NATS_USER and NATS_PASSWORD, NATS_TOKEN or NATS_CREDS';
    return new ServerProblem(access, `refused the login (${words}). Give the right credentials ${ways}`, true);
  }
  const remedy = 'Check the URL, and the files of NATS_CREDS, NATS_CA, NATS_CERT and NATS_KEY';
  return new ServerProblem(access, `cannot be used (${words}). ${remedy}`, true);
}
