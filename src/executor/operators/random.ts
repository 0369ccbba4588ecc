import { hashKey } from '../../codec/index.ts';

/** Gives numbers in [0, 1). */
export type Random = () => number;

/** The sfc32 generator. The same seed and stream give the same numbers in every attempt, and in every release. */
export function seededRandom(seed: number, stream: number): Random {
  const state = Int32Array.from([0, 1, 2, 3], (word) => hashKey([word, seed, stream]));
  const next = (): number => {
    const sum = (state[0]! + state[1]! + state[3]!++) | 0;
    const third = state[2]!;
    state[0] = state[1]! ^ (state[1]! >>> 9);
    state[1] = third + (third << 3);
    state[2] = ((third << 21) | (third >>> 11)) + sum;
    return sum;
  };
  for (let round = 0; round < 12; round++) next();
  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}

/** Far below the mean at which `exp(-mean)` becomes 0. */
const MAX_MEAN_AT_ONCE = 500;

/** A draw from the Poisson distribution, by multiplying uniform numbers. A large mean is a sum of smaller ones. */
export function poisson(random: Random, mean: number): number {
  let count = 0;
  for (let rest = mean; rest > 0; rest -= MAX_MEAN_AT_ONCE) {
    const floor = Math.exp(-Math.min(rest, MAX_MEAN_AT_ONCE));
    for (let product = random(); product > floor; product *= random()) count++;
  }
  return count;
}
