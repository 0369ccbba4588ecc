import type { Outcome, TimerInstruction } from './messages.ts';

// What goes into and comes out of a Task actor.

/** The delays of a task's timers. A timer whose delay is left out is never asked for. */
export interface TaskTimers {
  /** From an attempt's launch until it is killed, uncharged, for not having begun. */
  readonly launchMs?: number;
  /** From an attempt's beginning until it times out. */
  readonly timeoutMs?: number;
  /** From a kill until the attempt is overdue. */
  readonly graceMs?: number;
  /** The same for a kill with `interrupt`, unless the attempt shows that it is stopping. */
  readonly interruptMs?: number;
  /** The wait after a denied commit. It doubles with each uncharged ending, up to `maxMs`. */
  readonly backOff?: { readonly firstMs: number; readonly maxMs: number };
}

export interface TaskInput {
  readonly kind: 'ShuffleMapTask' | 'ResultTask';
  readonly stageId: number;
  readonly partitionId: number;
  /** One of a group that succeeds together or not at all. It is never retried alone. */
  readonly barrier: boolean;
  /** Charged failures at which the task fails. */
  readonly maxFailures: number;
  /** Uncharged endings at which the task fails. */
  readonly maxRetries: number;
  /** Without these it asks for no timer, and whoever drives it may send `timeout` and `overdue` by a clock of their own. */
  readonly timers?: TaskTimers;
}

export interface RunningAttempt {
  readonly attemptId: string;
  readonly executorId: string;
  /** Its state in `driverAttemptMachine`, such as `wanted.running` or `killed.overdue`. */
  readonly state: string;
  /** The first reason given. */
  readonly killReason: string | null;
}

export interface AttemptEnding {
  readonly attemptId: string;
  readonly outcome: Outcome;
  /** No retry can help, as when the result cannot be serialised. */
  readonly fatal?: boolean;
  /** The failure may be its machine's, and there is another to try. It is then neither charged nor fatal. */
  readonly excused?: boolean;
  /** For an attempt that had started on an executor which then crashed: whether any other had too. */
  readonly crashed?: 'alone' | 'shared';
}

/** `abandoned` means cancelled, or left to a later stage attempt. */
export type TaskVerdict = 'succeeded' | 'failed' | 'abandoned';

export interface TaskMachineContext extends TaskInput {
  /** The attempts that have a slot, oldest first. */
  readonly attempts: readonly RunningAttempt[];
  /** An attempt that was sent ahead to wait for a slot, and is not known to have begun. Only a first attempt is. */
  readonly held: RunningAttempt | null;
  readonly launches: number;
  readonly failures: number;
  readonly retries: number;
  /** It may have crashed an executor, so it gets one to itself until that is known. */
  readonly alone: boolean;
  readonly last: AttemptEnding | null;
  /** Null until the task is decided. */
  readonly verdict: TaskVerdict | null;
  /** What its remaining attempts are told when it is decided. */
  readonly verdictReason: string | null;
}

export interface TaskOutput {
  readonly verdict: TaskVerdict;
  /** How many attempts it has used. */
  readonly launches: number;
  readonly failures: number;
}

export type TaskEvent =
  | { type: 'launch'; attemptId: string; executorId: string }
  | { type: 'sendAhead'; attemptId: string; executorId: string }
  /** The attempt is about to run user code. Without an id, it is the held attempt. */
  | { type: 'attemptBegan'; attemptId?: string }
  /** The held attempt is over without a sign of having begun: its executor gave it back, or was lost. */
  | { type: 'attemptReturned'; attemptId: string; mayHaveRun: boolean }
  /** The executor that holds the attempt has fallen silent. */
  | { type: 'recall' }
  /** The body of a killed attempt has stopped. Its callbacks may still be running. */
  | { type: 'attemptStopping'; attemptId: string }
  | ({ type: 'attemptEnded' } & AttemptEnding)
  /** The attempt wants to publish its output. The answer is `claimCommit` or `denyCommit`. */
  | { type: 'askCommit'; attemptId: string }
  | { type: 'speculate' }
  | { type: 'kill'; attemptId: string; reason: string; interrupt: boolean }
  | { type: 'timeout'; attemptId: string; reason: string }
  /** A killed attempt has outlived its grace period. */
  | { type: 'overdue'; attemptId: string }
  | { type: 'backOffEnded' }
  | { type: 'supersede' }
  | { type: 'cancel'; reason: string };

export type TaskFailure = 'fatal' | 'tooManyFailures' | 'tooManyRetries';

export type TaskInstruction =
  | { type: 'startAttempt'; attemptId: string; executorId: string; attemptNumber: number }
  | { type: 'sendAhead'; attemptId: string }
  /** The held attempt counts as started from now on, and will have an `endAttempt`. */
  | { type: 'beginAttempt'; attemptId: string }
  /** The held attempt is forgotten. It has no outcome, and counts towards no limit. */
  | { type: 'dropAttempt'; attemptId: string }
  /** The held attempt is not to begin. */
  | { type: 'withdrawAttempt'; attemptId: string; reason: string }
  | { type: 'killAttempt'; attemptId: string; reason: string; interrupt: boolean }
  | { type: 'replaceExecutor'; attemptId: string; executorId: string }
  /** Comes once for every attempt that started, before whatever follows from its ending. */
  | { type: 'endAttempt'; attemptId: string; outcome: Outcome; killReason: string | null; charged: boolean }
  /** The task still wants this attempt, so it may commit if it gets the partition's commit right. */
  | { type: 'claimCommit'; attemptId: string }
  | { type: 'denyCommit'; attemptId: string }
  /** The task wants a slot: to try again, or for a speculative copy. */
  | { type: 'enqueue' }
  | { type: 'accept'; attemptId: string }
  | { type: 'fail'; attemptId: string; why: TaskFailure }
  /** No retry of this task alone can help: its input is gone, or its barrier is broken. */
  | { type: 'failStageAttempt'; attemptId: string }
  | TimerInstruction<TaskEvent>;
