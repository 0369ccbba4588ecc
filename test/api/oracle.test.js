import * as fc from 'fast-check';
import { HashPartitioner, RangePartitioner } from 'stagelet';
import { expect, test } from 'vitest';
import {
  anyKey, expectSameRecords, groupsOf, onEveryBackend, partitionsOf, rddOf, smallNumber, textOf, upTo,
} from './support.js';

// Each entry is an operator on stagelet, and the same on plain arrays. An oracle gets the records, then the partitions.

const add = (a, b) => a + b;
const sum = (numbers) => numbers.reduce(add, 0);
const concat = (a, b) => a + b;
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);
const has = (records, wanted) => records.some((record) => textOf(record) === textOf(wanted));
const unique = (records) => records.filter((record, index) => !has(records.slice(0, index), record));
const valuesAt = (pairs, wanted) => pairs.filter(([key]) => textOf(key) === textOf(wanted)).map(([, value]) => value);
const keysOf = (...inputs) => unique(inputs.flat().map(([key]) => key));
const perKey = (summarise) => (pairs) => groupsOf(pairs).map(([key, values]) => [key, summarise(values)]);
const chunks = (records, size) => upTo(Math.ceil(records.length / size)).map((at) => records.slice(at * size, (at + 1) * size));
const varianceOf = (numbers) => sum(numbers.map((x) => (x - sum(numbers) / numbers.length) ** 2)) / numbers.length;
const close = (number) => (Number.isNaN(number) ? NaN : expect.closeTo(number, 9));

const IN_ORDER = {
  map: [(rdd) => rdd.map((x) => x * 2 + 1), (xs) => xs.map((x) => x * 2 + 1)],
  filter: [(rdd) => rdd.filter((x) => x % 2), (xs) => xs.filter((x) => x % 2)],
  flatMap: [(rdd) => rdd.flatMap((x) => new Set([x, 1])), (xs) => xs.flatMap((x) => [...new Set([x, 1])])],
  mapAsync: [(rdd) => rdd.mapAsync(async (x) => x + 1, { concurrency: 2 }), (xs) => xs.map((x) => x + 1)],
  mapBatches: [(rdd) => rdd.mapBatches(async (batch) => batch.map((x) => x + 1)), (xs) => xs.map((x) => x + 1)],
  'mapBatches with a size': [
    (rdd) => rdd.mapBatches((batch) => [batch], { size: 2 }),
    (_, parts) => parts.flatMap((part) => chunks(part, 2)),
  ],
  mapPartitions: [(rdd) => rdd.mapPartitions(async (records) => [sum(await records.toArray())]), (_, parts) => parts.map(sum)],
  mapPartitionsWithIndex: [
    (rdd) =>
      rdd.mapPartitionsWithIndex(async function* (index, records) {
        for await (const x of records) yield [index, x];
      }),
    (_, parts) => parts.flatMap((part, index) => part.map((x) => [index, x])),
  ],
  glom: [(rdd) => rdd.glom(), (_, parts) => parts],
  keyBy: [(rdd) => rdd.keyBy((x) => x > 0), (xs) => xs.map((x) => [x > 0, x])],
  pipe: [(rdd) => rdd.pipe(['cat']), (xs) => xs.map(String)],
  zip: [(rdd) => rdd.zip(rdd.map(String)), (xs) => xs.map((x) => [x, String(x)])],
  zipPartitions: [
    (rdd) =>
      rdd.zipPartitions([rdd.filter((x) => x > 0), rdd], (...all) => Promise.all(all.map((records) => records.toArray()))),
    (_, parts) => parts.flatMap((part) => [part, part.filter((x) => x > 0), part]),
  ],
  zipWithIndex: [(rdd) => rdd.zipWithIndex(), (xs) => xs.map((x, index) => [x, index])],
  zipWithUniqueId: [
    (rdd) => rdd.zipWithUniqueId(),
    (_, parts) => parts.flatMap((part, first) => part.map((x, index) => [x, first + index * parts.length])),
  ],
  coalesce: [(rdd) => rdd.coalesce(2), (xs) => xs],
  sortBy: [
    (rdd) => rdd.sortBy((x) => [x % 2 === 0, x], { partitions: 3 }),
    (xs) => [...ascending(xs.filter((x) => x % 2)), ...ascending(xs.filter((x) => x % 2 === 0))],
  ],
  sortByKey: [(rdd) => rdd.keyBy((x) => x).sortByKey({ ascending: false }).keys(), (xs) => ascending(xs).reverse()],
  repartitionAndSortWithinPartitions: [
    (rdd) => rdd.keyBy((x) => x).repartitionAndSortWithinPartitions(new RangePartitioner([2]), { ascending: false }).values().glom(),
    (xs) => [xs.filter((x) => x <= 2), xs.filter((x) => x > 2)].map((part) => ascending(part).reverse()),
  ],
};

const ON_KEYS = {
  distinct: [(rdd) => rdd.distinct(), unique],
  groupBy: [(rdd) => rdd.groupBy((key) => [key], 2), (keys) => groupsOf(keys.map((key) => [[key], key]))],
  repartition: [(rdd) => rdd.repartition(3), (keys) => keys],
  'coalesce with a shuffle': [(rdd) => rdd.coalesce(5, true), (keys) => keys],
};

