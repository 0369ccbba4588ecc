import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { folder } from '../support/index.js';
import { each, endings, PATIENTLY, sharedContext } from './support.js';

/** Gives a function that says how many attempts have run at once at most, of those that `counts` picks. */
function peakOf(sc, counts = () => true) {
  const running = new Set();
  let peak = 0;
  sc.on('attemptStart', (event) => counts(event) && (peak = Math.max(peak, running.add(event.attemptId).size)));
  sc.on('attemptEnd', ({ attemptId }) => running.delete(attemptId));
  return () => peak;
}

const add = (a, b) => a + b;
const out = () => join(folder(), 'out');

describe('maxSlots', () => {
  const use = sharedContext({ backend: 'inline', executors: 2, slots: 2 });

  test.for(
    Object.entries({
      collect: (rdd, options) => rdd.collect(options),
      count: (rdd, options) => rdd.count(options),
      reduce: (rdd, options) => rdd.reduce(add, options),
      treeAggregate: (rdd, options) => rdd.treeAggregate(0, add, add, options),
      take: (rdd, options) => rdd.take(8, options),
      top: (rdd, options) => rdd.top(2, options),
      takeSample: (rdd, options) => rdd.takeSample(false, 3, options),
      stats: (rdd, options) => rdd.stats(options),
      histogram: (rdd, options) => rdd.histogram(2, options),
      countByValue: (rdd, options) => rdd.countByValue(options),
      lookup: (rdd, options) => rdd.keyBy((x) => x).lookup(1, options),
      forEach: (rdd, options) => rdd.forEach(() => {}, options),
      'toLocalIterator, whose jobs overlap': async (rdd, options) => {
        for await (const _ of rdd.toLocalIterator(options));
      },
      'a join, whose map stages overlap': (rdd, options) => rdd.keyBy((x) => x).join(rdd.keyBy((x) => -x)).count(options),
      'a sort, which samples first': (rdd, options) => rdd.sortBy((x) => x).collect(options),
      saveAsTextFile: (rdd, options) => rdd.map(String).saveAsTextFile(out(), options),
      saveAsJsonLines: (rdd, options) => rdd.saveAsJsonLines(out(), options),
      saveAsCsv: (rdd, options) => rdd.map((x) => ({ x })).saveAsCsv(out(), options),
      saveAsParquet: (rdd, options) => rdd.map((x) => ({ x })).saveAsParquet(out(), options),
      saveAsObjectFile: (rdd, options) => rdd.saveAsObjectFile(out(), options),
    }),
  )('T16: holds for %s', async ([, action]) => {
    const { sc } = use();
    const peak = peakOf(sc);
    await action(each(sc, 8), { maxSlots: 3 });
    expect(peak()).toBe(3);
  });

  test('T16, T3: it holds with retries', async () => {
    const { sc } = use();
    const peak = peakOf(sc);
    const flaky = (task) => (task.attemptNumber < 2 ? null.field : task.partitionId);
    expect(await sc.runJob(each(sc, 4), flaky, { maxSlots: 1 })).toEqual([0, 1, 2, 3]);
    expect(peak()).toBe(1);
  });

  test('the other slots stay free for another action', async () => {
    const { sc, events, board } = use();
    const long = each(sc, 8).mapAsync(() => board.until('answered')).count({ maxSlots: 3 });
    await expect.poll(() => events.attemptStart.length, PATIENTLY).toBe(3);
    expect(await each(sc, 4).sum()).toBe(6);
    board.raise('answered');
    expect(await long).toBe(8);
  });

  test('T16, S4: a stage that two actions need runs on the slots of both, and holds back neither', async () => {
    const { sc, events, board } = use();
    const sums = each(sc, 8).mapAsync(async (x) => (await board.until('go'), [x % 2, x])).reduceByKey(add, 2);
    const peaks = [0, 1].map((job) => peakOf(sc, ({ jobId }) => jobId === events.jobStart[job]?.jobId));
    const limited = [1, 2].map((maxSlots) => sums.count({ maxSlots }));
    await expect.poll(() => events.attemptStart.length, PATIENTLY).toBe(3);
    const unlimited = sums.count();
    await expect.poll(() => events.attemptStart.length, PATIENTLY).toBe(4);
    board.raise('go');
    expect(await Promise.all([...limited, unlimited])).toEqual([2, 2, 2]);
    expect(peaks.map((peak) => peak())).toEqual([1, 2]);
  });

  test('a barrier stage that needs more is refused, for that action alone', async () => {
    const { sc } = use();
    const sums = each(sc, 3).barrier().mapPartitions((records) => records).keyBy(() => 0).reduceByKey(add, 1);
    await sums.getNumPartitions();
    const [refused, enough] = [2, 3].map((maxSlots) => sums.collect({ maxSlots }));
    await expect(refused).rejects.toThrow(/each of its 3 partitions, but 'maxSlots' is 2\. Use fewer partitions, or raise/);
    expect(await enough).toEqual([[0, 3]]);
  });

  test.for([0, 1.5, '2', null])('%j is refused', async (maxSlots) => {
    await expect(each(use().sc, 1).count({ maxSlots })).rejects.toThrow(/maxSlots/);
  });
});

describe('maxSlots, on processes', () => {
  const use = sharedContext({ executors: 2, slots: 2, speculation: true });
  const useThreeSlots = sharedContext({ executors: 1, slots: 3 });

  test('short tasks are sent ahead, but never to a further slot', async () => {
    const { sc, events } = use();
    const peak = peakOf(sc);
    expect(await each(sc, 400).mapAsync(() => new Promise(setImmediate)).count({ maxSlots: 3 })).toBe(400);
    expect(events.attemptStart.slice(-100).some(({ taskId }) => sc.story(taskId).some(({ state }) => state === 'queued'))).toBe(true);
    expect(peak()).toBe(3);
  });

  test.for([[1, []], [2, [true]]])('T16, T9: under a limit of %i, speculative copies are %j', async ([maxSlots, copies]) => {
    const { sc, events } = use();
    const straggling = each(sc, 2).mapAsync(async (x) => {
      const { attemptNumber, signal } = TaskContext.get();
      if (x === 1 && attemptNumber === 0) await sleep(maxSlots === 1 ? 600 : 50_000, x, { signal });
    });
    await straggling.count({ maxSlots });
    expect(events.attemptStart.map(({ speculative }) => speculative).filter(Boolean)).toEqual(copies);
  });

  test('T4: a task that must run alone does so, even if an executor has more slots than the limit', async () => {
    const { sc, events, board } = useThreeSlots();
    const crashing = each(sc, 2).mapAsync(async (x) => {
      if (TaskContext.get().attemptNumber > 0) return x;
      board.raise(`began ${x}`);
      await board.until('began 0', 'began 1');
      process.kill(process.pid, 'SIGKILL');
    });
    expect(await crashing.collect({ maxSlots: 2 })).toEqual([0, 1]);
    expect(endings(events)).toEqual(['lost', 'lost', 'succeeded', 'succeeded']);
  });
});
