import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { BarrierTaskContext, perExecutor, TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { BACKENDS, folder, rejection, start } from '../support/index.js';
import { each, inTask, newBoard, PATIENTLY, sharedContext } from './support.js';

const shared = sharedContext({ slots: 2, appName: 'audit' });
const NO_FILE = { path: '', offset: -1, length: -1 };

describe('the context of an attempt', () => {
  test('A3, T1: it has the ids that the events give, and attempt numbers count from 0 for each task', async () => {
    const { sc, events, board } = shared();
    const note = (n) => {
      const { stageId, stageAttemptId, partitionId, attemptId, attemptNumber, executorId } = TaskContext.get();
      board.note({ stageId, stageAttemptId, partitionId, attemptId, attemptNumber, executorId });
      if (attemptNumber < partitionId) throw new Error('not yet');
      return [n, n];
    };
    await each(sc, 3).map(note).groupByKey(2).map(note).count();
    const seen = [...new Map(board.notes().map((ids) => [ids.attemptId, ids])).values()];
    for (const ids of seen) expect(events.attemptStart).toContainEqual(expect.objectContaining(ids));
    const [map, result] = events.stageStart.map(({ stageId }) => stageId);
    const numbersOf = (stageId, partitionId) =>
      seen.filter((ids) => ids.stageId === stageId && ids.partitionId === partitionId).map((ids) => ids.attemptNumber);
    expect([0, 1, 2].map((partition) => numbersOf(map, partition))).toEqual([[0], [0, 1], [0, 1, 2]]);
    expect(seen.some(({ stageId }) => stageId === result)).toBe(true);
    expect(new Set(events.attemptStart.map(({ attemptId }) => attemptId)).size).toBe(events.attemptStart.length);
    expect(new Set(events.attemptStart.map(({ taskId }) => taskId)).size).toBe(5);
  });

  test("A4: it shows the attempt's own memory and metrics, and its executor's", async () => {
    const { sc } = shared();
    const look = (n) => {
      const { memory, executorMetrics } = TaskContext.get();
      return n === 999 ? [{ memory, executorMetrics }] : [n];
    };
    const cached = sc.range(0, 1000, 1, 1).flatMap(look).cache();
    const { memory, executorMetrics } = (await cached.collect()).at(-1);
    expect(memory.unrollBytes).toBeGreaterThan(0);
    expect(executorMetrics.attempts).toBe(1);
    expect(executorMetrics.heap.storageBytes).toBeGreaterThanOrEqual(memory.unrollBytes);
    const [later] = await sc.runJob(cached, async (context, records) => {
      await records.toArray();
      return [context.metrics.inputRecords, context.memory, context.executorMetrics.blocks];
    });
    expect(later).toEqual([1000, { executionBytes: 0, unrollBytes: 0 }, 1]);
    await cached.unpersist();
  });

  test.each(BACKENDS)('A5, A17: on %s it follows awaits, is not shared, and is gone afterwards', async (backend) => {
    const { sc } = start({ backend, executors: 1, slots: 2 });
    const board = newBoard();
    const onDriver = [];
    sc.on('attemptEnd', () => onDriver.push(TaskContext.get()));
    const input = sc.textFile(folder({ 'a.txt': 'a\n', 'b.txt': 'b\n' }), 2);
    const seen = await sc.runJob(input, async (context, records) => {
      await records.toArray();
      board.raise(`in ${context.partitionId}`);
      await board.until('in 0', 'in 1');
      const inTimer = await new Promise((resolve) => setTimeout(() => resolve(TaskContext.get())));
      void board.until('over').then(() => board.note([TaskContext.get() === undefined, context.inputFile]));
      return [TaskContext.get() === context, inTimer === context, context.inputFile.path.slice(-5)];
    });
    expect(seen).toEqual([
      [true, true, 'a.txt'],
      [true, true, 'b.txt'],
    ]);
    board.raise('over');
    await expect
      .poll(() => board.notes(), PATIENTLY)
      .toEqual([
        [true, NO_FILE],
        [true, NO_FILE],
      ]);
    expect([TaskContext.get(), ...onDriver]).toEqual([undefined, undefined, undefined]);
  });

  test('A17: the context and the input file are cleared even if the body and the callbacks threw', async () => {
    const { sc, board } = shared();
    const job = sc.textFile(folder({ 'a.txt': 'a\n' }), 1).forEach(() => {
      const context = TaskContext.get();
      void board.until('over').then(() => board.note([TaskContext.get() === undefined, context.inputFile]));
      context.onFailure(() => Promise.reject(new Error('failure callback')));
      context.onCompletion(() => Promise.reject(new Error('completion callback')));
      throw new Error('body');
    });
    await rejection(job);
    board.raise('over');
    await expect.poll(() => board.notes(), PATIENTLY).toEqual(Array(4).fill([true, NO_FILE]));
  });

  test('A6: local properties are copied when the job is submitted, and reach all its stages', async () => {
    const { sc } = shared();
    const properties = { user: 'ann' };
    const user = () => TaskContext.get().localProperties.user;
    const job = each(sc, 1)
      .map(() => [user(), 1])
      .groupByKey(1)
      .map(([first]) => [first, user()])
      .collect({ properties });
    properties.user = 'bob';
    expect(await job).toEqual([['ann', 'ann']]);
    expect(await inTask(sc, (context) => context.localProperties)).toEqual({});
  });

  test('A7: each address belongs to one attempt at a time, and comes back however that ends', async () => {
    const { sc } = start({ slots: 2, resources: { gpu: ['0', '1'], disk: ['a', 'b', 'c'] } });
    const board = newBoard();
    let [running, most] = [0, 0];
    sc.on('attemptStart', () => (most = Math.max(most, ++running))).on('attemptEnd', () => running--);
    const given = await sc.runJob(each(sc, 6), async ({ resources, partitionId, attemptNumber }) => {
      const addresses = [...resources.gpu, ...resources.disk];
      board.note(['take', addresses]);
      board.raise(`gpu ${resources.gpu}`);
      await board.until('gpu 0', 'gpu 1');
      board.note(['free', addresses]);
      if (partitionId >= 2 && attemptNumber === 0) throw new Error('once');
      return resources;
    });
    expect(given).toEqual(
      Array(6).fill({ gpu: [expect.stringMatching(/^[01]$/)], disk: [expect.stringMatching(/^[abc]$/)] }),
    );
    const taken = new Set();
    for (const [verb, addresses] of board.notes()) {
      for (const address of addresses) {
        expect(taken.delete(address)).toBe(verb === 'free');
        if (verb === 'take') taken.add(address);
      }
    }
    expect(most).toBe(2);
    expect(await inTask(shared().sc, (context) => context.resources)).toEqual({});
  });

  test('A2, A8: the caller context is there from the first line, and has a tag only if one is configured', async () => {
    const { sc, events } = shared();
    const label = await inTask(sc, () => TaskContext.get().callerContext);
    const { jobId, stageId, attemptId } = events.attemptStart[0];
    expect(label).toBe(
      `task app=audit appId=${sc.appId} job=${jobId} stage=${stageId} stageAttempt=0 attempt=${attemptId} attemptNumber=0`,
    );
    const tagged = start({ backend: 'inline', callerTag: 'nightly' }).sc;
    expect(await inTask(tagged, (context) => context.callerContext)).toMatch(/ attemptNumber=0 tag=nightly$/);
  });

  test('A2, A9: the input file starts empty in every attempt, and then names the split being read', async () => {
    const { sc } = shared();
    const path = join(folder({ 'lines.txt': 'aaaa\n'.repeat(4) }), 'lines.txt');
    for (let round = 0; round < 2; round++) {
      const seen = await sc.runJob(sc.textFile(path, 2), async (context, records) => {
        const before = context.inputFile;
        await records.toArray();
        return [before, context.inputFile];
      });
      expect(seen).toEqual([0, 10].map((offset) => [NO_FILE, { path, offset, length: 10 }]));
    }
  });

  test('A9: each record sees the file that it came from, when a partition has several', async () => {
    const { sc } = shared();
    const path = folder({ a: 'a\na\n', b: 'b\n', c: 'c\nc\n' });
    const withFile = (line) => line + TaskContext.get().inputFile.path.at(-1);
    const expected = ['aa', 'aa', 'bb', 'cc', 'cc'];
    expect(await sc.textFile(path, 1).map(withFile).collect()).toEqual(expected);
    expect(await sc.textFile(path, 1).mapAsync(withFile).collect()).toEqual(expected);
  });

  test('A36: an ordinary task has no barrier context', async () => {
    const check = (context) => [BarrierTaskContext.get(), context.barrier, context.allGather];
    expect(await inTask(shared().sc, check)).toEqual([undefined, undefined, undefined]);
  });
});

describe('kinds of task', () => {
  test('A29: each attempt has its own copy of what was captured, and shares broadcast values', async () => {
    const { sc, events } = start({ executors: 1 });
    const captured = [];
    const broadcast = sc.broadcast([]);
    const lengths = await sc.runJob(each(sc, 3), () => [captured.push(1), broadcast.value.push(1)]);
    expect(lengths).toEqual([
      [1, 1],
      [1, 2],
      [1, 3],
    ]);
    expect(events.attemptEnd.every(({ metrics }) => metrics.deserializeTimeMs > 0)).toBe(true);
    expect(events.attemptEnd[0].metrics.deserializeCpuTimeMs).toBeGreaterThan(0);
  });

  test('A29: CPU time is 0 where executors share a process', async () => {
    const { sc, events } = start({ backend: 'inline' });
    await inTask(sc, () => 1);
    expect(events.attemptEnd[0].metrics).toMatchObject({ cpuTimeMs: 0, deserializeCpuTimeMs: 0 });
  });

  test("A32, A33: a ResultTask calls the job's function, and results come in the order asked for", async () => {
    const { sc, events, board } = shared();
    const results = await sc.runJob(
      sc.range(0, 12, 1, 6),
      async (context, records) => {
        if (context.partitionId === 5) await board.until('done');
        context.onCompletion(() => board.raise('done'));
        return [context.partitionId, await records.toArray()];
      },
      { partitions: [5, 2] },
    );
    expect(results).toEqual([
      [5, [10, 11]],
      [2, [4, 5]],
    ]);
    expect(events.attemptStart).toHaveLength(2);
  });

  test('A1, A34: both kinds follow one template, and print as their kind, stage and partition', async () => {
    const { sc, events } = shared();
    await each(sc, 1)
      .map((n) => [n, n])
      .groupByKey(1)
      .count();
    const [map, result] = events.attemptEnd;
    expect([map.task, result.task]).toEqual([`ShuffleMapTask(${map.stageId}, 0)`, `ResultTask(${result.stageId}, 0)`]);
    for (const { attemptId } of [map, result]) {
      const phases = sc.story(attemptId).map(({ state }) => state.split('.')[0]);
      expect([...new Set(phases)]).toEqual(['created', 'settingUp', 'live', 'cleaningUp', 'succeeded']);
    }
  });

  test('A35: metrics start at zero in every attempt, and cover what it did', async () => {
    const { sc, events } = start({ executors: 1, memory: '4MB', backend: 'inline' });
    const path = folder({ 'lines.txt': Array.from({ length: 60_000 }, (_, n) => `line ${n}\n`).join('') });
    await sc
      .textFile(path, 1)
      .map((line) => [line, line])
      .groupByKey(1)
      .persist('DISK_ONLY')
      .count();
    const [map, result] = events.attemptEnd.map(({ metrics }) => metrics);
    expect(map).toMatchObject({
      inputRecords: 60_000,
      shuffleWriteRecords: 60_000,
      shuffleReadRecords: 0,
      updatedBlocks: [],
    });
    expect(result).toMatchObject({
      inputRecords: 0,
      shuffleReadRecords: 60_000,
      shuffleReadBytes: map.shuffleWriteBytes,
    });
    expect(result.updatedBlocks).toMatchObject([{ partitionId: 0, stored: true }]);
    const positive = ['runTimeMs', 'resultBytes', 'spilledMemoryBytes', 'spilledDiskBytes', 'peakMemoryBytes'];
    expect(positive.filter((name) => !(result[name] > 0))).toEqual([]);
    expect(map.inputBytes).toBeGreaterThan(600_000);
    const { deserializeTimeMs: _, ...fresh } = await inTask(sc, (context) => structuredClone(context.metrics));
    expect(new Set(Object.values(fresh).flat())).toEqual(new Set([0]));
  });
});

describe('perExecutor', () => {
  test.each(BACKENDS)('on %s a value is created once on each executor, and disposed of on stop', async (backend) => {
    const { sc } = start({ backend, slots: 2 });
    const board = newBoard();
    const connection = perExecutor(
      async () => {
        const { executorId } = TaskContext.get();
        board.note(`open ${executorId}`);
        await turn();
        return { executorId };
      },
      async ({ executorId }) => {
        await turn();
        board.note(`close ${executorId}`);
      },
    );
    const use = async (context) => {
      board.raise(`in ${context.partitionId}`);
      await board.until('in 0', 'in 1', 'in 2', 'in 3');
      return (await connection.get()).executorId === context.executorId && context.executorId;
    };
    const executors = [
      ...new Set([...(await sc.runJob(each(sc, 4), use)), ...(await sc.runJob(each(sc, 4), use))]),
    ].sort();
    expect(board.notes().sort()).toEqual(executors.map((id) => `open ${id}`));
    await sc.stop();
    expect(board.notes().slice(2).sort()).toEqual(executors.map((id) => `close ${id}`));
  });

  test('a creation that fails is tried again, values go newest first, and the driver has none', async () => {
    const { sc } = start({ backend: 'inline', executors: 1 });
    const board = newBoard();
    const pool = perExecutor(
      async () => (TaskContext.get().attemptNumber === 0 ? Promise.reject(new Error('refused')) : 'pool'),
      (name) => board.note(name),
    );
    const client = perExecutor(
      async () => `client of ${await pool.get()}`,
      (name) => board.note(name),
    );
    expect(await inTask(sc, () => client.get())).toBe('client of pool');
    expect(() => pool.get()).toThrow('only inside a task');
    await sc.stop();
    expect(board.notes()).toEqual(['client of pool', 'pool']);
  });
});
