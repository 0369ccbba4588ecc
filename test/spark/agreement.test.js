import { readFileSync } from 'node:fs';
import { createContext } from 'stagelet';
import { afterAll, expect, test } from 'vitest';

// The cases of record.py, which keeps Spark's answers in answers.json.

const { answers } = JSON.parse(readFileSync(new URL('answers.json', import.meta.url), 'utf8'));
const sc = createContext({ executors: 2, maxFailures: 1, progress: false });
afterAll(() => sc.stop());

const add = (a, b) => a + b;
const all = (...promises) => Promise.all(promises);
const of = (records, partitions) => sc.parallelize(records, partitions);
const none = () => sc.emptyRDD();
const exactly = (...partitions) => of(partitions, partitions.length).flatMap((records) => records);
const layout = async (rdd) => ({ partitions: await rdd.getNumPartitions(), hasPartitioner: Boolean(await rdd.getPartitioner()) });
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
const groups = (rdd) => rdd.mapValues((sides) => sides.map(sorted)).collect();
const byParity = { numPartitions: 2, getPartition: (key) => key % 2 };

const left = of([['a', 1], ['b', 2], ['a', 3], ['c', 4], ['a', 1]], 3);
const right = of([['a', 10], ['d', 40], ['a', 30], ['b', 20]], 2);
const nothing = of([], 2);
const hashed = left.partitionBy(4);
const gappy = exactly([], [3, 1], [], [3], [2, 5, 1], []);

