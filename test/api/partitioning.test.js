import { HashPartitioner, RangePartitioner } from 'stagelet';
import { expect, test } from 'vitest';
import { rejection } from '../support/index.js';
import { eventsDuring, onEveryBackend, upTo } from './support.js';

class ByRemainder {
  constructor(numPartitions) {
    this.numPartitions = numPartitions;
  }

  getPartition(key) {
    return key % this.numPartitions;
  }

  equals(other) {
    return other instanceof ByRemainder && other.numPartitions === this.numPartitions;
  }
}

const add = (a, b) => a + b;
const PARTITIONERS = [
  ['hash', () => new HashPartitioner(3)],
  ['range', () => new RangePartitioner([2, 6])],
  ['descending range', () => new RangePartitioner([4], { ascending: false, numPartitions: 3 })],
  ["user's own", () => new ByRemainder(3)],
];

onEveryBackend((suite) => {
  const pairs = () => suite.sc.range(0, 30, 1, 2).map((x) => [x % 10, x]);

  test.each(PARTITIONERS)('a %s partitioner places each key, on the driver and in a task alike', async (_, make) => {
    const partitioner = make();
    const rdd = pairs().partitionBy(partitioner);
    const placed = await rdd
      .mapPartitionsWithIndex(async (index, records) => (await records.toArray()).map(([key]) => [key, index, partitioner.getPartition(key)]))
      .collect();
    expect(placed).toHaveLength(30);
    for (const [key, ...partitions] of placed) expect(partitions).toEqual([0, 0].fill(partitioner.getPartition(key)));
    expect(await rdd.getPartitioner()).toStrictEqual(partitioner);
    const attempts = await eventsDuring(suite.sc, 'attemptStart', async () => expect(await rdd.lookup(7)).toEqual([7, 17, 27]));
    expect(attempts).toHaveLength(1);
  });

  test.each(PARTITIONERS)('data that an equal %s partitioner has placed is not shuffled again', async (_, make) => {
    const [left, right] = [pairs().partitionBy(make()), pairs().reduceByKey(add, make())];
    await Promise.all([left.count(), right.count()]);
    const chain = left
      .filter(Boolean)
      .sample(false, 1)
      .sampleByKey(false, new Map(upTo(10).map((key) => [key, 1])))
      .flatMapValues((x) => [x, x])
      .distinct()
      .mapPartitions((records) => records, { preservesPartitioning: true })
      .zipPartitions(right, (records) => records, { preservesPartitioning: true })
      .union(right)
      .union(suite.sc.emptyRDD())
      .subtractByKey(right.filter(([key]) => key > 0))
      .partitionBy(make())
      .repartitionAndSortWithinPartitions(make())
      .foldByKey(0, add)
      .join(right)
      .leftOuterJoin(right)
      .cogroup(right)
      .groupByKey();
    const stages = await eventsDuring(suite.sc, 'stageStart', async () => {
      expect((await chain.collectAsMap()).get(0)).toEqual([[[[[60, 30], 30]], [30]]]);
    });
    expect(stages).toHaveLength(1);
    expect(await left.randomSplit([1])[0].getPartitioner()).toStrictEqual(make());
  });

  test('whatever may change a key loses the partitioner', async () => {
    const rdd = pairs().partitionBy(3);
    const changed = [
      rdd.map((pair) => pair), rdd.flatMap((pair) => [pair]), rdd.mapPartitions((records) => records), rdd.keyBy(String),
      rdd.mapBatches((batch) => batch), rdd.values(), rdd.zipWithIndex(), rdd.repartition(3), rdd.coalesce(2), rdd.distinct(2),
      rdd.intersection(rdd), rdd.subtract(rdd), rdd.sortBy(String), rdd.union(pairs()), rdd.glom(),
    ];
    for (const child of changed) expect(await child.getPartitioner()).toBeUndefined();
  });

  test("a sort's ranges are about even, and can place another RDD", async () => {
    const sorted = suite.sc.range(0, 4000, 1, 3).map((x) => [(x * 7919) % 4000, x]).sortByKey({ partitions: 4 });
    const partitioner = await sorted.getPartitioner();
    expect(partitioner).toBeInstanceOf(RangePartitioner);
    for (const size of await sorted.glom().map(({ length }) => length).collect()) expect(Math.abs(size - 1000)).toBeLessThan(250);
    const other = pairs().partitionBy(partitioner);
    await other.count();
    expect(await eventsDuring(suite.sc, 'stageStart', async () => expect(await sorted.join(other).count()).toBe(30))).toHaveLength(1);
  });

  test('a partitioner that gives a partition that is not there is an error', async () => {
    const error = await rejection(pairs().partitionBy({ numPartitions: 2, getPartition: (key) => key }).count());
    expect(error.message).toMatch(/getPartition\(\) must give a whole number from 0 to 1/);
  });
});
