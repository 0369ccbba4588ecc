import type { Actor, InspectionEvent, Observer } from 'xstate';
import type { taskMachine } from '../../machines/index.ts';

export interface TaskRunnerOptions {
  /** How many attempts of a task may throw or time out before the task fails. 4 by default. */
  readonly maxFailures?: number | undefined;
  /** Milliseconds after which an attempt is killed, which counts as a failure. There is no limit by default. */
  readonly taskTimeout?: number | undefined;
  /** Milliseconds that a killed attempt has to stop in, before its code is left behind. 2,000 by default. */
  readonly killGrace?: number | undefined;
  /** Milliseconds after which loads that only seem to wait for each other are taken to do so. 30,000 by default. */
  readonly deadlockTimeout?: number | undefined;
  /** An xstate inspection observer or function. It sees every actor of this runner. */
  readonly inspect?: Observer<InspectionEvent> | ((event: InspectionEvent) => void) | undefined;
}

export interface RunOptions {
  /** Cancels the task: its attempt is killed, no other starts, and `result` rejects with an `AbortError`. */
  readonly signal?: AbortSignal | undefined;
}

/** One run of a task's body. Its functions may be taken off it, as in `({ signal, getOrCompute }) => …`. */
export interface RunnerAttempt {
  /** Counts from 0 for each task. */
  readonly attemptNumber: number;
  /** Aborted when the attempt is killed. Pass it to `fetch` and the like. */
  readonly signal: AbortSignal;
  /** Runs once when the attempt ends, however it ends. Callbacks run newest first, and each is awaited. */
  readonly onCompletion: (callback: () => unknown) => void;
  /** Runs before the completion callbacks if the body or one of them throws. */
  readonly onFailure: (callback: (error: unknown) => unknown) => void;
  /**
   * The runner's cached value of this id. If there is none, one attempt runs its `compute` while the others wait. The
   * attempt is a reader of the block from then until it ends.
   */
  readonly getOrCompute: <T>(blockId: string, compute: () => T | PromiseLike<T>) => Promise<T>;
  /** Evicts a block without waiting for its readers, of which this attempt may be one. It then gets a new value too. */
  readonly evict: (blockId: string) => void;
}

export interface RunnerTask<T> {
  /** Settles once the last attempt has run its callbacks. It rejects with a `TaskFailedError` or an `AbortError`. */
  readonly result: Promise<T>;
  /** The Task actor. */
  readonly actor: Actor<typeof taskMachine>;
  /** Ends the running attempt, and the task tries again. It does nothing once the task has ended. */
  readonly kill: (reason?: string) => void;
}

export interface TaskRunner {
  /** Starts a task, which calls `body` once for each attempt. */
  readonly run: <T>(body: (attempt: RunnerAttempt) => T | PromiseLike<T>, options?: RunOptions) => RunnerTask<T>;
  /** Waits for a block's readers, then removes it. An attempt that asks for it from now on gets a new value. */
  readonly evict: (blockId: string) => Promise<void>;
}
