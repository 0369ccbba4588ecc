import type { Cancel, Clock } from '../../ports/index.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';
import type { Attempts } from '../tasks/attempts.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';
import type { Job } from '../jobs/stage.ts';
import type { Task, TaskSet } from '../tasks/task-set.ts';
import type { Placement } from './placement.ts';
import { SetQueue } from './set-queue.ts';

export interface SlotsHost {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly pool: ExecutorPool;
  readonly attempts: Attempts;
  readonly placement: Placement;
  /** Asks for `fill` to be called again. */
  wake(): void;
}

/** Hands out executors' slots and resource addresses, fairly among jobs. */
export class Slots {
  readonly sets = new SetQueue();
  readonly #host: SlotsHost;
  /** By executor, the slots in use. An attempt that was sent ahead counts too, so that nothing overtakes it. */
  readonly #used = new Map<ExecutorHandle, number>();
  readonly #freeAddresses: [name: string, addresses: string[]][];
  #launches = 0;
  #alarm: { time: number; cancel: Cancel } | undefined;

  constructor(host: SlotsHost) {
    this.#host = host;
    this.#freeAddresses = Object.entries(host.settings.resources).map(([name, addresses]) => [name, [...addresses]]);
  }

  /** The most attempts of a stage attempt that could ever run at once. */
  capacityFor({ job }: TaskSet): number {
    const { slots, resources } = this.#host.settings;
    return Math.min(
      (job.local ? 1 : this.#host.pool.size) * slots,
      ...Object.values(resources).map(({ length }) => length),
    );
  }

  release({ job, claims, resources }: AttemptRecord): void {
    for (const [executor, slots] of claims) this.#claim(job, executor, -slots);
    job.runningAttempts--;
    for (const [name, addresses] of this.#freeAddresses) addresses.push(...resources[name]!);
  }

  /** Launches tasks until no slot is free or no task will take one. */
  fill(): void {
    const { available } = this.#host.pool;
    // Executors that are being left to empty, for a task that needs one to itself or a stage that needs many slots.
    const reserved = new Set<ExecutorHandle>();
    const isOpen = (executor: ExecutorHandle): boolean => this.#hasRoom(executor) && !reserved.has(executor);
    for (const group of this.#groups()) {
      this.#shareAmong(new Set(group), available, reserved);
      if (!this.#hasAddresses || !available.some(isOpen)) break;
    }
    if (this.sets.size === 0) this.#setAlarm(undefined);
    else if (this.#freeAddresses.length === 0) this.#sendAhead(available);
  }

  /** Each group has more stage attempts than there are slots, so that it takes no more than its share of them. */
  #groups(): Iterable<TaskSet[]> {
    const { pool, settings } = this.#host;
    return this.sets.groups(pool.size * settings.slots + settings.spareCandidates);
  }

  /** Each free slot goes to the job that has the fewest attempts running. */
  #shareAmong(wanting: Set<TaskSet>, available: readonly ExecutorHandle[], reserved: Set<ExecutorHandle>): void {
    while (wanting.size > 0 && this.#hasAddresses) {
      const set = neediest(wanting);
      const executors = set.job.local
        ? [this.#host.pool.local()].filter((executor) => executor !== undefined)
        : available;
      const open = executors
        .filter((executor) => !reserved.has(executor))
        .sort((a, b) => this.#usedOn(a) - this.#usedOn(b));
      const launched = set.barrier
        ? this.#launchAll(set, this.#host.placement.narrowForBarrier(open, set), reserved)
        : this.#launchOne(set, open, executors, reserved);
      if (!launched || !set.wantsSlots) wanting.delete(set);
      if (available.every((executor) => !this.#hasRoom(executor)))
        for (const other of wanting) if (!other.job.local) wanting.delete(other);
    }
  }

  /**
   * Sends short tasks to busy executors, so that a slot need not wait a round trip for its next. Such a slot never comes
   * free, so this stops while a task at the front of the queue cannot be sent ahead, and `maxSlots` would let it run.
   */
  #sendAhead(executors: readonly ExecutorHandle[]): void {
    const [front] = this.#groups();
    const sets = front!.filter((set) => !set.job.local && (set.spareTasks > 0 || ownerOf(set, 1)));
    if (sets.length === 0 || sets.some((set) => set.spareTasks === 0)) return;
    const now = this.#host.clock.now();
    const depth = this.#host.settings.slots * Math.min(...sets.map((set) => set.depthAhead));
    // Towards the end of a stage, no executor takes more than its share of the tasks that are left.
    const share = Math.ceil(sets.reduce((sum, set) => sum + set.spareTasks, 0) / executors.length);
    const wanted = Math.min(depth, share);
    for (const executor of executors) {
      const load = this.#host.attempts.loadOf(executor);
      // An executor is topped up only when half its held attempts have gone, so that one message carries many.
      if (load.held.size > wanted / 2 || this.#hasRoom(executor) || !load.isBrisk(now)) continue;
      const offer = { executor, executors, now, wakeAt: this.#wakeAt, isAhead: true };
      for (const willing = new Set(sets); willing.size > 0 && load.held.size < wanted;) {
        const set = neediest(willing);
        const job = ownerOn(executor, set, 1);
        const task = job && set.take(offer);
        if (task) this.#launch(task, job, executor, 'sendAhead');
        else willing.delete(set);
      }
    }
  }

  #launchOne(
    set: TaskSet,
    open: ExecutorHandle[],
    executors: readonly ExecutorHandle[],
    reserved: Set<ExecutorHandle>,
  ): boolean {
    const now = this.#host.clock.now();
    const [loner, place] = set.lonerFor(open) ?? [];
    const lonerOwner = place && ownerOn(place, set, this.#host.settings.slots);
    if (loner && lonerOwner) {
      if (this.#usedOn(place) === 0) {
        this.#launch(loner, lonerOwner, place);
        return true;
      }
      reserved.add(place);
      open.splice(open.indexOf(place), 1);
    }
    const job = ownerOf(set, 1);
    if (!job) return false;
    const offerToAll = (isAhead: boolean): boolean => {
      for (const executor of open) {
        const task = this.#hasRoom(executor) && set.take({ executor, executors, now, wakeAt: this.#wakeAt, isAhead });
        if (!task) continue;
        this.#launch(task, job, executor);
        return true;
      }
      return false;
    };
    // Under `maxSlots` a task may have waited long while the executor that it prefers stood idle. So the first round
    // of offers is of the kind that a task takes only from such an executor.
    return (job.quota !== undefined && offerToAll(true)) || offerToAll(false);
  }

  #launchAll(set: TaskSet, open: readonly ExecutorHandle[], reserved: Set<ExecutorHandle>): boolean {
    const job = ownerOf(set, set.event.taskCount);
    if (!job) return false;
    const { slots } = this.#host.settings;
    const freeAt = (slot: number): ExecutorHandle[] => open.filter((executor) => this.#usedOn(executor) <= slot);
    const places = Array.from({ length: slots }, (_, slot) => freeAt(slot)).flat();
    if (Math.min(places.length, ...this.#freeAddresses.map(([, { length }]) => length)) < set.event.taskCount) {
      for (const executor of open) reserved.add(executor);
      return false;
    }
    set.takeAll().forEach((task, index) => this.#launch(task, job, places[index]!));
    return true;
  }

  #launch(task: Task, job: Job, executor: ExecutorHandle, how: 'launch' | 'sendAhead' = 'launch'): void {
    const taken = this.#freeAddresses.map(([name, addresses]) => [name, addresses.splice(0, 1)] as const);
    const own = task.actor.getSnapshot().context.alone ? this.#host.settings.slots : 1;
    this.#claim(job, executor, own);
    const borrowed = task.set.plan.usesMachine && !job.local ? this.#borrowBeside(executor, job) : [];
    this.#host.attempts.launch(how, task, job, executor, Object.fromEntries(taken), [[executor, own], ...borrowed]);
    job.runningAttempts++;
    job.servedAt = ++this.#launches;
    this.sets.moveToBack(task.set);
  }

  /**
   * Claims the free slots on an executor's machine, as far as `maxSlots` allows. Those of an executor that is still starting
   * count too. Waiting for the others would let one long task hold up every query.
   */
  #borrowBeside(executor: ExecutorHandle, job: Job): AttemptRecord['claims'] {
    const { pool, settings } = this.#host;
    const neighbours = pool.placed.filter(({ link }) => link.worker?.workerId === executor.link.worker?.workerId);
    return [...new Set([executor, ...neighbours])].flatMap((lender) => {
      const slots = Math.min(settings.slots - this.#usedOn(lender), job.quota?.free ?? Infinity);
      if (slots <= 0) return [];
      this.#claim(job, lender, slots);
      return [[lender, slots] as const];
    });
  }

  /** A negative number gives slots back. */
  #claim(job: Job, executor: ExecutorHandle, slots: number): void {
    const used = this.#usedOn(executor) + slots;
    if (used > 0) this.#used.set(executor, used);
    else this.#used.delete(executor);
    job.quota?.claim(executor, slots);
  }

  get #hasAddresses(): boolean {
    return this.#freeAddresses.every(([, addresses]) => addresses.length > 0);
  }

  #usedOn(executor: ExecutorHandle): number {
    return this.#used.get(executor) ?? 0;
  }

  #hasRoom(executor: ExecutorHandle): boolean {
    return this.#usedOn(executor) < this.#host.settings.slots;
  }

  readonly #wakeAt = (time: number): void => {
    if (time < (this.#alarm?.time ?? Infinity)) this.#setAlarm(time);
  };

  #setAlarm(time: number | undefined): void {
    this.#alarm?.cancel();
    const ring = (): void => {
      this.#alarm = undefined;
      this.#host.wake();
    };
    this.#alarm =
      time === undefined
        ? undefined
        : { time, cancel: this.#host.clock.after(Math.ceil(time - this.#host.clock.now()), ring) };
  }
}

/** The job on whose share a stage runs: of those that need it, the oldest whose `maxSlots` leaves `slots` free. */
function ownerOf({ stage }: TaskSet, slots: number): Job | undefined {
  for (const job of stage.jobs) if (!job.quota || job.quota.free >= slots) return job;
  return undefined;
}

/** As `ownerOf`, for slots on one executor. A job at its limit may still queue tasks on an executor that it fills. */
function ownerOn(executor: ExecutorHandle, { stage }: TaskSet, slots: number): Job | undefined {
  for (const job of stage.jobs) if (!job.quota || job.quota.admits(executor, slots)) return job;
  return undefined;
}

function neediest(sets: Iterable<TaskSet>): TaskSet {
  let best: [TaskSet, Job] | undefined;
  for (const set of sets) {
    const job = ownerOf(set, 1) ?? set.job;
    if (!best || (job.runningAttempts - best[1].runningAttempts || job.servedAt - best[1].servedAt) < 0)
      best = [set, job];
  }
  return best![0];
}
