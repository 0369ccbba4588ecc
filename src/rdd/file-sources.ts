import { checkValue, either, isLocation, listOf } from '../check/index.ts';
import { checkSourceOptions, loadSource } from '../io/index.ts';
import type { SourceName, TextFileOptions } from '../io/index.ts';
import { inputOf } from '../ports/store.ts';
import type { ClosureMap } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { isPartitionCount } from '../shuffle/partitioner.ts';
import { derive, packFunction } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import { watchSaves } from '../output/history.ts';
import { defaultPartitions } from './sources.ts';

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
  const all = (typeof given === 'number' ? { partitions: given } : given) as TextFileOptions;
  checkSourceOptions(format, all);
  const { onBadRecord = 'fail', ...rest } = all;
  if (rest.partitions !== undefined)
    checkValue(`The partition count of ${method}()`, rest.partitions, isPartitionCount);
  const patterns = [paths].flat();
  const skipBadRecords = onBadRecord !== 'fail';
  // The user's function travels as a closure. The format needs to know only that reading will carry on.
  const options = structuredClone(skipBadRecords ? { ...rest, onBadRecord: 'skip' } : rest);
  const reading = { format, options, skipBadRecords, onCluster: scheduler.backend.cluster !== undefined };
  const closures: ClosureMap =
    typeof onBadRecord === 'function' ? { onBadRecord: packFunction(scheduler, onBadRecord, method) } : {};

  return derive(scheduler, method, [], async (run) => {
    const source = await loadSource(format);
    const isReplaced = watchSaves(scheduler);
    const planning = source.plan(patterns, options, {
      input: inputOf(scheduler.ports),
      defaultPartitions: defaultPartitions(scheduler),
      async probe(probes) {
        const layout = {
          operator: { kind: 'probe' as const, ...reading },
          partitionCount: probes.length,
          splitOf: (at: number) => probes[at],
        };
        return (
          await run.runOnly(derive(scheduler, method, [], () => layout).node, { action: { kind: 'collect' } })
        ).flat();
      },
    });
    const splits = await run.unlessCancelled(planning);
    return {
      operator: { kind: 'files', ...reading },
      closures,
      partitionCount: splits.length,
      splitOf: (partition) =>
        splits[partition]!.map((split) => (isReplaced(split.path) ? { ...split, isReplaced: true } : split)),
    };
  });
}
