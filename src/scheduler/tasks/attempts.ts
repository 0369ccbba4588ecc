import type { AttemptEnding, TaskEvent, TaskInstruction } from '../../../machines/index.ts';
import type { ActorHost } from '../../actors/actor-host.ts';
import { actorIdOf } from '../../actors/observation.ts';
import type { Cancel, Clock, Ports } from '../../ports/index.ts';
import { MAX_DELAY_MS } from '../../ports/node.ts';
import { AbortError, isError, messageOf, unpackError } from '../../protocol/errors.ts';
import type { AttemptReport, ScopeUpdates } from '../../protocol/messages.ts';
import { emptyMetrics, workTimeOf } from '../../protocol/metrics.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { Caches } from '../data/caches.ts';
import type { AttemptStartEvent, Emit } from '../events.ts';
import { ExecutorLoad } from '../slots/executor-load.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';
import type { MapOutputTracker } from '../data/map-output-tracker.ts';
import type { Placement } from '../slots/placement.ts';
import { HeapFullError, ResultDecoder } from '../data/result-decoder.ts';
import type { Shipper } from '../data/shipper.ts';
import type { Job } from '../jobs/stage.ts';
import type { Task } from './task-set.ts';

export type Updates = readonly (Omit<ScopeUpdates, 'values'> & { values: readonly (readonly [string, unknown])[] })[];

/** An attempt's report, with what was packed for the journey unpacked. */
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
  readonly epoch: number;
  /** For one that was sent ahead, when the driver heard that it had begun. */
  launchedAt: number;
  /** Its executor has said that user code may be running. */
  started: boolean;
  event?: AttemptStartEvent;
  ending?: Ending;
  /** Its timers and its claims to load blocks, undone when it ends. */
  readonly undo: Cancel[];
  cancelInterrupt?: Cancel;
}

export interface AttemptsHost {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly actors: ActorHost;
  readonly pool: ExecutorPool;
  readonly shipper: Shipper;
  readonly caches: Caches;
  readonly tracker: MapOutputTracker;
  readonly placement: Placement;
  readonly emit: Emit;
}

type Instruction<Type extends TaskInstruction['type']> = Extract<TaskInstruction, { type: Type }>;

/** Carries messages between Task actors and the attempts that they have on executors. */
export class Attempts {
  readonly running = new Map<string, AttemptRecord>();
  readonly #host: AttemptsHost;
  readonly #loads = new WeakMap<ExecutorHandle, ExecutorLoad>();
  readonly #decoders = new WeakMap<Job, ResultDecoder>();

  constructor(host: AttemptsHost) {
    this.#host = host;
  }

  loadOf(executor: ExecutorHandle): ExecutorLoad {
    let load = this.#loads.get(executor);
    if (!load) this.#loads.set(executor, (load = new ExecutorLoad(this.#host.settings, this.#host.ports.clock)));
    return load;
  }

  launch(
    type: 'launch' | 'sendAhead',
    task: Task,
    job: Job,
    executor: ExecutorHandle,
    resources: AttemptRecord['resources'],
  ): AttemptRecord {
    const { ports, tracker } = this.#host;
    const attemptId = ports.chance.id();
    const { alone } = task.actor.getSnapshot().context;
    const launchedAt = ports.clock.now();
    const record = {
      attemptId,
      task,
      job,
      executor,
      resources,
      alone,
      epoch: tracker.epoch,
      launchedAt,
      started: false,
      undo: [],
    };
    this.running.set(attemptId, record);
    task.actor.send({ type, attemptId, executorId: executor.executorId });
    return record;
  }

