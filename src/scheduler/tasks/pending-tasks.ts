import type { ExecutorHandle } from '../executors/executor-pool.ts';
import { getOrInsert } from '../get-or-insert.ts';
import type { Preference } from '../stage-plan.ts';

/** A slot on one executor. */
export interface Offer {
  readonly executor: ExecutorHandle;
  /** Every executor that may be given work, busy or not. */
  readonly executors: readonly ExecutorHandle[];
  readonly now: number;
  /** Asks for another offer at a time when a task that declined this one will have stopped waiting. */
  wakeAt(time: number): void;
  /** The slot is not free yet, so it is no better than waiting for a preferred executor. */
  readonly isAhead?: boolean;
}

class Queue {
  readonly #items: number[];
  #head = 0;

  constructor(items: number[] = []) {
    this.#items = items;
  }

  get first(): number | undefined {
    return this.#items[this.#head];
  }

  push(item: number): void {
    this.#items.push(item);
  }

  drop(): void {
    this.#head++;
  }
}

/**
 * The partitions of a stage attempt that have never been launched. Preferences change as blocks come and go, so each
 * is filed under the executors that it last preferred, and asked again when it reaches the front of a queue.
 */
export class PendingTasks {
  readonly #pending: Set<number>;
  readonly #unfiled: Queue;
  readonly #byExecutor = new Map<string, Queue>();
  readonly #preferenceOf: (partition: number) => Preference;
  readonly #since: number;
  readonly #waitMs: number;

  constructor(
    partitions: readonly number[],
    preferenceOf: (partition: number) => Preference,
    since: number,
    waitMs: number,
  ) {
    this.#pending = new Set(partitions);
    this.#unfiled = new Queue([...partitions]);
    this.#preferenceOf = preferenceOf;
    this.#since = since;
    this.#waitMs = waitMs;
  }

  get size(): number {
    return this.#pending.size;
  }

  delete(partition: number): void {
    this.#pending.delete(partition);
  }

  takeAll(): number[] {
    const all = [...this.#pending];
    this.#pending.clear();
    return all;
  }

  /** A partition that prefers this executor, or has no preference, or else one that has waited long enough. */
  take(offer: Offer): number | undefined {
    const own = offer.executor.executorId;
    const first =
      this.#takeFrom(this.#byExecutor.get(own), own, offer) ?? this.#takeFrom(this.#unfiled, undefined, offer);
    if (first !== undefined) return first;
    for (const [executorId, queue] of this.#byExecutor) {
      const partition = executorId === own ? undefined : this.#takeFrom(queue, executorId, offer);
      if (partition !== undefined) return partition;
    }
    return undefined;
  }

  /** Whether a partition that has been waiting since some time should take the offer. */
  accepts(partition: number, since: number, offer: Offer): boolean {
    const preference = this.#preferenceOf(partition);
    return this.#accepts(preference, preferred(preference, offer), since, offer);
  }

  #takeFrom(queue: Queue | undefined, filedUnder: string | undefined, offer: Offer): number | undefined {
    for (let partition; (partition = queue?.first) !== undefined; queue!.drop()) {
      if (!this.#pending.has(partition)) continue;
      const preference = this.#preferenceOf(partition);
      const executors = preferred(preference, offer);
      const isFiledRight = executors.some(({ executorId }) => executorId === filedUnder);
      // A partition in the wrong queue is moved before it may stop waiting, so that those preferring this executor go first.
      const mayLeave = executors.length === 0 || executors.includes(offer.executor);
      if (mayLeave || (isFiledRight && this.#accepts(preference, executors, this.#since, offer))) {
        this.#pending.delete(partition);
        return partition;
      }
      if (isFiledRight) return undefined;
      for (const { executorId } of executors)
        getOrInsert(this.#byExecutor, executorId, () => new Queue()).push(partition);
    }
    return undefined;
  }

  #accepts({ loading }: Preference, executors: readonly ExecutorHandle[], since: number, offer: Offer): boolean {
    if (executors.length === 0 || executors.includes(offer.executor)) return true;
    if (loading || offer.isAhead) return false;
    const isSameHost = executors.some(({ link }) => link.host === offer.executor.link.host);
    const until = since + (isSameHost ? 1 : 2) * this.#waitMs;
    if (offer.now < until) offer.wakeAt(until);
    return offer.now >= until;
  }
}

/** The live executors that a preference stands for. */
function preferred({ locations }: Preference, { executors }: Offer): readonly ExecutorHandle[] {
  if (locations.length === 0) return [];
  return executors.filter(({ executorId, link }) => locations.includes(executorId) || locations.includes(link.host));
}
