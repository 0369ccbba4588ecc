import { isDeepStrictEqual } from 'node:util';
import { checkOptions, isBoolean, isFunction, isString } from '../../check/index.ts';
import { TRAVEL, type SerializedClosure } from '../../closure/executor-side.ts';
import { cloneRecord } from '../../codec/index.ts';
import { addNumbers, fold, type AccumulatorRecipe } from '../../executor/accumulators.ts';
import type { Blob } from './shipper.ts';

/** A value that is sent to each executor once and shared by its attempts, which must not change it. */
export interface Broadcast<T> {
  readonly value: T;
  /** Frees it everywhere. Jobs that need it afterwards fail. Without this, it is freed once it is unreachable. */
  destroy(): void;
}

interface Contents<T> {
  readonly value: T;
  readonly closure: SerializedClosure;
  /** The closure's bytes and its parts. Executors use those up, so they go under ids that nothing else has. */
  readonly blobs: readonly Blob[];
}

export class BroadcastHandle<T> implements Broadcast<T> {
  readonly id: string;
  #held: Contents<T> | undefined;
  readonly #recall: (blobId: string) => void;

  constructor(id: string, value: T, closure: SerializedClosure, recall: (blobId: string) => void) {
    this.id = id;
    const parts = closure.parts.map((part) => ({ id: `${id}/${part.id}`, bytes: part.bytes }));
    this.#held = { value, closure, blobs: [...parts, { id, bytes: closure.bytes }] };
    this.#recall = recall;
  }

  get value(): T {
    return this.contents.value;
  }

  get contents(): Contents<T> {
    if (!this.#held)
      throw new Error(`Broadcast ${this.id} has been destroyed. Destroy it only after the last job that uses it.`);
    return this.#held;
  }

  destroy(): void {
    for (const { id } of this.#held?.blobs ?? []) this.#recall(id);
    this.#held = undefined;
  }

  [TRAVEL](): { kind: string; data: string } {
    return { kind: 'broadcast', data: this.id };
  }
}

/** A total that tasks add to and the driver reads. Each partition counts once, however often it is computed. */
export interface Accumulator<Total, Value = Total> {
  readonly id: string;
  readonly name: string | undefined;
  /** Readable on the driver only. A job's updates are all in by the time that its promise resolves. */
  readonly value: Total;
  add(value: Value): void;
}

export interface AccumulatorOptions<Total, Value = Total> {
  /** Gives the new total, and may change the old one to make it. By default, `+` on numbers or bigints. */
  readonly add?: (total: Total, value: Value) => Total;
  /** Joins two totals, in no fixed order. By default `add`, which will do only if values are of the total's type. */
  readonly merge?: (total: Total, other: Total) => Total;
  readonly name?: string;
  /** Counts every attempt, also those that fail or repeat another. Default false. */
  readonly countFailedValues?: boolean;
}

type Fold = (total: unknown, value: unknown) => unknown;

export class AccumulatorHandle implements Accumulator<unknown> {
  readonly id: string;
  readonly name: string | undefined;
  readonly recipe: AccumulatorRecipe;
  readonly #merge: Fold;
  #total: unknown;

  constructor(id: string, zero: unknown, options: AccumulatorOptions<unknown> = {}) {
    checkOptions('accumulator()', options, {
      add: isFunction,
      merge: isFunction,
      name: isString,
      countFailedValues: isBoolean,
    });
    const isNumeric = typeof zero === 'number' || typeof zero === 'bigint';
    const add = options.add ?? options.merge;
    if (!add && !isNumeric)
      throw new TypeError("accumulator() needs the option 'add' unless its zero is a number or a bigint.");
    if (add && !options.merge && !addsOwnKind(add, zero)) {
      throw new TypeError(
        "accumulator() needs the option 'merge', because adding its zero to itself with 'add' does not give its zero.",
      );
    }
    this.id = id;
    this.name = options.name;
    // A sum may start anywhere, and its start must count once rather than once for each task.
    const taskZero = add ? cloneRecord(zero) : typeof zero === 'bigint' ? 0n : 0;
    this.recipe = { id, zero: taskZero, add, countFailedValues: options.countFailedValues ?? false };
    this.#merge = options.merge ?? add ?? addNumbers;
    this.#total = cloneRecord(zero);
  }

  get value(): unknown {
    return this.#total;
  }

  add(value: unknown): void {
    this.#total = fold(this.recipe.add ?? addNumbers, this.#total, value);
  }

  merge(other: unknown): void {
    this.#total = fold(this.#merge, this.#total, other);
  }

  [TRAVEL](): { kind: string; data: AccumulatorRecipe } {
    return { kind: 'accumulator', data: this.recipe };
  }
}

/** Whether adding the zero to itself changes nothing. An `add` that appends would nest each task's total instead. */
function addsOwnKind(add: Fold, zero: unknown): boolean {
  try {
    return isDeepStrictEqual(add(cloneRecord(zero), cloneRecord(zero)), zero);
  } catch {
    return false;
  }
}