const ON_PAIRS = {
  keys: [(rdd) => rdd.keys(), (pairs) => pairs.map(([key]) => key)],
  values: [(rdd) => rdd.values(), (pairs) => pairs.map(([, value]) => value)],
  mapValues: [(rdd) => rdd.mapValues(String), (pairs) => pairs.map(([key, value]) => [key, String(value)])],
  flatMapValues: [
    (rdd) => rdd.flatMapValues((count) => upTo(Math.max(0, count))),
    (pairs) => pairs.flatMap(([key, count]) => upTo(Math.max(0, count)).map((value) => [key, value])),
  ],
  partitionBy: [(rdd) => rdd.partitionBy(new HashPartitioner(3)), (pairs) => pairs],
  'distinct after partitionBy': [(rdd) => rdd.partitionBy(2).distinct(), unique],
  reduceByKey: [(rdd) => rdd.reduceByKey(add), perKey(sum)],
  foldByKey: [(rdd) => rdd.foldByKey(0, add, 1), perKey(sum)],
  aggregateByKey: [
    (rdd) => rdd.aggregateByKey([], (list, x) => (list.push(x), list), (a, b) => a.concat(b), 5).mapValues(ascending),
    perKey(ascending),
  ],
  combineByKey: [
    (rdd) => rdd.combineByKey((x) => [x, 1], ([total, n], x) => [total + x, n + 1], (a, b) => [a[0] + b[0], a[1] + b[1]]),
    perKey((values) => [sum(values), values.length]),
  ],
  groupByKey: [(rdd) => rdd.groupByKey().mapValues(ascending), perKey(ascending)],
};

const joined = (keepLeft, keepRight) => (left, right) =>
  keysOf(left, right).flatMap((key) => {
    const [as, bs] = [valuesAt(left, key), valuesAt(right, key)];
    if (as.length === 0 && keepRight) as.push(undefined);
    else if (bs.length === 0 && keepLeft) bs.push(undefined);
    return as.flatMap((a) => bs.map((b) => [key, [a, b]]));
  });
const cogrouped = (...inputs) => keysOf(...inputs).map((key) => [key, inputs.map((pairs) => ascending(valuesAt(pairs, key)))]);
const sortGroups = (groups) => groups.map(ascending);

const ON_TWO = {
  union: [(a, b) => a.union(b), (a, b) => [...a, ...b]],
  intersection: [(a, b) => a.keys().intersection(b.keys()), (a, b) => keysOf(a).filter((key) => has(keysOf(b), key))],
  subtract: [(a, b) => a.keys().subtract(b.keys()), (a, b) => a.map(([key]) => key).filter((key) => !has(keysOf(b), key))],
  cartesian: [(a, b) => a.cartesian(b), (a, b) => a.flatMap((x) => b.map((y) => [x, y]))],
  cogroup: [(a, b) => a.cogroup(b).mapValues(sortGroups), cogrouped],
  'cogroup of three': [(a, b) => a.cogroup([b, a], 2).mapValues(sortGroups), (a, b) => cogrouped(a, b, a)],
  join: [(a, b) => a.join(b), joined(false, false)],
  leftOuterJoin: [(a, b) => a.partitionBy(2).leftOuterJoin(b), joined(true, false)],
  rightOuterJoin: [(a, b) => a.rightOuterJoin(b, 3), joined(false, true)],
  fullOuterJoin: [(a, b) => a.fullOuterJoin(b), joined(true, true)],
  subtractByKey: [(a, b) => a.subtractByKey(b), (a, b) => a.filter(([key]) => !has(keysOf(b), key))],
};

const REFUSED = 'refused as empty';
const orRefused = (promise) => promise.catch((error) => (/the RDD is empty/.test(error.message) ? REFUSED : error));
const unlessEmpty = (oracle) => (xs) => (xs.length === 0 ? REFUSED : oracle(xs));

async function iterated(rdd) {
  const records = [];
  for await (const record of rdd) records.push(record);
  return records;
}

