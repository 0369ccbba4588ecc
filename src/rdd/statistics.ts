import { type Check, checkValue, either, isIntegerBetween } from '../check/index.ts';
import { estimateDistinct, mergeMoments, type Moments, noMoments } from '../executor/operators/summaries.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import { act } from './act.ts';
import { refuseEmpty } from './actions.ts';
import type { Dataset } from './dataset.ts';
import { runInAnyOrder } from './hash-join.ts';
import type { ActionOptions, Histogram, Stats } from './types.ts';

const MAX_BUCKETS = 1_000_000;

async function momentsOf(run: ActionRun, node: RddState, method: string): Promise<Moments> {
  const parts = await run.run(node, { action: { kind: 'moments', method } });
  return (parts.flat() as Moments[]).reduce(mergeMoments, noMoments());
}

export function stats({ scheduler, node }: Dataset, method: string, options?: ActionOptions): Promise<Stats> {
  return act(scheduler, method, options, async (run) => {
    const { count, sum, mean, squares, min, max } = await momentsOf(run, node, method);
    const variance = squares / count;
    const sampleVariance = count > 1 ? squares / (count - 1) : NaN;
    // Dividing the sum is exact for whole numbers, but the sum may overflow where the running mean does not.
    const overflowed = !Number.isFinite(sum) && Number.isFinite(mean);
    return {
      count,
      sum,
      mean: overflowed ? mean : sum / count,
      min,
      max,
      variance,
      stdev: Math.sqrt(variance),
      sampleVariance,
      sampleStdev: Math.sqrt(sampleVariance),
    };
  });
}

const isEdges: Check = {
  expected: 'an array of two or more numbers, each larger than the one before',
  test: (value) =>
    Array.isArray(value) &&
    value.length > 1 &&
    [...value].every((edge, index) => typeof edge === 'number' && (index === 0 || edge > value[index - 1])),
};

function evenEdges({ count, min, max }: Moments, buckets: number): number[] {
  if (count === 0) refuseEmpty('histogram');
  if (!Number.isFinite((max - min) * buckets))
    throw new RangeError(
      `even buckets cannot span ${min} to ${max}. Filter out NaN and the infinities, or give the edges.`,
    );
  const length = min === max ? 1 : buckets;
  return [...Array.from({ length }, (_, index) => min + (index * (max - min)) / buckets), max];
}

export async function histogram(
  dataset: Dataset,
  buckets: number | readonly number[],
  options?: ActionOptions,
): Promise<Histogram> {
  checkValue('The buckets of histogram()', buckets, either(isIntegerBetween(1, MAX_BUCKETS), isEdges));
  return act(dataset.scheduler, 'histogram', options, async (run) => {
    const edges =
      typeof buckets === 'number' ? evenEdges(await momentsOf(run, dataset.node, 'histogram'), buckets) : [...buckets];
    const counts = new Array<number>(edges.length - 1).fill(0);
    for (const [part] of await runInAnyOrder(dataset, run, { kind: 'histogram', edges }))
      (part as Float64Array).forEach((count, bucket) => (counts[bucket]! += count));
    return { edges, counts };
  });
}

export async function countApproxDistinct(
  dataset: Dataset,
  relativeError = 0.05,
  options?: ActionOptions,
): Promise<number> {
  checkValue('The relative error of countApproxDistinct()', relativeError, {
    expected: 'a number from 0.001 to 1',
    test: (value) => typeof value === 'number' && value >= 0.001 && value <= 1,
  });
  // A sketch of m registers has a standard error of 1.04 / sqrt(m).
  const indexBits = Math.max(4, Math.ceil(2 * Math.log2(1.04 / relativeError)));
  return act(dataset.scheduler, 'countApproxDistinct', options, async (run) => {
    const sketches = (await runInAnyOrder(dataset, run, { kind: 'sketch', indexBits })).flat();
    const merged = new Uint8Array(2 ** indexBits);
    for (const sketch of sketches as Uint8Array[])
      for (let index = 0; index < merged.length; index++) merged[index] = Math.max(merged[index]!, sketch[index]!);
    return estimateDistinct(merged);
  });
}
