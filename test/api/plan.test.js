import { createContext, RangePartitioner } from 'stagelet';
import { afterAll, expect, test } from 'vitest';
import { rejection, start } from '../support/index.js';
import { eventsDuring } from './support.js';

// What happens on the driver alone, and so is the same on every backend.

const sc = createContext({ backend: 'inline', executors: 1, progress: false });
afterAll(() => sc.stop());
const add = (a, b) => a + b;

test.each([
  ['mapBatches', [String, { size: 0 }], /'size' of mapBatches\(\) must be a whole number above 0/],
  ['keyBy', ['id'], /passed to keyBy\(\) must be a function/],
  ['pipe', [[]], /command passed to pipe\(\)/],
  ['pipe', ['cat', { shell: true }], /pipe\(\) has no option 'shell'/],
  ['distinct', [0], /partitions of distinct\(\)/],
  ['intersection', [[1]], /intersection\(\) must be an RDD/],
  ['cogroup', [[]], /cogroup\(\) must be an RDD/],
  ['sample', [0.1], /sample\(withReplacement, ...\) must be true or false/],
  ['sample', [false, 10], /fraction of sample\(\) must be a number from 0 to 1/],
  ['sample', [false, 0.1, 'seed'], /seed of sample\(\)/],
  ['sampleByKey', [false, { a: NaN }], /for the key 'a'/],
  ['randomSplit', [[0, 0]], /weights of randomSplit\(\)/],
  ['coalesce', [1.5], /partition count of coalesce\(\)/],
  ['partitionBy', [{ numPartitions: 2 }], /getPartition/],
  ['sortBy', [(a, b) => a - b], /not one that compares two records/],
  ['sortBy', [String, { descending: true }], /sortBy\(\) has no option 'descending'/],
  ['combineByKey', [String, add], /passed to combineByKey\(\) must be a function/],
  ['setName', [1], /setName\(\)/],
  ['toLocalIterator', [{ signal: 1 }], /must be an AbortSignal/],
])('%s refuses %j at the call', (method, given, message) => {
  expect(() => sc.range(0, 3)[method](...given)).toThrow(message);
});

test.each([
  ['take', [-1], /count passed to take\(\)/],
  ['takeSample', [3], /takeSample\(withReplacement, ...\)/],
  ['takeSample', [true, 1e12], /the limit is 10000000 records/],
  ['takeOrdered', [1, (a, b) => a - b], /not one that compares two records/],
  ['treeReduce', [add, 0], /depth passed to treeReduce\(\)/],
  ['aggregate', [0, add], /merging function of aggregate\(\)/],
  ['lookup', [Symbol('key')], /key/],
  ['countApproxDistinct', [0], /from 0.001 to 1/],
  ['histogram', [[1, 1]], /each larger than the one before/],
  ['countByValue', [{ grup: 'a' }], /countByValue\(\) has no option 'grup'/],
])('%s rejects bad arguments (%#)', async (method, given, message) => {
  await expect(sc.range(0, 3)[method](...given)).rejects.toThrow(message);
});

test('a RangePartitioner refuses bounds out of order, and RDDs of two contexts do not mix', () => {
  expect(() => new RangePartitioner([2, 1])).toThrow(/each larger than the one before/);
  expect(() => sc.range(0, 1).subtract(start({ backend: 'inline' }).sc.range(0, 1))).toThrow(/different contexts/);
});

test('every action takes its options last, whether or not an optional argument comes before them', async () => {
  const calls = {
    collect: [], count: [], first: [], take: [1], takeSample: [false, 1], top: [1], takeOrdered: [1, String], isEmpty: [],
    reduce: [add], fold: [0, add], aggregate: [0, add, add], treeReduce: [add], treeAggregate: [0, add, add, 2], forEach: [String],
    forEachPartition: [String], lookup: [1], countByKey: [], countByValue: [], collectAsMap: [], countApproxDistinct: [], sum: [],
    mean: [], min: [], max: [], variance: [], stdev: [], stats: [], histogram: [2],
  };
  for (const [method, given] of Object.entries(calls)) {
    const error = await rejection(sc.range(0, 3)[method](...given, { signal: AbortSignal.abort() }));
    expect([method, error.name]).toEqual([method, 'AbortError']);
  }
});

test('transformations are lazy', async () => {
  const jobs = await eventsDuring(sc, 'jobStart', async () => {
    sc.range(0, 9, 1, 3).zipWithIndex().sortByKey().sortBy(String).pipe('false').toDebugString();
    await sc.range(0, 1).count();
  });
  expect(jobs.map(({ name }) => name.split(' ')[0])).toEqual(['count']);
});

test('toDebugString shows names, levels and which inputs are shuffled', async () => {
  const placed = sc.parallelize([[1, 1]], 1).partitionBy(2).setName('placed').cache();
  const rdd = placed.cogroup(sc.emptyRDD());
  await rdd.count();
  const text = rdd.toDebugString().replace(/:\d+/g, '').replace(/#(\d+)/g, (_, id) => `#${id - placed.id + 1}`);
  expect(placed.name).toBe('placed');
  expect(text.split('\n')).toEqual([
    '#3 cogroup at plan.test.js, 2 partitions <- #1, shuffle of #2',
    '#2 emptyRDD at plan.test.js, 0 partitions',
    '#1 partitionBy at plan.test.js, "placed", 2 partitions, MEMORY_ONLY <- shuffle of #0',
    '#0 parallelize at plan.test.js, 1 partition',
  ]);
});

test('toDebugString gives each RDD of a long lineage of diamonds one line', () => {
  let rdd = sc.emptyRDD();
  for (let level = 0; level < 6000; level++) rdd = rdd.keys().union(rdd);
  expect(rdd.toDebugString().split('\n')).toHaveLength(12_001);
});
