import type { Cancel } from '../../ports/index.ts';
import type { AttemptProgress, AttemptReport, ScopeUpdates } from '../../protocol/messages.ts';
import type { AttemptStartEvent } from '../events.ts';
import type { ExecutorHandle } from '../executors/executor-pool.ts';
import type { Job } from '../jobs/stage.ts';
import type { Task } from './task-set.ts';

type Updates = readonly (Omit<ScopeUpdates, 'values'> & { values: readonly (readonly [string, unknown])[] })[];

/** An attempt's report, with its error and its accumulator updates deserialised. */
export interface Ending extends Omit<AttemptReport, 'error' | 'updates'> {
  readonly error?: unknown;
  readonly updates?: Updates;
}

/** An attempt, from its launch until its task has acted on how it ended. */
export interface AttemptRecord {
  readonly attemptId: string;
  readonly task: Task;
  /** The job whose share of the slots it uses. */
  readonly job: Job;
  readonly executor: ExecutorHandle;
  readonly resources: Readonly<Record<string, readonly string[]>>;
  /** No other attempt may join it on its executor. */
  readonly alone: boolean;
  /** The slots that it holds: one, or all of its executor's if it is alone, and more for an operator that has threads. */
  readonly claims: readonly (readonly [executor: ExecutorHandle, slots: number])[];
  /** The epoch of the map output tracker at its launch. */
  readonly epoch: number;
  /** When it was launched or, if it was sent ahead, when the driver heard that it had begun. */
  launchedAt: number;
  event?: AttemptStartEvent;
  /** How far it had got at its latest report. */
  progress?: AttemptProgress;
  ending?: Ending;
  /** Each withdraws the notice that it is about to load a block. */
  readonly loads: Cancel[];
  /** Answers its latest request to commit. */
  answerCommit?: (isAllowed: boolean) => void;
}
