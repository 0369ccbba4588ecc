import { nextTick } from 'node:process';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import type { Cancel } from '../ports/index.ts';

/** Events that keep their order among themselves: one direction of a link, one attempt's work, one process's timers. */
export class Lane {
  pending = 0;
  pausedUntil = 0;
  /** Its events never happen, as when their process has died. */
  closed = false;
  /** A cluster's heartbeats go on for ever, so what happens in its lanes is no sign that the program is getting on. */
  readonly isBackground: boolean;

  constructor(isBackground = false) {
    this.isBackground = isBackground;
  }
}

interface PendingEvent {
  readonly lane: Lane;
  readonly since: number;
  /** A promise stands for real work, such as reading an input file, which the loop waits out. */
  readonly run: () => void | Promise<unknown>;
}

interface Timer {
  readonly time: number;
  /** The simulator's own timers have no lane, and fire on time whatever the schedule's order. */
  readonly lane: Lane | undefined;
  run: (() => void) | undefined;
}

/** An event that has been passed over for this long goes next, so that no order starves anyone. */
const MAX_OVERTAKING_MS = 40;
const STEPS_PER_TURN = 64;

/** The one source of time and order. Each step runs one event with all the microtasks that follow, and takes 1 ms. */
export class EventLoop {
  now = 0;
  steps = 0;
  /** Events so far, other than timers and those in the background. */
  posts = 0;
  /** Timers that have fired since anything else happened. */
  idleTimers = 0;
  readonly #order: readonly number[];
  #lastPostAt = 0;
  #choices = 0;
  #pending: PendingEvent[] = [];
  /** Soonest first. */
  readonly #timers: Timer[] = [];
  #realWork: Promise<unknown>[] = [];
  #wake: (() => void) | undefined;

  constructor(order: readonly number[]) {
    this.#order = order;
  }

  post(lane: Lane, run: PendingEvent['run']): void {
    this.#enqueue(lane, run);
    this.wake();
    if (lane.isBackground) return;
    this.posts++;
    this.idleTimers = 0;
    this.#lastPostAt = this.now;
  }

  /** Does some work when its turn comes. The promise never settles if the lane closes first. */
  defer<T>(lane: Lane, work: () => T): Promise<T> {
    return new Promise<void>((resolve) => this.post(lane, resolve)).then(work);
  }

  /** Like `defer`, for work outside the simulation. Nothing else happens until it is done, so its speed is no matter. */
  deferReal<T>(lane: Lane, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => this.post(lane, () => work().then(resolve, reject)));
  }

  /** Holds the next step back until real work that has already begun is done. */
  waitOut(work: Promise<unknown>): void {
    this.#realWork.push(work.catch(() => {}));
  }

  after(delayMs: number, lane: Lane | undefined, run: () => void): Cancel {
    const timer: Timer = { time: this.now + Math.max(0, Math.ceil(delayMs)), lane, run };
    this.#timers.splice(this.#timers.findLastIndex(({ time }) => time <= timer.time) + 1, 0, timer);
    return () => {
      timer.run = undefined;
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  pause(lane: Lane, ms: number): void {
    lane.pausedUntil = Math.max(lane.pausedUntil, this.now + ms);
  }

  close(lane: Lane): void {
    lane.closed = true;
    lane.pending = 0;
    this.#pending = this.#pending.filter((event) => event.lane !== lane);
  }

  /** Whether an event is waiting, even in a paused lane. */
  get isBusy(): boolean {
    return this.#pending.length > 0;
  }

  /** Whether only timers and background events have run for this long, and no fault is holding anything up. */
  isQuietFor(ms: number): boolean {
    return this.now - this.#lastPostAt > ms && !this.isBusy && this.#timers.every(({ lane }) => lane);
  }

  /** When something will next happen by itself, or Infinity. */
  get nextTime(): number {
    const timer = this.#timers.find(({ lane }) => !lane?.closed);
    return Math.min(timer?.time ?? Infinity, ...this.#pending.map(({ lane }) => lane.pausedUntil));
  }

  /** Runs the next event, or gives nothing if none can run at present. */
  step(): Promise<void> | undefined {
    while (this.#timers.length > 0 && this.#timers[0]!.time <= this.now) {
      const timer = this.#timers.shift()!;
      if (!timer.lane) {
        timer.run!();
        return this.drain();
      }
      if (!timer.lane.isBackground) this.idleTimers++;
      this.#enqueue(timer.lane, () => void timer.run?.());
    }
    const event = this.#take();
    if (!event) return undefined;
    this.now++;
    this.steps++;
    const work = event.run();
    if (work) this.waitOut(work);
    return this.drain();
  }

  /** Resolves when no microtask is left. Node runs a tick that a microtask queued only after all the others. */
  async drain(): Promise<void> {
    // Now and then the real event loop gets a turn, for whatever else the process is doing.
    await new Promise(this.steps % STEPS_PER_TURN === 0 ? setImmediate : afterMicrotasks);
    while (this.#realWork.length > 0) {
      await Promise.all(this.#realWork.splice(0));
      await new Promise(afterMicrotasks);
    }
  }

  /** Waits in real time for something outside the simulation to call in. Says whether it did. */
  async sleep(ms: number): Promise<boolean> {
    const woken = await new Promise<boolean>((resolve) => {
      const timer = setTimeout(resolve, ms, false);
      this.#wake = () => {
        clearTimeout(timer);
        resolve(true);
      };
    });
    this.#wake = undefined;
    await this.drain();
    return woken;
  }

  wake(): void {
    this.#wake?.();
  }

  #enqueue(lane: Lane, run: PendingEvent['run']): void {
    if (lane.closed) return;
    lane.pending++;
    this.#pending.push({ lane, since: this.now, run });
  }

  #take(): PendingEvent | undefined {
    const heads: PendingEvent[] = [];
    for (const event of this.#pending) {
      if (event.lane.pausedUntil <= this.now && !heads.some(({ lane }) => lane === event.lane)) heads.push(event);
    }
    let [event] = heads;
    if (!event) return undefined;
    if (heads.length > 1 && this.#order.length > 0 && this.now - event.since < MAX_OVERTAKING_MS) {
      event = heads[this.#order[this.#choices++ % this.#order.length]! % heads.length]!;
    }
    this.#pending.splice(this.#pending.indexOf(event), 1);
    event.lane.pending--;
    return event;
  }
}

const afterMicrotasks = (resolve: (value?: unknown) => void): void =>
  void Promise.resolve().then(() => nextTick(resolve));
