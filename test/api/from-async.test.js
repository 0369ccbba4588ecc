import { createReadStream, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PassThrough, Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { folder, launch, project, rejection, start } from '../support/index.js';
import { newBoard, PATIENTLY } from '../tasks/support.js';
import { onEveryBackend, upTo } from './support.js';

/** A source of these records, and what has been done to it. */
function tracked(records) {
  const state = { pulled: 0, isClosed: false };
  async function* generate() {
    try {
      for (const record of records) yield (state.pulled++, record);
    } finally {
      state.isClosed = true;
    }
  }
  return [generate(), state];
}

function* endless() {
  for (let x = 0; ; x++) yield x;
}

const inline = (options) => start({ backend: 'inline', ...options }).sc;
const spoolsIn = (localDir) => readdirSync(localDir, { recursive: true }).filter((path) => path.includes('spool-'));

onEveryBackend((suite) => {
  test('I1: fromAsync gives the records in order, in even partitions', async () => {
    const check = async (length, partitions) => {
      const parts = await suite.sc.fromAsync(tracked(upTo(length))[0], { partitions }).glom().collect();
      expect(parts.flat()).toEqual(upTo(length));
      expect(parts.map((part) => Math.abs(part.length - length / partitions) < 1)).toEqual(upTo(partitions).map(() => true));
    };
    await suite.holds([fc.nat(10_000), fc.integer({ min: 1, max: 5 })], check, [[0, 2], [2, 3], [8192, 2]]);
  });

  test('I1: the source is read once, for retries, concurrent actions and later ones', async () => {
    const [source, state] = tracked(upTo(5000).map((x) => ({ x, text: 'a'.repeat(300), at: new Date(x) })));
    const rdd = suite.sc.fromAsync(source);
    await sleep(10);
    expect(state.pulled).toBe(0);
    const failOnce = ({ at }) => (TaskContext.get().attemptNumber === 0 ? JSON.parse('{') : at.getTime());
    expect(await Promise.all([rdd.count(), rdd.map(failOnce).sum()])).toEqual([5000, 12_497_500]);
    expect([(await rdd.first()).x, await rdd.getNumPartitions(), state.pulled]).toEqual([0, 2, 5000]);
  });

  test('I5: unordered iteration gives partitions as they finish', async () => {
    const board = newBoard();
    const rdd = suite.sc.range(0, 20, 1, 10).mapAsync(async (x) => (x === 0 && (await board.until('go')), x));
    const seen = [];
    for await (const x of rdd.toLocalIterator({ ordered: false })) if (seen.push(x) === 18) board.raise('go');
    expect(seen).toEqual([...upTo(20).slice(2), 0, 1]);
  });
}, { localityWait: 0 });

test('I5: unordered iteration fails as soon as any partition does, and leaving it cancels the rest', async () => {
  const { sc, events } = start({ backend: 'inline', maxFailures: 1 });
  const firstHangs = (then) =>
    sc.range(0, 2, 1, 2).mapAsync((x) => (x === 0 ? sleep(1e6, x, { signal: TaskContext.get().signal }) : then(x))).toLocalIterator({ ordered: false });
  expect((await rejection(firstHangs(() => Promise.reject(new Error('bad'))).next())).cause.message).toBe('bad');
  for await (const _ of firstHangs((x) => x)) break;
  await expect.poll(() => events.jobEnd.map(({ outcome }) => outcome)).toEqual(['failed', 'cancelled', 'succeeded', 'cancelled']);
  expect(() => sc.emptyRDD().toLocalIterator({ ordered: 0 })).toThrow(/'ordered' of toLocalIterator/);
});

test('I1: streams and readline lose nothing, however late the first action is', async () => {
  const sc = inline();
  const path = join(folder({ 'a.txt': 'a\nb\nc' }), 'a.txt');
  const sources = [createInterface({ input: createReadStream(path) }), Readable.from(['a', 'b', 'c']), ReadableStream.from(['a', 'b', 'c'])];
  const rdds = sources.map((source) => sc.fromAsync(source));
  await sleep(50);
  for (const rdd of rdds) expect(await rdd.collect()).toEqual(['a', 'b', 'c']);
});

test('I1: a source far larger than the heap goes through', async () => {
  const cwd = project({
    'main.mjs': `
      import { createContext } from 'stagelet';
      async function* rows() {
        for (let x = 0; x < 2000; x++) yield { x, text: Buffer.alloc(100_000, String(x)).toString() };
      }
      const rdd = createContext({ executors: 1, backend: 'inline' }).fromAsync(rows());
      console.log(await rdd.map(({ text }) => text.length).sum(), await rdd.getNumPartitions());`,
  });
  expect(await launch(process.execPath, ['--max-old-space-size=64', 'main.mjs'], { cwd }).ended).toMatchObject({ code: 0, stdout: '200000000 6\n' });
});

test('I1: durable work on it is reused only if the records are the same', async () => {
  const [checkpointDir, board] = [folder(), newBoard()];
  const run = (records) =>
    inline({ checkpointDir }).fromAsync(tracked(records)[0], { partitions: 1 }).map((x) => (board.note(x), -x)).durable('negated').collect();
  expect([await run([1, 2]), await run([1, 2]), await run([1, 3])]).toEqual([[-1, -2], [-1, -2], [-1, -3]]);
  expect(board.notes()).toEqual([1, 2, 1, 3]);
});

test('I2: a source that throws fails every action with its error, and leaves no file', async () => {
  const localDir = folder();
  const sc = inline({ localDir });
  const cause = new RangeError('the connection broke');
  async function* broken() {
    yield* upTo(5000);
    throw cause;
  }
  const rdd = sc.fromAsync(broken());
  for (const error of [...(await Promise.all([rdd.count(), rdd.take(1)].map(rejection))), await rejection(rdd.count())]) {
    expect(error).toMatchObject({ name: 'JobFailedError', message: expect.stringContaining('threw after 5000 records: the connection broke') });
    expect(error.cause).toBe(cause);
  }
  expect(spoolsIn(localDir)).toEqual([]);
});

test('I2: a stream that fails before the first action, or is destroyed half way, is not taken for complete', async () => {
  const sc = inline();
  const missing = sc.fromAsync(createReadStream(join(folder(), 'missing')));
  await sleep(50);
  expect((await rejection(missing.count())).cause.code).toBe('ENOENT');
  const stream = new PassThrough({ objectMode: true });
  const counted = rejection(sc.fromAsync(stream).count());
  stream.write(1);
  await sleep(20);
  stream.destroy();
  expect((await counted).cause.code).toBe('ERR_STREAM_PREMATURE_CLOSE');
});

test('I2: a record that cannot travel closes the source, and a lost file is an error', async () => {
  const localDir = folder();
  const sc = inline({ localDir });
  const [source, state] = tracked([{ lookup: new WeakMap(), promise: Promise.resolve() }, ...upTo(10_000)]);
  expect((await rejection(sc.fromAsync(source).count())).message).toMatch(/WeakMap|Promise/);
  expect(state.isClosed).toBe(true);
  const rdd = sc.fromAsync(tracked([1])[0]);
  await rdd.count();
  rmSync(join(localDir, spoolsIn(localDir)[0]));
  expect((await rejection(rdd.count())).message).toMatch(/Cannot read the records of fromAsync\(\).*only once/);
});

test('I3: a cancelled action stops pulling, and the next carries on', async () => {
  const sc = inline();
  const [source, state] = tracked(upTo(20_000));
  const controller = new AbortController();
  async function* aborting() {
    for await (const x of source) yield (x === 5000 && controller.abort(), x);
  }
  const rdd = sc.fromAsync(aborting());
  expect((await rejection(rdd.count({ signal: controller.signal }))).name).toBe('AbortError');
  await sleep(50);
  expect(state.pulled).toBeLessThan(5010);
  expect(await rdd.collect()).toEqual(upTo(20_000));
});

test('I3: stopping the context closes a source that is being read', async () => {
  const localDir = folder();
  const sc = inline({ localDir });
  const [[source, state], stream] = [tracked(endless()), new PassThrough()];
  const errors = [source, stream].map((each) => rejection(sc.fromAsync(each).count()));
  await expect.poll(() => state.pulled, PATIENTLY).toBeGreaterThan(10_000);
  await sc.stop();
  expect((await Promise.all(errors)).map(({ name }) => name)).toEqual(['AbortError', 'AbortError']);
  expect([state.isClosed, stream.destroyed, readdirSync(localDir)]).toEqual([true, true, []]);
});

test.for([1, 2, 5000])('I4: a source that yields one object %i times gives each record as it was', async (length) => {
  async function* rows() {
    const row = {};
    for (let x = 0; x < length; x++) yield Object.assign(row, { x });
    row.x = -1;
  }
  expect(await inline().fromAsync(rows()).map(({ x }) => x).collect()).toEqual(upTo(length));
});

test('I4: so does one that reuses a large buffer, and reuse that starts late is an error', async () => {
  async function* chunks() {
    const buffer = Buffer.alloc(1 << 20);
    for (let x = 0; x < 6; x++) yield buffer.fill(x);
  }
  async function* late() {
    const row = {};
    for (let x = 0; x < 100; x++) yield x < 10 ? { x } : Object.assign(row, { x });
  }
  const sc = inline();
  expect(await sc.fromAsync(chunks()).map((chunk) => chunk[0]).collect()).toEqual(upTo(6));
  expect((await rejection(sc.fromAsync(late()).count())).message).toMatch(/changed after it had been yielded/);
});

test('fromAsync refuses what it cannot read, or has been given before', () => {
  const sc = inline();
  const [source] = tracked([]);
  expect(() => sc.fromAsync([1])).toThrow(/an async iterable.*parallelize/);
  expect(() => sc.fromAsync(async function* () {})).toThrow(/an async iterable/);
  expect(() => sc.fromAsync(source, { partitions: 0 })).toThrow(/'partitions' of fromAsync/);
  sc.fromAsync(source);
  expect(() => sc.fromAsync(source)).toThrow(/passed to fromAsync\(\) before/);
});
