import { STAYS, type StaysReason } from '../closure/executor-side.ts';
import { packData, unpackData } from '../codec/index.ts';
import type { TaskDescription } from '../protocol/messages.ts';
import type { TaskMetrics } from '../protocol/metrics.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { ExecutorServices } from './services.ts';
import type { BarrierTaskContext, ExecutorMetrics, InputFile, TaskContext } from './task-context.ts';

export const NO_INPUT_FILE: InputFile = Object.freeze({ path: '', offset: -1, length: -1 });

/** What a context needs of its attempt. */
interface Attempt extends RunningTask, Pick<TaskContext, 'signal' | 'killReason' | 'inputFile'> {
  readonly description: TaskDescription;
  readonly services: ExecutorServices;
  addCallback(kind: 'failure' | 'completion', callback: never): void;
}

/** What `TaskContext.get()` gives: the part of an attempt that the user's code may see. */
export class AttemptContext implements TaskContext {
  readonly stageId: number;
  readonly stageAttemptId: number;
  readonly partitionId: number;
  readonly attemptId: string;
  readonly attemptNumber: number;
  readonly executorId: string;
  readonly localProperties: Readonly<Record<string, string>>;
  readonly resources: Readonly<Record<string, readonly string[]>>;
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    const task = attempt.description;
    this.#attempt = attempt;
    this.stageId = task.stageId;
    this.stageAttemptId = task.stageAttemptId;
    this.partitionId = task.partitionId;
    this.attemptId = task.attemptId;
    this.attemptNumber = task.attemptNumber;
    this.executorId = attempt.services.executorId;
    this.localProperties = { ...task.properties };
    this.resources = task.resources;
  }

  get [STAYS](): StaysReason {
    return { what: 'a TaskContext', advice: 'Take the fields that you need from it.' };
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get killReason(): string | undefined {
    return this.#attempt.killReason;
  }

  get inputFile(): InputFile {
    return this.#attempt.inputFile;
  }

  get callerContext(): string {
    const { settings, description } = this.#attempt;
    const parts = {
      app: settings.appName,
      appId: settings.appId,
      job: description.jobId,
      stage: this.stageId,
      stageAttempt: this.stageAttemptId,
      attempt: this.attemptId,
      attemptNumber: this.attemptNumber,
      tag: settings.callerTag,
    };
    const present = Object.entries(parts).filter(([, value]) => value !== undefined);
    return ['task', ...present.map(([name, value]) => `${name}=${value}`)].join(' ');
  }

  get metrics(): Readonly<TaskMetrics> {
    return this.#attempt.metrics;
  }

  get memory(): TaskContext['memory'] {
    const { executionBytes, unrollBytes } = this.#attempt.memory;
    return { executionBytes, unrollBytes };
  }

  get executorMetrics(): ExecutorMetrics {
    return this.#attempt.services.metrics();
  }

  readonly onCompletion: TaskContext['onCompletion'] = (callback) =>
    this.#attempt.addCallback('completion', callback as never);
  readonly onFailure: TaskContext['onFailure'] = (callback) => this.#attempt.addCallback('failure', callback as never);
}

export class BarrierAttemptContext extends AttemptContext implements BarrierTaskContext {
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    super(attempt);
    this.#attempt = attempt;
  }

  readonly barrier = async (): Promise<void> => void (await this.#meet('barrier', new Uint8Array()));

  readonly allGather = async <T>(value: T): Promise<T[]> =>
    Promise.all((await this.#meet('allGather', packData(value))).map(unpackData)) as Promise<T[]>;

  #meet(call: 'barrier' | 'allGather', message: Uint8Array): Promise<Uint8Array[]> {
    const { attemptId, services } = this.#attempt;
    return this.#attempt.wait('barrier', `${call}()`, services.driver.ask('barrier', { attemptId, call, message }));
  }
}
