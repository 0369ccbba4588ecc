import { TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { rejection } from '../support/index.js';
import { eventsDuring, onEveryBackend, rddOf, upTo } from './support.js';

class Point {
  constructor(x) {
    this.x = x;
  }

  doubled() {
    return this.x * 2;
  }
}

const specimens = () => [
  -0, NaN, 2n ** 70n, undefined, null, 'lone \ud800', new Date(5), /a+/giu, Buffer.from('bytes'), new Float32Array([1.5]),
  new URL('https://example.com/?q=1'), new Map([[{ k: 1 }, new Set([1n])]]), new Point(2), { nested: [new Point(3), undefined] },
];

const add = (a, b) => a + b;
const messageOf = async (promise) => (await rejection(promise)).message;

onEveryBackend((suite) => {
  test('keys are equal by value', async () => {
    const keys = [0, -0, NaN, NaN, 1, '1', 1n, new Date(1), new Date(1), [1, [2]], [1, [2]], { a: 1, b: 2 }, { b: 2, a: 1 }];
    const rdd = suite.sc.parallelize(keys, 3);
    const reduced = await rdd.map((key) => [key, 1]).reduceByKey(add).collectAsMap();
    for (const counts of [reduced, await rdd.countByValue(), await rdd.keyBy((key) => key).countByKey()]) {
      expect(counts).toBeInstanceOf(Map);
      expect(keys.map((key) => counts.get(structuredClone(key)))).toEqual([2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2]);
      expect([counts.size, counts.has([1, [2]]), counts.has([1, ['2']])]).toEqual([8, true, false]);
    }
  });

  test('numbers sort as numbers, strings as < does, and arrays element by element', async () => {
    const sort = (keys) => suite.sc.parallelize(keys, 2).sortBy((key) => key).collect();
    expect(await sort([10, 9, -Infinity, 100, 0.5])).toEqual([-Infinity, 0.5, 9, 10, 100]);
    expect(await sort(['a', 'é', 'B', '10', '9', ''])).toEqual(['', '10', '9', 'B', 'a', 'é']);
    expect(await sort([[10], [9, 'b'], [9], [9, 'a']])).toEqual([[9], [9, 'a'], [9, 'b'], [10]]);
  });

  test.each([
    ['collect', (rdd) => rdd],
    ['a shuffle', (rdd) => rdd.zipWithIndex().sortBy(([, index]) => index).keys()],
    ['a disk', (rdd) => rdd.persist('DISK_ONLY')],
  ])('records keep their types through %s', async (_, through) => {
    for (const source of [suite.sc.parallelize(specimens(), 2), suite.sc.range(0, 1, 1, 1).flatMap(specimens)]) {
      const rdd = through(source);
      expect(await rdd.collect()).toStrictEqual(specimens());
      expect(await rdd.filter((record) => record instanceof Point).map((point) => point.doubled()).collect()).toEqual([4]);
    }
  });

  test('a record that cannot travel is an error that names it', async () => {
    const rdd = suite.sc.range(0, 1, 1, 1).map((id) => ({ id, seen: new WeakMap() }));
    expect(await messageOf(rdd.collect())).toMatch(/WeakMap/);
    expect(await messageOf(rdd.repartition(2).count())).toMatch(/WeakMap/);
    expect(await rdd.count()).toBe(1);
  });

  test('a per-record function gets the record alone', async () => {
    const rdd = suite.sc.parallelize(['10', '10', '10'], 1);
    expect(await rdd.map(parseInt).collect()).toEqual([10, 10, 10]);
    expect(await rdd.mapAsync(parseInt).flatMap(Array.of.bind(Array)).collect()).toEqual([10, 10, 10]);
  });

  test.each([
    ['map', (rdd, fn) => rdd.map(fn).count()],
    ['filter', (rdd, fn) => rdd.filter(fn).count()],
    ['flatMap', (rdd, fn) => rdd.flatMap(fn).count()],
    ['keyBy', (rdd, fn) => rdd.keyBy(fn).count()],
    ['groupBy', (rdd, fn) => rdd.groupBy(fn).count()],
    ['sortBy', (rdd, fn) => rdd.sortBy(fn).count()],
    ['mapValues', (rdd, fn) => rdd.mapValues(fn).count()],
    ['flatMapValues', (rdd, fn) => rdd.flatMapValues(fn).count()],
    ['reduceByKey', (rdd, fn) => rdd.reduceByKey(fn).count()],
    ['foldByKey', (rdd, fn) => rdd.foldByKey(0, fn).count()],
    ['aggregateByKey', (rdd, fn) => rdd.aggregateByKey(0, fn, add).count()],
    ['combineByKey', (rdd, fn) => rdd.combineByKey(fn, add, add).count()],
    ['reduce', (rdd, fn) => rdd.reduce(fn)],
    ['fold', (rdd, fn) => rdd.fold(0, fn)],
    ['aggregate', (rdd, fn) => rdd.aggregate(0, add, fn)],
    ['treeReduce', (rdd, fn) => rdd.treeReduce(fn)],
    ['top', (rdd, fn) => rdd.top(1, fn)],
    ['min', (rdd, fn) => rdd.min(fn)],
  ])('a promise from the function of %s is an error that points to mapAsync', async (method, run) => {
    const message = await messageOf(run(suite.sc.parallelize([[1, 1], [1, 2]], 2), async () => false));
    expect(message).toContain(`${method}() returned a promise`);
    expect(message).toContain('mapAsync');
  });

  test('a string where records are expected is one record', async () => {
    const rdd = suite.sc.parallelize([['k', 'v']], 1);
    const word = () => 'word';
    for (const mapped of [rdd.flatMap(word), rdd.flatMapValues(word).values(), rdd.mapPartitions(word), rdd.mapBatches(word), rdd.zipPartitions(rdd, word)])
      expect(await mapped.collect()).toEqual(['word']);
  });

  test('combining never changes a cached record', async () => {
    const fresh = () => upTo(12).map((n) => [n % 2, { n, list: [n] }]);
    const merge = (a, b) => {
      a.n += b.n;
      a.list.push(...b.list);
      return a;
    };
    const zero = { n: 0, list: [] };
    const spread = suite.sc.parallelize(fresh(), 2).cache();
    for (const pairs of [spread, spread.partitionBy(2).cache()]) {
      const before = await pairs.collect();
      const totals = [
        pairs.reduceByKey(merge), pairs.foldByKey(zero, merge), pairs.combineByKey((value) => value, merge, merge),
      ].map((rdd) => rdd.values().reduce(merge));
      totals.push(pairs.values().reduce(merge), pairs.values().treeReduce(merge), pairs.values().fold(zero, merge));
      expect((await Promise.all(totals)).map(({ n }) => n)).toEqual([66, 66, 66, 66, 66, 66]);
      await pairs.mapBatches((batch) => batch.splice(0)).count();
      await pairs.mapPartitions(async (records) => (await records.toArray()).splice(0)).count();
      expect(await pairs.collect()).toEqual(before);
    }
    expect(zero).toEqual({ n: 0, list: [] });
  });

  test('each task gets its own zero, and the driver merges in partition order', async () => {
    const zero = [];
    const push = (list, x) => (list.push(x), list);
    const pushAll = (a, b) => (a.push(...b), a);
    const rdd = suite.sc.range(0, 40, 1, 20);
    expect(await rdd.aggregate(zero, push, pushAll)).toEqual(upTo(40));
    expect(await rdd.treeAggregate(zero, push, pushAll, 3)).toEqual(upTo(40));
    expect(zero).toEqual([]);
  });

  test('treeReduce leaves the driver few totals to merge', async () => {
    const ends = await eventsDuring(suite.sc, 'attemptEnd', async () => {
      expect(await suite.sc.range(0, 16, 1, 16).map(String).treeReduce(add)).toBe(upTo(16).join(''));
    });
    expect(ends.filter(({ metrics }) => metrics.resultBytes > 0)).toHaveLength(4);
  });

  test('a per-partition function may return any iterable, or a promise of one', async () => {
    const rdd = rddOf(suite.sc, [[1, 2], [], [3]]);
    const functions = [
      (records) => records,
      (records) => records.toArray(),
      async (records) => new Set(await records.toArray()).values(),
      async function* (records) {
        for await (const batch of records.batches()) yield* batch;
      },
    ];
    for (const fn of functions) expect(await rdd.mapPartitions(fn).collect()).toEqual([1, 2, 3]);
    expect(await messageOf(rdd.mapBatches(() => {}).count())).toMatch(/mapBatches\(\) must return an array/);
  });

  test('sized batches and indexes do not depend on where the engine cuts its batches', async () => {
    const rdd = suite.sc.range(0, 20_000, 1, 2).filter((x) => x % 2 === 0);
    expect(await rdd.mapBatches((batch) => [batch.length], { size: 4500 }).collect()).toEqual([4500, 500, 4500, 500]);
    expect(await rdd.zipWithIndex().filter(([x, index]) => x === 2 * index).count()).toBe(10_000);
  });

  test('mapAsync keeps order, with 8 calls at once unless told otherwise', async () => {
    const state = { running: 0 };
    const call = async (x) => {
      const running = ++state.running;
      for (let turn = x % 3; turn >= 0; turn--) await new Promise(setImmediate);
      state.running--;
      return [x, running];
    };
    for (const [options, most] of [[undefined, 8], [{ concurrency: 3 }, 3]]) {
      const results = await suite.sc.range(0, 50, 1, 1).mapAsync(call, options).collect();
      expect(results.map(([x]) => x)).toEqual(upTo(50));
      expect(Math.max(...results.map(([, running]) => running))).toBeLessThanOrEqual(most);
      expect(Math.max(...results.map(([, running]) => running))).toBeGreaterThan(most / 2);
    }
  });

  test('forEach and forEachPartition await what their function returns', async () => {
    const total = suite.sc.accumulator(0);
    const later = async (x) => {
      await new Promise(setImmediate);
      total.add(x);
    };
    await suite.sc.range(0, 10, 1, 2).forEach(later);
    await suite.sc.range(0, 10, 1, 2).forEachPartition(async (records) => later((await records.toArray()).length));
    expect(total.value).toBe(55);
  });

  test('C5 C7: operators that run extra jobs count each update once, and a partial read counts none', async () => {
    const seen = suite.sc.accumulator(0);
    const rdd = suite.sc.range(0, 20_000, 1, 2).map((x) => (seen.add(1), x));
    await rdd.first();
    expect(seen.value).toBe(0);
    await rdd.zipWithIndex().sortByKey().keys().histogram(2);
    await rdd.takeSample(false, 3);
    expect(seen.value).toBe(20_000);
  });

  test('an index is never given twice when a partition turns out differently', async () => {
    const job = (size) => ({ properties: { size } });
    const rdd = suite.sc.range(0, 2, 1, 2).flatMap(() => upTo(Number(TaskContext.get().localProperties.size))).zipWithIndex();
    expect(await rdd.values().collect(job('2'))).toEqual([0, 1, 2, 3]);
    for (const size of ['1', '3']) expect(await messageOf(rdd.count(job(size)))).toMatch(/zipWithIndex.*checkpoint/s);
  });

  test('statistics stay accurate far from 0, and refuse what is not a number', async () => {
    const { sc } = suite;
    expect(await sc.parallelize([4, 7, 13, 16].map((x) => x + 1e9), 3).variance()).toBeCloseTo(22.5, 6);
    expect(await sc.parallelize([1e308, 1e308], 1).mean()).toBe(1e308);
    expect(await sc.parallelize([1, Infinity, 2], 1).mean()).toBe(Infinity);
    const texts = sc.parallelize(['1'], 1);
    for (const method of ['sum', 'mean', 'stats']) expect(await messageOf(texts[method]())).toContain(`${method}() needs numbers`);
    expect(await messageOf(texts.histogram([0, 2]))).toContain('histogram() needs numbers');
  });

  test("flatMap's iterators are closed, the innermost first, when a later step throws or the action has had enough", async () => {
    const closed = suite.sc.accumulator('', { add, countFailedValues: true });
    const endless = (name) =>
      function* () {
        try {
          for (let n = 0; ; n++) yield n;
        } finally {
          closed.add(name);
        }
      };
    const nested = suite.sc.range(0, 1, 1, 1).flatMap(endless(')')).flatMap(endless('('));
    expect([await nested.take(2), closed.value]).toEqual([[0, 1], '()']);
    expect(await messageOf(nested.map((n) => BigInt(n / 2)).count())).toMatch(/0\.5/);
    expect(closed.value).toBe('()()()');
  });

  test('countApproxDistinct is within a few of its standard errors', async () => {
    for (const [count, error] of [[300, 0.05], [50_000, 0.05], [50_000, 0.01]]) {
      const numbers = suite.sc.range(0, 2 * count, 1, 3).map((x) => x % count);
      for (const rdd of [numbers, numbers.map((x) => `user-${x}`)])
        expect(Math.abs((await rdd.countApproxDistinct(error)) / count - 1)).toBeLessThan(3 * error);
    }
  });

  test.each(['keys', 'mapValues', 'reduceByKey', 'groupByKey', 'sortByKey', 'partitionBy', 'lookup', 'countByKey', 'collectAsMap', 'sampleByKey'])(
    '%s refuses a record that is not a pair',
    async (method) => {
      const given = { mapValues: [String], reduceByKey: [add], lookup: ['a'], sampleByKey: [false, { a: 1 }] }[method] ?? [];
      const result = suite.sc.parallelize(['ab'], 1)[method](...given);
      expect(await messageOf(result.collect?.() ?? result)).toContain(`${method}() needs [key, value] pairs, but a record is 'ab'`);
    },
  );
});
