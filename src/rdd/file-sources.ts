import { checkValue, either, isLocation, listOf } from '../check/index.ts';
import { checkSourceOptions, type HiveReadOptions, type SourceName, type TextFileOptions } from '../io/index.ts';
import { isPartitionCount } from '../plan/partitioner.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { type Dataset, derive, packFunction } from './dataset.ts';

/** A file, a folder or a glob, or a list of them. */
export type Paths = string | readonly string[];

/** Files are listed at the first action, and that list stands for the life of the RDD. */
export function fromFiles(
  scheduler: Scheduler,
  method: string,
  format: SourceName,
  paths: Paths,
  given: number | object = {},
): Dataset {
  checkValue(`The path passed to ${method}()`, paths, either(isLocation, listOf(isLocation)));
  const all = (typeof given === 'number' ? { partitions: given } : given) as TextFileOptions & HiveReadOptions;
  checkSourceOptions(format, all);
  const { onBadRecord = 'fail', hivePartitioning, ...rest } = all;
  if (rest.partitions !== undefined)
    checkValue(`The partition count of ${method}()`, rest.partitions, isPartitionCount);
  const skipBadRecords = onBadRecord !== 'fail';
  // Options are plain data. A format needs to know only that reading carries on, and that folders are columns.
  const options = structuredClone(rest);
  if (skipBadRecords) Object.assign(options, { onBadRecord: 'skip' });
  if (hivePartitioning) Object.assign(options, { hivePartitioning: true });
  const pickFolder = typeof hivePartitioning === 'function' ? hivePartitioning : undefined;
  return derive(scheduler, method, {
    kind: 'files',
    reading: { format, options, skipBadRecords },
    onBadRecord: typeof onBadRecord === 'function' ? packFunction(scheduler, onBadRecord, method) : undefined,
    planning: { patterns: [paths].flat(), pickFolder },
  });
}
