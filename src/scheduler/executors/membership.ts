import type { Cancel, Ports } from '../../ports/index.ts';
import type { Cluster } from '../../protocol/backend.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { Attempts } from '../tasks/attempts.ts';
import type { ExecutorHandle, ExecutorPool } from './executor-pool.ts';
import type { MapOutputTracker } from '../data/map-output-tracker.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { Job } from '../jobs/stage.ts';
import type { TaskSet } from '../tasks/task-set.ts';

/** Long enough for workers to answer, or to be replaced, before a job speaks of waiting or gives up on a lasting cause. */
const QUIET_WAIT_MS = 1500;

export interface MembershipHost {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly pool: ExecutorPool;
  readonly attempts: Attempts;
  readonly tracker: MapOutputTracker;
  readonly activeJobs: ReadonlySet<Job>;
  wake(): void;
}

/** What follows from workers that come and go: stages wait for them, and the executors of one that drains are let go. */
export class Membership {
  readonly #host: MembershipHost;
  readonly #cluster: Cluster;
  readonly #waits = new Map<TaskSet, { stage: 'quiet' | 'spoken' | 'over'; timers: Cancel[] }>();
  /** For each executor that is leaving, the jobs that were running when it began to. */
  readonly #leaving = new WeakMap<ExecutorHandle, Job[]>();

  constructor(host: MembershipHost, cluster: Cluster) {
    this.#host = host;
    this.#cluster = cluster;
  }

  /** What a stage attempt lacks that more workers could bring. `capacity` is the most of its tasks that can run at once. */
  lackOf({ job, wantsSlots, event: { taskCount } }: TaskSet, capacity: number): string | undefined {
    const { pool, settings } = this.#host;
    if (job.local || !wantsSlots) return undefined;
    if (pool.places === 0) return 'a worker';
    const addresses = Object.values(settings.resources).map(({ length }) => length);
    const couldFit = taskCount <= Math.min(settings.executors * settings.slots, ...addresses);
    if (taskCount <= capacity || !couldFit || pool.size === 0) return undefined;
    return `enough workers to run the ${taskCount} tasks of a barrier stage at once`;
  }

  /** Takes each stage attempt that more workers could help, with what it lacks. Gives those that must fail, with why. */
  overdue(starved: ReadonlyMap<TaskSet, string>): [TaskSet, string][] {
    const { ports, settings } = this.#host;
    const { reason, isLasting } = this.#cluster.absence;
    for (const [set, { timers }] of this.#waits) {
      if (starved.has(set)) continue;
      for (const cancel of timers) cancel();
      this.#waits.delete(set);
    }
    return [...starved].flatMap(([set, lack]): [TaskSet, string][] => {
      const { stage } = this.#waits.get(set) ?? this.#beginWait(set);
      const advice = reason[0]!.toUpperCase() + reason.slice(1);
      if (stage === 'quiet') return [];
      if (isLasting) return [[set, `it needs ${lack}. ${advice}.`]];
      const limit = `the 'workerWait' of ${settings.workerWaitMs} ms`;
      if (stage === 'over') return [[set, `it waited ${limit} for ${lack}. ${advice}.`]];
      ports.warn(`A job is waiting for ${lack}, and will fail after ${limit}. ${advice}.`);
      return [];
    });
  }

  /** An executor stays until its attempts have ended, and then for as long as others may be reading its map output. */
  releaseLeavers(): void {
    const { pool, attempts, tracker, activeJobs } = this.#host;
    for (const executor of pool.ready) {
      if (!executor.is('draining')) continue;
      const earlier = getOrInsert(this.#leaving, executor, () => [...activeJobs]);
      if (!attempts.loadOf(executor).isIdle) continue;
      const isRead = pool.size > 0 && earlier.some((job) => activeJobs.has(job));
      if (isRead && tracker.holdsOutput(executor.executorId)) continue;
      executor.actor.send({ type: 'retire' });
    }
  }

  #beginWait(set: TaskSet): { stage: 'quiet' } {
    const { ports, settings, wake } = this.#host;
    const enter = (stage: 'spoken' | 'over', delayMs: number): Cancel =>
      ports.clock.after(delayMs, () => {
        this.#waits.get(set)!.stage = stage;
        wake();
      });
    const timers = [enter('over', settings.workerWaitMs)];
    if (settings.workerWaitMs > QUIET_WAIT_MS) timers.push(enter('spoken', QUIET_WAIT_MS));
    this.#waits.set(set, { stage: 'quiet', timers });
    return { stage: 'quiet' };
  }
}
