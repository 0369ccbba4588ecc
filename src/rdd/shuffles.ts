import { checkOptions, checkValue, either, isBoolean } from '../check/index.ts';
import type { Check } from '../check/index.ts';
import { keysEqual, sortedOrder } from '../codec/index.ts';
import type { Combining, KeyedInput } from '../protocol/plan.ts';
import type { ActionRun } from '../scheduler/action-run.ts';
import { isSamePartitioning } from '../scheduler/plan.ts';
import type { Layout, ParcelMap, Partitioning, PlanNode, Shuffle } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { HashPartitioner, isPartitionCount } from '../shuffle/partitioner.ts';
import type { Partitioner } from '../shuffle/partitioner.ts';
import { callSite, derive, narrow, packValue } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import { half } from './transformations.ts';
import type { Partitions, SortOptions } from './types.ts';

// Transformations that bring equal keys together.

const isPartitioner: Check = {
  expected: 'a partitioner, with numPartitions and getPartition(key)',
  test(value) {
    const partitioner = value as Partial<Partitioner> | null | undefined;
    return isPartitionCount.test(partitioner?.numPartitions) && typeof partitioner!.getPartition === 'function';
  },
};

const byHash = (partitionCount: number): Partitioning => ({ partitionCount, routing: { kind: 'hash' } });

/** What the user asked for, if anything. */
export function partitioningOf(
  scheduler: Scheduler,
  method: string,
  partitions: Partitions<never> | undefined,
): Partitioning | undefined {
  if (partitions === undefined) return undefined;
  checkValue(`The partitions of ${method}()`, partitions, either(isPartitionCount, isPartitioner));
  if (typeof partitions === 'number') return byHash(partitions);
  const partitioner = partitions as Partitioner;
  if (partitioner.getPartition === HashPartitioner.prototype.getPartition) return byHash(partitioner.numPartitions);
  const parcels = { partitioner: packValue(scheduler, partitioner, `the partitioner passed to ${method}()`) };
  return { partitionCount: partitioner.numPartitions, routing: { kind: 'custom' }, parcels, partitioner };
}

/** As in Spark: an input's own partitioning, unless it has less than a tenth of the partitions of the largest input. */
function defaultPartitioning(parents: readonly PlanNode[]): Partitioning {
  const most = Math.max(1, ...parents.map(({ layout }) => layout.partitionCount));
  const [largest] = parents
    .flatMap(({ layout }) => layout.partitioning ?? [])
    .sort((a, b) => b.partitionCount - a.partitionCount);
  return largest && largest.partitionCount * 10 > most ? largest : byHash(most);
}

interface Keyed {
  readonly method: string;
  /** Without it, the default for the inputs. */
  readonly partitioning?: Partitioning | ((run: ActionRun) => Promise<Partitioning>);
  readonly combining?: Combining;
  readonly parcels?: ParcelMap;
  operator(inputs: KeyedInput[]): Layout['operator'];
}

/** Shuffles each input, unless it is partitioned as wanted already. */
export function byKey(
  inputs: readonly Dataset[],
  { method, partitioning: wanted, combining, parcels, operator }: Keyed,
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
      shuffles.push({ shuffleId, parent, partitioning, method, callSite: site, combining, parcels });
      return { shuffleId };
    });
    return {
      operator: operator(keyedInputs),
      parcels,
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
  parcels: ParcelMap,
  partitions?: Partitions<never>,
): Dataset {
  const partitioning = partitioningOf(parent.scheduler, method, partitions);
  return byKey([parent], {
    method,
    partitioning,
    combining,
    parcels,
    operator: ([input]) => ({ kind: 'combine', input: input!, method, combining }),
  });
}

export function group(parents: readonly Dataset[], method: string, partitions?: Partitions<never>): Dataset {
  const partitioning = partitioningOf(parents[0]!.scheduler, method, partitions);
  return byKey(parents, { method, partitioning, operator: (inputs) => ({ kind: 'group', inputs, method }) });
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
  const partitioning: Partitioning = { partitionCount, routing: { kind: 'direct' } };
  return half(
    byKey([dealt], { method, partitioning, operator: ([input]) => ({ kind: 'shuffled', input: input!, method }) }),
    'values',
    method,
  );
}

const SAMPLES_PER_PARTITION = 100;
const MAX_SAMPLES = 1_000_000;

/** Ranges of about equal size, from a job that samples the keys. Where there are few keys, the last ranges are empty. */
export async function rangePartitioning(
  { scheduler, node }: Dataset,
  run: ActionRun,
  partitionCount: number,
  ascending: boolean,
  method: string,
): Promise<Partitioning> {
  const count = Math.ceil(
    Math.min(SAMPLES_PER_PARTITION * partitionCount, MAX_SAMPLES) / Math.max(1, node.layout.partitionCount),
  );
  const samples =
    partitionCount === 1 ? [] : await run.runOnly(node, { action: { kind: 'sampleKeys', count, method } });
  const keys = samples.flatMap((sample) => sample.slice(1));
  const weights = samples.flatMap(([seen, ...sampled]) => sampled.map(() => (seen as number) / sampled.length));
  const share = weights.reduce((sum, weight) => sum + weight, 0) / partitionCount;
  const bounds: unknown[] = [];
  let passed = 0;
  for (const index of sortedOrder(keys, true)) {
    passed += weights[index]!;
    const isNew = bounds.length === 0 || !keysEqual(bounds.at(-1), keys[index]);
    if (isNew && bounds.length < partitionCount - 1 && passed >= share * (bounds.length + 1)) bounds.push(keys[index]);
  }
  return {
    partitionCount,
    routing: { kind: 'range', ascending },
    parcels: { bounds: packValue(scheduler, bounds, `the keys of ${method}()`) },
  };
}

export function sortByKey(parent: Dataset, options: SortOptions = {}, method = 'sortByKey'): Dataset {
  checkOptions(`${method}()`, options, { ascending: isBoolean, partitions: isPartitionCount });
  const { ascending = true, partitions } = options;
  return byKey([parent], {
    method,
    partitioning: (run) =>
      rangePartitioning(parent, run, partitions ?? Math.max(1, parent.node.layout.partitionCount), ascending, method),
    operator: ([input]) => ({ kind: 'shuffled', input: input!, method, sort: ascending ? 'ascending' : 'descending' }),
  });
}
