import type { Clock } from '../../ports/index.ts';
import type { AttemptProgress } from '../../protocol/messages.ts';
import { recordsReadIn } from '../../protocol/metrics.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { AttemptEndEvent, Emit, StageEndEvent, StageProgressEvent, StageStartEvent } from '../events.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';
import type { TaskSet } from '../tasks/task-set.ts';

/** With more tasks than this, all count as equal in size, since their differences even out. */
const MAX_WEIGHED_TASKS = 2000;
/** A rate is measured over at least this long, once there has been time, and over the last third of a long stage. */
const MIN_RATE_WINDOW_MS = 5000;
/** With more stages than this at once, the interval grows in proportion, or their events would crowd out their tasks. */
const STAGES_PER_INTERVAL = 250;

export interface ProgressHost {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly emit: Emit;
  /** The stage attempts that are launching tasks, and the attempts that are on executors. */
  activeSets(): Iterable<TaskSet>;
  runningAttempts(): Iterable<AttemptRecord>;
}

/** Emits `progress` for each running stage. It learns of finished work from the other events, which it passes on. */
export class ProgressTracker {
  readonly #host: ProgressHost;
  /** By stage id. A stage has one active stage attempt at a time. */
  readonly #stages = new Map<number, StageProgress>();
  #isTicking = false;

  constructor(host: ProgressHost) {
    this.#host = host;
  }

  readonly emit: Emit = (name, payload) => {
    if (name === 'attemptEnd') this.#onAttemptEnd(payload as AttemptEndEvent);
    else if (name === 'stageStart') this.#onStageStart(payload as StageStartEvent);
    else if (name === 'stageEnd') this.#onStageEnd(payload as StageEndEvent);
    this.#host.emit(name, payload);
  };

  #onStageStart(event: StageStartEvent): void {
    this.#stages.set(event.stageId, new StageProgress(event, this.#host.clock.now()));
    this.#tickLater();
  }

  #onAttemptEnd(event: AttemptEndEvent): void {
    if (event.outcome === 'succeeded') this.#stages.get(event.stageId)?.onSuccess(event);
  }

  #onStageEnd({ stageId, outcome }: StageEndEvent): void {
    const stage = this.#stages.get(stageId)!;
    this.#stages.delete(stageId);
    if (outcome === 'succeeded') this.#host.emit('progress', stage.last(this.#host.clock.now()));
  }

  #tickLater(): void {
    if (this.#isTicking) return;
    this.#isTicking = true;
    const intervals = Math.ceil(this.#stages.size / STAGES_PER_INTERVAL);
    this.#host.clock.after(intervals * this.#host.settings.progressIntervalMs, () => {
      this.#isTicking = false;
      for (const set of this.#host.activeSets()) {
        const event = this.#stages.get(set.event.stageId)!.current(set, this.#runningIn(set), this.#host.clock.now());
        this.#host.emit('progress', event);
      }
      if (this.#stages.size > 0) this.#tickLater();
    });
  }

  /** By partition, the attempt that has got furthest. */
  #runningIn(set: TaskSet): Map<number, AttemptProgress> {
    const furthest = new Map<number, AttemptProgress>();
    for (const record of this.#host.runningAttempts()) {
      const { partition } = record.task;
      const report = record.task.set === set && set.undecided.has(partition) && record.progress;
      if (report && report.records >= (furthest.get(partition)?.records ?? 0)) furthest.set(partition, report);
    }
    return furthest;
  }
}

type Counts = Pick<StageProgressEvent, 'recordsRead' | 'skippedRecords' | 'substitutedRecords'>;

/** One stage attempt's progress. */
class StageProgress {
  readonly #event: StageStartEvent;
  readonly #startedAt: number;
  readonly #done = new Set<number>();
  /** Of the tasks that are done. */
  readonly #counts = { recordsRead: 0, skippedRecords: 0, substitutedRecords: 0 };
  readonly #recordRate: Rate;
  readonly #fractionRate: Rate;
  /** The size of each task's input, by partition. It is worked out only for a stage that lasts. */
  #sizes: Map<number, number | undefined> | undefined;

