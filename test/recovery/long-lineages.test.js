// What a job sends and does must not grow with the lineage that is behind it.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Stages } from '../../src/scheduler/jobs/stages.ts';
import { RddState } from '../../src/scheduler/rdd-state.ts';
import { cluster, errorOf, matching, rig, upTo } from '../support/rig/index.js';

const launchesOf = (messages) => messages.filter(matching({ type: 'launch' })).map(({ task }) => task);

describe('a chain of unions', () => {
  test('each task is told of one union and one source, and the records keep their order', async () => {
    const { sc, messages } = rig();
    let all = sc.emptyRDD();
    for (const at of upTo(40)) all = at % 2 ? all.union(sc.parallelize([at], 1)) : sc.parallelize([at], 1).union(all);
    const [evens, odds] = [0, 1].map((rest) => upTo(40).filter((at) => at % 2 === rest));
    expect(await all.collect()).toEqual([...evens.reverse(), ...odds]);
    expect(launchesOf(messages).map(({ splits }) => splits.size)).toEqual(Array(40).fill(2));
  });

  test('unions that are cached, read twice or partitioned alike keep their meaning', async () => {
    const { sc } = rig();
    const computed = sc.accumulator(0);
    const keyed = (value) => sc.parallelize([[0, value], [1, value]], 1).partitionBy(1);
    const [a, b, c] = [...'abc'].map(keyed);
    const alike = a.union(b).union(c);
    const cached = sc.parallelize([1], 1).map((x) => (computed.add(1), x)).union(sc.parallelize([2], 1)).cache();
    const twice = cached.union(sc.parallelize([3], 1));
    const all = twice.union(alike).union(twice).glom();
    const expected = [[1], [2], [3], [...'abc'].flatMap((value) => [[0, value], [1, value]]), [1], [2], [3]];
    expect([await all.collect(), await all.collect(), computed.value]).toEqual([expected, expected, 1]);
  });
});

describe('a loop of join and cache', () => {
  const start = (sc) => sc.parallelize(upTo(4).map((key) => [key, 1]), 2).partitionBy(2).cache();
  const round = (links, ranks, calls) => links.join(ranks).mapValues(([weight, rank]) => (calls.add(1), weight + rank)).cache();

  test('a late round sends, reports and classifies as much as an early one', async () => {
    const { sc, messages } = rig({ tuning: { maxHiddenRdds: 4 } });
    const classify = vi.spyOn(RddState.prototype, 'classify');
    const [links, calls, costs] = [start(sc), sc.accumulator(0), []];
    let ranks = links.mapValues(() => 0);
    for (let count = 0; count < 16; count++) {
      messages.length = 0;
      classify.mockClear();
      const next = round(links, ranks, calls);
      await next.count();
      await ranks.unpersist();
      ranks = next;
      const updates = messages.filter(matching({ type: 'ended' })).flatMap(({ report }) => report.updates).length;
      costs.push({ bytes: messages.find(matching({ type: 'putBlob' })).bytes.length, updates, visits: classify.mock.calls.length });
    }
    classify.mockRestore();
    expect(costs[15]).toEqual({ ...costs[5], bytes: expect.toSatisfy((bytes) => bytes < 1.05 * costs[5].bytes) });
    expect([await ranks.values().collect(), calls.value]).toEqual([[16, 16, 16, 16], 64]);
  });

  test('a block that goes after its stage began is computed from the lineage that was left out', async () => {
    const { sc, hold, crash, messages, ends } = await cluster({ maxHiddenRdds: 0 });
    const [links, calls] = [sc.parallelize(upTo(4), 2).map((key) => [key, 1]), sc.accumulator(0)];
    let ranks = links;
    for (let count = 0; count < 5; count++) ranks = ranks.zip(links).map(([[key, rank]]) => (calls.add(1), [key, rank + 1]));
    await ranks.cache().count();
    const launch = hold({ type: 'launch', stageId: 1 });
    const job = ranks.values().collect();
    await crash((await launch.reached()).executorId);
    launch.release();
    expect([await job, calls.value]).toEqual([[6, 6, 6, 6], 20]);
    expect(messages.filter(matching({ type: 'lineage' })).length).toBeGreaterThan(0);
    expect(ends.filter(({ outcome }) => !['succeeded', 'lost'].includes(outcome))).toEqual([]);
  });

  test('a task whose cache has become a local checkpoint since its stage began reads the new blocks', async () => {
    const { sc, hold, ends } = await cluster({ maxHiddenRdds: 0 });
    const cached = sc.range(0, 4, 1, 1).map((x) => x + 1).persist('MEMORY_ONLY');
    await cached.count();
    const asked = hold({ type: 'launch', stageId: 1 });
    const job = cached.collect();
    await asked.reached();
    cached.localCheckpoint();
    await cached.count();
    asked.release();
    expect([cached.isCheckpointed(), await job]).toEqual([true, [1, 2, 3, 4]]);
    expect(ends.filter(({ outcome }) => outcome !== 'succeeded')).toEqual([]);
  });

  test('updates behind the cache count once, though the job that made them failed', async () => {
    const { sc } = rig({ maxFailures: 1, tuning: { maxHiddenRdds: 0 } });
    const calls = sc.accumulator(0);
    const cached = sc.range(0, 4, 1, 1).map((x) => (calls.add(1), x)).map((x) => x + 1).cache();
    await errorOf(cached.forEach(() => Promise.reject(new Error('no'))));
    expect(calls.value).toBe(0);
    expect([await cached.sum(), calls.value, await cached.sum(), calls.value]).toEqual([10, 4, 10, 4]);
  });

  test('a checkpoint that is asked for far up a lineage is made by the next job', async () => {
    const { sc } = rig();
    const early = sc.range(0, 4, 1, 2).map((x) => x + 1);
    const late = early.map((x) => x * 2).map((x) => x + 1);
    await late.count();
    early.checkpoint();
    expect(await late.collect()).toEqual([3, 5, 7, 9]);
    expect(late.toDebugString()).toMatch(/checkpointed$/);
  });
});

describe('a job of many stages', () => {
  const summed = (rdd) => rdd.map((x) => [0, x + 1]).reduceByKey((a, b) => a + b, 1).values();
  const SHAPES = {
    'one after another': [60, (sc) => upTo(60).reduce(summed, sc.range(0, 1, 1, 1))],
    'side by side': [1830, (sc) => upTo(60).reduce((all, at) => all.union(summed(sc.parallelize([at], 1))), sc.emptyRDD())],
  };

  test.each(Object.keys(SHAPES))('%s, each is looked at twice, and few run at once', async (shape) => {
    const { sc } = rig();
    const looks = vi.spyOn(Stages.prototype, 'missingParentsOf');
    onTestFinished(() => looks.mockRestore());
    let [running, most] = [0, 0];
    sc.on('stageStart', () => (most = Math.max(most, ++running)));
    sc.on('stageEnd', () => running--);
    const [sum, build] = SHAPES[shape];
    expect(await build(sc).sum()).toBe(sum);
    expect(looks).toHaveBeenCalledTimes(2 * 61);
    expect(most).toBeLessThan(40);
  });
});
