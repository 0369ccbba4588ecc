import { cloneRecord, packData } from '../codec/index.ts';
import { isThenable, refusePromise } from '../pipeline/misuse.ts';
import type { ScopeUpdates } from '../protocol/messages.ts';
import { BODY_SCOPE } from '../protocol/plan.ts';

/** What an accumulator sends to the executors. */
export interface AccumulatorRecipe {
  readonly id: string;
  readonly zero: unknown;
  /** The user's function, if any. */
  readonly add: ((total: unknown, value: unknown) => unknown) | undefined;
  readonly countFailedValues: boolean;
}

/** Adds numbers and bigints. Anything else would give a string or NaN, so it is refused. */
export function addNumbers(total: unknown, value: unknown): unknown {
  if (typeof value !== typeof total) {
    throw new TypeError(
      `This accumulator adds values of type ${typeof total}, not ${typeof value}. Give it an 'add' function.`,
    );
  }
  return (total as number) + (value as number);
}

/** Calls an accumulator's `add` or `merge`. One that only changes the total, and returns nothing, would lose it. */
export function fold(by: (total: unknown, value: unknown) => unknown, total: unknown, value: unknown): unknown {
  const next = by(total, value);
  if (isThenable(next)) refusePromise(next, 'accumulator');
  if (next === undefined && total !== undefined) {
    throw new TypeError("An accumulator's 'add' or 'merge' function returned nothing. It must return the new total.");
  }
  return next;
}

export interface Tally {
  readonly recipe: AccumulatorRecipe;
  total: unknown;
}

/** The updates made while computing one partition of one RDD, or by the task's own body. */
export class Scope {
  readonly key: string;
  readonly accumulators: AttemptAccumulators;
  readonly tallies = new Map<string, Tally>();
  complete = false;

  constructor(accumulators: AttemptAccumulators, key: string) {
    this.accumulators = accumulators;
    this.key = key;
  }

  readonly finish = (): void => {
    this.complete = true;
  };

  tally(recipe: AccumulatorRecipe): Tally {
    const tally = this.tallies.get(recipe.id) ?? { recipe, total: cloneRecord(recipe.zero) };
    this.tallies.set(recipe.id, tally);
    this.accumulators.isUsed = true;
    return tally;
  }

  pack(which: (recipe: AccumulatorRecipe) => boolean): ScopeUpdates[] {
    const values = [...this.tallies.values()]
      .filter(({ recipe }) => which(recipe))
      .map(({ recipe, total }) => [recipe.id, packData(total)] as const);
    return values.length > 0 ? [{ scope: this.key, complete: this.complete, values }] : [];
  }
}

/**
 * One attempt's accumulator updates. Each function is rebuilt with accumulators bound to its own RDD and partition, so
 * that the driver can count every partition once even though a fused loop runs them all together.
 */
export class AttemptAccumulators {
  readonly #entries: (Scope | readonly ScopeUpdates[])[] = [];
  readonly body = this.open(BODY_SCOPE);
  closed = false;
  /** Until it has an update, packing need not go through its scopes, of which there may be thousands. */
  isUsed = false;

  open(key: string): Scope {
    const scope = new Scope(this, key);
    this.#entries.push(scope);
    return scope;
  }

  replay(updates: readonly ScopeUpdates[]): void {
    this.isUsed ||= updates.length > 0;
    this.#entries.push(updates.map((update) => ({ ...update, replayed: true })));
  }

  /**
   * Gives a function that packs the partitions completed from now on, to keep with the cached block that `key` names.
   * They end with the block's own scope, by which the driver knows when it has counted them all.
   */
  watch(key: string): () => ScopeUpdates[] {
    const from = this.#entries.length;
    return () => {
      const updates = this.#pack(from, (recipe) => !recipe.countFailedValues).filter(({ complete }) => complete);
      if (updates.length === 0) return updates;
      const own = { scope: key, complete: true, values: [] };
      this.#entries.push([own]);
      return [...updates, own];
    };
  }

  report(succeeded: boolean): ScopeUpdates[] {
    const updates = this.#pack(0, (recipe) => succeeded || recipe.countFailedValues);
    return succeeded ? updates : updates.filter(({ replayed }) => !replayed);
  }

  #pack(from: number, which: (recipe: AccumulatorRecipe) => boolean): ScopeUpdates[] {
    if (!this.isUsed) return [];
    return this.#entries.slice(from).flatMap((entry) => (entry instanceof Scope ? entry.pack(which) : entry));
  }
}
