import { countOf } from '../layout.ts';
import { operator } from './declaration.ts';

/** The operators of a join that leaves its large side where it is. No RDD has them: see `rdd/hash-join.ts`. */
export const HASH_JOIN_OPERATORS = {
  /**
   * Joins a partition of one input with the whole of the other, which is on `tableSide`. `gives` says which of the
   * partition's pairs lead to records: an inner join's, an outer join's, or those of `subtractByKey`.
   */
  hashJoin: operator<{ tableSide: number; tablePartitionCount: number; gives: 'matched' | 'all' | 'unmatched' }>(
    {},
    ({ tableSide }, { inputs }) => ({
      partitionCount: countOf(inputs[1 - tableSide]!),
      // Listing the table's partitions for each task would cost the product of the two counts. They need no splits.
      readsOf: (at) => [[1 - tableSide, at]],
    }),
  ),
  /** Gives one number: the share of the room for a table that the partition would take. `maxBytes` limits that room. */
  tableShare: operator<{ maxBytes: number; partitionCount: number }>(),
  /** Gives one `{ sum, magnitude }`. The sum is the same in any order, as long as the magnitude is a safe integer. */
  wholeSum: operator(),
};
