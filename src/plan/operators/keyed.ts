import type { Packed } from '../packed.ts';
import { applyRule, type PartitioningRule } from '../partitioning-rules.ts';
import { isSamePartitioning } from '../partitioning.ts';
import { type Declaration, operator, type UserFunction } from './declaration.ts';
import type { Fold } from './partitions.ts';

/** How a key's values become one. The first combiner is the first value, a copy of `zero`, or what `create` gives. */
export type Combining =
  | { readonly kind: 'reduce'; readonly merge: Fold }
  | { readonly kind: 'aggregate'; readonly zero: Packed; readonly add: Fold; readonly merge: Fold }
  | { readonly kind: 'combine'; readonly create: UserFunction; readonly add: Fold; readonly merge: Fold }
  /** The values are marks, which are added up, or whose bits are joined. */
  | { readonly kind: 'addMarks' | 'joinMarks' };

/**
 * Says that two groups are only matched with each other, so that those of a hot key may come in pieces: each left value
 * with every right value, or with the mere presence of one.
 */
export type Matching = 'product' | 'presence';

const keyed = <Parameters = object>(): Declaration<Parameters & { planning: PartitioningRule }, undefined> =>
  operator({ mayShuffle: true }, async ({ planning }, context) => {
    const partitioning = await applyRule(planning, context);
    const dependencies = context.inputs.map(({ layout }) =>
      isSamePartitioning(layout.partitioning, partitioning) ? 'narrow' : 'shuffle',
    );
    return { partitionCount: partitioning.partitionCount, partitioning, dependencies };
  });

/** Operators that bring equal keys together. */
export const KEYED_OPERATORS = {
  /** Moves the pairs as they are. With `sort`, each partition is sorted by key. */
  shuffled: keyed<{ sort?: { ascending: boolean } }>(),
  /** A shuffle into it combines values on the map side too. */
  combine: keyed<{ combining: Combining }>(),
  /** With one input the groups are arrays of values, and with several they are arrays of such arrays. */
  group: keyed<{ tuning?: { matching: Matching } }>(),
};
