import type { TaskFailure } from '../../../machines/index.ts';
import type { Ports } from '../../ports/index.ts';
import { AbortError, JobFailedError, messageOf, resultTooLarge } from '../../protocol/errors.ts';
import { hasBadRecords, sumOfBadRecords } from '../../protocol/metrics.ts';
import { sendsResults } from '../../protocol/plan.ts';
import type { Settings } from '../../protocol/settings.ts';
import { exactMergeOf, mergeEveryAttempt } from './accumulation.ts';
import { Agenda } from './agenda.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';
import { DiskRelief, type DiskReliefHost } from './disk-relief.ts';
import type { Emit } from '../events.ts';
import { repeatedStageFailure, rollbackFailure, stageFailure, taskFailure } from './failures.ts';
import type { Job, JobRequest, Stage } from './stage.ts';
import type { Stages } from './stages.ts';

export interface JobsHost extends DiskReliefHost {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly stages: Stages;
  readonly emit: Emit;
  /** Asks for `advance` to be called. */
  wake(): void;
}

export interface JobHandle {
  /** The encoded batches of each partition, in the order asked for. */
  readonly results: Promise<(readonly Uint8Array[])[]>;
  cancel(error: AbortError): void;
}

/** A job runs at most this many stages more than there are slots, since each is looked at whenever a slot comes free. */
const SPARE_STAGES = 32;
const NOT_NEEDED = 'no job needs its stage any more';

const mustRollBack = (stage: Stage): boolean | undefined => stage.output?.hasLoss && stage.isIndeterminate;

/** Drives each job to its end: which stages it needs now, and what follows when their tasks succeed or fail. */
export class Jobs {
  readonly active = new Set<Job>();
  readonly #host: JobsHost;
  readonly #diskRelief: DiskRelief;
  /** Jobs whose needs may have changed. */
  readonly #stale = new Set<Job>();
  #nextJobId = 0;
  #lastLoss: string | undefined;

  constructor(host: JobsHost) {
    this.#host = host;
    this.#diskRelief = new DiskRelief(host, this.active);
  }

