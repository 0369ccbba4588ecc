import type { ToDriver, ToExecutor } from '../../protocol/messages.ts';
import type { AttemptRecord } from '../../scheduler/tasks/attempt-record.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { SlotQuota } from '../../scheduler/slots/slot-quota.ts';
import type { TaskSet } from '../../scheduler/tasks/task-set.ts';
import type { LogLine } from '../../ui/log.ts';
import type { Report } from '../failure.ts';

interface Launched {
  readonly set: TaskSet;
  readonly partition: number;
  readonly executorId: string;
  /** Of the action on whose share of the slots it runs. */
  readonly quota: SlotQuota | undefined;
  /** Its executor has said that it began, and not yet that it ended. */
  isInSlot?: boolean;
  /** It has had an `attemptStart` event. */
  isAnnounced?: boolean;
  outcome?: string;
}

/** Keeps its own history of jobs, stage attempts, attempts and commits, and holds the driver to it. */
export class SchedulingChecks {
  readonly activeJobs = new Set<number>();
  /** What the driver has been told is stored, as `executor block`. */
  readonly advertised = new Set<string>();
  readonly #scheduler: () => Scheduler;
  readonly #report: Report;
  /** By stage, its stage attempt. */
  readonly #activeStages = new Map<number, number>();
  readonly #attempts = new Map<string, Launched>();
  /** Of each stage attempt that may launch tasks, the partitions that it still had to run when last seen. */
  readonly #undecided = new Map<TaskSet, Set<number>>();
  /** The attempts that have asked to commit, by executor and request. */
  readonly #askers = new Map<string, string>();
  /** The attempt that may commit, by stage and partition. */
  readonly #committers = new Map<string, string>();
  /** The executors that have been told to leave or to stop, by the id of their actor. */
  readonly #dismissed = new Map<string, 'leave' | 'remove'>();
  #lostExecutor = false;

  constructor(scheduler: () => Scheduler, report: Report) {
    this.#scheduler = scheduler;
    this.#report = report;
  }

