import { type Check, checkValue, either } from '../check/index.ts';
import { HashPartitioner, isPartitionCount, type Partitioner } from '../plan/partitioner.ts';
import { byHash, byRange, type Partitioning } from '../plan/partitioning.ts';
import { RangePartitioner } from '../plan/range-partitioner.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { packValue } from './dataset.ts';
import type { Partitions } from './types.ts';

const isPartitioner: Check = {
  expected: 'a partitioner, with numPartitions and getPartition(key)',
  test(value) {
    const partitioner = value as Partial<Partitioner> | null | undefined;
    return isPartitionCount.test(partitioner?.numPartitions) && typeof partitioner!.getPartition === 'function';
  },
};

/** What the user asked for, if anything. */
export function partitioningOf(
  scheduler: Scheduler,
  method: string,
  partitions: Partitions<never> | undefined,
): Partitioning | undefined {
  if (partitions === undefined) return undefined;
  checkValue(`The partitions of ${method}()`, partitions, either(isPartitionCount, isPartitioner));
  if (typeof partitions === 'number') return byHash(partitions);
  const original = partitions as Partitioner;
  if (original.getPartition === HashPartitioner.prototype.getPartition) return byHash(original.numPartitions);
  if (original.getPartition === RangePartitioner.prototype.getPartition)
    return byRange(original as RangePartitioner, (keys) => packValue(scheduler, keys, `the keys of ${method}()`));
  const partitioner = packValue(scheduler, original, `the partitioner passed to ${method}()`);
  return { partitionCount: original.numPartitions, routing: { kind: 'custom', partitioner }, original };
}

export function partitionerOf({ layout: { partitioning } }: RddState): Partitioner | undefined {
  if (partitioning?.routing.kind === 'hash') return new HashPartitioner(partitioning.partitionCount);
  return partitioning?.original;
}
