import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { BarrierTaskContext, TaskContext } from 'stagelet';
import { schedules, shared, simulate, SimulationError } from 'stagelet/testing';
import { describe, expect, test } from 'vitest';
import { folder, launch, project, rejection, start } from '../support/index.js';
import { CALM, latch } from './stories.js';

const sample = (options, numRuns) => fc.sample(schedules(options), { seed: 7, numRuns });
const shuffle = (sc) => sc.range(0, 100, 1, 4).map((x) => [x % 10, x]).reduceByKey((a, b) => a + b).values().sum();

describe('schedules()', () => {
  test('are plain JSON, and have faults and speculation only when asked', () => {
    for (const schedule of sample({ faults: 'unlimited' }, 50)) expect(JSON.parse(JSON.stringify(schedule))).toStrictEqual(schedule);
    expect(sample({}, 50).filter(({ faults, speculation }) => faults.length > 0 || speculation)).toEqual([]);
    const kinds = new Set(sample({ faults: true }, 200).flatMap(({ faults }) => faults.map(({ kind }) => kind)));
    expect([...kinds].sort()).toEqual(['crash', 'damage', 'failFetch', 'failRead', 'failWrite', 'freeze', 'kill', 'slow', 'throw', 'zombie']);
  });

  test('keep to a shape that is given', () => {
    for (const schedule of sample({ executors: 3, slots: 2, speculation: true, tightMemory: true }, 20)) {
      expect(schedule).toMatchObject({ executors: 3, slots: 2, speculation: true, memory: expect.any(Number) });
    }
  });

  test('shrink to no faults and the natural order', () => {
    const { counterexample } = fc.check(fc.property(schedules({ faults: true }), () => false), { seed: 1, unbiased: true });
    expect(counterexample).toEqual([CALM]);
  });

  test('refuse an option that they do not know', () => {
    expect(() => schedules({ fault: true })).toThrow("schedules() has no option 'fault'");
  });
});

