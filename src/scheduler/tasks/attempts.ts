import { attemptHasTag, type AttemptEnding, type TaskEvent, type TaskInstruction } from '../../../machines/index.ts';
import type { ActorHost } from '../../actors/actor-host.ts';
import { actorIdOf } from '../../actors/observation.ts';
import { TurnoverMap } from '../../actors/turnover-map.ts';
import type { Cancel, Ports } from '../../ports/index.ts';
import type { Cluster } from '../../protocol/backend.ts';
import { AbortError, isError, messageOf, unpackError } from '../../protocol/errors.ts';
import type { AttemptReport, DriverService } from '../../protocol/messages.ts';
import { emptyMetrics, workTimeOf } from '../../protocol/metrics.ts';
import type { ReplyOf, RequestOf } from '../../protocol/rpc.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { Caches } from '../data/caches.ts';
import type { Emit } from '../events.ts';
import { ExecutorLoad } from '../slots/executor-load.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';
import type { MapOutputTracker } from '../data/map-output-tracker.ts';
import type { Placement } from '../slots/placement.ts';
import { HeapFullError, ResultDecoder } from '../data/result-decoder.ts';
import type { Shipper } from '../data/shipper.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { Job } from '../jobs/stage.ts';
import type { AttemptRecord, Ending } from './attempt-record.ts';
import { CommitRights } from './commit-rights.ts';
import { afterRollCall, afterSilence } from './patient-timers.ts';
import type { Task } from './task-set.ts';

export interface AttemptsHost {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly actors: ActorHost;
  readonly pool: ExecutorPool;
  readonly cluster: Cluster | undefined;
  readonly shipper: Shipper;
  readonly caches: Caches;
  readonly tracker: MapOutputTracker;
  readonly placement: Placement;
  readonly emit: Emit;
}

type Instruction<Type extends TaskInstruction['type']> = Extract<TaskInstruction, { type: Type }>;

/** Carries messages between Task actors and the attempts that they have on executors. */
export class Attempts {
  readonly running = new TurnoverMap<string, AttemptRecord>();
  readonly #host: AttemptsHost;
  readonly #loads = new WeakMap<ExecutorHandle, ExecutorLoad>();
  readonly #decoders = new WeakMap<Job, ResultDecoder>();
  /** The timers that tasks have asked for, by task and timer. */
  readonly #timers = new Map<string, Cancel>();

  constructor(host: AttemptsHost) {
    this.#host = host;
  }

  loadOf(executor: ExecutorHandle): ExecutorLoad {
    const { settings, ports } = this.#host;
    return getOrInsert(this.#loads, executor, () => new ExecutorLoad(settings, ports.clock));
  }

  launch(
    type: 'launch' | 'sendAhead',
    task: Task,
    job: Job,
    executor: ExecutorHandle,
    resources: AttemptRecord['resources'],
    claims: AttemptRecord['claims'],
  ): AttemptRecord {
    const { ports, tracker } = this.#host;
    const attemptId = ports.chance.id();
    const { alone } = task.actor.getSnapshot().context;
    const [epoch, launchedAt] = [tracker.epoch, ports.clock.now()];
    const record = { attemptId, task, job, executor, resources, alone, claims, epoch, launchedAt, loads: [] };
    this.running.set(attemptId, record);
    task.actor.send({ type, attemptId, executorId: executor.executorId });
    return record;
  }

  start({ attemptId, attemptNumber }: Instruction<'startAttempt'>): void {
    const record = this.running.get(attemptId)!;
    this.loadOf(record.executor).active.add(record);
    this.#send(record, attemptNumber);
    this.#host.emit('attemptStart', record.event!);
  }

  sendAhead(record: AttemptRecord): void {
    const load = this.loadOf(record.executor);
    load.hold(record);
    this.#send(record, 0, load.lease);
  }

  begin(record: AttemptRecord): void {
    record.launchedAt = this.#host.ports.clock.now();
    this.#host.emit('attemptStart', record.event!);
  }

  kill({ attemptId, task, executor }: AttemptRecord, reason: string): void {
    executor.send({ type: 'kill', attemptId, taskId: task.taskId, reason });
  }

  withdraw(record: AttemptRecord, reason: string): void {
    this.kill(record, reason);
    forgetLoads(record);
  }

  startTimer({ taskId, actor }: Task, { timerId, delayMs, event }: Instruction<'startTimer'>): void {
    const { cluster, ports } = this.#host;
    const { clock } = ports;
    const key = `${taskId} ${timerId}`;
    const fire = (): void => {
      this.#timers.delete(key);
      actor.send(event);
    };
    getOrInsert(this.#timers, key, () => {
      if (event.type === 'overdue')
        return afterSilence(this.running.get(event.attemptId)!.executor, clock, delayMs, fire);
      if (event.type === 'timeout' && cluster) return afterRollCall(cluster, clock, delayMs, fire);
      return clock.after(delayMs, fire);
    });
  }

