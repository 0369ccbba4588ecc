import { checkOptions, checkValue, isBoolean } from '../check/index.ts';
import type { UserFunction } from '../plan/operators/declaration.ts';
import type { Combining, Matching } from '../plan/operators/keyed.ts';
import { isPartitionCount } from '../plan/partitioner.ts';
import type { PartitioningRule } from '../plan/partitioning-rules.ts';
import { directPartitioning } from '../plan/partitioning.ts';
import { chain, checkKeyFunction, type Dataset, derive, packFunction, packValue } from './dataset.ts';
import { partitioningOf } from './partitioning.ts';
import { half, step } from './transformations.ts';
import type { OrderOptions, Partitions, SortOptions } from './types.ts';

// Transformations that bring equal keys together.

const DEFAULT: PartitioningRule = { rule: 'default' };

export function combine(parent: Dataset, method: string, combining: Combining, planning = DEFAULT): Dataset {
  return chain(parent, method, { kind: 'combine', combining, planning });
}

export function combineWith(
  parent: Dataset,
  method: string,
  given: { zero?: unknown; create?: unknown; add?: unknown; merge: unknown },
  partitions: Partitions<never> | undefined,
): Dataset {
  const { scheduler } = parent;
  const pack = (fn: unknown): UserFunction<unknown[]> => packFunction(scheduler, fn, method);
  let combining: Combining;
  if ('zero' in given) {
    const zero = packValue(scheduler, given.zero, `the zero value of ${method}()`);
    combining = { kind: 'aggregate', zero, add: pack(given.add), merge: pack(given.merge) };
  } else if ('create' in given) {
    combining = { kind: 'combine', create: pack(given.create), add: pack(given.add), merge: pack(given.merge) };
  } else combining = { kind: 'reduce', merge: pack(given.merge) };
  return combine(parent, method, combining, partitioningOf(scheduler, method, partitions));
}

export function group(
  parents: readonly Dataset[],
  method: string,
  partitions?: Partitions<never>,
  matching?: Matching,
): Dataset {
  const { scheduler } = parents[0]!;
  const planning = partitioningOf(scheduler, method, partitions) ?? DEFAULT;
  return derive(scheduler, method, { kind: 'group', planning, tuning: matching && { matching } }, parents);
}

/** Moves the pairs as they are. With `ascending`, each partition is sorted. */
export function move(parent: Dataset, method: string, planning = DEFAULT, ascending?: boolean): Dataset {
  return chain(parent, method, {
    kind: 'shuffled',
    sort: ascending === undefined ? undefined : { ascending },
    planning,
  });
}

export function partitionBy(parent: Dataset, partitions: Partitions<never> | undefined): Dataset {
  return move(parent, 'partitionBy', partitioningOf(parent.scheduler, 'partitionBy', partitions));
}

export function sortWithin(
  parent: Dataset,
  partitions: Partitions<never> | undefined,
  options?: OrderOptions,
): Dataset {
  const method = 'repartitionAndSortWithinPartitions';
  checkOptions(`${method}()`, options, { ascending: isBoolean });
  return move(parent, method, partitioningOf(parent.scheduler, method, partitions), options?.ascending ?? true);
}

export function join(
  parents: readonly [Dataset, Dataset],
  method: string,
  partitions: Partitions<never> | undefined,
  { keepLeft = false, keepRight = false } = {},
): Dataset {
  return chain(group(parents, method, partitions, 'product'), method, { kind: 'joinGroups', keepLeft, keepRight });
}

export function repartition(parent: Dataset, partitionCount: number, method = 'repartition'): Dataset {
  checkValue(`The partition count of ${method}()`, partitionCount, isPartitionCount);
  const dealt = chain(parent, method, { kind: 'roundRobin', partitionCount });
  return half(move(dealt, method, directPartitioning(partitionCount)), 'values', method);
}

/**
 * The same partitions, in an order that every job will find again. The scheduler does not count on the order of what
 * follows a shuffle, so that is written once more, to a shuffle that leaves each record where it is.
 */
export function withFixedOrder(parent: Dataset, method: string): Dataset {
  const keyed = chain(parent, method, { kind: 'keyByPartition' });
  return half(move(keyed, method, { rule: 'fixedOrder' }), 'values', method);
}

export function sortByKey(parent: Dataset, options: SortOptions = {}, method = 'sortByKey'): Dataset {
  checkOptions(`${method}()`, options, { ascending: isBoolean, partitions: isPartitionCount });
  const { ascending = true, partitions } = options;
  return move(parent, method, { rule: 'sampledRanges', ascending, partitionCount: partitions }, ascending);
}

export function sortBy(parent: Dataset, key: unknown, options?: SortOptions): Dataset {
  checkKeyFunction(key, 'sortBy');
  return half(sortByKey(step(parent, 'keyBy', key, 'sortBy'), options, 'sortBy'), 'values', 'sortBy');
}
