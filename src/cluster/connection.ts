import type { Cancel, Ports } from '../ports/index.ts';
import { messageOf } from '../protocol/errors.ts';
import { sleep } from './timers.ts';
import type { Incoming, Transport } from './transport.ts';

const RETRY_MS = 100;
export const REQUEST_TIMEOUT_MS = 5000;

export type ClusterPorts = Pick<Ports, 'clock' | 'chance' | 'inspect'>;

export interface RetryPolicy {
  readonly signal: AbortSignal;
  /** How long to keep trying after the first failure, not counting the time for which the server is out of reach. Default: until aborted. */
  readonly limitMs?: number;
}

export const toJson = (value: unknown): Uint8Array => Buffer.from(JSON.stringify(value));
export const fromJson = <T>(data: Uint8Array): T => JSON.parse(new TextDecoder().decode(data)) as T;

/** A transport, with requests that outlast its gaps. */
export class Connection {
  readonly transport: Transport;
  readonly ports: ClusterPorts;

  constructor(transport: Transport, ports: ClusterPorts) {
    this.transport = transport;
    this.ports = ports;
  }

  /** Anything on the server may publish anything, so a message that the handler cannot take is only reported. */
  serve(subject: string, handle: (message: Incoming) => void | Promise<void>): Cancel {
    const report = (error: unknown): void => void this.transport.emit('problem', `On ${subject}: ${messageOf(error)}`);
    return this.transport.subscribe(subject, (message) => void (async () => handle(message))().catch(report));
  }

  /** Repeats the request until it is answered, so it must be safe to repeat. */
  request(subject: string, data: Uint8Array, { signal, limitMs = Infinity }: RetryPolicy): Promise<Uint8Array> {
    const timeoutMs = Math.max(1, Math.min(REQUEST_TIMEOUT_MS, limitMs / 2));
    return this.retry(() => this.transport.request(subject, data, timeoutMs), { signal, limitMs: limitMs - timeoutMs });
  }

  /** Repeats a call until it succeeds. */
  async retry<T>(call: () => Promise<T>, { signal, limitMs = Infinity }: RetryPolicy): Promise<T> {
    const { transport } = this;
    const { clock } = this.ports;
    for (let since: number | undefined; ; await sleep(clock, RETRY_MS)) {
      signal.throwIfAborted();
      try {
        if (transport.isUp) return await call();
      } catch (error) {
        since ??= clock.now();
        if (transport.isClosed || (transport.isUp && clock.now() - since > limitMs)) throw error;
      }
      if (!transport.isUp) since = undefined;
    }
  }
}