  constructor(event: StageStartEvent, now: number) {
    this.#event = event;
    this.#startedAt = now;
    this.#recordRate = new Rate(now);
    this.#fractionRate = new Rate(now);
  }

  onSuccess({ partitionId, metrics }: AttemptEndEvent): void {
    if (this.#done.has(partitionId)) return;
    this.#done.add(partitionId);
    this.#counts.recordsRead += recordsReadIn(metrics);
    this.#counts.skippedRecords += metrics.skippedRecords;
    this.#counts.substitutedRecords += metrics.substitutedRecords;
  }

  current(set: TaskSet, running: ReadonlyMap<number, AttemptProgress>, now: number): StageProgressEvent {
    const counts = { ...this.#counts };
    for (const { records, skippedRecords, substitutedRecords } of running.values()) {
      counts.recordsRead += records;
      counts.skippedRecords += skippedRecords;
      counts.substitutedRecords += substitutedRecords;
    }
    const fraction = this.#fractionOf(set, running);
    const fractionPerMs = this.#fractionRate.perMs(fraction ?? 0, now);
    return this.#describe(counts, {
      tasksDone: this.#event.taskCount - set.undecided.size,
      recordsPerSecond: 1000 * this.#recordRate.perMs(counts.recordsRead, now),
      fraction,
      remainingMs: fractionPerMs > 0 ? (1 - fraction!) / fractionPerMs : undefined,
    });
  }

  last(now: number): StageProgressEvent {
    const recordsPerSecond = (1000 * this.#counts.recordsRead) / Math.max(1, now - this.#startedAt);
    const tasksDone = this.#event.taskCount;
    return this.#describe(this.#counts, { tasksDone, recordsPerSecond, fraction: 1, remainingMs: 0 });
  }

  #describe(
    counts: Counts,
    rest: Pick<StageProgressEvent, 'tasksDone' | 'recordsPerSecond' | 'fraction' | 'remainingMs'>,
  ): StageProgressEvent {
    const { jobId, stageId, stageAttemptId, name, taskCount } = this.#event;
    return { jobId, stageId, stageAttemptId, name, taskCount, ...counts, ...rest };
  }

  #fractionOf({ plan, undecided }: TaskSet, running: ReadonlyMap<number, AttemptProgress>): number | undefined {
    const { taskCount } = this.#event;
    const isWeighed = taskCount <= MAX_WEIGHED_TASKS;
    if (!this.#sizes) {
      const weighed = isWeighed ? [...this.#done, ...undecided] : [undecided.values().next().value ?? 0];
      this.#sizes = new Map(weighed.map((partition) => [partition, plan.sizeOf(partition)]));
    }
    let [total, read] = [0, 0];
    for (const [partition, size] of this.#sizes) {
      if (size === undefined) return undefined;
      total += size;
      read += undecided.has(partition) ? Math.min(size, running.get(partition)?.size ?? 0) : size;
    }
    if (isWeighed) return total > 0 ? read / total : undefined;
    let tasks = taskCount - undecided.size;
    for (const [partition, { size }] of running) tasks += Math.min(1, size / (plan.sizeOf(partition) || Infinity));
    return tasks / taskCount;
  }
}

interface Sample {
  readonly value: number;
  readonly time: number;
}

/** How quickly a value has grown of late. */
class Rate {
  readonly #startedAt: number;
  /** The rate is measured from `older`. It is replaced by `newer` once that is a window old. */
  #older: Sample;
  #newer: Sample;

  constructor(now: number) {
    this.#startedAt = now;
    this.#older = this.#newer = { value: 0, time: now };
  }

  perMs(value: number, time: number): number {
    const rate = Math.max(0, (value - this.#older.value) / Math.max(1, time - this.#older.time));
    const sample = { value, time };
    // The time before the first record says nothing of the pace, and neither does the fall after a failed attempt.
    if (this.#older.value === 0 || value < this.#newer.value) this.#older = this.#newer = sample;
    else if (time - this.#newer.time >= Math.max(MIN_RATE_WINDOW_MS, (time - this.#startedAt) / 3))
      [this.#older, this.#newer] = [this.#newer, sample];
    return rate;
  }
}
