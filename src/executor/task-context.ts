import { AsyncLocalStorage } from 'node:async_hooks';
import type { TaskMetrics } from '../protocol/metrics.ts';
import type { AttemptAccumulators } from './accumulators.ts';

/** The part of a file that an attempt is reading. Before any, the path is empty and the numbers are -1. */
export interface InputFile {
  readonly path: string;
  readonly offset: number;
  readonly length: number;
}

export interface MemoryUse {
  readonly budgetBytes: number;
  readonly storageBytes: number;
  readonly executionBytes: number;
}

/** An executor as a whole, at this moment. */
export interface ExecutorMetrics {
  readonly heap: MemoryUse;
  readonly offHeap: MemoryUse;
  readonly blocks: number;
  readonly attempts: number;
}

/** One attempt, as the code running in it sees it. */
export interface TaskContext {
  readonly stageId: number;
  /** Counts from 0 for each stage. */
  readonly stageAttemptId: number;
  readonly partitionId: number;
  /** Unique in the application. */
  readonly attemptId: string;
  /** Counts from 0 for each task. */
  readonly attemptNumber: number;
  readonly executorId: string;
  /** Aborted when the attempt is killed. Pass it to `fetch` and the like. */
  readonly signal: AbortSignal;
  /** Why the attempt was killed, if it was. */
  readonly killReason: string | undefined;
  /** The `properties` that the action was given. */
  readonly localProperties: Readonly<Record<string, string>>;
  /** One address of each of the context's `resources`. No other attempt has it meanwhile. */
  readonly resources: Readonly<Record<string, readonly string[]>>;
  readonly inputFile: InputFile;
  /** A label for logs and audits, which names the application, job, stage and attempt. */
  readonly callerContext: string;
  readonly metrics: Readonly<TaskMetrics>;
  /** What this attempt has reserved: for shuffle buffers, and for partitions on their way into the cache. */
  readonly memory: { readonly executionBytes: number; readonly unrollBytes: number };
  readonly executorMetrics: ExecutorMetrics;
  /** Runs once when the attempt ends, however it ends. Callbacks run newest first, and each is awaited. */
  onCompletion(callback: (context: TaskContext) => unknown): void;
  /** Runs before the completion callbacks if the body or one of them throws. */
  onFailure(callback: (error: unknown, context: TaskContext) => unknown): void;
}

export const TaskContext = {
  /** The running attempt's context, across any `await`. Outside a task there is none. */
  get(): TaskContext | undefined {
    return currentAmbient()?.context;
  },
};

/** The context of a task in a barrier stage, all of whose tasks run at the same time. */
export interface BarrierTaskContext extends TaskContext {
  /** Resolves once every task of the stage has called it. */
  barrier(): Promise<void>;
  /** A barrier that also gives every task's value, in partition order. */
  allGather<T>(value: T): Promise<T[]>;
}

export const BarrierTaskContext = {
  /** The running attempt's context, if its stage is a barrier stage. */
  get(): BarrierTaskContext | undefined {
    const context = TaskContext.get();
    return context && 'barrier' in context ? (context as BarrierTaskContext) : undefined;
  },
};

/** What code under an attempt can reach without being passed it. */
export interface Ambient {
  readonly context: TaskContext;
  readonly accumulators: AttemptAccumulators;
  /** The executor's `perExecutor` values, by id. */
  readonly lasting: Map<string, { readonly value: unknown; dispose(): Promise<void> }>;
}

/** Emptied when its attempt ends, so that a timer left behind finds no context. */
export interface AmbientHolder {
  ambient: Ambient | undefined;
}

const storage = new AsyncLocalStorage<AmbientHolder | undefined>();

export const currentAmbient = (): Ambient | undefined => storage.getStore()?.ambient;

/** Whether the running code was started by an attempt, which may have ended since. */
export const stemsFromAttempt = (): boolean => storage.getStore() !== undefined;

export const runInside = <T>(holder: AmbientHolder, work: () => T): T => storage.run(holder, work);

/** For the driver's code, where it shares a thread with attempts and may be called from one. */
export const runOutsideAttempts = <T>(work: () => T): T => storage.run(undefined, work);

/** Until this is called, Node 20 and 22 hold on to the storage, and so to all of the `vm` context that made it. */
export const releaseAmbientStorage = (): void => storage.disable();