describe('simulate()', () => {
  test('a shuffle survives the faults within the budget', async () => {
    for (const schedule of sample({ faults: true }, 40)) expect((await simulate(schedule, shuffle)).result).toBe(4950);
  });

  test('beyond the budget, a job gives the right answer or a JobFailedError', async () => {
    const faults = [0, 1, 2, 3].map((attempt) => ({ kind: 'throw', attempt, after: 1 }));
    const error = await rejection(simulate({ ...CALM, faults }, shuffle));
    expect(error).toMatchObject({ name: 'JobFailedError', message: expect.stringContaining('after 4 attempts') });
    expect(error.trace.filter(({ type }) => type === 'note')).toHaveLength(4);
    expect((await simulate({ ...CALM, faults }, shuffle, { maxFailures: 5 })).result).toBe(4950);
  });

  test('the same schedule gives the same trace: first or later, alone or beside others, in any process', async () => {
    const cwd = project({
      'words.txt': 'to be or\nnot to be\n',
      'more/a.txt': 'be\nquick\n',
      'main.mjs': `
        import { createHash } from 'node:crypto';
        import { simulate } from 'stagelet/testing';
        class Count { constructor(n) { this.n = n; } }
        const program = async (sc) => {
          const counts = sc.textFile(['words.txt', 'more/*.txt'], 3).flatMap((line) => line.split(' ')).sample(false, 0.9)
            .map((word) => [word, new Count(1)]).reduceByKey((a, b) => new Count(a.n + b.n)).persist('MEMORY_AND_DISK_2').checkpoint();
          await counts.count();
          return counts.sortByKey().collect();
        };
        const all = JSON.parse(process.argv[2]);
        const run = (schedule) => simulate(schedule, program).then(({ trace }) => createHash('sha256').update(JSON.stringify(trace)).digest('hex'));
        const hashes = [];
        if (process.argv[3] === 'together') hashes.push(...(await Promise.all(all.map(run))));
        else for (const schedule of all.reverse()) hashes.unshift(await run(schedule));
        console.log(JSON.stringify(hashes));`,
    });
    const json = JSON.stringify(sample({ faults: true }, 12));
    const hashesOf = async (mode) => {
      const { stdout, stderr } = await launch(process.execPath, ['main.mjs', json, mode], { cwd }).ended;
      expect(stderr).toBe('');
      return JSON.parse(stdout);
    };
    const hashes = await hashesOf('together');
    expect(new Set(hashes).size).toBeGreaterThan(9);
    expect(await hashesOf('backwards')).toEqual(hashes);
  });

  test('the order decides which attempt comes first', async () => {
    const program = async (sc) => {
      const seen = shared([]);
      await sc.range(0, 3, 1, 3).forEach((x) => seen.push(x));
      return seen.join('');
    };
    const orders = new Set();
    for (const schedule of sample({ executors: 3 }, 60)) orders.add((await simulate(schedule, program)).result);
    expect([...orders].sort()).toEqual(['012', '021', '102', '120', '201', '210']);
  });

  test('the trace is an event log, as plain JSON', async () => {
    const { trace } = await simulate({ ...CALM, faults: [{ kind: 'throw', attempt: 0, after: 0 }] }, shuffle);
    expect(JSON.parse(JSON.stringify(trace))).toStrictEqual(trace);
    expect([trace[0].type, trace.at(-1).type]).toEqual(['stagelet-event-log', 'end']);
    expect(trace.find(({ outcome }) => outcome === 'failed').error.stack).toBe('Error: The simulator made this attempt throw.');
  });

  test('a warning that a process gives only once leaves the trace alone', async () => {
    let count = 0;
    const run = () => simulate(CALM, (sc) => sc.range(0, 4).forEach(() => count++));
    const [first, second] = [await run(), await run()];
    expect(first.warnings).toEqual([expect.stringContaining('count')]);
    expect(second.trace).toEqual(first.trace);
  });

  test('output goes to memory, where the program can read it back', async () => {
    const path = join(folder(), 'out');
    const { result, files } = await simulate(CALM, async (sc) => {
      await sc.range(0, 4, 1, 2).saveAsTextFile(path);
      return sc.textFile(path).collect();
    });
    expect(result).toEqual(['0', '1', '2', '3']);
    expect([...files].map(([name, bytes]) => [name, `${bytes}`])).toEqual([
      [resolve(path, '_SUCCESS'), ''],
      [resolve(path, 'part-00000'), '0\n1\n'],
      [resolve(path, 'part-00001'), '2\n3\n'],
    ]);
    expect(existsSync(path)).toBe(false);
  });

  test('the clock waits for real timers, in tasks and in the program', async () => {
    const program = async (sc) => {
      await sleep(5);
      return sc.range(0, 2, 1, 2).barrier().mapPartitions(async (records) => {
        const task = BarrierTaskContext.get();
        await sleep(task.partitionId * 300);
        await task.barrier();
        return records;
      }).collect();
    };
    expect((await simulate({ ...CALM, slots: 2 }, program, { patience: 50_000 })).result).toEqual([0, 1]);
  });

  test('a crashed executor runs no callbacks', async () => {
    const completed = shared([]);
    const program = (sc) =>
      sc.range(0, 100, 1, 1).forEach((x) => {
        const task = TaskContext.get();
        if (x === 0) task.onCompletion(() => completed.push(task.attemptNumber));
      });
    await simulate({ ...CALM, faults: [{ kind: 'crash', attempt: 0, after: 30, cut: false }] }, program);
    expect(completed).toEqual([1]);
  });

  test("rejects with the program's own error, and lets a program stop its context", async () => {
    const error = new Error('mine');
    expect(await rejection(simulate(CALM, () => Promise.reject(error)))).toBe(error);
    const program = (sc) => sc.range(0, 4).cache().count().finally(() => sc.stop());
    expect((await simulate(CALM, program)).result).toBe(4);
  });

  test.for([
    [undefined, {}, 'The schedule passed to simulate() must be an object'],
    [{ ...CALM, slots: 0 }, {}, "The field 'slots' of the schedule must be"],
    [{ ...CALM, faults: [{ kind: 'flood' }] }, {}, 'The kind of fault 0 must be one of'],
    [{ ...CALM, faults: [{ kind: 'slow', attempt: 0, after: 0, what: 'attempt' }] }, {}, "The field 'ms' of fault 0"],
    [CALM, { executors: 2 }, "but it is 'executors'"],
    [CALM, { maxFailures: 0 }, "'maxFailures'"],
  ])('refuses bad input: %j %j', async ([schedule, options, message]) => {
    await expect(simulate(schedule, shuffle, options)).rejects.toThrow(message);
  });
});

