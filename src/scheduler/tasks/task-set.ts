import type { Actor } from 'xstate';
import { stageAttemptMachine, taskMachine } from '../../../machines/index.ts';
import type { StageAttemptTag, StageOutcome, TaskEvent, TaskInstruction, TaskTimers } from '../../../machines/index.ts';
import type { ActorHost } from '../../actors/actor-host.ts';
import { TurnoverMap } from '../../actors/turnover-map.ts';
import type { Cancel, Clock } from '../../ports/index.ts';
import { MAX_DELAY_MS } from '../../ports/node.ts';
import type { Settings } from '../../protocol/settings.ts';
import { Barrier } from './barrier.ts';
import type { StageStartEvent } from '../events.ts';
import type { ExecutorHandle } from '../executors/executor-pool.ts';
import { PendingTasks, type Offer } from './pending-tasks.ts';
import type { Job, Stage, StageAttempt } from '../jobs/stage.ts';
import { ANYWHERE, type Preference, type StagePlan } from '../stage-plan.ts';

/** One partition of one stage attempt. What becomes of it is for its actor to decide. */
export interface Task {
  readonly taskId: string;
  readonly partition: number;
  readonly set: TaskSet;
  readonly actor: Actor<typeof taskMachine>;
}

export interface TaskSetHost {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly actors: ActorHost;
  /** Says on which of some executors a task may run. */
  readonly placement: { narrow(executors: readonly ExecutorHandle[], task?: Task): readonly ExecutorHandle[] };
  perform(task: Task, instruction: TaskInstruction): void;
  /** The stage attempt launches nothing more. */
  onEnded(set: TaskSet, outcome: StageOutcome): void;
  /** The stage attempt has ended, and so has the last attempt of its tasks. */
  onDrained(set: TaskSet): void;
}

/** The weight of the latest task in the running mean of their times. */
const LATEST_WEIGHT = 1 / 8;
const COMMIT_BACK_OFF = { firstMs: 25, maxMs: 10_000 };

/** Runs one stage attempt's actor, and has its tasks: one for each partition that was missing when it began. */
export class TaskSet implements StageAttempt {
  readonly stage: Stage;
  readonly plan: StagePlan;
  readonly event: StageStartEvent;
  readonly startedAt: number;
  /** The job whose properties its tasks carry. */
  readonly job: Job;
  readonly barrier: Barrier | undefined;
  /** The partitions that no attempt has yet succeeded at. */
  readonly undecided: Set<number>;
  /** The tasks that have an actor. One is made at the first launch, and ends after the last attempt. */
  readonly tasks = new TurnoverMap<number, Task>();
  /** The executors that have its binary. Ids would not do: the driver's executor keeps its id when it is replaced. */
  readonly shippedTo = new Set<ExecutorHandle>();
  readonly #host: TaskSetHost;
  readonly #actor: Actor<typeof stageAttemptMachine>;
  readonly #pending: PendingTasks;
  /** Tasks that want a slot again, and since when. */
  readonly #requeued = new Map<Task, number>();
  readonly #durations: number[] = [];
  #cancelSpeculation: Cancel | undefined;
  #timedTasks = 0;
  #meanWorkMs = 0;

