import type { Cancel } from '../../ports/index.ts';
import type { Cluster, WorkerInfo } from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';
import { isLocalFault } from '../executors/local-faults.ts';
import type { MapOutputTracker } from '../data/map-output-tracker.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { Stage } from '../jobs/stage.ts';
import type { Task, TaskSet } from '../tasks/task-set.ts';
import { WorkerHealth, type WorkerHealthHost } from '../executors/worker-health.ts';

export interface PlacementHost extends WorkerHealthHost {
  readonly pool: ExecutorPool;
  readonly tracker: MapOutputTracker;
}

/** Where one partition of a stage has failed. It outlasts stage attempts. */
interface TaskHistory {
  readonly failures: { readonly workerId: string; readonly isLocal: boolean }[];
  /** It has waited long enough for another worker, and may go back to one on which it failed. */
  hasWaited: boolean;
  cancelWait?: Cancel;
}

interface StageHistory {
  readonly tasks: Map<number, TaskHistory>;
  /** For each failed stage attempt, the worker whose map output it could not read. */
  readonly badSources: string[];
}

/**
 * A task goes to the workers with the lowest penalty, so there is always somewhere to go. It fails twice on a sound worker
 * before it tries one that is avoided, and three times before it returns to one where it met a local fault. One
 * whose map output cannot be read comes after those, since each try there costs a whole stage attempt.
 */
const PENALTY = { failure: 1, avoided: 1.5, localFailure: 2.5, unreadable: 2.75 };
/** A task waits this much longer for another worker after each failure. */
const WAIT_GROWTH = 10;
const MAX_WAIT_MS = 30_000;
/** A worker is avoided once its map output has failed this many stage attempts. One damaged file proves nothing. */
const BAD_SOURCE_COUNT = 2;

const keyOf = ({ stageId }: Stage, partition: number): string => `${stageId}.${partition}`;

/** Keeps tasks away from the workers that fail them. It has nothing to do on one machine, or while nothing fails. */
export class Placement {
  readonly #host: PlacementHost;
  readonly #cluster: Cluster | undefined;
  /** Only workers that have failed have an entry. */
  readonly #health = new Map<string, WorkerHealth>();
  readonly #histories = new Map<Stage, StageHistory>();

  constructor(host: PlacementHost, cluster: Cluster | undefined) {
    this.#host = host;
    this.#cluster = cluster;
  }

