import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { TaskContext } from 'stagelet';
import { shared, simulate } from 'stagelet/testing';
import { describe, expect, test } from 'vitest';
import { eventsDuring, onEveryBackend, upTo } from '../api/support.js';
import { folder, launch, project, start } from '../support/index.js';
import { virtualClock } from '../support/rates.js';
import { linesOf } from '../ui/support.js';
import { newBoard, PATIENTLY } from './support.js';

/** Runs a job that halts at some records, and gives the progress that it comes to rest at, and the last of its stage. */
async function halted(sc, isHalt, run, isExpected) {
  const board = newBoard();
  const halt = async (record) => (isHalt(record) && (await board.until('go')), record);
  let atRest;
  const events = await eventsDuring(sc, 'progress', async (events) => {
    const job = run(halt);
    await expect.poll(() => (atRest = events.at(-1)), PATIENTLY).toSatisfy((event) => event && isExpected(event));
    board.raise('go');
    await job;
  });
  return { atRest, last: events.at(-1) };
}

onEveryBackend((suite) => {
  test('V1, V2: running attempts count, record by record', async () => {
    const run = (halt) => suite.sc.range(0, 2000, 1, 2).mapAsync(halt, { concurrency: 1 }).count();
    const { atRest, last } = await halted(suite.sc, (x) => x % 1000 === 249, run, ({ recordsRead }) => recordsRead === 500);
    expect(atRest).toMatchObject({ taskCount: 2, tasksDone: 0, fraction: expect.closeTo(0.25), name: expect.stringMatching(/^count at/) });
    expect(last).toMatchObject({ stageId: atRest.stageId, tasksDone: 2, recordsRead: 2000, fraction: 1, remainingMs: 0 });
  });
});

describe('V2: progress follows the slowest reader', () => {
  const READERS = {
    forEach: (rdd, halt) => rdd.forEach(halt),
    forEachPartition: (rdd, halt) =>
      rdd.forEachPartition(async (records) => {
        for await (const record of records) await halt(record);
      }),
    mapBatches: (rdd, halt) => rdd.mapBatches((batch) => Promise.all(batch.map(halt)), { size: 10 }).count(),
    'mapAsync after filter': (rdd, halt) => rdd.filter((x) => x % 2 === 1).mapAsync(halt, { concurrency: 1 }).count(),
    'mapAsync after flatMap': (rdd, halt) => rdd.flatMap((x) => [-1, -1, x]).mapAsync(halt, { concurrency: 1 }).count(),
  };
  test.for(Object.keys(READERS))('%s', async (name) => {
    const { sc } = start({ backend: 'inline', executors: 1 });
    const run = (halt) => READERS[name](sc.parallelize(upTo(4000), 1), halt);
    const { atRest } = await halted(sc, (x) => x === 999, run, ({ recordsRead }) => Math.abs(recordsRead - 1000) <= 10);
    expect(atRest.fraction).toBeCloseTo(0.25, 1);
  });
});

describe('V3: the fraction of a file', () => {
  const rows = upTo(40_000).map((id) => ({ id: 100_000 + id, text: String(Math.sin(id)).slice(0, 12) }));
  const lines = rows.map((row) => JSON.stringify(row)).join('\n');
  const FILES = {
    text: (sc) => sc.jsonLines(folder({ 'a.jsonl': lines }), 1),
    gzip: (sc) => sc.jsonLines(folder({ 'a.jsonl.gz': gzipSync(lines) }), 1),
    async Parquet(sc) {
      const path = join(folder(), 'out');
      await sc.parallelize(rows, 1).saveAsParquet(path);
      return [sc.parquetFile(path, { partitions: 1, columns: ['id'] })];
    },
    'files of unlike sizes': (sc) => sc.jsonLines(folder({ 'a.gz': gzipSync('{}'), 'b.gz': gzipSync(lines) }), 2),
  };
  test.for(Object.keys(FILES))('%s', async (name) => {
    const { sc } = start({ backend: 'inline' });
    const [rdd] = [await FILES[name](sc)].flat();
    const run = (halt) => rdd.mapAsync(halt, { concurrency: 1 }).count();
    const { atRest } = await halted(sc, ({ id }) => id === 109_999, run, ({ recordsRead }) => Math.abs(recordsRead - 10_000) <= 1);
    expect(atRest.fraction).toBeCloseTo(0.25, 1);
  });
});

