import { hashKey } from '../../codec/index.ts';
import { refuseNonNumber } from '../../pipeline/misuse.ts';

// Small summaries of a partition, which the driver merges. Each takes its records one by one, so that no result depends
// on where the batches end.

export interface Moments {
  count: number;
  sum: number;
  mean: number;
  /** The sum of the squared distances from the mean. */
  squares: number;
  min: number;
  max: number;
}

export const noMoments = (): Moments => ({ count: 0, sum: 0, mean: 0, squares: 0, min: Infinity, max: -Infinity });

/** Welford's method, which stays accurate for numbers that are far from 0 and close together. */
export const addToMoments =
  (method: string) =>
  (moments: Moments, value: unknown): Moments => {
    if (typeof value !== 'number') refuseNonNumber(value, method);
    const distance = value - moments.mean;
    moments.count++;
    moments.mean += distance / moments.count;
    moments.squares += distance * (value - moments.mean);
    moments.sum += value;
    moments.min = Math.min(moments.min, value);
    moments.max = Math.max(moments.max, value);
    return moments;
  };

export function mergeMoments(a: Moments, b: Moments): Moments {
  if (a.count === 0 || b.count === 0) return a.count === 0 ? b : a;
  const count = a.count + b.count;
  const distance = b.mean - a.mean;
  return {
    count,
    sum: a.sum + b.sum,
    mean: a.mean + distance * (b.count / count),
    squares: a.squares + b.squares + distance * distance * ((a.count * b.count) / count),
    min: Math.min(a.min, b.min),
    max: Math.max(a.max, b.max),
  };
}

/** A bucket includes its lower edge, and the last its upper edge too. What is in none is not counted. */
export const addToBuckets =
  (edges: readonly number[]) =>
  (counts: Float64Array, value: unknown): Float64Array => {
    if (typeof value !== 'number') refuseNonNumber(value, 'histogram');
    if (!(value >= edges[0]! && value <= edges[counts.length]!)) return counts;
    let low = 0;
    for (let high = counts.length - 1; low < high;) {
      const middle = (low + high + 1) >>> 1;
      if (edges[middle]! <= value) low = middle;
      else high = middle - 1;
    }
    counts[low]!++;
    return counts;
  };

/** HyperLogLog: the first bits of a hash choose a register, which keeps the longest run of zeros seen in the rest. */
export const addToSketch =
  (indexBits: number) =>
  (registers: Uint8Array, record: unknown): Uint8Array => {
    const hash = hashKey(record);
    const index = hash >>> (32 - indexBits);
    const rank = Math.min(Math.clz32(hash << indexBits), 32 - indexBits) + 1;
    if (rank > registers[index]!) registers[index] = rank;
    return registers;
  };

/** Ertl's improved estimator, which needs no table of corrections for few records or for many. */
export function estimateDistinct(registers: Uint8Array): number {
  const size = registers.length;
  const topRank = 33 - Math.log2(size);
  const tally = new Array<number>(topRank + 1).fill(0);
  for (const rank of registers) tally[rank]!++;
  if (tally[0] === size) return 0;
  const [empty, unsaturated] = [tally[0]! / size, 1 - tally[topRank]! / size];
  let [sigma, tau] = [empty, 1 - unsaturated];
  for (let term = 1; term <= 60; term++) {
    sigma += empty ** (2 ** term) * 2 ** (term - 1);
    tau -= (1 - unsaturated ** (2 ** -term)) ** 2 * 2 ** -term;
  }
  let sum = (size * tau) / 3;
  for (let rank = topRank - 1; rank > 0; rank--) sum = (sum + tally[rank]!) / 2;
  return Math.round((size * size) / (2 * Math.LN2 * (sum + size * sigma)));
}
