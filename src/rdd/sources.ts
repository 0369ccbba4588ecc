import { checkValue, isFiniteNumber } from '../check/index.ts';
import { encodeBatch, estimateBatchSize } from '../codec/index.ts';
import { usableCores } from '../ports/machine.ts';
import { recordsAsYielded } from '../pipeline/reuse-guard.ts';
import type { Layout } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { isPartitionCount } from '../shuffle/partitioner.ts';
import { derive } from './dataset.ts';
import type { Dataset } from './dataset.ts';

/** Records that are encoded before a cluster's size is known are cut into this many pieces, to be dealt out later. */
const PIECES = 1024;

/** One for each slot. A cluster that has no workers yet is taken to be as large as this machine. */
export function defaultPartitions({ settings, backend, pool }: Scheduler): number {
  const executors = backend.cluster ? pool.places || Math.min(settings.executors, usableCores()) : settings.executors;
  return executors * settings.slots;
}

/** Where a partition starts and ends, when `length` records are cut evenly. */
export function sliceOf(length: number, partitionCount: number, partition: number): [start: number, end: number] {
  const boundary = (index: number): number => Number((BigInt(index) * BigInt(length)) / BigInt(partitionCount));
  return [boundary(partition), boundary(partition + 1)];
}

/** The records are encoded at once, so later changes to them do not reach the RDD. */
export function parallelize(
  scheduler: Scheduler,
  records: Iterable<unknown>,
  given = scheduler.backend.cluster ? undefined : defaultPartitions(scheduler),
): Dataset {
  checkValue('The records passed to parallelize()', records, {
    expected: 'an array or another iterable, other than a string',
    test: (value) => typeof value === 'object' && value !== null && Symbol.iterator in value,
  });
  if (given !== undefined) checkValue('The partition count of parallelize()', given, isPartitionCount);
  const all = recordsAsYielded(records);
  const partitionCount = given ?? Math.min(all.length, PIECES);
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
  if (given !== undefined) return fromSplits(scheduler, 'parallelize', splits);
  return derive(scheduler, 'parallelize', [], () => {
    const length = defaultPartitions(scheduler);
    return layoutOf(Array.from({ length }, (_, at) => splits.slice(...sliceOf(splits.length, length, at)).flat()));
  });
}

export function fromSplits(scheduler: Scheduler, method: string, splits: readonly Uint8Array[][]): Dataset {
  return derive(scheduler, method, [], () => layoutOf(splits));
}

function layoutOf(splits: readonly Uint8Array[][]): Layout {
  return { operator: { kind: 'parallelize' }, partitionCount: splits.length, splitOf: (at) => splits[at] };
}

export function range(scheduler: Scheduler, start: number, end: number, step = 1, given?: number): Dataset {
  checkValue('The start of range()', start, isFiniteNumber);
  checkValue('The end of range()', end, isFiniteNumber);
  checkValue('The step of range()', step, {
    expected: 'a finite number other than 0',
    test: (value) => Number.isFinite(value) && value !== 0,
  });
  if (given !== undefined) checkValue('The partition count of range()', given, isPartitionCount);
  let length = Math.max(0, Math.ceil((end - start) / step));
  if (!Number.isSafeInteger(length))
    throw new RangeError(`range(${start}, ${end}, ${step}) has too many numbers to count exactly.`);
  // With a fractional step, rounding can put the last number on the end, which is excluded.
  if (length > 0 && (start + (length - 1) * step - end) * step >= 0) length--;
  return derive(scheduler, 'range', [], () => {
    const partitionCount = given ?? defaultPartitions(scheduler);
    return {
      operator: { kind: 'range', start, step },
      partitionCount,
      splitOf: (partition) => sliceOf(length, partitionCount, partition),
    };
  });
}