  submit(request: JobRequest): JobHandle {
    const { stages, emit, wake } = this.#host;
    const { clock } = this.#host.ports;
    const resultStage = stages.resultStageOf(request);
    const { name, group } = request;
    const event = { jobId: this.#nextJobId++, name, group, resultStageId: resultStage.stageId };
    const release = clock.keepAlive();
    let settle!: Job['settle'];
    const results = new Promise<(readonly Uint8Array[])[]>((resolve, reject) => {
      settle = (error) => {
        release();
        if (error) reject(error);
        else resolve(request.partitions.map((partition) => job.results.get(partition)!));
      };
    });
    const job: Job = {
      ...request,
      event,
      startedAt: clock.now(),
      resultStage,
      results: new Map(),
      resultBytes: 0,
      badRecords: new Map(),
      stages: new Set(),
      agenda: undefined,
      submissions: new Map(),
      runningAttempts: 0,
      servedAt: 0,
      settle,
    };
    if (this.active.size === 0) this.#lastLoss = undefined;
    this.active.add(job);
    this.#stale.add(job);
    emit('jobStart', event);
    wake();
    return { results, cancel: (error) => this.end(job, error) };
  }

  /** Starts the stages that have become ready. */
  advance(): void {
    for (const job of this.#stale) {
      this.#stale.delete(job);
      if (job.results.size === job.partitions.length) this.end(job);
      else this.#advance(job);
    }
  }

  /** Settles a job, once, and stops the stages that no other job needs. */
  end(job: Job, error?: Error): void {
    if (!this.active.has(job)) return;
    this.active.delete(job);
    this.#stale.delete(job);
    for (const stage of new Set([...job.submissions.keys(), ...job.stages])) {
      const merges = stage.deferredMerges.splice(0);
      error ??= merging(stage, () => merges.forEach((merge) => merge()));
    }
    const outcome = !error ? 'succeeded' : error instanceof AbortError ? 'cancelled' : 'failed';
    const reason = {
      succeeded: 'its job has finished',
      cancelled: 'its job was cancelled',
      failed: 'its job has failed',
    }[outcome];
    this.#retarget(job, new Set(), reason, outcome === 'failed' ? 'failed' : 'cancelled');
    if (error) this.#diskRelief.onJobFailed(job);
    const badRecords = sumOfBadRecords(job.badRecords.values());
    const durationMs = this.#host.ports.clock.now() - job.startedAt;
    this.#host.emit('jobEnd', { ...job.event, ...badRecords, outcome, error, durationMs });
    job.settle(error);
    this.#host.wake();
  }

  failStage(stage: Stage, error: JobFailedError): void {
    stage.failures = 0;
    for (const job of [...stage.jobs]) this.end(job, new JobFailedError(error.message, error));
  }

  onExecutorLost(reason: string): void {
    this.#lastLoss = reason;
    for (const job of this.active) this.#reconsider(job);
  }

  onAttemptEnded(record: AttemptRecord): void {
    this.#diskRelief.onAttemptEnded(record);
    this.#merge(record.task.set.stage, () => mergeEveryAttempt(record));
  }

  onTaskSucceeded(record: AttemptRecord): void {
    const { set, partition } = record.task;
    const { stage } = set;
    if (!set.is('takesResults')) return;
    const isUsed = stage.output
      ? this.#host.tracker.register(stage.output, partition, record.ending!.mapStatus!, record.epoch)
      : this.#takeResult(set.job, partition, record.ending!.result!);
    for (const told of isUsed ? [...stage.sets] : [set]) told.decide(partition);
    const metrics = record.ending!.metrics!;
    if (isUsed && (hasBadRecords(metrics) || stage.attemptCount > 1))
      for (const job of stage.jobs) job.badRecords.set(`${stage.stageId}.${partition}`, metrics);
    const merge = isUsed ? exactMergeOf(record) : undefined;
    if (merge && stage.isIndeterminate) stage.deferredMerges.push(merge);
    else if (merge) this.#merge(stage, merge);

    const isComplete = stage.output
      ? stage.output.missingCount === 0
      : set.job.results.size === set.job.partitions.length;
    if (isComplete) stage.failures = 0;
    if (!isComplete && stage.active?.undecided.size !== 0) return;
    stage.active?.end(isComplete ? 'succeeded' : 'failed');
    for (const job of stage.jobs) {
      if (isComplete && stage.output && job.agenda?.finish(stage)) this.#stale.add(job);
      else this.#reconsider(job);
    }
  }

  onTaskFailed(record: AttemptRecord, why: TaskFailure): void {
    const { set } = record.task;
    if (set.is('takesFailures')) this.failStage(set.stage, taskFailure(record, why));
  }

  /** A fetch failure, or any ending but success in a barrier stage. */
  onStageAttemptFailed(record: AttemptRecord): void {
    const { set } = record.task;
    const { stage } = set;
    const { tracker, settings } = this.#host;
    if (!set.is('active')) return;
    const { fetchFailure } = record.ending!;
    if (fetchFailure) tracker.fetchFailed(fetchFailure, record.epoch);
    if (set.barrier && !stage.output) return this.failStage(stage, taskFailure(record, 'barrier'));
    if (set.barrier) set.cancel(`partition ${record.task.partition} of its barrier stage did not succeed`, 'failed');
    else set.end('failed');
    stage.failures++;
    if (stage.failures >= settings.maxStageFailures)
      return this.failStage(stage, repeatedStageFailure(record, this.#lastLoss));
    for (const job of stage.jobs) this.#reconsider(job);
  }

  #reconsider(job: Job): void {
    job.agenda = undefined;
    this.#stale.add(job);
  }

  #advance(job: Job): void {
    const { stages, pool, settings } = this.#host;
    if (!job.agenda) this.#makeAgenda(job);
    for (const stage of job.agenda?.finished.splice(0) ?? []) this.#leave(job, stage, NOT_NEEDED, 'cancelled');
    const limit = pool.size * settings.slots + SPARE_STAGES;
    while (this.active.has(job)) {
      const stage = job.agenda?.take(limit);
      if (!stage) return;
      if (stage.active) continue;
      // Output may have come or gone through another job since the agenda was made.
      const isDue =
        stage.output?.missingCount !== 0 && !mustRollBack(stage) && stages.missingParentsOf(stage).length === 0;
      if (isDue) this.#start(stage, job);
      else this.#reconsider(job);
    }
  }

  /** It makes none if the job fails, or has to be rolled back first. */
  #makeAgenda(job: Job): void {
    const agenda = new Agenda<Stage>();
    const needed = new Set([job.resultStage]);
    for (const stage of needed) {
      if (stage.active) {
        agenda.addRunning(stage);
        continue;
      }
      const parents = this.#host.stages.missingParentsOf(stage);
      if (job.local && parents.length > 0) {
        const problem = "a job with 'local' set cannot run a shuffle. Leave that option out.";
        return this.end(job, stageFailure(stage, problem));
      }
      if (mustRollBack(stage)) return this.#rollBack(stage, job);
      agenda.addWaiting(stage, parents);
      for (const parent of parents) needed.add(parent);
    }
    job.agenda = agenda;
    this.#retarget(job, needed, NOT_NEEDED, 'cancelled');
  }

