import * as fc from 'fast-check';
import { callCases, cases, check, remoteCases } from './programs.js';

/** A failure's first line without its numbers, which is the same for most cases that share a cause. */
export const kindOf = (error) => String(error?.message).split('\n')[0].replace(/\d+/g, '#').slice(0, 160);

/** Every third seed stands for a case on a cluster or S3, and one in 30 for calls to a service. */
const arbitraryOf = (seed) => (seed % 3 === 0 ? remoteCases : seed % 30 === 29 ? callCases : cases);
const only = (seed) => ({ seed: seed % 3 === 0 ? seed / 3 : seed - Math.floor(seed / 3), numRuns: 1, unbiased: true });

/** The one case that a seed stands for. */
export const caseOf = (seed) => fc.sample(arbitraryOf(seed), only(seed))[0];

/** A count rather than a time, so that a busy machine shrinks a case to the same one. */
const MAX_SHRINKING_RUNS = 1500;

/** Shrinks a seed's case for as long as it fails in the same way. Gives the smallest, and its error. */
export async function shrink(seed, kind, run = check) {
  let runs = 0;
  const failsAlike = async (testCase) => {
    if (runs++ < MAX_SHRINKING_RUNS) await run(testCase).catch((error) => kindOf(error) === kind && Promise.reject(error));
  };
  const details = await fc.check(fc.asyncProperty(arbitraryOf(seed), failsAlike), only(seed));
  return { testCase: details.counterexample?.[0], error: details.errorInstance, shrinks: details.numShrinks };
}
