// The test rig: real executors in the test's own thread, on a clock and a disk that the test controls (ports.js).
// `rig()` puts the real driver in front of them. `clusterOf()` puts a stub there, so that a test can run attempts by hand.
import { expect } from 'vitest';
import { entriesIn } from '../../../src/shuffle/bucket-list.ts';

export { settle } from './ports.js';
export * from './real-driver.js';
export * from './stub-driver.js';

export const errorOf = (promise) => promise.then(() => expect.unreachable('The action succeeded.'), (error) => error);
export const endings = (events) => events.map(({ outcome, charged }) => outcome + (charged ? ', charged' : ''));
export const upTo = (count) => Array.from({ length: count }, (_, index) => index);
export const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

/** The bytes of each of the `count` buckets that a MapStatus describes. */
export const sizesIn = ({ buckets }, count) => upTo(count).map((bucket) => entriesIn(buckets).find(({ id }) => id === bucket)?.size ?? 0);

/** The numbers below `count`, one in each partition. */
export const each = (sc, count) => sc.range(0, count, 1, count);

/** The numbers below 100, after one shuffle. */
export const shuffled = (sc, maps, reducers) => sc.range(0, 100, 1, maps).map((x) => [x, x]).groupByKey(reducers).keys();
