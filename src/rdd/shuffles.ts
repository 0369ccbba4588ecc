import { checkOptions, checkValue, isBoolean } from '../check/index.ts';
import type { Combining, KeyedInput } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { isSamePartitioning } from '../scheduler/plan.ts';
import type { Layout, ClosureMap, Partitioning, PlanNode, Shuffle } from '../scheduler/plan.ts';
import { isPartitionCount } from '../shuffle/partitioner.ts';
import { callSite, checkKeyFunction, derive, following, narrow, packFunction, packValue } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import { asPlaced, defaultPartitioning, partitioningOf, rangePartitioning } from './partitioning.ts';
import { half, step } from './transformations.ts';
import type { OrderOptions, Partitions, SortOptions } from './types.ts';

// Transformations that bring equal keys together.

/** Without one, the default for the inputs. A function is called once the inputs are laid out. */
export type Wanted = Partitioning | ((run: ActionRun) => Partitioning | Promise<Partitioning>) | undefined;

interface Keyed {
  readonly method: string;
  readonly partitioning: Wanted;
  readonly combining?: Combining;
  readonly closures?: ClosureMap;
  operator(inputs: KeyedInput[]): Layout['operator'];
}

/** Shuffles each input, unless it is partitioned as wanted already. */
function byKey(
  inputs: readonly Dataset[],
  { method, partitioning: wanted, combining, closures, operator }: Keyed,
): Dataset {
  const { scheduler } = inputs[0]!;
  const nodes = inputs.map(({ node }) => node);
  const site = callSite();
  const layOut = async (run: ActionRun): Promise<Layout> => {
    const partitioning = typeof wanted === 'function' ? await wanted(run) : (wanted ?? defaultPartitioning(nodes));
    const parents: PlanNode[] = [];
    const shuffles: Shuffle[] = [];
    const keyedInputs = nodes.map((parent): KeyedInput => {
      if (isSamePartitioning(parent.layout.partitioning, partitioning)) return { parent: parents.push(parent) - 1 };
      const shuffleId = scheduler.nextId('shuffle');
      shuffles.push({ shuffleId, parent, partitioning, method, callSite: site, combining, closures });
      return { shuffleId };
    });
    return {
      operator: operator(keyedInputs),
      closures,
      parents,
      shuffles,
      partitioning,
      partitionCount: partitioning.partitionCount,
    };
  };
  return derive(scheduler, method, inputs, layOut, true);
}

export function combine(
  parent: Dataset,
  method: string,
  combining: Combining,
  partitioning: Wanted,
  closures?: ClosureMap,
): Dataset {
  return byKey([parent], {
    method,
    partitioning,
    combining,
    closures,
    operator: ([input]) => ({ kind: 'combine', input: input!, method, combining }),
  });
}

/** Combines with what the user passed, under the names of the closures that `Combining` lists. */
export function combineWith(
  parent: Dataset,
  method: string,
  given: { zero?: unknown; create?: unknown; add?: unknown; merge: unknown },
  partitions: Partitions<never> | undefined,
): Dataset {
  const { scheduler } = parent;
  const closures = Object.entries(given).map(([name, value]) => [
    name,
    name === 'zero'
      ? packValue(scheduler, value, `the zero value of ${method}()`)
      : packFunction(scheduler, value, method),
  ]);
  const combining = 'zero' in given ? 'aggregate' : 'create' in given ? 'combine' : 'reduce';
  return combine(
    parent,
    method,
    combining,
    partitioningOf(scheduler, method, partitions),
    Object.fromEntries(closures),
  );
}

export function groupBy(parents: readonly Dataset[], method: string, partitioning: Wanted): Dataset {
  return byKey(parents, { method, partitioning, operator: (inputs) => ({ kind: 'group', inputs, method }) });
}

export function group(parents: readonly Dataset[], method: string, partitions?: Partitions<never>): Dataset {
  return groupBy(parents, method, partitioningOf(parents[0]!.scheduler, method, partitions));
}

/** Moves the pairs as they are. With `ascending`, each partition is sorted. */
export function move(parent: Dataset, method: string, partitioning: Wanted, ascending?: boolean): Dataset {
  const sort = ascending === undefined ? undefined : ascending ? 'ascending' : 'descending';
  return byKey([parent], {
    method,
    partitioning,
    operator: ([input]) => ({ kind: 'shuffled', input: input!, method, sort }),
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
  return narrow(
    group(parents, method, partitions),
    method,
    { operator: { kind: 'joinGroups', keepLeft, keepRight } },
    true,
  );
}

export function repartition(parent: Dataset, partitionCount: number, method = 'repartition'): Dataset {
  checkValue(`The partition count of ${method}()`, partitionCount, isPartitionCount);
  const dealt = narrow(parent, method, { operator: { kind: 'roundRobin', partitionCount }, orderSensitive: true });
  return half(move(dealt, method, asPlaced(partitionCount)), 'values', method);
}

/**
 * The same partitions, in an order that every job will find again. The scheduler does not count on the order of what
 * follows a shuffle, so that is written once more, to a shuffle that leaves each record where it is.
 */
export function withFixedOrder(parent: Dataset, method: string): Dataset {
  const { scheduler, node } = parent;
  const keyed = derive(scheduler, method, [parent], () => ({
    ...following(parent),
    operator: { kind: 'keyByPartition', method },
    partitioning: node.determinism === 'determinate' ? asPlaced(node.layout.partitionCount) : undefined,
  }));
  const moved = move(keyed, method, () => keyed.node.layout.partitioning ?? asPlaced(keyed.node.layout.partitionCount));
  return derive(scheduler, method, [moved], () => ({
    ...following(moved),
    operator: { kind: 'values', method },
    partitioning: node.layout.partitioning,
  }));
}

export function sortByKey(parent: Dataset, options: SortOptions = {}, method = 'sortByKey'): Dataset {
  checkOptions(`${method}()`, options, { ascending: isBoolean, partitions: isPartitionCount });
  const { ascending = true, partitions } = options;
  const partitioning: Wanted = (run) =>
    rangePartitioning(parent, run, partitions ?? Math.max(1, parent.node.layout.partitionCount), ascending, method);
  return move(parent, method, partitioning, ascending);
}

export function sortBy(parent: Dataset, key: unknown, options?: SortOptions): Dataset {
  checkKeyFunction(key, 'sortBy');
  return half(sortByKey(step(parent, 'keyBy', key, 'sortBy'), options, 'sortBy'), 'values', 'sortBy');
}
