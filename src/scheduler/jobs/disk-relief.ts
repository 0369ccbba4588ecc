import { lineageOf } from '../../plan/index.ts';
import type { Collector } from '../../ports/index.ts';
import type { Caches } from '../data/caches.ts';
import type { MapOutputTracker } from '../data/map-output-tracker.ts';
import type { ExecutorPool } from '../executors/executor-pool.ts';
import { isFullDisk } from '../executors/local-faults.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { RddState } from '../rdd-state.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';
import type { Job } from './stage.ts';

export interface DiskReliefHost {
  readonly ports: { readonly collector: Collector };
  readonly pool: ExecutorPool;
  readonly tracker: MapOutputTracker;
  readonly caches: Caches;
}

interface DiskUse {
  /** The RDDs of which the job has written blocks to disk. */
  readonly storedRddIds: Set<number>;
  /** The workers on which it has found the disk full. `undefined` is the driver's own machine. */
  readonly fullWorkerIds: Set<string | undefined>;
}

/**
 * Frees a disk that an attempt has found full. Files otherwise stay until their RDD has been garbage collected, so those
 * of a job that is over would fail the jobs after it. It removes only what lineage can compute again.
 */
export class DiskRelief {
  readonly #host: DiskReliefHost;
  readonly #activeJobs: ReadonlySet<Job>;
  readonly #uses = new WeakMap<Job, DiskUse>();

  constructor(host: DiskReliefHost, activeJobs: ReadonlySet<Job>) {
    this.#host = host;
    this.#activeJobs = activeJobs;
  }

  onAttemptEnded({ job, executor, ending }: AttemptRecord): void {
    for (const { rddId, diskBytes } of ending!.metrics?.updatedBlocks ?? [])
      if (diskBytes > 0) this.#useOf(job).storedRddIds.add(rddId);
    if (!isFullDisk(ending!.error)) return;
    const { fullWorkerIds } = this.#useOf(job);
    const workerId = executor.link.worker?.workerId;
    // The blocks of RDDs that the program can no longer reach go only after a collection.
    if (fullWorkerIds.size === 0) void this.#host.ports.collector.hurry?.();
    fullWorkerIds.add(workerId);
    this.#dropIdleShuffles(new Set([workerId]), this.#neededNodes());
  }

  /** Called once the job is no longer active and its attempts have been killed, so that none of them publishes more. */
  onJobFailed(job: Job): void {
    const use = this.#uses.get(job);
    if (!use?.fullWorkerIds.size) return;
    const needed = this.#neededNodes();
    this.#dropIdleShuffles(use.fullWorkerIds, needed);
    for (const node of lineageOf(job.node)) {
      const isOwn = use.storedRddIds.has(node.rddId) && !needed.has(node);
      if (isOwn && node.cache && !node.checkpointed) this.#host.caches.empty(node.cache);
    }
  }

  #useOf(job: Job): DiskUse {
    return getOrInsert(this.#uses, job, (): DiskUse => ({ storedRddIds: new Set(), fullWorkerIds: new Set() }));
  }

  #neededNodes(): Set<RddState> {
    return new Set([...this.#activeJobs].flatMap(({ node }) => lineageOf(node)));
  }

  #dropIdleShuffles(workerIds: ReadonlySet<string | undefined>, needed: ReadonlySet<RddState>): void {
    const { pool, tracker } = this.#host;
    const kept = [...needed].flatMap(({ shuffles }) => shuffles).map(({ shuffleId }) => shuffleId);
    const executors = pool.ready.filter(({ link }) => workerIds.has(link.worker?.workerId));
    tracker.dropAllBut(new Set(kept), executors);
  }
}
