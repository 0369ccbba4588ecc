import type { RateLimit } from '../../plan/operators/partitions.ts';
import type { Cancel, Clock } from '../../ports/index.ts';
import { MAX_DELAY_MS } from '../../ports/node.ts';
import type { Permit } from '../../protocol/rate-limit.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { CallLog, Rest } from './call-log.ts';

/** Rests end on one of this many moments in an interval, so that a large limit does not make a long list. */
const MOMENTS = 1000;

interface Request {
  readonly executorId: string;
  readonly leaseMs: number;
  readonly since: number;
  resolve(permit: Permit): void;
  reject(error: unknown): void;
}

/** The permits of one rate limit. Each is free, held by an executor, or resting. Requests are served in order. */
export class Allowance {
  readonly #intervalMs: number;
  readonly #clock: Clock;
  readonly #log: CallLog | undefined;
  readonly #onIdle: () => void;
  /** By executor: how many it holds, and when the last of their leases ends. */
  readonly #held = new Map<string, { count: number; leaseEnd: number }>();
  /** Soonest first. */
  readonly #resting: Rest[] = [];
  #requests: Request[] = [];
  /** Below zero while more are resting than there are, as the log of earlier programs may overstate their calls. */
  #free: number;
  #logging: Promise<void> | undefined;
  #timer: { readonly until: number; readonly cancel: Cancel } | undefined;

  /** `onIdle` is called when every permit is free and none is wanted, so that nothing is left to remember. */
  constructor({ limit, intervalMs }: RateLimit, clock: Clock, log: CallLog | undefined, onIdle: () => void) {
    this.#free = limit;
    this.#intervalMs = intervalMs;
    this.#clock = clock;
    this.#log = log;
    this.#onIdle = onIdle;
  }

  take(executorId: string, leaseMs: number): Promise<Permit> {
    return new Promise((resolve, reject) => {
      this.#requests.push({ executorId, leaseMs, since: this.#clock.now(), resolve, reject });
      this.#advance();
    });
  }

  giveBack(executorId: string, isUsed: boolean): void {
    const held = this.#held.get(executorId)!;
    if (--held.count === 0) this.#held.delete(executorId);
    this.#free++;
    if (isUsed) this.withhold({ count: 1, until: this.#clock.now() + this.#intervalMs });
    this.#advance();
  }

  /** A lost executor may only be cut off, so its permits count as used at the last moment that their leases allow. */
  dropExecutor(executorId: string): void {
    this.#requests = this.#requests.filter((request) => request.executorId !== executorId);
    const held = this.#held.get(executorId);
    if (held) {
      this.#held.delete(executorId);
      this.#free += held.count;
      this.withhold({ count: held.count, until: Math.max(held.leaseEnd, this.#clock.now()) + this.#intervalMs });
    }
    this.#advance();
  }

  /** Has free permits rest. */
  withhold({ count, until: exact }: Rest): void {
    const stepMs = Math.ceil(this.#intervalMs / MOMENTS);
    const until = (Math.floor(exact / stepMs) + 1) * stepMs;
    const at = this.#resting.findLastIndex((rest) => rest.until <= until);
    if (this.#resting[at]?.until === until) this.#resting[at] = { until, count: this.#resting[at].count + count };
    else this.#resting.splice(at + 1, 0, { until, count });
    this.#free -= count;
  }

  #advance(): void {
    const now = this.#clock.now();
    while (this.#resting.length > 0 && this.#resting[0]!.until <= now) this.#free += this.#resting.shift()!.count;
    while (this.#free > 0 && this.#requests.length > 0 && !this.#logging) {
      if (!this.#log || this.#log.spend()) this.#grant(this.#requests.shift()!, now);
      else this.#extendLog(this.#log);
    }
    this.#wakeAt(this.#resting[0]?.until, now);
    if (this.#requests.length + this.#held.size + this.#resting.length === 0 && !this.#logging) this.#onIdle();
  }

  #grant({ executorId, leaseMs, since, resolve }: Request, now: number): void {
    const held = getOrInsert(this.#held, executorId, () => ({ count: 0, leaseEnd: now }));
    held.count++;
    held.leaseEnd = Math.max(held.leaseEnd, now + leaseMs);
    this.#free--;
    resolve({ queuedMs: now - since });
  }

  #extendLog(log: CallLog): void {
    this.#logging = log
      .extend()
      .then(
        (earlier) => earlier.forEach((rest) => this.withhold(rest)),
        (error: unknown) => this.#requests.splice(0).forEach(({ reject }) => reject(error)),
      )
      .then(() => {
        this.#logging = undefined;
        this.#advance();
      });
  }

  #wakeAt(until: number | undefined, now: number): void {
    if (this.#timer?.until === until) return;
    this.#timer?.cancel();
    this.#timer = undefined;
    if (until === undefined) return;
    const cancel = this.#clock.after(Math.min(Math.ceil(until - now), MAX_DELAY_MS), () => {
      this.#timer = undefined;
      this.#advance();
    });
    this.#timer = { until, cancel };
  }
}
