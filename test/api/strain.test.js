import { expect, test } from 'vitest';
import { rejection, start } from '../support/index.js';
import { upTo } from './support.js';

// Operators when memory runs short or an executor dies.

test('the set operators give the same answers when they spill', async () => {
  const { sc, events } = start({ memory: '1MB', executors: 1 });
  const name = (x) => `record number ${x}`;
  const twice = sc.range(0, 60_000, 1, 2).map((x) => name(x % 30_000));
  const thirds = sc.range(0, 45_000, 3, 1).map(name);
  const operators = [
    [twice.distinct(1), 30_000],
    [twice.intersection(thirds, 1), 10_000],
    [twice.subtract(thirds, 1), 40_000],
    [twice.keyBy(String).subtractByKey(thirds.keyBy(String), 1), 40_000],
  ];
  for (const [rdd, count] of operators) {
    events.attemptEnd.length = 0;
    expect(await rdd.count()).toBe(count);
    expect(events.attemptEnd.some(({ metrics }) => metrics.spilledDiskBytes > 0)).toBe(true);
  }
});

test('S17 S19: a loop fails, rather than mix two runs, when an order-sensitive step has to run again', async () => {
  const { sc, events } = start({ backend: 'process', executors: 1 });
  const shuffled = sc.range(0, 60, 1, 2).distinct();
  const steps = {
    map: shuffled.map((x) => x),
    mapBatches: shuffled.mapBatches((batch) => batch),
    sample: shuffled.sample(false, 1),
    sampleByKey: shuffled.keyBy(() => 'all').sampleByKey(false, { all: 1 }).values(),
    randomSplit: shuffled.randomSplit([1])[0],
    glom: shuffled.glom().flatMap((records) => records),
    zipWithIndex: shuffled.zipWithIndex().keys(),
    zipWithUniqueId: shuffled.zipWithUniqueId().keys(),
    zipPartitions: shuffled.zipPartitions(shuffled, (records) => records),
    sizedBatches: shuffled.mapBatches((batch) => batch, { size: 2 }),
  };
  const loops = [];
  for (const [name, rdd] of Object.entries(steps)) {
    const iterator = rdd.distinct(8).toLocalIterator();
    loops.push([name, iterator, [(await iterator.next()).value]]);
  }
  process.kill(events.executorAdded[0].pid, 'SIGKILL');
  await expect.poll(() => events.executorLost, { timeout: 30_000 }).toHaveLength(1);

  for (const [name, iterator, records] of loops) {
    const finish = async () => {
      for await (const record of iterator) records.push(record);
      return records.sort((a, b) => a - b);
    };
    if (name === 'map' || name === 'mapBatches') expect(await finish()).toEqual(upTo(60));
    else expect((await rejection(finish())).message, name).toMatch(/checkpoint/i);
  }
});
