import type { ExecutorSetup } from '../protocol/backend.ts';
import type { ToDriver, ToExecutor } from '../protocol/messages.ts';

// This folder runs executors on other machines, with a NATS server between them. Start with the messages below, then read
// session.ts, which delivers them. driver/backend.ts and worker/worker.ts are the two ends. Only node/ touches the real
// server, threads and processes, so the simulator runs the rest as shipped.
//
// Announcements and join requests are JSON and keep their shape in every version, so that two versions can tell that they
// differ. The other messages pass only between equal versions.

export const STREAM = 'STAGELET';

export const SUBJECTS = {
  /** Each worker announces itself here every second, and whenever a driver publishes to `discover`. */
  announcements: 'stagelet.workers',
  discover: 'stagelet.roll-call',
  join: (workerId: string): string => `stagelet.join.${workerId}`,
  /** The only subjects that the stream keeps. An endpoint is a worker or an application. */
  queue: (endpointId: string): string => `stagelet.mail.${endpointId}`,
  bulk: (endpointId: string): string => `stagelet.bulk.${endpointId}`,
  executor: (appId: string, executorId: string): string => `stagelet.executor.${appId}.${executorId}`,
};

export interface Announcement {
  readonly workerId: string;
  readonly name: string;
  readonly version: string;
  /** Node's version, and the format in which its V8 serialises what this worker sends. The first release has neither. */
  readonly node?: string;
  readonly format?: number;
}

/** Opens a session: one unbroken stay of one application on one worker. What it held is gone when it ends. */
export interface JoinRequest {
  readonly version: string;
  readonly sessionId: string;
  readonly appId: string;
  readonly appName: string;
  /** The silence after which either side writes off the other. */
  readonly timeoutMs: number;
}

/** What a worker gives to each application. */
export interface Allowance {
  readonly executors: number;
  readonly memoryBytes: number;
}

/** A refusal is worded to follow the worker's name in a sentence, as in `is shutting down`. */
export type JoinReply = Allowance | { readonly refusal: string };

/** A large blob goes to a worker once, however many of its executors need it. */
export type Relayed = ToExecutor | { type: 'pullBlob'; blobId: string; size: number };

export type ToWorker =
  | { type: 'start'; setup: ExecutorSetup }
  | { type: 'relay'; executorId: string; messages: readonly Relayed[] }
  | { type: 'kill'; executorId: string }
  /** Asks whether the executor is frozen. */
  | { type: 'probe'; executorId: string }
  | Echo
  /** An executor of any worker has gone, so requests for its data can fail at once. */
  | { type: 'lost'; executorId: string };

/** What a worker says that the driver's backend gets to hear. */
export type Report =
  | { type: 'spawned'; executorId: string; pid: number }
  | { type: 'relay'; executorId: string; messages: readonly ToDriver[] }
  | { type: 'probed'; executorId: string; isFrozen: boolean }
  | { type: 'exited'; executorId: string; reason: string }
  | Echo;

export type FromWorker = Report | { type: 'leaving' };

/** The worker sends it back once it has passed on all that came before. The first shows that the session works both ways. */
interface Echo {
  readonly type: 'echo';
}
