import { checkValue, either } from '../check/index.ts';
import type { Check } from '../check/index.ts';
import { keysEqual, sortedOrder } from '../codec/index.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { Partitioning, PlanNode } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { HashPartitioner, isPartitionCount } from '../shuffle/partitioner.ts';
import type { Partitioner } from '../shuffle/partitioner.ts';
import { RangePartitioner } from '../shuffle/range-partitioner.ts';
import { packValue } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import type { Partitions } from './types.ts';

// How a shuffle comes to know where each key goes.

const isPartitioner: Check = {
  expected: 'a partitioner, with numPartitions and getPartition(key)',
  test(value) {
    const partitioner = value as Partial<Partitioner> | null | undefined;
    return isPartitionCount.test(partitioner?.numPartitions) && typeof partitioner!.getPartition === 'function';
  },
};

export const byHash = (partitionCount: number): Partitioning => ({
  partitionCount: Math.max(1, partitionCount),
  routing: { kind: 'hash' },
});

export function byRange(scheduler: Scheduler, method: string, partitioner: RangePartitioner): Partitioning {
  const { numPartitions, ascending, bounds } = partitioner;
  const closures = { bounds: packValue(scheduler, bounds, `the keys of ${method}()`) };
  return { partitionCount: numPartitions, routing: { kind: 'range', ascending }, closures, partitioner };
}

/** Equal to no other. It is for a step of the engine's own, which says where keys are without a partitioner. */
export const asPlaced = (partitionCount: number): Partitioning => ({ partitionCount, routing: { kind: 'direct' } });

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
  if (partitioner.getPartition === RangePartitioner.prototype.getPartition)
    return byRange(scheduler, method, partitioner as RangePartitioner);
  const closures = { partitioner: packValue(scheduler, partitioner, `the partitioner passed to ${method}()`) };
  return { partitionCount: partitioner.numPartitions, routing: { kind: 'custom' }, closures, partitioner };
}

export function partitionerOf({ layout: { partitioning } }: PlanNode): Partitioner | undefined {
  if (partitioning?.routing.kind === 'hash') return new HashPartitioner(partitioning.partitionCount);
  return partitioning?.partitioner;
}

export const mostPartitionsOf = (nodes: readonly PlanNode[]): number =>
  Math.max(1, ...nodes.map(({ layout }) => layout.partitionCount));

/** As in Spark: an input's own partitioning, unless it has less than a tenth of the partitions of the largest input. */
export function defaultPartitioning(parents: readonly PlanNode[]): Partitioning {
  const most = mostPartitionsOf(parents);
  const [largest] = parents
    .flatMap(({ layout }) => layout.partitioning ?? [])
    .sort((a, b) => b.partitionCount - a.partitionCount);
  return largest && largest.partitionCount * 10 > most ? largest : byHash(most);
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
  return byRange(scheduler, method, new RangePartitioner(bounds, { ascending, numPartitions: partitionCount }));
}
