import type { Absence } from '../../protocol/backend.ts';
import type { Allowance, Report, ToWorker } from '../contract.ts';

// What the backend, in the program's thread, and its relay say to each other.

export interface RelaySetup {
  /** The server's URL, without its secrets. */
  readonly address: string;
  readonly appId: string;
  readonly appName: string;
  readonly timeoutMs: number;
}

export type ToRelay =
  | { type: 'send'; sessionId: string; message: ToWorker }
  | { type: 'share'; blobId: string; bytes: Uint8Array }
  | { type: 'withdraw'; blobId: string }
  | { type: 'leave' };

export type FromRelay =
  | { type: 'joined'; sessionId: string; name: string; allowance: Allowance }
  | { type: 'received'; sessionId: string; message: Report }
  | { type: 'leaving'; sessionId: string }
  | { type: 'ended'; sessionId: string; why: string }
  /** The workers that were there at the start have had time to answer, or the server cannot be reached. */
  | { type: 'surveyed' }
  | { type: 'absence'; absence: Absence }
  | { type: 'warning'; message: string };