const ACTIONS = {
  count: [(rdd) => rdd.count(), (xs) => xs.length],
  first: [(rdd) => rdd.first(), unlessEmpty((xs) => xs[0])],
  take: [(rdd) => rdd.take(4), (xs) => xs.slice(0, 4)],
  takeSample: [async (rdd) => ascending(await rdd.takeSample(false, 100)), ascending],
  top: [(rdd) => rdd.top(3), (xs) => ascending(xs).reverse().slice(0, 3)],
  takeOrdered: [(rdd) => rdd.takeOrdered(3, Math.abs), (xs) => xs.toSorted((a, b) => Math.abs(a) - Math.abs(b)).slice(0, 3)],
  isEmpty: [(rdd) => rdd.isEmpty(), (xs) => xs.length === 0],
  reduce: [(rdd) => rdd.map(String).reduce(concat), unlessEmpty((xs) => xs.join(''))],
  fold: [(rdd) => rdd.fold(100, add), (xs, parts) => sum(xs) + 100 * (parts.length + 1)],
  aggregate: [
    (rdd) => rdd.aggregate('<', concat, (a, b) => `${a}|${b}`),
    (_, parts) => ['<', ...parts.map((part) => `<${part.join('')}`)].join('|'),
  ],
  treeReduce: [(rdd) => rdd.map(String).treeReduce(concat), unlessEmpty((xs) => xs.join(''))],
  treeAggregate: [(rdd) => rdd.treeAggregate('', concat, concat, 3), (xs) => xs.join('')],
  'for await': [iterated, (xs) => xs],
  getNumPartitions: [(rdd) => rdd.getNumPartitions(), (_, parts) => parts.length],
  countApproxDistinct: [(rdd) => rdd.countApproxDistinct(0.005), (xs) => new Set(xs).size],
  sum: [(rdd) => rdd.sum(), sum],
  mean: [(rdd) => rdd.mean(), (xs) => sum(xs) / xs.length],
  min: [(rdd) => rdd.min(), unlessEmpty((xs) => Math.min(...xs))],
  max: [(rdd) => rdd.max(), unlessEmpty((xs) => Math.max(...xs))],
  variance: [(rdd) => rdd.variance(), (xs) => close(varianceOf(xs))],
  stdev: [(rdd) => rdd.stdev(), (xs) => close(Math.sqrt(varianceOf(xs)))],
  stats: [
    (rdd) => rdd.stats(),
    (xs) =>
      expect.objectContaining({
        count: xs.length,
        sum: sum(xs),
        min: Math.min(...xs),
        max: Math.max(...xs),
        sampleVariance: close((varianceOf(xs) * xs.length) / (xs.length - 1)),
      }),
  ],
  histogram: [
    (rdd) => rdd.histogram([-2, 0, 7]),
    (xs) => ({ edges: [-2, 0, 7], counts: [xs.filter((x) => x >= -2 && x < 0).length, xs.filter((x) => x >= 0 && x <= 7).length] }),
  ],
};

const PAIR_ACTIONS = {
  lookup: [(rdd) => rdd.lookup([1, 'a']), (pairs) => valuesAt(pairs, [1, 'a'])],
  'lookup after a sort': [(rdd) => rdd.sortByKey({ ascending: false }).lookup(1), (pairs) => valuesAt(pairs, 1)],
  countByKey: [(rdd) => rdd.countByKey(), perKey((values) => values.length)],
  countByValue: [(rdd) => rdd.keys().countByValue(), perKey((values) => values.length)],
  collectAsMap: [(rdd) => rdd.collectAsMap(), perKey((values) => values.at(-1))],
};

const cases = (table) => Object.entries(table).map(([name, both]) => [name, ...both]);
const numbers = partitionsOf(smallNumber);
const pairs = partitionsOf(fc.tuple(anyKey, smallNumber));

onEveryBackend((suite) => {
  /** No partitions, only empty ones, and duplicates with an empty partition between them. */
  const edges = (record) => [[[]], [[[], []]], [[[record, record], [], [record]]]];

  test.each(cases(IN_ORDER))('%s gives what it does on arrays, in order', (_, operator, oracle) =>
    suite.holds([numbers], async (parts) => {
      expect(await operator(rddOf(suite.sc, parts)).collect()).toStrictEqual(oracle(parts.flat(), parts));
    }, edges(3)));

  test.each(cases(ON_KEYS))('%s gives what it does on arrays of keys', (_, operator, oracle) =>
    suite.holds([partitionsOf(anyKey)], async (parts) => {
      expectSameRecords(await operator(rddOf(suite.sc, parts)).collect(), oracle(parts.flat()));
    }, edges({ a: 1 })));

  test.each(cases(ON_PAIRS))('%s gives what it does on arrays of pairs', (_, operator, oracle) =>
    suite.holds([pairs], async (parts) => {
      expectSameRecords(await operator(rddOf(suite.sc, parts)).collect(), oracle(parts.flat()));
    }, edges([NaN, 1])));

  test.each(cases(ON_TWO))('%s gives what it does on two arrays', (_, operator, oracle) => {
    const some = [[[1, 1], [1, 1]], []];
    return suite.holds([pairs, pairs], async (left, right) => {
      const records = await operator(rddOf(suite.sc, left), rddOf(suite.sc, right)).collect();
      expectSameRecords(records, oracle(left.flat(), right.flat()));
    }, [[[], []], [some, []], [[[]], some], [some, some]]);
  });

  test.each(cases(ACTIONS))('%s answers as it does on arrays', (_, action, oracle) =>
    suite.holds([numbers], async (parts) => {
      expect(await orRefused(action(rddOf(suite.sc, parts)))).toEqual(oracle(parts.flat(), parts));
    }, edges(3)));

  test.each(cases(PAIR_ACTIONS))('%s answers as it does on arrays of pairs', (_, action, oracle) =>
    suite.holds([pairs], async (parts) => {
      expectSameRecords([...(await action(rddOf(suite.sc, parts)))], oracle(parts.flat()));
    }, edges([[1, 'a'], 1])));
});