const EXACT = {
  'range cuts evenly': () => sc.range(0, 10, 1, 4).glom().collect(),
  'range downwards': () => sc.range(10, 0, -3, 2).glom().collect(),
  'range that is empty': () => sc.range(5, 0, 1, 2).glom().collect(),
  'more partitions than records': () => of([1, 2], 5).glom().collect(),
  'glom of no partitions': () => none().glom().collect(),
  'mapPartitionsWithIndex runs on empty partitions': () =>
    gappy.mapPartitionsWithIndex(async (index, records) => [[index, (await records.toArray()).reduce(add, 0)]]).collect(),
  'pipe runs on empty partitions': () => gappy.pipe('wc -l').map(Number).collect(),
  'pipe keeps empty lines': () => of(['a', '', 'b'], 1).pipe('cat').collect(),
  'pipe with an environment': () => of([1], 1).pipe('printenv WORD', { env: { WORD: 'hello' } }).collect(),
  'union keeps partitions and duplicates': () => gappy.union(none()).union(sc.range(1, 3, 1, 2)).glom().collect(),
  'cartesian with nothing': () => gappy.cartesian(none()).collect(),
  zip: () => sc.range(0, 5, 1, 2).zip(sc.range(10, 15, 1, 2)).collect(),
  'zip of unequal partition counts': () => sc.range(0, 4, 1, 2).zip(sc.range(0, 4, 1, 3)).collect(),
  'zip of unequal lengths': () => sc.range(0, 4, 1, 2).zip(sc.range(0, 6, 1, 2)).collect(),
  zipWithIndex: () => gappy.zipWithIndex().collect(),
  zipWithUniqueId: () => gappy.zipWithUniqueId().collect(),
  'sample of all': () => gappy.sample(false, 1, 1).collect(),
  'sample of none': () => gappy.sample(true, 0, 1).collect(),
  'sample of a negative fraction': () => gappy.sample(false, -0.5, 1).collect(),
  'sampleByKey of all or none': () => left.sampleByKey(false, { a: 1, b: 0, c: 1 }, 1).collect(),
  "sampleByKey without a key's fraction": () => left.sampleByKey(false, { a: 1 }, 1).collect(),
  'randomSplit with a weight of 0': () => all(...gappy.randomSplit([0, 2], 1).map((part) => part.collect())),
  'takeSample with replacement': () => of([7], 3).takeSample(true, 4, 1),
  'takeSample of nothing': () => nothing.takeSample(true, 4, 1),
  'coalesce joins neighbours': () => sc.range(0, 7, 1, 7).coalesce(3).glom().collect(),
  'coalesce never adds partitions': () => sc.range(0, 4, 1, 2).coalesce(5).glom().collect(),
  'coalesce with a shuffle': () => layout(gappy.coalesce(9, true)),
  'sortBy downwards': () => gappy.sortBy((x) => x, { ascending: false }).collect(),
  'sortByKey of arrays': () => of([[[1, 'b'], 0], [[1], 0], [[0, 'z'], 0], [[1, 'B'], 0]], 2).sortByKey().keys().collect(),
  'sortByKey of nothing': () => nothing.sortByKey().collect(),
  repartitionAndSortWithinPartitions: () => gappy.keyBy((x) => x).repartitionAndSortWithinPartitions(byParity).keys().glom().collect(),
  'mapValues keeps the partitioner': () => layout(hashed.mapValues(String)),
  'flatMapValues keeps the partitioner': () => layout(hashed.flatMapValues((x) => [x])),
  'filter keeps the partitioner': () => layout(hashed.filter(Boolean)),
  'sample keeps the partitioner': () => layout(hashed.sample(false, 0.5)),
  'map drops the partitioner': () => layout(hashed.map((pair) => pair)),
  'coalesce drops the partitioner': () => layout(hashed.coalesce(2)),
  'union of like partitioners': () => layout(hashed.union(right.partitionBy(4))),
  'union of unlike partitioners': () => layout(hashed.union(right.partitionBy(3))),
  'reduceByKey keeps the partition count': () => layout(left.reduceByKey(add)),
  first: () => gappy.first(),
  'first of nothing': () => nothing.first(),
  take: () => all(gappy.take(0), gappy.take(3), gappy.take(99)),
  'top and takeOrdered': () => all(gappy.top(3), gappy.takeOrdered(3), gappy.takeOrdered(2, (x) => -x), nothing.top(2)),
  isEmpty: () => all(none().isEmpty(), nothing.isEmpty(), gappy.isEmpty(), of([null], 2).isEmpty()),
  'reduce merges in partition order': () => gappy.map(String).reduce(add),
  'reduce of nothing': () => nothing.reduce(add),
  'fold uses its zero in each partition and once more': () => all(gappy.fold(100, add), nothing.fold(100, add), none().fold(100, add)),
  aggregate: () => gappy.aggregate('<', add, (a, b) => `${a}|${b}`),
  treeReduce: () => sc.range(0, 20, 1, 9).treeReduce(add),
  'treeReduce of nothing': () => nothing.treeReduce(add),
  treeAggregate: () => all(sc.range(0, 20, 1, 9).treeAggregate(0, add, add, 3), none().treeAggregate(0, add, add)),
  'treeAggregate with a zero that counts': () => nothing.treeAggregate(100, add, add),
  lookup: () => all(left.lookup('a'), hashed.lookup('a'), hashed.lookup('z')),
  'countApproxDistinct of few': () => all(gappy.countApproxDistinct(), nothing.countApproxDistinct()),
  async toLocalIterator() {
    const records = [];
    for await (const record of gappy) records.push(record);
    return records;
  },
  sum: () => all(gappy.sum(), nothing.sum(), none().sum()),
  'min and max': () => all(gappy.min(), gappy.max(), left.max(([, value]) => value), left.keys().min()),
  'max of nothing': () => nothing.max(),
  'mean of nothing': () => nothing.mean(),
  'variance of nothing': () => nothing.variance(),
  stats: () => gappy.stats(),
  'stats of one': () => of([4], 3).stats(),
  histogram: () => sc.range(0, 51, 1, 3).histogram(4),
  'histogram of equal numbers': () => of([2, 2, 2], 2).histogram(3),
  'histogram of one bucket': () => gappy.histogram(1),
  'histogram of nothing': () => nothing.histogram(2),
  'histogram of an infinity': () => of([1, Infinity], 1).histogram(2),
  'histogram of NaN': () => of([1, NaN, 3], 1).histogram(2),
  'histogram with edges': () => of([-1, 0, 1, 2, 5, 6, NaN], 2).histogram([0, 2, 5]),
  'histogram of nothing with edges': () => nothing.histogram([0, 1]),
  'histogram with edges out of order': () => gappy.histogram([2, 1]),
};

