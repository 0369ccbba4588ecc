import type { ExecutorHandle } from '../executors/executor-pool.ts';

/**
 * The slots that one action with `maxSlots` uses, over all its jobs. An attempt that was sent ahead counts as a slot
 * too, since it may begin without asking, unless the action already has every slot of that executor.
 */
export class SlotQuota {
  readonly limit: number;
  readonly #slotsPerExecutor: number;
  /** By executor, the slots that the action's attempts there have or wait for. */
  readonly #claims = new Map<ExecutorHandle, number>();
  #used = 0;

  constructor(limit: number, slotsPerExecutor: number) {
    this.limit = limit;
    this.#slotsPerExecutor = slotsPerExecutor;
  }

  get free(): number {
    return this.limit - this.#used;
  }

  /** An attempt that must have an executor to itself may need more slots than the limit. It then runs as the only one. */
  admits(executor: ExecutorHandle, slots: number): boolean {
    return this.#used === 0 || this.#costOf(executor, slots) <= this.free;
  }

  /** A negative number gives slots back. */
  claim(executor: ExecutorHandle, slots: number): void {
    this.#used += this.#costOf(executor, slots);
    const claims = (this.#claims.get(executor) ?? 0) + slots;
    if (claims > 0) this.#claims.set(executor, claims);
    else this.#claims.delete(executor);
  }

  #costOf(executor: ExecutorHandle, slots: number): number {
    const claims = this.#claims.get(executor) ?? 0;
    return Math.min(claims + slots, this.#slotsPerExecutor) - Math.min(claims, this.#slotsPerExecutor);
  }
}