  /** Those of some executors on which a task may run. Without a task, it is one that has not failed. */
  narrow(executors: readonly ExecutorHandle[], task?: Task): readonly ExecutorHandle[] {
    if (this.#health.size === 0 && this.#histories.size === 0) return executors;
    const history = task && this.#histories.get(task.set.stage)?.tasks.get(task.partition);
    const avoided = this.#penaltiesOfAvoided();
    if (!history && avoided.size === 0) return executors;
    const penaltyOf = (workerId: string): number => {
      const failures = history?.failures.filter((failure) => failure.workerId === workerId) ?? [];
      const localCount = failures.filter(({ isLocal }) => isLocal).length;
      const otherCount = history?.hasWaited ? 0 : failures.length - localCount;
      const distrust = Math.max(localCount * PENALTY.localFailure, avoided.get(workerId) ?? 0);
      return distrust + otherCount * PENALTY.failure;
    };
    const { pool } = this.#host;
    // The successor of an executor that is being removed may start on a spare worker.
    const lowest = Math.min(...[...pool.workerIds, ...(pool.isReplacing ? this.#spareIds : [])].map(penaltyOf));
    return executors.filter(({ link: { worker } }) => !worker || penaltyOf(worker.workerId) <= lowest);
  }

  /** A barrier stage does without the workers that are avoided, if it fits on the others. */
  narrowForBarrier(executors: readonly ExecutorHandle[], { event }: TaskSet): readonly ExecutorHandle[] {
    const { pool, settings } = this.#host;
    const fits = this.narrow(pool.available).length * settings.slots >= event.taskCount;
    return fits ? this.narrow(executors) : executors;
  }

  /** Whether an attempt's error may be its worker's fault, while another worker may yet do better. */
  excuses({ task, executor }: AttemptRecord, error: unknown): boolean {
    const { worker } = executor.link;
    if (!worker || !isLocalFault(error)) return false;
    const failures = this.#histories.get(task.set.stage)?.tasks.get(task.partition)?.failures ?? [];
    const unfit = [worker, ...failures.filter(({ isLocal }) => isLocal)].map(({ workerId }) => workerId);
    return [...this.#host.pool.workerIds, ...this.#spareIds].some((workerId) => !unfit.includes(workerId));
  }

  onFailed({ task, executor, ending }: AttemptRecord): void {
    const { worker } = executor.link;
    const { set, partition } = task;
    if (!worker || !set.is('takesFailures') || !set.undecided.has(partition)) return;
    const { tasks } = this.#historyOf(set.stage);
    const history = getOrInsert(tasks, partition, () => ({ failures: [], hasWaited: false }));
    const isLocal = isLocalFault(ending!.error);
    history.failures.push({ workerId: worker.workerId, isLocal });
    this.#healthOf(worker).onFailed({ task: keyOf(set.stage, partition), isLocal }, messageOf(ending!.error));
    this.#beginWait(task, history);
    const isRetried = task.actor.getSnapshot().context.verdict !== 'failed';
    if (isRetried && (isLocal || history.failures.length > 1)) this.#moveIfCornered(executor, history);
  }

  onSucceeded({ task: { set, partition }, executor }: AttemptRecord): void {
    const { worker } = executor.link;
    if (!worker || this.#health.size === 0) return;
    this.#health.get(worker.workerId)?.onSucceeded();
    this.#settle(set.stage, partition, worker.workerId);
  }

  /** A worker whose map output cannot be read, again and again, makes no more until the reading stage is done. */
  onFetchFailed({ task: { set }, ending }: AttemptRecord): void {
    const { pool, ports, tracker } = this.#host;
    const worker = pool.get(ending!.fetchFailure?.source?.executorId ?? '')?.link.worker;
    if (!worker || !set.is('active')) return;
    const { badSources } = this.#historyOf(set.stage);
    badSources.push(worker.workerId);
    if (badSources.filter((id) => id === worker.workerId).length !== BAD_SOURCE_COUNT || pool.workerIds.size < 2)
      return;
    ports.warn(
      `Worker '${worker.name}' is set aside until ${set.stage} is done, because its map output cannot be read: ` +
        messageOf(ending!.error),
    );
    for (const { executorId, link } of pool.ready)
      if (link.worker?.workerId === worker.workerId) tracker.dropOutputOf(executorId);
  }

  /** Forgets the stages that no job needs, and the workers that have gone. */
  tidy(): void {
    for (const [stage, { tasks }] of this.#histories) {
      if (stage.jobs.size > 0) continue;
      for (const partition of tasks.keys()) this.#settle(stage, partition);
      this.#histories.delete(stage);
    }
    if (this.#health.size === 0) return;
    const present = new Set([...this.#host.pool.workerIds, ...this.#spareIds]);
    for (const [workerId, health] of this.#health) {
      if (present.has(workerId)) continue;
      health.onGone();
      this.#health.delete(workerId);
    }
  }

  get #spareIds(): readonly string[] {
    return this.#cluster?.spareWorkerIds ?? [];
  }

  /** By worker id. */
  #penaltiesOfAvoided(): Map<string, number> {
    const avoided = new Map<string, number>();
    for (const [workerId, { isAvoided }] of this.#health) if (isAvoided) avoided.set(workerId, PENALTY.avoided);
    for (const { badSources } of this.#histories.values()) {
      for (const workerId of badSources)
        if (badSources.filter((id) => id === workerId).length >= BAD_SOURCE_COUNT)
          avoided.set(workerId, PENALTY.unreadable);
    }
    return avoided;
  }

  #historyOf(stage: Stage): StageHistory {
    return getOrInsert(this.#histories, stage, () => ({ tasks: new Map(), badSources: [] }));
  }

  #healthOf(worker: WorkerInfo): WorkerHealth {
    return getOrInsert(this.#health, worker.workerId, () => new WorkerHealth(this.#host, worker));
  }

  /** Limits a failed task's wait for another worker, which may be busy for long. A last attempt waits without limit. */
  #beginWait({ actor, set, partition }: Task, history: TaskHistory): void {
    const { settings, ports, wake } = this.#host;
    const isLast = actor.getSnapshot().context.failures + 1 >= settings.maxFailures;
    const waitMs = isLast ? Infinity : settings.retryWaitMs * WAIT_GROWTH ** (history.failures.length - 1);
    history.hasWaited = false;
    history.cancelWait?.();
    history.cancelWait = ports.clock.after(Math.min(waitMs, MAX_WAIT_MS), () => {
      history.hasWaited = !isLast;
      if (!isLast) wake();
      else if (actor.getSnapshot().matches('pending'))
        ports.warn(`The last attempt of partition ${partition} of ${set.stage} waits for a slot on another worker.`);
    });
  }

  /** With fewer executors than workers, a task may have failed wherever there is one. Then one moves to a spare worker. */
  #moveIfCornered(executor: ExecutorHandle, { failures }: TaskHistory): void {
    const { pool } = this.#host;
    const isUntried = (id: string): boolean => failures.every(({ workerId }) => workerId !== id);
    if ([...pool.workerIds].some(isUntried) || !this.#spareIds.some(isUntried)) return;
    const { workerId, name } = executor.link.worker!;
    this.#cluster!.chooseLast(workerId);
    pool.remove(executor, `was moved to another worker, because a task failed on '${name}'`);
  }

  /** `doneOn` is the worker on which the task has succeeded, if it has. */
  #settle(stage: Stage, partition: number, doneOn?: string): void {
    const tasks = this.#histories.get(stage)?.tasks;
    const history = tasks?.get(partition);
    if (!history) return;
    tasks!.delete(partition);
    history.cancelWait?.();
    for (const workerId of new Set(history.failures.map((failure) => failure.workerId)))
      this.#health.get(workerId)?.onSettled(keyOf(stage, partition), doneOn !== undefined && doneOn !== workerId);
  }
}