  /** The attempts that have no outcome yet. */
  get running(): string[] {
    return [...this.#attempts].filter(([, { outcome }]) => outcome === undefined).map(([attemptId]) => attemptId);
  }

  onLine(line: LogLine): void {
    switch (line.type) {
      case 'jobStart':
        return void this.activeJobs.add(line.jobId);
      case 'jobEnd':
        return void (this.activeJobs.delete(line.jobId) || this.#report(`Job ${line.jobId} ended twice.`));
      case 'stageStart':
        if (this.#activeStages.has(line.stageId)) this.#report(`Stage ${line.stageId} has two active stage attempts.`);
        return void this.#activeStages.set(line.stageId, line.stageAttemptId);
      case 'stageEnd':
        return void (this.#activeStages.delete(line.stageId) || this.#report(`Stage ${line.stageId} ended twice.`));
      case 'attemptStart':
        this.#attempts.get(line.attemptId)!.isAnnounced = true;
        return;
      case 'message': {
        const { actorId, event } = line;
        if (!actorId.startsWith('executor:')) return;
        if (event.type === 'start') this.#dismissed.delete(actorId);
        if (event.type === 'remove' || event.type === 'leave') this.#dismissed.set(actorId, event.type);
        return;
      }
      case 'transition':
        if (line.state !== 'crashed' || this.#dismissed.get(line.actorId) !== 'remove') return;
        return this.#report(`${line.actorId} was removed by the driver, but its attempts are blamed.`);
      case 'attemptEnd':
        return this.onOutcome(line.attemptId, line.outcome);
      case 'executorLost':
        this.#lostExecutor = true;
        return;
      case 'blockUpdated':
        this.advertised[line.stored ? 'add' : 'delete'](`${line.executorId} ${line.blockId}`);
    }
  }

  onSent(executorId: string, message: ToDriver): void {
    if (message.type === 'started') this.#onStarted(message.attemptId);
    if (message.type === 'ended') this.#attempts.get(message.report.attemptId)!.isInSlot = false;
    if (message.type !== 'request' || message.method !== 'canCommit') return;
    this.#askers.set(`${executorId} ${message.requestId}`, (message.request as { attemptId: string }).attemptId);
  }

  onSending(executorId: string, message: ToExecutor): void {
    if (message.type !== 'reply' || message.value !== true) return;
    const attemptId = this.#askers.get(`${executorId} ${message.requestId}`);
    if (attemptId === undefined) return;
    const { set, partition } = this.#attempts.get(attemptId)!;
    const what = `partition ${partition} of stage ${set.event.stageId}`;
    const earlier = this.#committers.get(what);
    if (earlier !== undefined && (this.#attempts.get(earlier)!.outcome ?? 'succeeded') === 'succeeded')
      this.#report(`Attempts ${earlier} and ${attemptId} may both commit ${what}.`, earlier, attemptId);
    this.#committers.set(what, attemptId);
  }

  /** A stage attempt may pass over a partition only if that is complete, or its own task has had its say. */
  afterStep(): void {
    for (const [set, before] of this.#undecided) {
      if (!set.is('active')) this.#undecided.delete(set);
      if (set.undecided.size === before.size) continue;
      for (const partition of before) {
        if (set.undecided.has(partition)) continue;
        before.delete(partition);
        const own = [...this.#attempts].filter(([, it]) => it.set.stage === set.stage && it.partition === partition);
        const succeeded = own.some(([, attempt]) => attempt.set === set && attempt.outcome === 'succeeded');
        if (succeeded || isComplete(set, partition) || this.#lostExecutor || !set.is('active')) continue;
        const problem = `Stage ${set.event.stageId} counts partition ${partition} as done, but has no output for it.`;
        this.#report(problem, ...own.map(([attemptId]) => attemptId));
      }
    }
    this.#lostExecutor = false;
  }

  onOutcome(attemptId: string, outcome: string): void {
    const attempt = this.#attempts.get(attemptId)!;
    if (attempt.outcome) this.#report(`Attempt ${attemptId} has two outcomes.`, attemptId);
    if ((outcome === 'returned') === (attempt.isAnnounced ?? false))
      this.#report(`Attempt ${attemptId} has only one of the events for its start and its end.`, attemptId);
    attempt.outcome = outcome;
  }

  onLaunch({ attemptId, task, executor, job }: AttemptRecord, isAhead: boolean): void {
    const { attempts, settings } = this.#scheduler();
    const { set, partition } = task;
    const { executorId } = executor;
    const { stageId, stageAttemptId } = set.event;
    const fail = (problem: string): void => this.#report(`Attempt ${attemptId} was launched ${problem}.`, attemptId);
    this.#attempts.set(attemptId, { set, partition, executorId, quota: job.quota });
    if (!this.#undecided.has(set)) this.#undecided.set(set, new Set(set.undecided));
    if (this.#activeStages.get(stageId) !== stageAttemptId) fail('by a stage attempt that is not the active one');
    if (isComplete(set, partition)) fail(`for partition ${partition} of stage ${stageId}, which is complete`);
    const there = [...attempts.running.values()].filter((record) => record.executor === executor);
    if (!isAhead && there.length > settings.slots) fail(`on executor ${executorId}, which has no free slot`);
    if (there.length > 1 && there.some(({ alone }) => alone)) fail('beside an attempt that must run alone');
    if (this.#dismissed.has(`executor:${executorId}`)) fail(`on executor ${executorId}, which is on its way out`);
    if (!set.stage.jobs.has(job)) fail('on the share of a job that does not need its stage');
  }

  /** Counts by what executors say, since an attempt that was sent ahead begins before the driver knows. */
  #onStarted(attemptId: string): void {
    const started = this.#attempts.get(attemptId)!;
    started.isInSlot = true;
    const { quota } = started;
    if (!quota) return;
    const together = [...this.#attempts].filter(([, it]) => it.quota === quota && it.isInSlot && !it.outcome);
    if (together.length <= quota.limit) return;
    const problem = `An action whose 'maxSlots' is ${quota.limit} runs ${together.length} attempts at once.`;
    this.#report(problem, ...together.map(([id]) => id));
  }
}

const isComplete = ({ stage, job }: TaskSet, partition: number): boolean =>
  stage.output ? stage.output.statuses[partition] !== undefined : job.results.has(partition);
