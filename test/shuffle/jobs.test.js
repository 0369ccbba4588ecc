import { readdirSync } from 'node:fs';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { folder, start } from '../support/index.js';

const byKey = (pairs) => pairs.toSorted(([a], [b]) => (a > b) - (a < b));

it('M14: jobs that run at once in tiny memory give the answers of plain arrays, and leave no spill or reservation', async () => {
  const localDir = folder();
  const { sc, events } = start({ memory: '1MB', slots: 3, localDir, maxFailures: 1 });
  await fc.assert(fc.asyncProperty(fc.integer({ min: 3000, max: 30_000 }), fc.integer({ min: 1, max: 3 }), async (keys, partitions) => {
    const pairAt = (index) => [`key ${(index * 7919) % keys}`, `${index};`.padEnd(60)];
    const pairs = Array.from({ length: 20_000 }, (_, index) => pairAt(index));
    const groups = new Map();
    for (const [key, value] of pairs) groups.set(key, [...(groups.get(key) ?? []), value]);
    const rdd = sc.range(0, pairs.length, 1, 3).map(pairAt).persist('MEMORY_AND_DISK');
    const reduced = rdd.reduceByKey((a, b) => a + b, partitions);
    const jobs = {
      reduce: [reduced, [...groups].map(([key, values]) => [key, values.join('')])],
      group: [rdd.groupByKey(partitions), [...groups]],
      join: [rdd.join(reduced.mapValues((text) => text.length)), pairs.map(([key, value]) => [key, [value, 60 * groups.get(key).length]])],
      sort: [rdd.sortByKey({ partitions }), pairs],
    };
    await Promise.all(Object.entries(jobs).map(async ([name, [job, expected]]) => {
      const actual = await job.collect({ group: name });
      expect(JSON.stringify(name === 'sort' ? actual : byKey(actual)) === JSON.stringify(byKey(expected)), name).toBe(true);
    }));
    await rdd.unpersist();
  }), { seed: 3, numRuns: 2, endOnFailure: true });

  const spilling = events.attemptEnd.filter(({ metrics }) => metrics.spilledDiskBytes > 0 && metrics.spilledMemoryBytes > 0);
  const names = spilling.map(({ jobId }) => events.jobStart.find((job) => job.jobId === jobId).group);
  expect([...new Set(names)].sort()).toEqual(['group', 'join', 'reduce', 'sort']);
  expect(readdirSync(localDir, { recursive: true }).filter((name) => /spill|unfinished|rdd_/.test(name))).toEqual([]);
  const left = await sc.runJob(sc.range(0, 6, 1, 6), ({ executorMetrics }) => executorMetrics);
  expect(left).toMatchObject(Array(6).fill({ blocks: 0, heap: { storageBytes: 0, executionBytes: 0 } }));
});

it('keeps no large string alive through the few short slices of it that a shuffle holds', async () => {
  const { sc } = start({ executors: 1, memory: '64MB', maxFailures: 1 });
  // Together, the strings are twice the executor's heap.
  const firsts = sc.range(0, 8000, 1, 1).map((n) => [n, Buffer.alloc(50_000, 97 + (n % 26)).toString().slice(0, 20)]);
  expect(await firsts.reduceByKey((first) => first).count()).toBe(8000);
});

it('M14, R1: the views of one keyed RDD line up, though a cache makes each read spill differently', async () => {
  const { sc, events } = start({ executors: 1, memory: '2MB', maxFailures: 1 });
  const pairs = sc.range(0, 40_000, 1, 4).map((x) => [`k${x % 25_000}`, x]);
  const keyed = {
    reduceByKey: pairs.reduceByKey(Math.min, 2),
    groupByKey: pairs.groupByKey(2).mapValues(([first]) => first),
    join: pairs.join(pairs, 2).mapValues(([left]) => left % 25_000),
    distinct: pairs.mapValues((x) => x % 25_000).distinct(2),
  };
  for (const [name, rdd] of Object.entries(keyed)) {
    const keys = rdd.keys().cache();
    expect(await keys.zip(rdd.values()).filter(([key, value]) => key !== `k${value}`).count(), name).toBe(0);
    await keys.unpersist();
  }
  expect(events.attemptEnd.some(({ metrics }) => metrics.spilledDiskBytes > 0)).toBe(true);
});

it('refuses a key that cannot fit at once, by name, and loses no executor', async () => {
  const { sc, events } = start({ executors: 1, memory: '64MB' });
  const pairs = sc.range(0, 500, 1, 1).map((x) => [x % 10 ? 'hot' : x, Buffer.alloc(500_000, 'x').toString()]);
  await expect(pairs.groupByKey(1).count()).rejects.toThrow(/groupByKey\(\) cannot hold the values of the key 'hot'.* 192 MB.*reduceByKey/);
  expect(events.attemptEnd.filter(({ outcome }) => outcome === 'failed')).toHaveLength(1);
  expect(events.executorLost).toEqual([]);
});