  cancelTimer({ taskId }: Task, { timerId }: Instruction<'cancelTimer'>): void {
    const key = `${taskId} ${timerId}`;
    this.#timers.get(key)?.();
    this.#timers.delete(key);
  }

  replaceExecutor({ attemptId }: Instruction<'replaceExecutor'>): void {
    const record = this.running.get(attemptId)!;
    const why = this.loadOf(record.executor).held.get(attemptId)
      ? `it had tasks to start, ran none, and was silent for ${this.#host.settings.startTimeoutMs / 1000} s`
      : `attempt ${attemptId} of ${record.event!.task} did not stop when killed`;
    this.#host.pool.remove(record.executor, `was replaced, because ${why}`);
  }

  end({ attemptId, outcome, killReason, charged }: Instruction<'endAttempt'>): void {
    const record = this.running.get(attemptId)!;
    const { event, launchedAt } = record;
    const { set, partition } = record.task;
    forgetLoads(record);
    set.stage.commitRights?.onAttemptEnded(partition, attemptId, outcome);
    if (outcome === 'killed')
      record.ending = { ...record.ending!, error: killError(killReason!, record.ending!.error) };
    const { error, metrics, updates = [] } = record.ending!;
    this.#host.emit('attemptEnd', {
      outcome,
      ...event!,
      charged,
      error:
        outcome === 'succeeded' ? undefined : isError(error) ? error : new Error(messageOf(error), { cause: error }),
      killReason: killReason ?? undefined,
      metrics: Object.assign(emptyMetrics(), metrics),
      accumulators: updates.flatMap(({ values }) =>
        values.map(([id, value]) => ({ id, name: set.plan.accumulatorOf(id)?.name, value })),
      ),
      // The driver may hear of its start and its end together.
      durationMs: Math.max(this.#host.ports.clock.now() - launchedAt, workTimeOf(metrics)),
    });
  }

  onStarted(attemptId: string, time: number): void {
    const record = this.running.get(attemptId)!;
    this.#tell(record, { type: 'attemptBegan', attemptId });
    this.loadOf(record.executor).onStarted(record, time);
  }

  onReturned(attemptId: string, mayHaveRun = false): void {
    const record = this.running.get(attemptId)!;
    forgetLoads(record);
    this.#tell(record, { type: 'attemptReturned', attemptId, mayHaveRun });
    this.#forget(record);
  }

  onStopping(attemptId: string): void {
    this.#tell(this.running.get(attemptId)!, { type: 'attemptStopping', attemptId });
  }

  /** Gives a promise only if the report has an error or accumulator updates, whose deserialisation is asynchronous. */
  onEnded(report: AttemptReport): void | Promise<void> {
    const record = this.running.get(report.attemptId)!;
    if (!report.error && !report.updates?.length) return this.#finish(record, report as Ending);
    const decoder = getOrInsert(this.#decoders, record.job, () => new ResultDecoder(this.#host.ports.collector));
    return unpack(report, decoder).then((ending) => this.#finish(record, ending));
  }

  onExecutorLost(executor: ExecutorHandle, reason: string, hasCrashed: boolean): void {
    // An executor's exit comes after its last message, unless its whole worker has gone.
    const mayHaveRun = executor.link.worker !== undefined && !hasCrashed;
    for (const { attemptId } of this.loadOf(executor).held.values()) this.onReturned(attemptId, mayHaveRun);
    const records = [...this.loadOf(executor).active];
    const suspects = hasCrashed ? records.filter(mayHaveRunCode) : [];
    const error = new Error(`Executor ${executor.executorId} ${reason}.`);
    for (const record of records) {
      const crashed = suspects.includes(record) ? (suspects.length === 1 ? 'alone' : 'shared') : undefined;
      this.#finish(record, { attemptId: record.attemptId, outcome: 'lost', error }, crashed);
    }
  }

  /** For an attempt that has missed a block of an RDD at which its stage's lineage was cut. */
  sendLineage({ attemptId, rddId, partition }: RequestOf<DriverService, 'lineage'>): ReplyOf<DriverService, 'lineage'> {
    const { shipper } = this.#host;
    const { task, executor } = this.running.get(attemptId)!;
    const plan = task.set.plan.planBehind(rddId);
    for (const blob of plan.blobs) shipper.recallWhenUnreachable(blob);
    for (const blob of [...plan.blobs, plan.binary]) shipper.ship(executor, blob);
    return { binaryId: plan.binary.id, splits: plan.splitsOf(partition) };
  }

  /** Asks the attempt's task, and then the partition's commit right. */
  canCommit(attemptId: string): boolean | Promise<boolean> {
    const record = this.running.get(attemptId);
    if (!record) return false;
    return new Promise((resolve) => {
      record.answerCommit = resolve;
      this.#tell(record, { type: 'askCommit', attemptId });
    });
  }

  claimCommit({ attemptId, task, answerCommit }: AttemptRecord): void {
    const { stage } = task.set;
    stage.commitRights ??= new CommitRights(this.#host.actors, stage.stageId);
    stage.commitRights.claim(task.partition, attemptId, answerCommit!);
  }

  #send(record: AttemptRecord, attemptNumber: number, holdUntil?: number): void {
    const { shipper, caches } = this.#host;
    const { attemptId, executor, resources, epoch } = record;
    const { taskId, partition: partitionId, set, actor } = record.task;
    const { executorId } = executor;
    const { jobId } = record.job.event;
    const { stageId, stageAttemptId } = set.event;
    const { kind, attempts, barrier } = actor.getSnapshot().context;
    const ids = { jobId, stageId, stageAttemptId, partitionId, taskId, attemptId, attemptNumber };
    const speculative = attempts.length > 1;
    record.event = { task: `${kind}(${stageId}, ${partitionId})`, executorId, speculative, ...ids };

    if (!set.shippedTo.has(executor))
      for (const blob of [...set.plan.blobs, set.plan.binary]) shipper.ship(executor, blob);
    set.shippedTo.add(executor);
    const { properties, local } = set.job;
    for (const [cacheId, partition] of local ? [] : set.plan.loadsOf(partitionId)) {
      record.loads.push(caches.expectLoad(cacheId, partition, attemptId, executorId));
    }
    const splits = set.plan.splitsOf(partitionId);
    const slots = record.claims.reduce((sum, [, claimed]) => sum + claimed, 0);
    executor.send({
      type: 'launch',
      task: { binaryId: set.plan.binary.id, epoch, splits, properties, resources, barrier, local, slots, ...ids },
      holdUntil,
    });
  }

  #finish(record: AttemptRecord, ending: Ending, crashed?: AttemptEnding['crashed']): void {
    record.ending = ending;
    const { attemptId, outcome, fatal } = ending;
    const excused = outcome === 'failed' ? this.#host.placement.excuses(record, ending.error) : undefined;
    this.#tell(record, { type: 'attemptEnded', attemptId, outcome, fatal, excused, crashed });
    this.#forget(record);
  }

  #tell({ task, attemptId }: AttemptRecord, event: TaskEvent): void {
    this.#host.actors.deliver(task.actor, event, actorIdOf('taskAttempt', attemptId));
  }

  #forget(record: AttemptRecord): void {
    this.running.delete(record.attemptId);
    this.loadOf(record.executor).onGone(record);
  }
}

