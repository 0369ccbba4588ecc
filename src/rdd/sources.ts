import { checkOptions, checkValue, isFiniteNumber } from '../check/index.ts';
import { encodeBatch, estimateBatchSize } from '../codec/index.ts';
import { recordsAsYielded } from '../pipeline/reuse-guard.ts';
import { sliceOf } from '../plan/layout.ts';
import { isPartitionCount } from '../plan/partitioner.ts';
import { usableCores } from '../ports/machine.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { type Dataset, derive } from './dataset.ts';
import type { FromAsyncOptions } from './types.ts';

/** Records that are encoded before a cluster's size is known are cut into this many pieces, to be dealt out later. */
const PIECES = 1024;

/** One for each slot. A cluster that has no workers yet is taken to be as large as this machine. */
export function defaultPartitions({ settings, backend, pool }: Scheduler): number {
  const executors = backend.cluster ? pool.places || Math.min(settings.executors, usableCores()) : settings.executors;
  return executors * settings.slots;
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
  const pieceCount = given ?? Math.min(all.length, PIECES);
  const { batchBytes, maxBatchRecords } = scheduler.settings;
  const batchLength = Math.max(
    1,
    Math.min(maxBatchRecords, Math.floor((batchBytes * all.length) / (estimateBatchSize(all) || 1))),
  );
  const pieces = Array.from({ length: pieceCount }, (_, piece) => {
    const [start, end] = sliceOf(all.length, pieceCount, piece);
    const batches: Uint8Array[] = [];
    for (let at = start; at < end; at += batchLength)
      batches.push(encodeBatch(all.slice(at, Math.min(end, at + batchLength))));
    return batches;
  });
  return derive(scheduler, 'parallelize', { kind: 'parallelize', planning: { pieces, partitionCount: given } });
}

export function fromAsync(scheduler: Scheduler, source: AsyncIterable<unknown>, options?: FromAsyncOptions): Dataset {
  checkValue('The source passed to fromAsync()', source, {
    expected: 'an async iterable, such as a stream or what an async generator returns (parallelize() takes arrays)',
    test: (value) => typeof value === 'object' && value !== null && Symbol.asyncIterator in value,
  });
  checkOptions('fromAsync()', options, { partitions: isPartitionCount });
  const planning = { partitionCount: options?.partitions };
  const tuning = { spoolId: scheduler.spools.open(source, planning) };
  return derive(scheduler, 'fromAsync', { kind: 'fromAsync', tuning, planning });
}

export const emptyRDD = (scheduler: Scheduler): Dataset =>
  derive(scheduler, 'emptyRDD', { kind: 'parallelize', planning: { pieces: [], partitionCount: 0 } });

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
  return derive(scheduler, 'range', { kind: 'range', start, step, planning: { length, partitionCount: given } });
}
