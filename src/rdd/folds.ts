import { checkValue, isFunction, isIntegerBetween } from '../check/index.ts';
import { cloneRecord } from '../codec/index.ts';
import { isThenable, refusePromise } from '../pipeline/misuse.ts';
import type { Folding } from '../plan/operators/partitions.ts';
import { oneJob, refuseEmpty } from './actions.ts';
import { chain, type Dataset, packFunction, packValue } from './dataset.ts';
import { move } from './shuffles.ts';
import { half } from './transformations.ts';
import type { ActionOptions } from './types.ts';

/** A deeper tree is of no use: at this depth each level merges only two, even with the most partitions allowed. */
const MAX_DEPTH = 20;

/** Brings the totals of neighbouring partitions together, in order, unless there are too few for that to pay. */
function gather(parent: Dataset, method: string, folding: Folding, levelsLeft: number): Dataset {
  const totals = chain(parent, method, { kind: 'partial', ...folding });
  return half(move(totals, method, { rule: 'tree', levelsLeft }, true), 'values', method);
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
  let folding: Folding = {
    zero: 'zero' in given ? packValue(scheduler, given.zero, `the zero value of ${method}()`) : undefined,
    fn: packFunction(scheduler, given.add, method),
  };
  checkValue(`The merging function of ${method}()`, given.merge, isFunction);
  const merge = given.merge as (a: unknown, b: unknown) => unknown;
  const start = folding.zero ? [cloneRecord(given.zero)] : [];

  for (let levelsLeft = depth; levelsLeft > 1; levelsLeft--) {
    dataset = gather(dataset, method, folding, levelsLeft);
    if (levelsLeft === depth) folding = { fn: packFunction(scheduler, merge, method) };
  }
  return oneJob(dataset, method, options, { action: { kind: 'fold', method, ...folding } }, (totals) => {
    if (start.length + totals.length === 0) refuseEmpty(method);
    return [...start, ...totals].reduce((a, b) => {
      const merged = merge(a, b);
      return isThenable(merged) ? refusePromise(merged, method) : merged;
    });
  });
}
