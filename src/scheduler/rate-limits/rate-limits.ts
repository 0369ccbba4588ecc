import type { RateLimit } from '../../plan/operators/partitions.ts';
import type { Ports } from '../../ports/index.ts';
import { MARGIN, type Permit, type PermitRequest, type PermitReturn } from '../../protocol/rate-limit.ts';
import type { Settings } from '../../protocol/settings.ts';
import { getOrInsert } from '../get-or-insert.ts';
import { Allowance } from './allowance.ts';
import { CallLog } from './call-log.ts';

/**
 * A program may be the restart of one that has just used up its limit. An interval up to this long is waited out, from
 * when the context was created. For a longer one, the calls are logged under `checkpointDir`, if there is one.
 */
const MAX_WAITED_INTERVAL_MS = 2000;

/** The driver's side of every `rateLimit`. `protocol/rate-limit.ts` explains the permits. */
export class RateLimits {
  readonly #settings: Settings;
  readonly #ports: Ports;
  readonly #createdAt: number;
  readonly #ids = new WeakMap<object, string>();
  readonly #allowances = new Map<string, Allowance>();

  constructor(settings: Settings, ports: Ports) {
    this.#settings = settings;
    this.#ports = ports;
    this.#createdAt = ports.clock.now();
  }

  /** RDDs that were given the same object share their permits. */
  of(option: Omit<RateLimit, 'id'>): RateLimit {
    const { limit, intervalMs } = option;
    const objectId = getOrInsert(this.#ids, option, () => this.#ports.chance.id());
    return { id: `${objectId}-${limit}-${intervalMs}`, limit, intervalMs };
  }

  take(executorId: string, { rateLimit, leaseMs }: PermitRequest): Promise<Permit> {
    return getOrInsert(this.#allowances, rateLimit.id, () => this.#open(rateLimit)).take(executorId, leaseMs);
  }

  giveBack(executorId: string, { rateLimitId, isUsed }: PermitReturn): void {
    this.#allowances.get(rateLimitId)!.giveBack(executorId, isUsed);
  }

  dropExecutor(executorId: string): void {
    for (const allowance of this.#allowances.values()) allowance.dropExecutor(executorId);
  }

  #open(rateLimit: RateLimit): Allowance {
    const { id, limit, intervalMs } = rateLimit;
    const { checkpointDir, appId } = this.#settings;
    const isWaitedOut = intervalMs <= MAX_WAITED_INTERVAL_MS;
    const log =
      isWaitedOut || checkpointDir === undefined
        ? undefined
        : new CallLog(rateLimit, this.#ports, appId, checkpointDir);
    const allowance = new Allowance(rateLimit, this.#ports.clock, log, () => this.#allowances.delete(id));
    if (isWaitedOut) allowance.withhold({ count: limit, until: this.#createdAt + intervalMs * (1 + MARGIN) });
    return allowance;
  }
}
