import { type Check, checkValue, isBoolean, isCount, isFiniteNumber, isObject, listOf, show } from '../check/index.ts';
import { hashKey } from '../codec/index.ts';
import { type Random, seededRandom } from '../executor/operators/random.ts';
import { ResultDecoder } from '../scheduler/data/result-decoder.ts';
import { act } from './act.ts';
import { chain, type Dataset, packValue } from './dataset.ts';
import { withFixedOrder } from './shuffles.ts';
import type { ActionOptions } from './types.ts';

/** A kill cannot interrupt the draws for one record, so their number has a limit. */
const MAX_FRACTION = 1_000_000;
const MAX_SAMPLE = 10_000_000;
/** The heap that the driver's tables of positions take for each record of a sample. */
const BYTES_PER_DRAW = 136;

const isBetween = (least: number, most: number): Check => ({
  expected: `a number from ${least} to ${most}`,
  test: (value) => typeof value === 'number' && value >= least && value <= most,
});

/** Chosen on the driver, so that every attempt at a partition draws the same numbers. */
function seedOf({ scheduler }: Dataset, method: string, seed: number | undefined): number {
  if (seed === undefined) return scheduler.ports.chance.random();
  checkValue(`The seed of ${method}()`, seed, isFiniteNumber);
  return seed;
}

function checkReplacement(method: string, withReplacement: boolean): void {
  checkValue(`The first argument of ${method}(withReplacement, ...)`, withReplacement, isBoolean);
}

const isFraction = (withReplacement: boolean): Check => isBetween(0, withReplacement ? MAX_FRACTION : 1);

export function sample(parent: Dataset, withReplacement: boolean, fraction: number, seed?: number): Dataset {
  checkReplacement('sample', withReplacement);
  checkValue('The fraction of sample()', fraction, isFraction(withReplacement));
  return chain(parent, 'sample', { kind: 'sample', seed: seedOf(parent, 'sample', seed), withReplacement, fraction });
}

export function sampleByKey(parent: Dataset, withReplacement: boolean, fractions: object, seed?: number): Dataset {
  const method = 'sampleByKey';
  checkReplacement(method, withReplacement);
  checkValue(`The fractions of ${method}()`, fractions, { ...isObject, expected: 'a Map or a plain object' });
  const entries: [unknown, unknown][] = fractions instanceof Map ? [...fractions] : Object.entries(fractions);
  for (const [key, fraction] of entries) {
    // Hashing refuses what cannot be a key.
    hashKey(key);
    checkValue(`The fraction of ${method}() for the key ${show(key)}`, fraction, isFraction(withReplacement));
  }
  const fraction = packValue(parent.scheduler, entries as [unknown, number][], `the fractions of ${method}()`);
  return chain(parent, method, { kind: 'sample', seed: seedOf(parent, method, seed), withReplacement, fraction });
}

/** Every part draws the same number for a record, and keeps it if that falls in the part's own range. */
export function randomSplit(parent: Dataset, weights: readonly number[], givenSeed?: number): Dataset[] {
  const sumOf = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);
  checkValue('The weights of randomSplit()', weights, {
    expected: 'an array of numbers, 0 or more, with a finite sum above 0',
    test: (value) => listOf(isBetween(0, Infinity)).test(value) && sumOf(weights) > 0 && sumOf(weights) < Infinity,
  });
  const seed = seedOf(parent, 'randomSplit', givenSeed);
  const total = sumOf(weights);
  const ordered = withFixedOrder(parent, 'randomSplit');
  let passed = 0;
  return Array.from(weights, (weight = 0) => {
    const from = passed / total;
    passed += weight;
    return chain(ordered, 'randomSplit', { kind: 'sampleRange', seed, from, to: passed / total });
  });
}

/** Positions below `total`. Without replacement, it is a partial Fisher-Yates shuffle that stores only its swaps. */
function drawPositions(random: Random, total: number, count: number, withReplacement: boolean): number[] {
  if (withReplacement) return Array.from({ length: count }, () => Math.floor(random() * total));
  const moved = new Map<number, number>();
  return Array.from({ length: count }, (_, index) => {
    const chosen = index + Math.floor(random() * (total - index));
    const position = moved.get(chosen) ?? chosen;
    moved.set(chosen, moved.get(index) ?? index);
    return position;
  });
}

/** Counts the partitions, draws positions on the driver, and fetches only the records at those. */
export async function takeSample(
  dataset: Dataset,
  withReplacement: boolean,
  wanted: number,
  seed?: number,
  options?: ActionOptions,
): Promise<unknown[]> {
  const { scheduler, node } = dataset;
  checkReplacement('takeSample', withReplacement);
  checkValue('The count passed to takeSample()', wanted, isCount);
  const random = seededRandom(seedOf(dataset, 'takeSample', seed), 0);
  return act(scheduler, 'takeSample', options, async (run) => {
    const counts = wanted === 0 ? [] : ((await run.run(node, { action: { kind: 'count' } })).flat() as number[]);
    const total = counts.reduce((a, b) => a + b, 0);
    const count = withReplacement && total > 0 ? wanted : Math.min(wanted, total);
    if (count === 0) return [];
    if (count > MAX_SAMPLE) throw new RangeError(`the limit is ${MAX_SAMPLE} records. Use sample() for more.`);
    await new ResultDecoder(scheduler.ports.collector).reserve(BYTES_PER_DRAW * count);

    const drawn = drawPositions(random, total, count, withReplacement);
    const ascending = Float64Array.from(new Set(drawn)).sort();
    const positions = new Map<number, number[]>();
    let [partition, first] = [0, 0];
    for (const position of ascending) {
      while (position >= first + counts[partition]!) first += counts[partition++]!;
      if (!positions.has(partition)) positions.set(partition, []);
      positions.get(partition)!.push(position - first);
    }
    const picked = await run.run(node, {
      action: { kind: 'pick', positions },
      partitions: [...positions.keys()],
      copies: BYTES_PER_DRAW / 8,
    });
    const records = new Map(picked.flat().map((record, index) => [ascending[index], record]));
    return drawn.map((position) => records.get(position));
  });
}
