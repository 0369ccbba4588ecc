import { afterAll, expect, test } from 'vitest';
import { createContext } from 'stagelet';

const sc = createContext({ executors: 1, progress: false });
afterAll(() => sc.stop());

const one = () => sc.range(0, 1, 1, 1);

test.each([
  [5000, 'maps', (rdd) => rdd.map((x) => x + 1)],
  [2000, 'mapPartitions', (rdd) => rdd.mapPartitions(async (records) => (await records.toArray()).map((x) => x + 1))],
  [2000, 'streaming mapPartitions', (rdd) => rdd.mapPartitions(async function* (records) { for await (const x of records) yield x + 1; })],
  [1000, 'cached maps', (rdd) => rdd.map((x) => x + 1).cache()],
  [300, 'shuffles', (rdd) => rdd.map((x) => [0, x + 1]).reduceByKey(Math.max).values()],
])('a lineage of %i %s does not overflow the stack', async (length, _, extend) => {
  let rdd = one();
  for (let step = 0; step < length; step++) rdd = extend(rdd);
  expect(await rdd.collect()).toEqual([length]);
  expect(await rdd.take(1)).toEqual([length]);
});

test('a lineage of 2000 unions does not overflow the stack', async () => {
  let rdd = sc.range(0, 10, 1, 1);
  for (let step = 1; step <= 2000; step++) rdd = rdd.union(step % 500 === 0 ? one() : sc.emptyRDD());
  expect(await rdd.count()).toBe(14);
  expect(await rdd.take(2)).toEqual([0, 1]);
});
