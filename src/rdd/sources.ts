import { checkValue, isFiniteNumber } from '../check/index.ts';
import { encodeBatch, estimateBatchSize } from '../codec/index.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { isPartitionCount } from '../shuffle/partitioner.ts';
import { derive } from './dataset.ts';
import type { Dataset } from './dataset.ts';

export const defaultPartitions = ({ settings }: Scheduler): number => settings.executors * settings.slots;

/** Where a partition starts and ends, when `length` records are cut evenly. */
export function sliceOf(length: number, partitionCount: number, partition: number): [start: number, end: number] {
  const boundary = (index: number): number => Number((BigInt(index) * BigInt(length)) / BigInt(partitionCount));
  return [boundary(partition), boundary(partition + 1)];
}

/** The records are encoded at once, so later changes to them do not reach the RDD. */
export function parallelize(
  scheduler: Scheduler,
  records: Iterable<unknown>,
  partitionCount = defaultPartitions(scheduler),
): Dataset {
  checkValue('The records passed to parallelize()', records, {
    expected: 'an array or another iterable, other than a string',
    test: (value) => typeof value === 'object' && value !== null && Symbol.iterator in value,
  });
  checkValue('The partition count of parallelize()', partitionCount, isPartitionCount);
  const all = [...records];
  const { batchBytes, maxBatchRecords } = scheduler.settings;
  const batchLength = Math.max(
    1,
    Math.min(maxBatchRecords, Math.floor((batchBytes * all.length) / (estimateBatchSize(all) || 1))),
  );
  const splits: Uint8Array[][] = [];
  for (let partition = 0; partition < partitionCount; partition++) {
    const [start, end] = sliceOf(all.length, partitionCount, partition);
    splits.push([]);
    for (let at = start; at < end; at += batchLength)
      splits[partition]!.push(encodeBatch(all.slice(at, Math.min(end, at + batchLength))));
  }
  return fromSplits(scheduler, 'parallelize', splits);
}

export function fromSplits(scheduler: Scheduler, method: string, splits: readonly Uint8Array[][]): Dataset {
  const layout = {
    operator: { kind: 'parallelize' as const },
    partitionCount: splits.length,
    splitOf: (partition: number) => splits[partition],
  };
  return derive(scheduler, method, [], () => layout);
}

export function range(
  scheduler: Scheduler,
  start: number,
  end: number,
  step = 1,
  partitionCount = defaultPartitions(scheduler),
): Dataset {
  checkValue('The start of range()', start, isFiniteNumber);
  checkValue('The end of range()', end, isFiniteNumber);
  checkValue('The step of range()', step, {
    expected: 'a finite number other than 0',
    test: (value) => Number.isFinite(value) && value !== 0,
  });
  checkValue('The partition count of range()', partitionCount, isPartitionCount);
  let length = Math.max(0, Math.ceil((end - start) / step));
  if (!Number.isSafeInteger(length))
    throw new RangeError(`range(${start}, ${end}, ${step}) has too many numbers to count exactly.`);
  // With a fractional step, rounding can put the last number on the end, which is excluded.
  if (length > 0 && (start + (length - 1) * step - end) * step >= 0) length--;
  return derive(scheduler, 'range', [], () => ({
    operator: { kind: 'range', start, step },
    partitionCount,
    splitOf: (partition) => sliceOf(length, partitionCount, partition),
  }));
}
