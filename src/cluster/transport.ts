import type { EventEmitter } from 'eventemitter3';
import type { Cancel } from '../ports/index.ts';

export interface TransportEvents {
  up: [];
  down: [];
  /** Something to tell the user, which ends nothing. */
  problem: [message: string];
}

export interface Incoming {
  readonly data: Uint8Array;
  /** Answers a request. It does nothing for a message that was only published. */
  respond(data: Uint8Array): void;
}

export interface StreamState {
  /** Differs once the server has lost its store and the stream has been made anew. */
  readonly created: string;
  readonly lastSequence: number;
}

export interface Consumer {
  /** Never rejects, since the server drops a consumer that nobody reads from. */
  close(): Promise<void>;
}

/**
 * The port for a cluster's traffic: one connection to a message server, which comes back by itself when it breaks.
 * Whatever is on its way at that moment may be lost. node/nats.ts is the real one, and the simulator has another.
 */
export interface Transport extends EventEmitter<TransportEvents> {
  readonly isUp: boolean;
  readonly isClosed: boolean;
  /** The server's last complaint, until it next lets us in. */
  readonly complaint?: string;
  /** The most data that one message carries, besides a kilobyte of wrapping. */
  readonly chunkBytes: number;
  /** A larger payload goes as a handle, so that its reader sets the pace, and the server stores only small envelopes. */
  readonly inlineBytes: number;

  /** Reaches those who subscribe at present, at most once each. */
  publish(subject: string, data?: Uint8Array): void;
  /** A subscription outlasts a break in the connection. */
  subscribe(subject: string, receive: (message: Incoming) => void): Cancel;
  /** Rejects after the timeout, or sooner if the server knows that nobody subscribes. */
  request(subject: string, data: Uint8Array, timeoutMs: number): Promise<Uint8Array>;
  /** Resolves once the server has all that was sent so far. */
  flush(): Promise<void>;

  /** Makes the stream, if the server has none. Rejects with a `ServerProblem`. */
  openStream(): Promise<StreamState>;
  /** Resolves once the stream has stored the message. It may have done so even if this rejects. */
  append(subject: string, data: Uint8Array): Promise<void>;
  /** Reads a subject of the stream in order, until closed or the connection breaks. Rejects with a `ServerProblem`. */
  consume(
    subject: string,
    firstSequence: number,
    receive: (sequence: number, data: Uint8Array) => void,
  ): Promise<Consumer>;

  close(): Promise<void>;
}

export const MAX_INLINE_BYTES = 32 * 1024;
export const MAX_CHUNK_BYTES = 256 * 1024;
/** How long a call to the stream waits for its answer. */
export const STREAM_TIMEOUT_MS = 2000;

/** Why a server cannot be used. A lasting cause needs somebody to mend it. */
export class ServerProblem extends Error {
  readonly isLasting: boolean;

  constructor(address: string, problem: string, isLasting: boolean) {
    super(`the NATS server at ${address} ${problem}`);
    this.isLasting = isLasting;
  }
}
