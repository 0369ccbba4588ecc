import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { folder, rejection, start } from '../support/index.js';
import { filesIn } from './processes.js';

const PATIENCE = { timeout: 30_000 };

const sums = (sc, maps = 4) => sc.range(0, 1000, 1, maps).map((x) => [x % 10, x]).reduceByKey((a, b) => a + b, 3);
const stagesSince = (events, from = 0) => events.stageStart.slice(from).map(({ kind, taskCount }) => `${kind}:${taskCount}`);

test('S1, S2: only an action starts a job, which is cut into stages at its shuffles', async () => {
  const { sc, events } = start();
  const joined = sums(sc).map(([key, sum]) => [key % 2, sum]).groupByKey(2).filter(() => true);
  await expect.poll(() => events.executorAdded.length, PATIENCE).toBe(2);
  expect(events.jobStart).toEqual([]);

  expect(await joined.count()).toBe(2);
  expect(await sc.range(0, 10, 1, 5).map((x) => x).count()).toBe(10);
  expect(events.jobStart.map(({ jobId, resultStageId }) => [jobId, resultStageId])).toEqual([[0, 2], [1, 3]]);
  expect(events.stageStart.map(({ jobId, parentStageIds }) => [jobId, parentStageIds])).toEqual([[0, []], [0, [0]], [0, [1]], [1, []]]);
  const tasks = (kind, stageId, count) => Array.from({ length: count }, (_, partition) => `${kind}(${stageId}, ${partition})`);
  expect(events.attemptStart.map(({ task }) => task)).toEqual([
    ...tasks('ShuffleMapTask', 0, 4), ...tasks('ShuffleMapTask', 1, 3), ...tasks('ResultTask', 2, 2), ...tasks('ResultTask', 3, 5),
  ]);
});

test('S3: a stage waits for all its parents, runs only what is missing, and is skipped behind a full cache', async () => {
  const { sc, events } = start();
  let endedBeforeResult;
  sc.on('stageStart', ({ kind }) => kind === 'result' && (endedBeforeResult ??= events.attemptEnd.length));
  const pairs = (count) => sc.range(0, 10, 1, count).map((x) => [x, x]);
  const cached = pairs(2).join(pairs(5), 3).cache();
  await sc.runJob(cached, (_, records) => records.toArray(), { partitions: [1] });
  expect(endedBeforeResult).toBe(7);
  expect(stagesSince(events)).toEqual(['shuffleMap:2', 'shuffleMap:5', 'result:1']);

  // The map output is gone and the driver knows it, but the replicas make the RDD whole without it.
  const replicated = sums(sc).persist('MEMORY_ONLY_2');
  await replicated.count();
  process.kill(events.executorAdded[0].pid, 'SIGKILL');
  await expect.poll(() => events.executorLost.length, PATIENCE).toBe(1);
  const from = events.stageStart.length;
  expect(await replicated.values().sum()).toBe(499_500);
  expect(stagesSince(events, from)).toEqual(['result:3']);
});

test('S4: jobs share a running map stage, and reuse its output later', async () => {
  const { sc, events } = start();
  const shared = sums(sc);
  expect(await Promise.all([shared.count(), shared.values().sum()])).toEqual([10, 499_500]);
  expect(await shared.keys().sum()).toBe(45);
  expect(stagesSince(events)).toEqual(['shuffleMap:4', 'result:3', 'result:3', 'result:3']);
});

test('S7, S8: map output that is deleted, emptied, truncated or changed in any part is fetched again', async () => {
  const localDir = folder();
  const { sc, events } = start({ localDir, executors: 1 });
  const rewrite = (change) => (path) => writeFileSync(path, change(readFileSync(path)));
  const flip = (share) => rewrite((bytes) => ((bytes[Math.floor(share * (bytes.length - 1))] ^= 1), bytes));
  const damages = [
    rmSync,
    (path) => truncateSync(path),
    rewrite((bytes) => bytes.subarray(0, -1)),
    rewrite((bytes) => bytes.fill(0)),
    ...[0, 0.1, 0.3, 0.5, 0.7, 0.9, 1].map(flip),
  ];
  const values = sums(sc, 1).values();
  await values.sum();
  for (const damage of damages) {
    const from = events.attemptEnd.length;
    filesIn(localDir).forEach((path) => damage(path));
    expect(await values.sum()).toBe(499_500);
    expect(events.attemptEnd.slice(from).filter(({ outcome }) => outcome !== 'succeeded')).toMatchObject([
      { outcome: 'fetchFailed', charged: false },
    ]);
  }
});

test('S13, S3: a lost executor takes its blocks, map output and attempts with it, and only those are redone', async () => {
  const localDir = folder();
  const { sc, events } = start({ localDir });
  await expect.poll(() => events.executorAdded.length, PATIENCE).toBe(2);
  const { executorId, pid } = events.executorAdded[0];
  const cached = sc.range(0, 1000, 1, 4).cache();
  const totals = cached.map((x) => [x % 10, x]).reduceByKey((a, b) => a + b, 3).values();
  await totals.sum();
  const own = (list) => list.filter((event) => event.executorId === executorId);
  const blocks = own(events.blockUpdated).map(({ blockId }) => blockId);
  const waiting = sc.runJob(sc.range(0, 2, 1, 2), (task) =>
    task.executorId === executorId ? new Promise(() => {}) : task.partitionId,
  );
  await expect.poll(() => own(events.attemptStart).at(-1).jobId, PATIENCE).toBe(1);
  process.kill(pid, 'SIGKILL');

  expect(await waiting).toEqual([0, 1]);
  expect(own(events.attemptEnd).at(-1)).toMatchObject({ jobId: 1, outcome: 'lost' });
  expect(events.executorLost).toEqual([{ executorId, pid, reason: expect.stringContaining('SIGKILL') }]);
  expect(own(events.blockUpdated).filter(({ stored }) => !stored).map(({ blockId }) => blockId)).toEqual(blocks);
  expect(filesIn(localDir).filter((path) => path.includes(executorId))).toEqual([]);
  await expect.poll(() => events.executorAdded.length, PATIENCE).toBe(3);
  expect(events.stageStart).toHaveLength(3);

  expect(await totals.sum()).toBe(499_500);
  expect(stagesSince(events, 3)).toEqual([`shuffleMap:${blocks.length}`, 'result:3']);
});

test('S15: a failed job rejects once and kills its other attempts', async () => {
  const { sc, events } = start({ executors: 1, slots: 3, maxFailures: 1 });
  const error = await rejection(
    sc.range(0, 3, 1, 3).forEach(async (x) => {
      const { signal } = TaskContext.get();
      if (x > 0) await new Promise((resolve) => (signal.aborted ? resolve() : (signal.onabort = resolve)));
      throw new Error(`bad ${x}`);
    }),
  );
  expect(error.cause.message).toBe('bad 0');
  await expect.poll(() => events.attemptEnd.map(({ outcome }) => outcome), PATIENCE).toEqual(['failed', 'killed', 'killed']);
  expect(events.jobEnd).toMatchObject([{ outcome: 'failed' }]);
});