/** The order of these depends on a hash or on chance. */
const IN_ANY_ORDER = {
  distinct: () => gappy.distinct().collect(),
  'intersection drops duplicates': () => gappy.intersection(of([1, 1, 3, 9], 2)).collect(),
  'intersection with nothing': () => gappy.intersection(nothing).collect(),
  'subtract keeps duplicates': () => gappy.subtract(of([1, 9], 2)).collect(),
  'subtract from nothing': () => nothing.subtract(gappy).collect(),
  cartesian: () => exactly([1, 2], [3]).cartesian(exactly(['a'], ['b', 'c'])).collect(),
  'takeSample of more than there are': () => gappy.takeSample(false, 10, 1),
  groupBy: () => gappy.groupBy((x) => x % 2).mapValues(sorted).collect(),
  reduceByKey: () => left.reduceByKey(add).collect(),
  'foldByKey starts afresh in each partition': () => exactly([['a', 1], ['a', 2]], [], [['a', 3], ['b', 4]]).foldByKey(100, add).collect(),
  aggregateByKey: () => exactly([['a', 1], ['a', 2]], [['a', 3]]).aggregateByKey(10, add, Math.max).collect(),
  combineByKey: () => left.combineByKey(() => 1, (count) => count + 1, add).collect(),
  cogroup: () => groups(left.cogroup(right)),
  'cogroup of three': () => groups(left.cogroup([right, nothing])),
  join: () => left.join(right).collect(),
  'join on null': () => of([[null, 1]], 1).join(of([[null, 2]], 1)).collect(),
  leftOuterJoin: () => left.leftOuterJoin(right).collect(),
  rightOuterJoin: () => left.rightOuterJoin(right).collect(),
  fullOuterJoin: () => left.fullOuterJoin(right).collect(),
  'fullOuterJoin with nothing': () => nothing.fullOuterJoin(right).collect(),
  subtractByKey: () => left.subtractByKey(of([['b', 0], ['z', 0]], 1)).collect(),
  countByKey: () => left.countByKey(),
  countByValue: () => gappy.countByValue(),
  'collectAsMap keeps the last value': () => right.collectAsMap(),
};

/** What stagelet answers where it differs on purpose. docs/coming-from-spark.md gives the reasons. */
const DIFFERENCES = {
  'mean of nothing': { gives: 'NaN' },
  'treeAggregate with a zero that counts': { gives: 300 },
  'histogram of NaN': { fails: true },
};

/** As JSON has it, to twelve digits. Python's `None` thus stands for `undefined` too. */
const jsonOf = (value) =>
  JSON.stringify(value, (_, part) => (typeof part !== 'number' ? part : Number.isNaN(part) ? 'NaN' : Number(part.toPrecision(12))));

test('every recorded case is replayed, and every listed difference is one', () => {
  expect(Object.keys({ ...EXACT, ...IN_ANY_ORDER }).sort()).toEqual(Object.keys(answers).sort());
  for (const [name, answer] of Object.entries(DIFFERENCES)) expect(answer).not.toEqual(answers[name]);
});

test.each(Object.entries(EXACT))('%s', async (name, run) => {
  const { fails, gives } = DIFFERENCES[name] ?? answers[name];
  // A message that names a method is stagelet's own refusal, rather than a slip in the case.
  if (fails) await expect(async () => run()).rejects.toThrow(new RegExp(`${name.split(' ')[0]}\\(\\)`));
  else expect(JSON.parse(jsonOf(await run()))).toEqual(JSON.parse(jsonOf(gives)));
});

test.each(Object.entries(IN_ANY_ORDER))('%s', async (name, run) => {
  expect([...(await run())].map(jsonOf).sort()).toEqual(answers[name].gives.map(jsonOf).sort());
});