  start({ attemptId, attemptNumber }: Instruction<'startAttempt'>): void {
    const record = this.running.get(attemptId)!;
    this.loadOf(record.executor).active.add(record);
    this.#send(record, attemptNumber);
    this.#host.emit('attemptStart', record.event!);
    this.#expectStart(record);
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

  /** It has no grace period, since the executor may be too busy with another attempt to answer. */
  withdraw({ attemptId, reason }: Instruction<'withdrawAttempt'>): void {
    const record = this.running.get(attemptId)!;
    record.executor.send({ type: 'kill', attemptId, taskId: record.task.taskId, reason });
    undoAll(record);
  }

  kill({ attemptId, reason, interrupt }: Instruction<'killAttempt'>): void {
    const { settings, ports } = this.#host;
    const record = this.running.get(attemptId)!;
    const { taskId, actor } = record.task;
    record.executor.send({ type: 'kill', attemptId, taskId, reason });
    const overdueAfter = (delayMs: number): Cancel => {
      const cancel = afterSilence(record.executor, ports.clock, delayMs, () =>
        actor.send({ type: 'overdue', attemptId }),
      );
      record.undo.push(cancel);
      return cancel;
    };
    overdueAfter(settings.killGraceMs);
    if (interrupt) record.cancelInterrupt ??= overdueAfter(settings.interruptGraceMs);
  }

  replaceExecutor({ attemptId }: Instruction<'replaceExecutor'>): void {
    const record = this.running.get(attemptId)!;
    const why = this.loadOf(record.executor).held.has(record)
      ? `it had tasks to start, ran none, and was silent for ${this.#host.settings.startTimeoutMs / 1000} s`
      : `attempt ${attemptId} of ${record.event!.task} did not stop when killed`;
    this.#host.pool.remove(record.executor, `was replaced, because ${why}`);
  }

  end({ attemptId, outcome, killReason, charged }: Instruction<'endAttempt'>): void {
    const record = this.running.get(attemptId)!;
    const {
      task: { set, partition },
      event,
      launchedAt,
    } = record;
    undoAll(record);
    if (outcome !== 'succeeded' && set.stage.committers.get(partition) === attemptId)
      set.stage.committers.delete(partition);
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
        values.map(([id, value]) => ({ id, name: set.plan.accumulators.get(id)?.name, value })),
      ),
      // The driver may hear of its start and its end together.
      durationMs: Math.max(this.#host.ports.clock.now() - launchedAt, workTimeOf(metrics)),
    });
  }

  onStarted(attemptId: string, time: number): void {
    const {
      settings: { taskTimeoutMs },
      ports,
    } = this.#host;
    const record = this.running.get(attemptId)!;
    record.started = true;
    const load = this.loadOf(record.executor);
    if (load.held.has(record)) this.#tell(record, { type: 'attemptBegan' });
    load.onStarted(record, time);
    if (taskTimeoutMs === undefined) return;
    const reason = `it timed out, running longer than the 'taskTimeout' of ${taskTimeoutMs} ms`;
    record.undo.push(
      ports.clock.after(taskTimeoutMs, () => record.task.actor.send({ type: 'timeout', attemptId, reason })),
    );
  }

  onReturned(attemptId: string, mayHaveRun = false): void {
    const record = this.running.get(attemptId)!;
    undoAll(record);
    this.#tell(record, { type: 'attemptReturned', attemptId, mayHaveRun });
    this.#forget(record);
  }

  onStopping(attemptId: string): void {
    this.running.get(attemptId)!.cancelInterrupt?.();
  }

  /** It stays synchronous unless there is something to unpack. */
  onEnded(report: AttemptReport): void | Promise<void> {
    const record = this.running.get(report.attemptId)!;
    if (!report.error && !report.updates?.length) return this.#finish(record, report as Ending);
    let decoder = this.#decoders.get(record.job);
    if (!decoder) this.#decoders.set(record.job, (decoder = new ResultDecoder(this.#host.ports.collector)));
    return unpack(report, decoder).then((ending) => this.#finish(record, ending));
  }

  onExecutorLost(executor: ExecutorHandle, reason: string, hasCrashed: boolean): void {
    // An executor's exit comes after its last message, unless its whole worker has gone.
    const mayHaveRun = executor.link.worker !== undefined && !hasCrashed;
    for (const { attemptId } of this.loadOf(executor).held) this.onReturned(attemptId, mayHaveRun);
    const records = [...this.running.values()].filter((record) => record.executor === executor);
    const suspects = records.filter(({ started }) => started).length;
    const error = new Error(`Executor ${executor.executorId} ${reason}.`);
    for (const record of records) {
      const crashed = hasCrashed && record.started ? (suspects === 1 ? 'alone' : 'shared') : undefined;
      this.#finish(record, { attemptId: record.attemptId, outcome: 'lost', error }, crashed);
    }
  }

  /** Only the first attempt to ask may publish a partition, and only while its task still wants it. */
  canCommit(attemptId: string): boolean {
    const task = this.running.get(attemptId)?.task;
    if (!task || task.set.cancelledFor !== undefined) return false;
    const { stage } = task.set;
    const attempt = task.actor.getSnapshot().context.attempts.find((running) => running.attemptId === attemptId);
    if (attempt?.killReason !== null || (stage.committers.get(task.partition) ?? attemptId) !== attemptId) return false;
    stage.committers.set(task.partition, attemptId);
    return (stage.hasCommitted = true);
  }

  #send(record: AttemptRecord, attemptNumber: number, holdUntil?: number): void {
    const { shipper, caches } = this.#host;
    const {
      attemptId,
      task: { taskId, partition: partitionId, set, actor },
      executor,
      resources,
      epoch,
    } = record;
    const { executorId } = executor;
    const { jobId } = record.job.event;
    const { stageId, stageAttemptId } = set.event;
    const { kind, attempts, barrier } = actor.getSnapshot().context;
    const ids = { jobId, stageId, stageAttemptId, partitionId, taskId, attemptId, attemptNumber };
    record.event = {
      task: `${kind}(${stageId}, ${partitionId})`,
      executorId,
      speculative: attempts.length > 1,
      ...ids,
    };

    if (!set.shippedTo.has(executor))
      for (const blob of [...set.plan.blobs, set.plan.binary]) shipper.ship(executor, blob);
    set.shippedTo.add(executor);
    const { properties, local } = set.job;
    for (const [cacheId, partition] of local ? [] : set.plan.loadsOf(partitionId)) {
      record.undo.push(caches.expectLoad(cacheId, partition, attemptId, executorId));
    }
    const splits = set.plan.splitsOf(partitionId);
    executor.send({
      type: 'launch',
      task: { binaryId: set.plan.binary.id, epoch, splits, properties, resources, barrier, local, ...ids },
      holdUntil,
    });
  }

  /**
   * The timeout runs from an attempt's start, which never comes if a timer that an earlier one left behind has hung the
   * executor. The wait allows for every other slot using its whole timeout first.
   */
  #expectStart(record: AttemptRecord): void {
    const { taskTimeoutMs, slots, startTimeoutMs } = this.#host.settings;
    if (taskTimeoutMs === undefined) return;
    const { attemptId, task } = record;
    const delayMs = Math.min(slots * taskTimeoutMs + startTimeoutMs, MAX_DELAY_MS);
    const reason = `its executor had not started it after ${delayMs} ms`;
    const kill = (): void => task.actor.send({ type: 'kill', attemptId, reason, interrupt: false });
    record.undo.push(this.#host.ports.clock.after(delayMs, () => record.started || kill()));
  }

  #finish(record: AttemptRecord, ending: Ending, crashed?: AttemptEnding['crashed']): void {
    const { attemptId, outcome, fatal } = (record.ending = ending);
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

/** A timer that leaves out the time for which a message to the executor, or its answer, waits behind others. */
function afterSilence({ whenCaughtUp }: ExecutorHandle, clock: Clock, delayMs: number, callback: () => void): Cancel {
  let isCancelled = false;
  let cancelTimer: Cancel | undefined;
  whenCaughtUp(() => {
    if (!isCancelled) cancelTimer = clock.after(delayMs, () => whenCaughtUp(() => isCancelled || callback()));
  });
  return () => {
    isCancelled = true;
    cancelTimer?.();
  };
}

function undoAll({ undo }: AttemptRecord): void {
  for (const cancel of undo.splice(0)) cancel();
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
