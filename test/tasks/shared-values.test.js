import { TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { rejection, start } from '../support/index.js';
import { aborted, each, endings, inTask, newBoard, PATIENTLY, sharedContext } from './support.js';

const shared = sharedContext();
const LIST = { add: (list, value) => [...list, value], merge: (a, b) => [...a, ...b] };
const updatesOf = ({ accumulators }) => Object.fromEntries(accumulators.map(({ name, value }) => [name, value]));
const counting = (accumulator) => (record) => accumulator.add(1) ?? record;

function failFirstAttempt(record) {
  if (TaskContext.get().attemptNumber === 0) throw new Error('once');
  return record;
}

describe('accumulators', () => {
  test.for([
    ['add', (list, value) => void list.push(value), 'must return the new total'],
    ['merge', (list, other) => void list.push(...other), 'must return the new total'],
    ['merge', async (list, other) => [...list, ...other], 'promise'],
  ])('a function for %s that gives no total fails the job', async ([name, fn, message]) => {
    const { sc } = shared();
    const list = sc.accumulator([], { ...LIST, [name]: fn });
    await expect(sc.parallelize([1], 1).forEach((x) => list.add(x))).rejects.toThrow(message);
  });

  test('C1, C9: each attempt adds to a zeroed copy, and all are merged when the promise resolves', async () => {
    const { sc, events } = shared();
    const [sum, big, list] = [sc.accumulator(100, { name: 'sum' }), sc.accumulator(0n), sc.accumulator([], LIST)];
    sum.add(1000);
    const values = await sc
      .range(0, 8, 1, 4)
      .forEach((n) => [sum.add(n), big.add(1n), list.add(n)])
      .then(() => [sum.value, big.value, list.value.sort()]);
    expect(values).toEqual([1128, 8n, [0, 1, 2, 3, 4, 5, 6, 7]]);
    expect(events.attemptEnd.map((event) => updatesOf(event).sum).sort((a, b) => a - b)).toEqual([1, 5, 9, 13]);
    expect((await rejection(inTask(sc, () => sum.value))).message).toContain('only on the driver');
  });

  test('C1: misuse is refused rather than giving a wrong total', async () => {
    const { sc } = shared();
    const sum = sc.accumulator(0);
    expect((await rejection(inTask(sc, () => sum.add('1')))).message).toContain('type number, not string');
    expect(() => sc.accumulator([])).toThrow("'add'");
    expect(() => sc.accumulator([], { add: LIST.add })).toThrow("'merge'");
    const broken = sc.accumulator([], { ...LIST, merge: () => JSON.parse('{') });
    expect((await rejection(inTask(sc, () => broken.add(1)))).message).toContain('cannot be merged');
  });

  test('C2: a successful attempt reports its metrics, and even the accumulators that are at zero', async () => {
    const { sc, events } = shared();
    const [used, idle] = ['used', 'idle'].map((name) => sc.accumulator(0, { name }));
    await each(sc, 1).forEach((n) => (n === 0 ? used : idle).add(2));
    expect(updatesOf(events.attemptEnd[0])).toEqual({ used: 2, idle: 0 });
    expect(events.attemptEnd[0].metrics.runTimeMs).toBeGreaterThan(0);
  });

  test('C3: failed and killed attempts report their metrics, and only accumulators that count failed values', async () => {
    const { sc, events, board } = shared();
    const exact = sc.accumulator(0, { name: 'exact' });
    const every = sc.accumulator(0, { name: 'every', countFailedValues: true });
    const rdd = each(sc, 1).map(counting(exact)).map(counting(every));
    const job = rdd.map(failFirstAttempt).forEach(() => {
      const { attemptNumber, signal } = TaskContext.get();
      if (attemptNumber === 1) return board.raise('running') ?? aborted(signal);
    });
    await board.until('running');
    sc.killAttempt(events.attemptStart[1].attemptId, { reason: 'stuck' });
    await job;
    expect(endings(events)).toEqual(['failed, charged', 'killed', 'succeeded']);
    expect(events.attemptEnd.map(updatesOf)).toEqual([{ every: 1 }, { every: 1 }, { every: 1, exact: 1 }]);
    expect(events.attemptEnd.every(({ metrics }) => metrics.runTimeMs > 0)).toBe(true);
    expect([exact.value, every.value]).toEqual([1, 3]);
    await rdd.count();
    await rdd.take(1);
    expect([exact.value, every.value]).toEqual([1, 5]);
  });

  test('C3: one that counts failed values counts a computation, not the cache hits that follow', async () => {
    const { sc } = shared();
    const every = sc.accumulator(0, { countFailedValues: true });
    const cached = each(sc, 2).map(counting(every)).cache();
    await cached.map(failFirstAttempt).count();
    await cached.count();
    expect(every.value).toBe(2);
  });

  test("C5: an RDD's partition counts once, under retries, second actions and concurrent jobs", async () => {
    const { sc } = shared();
    const seen = sc.accumulator(0);
    const rdd = sc.range(0, 12, 1, 3).map(counting(seen));
    await Promise.all([rdd.map(failFirstAttempt).count(), rdd.collect()]);
    await rdd.cartesian(rdd).count();
    await rdd
      .map((n) => [n, n])
      .sortByKey()
      .count();
    expect(seen.value).toBe(12);
    await rdd.map(counting(seen)).count();
    expect(seen.value).toBe(24);
  });

  test('C5, C8: what is computed again after an executor is lost counts no more', async () => {
    const { sc, events } = start({ executors: 1 });
    const [mapped, combined] = [sc.accumulator(0), sc.accumulator(0)];
    const pairs = sc
      .range(0, 10, 1, 2)
      .map((n) => ['key', n])
      .map(counting(mapped))
      .cache();
    const sums = pairs.reduceByKey((a, b) => combined.add(1) ?? a + b, 1);
    await sums.count();
    expect([mapped.value, combined.value]).toEqual([10, 9]);
    process.kill(events.executorAdded[0].pid, 'SIGKILL');
    await expect.poll(() => events.executorLost, PATIENTLY).toHaveLength(1);
    expect(await sums.collect()).toEqual([['key', 45]]);
    expect([mapped.value, combined.value, events.attemptEnd.length]).toEqual([10, 9, 6]);
  });

  test.each(['MEMORY_ONLY', 'DISK_ONLY'])(
    'C6, SPARK-41497: an attempt caches a partition as %s and fails, and its updates count once after the retry',
    async (level) => {
      const { sc, events, board } = shared();
      const [inner, outer] = [sc.accumulator(0), sc.accumulator(0)];
      const noted = (n) => board.note(n) ?? n;
      const cached = sc
        .range(0, 3, 1, 1)
        .map(counting(inner))
        .persist(level)
        .map(noted)
        .map(counting(outer))
        .persist(level);
      await cached.map(failFirstAttempt).count();
      expect([endings(events), board.notes()]).toEqual([
        ['failed, charged', 'succeeded'],
        [0, 1, 2],
      ]);
      expect([inner.value, outer.value]).toEqual([3, 3]);
      await cached.count();
      expect([inner.value, outer.value]).toEqual([3, 3]);
    },
  );

  test('C6: they count when the attempt that succeeds reads the block from another executor', async () => {
    const { sc, events } = start({ backend: 'inline', localityWait: 0, maxFailures: 1 });
    const [seen, board] = [sc.accumulator(0), newBoard()];
    const cached = sc.range(0, 3, 1, 1).map(counting(seen)).cache();
    await rejection(cached.map(failFirstAttempt).count());
    const busy = cached.forEachPartition(() => board.raise('busy') ?? board.until('go'));
    await board.until('busy');
    expect(seen.value).toBe(0);
    await cached.count();
    expect([seen.value, events.attemptEnd.at(-1).metrics.inputNetworkBytes > 0]).toEqual([3, true]);
    board.raise('go');
    await busy;
    expect(seen.value).toBe(3);
  });

  test('C7: a partition that was read in part counts only when it has been computed whole', async () => {
    const { sc } = shared();
    const seen = sc.accumulator(0);
    const rdd = sc.range(0, 100, 1, 2).map(counting(seen));
    await rdd.take(3);
    await rdd.mapPartitions(async (records) => [(await records[Symbol.asyncIterator]().next()).value]).count();
    expect(seen.value).toBe(0);
    await rdd.take(53);
    expect(seen.value).toBe(50);
    await rdd.count();
    expect(seen.value).toBe(100);
  });

  test("C8: an action's own function and callbacks count once for each job and partition", async () => {
    const { sc } = shared();
    const seen = sc.accumulator(0);
    const rdd = sc.range(0, 6, 1, 3);
    for (const total of [6, 12]) {
      await rdd.forEach((n) => failFirstAttempt(seen.add(1) ?? n));
      expect(seen.value).toBe(total);
    }
    await sc.runJob(rdd, (context) => context.onCompletion(() => seen.add(100)));
    expect(seen.value).toBe(312);
  });

  test('C8: map-side combining counts once for each shuffle and partition', async () => {
    const { sc } = shared();
    const combined = sc.accumulator(0);
    const pairs = sc.range(0, 10, 1, 1).map((n) => ['key', n]);
    for (const total of [9, 18]) {
      const sums = pairs.reduceByKey((a, b) => combined.add(1) ?? (b === 9 ? failFirstAttempt(a + b) : a + b));
      await sums.count();
      await sums.count();
      expect(combined.value).toBe(total);
    }
  });

  test('C9: the updates of a job whose stages could have been rolled back are in when it resolves', async () => {
    const { sc } = shared();
    const seen = sc.accumulator(0);
    const dealt = sc.range(0, 9, 1, 3).repartition(2).repartition(2).map(counting(seen));
    expect(
      await dealt
        .repartition(2)
        .forEach(counting(seen))
        .then(() => seen.value),
    ).toBe(18);
  });
});

describe('broadcasts', () => {
  test('tasks see the value as it was when broadcast, also through another broadcast', async () => {
    const { sc } = shared();
    const names = new Map([
      [0, 'zero'],
      [1, 'one'],
    ]);
    const inner = sc.broadcast(names);
    const outer = sc.broadcast({ inner });
    names.set(1, 'changed');
    expect(
      await each(sc, 2)
        .map((n) => outer.value.inner.value.get(n))
        .collect(),
    ).toEqual(['zero', 'one']);
    expect(inner.value).toBe(names);
  });

  test('one that is destroyed is an error that says so, on the driver and in a job, and the context carries on', async () => {
    const { sc, events } = shared();
    const table = sc.broadcast([7]);
    const rdd = each(sc, 2).map(() => table.value[0]);
    expect(await rdd.sum()).toBe(14);
    expect((await rejection(inTask(sc, () => table.destroy()))).message).toContain('only on the driver');
    table.destroy();
    table.destroy();
    const launched = events.attemptStart.length;
    expect(() => table.value).toThrow('has been destroyed');
    expect((await rejection(rdd.sum())).message).toContain('has been destroyed');
    expect([events.attemptStart.length, await each(sc, 2).count()]).toEqual([launched, 2]);
  });

  test('one that is destroyed during a job fails the job rather than hanging it', async () => {
    const { sc, board } = shared();
    const table = sc.broadcast([7]);
    const job = each(sc, 6).forEach(() => board.raise('running') ?? board.until('go').then(() => table.value));
    await board.until('running');
    table.destroy();
    board.raise('go');
    expect((await rejection(job)).message).toContain('has been destroyed');
  });
});
