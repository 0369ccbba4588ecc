import type { Outcome } from '../../machines/index.ts';
import type { TaskMetrics } from '../protocol/metrics.ts';
import type { BlockStatus } from '../protocol/storage-level.ts';

export interface JobStartEvent {
  readonly jobId: number;
  /** The action and where it was called, such as `count at main.js:12`. */
  readonly name: string;
  readonly group: string | undefined;
  readonly resultStageId: number;
}

export interface JobEndEvent extends JobStartEvent {
  readonly outcome: 'succeeded' | 'failed' | 'cancelled';
  readonly error: Error | undefined;
  readonly durationMs: number;
  /** The records that its file sources passed over because of `onBadRecord`. A retried task counts once. */
  readonly badRecords: number;
  /** The records that `onError` of `mapAsync` left out, and those that it replaced. A retried task counts once. */
  readonly skippedRecords: number;
  readonly substitutedRecords: number;
}

export interface StageStartEvent {
  /** The job that the stage was started for. Others may share it. */
  readonly jobId: number;
  readonly stageId: number;
  readonly stageAttemptId: number;
  readonly kind: 'shuffleMap' | 'result';
  /** The stage's last operation and where it was called. */
  readonly name: string;
  /** The partitions that this stage attempt runs. */
  readonly taskCount: number;
  /** The stages whose output it reads, including those that did not have to run, unless a cache hides very many RDDs. */
  readonly parentStageIds: readonly number[];
}

export interface StageEndEvent extends StageStartEvent {
  readonly outcome: 'succeeded' | 'failed' | 'cancelled';
  readonly durationMs: number;
}

/** A task that is run more than once counts once, by the attempt that has got furthest. */
export interface StageProgressEvent extends Omit<StageStartEvent, 'kind' | 'parentStageIds'> {
  readonly tasksDone: number;
  /** From sources, caches and shuffles, running attempts included. It falls when an attempt fails. */
  readonly recordsRead: number;
  readonly recordsPerSecond: number;
  /** The part of the stage's input that has been read, from 0 to 1, if its size is known. */
  readonly fraction: number | undefined;
  /** An estimate, once `fraction` is growing. */
  readonly remainingMs: number | undefined;
  /** By `onError` of `mapAsync`. */
  readonly skippedRecords: number;
  readonly substitutedRecords: number;
}

export interface AttemptStartEvent {
  readonly jobId: number;
  readonly stageId: number;
  readonly stageAttemptId: number;
  readonly partitionId: number;
  /** The stage, stage attempt and partition, such as `2.0.5`. */
  readonly taskId: string;
  /** The task as it prints, such as `ResultTask(2, 5)`. */
  readonly task: string;
  readonly attemptId: string;
  readonly attemptNumber: number;
  readonly executorId: string;
  readonly speculative: boolean;
}

export interface AccumulatorUpdate {
  readonly id: string;
  readonly name: string | undefined;
  /** What the attempt added while computing one RDD, or in the action's function. It may have been counted before. */
  readonly value: unknown;
}

export interface AttemptEndEvent extends AttemptStartEvent {
  readonly outcome: Outcome;
  /** Whether it counts towards `maxFailures`. */
  readonly charged: boolean;
  /** Absent on success. */
  readonly error: Error | undefined;
  readonly killReason: string | undefined;
  readonly metrics: TaskMetrics;
  readonly accumulators: readonly AccumulatorUpdate[];
  /** From its launch, as the driver saw it. */
  readonly durationMs: number;
}

export interface BlockUpdatedEvent extends BlockStatus {
  readonly executorId: string;
}

export interface ExecutorAddedEvent {
  readonly executorId: string;
  readonly pid: number;
  /** On a cluster, the name of the worker that runs it. */
  readonly worker?: string;
}

export interface ExecutorLostEvent extends ExecutorAddedEvent {
  readonly reason: string;
}

/** What a durable RDD found stored, at the first action that used it. */
export interface DurableEvent {
  readonly name: string;
  readonly rddId: number;
  /** What the next three count. */
  readonly unit: 'file' | 'partition';
  readonly total: number;
  /** Those that are stored whole. */
  readonly reused: number;
  /** Those that are stored in part, and carry on from there. */
  readonly resumed: number;
  /** Why not all is reused, such as "`rate` changed". */
  readonly reason: string | undefined;
}

export interface EventPayloads {
  jobStart: JobStartEvent;
  jobEnd: JobEndEvent;
  stageStart: StageStartEvent;
  progress: StageProgressEvent;
  stageEnd: StageEndEvent;
  attemptStart: AttemptStartEvent;
  attemptEnd: AttemptEndEvent;
  blockUpdated: BlockUpdatedEvent;
  durable: DurableEvent;
  executorAdded: ExecutorAddedEvent;
  executorLost: ExecutorLostEvent;
}

export type Emit = <Name extends keyof EventPayloads>(name: Name, payload: EventPayloads[Name]) => void;
