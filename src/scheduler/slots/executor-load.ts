import type { TaskEvent } from '../../../machines/index.ts';
import { TurnoverMap } from '../../actors/turnover-map.ts';
import type { Cancel, Clock } from '../../ports/index.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { AttemptRecord } from '../tasks/attempt-record.ts';

/** Held attempts are recalled after this many periods of `holdMs`: one outlasts every lease, the rest allow for delay. */
const SILENT_PERIODS = 3;

/**
 * The attempts that one executor has: those with a slot, and those sent ahead, which it holds until a slot is free.
 *
 * An executor in a long synchronous loop can neither give held attempts back nor say so. Therefore each has a lease: it
 * may begin only within `holdMs` of the last start that the driver had heard of, by the executor's own clock. After a
 * longer silence than that, the driver can run those tasks elsewhere without asking.
 */
export class ExecutorLoad {
  readonly active = new Set<AttemptRecord>();
  readonly held = new TurnoverMap<string, AttemptRecord>();
  readonly #settings: Settings;
  readonly #clock: Clock;
  /** When an attempt last began there, by the executor's clock. */
  #lastStartAt = -Infinity;
  /** When the driver heard of that, by its own clock. */
  #lastStartHeardAt = -Infinity;
  #silentPeriods = 0;
  #cancelWatch: Cancel | undefined;

  constructor(settings: Settings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  /** The time until which an attempt that is sent ahead now may begin. */
  get lease(): number {
    return this.#lastStartAt + this.#settings.holdMs;
  }

  get isIdle(): boolean {
    return this.active.size + this.held.size === 0;
  }

  /** Whether the executor is getting through short tasks, so that one sent ahead would not wait long. */
  isBrisk(now: number): boolean {
    if (now - this.#lastStartHeardAt > this.#settings.holdMs / 2) return false;
    let isBrisk = this.held.size > 0;
    for (const { alone, task } of this.active) {
      if (alone) return false;
      isBrisk ||= task.set.depthAhead > 0;
    }
    return isBrisk;
  }

  hold(record: AttemptRecord): void {
    this.held.set(record.attemptId, record);
    this.#watch();
  }

  onStarted(record: AttemptRecord, startedAt: number): void {
    this.#lastStartAt = startedAt;
    this.#lastStartHeardAt = this.#clock.now();
    this.held.delete(record.attemptId);
    this.active.add(record);
    this.#onNews();
  }

  onGone(record: AttemptRecord): void {
    this.held.delete(record.attemptId);
    this.active.delete(record);
    this.#onNews();
  }

  #onNews(): void {
    this.#silentPeriods = 0;
    if (this.held.size > 0) return this.#watch();
    this.#cancelWatch?.();
    this.#cancelWatch = undefined;
  }

  /** It counts periods rather than time, so that a driver that was busy itself reads its messages before it judges. */
  #watch(): void {
    this.#cancelWatch ??= this.#clock.after(this.#settings.holdMs, () => {
      this.#cancelWatch = undefined;
      const beyond = this.#silentPeriods - SILENT_PERIODS;
      this.#silentPeriods++;
      if (beyond < 0) return this.#watch();
      this.#tellHeld(() => ({ type: 'recall' }));
      // An attempt with a slot explains the silence, and has its own timeout and grace period.
      if (this.active.size > 0) return;
      // Its tasks can run elsewhere by now, so there is no hurry. It gets as long as a new executor gets to start.
      if (beyond * this.#settings.holdMs < this.#settings.startTimeoutMs) return this.#watch();
      this.#tellHeld((attemptId) => ({ type: 'overdue', attemptId }));
    });
  }

  /** Sends an event to the task of each held attempt, unless the silence turns out to come from a slow link. */
  #tellHeld(eventOf: (attemptId: string) => TaskEvent): void {
    const [first] = this.held.values();
    first?.executor.whenCaughtUp(() => {
      if (this.#silentPeriods <= SILENT_PERIODS) return;
      for (const { task, attemptId } of this.held.values()) {
        const event = eventOf(attemptId);
        if (task.actor.getSnapshot().can(event)) task.actor.send(event);
      }
    });
  }
}
