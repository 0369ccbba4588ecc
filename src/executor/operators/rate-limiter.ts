import type { RateLimit } from '../../plan/operators/partitions.ts';
import { LEASE_MS, MARGIN } from '../../protocol/rate-limit.ts';
import type { ExecutorServices } from '../services.ts';

/** A permit is held for at most one interval, within these bounds. */
const [LEAST_HOLD_MS, MOST_HOLD_MS] = [500, 2000];
/** The weight of the latest call in the running mean of their times. */
const LATEST_WEIGHT = 1 / 16;
const MAX_REMEMBERED_LIMITS = 100;

const limiters = new WeakMap<ExecutorServices, Map<string, RateLimiter>>();

/** What a limiter needs of whoever makes the calls. */
export interface Waiter {
  /** Awaits the driver's answer. */
  wait<T>(answer: Promise<T>): Promise<T>;
  /** Throws if the call is no longer wanted. */
  check(): void;
}

/**
 * An executor's side of one `rateLimit`, whose permits `protocol/rate-limit.ts` explains.
 *
 * A server counts a call when it arrives, which is some time after it starts, and surely before it ends. So a permit is
 * held until its call ends. That would waste the limit on slow calls, so once they take longer than the margin on
 * average, a permit is held only for the margin.
 */
export class RateLimiter {
  readonly #services: ExecutorServices;
  readonly #rateLimit: RateLimit;
  readonly #maxHoldMs: number;
  #meanMs = 0;

  /** Attempts share a limiter, so that each need not learn how long calls take. */
  static of(services: ExecutorServices, rateLimit: RateLimit): RateLimiter {
    const known = limiters.get(services) ?? new Map<string, RateLimiter>();
    const limiter = known.get(rateLimit.id) ?? new RateLimiter(services, rateLimit);
    if (known.size >= MAX_REMEMBERED_LIMITS) known.clear();
    limiters.set(services, known.set(rateLimit.id, limiter));
    return limiter;
  }

  private constructor(services: ExecutorServices, rateLimit: RateLimit) {
    this.#services = services;
    this.#rateLimit = rateLimit;
    this.#maxHoldMs = Math.min(MOST_HOLD_MS, Math.max(LEAST_HOLD_MS, rateLimit.intervalMs));
  }

  /** Makes a call as soon as there is a permit for it. */
  async run<T>(waiter: Waiter, call: () => Promise<T>): Promise<T> {
    const { driver, ports } = this.#services;
    // The lease grows, so that a slow link or a busy thread gets a permit in the end.
    for (let leaseMs = LEASE_MS; ; leaseMs *= 2) {
      const askedAt = ports.clock.now();
      const { queuedMs } = await waiter.wait(driver.ask('takePermit', { rateLimit: this.#rateLimit, leaseMs }));
      try {
        waiter.check();
      } catch (error) {
        this.#giveBack(false);
        throw error;
      }
      if (ports.clock.now() - askedAt - queuedMs <= leaseMs) return this.#holdFor(call());
      this.#giveBack(false);
    }
  }

  async #holdFor<T>(outcome: Promise<T>): Promise<T> {
    const { clock } = this.#services.ports;
    const marginMs = Math.min(this.#rateLimit.intervalMs * MARGIN, this.#maxHoldMs);
    const holdMs = this.#meanMs <= marginMs ? this.#maxHoldMs : marginMs;
    const startedAt = clock.now();
    let isHeld = true;
    const cancel = clock.after(holdMs, () => {
      isHeld = false;
      this.#giveBack(true);
      if (holdMs === this.#maxHoldMs) this.#noteTime(holdMs);
    });
    try {
      return await outcome;
    } finally {
      cancel();
      if (isHeld) this.#giveBack(true);
      if (isHeld || holdMs < this.#maxHoldMs) this.#noteTime(clock.now() - startedAt);
    }
  }

  #noteTime(ms: number): void {
    this.#meanMs += LATEST_WEIGHT * (Math.min(ms, this.#maxHoldMs) - this.#meanMs);
  }

  #giveBack(isUsed: boolean): void {
    this.#services.send({ type: 'permitReturned', rateLimitId: this.#rateLimit.id, isUsed });
  }
}