describe('failures', () => {
  test('a deadlock says who waits for whom, and how to replay it', async () => {
    const schedule = { ...CALM, slots: 2 };
    const never = latch();
    const program = (sc) => {
      const rdd = sc.range(0, 1, 1, 1).mapAsync(() => never.opened).cache();
      return Promise.all([rdd.count(), rdd.count()]);
    };
    const error = await rejection(simulate(schedule, program, { patience: 20 }));
    expect(error).toBeInstanceOf(SimulationError);
    const [, loader] = /Attempt (\w+) on executor \w+ is live.running.computing, and waits for a promise of its own/.exec(error.message);
    expect(error.message).toMatch(new RegExp(`^Deadlock[^]* waits at the gate of block rdd_1_0 on executor \\w+, held by ${loader}\\.`));
    expect(error.message).toMatch(/loadingGate:rdd_1_0\S* {2}enter -> loading/);
    expect(error.message).toContain(`await simulate(${JSON.stringify(schedule)}, program, options);`);
  });

  test('a run without end is stopped', async () => {
    const endless = (sc) => sc.range(0, 1e15, 1, 1).map((x) => x).count();
    await expect(simulate(CALM, endless, { maxSteps: 200 })).rejects.toThrow('is not done after 200 steps');
  });

  test('a change to cached records is revealed, and one to a copy is not', async () => {
    const counters = (sc) => sc.range(0, 4, 1, 1).map((n) => ({ n }));
    const bump = (rdd) => rdd.map((record) => ++record.n).sum();
    await expect(simulate(CALM, (sc) => bump(counters(sc).cache()))).rejects.toThrow('has cached records that were changed');
    expect((await simulate(CALM, (sc) => bump(counters(sc).persist('MEMORY_ONLY_SER')))).result).toBe(10);
  });

  test('an invalid Date in a cached record is no change, and hides none', async () => {
    const rows = (sc) => sc.range(0, 4, 1, 1).map((n) => ({ n, day: new Date('n/a') })).cache();
    expect((await simulate(CALM, (sc) => rows(sc).map(({ n }) => n).sum())).result).toBe(6);
    await expect(simulate(CALM, (sc) => rows(sc).map((row) => ++row.n).sum())).rejects.toThrow('has cached records that were changed');
  });

  test("an error from 'inspect' ends the run, and is not laid on the engine", async () => {
    const cause = new Error('mine');
    const inspect = () => {
      throw cause;
    };
    const error = await rejection(simulate(CALM, shuffle, { inspect }));
    expect(error.message).toMatch(/^The function 'inspect' threw: mine/);
    expect(error.cause).toBe(cause);
  });

  test("the manual's example: fast-check finds a side effect that is unsafe under retry, and tells its story", async () => {
    const payOut = (pay) =>
      fc.asyncProperty(schedules({ faults: true }), async (schedule) => {
        const bank = shared({ paid: 0, ids: new Set() });
        await simulate(schedule, (sc) => sc.parallelize([1, 2, 3, 4], 2).forEach((id) => pay(bank, id)));
        return bank.paid === 40;
      });
    const careless = payOut((bank) => (bank.paid += 10));
    const { counterexample: [schedule] } = await fc.check(careless, { seed: 1 });
    expect(schedule.faults).toHaveLength(1);
    expect(JSON.stringify(schedule).length).toBeLessThan(300);
    const { message } = await rejection(fc.assert(careless, { seed: 1 }));
    expect(message).toMatch(/Story:[^]*task:0\.0\.\d {2}attemptEnded -> pending[^]*Replay:/);
    expect(message).toContain(`await simulate(${JSON.stringify(schedule)}, program);`);

    await fc.assert(payOut((bank, id) => bank.ids.has(id) || (bank.ids.add(id), (bank.paid += 10))), { seed: 1 });
  });
});

describe('shared()', () => {
  test('gives tasks the very object, array, Map, instance or function', async () => {
    class Store {
      #rows = [];
      put(row) {
        return this.#rows.push(row);
      }
    }
    let calls = 0;
    const [object, array, map, store, call] = [{ total: 0 }, [], new Map(), new Store(), () => calls++].map((value) => shared(value));
    const nested = { array };
    await simulate(CALM, (sc) =>
      sc.range(1, 3, 1, 2).forEach((x) => [(object.total += x), nested.array.push(x), map.set(x, x), store.put(x), call()]),
    );
    expect([object, array, map, store.put(0), calls]).toEqual([{ total: 3 }, [1, 2], new Map([[1, 1], [2, 2]]), 3, 2]);
    expect(shared(array)).toBe(array);
  });

  test('refuses what cannot be shared', () => {
    for (const value of [1, null, Object.freeze({})]) expect(() => shared(value)).toThrow('an object or a function that is not frozen');
  });

  test('fails a job outside the simulator', async () => {
    const rows = shared([]);
    const { sc } = start({ backend: 'inline' });
    await expect(sc.range(0, 1).forEach((x) => rows.push(x))).rejects.toThrow("captured a 'shared' value");
  });
});