  #start(stage: Stage, job: Job): void {
    const { maxStageSubmissions } = this.#host.settings;
    const submissions = job.submissions.get(stage) ?? 0;
    job.submissions.set(stage, submissions + 1);
    try {
      if (submissions >= maxStageSubmissions) {
        const loss = this.#lastLoss === undefined ? '' : ` The last executor to be lost ${this.#lastLoss}.`;
        const limit = `the limit of ${maxStageSubmissions} submissions was reached`;
        throw new Error(`its output kept being lost, and ${limit}.${loss}`);
      }
      this.#host.stages.start(stage, job);
    } catch (error) {
      this.failStage(stage, stageFailure(stage, messageOf(error), error));
    }
  }

  /** Starts an indeterminate stage and everything computed from it afresh, so that no job mixes two runs of it. */
  #rollBack(lost: Stage, cause: Job): void {
    const { settings, tracker } = this.#host;
    const { shuffleId } = lost.output!;
    if (settings.mapIdIsPartitionId) {
      const problem = rollbackFailure("with 'mapIdIsPartitionId' the new output would reuse old map ids");
      return this.end(cause, stageFailure(lost, problem));
    }
    tracker.rollBack(shuffleId);
    this.#host.caches.rollBack(shuffleId);
    for (const job of [...this.active]) {
      this.#reconsider(job);
      for (const stage of new Set([lost, ...job.submissions.keys(), ...job.stages])) {
        if (stage !== lost && !stage.node.taints.has(shuffleId)) continue;
        stage.deferredMerges = [];
        stage.cancel('its input was rolled back', 'cancelled');
      }
      if (!job.node.taints.has(shuffleId)) continue;
      if (job.hasEffects && (job.results.size > 0 || job.resultStage.commitRights)) {
        const problem = rollbackFailure('some of its results have already been delivered');
        this.end(job, stageFailure(job.resultStage, problem));
      }
      job.results.clear();
      job.resultBytes = 0;
    }
  }

  /** Sets the stages that a job needs, and cancels those of its former stages that no job needs any more. */
  #retarget(job: Job, needed: Set<Stage>, reason: string, outcome: 'failed' | 'cancelled'): void {
    for (const stage of needed) stage.jobs.add(job);
    for (const stage of job.stages) if (!needed.has(stage)) this.#leave(job, stage, reason, outcome);
    job.stages = needed;
  }

  #leave(job: Job, stage: Stage, reason: string, outcome: 'failed' | 'cancelled'): void {
    job.stages.delete(stage);
    stage.jobs.delete(job);
    if (stage.jobs.size === 0) stage.cancel(reason, outcome);
  }

  #takeResult(job: Job, partition: number, result: readonly Uint8Array[]): boolean {
    if (job.results.has(partition)) return false;
    const { maxResultBytes } = this.#host.settings;
    if (sendsResults(job.action)) job.resultBytes += result.reduce((sum, { length }) => sum + length, 0);
    const fits = job.resultBytes <= maxResultBytes;
    if (fits) job.results.set(partition, result);
    else this.end(job, stageFailure(job.resultStage, resultTooLarge(maxResultBytes)));
    return fits;
  }

  #merge(stage: Stage, merge: () => void): void {
    const error = merging(stage, merge);
    if (error) this.failStage(stage, error);
  }
}

/** Merging runs the user's functions, which may throw. */
function merging(stage: Stage, merge: () => void): JobFailedError | undefined {
  try {
    merge();
    return undefined;
  } catch (error) {
    return stageFailure(stage, `an accumulator's updates cannot be merged: ${messageOf(error)}`, error);
  }
}
