import * as fc from 'fast-check';
import { cases, check } from './programs.js';

/** A failure's first line without its numbers, which is the same for most cases that share a cause. */
export const kindOf = (error) => String(error?.message).split('\n')[0].replace(/\d+/g, '#').slice(0, 160);

const only = (seed) => ({ seed, numRuns: 1, unbiased: true });

/** The one case that a seed stands for. */
export const caseOf = (seed) => fc.sample(cases, only(seed))[0];

/** Shrinks a seed's case for as long as it fails in the same way. Gives the smallest, and its error. */
export async function shrink(seed, kind, run = check, limitMs = 20_000) {
  const failsAlike = (testCase) => run(testCase).then(() => {}, (error) => (kindOf(error) === kind ? Promise.reject(error) : undefined));
  const details = await fc.check(fc.asyncProperty(cases, failsAlike), { ...only(seed), interruptAfterTimeLimit: limitMs });
  return { testCase: details.counterexample?.[0], error: details.errorInstance, shrinks: details.numShrinks };
}
