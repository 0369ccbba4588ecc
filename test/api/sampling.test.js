import { TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { onEveryBackend, upTo } from './support.js';

/** Fails each task's first attempt, part of the way through. */
function flaky(x) {
  if (x % 500 > 300 && TaskContext.get().attemptNumber === 0) throw new Error('not this time');
  return x;
}

onEveryBackend((suite) => {
  const numbers = () => suite.sc.range(0, 2000, 1, 4);

  test.each([[false, 0.25], [true, 0.25], [true, 3]])('sample(%s, %d) has about its size, and goes by its seed', async (withReplacement, fraction) => {
    const sample = (seed) => numbers().sample(withReplacement, fraction, seed).collect();
    const [first, again, other] = await Promise.all([sample(7), sample(7), sample(8)]);
    expect(again).toEqual(first);
    expect(other).not.toEqual(first);
    expect(Math.abs(first.length - 2000 * fraction)).toBeLessThan(4 * Math.sqrt(2000 * fraction));
    expect(new Set(first).size < first.length).toBe(withReplacement);
    // Partitions must not all keep the same positions.
    expect(first.filter((x) => x < 500)).not.toEqual(first.filter((x) => x >= 1500).map((x) => x - 1500));
  });

  test('a fraction too large for one Poisson draw still has its mean', async () => {
    expect(Math.abs((await suite.sc.range(0, 4).sample(true, 2500, 1).count()) - 10_000)).toBeLessThan(400);
  });

  test('without a seed, a sample is the same under retry and in every action', async () => {
    for (const sample of [numbers().sample(false, 0.3), numbers().sample(true, 0.3), numbers().randomSplit([1, 2])[0]]) {
      expect(await sample.map(flaky).collect()).toEqual(await sample.collect());
    }
  });

  test('randomSplit puts each record in exactly one part, also after a shuffle', async () => {
    const parts = await Promise.all(numbers().distinct().randomSplit([1, 0, 3], 5).map((part) => part.collect()));
    expect(parts.flat().sort((a, b) => a - b)).toEqual(upTo(2000));
    expect(parts.map(({ length }) => Math.round(length / 250))).toEqual([2, 0, 6]);
  });

  test('randomSplit does so even if each job would find the records of a shuffle in another order', async () => {
    const unordered = numbers().repartition(2).mapPartitions(async (records) => {
      const all = await records.toArray();
      return TaskContext.get().localProperties.part === '0' ? all : all.reverse();
    });
    const found = [];
    for (const [part, rdd] of unordered.randomSplit([1, 1]).entries()) found.push(...(await rdd.collect({ properties: { part: String(part) } })));
    expect(found.sort((a, b) => a - b)).toEqual(upTo(2000));
  });

  test('sampleByKey finds each fraction by value', async () => {
    const fractions = new Map([[[0], 0.1], [[1], 0.9]]);
    const counts = await numbers().keyBy((x) => [x % 2]).sampleByKey(false, fractions, 3).countByKey();
    expect([counts.get([0]), counts.get([1])].map((count) => Math.round(count / 100))).toEqual([1, 9]);
  });

  test('takeSample has its exact size, in random order, whatever the partitions', async () => {
    const sample = await numbers().takeSample(false, 1000, 9);
    expect(new Set(sample).size).toBe(1000);
    expect(Math.abs(sample.slice(0, 500).filter((x) => x < 1000).length - 250)).toBeLessThan(45);
    expect(await numbers().coalesce(1).takeSample(false, 1000, 9)).toEqual(sample);
    expect(new Set(await suite.sc.range(0, 3).takeSample(true, 60, 9))).toEqual(new Set([0, 1, 2]));
    expect(await numbers().takeSample(false, 2, { group: 'without a seed' })).toHaveLength(2);
  });
});