test('V2, V3: a durable RDD counts what it reuses once, and what it computes record by record', async () => {
  const checkpointDir = folder();
  const linesFrom = (first) => upTo(1000).map((x) => first + x).join('\n');
  const input = folder({ a: linesFrom(1000), b: linesFrom(2000) });
  const countWith = (sc, fn) => sc.jsonLines(input, 1).mapAsync(fn, { concurrency: 1 }).durable('numbers', { version: '1' }).count();
  const first = start({ backend: 'inline', checkpointDir, maxFailures: 1 }).sc;
  await expect(countWith(first, (x) => (x === 2300 ? Promise.reject(new Error('stop')) : x))).rejects.toThrow('stop');
  const { sc } = start({ backend: 'inline', checkpointDir });
  const { atRest, last } = await halted(sc, (x) => x === 2499, (halt) => countWith(sc, halt), ({ recordsRead }) => recordsRead === 1500);
  expect([atRest.fraction, last.recordsRead]).toEqual([expect.closeTo(0.75), 2000]);
});

test('V3: a stage that reads a shuffle counts records, and has no estimate', async () => {
  const { sc } = start({ backend: 'inline', executors: 1 });
  const run = (halt) => sc.range(0, 100).keyBy((x) => x % 10).groupByKey(1).forEach(halt);
  const { atRest } = await halted(sc, ([key]) => key === 9, run, ({ stageId, recordsRead }) => stageId === 1 && recordsRead > 0);
  expect(atRest).toMatchObject({ fraction: undefined, remainingMs: undefined });
});

test('V1: a retried task counts once, and skipped records show while it runs', async () => {
  const { sc } = start({ backend: 'inline', executors: 1 });
  const failOnce = (x) => (x === 90 && TaskContext.get().attemptNumber === 0 ? JSON.parse('{') : x);
  const isHalt = (x) => x === 50 && TaskContext.get().attemptNumber === 1;
  const run = (halt) =>
    sc.range(0, 100, 1, 1).map(failOnce).mapAsync((x) => (x % 10 === 0 && x !== 50 ? Promise.reject(x) : halt(x)), { concurrency: 1, onError: 'skip' }).count();
  const { atRest, last } = await halted(sc, isHalt, run, ({ recordsRead }) => recordsRead === 51);
  expect([atRest.skippedRecords, last.skippedRecords, last.recordsRead]).toEqual([5, 9, 100]);
});

test('V3: the rate and the estimate are those of the records that go through', async () => {
  const program = async (sc) => {
    const { now, after } = virtualClock(sc);
    const pause = shared(() => new Promise((resolve) => after(1000, resolve)));
    const events = [];
    sc.on('progress', (event) => events.push({ ...event, time: now() }));
    await sc.range(0, 800, 1, 4).mapAsync(pause, { concurrency: 2 }).count();
    return events;
  };
  const { result: events } = await simulate({ executors: 2, slots: 1, speculation: false, seed: 1, order: [], faults: [] }, program, { patience: 0 });
  expect(events.length).toBeGreaterThan(30);
  for (const { recordsPerSecond, remainingMs, time } of events.slice(8, -8)) {
    expect(Math.abs(recordsPerSecond / 4 - 1)).toBeLessThan(0.2);
    expect(Math.abs(remainingMs / (events.at(-1).time - time) - 1)).toBeLessThan(0.25);
  }
});

test('V1: events come a few times a second, and the log takes only news', async () => {
  const eventLog = join(folder(), 'run.jsonl');
  const { sc } = start({ backend: 'inline', executors: 1, eventLog });
  const board = newBoard();
  await eventsDuring(sc, 'progress', async (events) => {
    const job = sc.range(0, 10, 1, 1).forEach((x) => x === 4 && board.until('go'));
    await expect.poll(() => events.length, PATIENTLY).toBeGreaterThan(12);
    board.raise('go');
    await job;
    const { length } = events;
    await sleep(300);
    expect(events).toHaveLength(length);
  });
  expect(linesOf(eventLog).filter(({ type }) => type === 'progress')).toMatchObject([
    { stageId: 0, recordsRead: 5, fraction: 0.5, remainingMs: expect.any(Number) },
    { stageId: 0, recordsRead: 5, fraction: 0.5, recordsPerSecond: 0 },
  ]);
});

test('the bar shows records, their rate and the time left', async () => {
  const cwd = project({
    'main.mjs': `
      import { setTimeout } from 'node:timers/promises';
      import { createContext } from 'stagelet';
      await createContext({ executors: 1, backend: 'inline', progress: true }).range(0, 1e5, 1, 1).forEach(() => setTimeout(10));`,
  });
  const { output } = launch(process.execPath, ['main.mjs'], { cwd });
  await expect.poll(() => output.stderr, PATIENTLY).toMatch(/\] 0\/1 \+1, \d+ records, [\d.]+\/s, [\d.]+ (min|h) left\r/);
});
