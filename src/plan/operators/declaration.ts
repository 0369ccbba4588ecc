import type { Layout, LayoutContext } from '../layout.ts';
import type { Packed } from '../packed.ts';

/** What the rest of the engine may assume about an operator. Each is false unless it is declared. */
export interface Properties {
  /** No key changes, so the first input's partitioner still holds. */
  readonly keepsPartitioner: boolean;
  /** Which records it gives depends on the order of its input. A user's function is taken not to depend on it. */
  readonly dependsOnOrder: boolean;
  /** A rerun over the same input may give other records. */
  readonly mayVary: boolean;
  /**
   * What it gives for a record depends on that record alone: not on other records, its position or its partition. Unless
   * it is a step, its implementation must report to `OperatorInput.progress`.
   */
  readonly isPerRecord: boolean;
  /** It reads an input through a shuffle, unless that input is partitioned as it needs already. */
  readonly mayShuffle: boolean;
  /** All the tasks of its stage run at once, or none. */
  readonly isBarrier: boolean;
  /** It has threads of its own, so its attempt also takes the slots that are free on its machine. */
  readonly usesMachine: boolean;
}

/**
 * `Parameters` are plain data, with `Packed` fields for the user's functions and values. Those under `planning` serve
 * only to lay the RDD out, and are not sent to executors. Those under `tuning` change how fast records are made, but
 * not which, and so are no part of a fingerprint. `Split` is what the layout sends with each task.
 */
export interface Declaration<Parameters, Split> {
  properties(parameters: Parameters): Partial<Properties>;
  /** Without it, each partition is computed from the same partition of the one input. */
  layOut?(parameters: Parameters, context: LayoutContext): Layout<Split> | Promise<Layout<Split>>;
}

export function operator<Parameters = object, Split = undefined>(
  properties: Partial<Properties> | Declaration<Parameters, Split>['properties'] = {},
  layOut?: Declaration<Parameters, Split>['layOut'],
): Declaration<Parameters, Split> {
  return { properties: typeof properties === 'function' ? properties : () => properties, layOut };
}

/** A function of the user's that takes these arguments. What it returns is checked where it is used. */
export type UserFunction<Arguments extends unknown[] = [record: unknown]> = Packed<(...args: Arguments) => unknown>;