function forgetLoads({ loads }: AttemptRecord): void {
  for (const cancel of loads.splice(0)) cancel();
}

function mayHaveRunCode({ task, attemptId }: AttemptRecord): boolean {
  const { attempts } = task.actor.getSnapshot().context;
  return attempts.some((attempt) => attempt.attemptId === attemptId && attemptHasTag(attempt, 'mayHaveRunCode'));
}

/** Keeps what the attempt threw on its way out, unless that was only the kill itself. */
function killError(reason: string, thrown: unknown): Error {
  const error = new AbortError(`The attempt was killed: ${reason}`);
  if (isError(thrown) && thrown.message === error.message) return thrown;
  return thrown === undefined ? error : Object.assign(error, { cause: thrown });
}

async function unpack(report: AttemptReport, decoder: ResultDecoder): Promise<Ending> {
  const error = report.error && (await unpackError(report.error));
  try {
    const updates = [];
    for (const { values, ...scope } of report.updates ?? []) {
      const totals: [string, unknown][] = [];
      for (const [id, bytes] of values) totals.push([id, await decoder.decodeTotal(bytes)]);
      updates.push({ ...scope, values: totals });
    }
    return { ...report, error, updates };
  } catch (unreadable) {
    const isLostResult = report.outcome === 'succeeded';
    return {
      ...report,
      updates: [],
      outcome: isLostResult ? 'failed' : report.outcome,
      error: isLostResult ? unreadable : error,
      fatal: isLostResult ? unreadable instanceof HeapFullError : report.fatal,
    };
  }
}
