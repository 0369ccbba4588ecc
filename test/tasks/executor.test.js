import { existsSync, rmSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { nodePorts } from '../../src/ports/node.ts';
import { each, endings, rig, sizesIn, until } from '../support/rig/index.js';

const sent = ({ received }, type) => received.filter((message) => message.type === type);
const pairs = (sc, count = 4) => sc.range(0, count, 1, 1).map((n) => [n, n]);

/** Keeps the reports that executors send. */
function reportsOf(hooks) {
  const reports = [];
  hooks.toDriver = ({ report }) => void (report && reports.push(report));
  return reports;
}

describe('what is sent', () => {
  test('A28: a binary and a broadcast go to each executor once, and a task only names the binary', async () => {
    const { sc, executors } = rig();
    const [table, captured] = [sc.broadcast('BROADCAST'), 'CAPTURED'];
    const rdd = each(sc, 8).map(() => table.value + captured);
    await rdd.count({ properties: { user: 'ann' } });
    const blobsWith = (link, text) => sent(link, 'putBlob').filter(({ bytes }) => Buffer.from(bytes).includes(text));
    const [binary] = blobsWith(executors[0], captured);
    for (const link of executors) {
      expect(blobsWith(link, captured).map(({ bytes }) => bytes === binary.bytes)).toEqual([true]);
      for (const { task } of sent(link, 'launch')) {
        expect(task).toMatchObject({ binaryId: binary.blobId, properties: { user: 'ann' } });
        expect(JSON.stringify(task)).toMatch(/^(?!.*(CAPTURED|BROADCAST)).{0,500}$/);
      }
    }
    await rdd.count();
    table.destroy();
    for (const link of executors) {
      expect(blobsWith(link, 'BROADCAST')).toHaveLength(1);
      await until(() => sent(link, 'dropBlob').some(({ blobId }) => blobId === blobsWith(link, 'BROADCAST')[0].blobId));
    }
  });

  test.each([false, true])(
    'A30, A31: a ShuffleMapTask returns a MapStatus (map id is partition id: %s)',
    async (mapIdIsPartitionId) => {
      const { sc, hooks, ends } = rig({ mapIdIsPartitionId });
      const reports = reportsOf(hooks);
      const partitioner = { numPartitions: 3, getPartition: (key) => (key === 0 ? 0 : 2) };
      const buckets = await sc.runJob(
        pairs(sc, 50).groupByKey(partitioner),
        async (_, records) => (await records.toArray()).length,
      );
      const [{ mapStatus }, { attemptId, executorId }] = [reports[0], ends[0]];
      expect(buckets).toEqual([1, 0, 49]);
      expect(mapStatus).toMatchObject({ executorId, mapId: mapIdIsPartitionId ? '0' : attemptId });
      expect(existsSync(mapStatus.path)).toBe(true);
      const read = [0, 1, 2].map(
        (bucket) => ends.slice(1).find(({ partitionId }) => partitionId === bucket).metrics.shuffleReadBytes,
      );
      expect([sizesIn(mapStatus, 3), read.map(Math.sign)]).toEqual([read, [1, 0, 1]]);
    },
  );

  test('A29, C2: deserialising is timed apart from running, and only metrics that are not zero are sent', async () => {
    const { sc, hooks, share, spend, executors } = rig({ executors: 1 });
    const reports = reportsOf(hooks);
    const { code } = executors[0].executor.services;
    const load = code.stage.bind(code);
    code.stage = (binaryId) => spend(30) && load(binaryId);
    const work = share(spend);
    await each(sc, 1).forEach(() => work(8));
    expect(reports[0].metrics).toEqual({ deserializeTimeMs: 30, deserializeCpuTimeMs: 15, runTimeMs: 8, cpuTimeMs: 4, suppliedRecords: 1 });
  });

  test('T14, T15: the epoch rises when output is dropped, and only a higher one makes an executor ask again', async () => {
    const { sc, hooks, executors } = rig({ executors: 1 });
    const [statuses, asked] = [[], []];
    hooks.toDriver = ({ method, report }) => {
      if (report?.mapStatus) statuses.push(report.mapStatus);
      if (method === 'mapOutputs') asked.push(method);
    };
    const grouped = pairs(sc).groupByKey(1);
    await grouped.count();
    rmSync(statuses[0].path);
    expect(await grouped.count()).toBe(4);
    expect(sent(executors[0], 'launch').map(({ task }) => task.epoch)).toEqual([0, 0, 0, 1, 1]);
    const asksAt = async (epoch) => {
      asked.length = 0;
      hooks.toExecutor = (message) => (message.task ? [{ ...message, task: { ...message.task, epoch } }] : undefined);
      await grouped.count();
      return asked.length;
    };
    expect([await asksAt(1), await asksAt(-1), await asksAt(1), await asksAt(2), await asksAt(2)]).toEqual([
      0, 0, 0, 1, 0,
    ]);
  });
});

describe('clean-up', () => {
  test('A16, A18: memory of both kinds, locks, files and spills are released before the outcome, though callbacks threw', async () => {
    const open = new Set();
    const tracked = (method) => async (path) => {
      const file = await nodePorts.disk[method](path);
      open.add(file);
      return { ...file, close: () => open.delete(file) && file.close() };
    };
    const disk = { open: tracked('open'), create: tracked('create') };
    const { sc, share, executors } = rig({ executors: 1, maxFailures: 1, memory: '16MB', disk });
    const cached = each(sc, 1).persist('DISK_ONLY');
    await cached.count();
    const { services } = executors[0].executor;
    const { pools, blocks } = services.blocks.store;
    const readers = () => [...blocks.values()][0].actor.getSnapshot().context.readers.length;
    let spill;
    const holdings = () => [
      pools.heap.storageBytes,
      pools.offHeap.storageBytes,
      pools.heap.executionBytes,
      readers(),
      open.size,
      +existsSync(spill),
    ];

    // The attempt takes one of everything, and gives nothing back.
    const getOrCompute = services.blocks.getOrCompute.bind(services.blocks);
    services.blocks.getOrCompute = async function* (request) {
      const { memory, files } = request.task;
      for (const pool of [pools.heap, pools.offHeap]) await pool.growStorage(memory.openUnroll(pool), 1000, {});
      await memory.openAccount(() => 'cannot').resize(1_000_000);
      spill = (await files.createScratch('spill')).path;
      yield (await getOrCompute(request).next()).value;
    };
    const seen = [];
    const look = share(() => seen.push(holdings().map(Math.sign)));
    const send = services.send;
    services.send = (message) => {
      if (message.type === 'ended') seen.push(holdings());
      send(message);
    };
    const job = sc.runJob(cached, async (context, records) => {
      context.onCompletion(() => Promise.reject(new Error(`callback ${look()}`)));
      await records.toArray();
    });
    await expect(job).rejects.toThrow('callback');
    expect(seen).toEqual([Array(6).fill(1), Array(6).fill(0)]);
  });

  test('A16: an error in cleaning up is logged, and leaves the outcome as it was', async () => {
    const { sc, warnings, executors } = rig({ executors: 1 });
    const { blocks } = executors[0].executor.services;
    const getOrCompute = blocks.getOrCompute.bind(blocks);
    blocks.getOrCompute = (request) => {
      vi.spyOn(request.task.memory, 'releaseAll').mockThrow(new Error('miscounted'));
      return getOrCompute(request);
    };
    expect(await each(sc, 1).cache().count()).toBe(1);
    expect(warnings).toEqual([expect.stringContaining('miscounted')]);
  });
});

describe('a wait ends when its attempt is killed', () => {
  test.each([
    ['map output', 'mapOutputs', (sc) => pairs(sc).groupByKey(1)],
    ["a block's locations", 'blockLocations', (sc) => each(sc, 1).cache()],
  ])('A23: for %s', async (_, method, make) => {
    const { sc, hooks, starts, ends, losses } = rig();
    let isAsking = false;
    hooks.toDriver = (message) => {
      if (message.method !== method) return undefined;
      isAsking = true;
      return [];
    };
    const job = make(sc).count();
    await until(() => isAsking);
    sc.cancelAllJobs();
    await expect(job).rejects.toThrow('cancelled');
    await until(() => ends.length === starts.length);
    expect([ends.at(-1).outcome, losses]).toEqual(['killed', []]);
  });

  test('A16, A23: for memory, while one that is not killed is woken when the holder ends', async () => {
    const { sc, stop, held, starts, ends, executors } = rig({ executors: 1, slots: 3, memory: '16MB' });
    const { services, attempts } = executors[0].executor;
    services.blocks.getOrCompute = async function* ({ task }) {
      await task.memory.openAccount(() => 'cannot').resize(services.blocks.store.pools.heap.budget);
      yield [];
    };
    const hungry = each(sc, 1).cache();
    const jobs = [sc.runJob(hungry, (_, records) => records.toArray().then(() => stop.here()))];
    await until(() => held.length === 1);
    jobs.push(
      hungry.count(),
      hungry.count({ group: 'impatient' }).catch(({ name }) => name),
    );
    const waits = () =>
      [...attempts.values()].flatMap((actor) => actor.getSnapshot().context.claims.map(({ kind }) => kind));
    await until(() => waits().join() === 'memory,memory');
    sc.cancelJobGroup('impatient');
    await until(() => ends.length === 1);
    expect(ends[0]).toMatchObject({ attemptId: starts[2].attemptId, outcome: 'killed' });
    held[0].go('done');
    expect(await Promise.all(jobs)).toEqual([['done'], 0, 'AbortError']);
  });
});

describe('a loader', () => {
  test('G5: reads the cache again on entering the gate, though it never waited', async () => {
    const { sc, hooks, stop, held, executors } = rig({ executors: 1, slots: 2 });
    const cached = each(sc, 1)
      .mapAsync(() => stop.here())
      .cache();
    const first = cached.collect();
    await until(() => held.length === 1);
    // The second attempt has missed, and hears that no peer has the block only after the first has left the gate.
    const replies = [];
    hooks.toExecutor = (message) => (message.type === 'reply' ? replies.push(message) && [] : undefined);
    const second = cached.collect();
    await until(() => replies.length === 1);
    delete hooks.toExecutor;
    held[0].go('once');
    await first;
    executors[0].send(replies);
    expect([await second, held.length]).toEqual([['once'], 1]);
  });

  test('G6: computes, stores and returns a partition, also one that was cached once and lost', async () => {
    const { sc, share, executors, losses } = rig({ executors: 1 });
    let computations = 0;
    const compute = share(() => ++computations);
    const cached = each(sc, 1)
      .map(() => compute())
      .cache();
    expect([await cached.collect(), await cached.collect()]).toEqual([[1], [1]]);
    executors[0].kill();
    await until(() => losses.length === 1);
    expect([await cached.collect(), await cached.collect()]).toEqual([[2], [2]]);
  });
});

describe('races that Spark shipped', () => {
  test.each([
    ['wraps', (error) => Promise.reject(new Error('mine', { cause: error }))],
    ['swallows', () => []],
  ])(
    'SPARK-19276, A26: user code that %s a fetch failure does not stop the map output being rebuilt',
    async (_, handle) => {
      const { sc, hooks, ends } = rig({ maxFailures: 1 });
      hooks.toDriver = ({ report }) => void (ends.length === 0 && report?.mapStatus && rmSync(report.mapStatus.path));
      const guarded = pairs(sc)
        .groupByKey(1)
        .mapPartitions((records) => records.toArray().catch(handle));
      expect(await guarded.count()).toBe(4);
      expect(endings(ends)).toEqual(['succeeded', 'fetchFailed', 'succeeded', 'succeeded']);
    },
  );

  test('SPARK-23816, A25: a speculative attempt that is killed in the middle of a fetch ends as killed', async () => {
    let breakRead;
    const disk = {
      async open(path) {
        const file = await nodePorts.disk.open(path);
        const isCopy = starts.at(-1).speculative && !breakRead;
        return isCopy ? { ...file, read: () => new Promise((_, reject) => (breakRead = reject)) } : file;
      },
    };
    const { sc, stop, held, starts, ends, stages, advance, executors } = rig({ speculation: true, disk });
    const grouped = pairs(sc, 20).groupByKey(2);
    const job = sc.runJob(
      grouped,
      async (context, records) => (await records.toArray()) && context.partitionId === 1 && stop.here(),
    );
    await until(() => ends.length === 2 && held.length === 1);
    await advance(200);
    await until(() => breakRead);
    held[0].go();
    await job;
    await advance(0);
    breakRead(new Error('the read was cut short'));
    await until(() => ends.length === 4);
    expect(ends[3]).toMatchObject({ speculative: true, outcome: 'killed' });
    expect(executors.flatMap((link) => sent(link, 'dropShuffle'))).toEqual([]);
    expect(await grouped.count()).toBe(20);
    expect(stages.map(({ kind }) => kind)).toEqual(['shuffleMap', 'result', 'result']);
  });

  test.each([
    ['before', (launch, kill) => [kill, launch]],
    ['together with', (launch, kill) => [launch, kill]],
  ])(
    'SPARK-38916, A2, A21, C4: a kill that arrives %s the launch is remembered, and the body never starts',
    async (_, order) => {
      const { sc, hooks, share, ends, executors } = rig({ executors: 1 });
      const [reports, ran] = [reportsOf(hooks), []];
      let launch;
      hooks.toExecutor = (message) => {
        if (message.type === 'kill') return order(launch, message);
        if (message.task?.attemptNumber !== 0) return undefined;
        launch = message;
        sc.killAttempt(message.task.attemptId, { reason: 'early' });
        return [];
      };
      const [log, every] = [share(ran), sc.accumulator(0, { countFailedValues: true })];
      await sc.runJob(each(sc, 1), ({ attemptNumber }) => every.add(log.push(attemptNumber)));
      expect([ran, every.value, executors[0].executor.attempts.size]).toEqual([[1], 1, 0]);
      expect(ends[0]).toMatchObject({ outcome: 'killed', killReason: 'early' });
      expect(reports[0]).toMatchObject({ outcome: 'killed', updates: [] });
    },
  );

  test.each(['before', 'after'])(
    'SPARK-18406, L12, L13: records drained by another attempt %s their own has ended release only their own lock',
    async (when) => {
      const { sc, stop, held, ends, executors } = rig({ executors: 1, slots: 2 });
      const cached = sc.range(0, 3, 1, 1).cache();
      await cached.count();
      const [{ actor }] = executors[0].executor.services.blocks.store.blocks.values();
      const readers = () => actor.getSnapshot().context.readers.map(({ owner }) => owner);
      const read = async (context, records) => {
        await records[Symbol.asyncIterator]().next();
        const others = await stop.here({ records, attemptId: context.attemptId });
        if (others) await stop.here(await others.toArray().catch(String));
      };
      const jobs = Promise.all([sc.runJob(cached, read), sc.runJob(cached, read)]);
      await until(() => held.length === 2);
      const [owner, drainer] = held;
      expect(readers()).toHaveLength(2);
      const endOwner = () => owner.go() ?? until(() => ends.length === 2);
      if (when === 'after') await endOwner();
      drainer.go(owner.context.records);
      await until(() => held.length === 3);
      expect(held[2].context).toEqual(when === 'before' ? [1, 2] : expect.stringContaining('has ended'));
      expect(readers()).toEqual([drainer.context.attemptId]);
      await endOwner();
      expect(readers()).toEqual([drainer.context.attemptId]);
      held[2].go();
      await jobs;
      expect([readers(), endings(ends)]).toEqual([[], Array(3).fill('succeeded')]);
    },
  );
});
