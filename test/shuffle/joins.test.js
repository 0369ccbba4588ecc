import { createContext, TaskContext } from 'stagelet';
import { afterAll, describe, expect, it } from 'vitest';
import { keysEqual } from '../../src/codec/index.ts';
import { JoinTable, NO_MATCH, Several } from '../../src/shuffle/join-table.ts';
import { start } from '../support/index.js';

const LARGE = 20_000;
const largePairs = Array.from({ length: LARGE }, (_, n) => [n % 500, n]);
/** Some keys twice, some that the large side lacks, and many of its keys not at all. */
const smallPairs = Array.from({ length: 300 }, (_, n) => [2 * (n % 280), { weight: n % 7 }]);
const matches = largePairs.flatMap(([key, n]) => smallPairs.filter(([other]) => other === key).map(([, { weight }]) => n * weight));
const unmatched = largePairs.filter(([key]) => key % 2 === 1);
const sumOf = (numbers) => numbers.reduce((a, b) => a + b, 0);

describe('a join with a small side', () => {
  const sc = createContext({ executors: 2, backend: 'inline', memory: '32MB', progress: false });
  afterAll(() => sc.stop());
  let written = 0;
  sc.on('attemptEnd', ({ metrics }) => (written += metrics.shuffleWriteRecords ?? 0));
  /** An action's answer, and the number of records that it shuffled. */
  const shuffling = async (action) => ((written = 0), [await action(), written]);
  const large = () => sc.range(0, LARGE, 1, 3).map((n) => [n % 500, n]);
  const small = () => sc.parallelize(smallPairs, 2);
  const products = (joined = large().join(small())) => joined.map(([, [n, { weight }]]) => n * weight);
  const [SMALL, BOTH] = [smallPairs.length, LARGE + smallPairs.length];

  it('R4: shuffles only that side for a count, a whole sum, a histogram or an estimate', async () => {
    const low = matches.filter((product) => product < 1000).length;
    expect(await shuffling(() => products().sum())).toEqual([sumOf(matches), SMALL]);
    expect(await shuffling(() => small().join(large()).map(([, [{ weight }, n]]) => n * weight).sum())).toEqual([sumOf(matches), SMALL]);
    expect(await shuffling(async () => (await products().histogram([0, 1000, 1e9])).counts)).toEqual([[low, matches.length - low], SMALL]);
    expect(await shuffling(() => products().countApproxDistinct())).toEqual([await sc.parallelize(matches).countApproxDistinct(), SMALL]);
    expect(await shuffling(() => large().leftOuterJoin(small()).count())).toEqual([matches.length + unmatched.length, SMALL]);
    expect(await shuffling(() => small().rightOuterJoin(large()).count())).toEqual([matches.length + unmatched.length, SMALL]);
    expect(await shuffling(() => large().subtractByKey(small()).values().sum())).toEqual([sumOf(unmatched.map(([, n]) => n)), SMALL]);
  });

  it('R4: follows a chain of joins, compound keys, helpers and broadcasts, and a side that is partitioned already', async () => {
    const rates = sc.broadcast(new Map([[0, 2]]));
    const twice = (n) => Math.round(n * rates.value.get(0));
    const names = sc.parallelize([[['even', 0], 1], [['even', 1], 1]], 1).reduceByKey((a, b) => a + b);
    const chain = products().map((product) => [['even', product % 2], product]).join(names).map(([, [n]]) => twice(n));
    const [sum, records] = await shuffling(() => chain.sum());
    expect(sum).toBe(2 * sumOf(matches));
    expect(records).toBeLessThan(2 * SMALL);
  });

  it('R4: leaves the RDD its partitioner, partitions and order, and shuffles for the next action', async () => {
    const [joined, plain] = [large().join(small(), 5), large().join(small(), 5)];
    expect(await joined.getNumPartitions()).toBe(5);
    expect(await shuffling(() => joined.count())).toEqual([matches.length, SMALL]);
    expect(await shuffling(() => joined.count())).toEqual([matches.length, LARGE]);
    expect(await joined.getPartitioner()).toEqual(await plain.getPartitioner());
    expect(JSON.stringify(await joined.glom().collect()) === JSON.stringify(await plain.glom().collect())).toBe(true);
    expect(await shuffling(() => plain.count())).toEqual([matches.length, 0]);
  });

  const seen = new Set();
  const pattern = /1/g;
  const counter = sc.accumulator(0);
  const { random } = Math;
  it.each(Object.entries({
    'keeps state': (rdd) => rdd.filter(([key]) => !seen.has(key) && seen.add(key)),
    'changes a value': (rdd) => rdd.map(([, [, value]]) => value.weight++),
    'changes a value by a call': (rdd) => rdd.map(([, [n, value]]) => Object.assign(value, { n })),
    'asks for its partition': (rdd) => rdd.filter(() => TaskContext.get().partitionId === 0),
    'counts with an accumulator': (rdd) => rdd.map(() => counter.add(1)),
    'draws a number': (rdd) => rdd.map(() => random()),
    'reads the clock': (rdd) => rdd.map(() => new Date()),
    'has a pattern with a position': (rdd) => rdd.filter(([key]) => pattern.test(key)),
    'sees partitions': (rdd) => rdd.glom(),
    'caches': (rdd) => rdd.values().cache(),
  }))('R4: shuffles both if a later step %s', async (_, step) => {
    expect((await shuffling(() => step(large().join(small())).count()))[1]).toBe(BOTH);
  });

  it('R4: shuffles both if unmatched small values are kept, a sum would round, or the large side has effects', async () => {
    expect(await shuffling(() => large().fullOuterJoin(small()).count())).toEqual([matches.length + unmatched.length + 30, BOTH]);
    expect(await shuffling(() => large().rightOuterJoin(small()).count())).toEqual([matches.length + 30, BOTH]);
    const tenths = (rdd) => rdd.map((product) => product / 10).sum();
    expect(await shuffling(() => tenths(products()))).toEqual([await tenths(products().cache()), BOTH]);
    expect(await shuffling(() => large().map((pair) => (counter.add(1), pair)).join(small()).count())).toEqual([matches.length, BOTH]);
    await expect(products().map(String).sum()).rejects.toThrow('sum()');
  });

  it('R4: sends no small side through a shuffle that it would have been spared, and computes it once', async () => {
    const calls = sc.accumulator(0, { countFailedValues: true });
    const total = (wrap) => large().join(small().partitionBy(2).mapValues(wrap)).map(([, [n, held]]) => n * held.get()).sum();
    expect(await total(({ weight }) => ({ get: () => weight }))).toBe(sumOf(matches));
    const hidden = small().partitionBy(2).mapValues(({ weight }) => Object.defineProperty({}, 'weight', { value: weight }));
    expect(await products(large().join(hidden)).sum()).toBe(sumOf(matches));
    await products(large().join(small().partitionBy(2).mapValues((value) => (calls.add(1), value)))).map((n) => n / 10).sum();
    expect(calls.value).toBe(SMALL);
  });

  it("R4: shuffles both if a method could change the small side's values", async () => {
    class Ticket {
      next = 0;
      at() {
        return this.next++;
      }
    }
    const keys = () => sc.range(0, 500, 1, 2);
    const tickets = large().join(keys().map((key) => [key, new Map([[0, new Ticket()]])])).map(([, [, held]]) => held.get(0).at());
    expect(await tickets.sum()).toBe(500 * sumOf([...Array(LARGE / 500).keys()]));
    const matching = () => large().join(keys().map((key) => [key, [/1/g]])).filter(([, [n, [pattern]]]) => pattern.test(n));
    expect(await matching().count()).toBe((await matching().collect()).length);
  });

  it('R4: gives the keys that a shuffle gives', async () => {
    const [left, right] = [small().map(([key]) => [{ a: 1, key }, 0]), large().map(([key]) => [{ key, a: 1 }, 0])];
    expect(await shuffling(() => left.join(right).map(([key]) => Object.values(key)[0]).sum())).toEqual([matches.length, SMALL]);
    expect(await shuffling(() => large().map(([key, n]) => [-key, n]).join(small()).filter(([key]) => 1 / key < 0).count())).toEqual([0, SMALL]);
  });

  it("R4: a later action needs neither the large side's cache nor its broadcasts", async () => {
    const drawn = large().filter(() => Math.random() < 0.5).cache();
    const modulus = sc.broadcast(500);
    const joins = [drawn, sc.range(0, LARGE, 1, 3).map((n) => [n % modulus.value, n])].map((side) => side.join(small()));
    const sums = () => Promise.all(joins.map((joined) => products(joined).sum()));
    const first = await sums();
    await drawn.unpersist();
    modulus.destroy();
    expect(await sums()).toEqual(first);
  });

  it('R4: falls back if the side proves too large, and computes it once', async () => {
    const grown = sc.range(0, 10, 1, 1).flatMap((n) => Array.from({ length: 300 }, (_, at) => [1000 * at + n, 'x'.repeat(4000)]));
    expect(await shuffling(() => large().join(grown).count())).toEqual([400, LARGE + 3000]);
  });
});

