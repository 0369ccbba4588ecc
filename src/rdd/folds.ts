import { checkValue, isFunction, isIntegerBetween } from '../check/index.ts';
import { cloneRecord } from '../codec/index.ts';
import { isThenable, refusePromise } from '../pipeline/misuse.ts';
import type { Folding } from '../protocol/plan.ts';
import type { ClosureMap, Partitioning } from '../scheduler/plan.ts';
import { RangePartitioner } from '../shuffle/range-partitioner.ts';
import { oneJob, refuseEmpty } from './actions.ts';
import { derive, following, packFunction, packValue } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import { asPlaced, byRange } from './partitioning.ts';
import { move } from './shuffles.ts';
import { half } from './transformations.ts';
import type { ActionOptions } from './types.ts';

/** With the most partitions that an RDD can have, each level of so deep a tree merges two. */
const MAX_DEPTH = 20;

/** Brings the totals of neighbouring partitions together, in order, unless there are too few for that to pay. */
function gather(parent: Dataset, folding: Folding, closures: ClosureMap, levelsLeft: number): Dataset {
  const { scheduler } = parent;
  const { method } = folding;
  const totals = derive(scheduler, method, [parent], () => ({
    ...following(parent),
    operator: { kind: 'partial', ...folding },
    closures,
    partitioning: asPlaced(parent.node.layout.partitionCount),
  }));
  const partitioning = (): Partitioning => {
    const count = totals.node.layout.partitionCount;
    const width = Math.max(2, Math.ceil(count ** (1 / levelsLeft)));
    const fewer = Math.ceil(count / width);
    if (count <= width + fewer) return totals.node.layout.partitioning!;
    const bounds = Array.from({ length: fewer - 1 }, (_, index) => (index + 1) * width - 1);
    return byRange(scheduler, method, new RangePartitioner(bounds));
  };
  return half(move(totals, method, partitioning, true), 'values', method);
}

/** `reduce`, `aggregate` and their kin. At depth 1, the driver does all the merging. */
export async function fold(
  dataset: Dataset,
  method: string,
  given: { zero?: unknown; add: unknown; merge: unknown },
  depth = 2,
  options?: ActionOptions,
): Promise<unknown> {
  const { scheduler } = dataset;
  checkValue(`The depth passed to ${method}()`, depth, isIntegerBetween(1, MAX_DEPTH));
  let folding: Folding = { hasZero: 'zero' in given, method };
  let closures: ClosureMap = {
    ...(folding.hasZero && { zero: packValue(scheduler, given.zero, `the zero value of ${method}()`) }),
    fn: packFunction(scheduler, given.add, method),
  };
  checkValue(`The merging function of ${method}()`, given.merge, isFunction);
  const merge = given.merge as (a: unknown, b: unknown) => unknown;
  const start = folding.hasZero ? [cloneRecord(given.zero)] : [];

  for (let levelsLeft = depth; levelsLeft > 1; levelsLeft--) {
    dataset = gather(dataset, folding, closures, levelsLeft);
    if (levelsLeft === depth)
      [folding, closures] = [{ hasZero: false, method }, { fn: packFunction(scheduler, merge, method) }];
  }
  return oneJob(dataset, method, options, { action: { kind: 'fold', ...folding }, closures }, (totals) => {
    if (start.length + totals.length === 0) refuseEmpty(method);
    return [...start, ...totals].reduce((a, b) => {
      const merged = merge(a, b);
      return isThenable(merged) ? refusePromise(merged, method) : merged;
    });
  });
}