  constructor(
    host: TaskSetHost,
    stage: Stage,
    job: Job,
    plan: StagePlan,
    partitions: readonly number[],
    event: StageStartEvent,
  ) {
    const { settings, clock } = host;
    this.#host = host;
    this.stage = stage;
    this.job = job;
    this.plan = plan;
    this.event = event;
    this.startedAt = clock.now();
    this.undecided = new Set(partitions);
    const preferenceOf = (partition: number): Preference => (job.local ? ANYWHERE : plan.preferenceOf(partition));
    this.#pending = new PendingTasks(partitions, preferenceOf, this.startedAt, settings.localityWaitMs);
    this.barrier = plan.isBarrier ? new Barrier(partitions.length, clock, settings.barrierTimeoutMs) : undefined;
    const takesLateResults = !(stage.output && stage.isIndeterminate);
    this.#actor = host.actors.start(stageAttemptMachine, `${event.stageId}.${event.stageAttemptId}`, {
      takesLateResults,
    });
    this.#actor.on('announceEnd', ({ outcome }) => host.onEnded(this, outcome));
    this.#actor.on('supersedeTasks', () => this.#tellTasks({ type: 'supersede' }));
    this.#actor.on('cancelTasks', ({ reason }) => {
      this.#tellTasks({ type: 'cancel', reason });
      this.barrier?.break(`The barrier stage has ended: ${reason}`);
    });
    this.#actor.subscribe({ complete: () => host.onDrained(this) });
  }

  is(tag: StageAttemptTag): boolean {
    return this.#actor.getSnapshot().hasTag(tag);
  }

  get wantsSlots(): boolean {
    return this.#pending.size > 0 || this.#requeued.size > 0;
  }

  /** How many of its tasks each slot can be sent ahead: none unless they have proved short. */
  get depthAhead(): number {
    const { aheadAfterTasks, shortTaskMs, aheadMs, maxAhead } = this.#host.settings;
    const isShort = this.#timedTasks >= aheadAfterTasks && this.#meanWorkMs <= shortTaskMs;
    if (!isShort || this.barrier || this.job.local) return 0;
    return Math.min(Math.floor(aheadMs / this.#meanWorkMs), this.#timedTasks, maxAhead);
  }

  /** The tasks that can be sent ahead. None overtakes a task that wants a slot again, which takes only a free one. */
  get spareTasks(): number {
    return this.#requeued.size > 0 || this.depthAhead === 0 ? 0 : this.#pending.size;
  }

  /** Finds a task that must run alone, and the first executor that would suit it. Retries go before speculative copies. */
  lonerFor(executors: readonly ExecutorHandle[]): [Task, ExecutorHandle] | undefined {
    let copy: [Task, ExecutorHandle] | undefined;
    for (const task of this.#requeued.keys()) {
      const { alone, attempts } = task.actor.getSnapshot().context;
      if (!alone) continue;
      const allowed = this.#host.placement.narrow(executors, task);
      const executor = allowed.find(({ executorId }) => executorId !== attempts[0]?.executorId);
      if (executor && attempts.length === 0) return [task, executor];
      if (executor) copy ??= [task, executor];
    }
    return copy;
  }

  /** A task for this offer, if any will take it. Retries go first, so that a job that will fail does so soon. */
  take(offer: Offer): Task | undefined {
    for (const [task, since] of this.#requeued) {
      const { attempts, alone } = task.actor.getSnapshot().context;
      const own = alone ? undefined : this.#offerFor(offer, task);
      if (!own) continue;
      const [running] = attempts;
      if (running?.executorId === offer.executor.executorId) continue;
      if (running || this.#pending.accepts(task.partition, since, own)) return task;
    }
    const fresh = this.#offerFor(offer);
    const partition = fresh && this.#pending.take(fresh);
    return partition === undefined ? undefined : this.#create(partition);
  }

  /** Every task of a barrier stage, to be launched together. */
  takeAll(): Task[] {
    return this.#pending.takeAll().map((partition) => this.#create(partition));
  }

  /** Some attempt, perhaps of another stage attempt, has completed the partition. */
  decide(partition: number): void {
    this.undecided.delete(partition);
    this.#pending.delete(partition);
    const task = this.tasks.get(partition);
    if (task?.actor.getSnapshot().context.verdict === null) {
      task.actor.send({ type: 'cancel', reason: 'another stage attempt has completed its partition' });
    }
    this.barrier?.break(`Partition ${partition} finished without making this call, so the others would wait for ever.`);
  }

  /** Launches nothing more. Running attempts may finish. */
  end(outcome: StageOutcome): void {
    this.#actor.send({ type: 'end', outcome });
  }

  cancel(reason: string, outcome: StageOutcome): void {
    this.#actor.send({ type: 'cancel', reason, outcome });
  }

  /** Takes the time that a successful attempt spent on its executor. */
  noteWork(workMs: number): void {
    this.#timedTasks++;
    const weight = Math.max(1 / this.#timedTasks, LATEST_WEIGHT);
    this.#meanWorkMs += weight * (workMs - this.#meanWorkMs);
  }

  /** Takes a successful attempt's duration. Once enough have succeeded, the rest are checked for stragglers. */
  noteDuration(durationMs: number, runningSince: (task: Task) => number | undefined): void {
    const { settings, clock } = this.#host;
    if (!settings.speculation || this.barrier || !this.is('active') || this.job.local) return;
    this.#durations.push(durationMs);
    if (this.#durations.length < Math.floor(this.event.taskCount * settings.speculationQuantile)) return;
    const check = (): void => {
      const median = this.#durations.sort((a, b) => a - b)[this.#durations.length >> 1]!;
      const limitMs = Math.max(median * settings.speculationMultiplier, settings.speculationMinMs);
      for (const task of this.tasks.values()) {
        const since = runningSince(task);
        const isStraggler = since !== undefined && clock.now() - since > limitMs;
        if (isStraggler && task.actor.getSnapshot().can({ type: 'speculate' })) task.actor.send({ type: 'speculate' });
      }
      this.#cancelSpeculation = clock.after(settings.speculationIntervalMs, check);
    };
    this.#cancelSpeculation ??= clock.after(settings.speculationIntervalMs, check);
  }

  /** The offer without the executors that the task keeps away from, or nothing if it comes from one of those. */
  #offerFor(offer: Offer, task?: Task): Offer | undefined {
    const executors = this.#host.placement.narrow(offer.executors, task);
    if (executors === offer.executors) return offer;
    return executors.includes(offer.executor) ? { ...offer, executors } : undefined;
  }

  /** Tells the tasks that the stage attempt has ended, and drops those that were never launched. */
  #tellTasks(event: TaskEvent): void {
    this.#cancelSpeculation?.();
    this.#pending.takeAll();
    if (this.tasks.size === 0) this.#actor.send({ type: 'drained' });
    for (const { actor } of [...this.tasks.values()]) actor.send(event);
  }

  #create(partition: number): Task {
    const { stageId, stageAttemptId, kind } = this.event;
    const { settings, actors } = this.#host;
    const taskId = `${stageId}.${stageAttemptId}.${partition}`;
    const actor = actors.start(taskMachine, taskId, {
      kind: kind === 'result' ? 'ResultTask' : 'ShuffleMapTask',
      stageId,
      partitionId: partition,
      barrier: this.barrier !== undefined,
      maxFailures: settings.maxFailures,
      maxRetries: settings.maxRetries,
      timers: timersOf(settings),
    });
    const task = { taskId, partition, set: this, actor };
    this.tasks.set(partition, task);
    actor.on('*', (instruction) => {
      if (instruction.type === 'enqueue') this.#requeued.set(task, this.#host.clock.now());
      this.#host.perform(task, instruction);
    });
    actor.subscribe({
      next: (snapshot) => {
        if (!snapshot.hasTag('wantsSlot')) this.#requeued.delete(task);
      },
      complete: () => {
        this.tasks.delete(partition);
        if (this.tasks.size === 0 && !this.is('active')) this.#actor.send({ type: 'drained' });
      },
    });
    return task;
  }
}

function timersOf({ taskTimeoutMs, slots, startTimeoutMs, killGraceMs, interruptGraceMs }: Settings): TaskTimers {
  // The timeout runs from an attempt's start, which never comes if a timer that an earlier attempt left behind has hung
  // the executor. The wait for the start allows for every other slot using its whole timeout first.
  const launchMs = taskTimeoutMs && Math.min(slots * taskTimeoutMs + startTimeoutMs, MAX_DELAY_MS);
  return {
    launchMs,
    timeoutMs: taskTimeoutMs,
    graceMs: killGraceMs,
    interruptMs: interruptGraceMs,
    backOff: COMMIT_BACK_OFF,
  };
}