it("a join's table tells apart all keys that differ, and no others", () => {
  const texts = [0, 1, 23, 24, 25].flatMap((length) => ['a', '\0', 'ÿ', 'š', 'Ā'].map((last) => 'a'.repeat(length) + last));
  const keys = ['', ...texts, 0, -0, 1, -1, 1n, '1', 0.5, NaN, 2 ** 32, null, undefined, true, [1], [1], { a: 1 }, new Date(1)];
  const added = [...keys.slice(2), ...Array(300).keys()];
  const table = new JoinTable();
  for (const [at, key] of added.entries()) table.add({ keys: [key], values: [at] });
  const asked = [...keys, ...Array(400).keys()];
  const found = table.findAll(asked).map((held) => (held === NO_MATCH ? [] : held instanceof Several ? held.values : [held]));
  expect(found).toEqual(asked.map((key) => [...added.keys()].filter((at) => keysEqual(added[at], key))));
});

it('M16: a key that is larger than the heap streams through every kind of join, from either side', async () => {
  const { sc, events } = start({ executors: 1, memory: '16MB', maxFailures: 1 });
  // As two-byte text, the hot key's values take 200 MB, and the heap has 192.
  const hot = sc.range(0, 102, 1, 1).map((n) => [n < 100 ? 'hot' : n, `${n} `.padEnd(1e6, 'ж')]).partitionBy(1);
  const few = sc.parallelize([['hot', 'a'], [100, 'b'], ['hot', 'c'], ['lone', 'd']], 1);
  const brief = (rdd) => rdd.map(([, halves]) => halves.map((text) => text?.slice(0, 4).split(' ')[0] ?? '-').join('')).collect();
  const numbers = [...Array(100).keys()];
  expect(await brief(hot.fullOuterJoin(few))).toEqual([...numbers.flatMap((n) => [`${n}a`, `${n}c`]), '100b', '101-', '-d']);
  expect(await brief(few.join(hot))).toEqual([...numbers.map((n) => `a${n}`), ...numbers.map((n) => `c${n}`), 'b100']);
  expect(await hot.subtractByKey(few.filter(([key]) => key === 100)).map(([, text]) => parseInt(text)).collect()).toEqual([...numbers, 101]);
  expect(events.executorLost).toEqual([]);
});
