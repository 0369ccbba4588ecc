import type { Absence } from '../../protocol/backend.ts';
import type { Access } from '../access.ts';
import type { Allowance, FromWorker, ToWorker } from '../contract.ts';

// Between the driver and the thread that holds its connection.

export interface RelaySetup {
  readonly access: Access;
  readonly appId: string;
  readonly appName: string;
  readonly timeoutMs: number;
  /** Shared memory, set to 1 once the sessions are closed. A process that is exiting can wait for nothing else. */
  readonly hasLeft: Int32Array;
}

export type ToRelay =
  | { type: 'send'; sessionId: string; message: ToWorker }
  | { type: 'share'; blobId: string; bytes: Uint8Array }
  | { type: 'withdraw'; blobId: string }
  | { type: 'leave' };

export type FromRelay =
  | { type: 'joined'; sessionId: string; name: string; allowance: Allowance }
  | { type: 'received'; sessionId: string; messages: FromWorker[] }
  | { type: 'ended'; sessionId: string; why: string }
  /** The workers that were there at the start have had time to answer, or the server cannot be reached. */
  | { type: 'surveyed' }
  | { type: 'absence'; absence: Absence }
  | { type: 'warning'; message: string };
