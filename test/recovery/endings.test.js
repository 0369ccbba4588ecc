import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { TaskContext } from 'stagelet';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { BACKENDS, folder, launch, project, rejection, start } from '../support/index.js';

const pairs = (sc) => sc.range(0, 100, 1, 2).map((x) => [x % 5, x]);

async function expectEnding(sc, action, ...messages) {
  const error = await rejection(action);
  expect(error.name).toBe('JobFailedError');
  for (const message of messages) expect(error.message).toMatch(message);
  expect(await sc.range(0, 100, 1, 2).sum()).toBe(4950);
  return error;
}

/** Executors pass their last words on to the driver's stderr. */
function silenceStderr() {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
}

describe.each(BACKENDS)('on the %s backend', (backend) => {
  test('an unwritable localDir, output folder or checkpointDir is named, and works once it is mended', async () => {
    const file = join(folder({ file: '' }), 'file');
    const { sc } = start({ backend, executors: 1, localDir: join(file, 'local'), checkpointDir: join(file, 'checkpoints') });
    const cause = /part of that path is a file, not a folder.*Move that file away/;
    const groups = pairs(sc).groupByKey();
    const marked = pairs(sc).checkpoint();
    await expectEnding(sc, groups.count(), join(file, 'local'), cause, "'localDir'");
    await expectEnding(sc, pairs(sc).saveAsJsonLines(join(file, 'out')), join(file, 'out'), cause, 'another folder');
    await expectEnding(sc, marked.count(), join(file, 'checkpoints'), cause);

    rmSync(file);
    expect(await groups.count()).toBe(5);
    expect(await marked.count()).toBe(100);
    await pairs(sc).saveAsJsonLines(join(file, 'out'));
    expect(readdirSync(join(file, 'out'))).toHaveLength(3);
  });

  test('T6: results past maxResultSize fail without a retry, from one task or from all together', async () => {
    const { sc, events } = start({ backend, executors: 1, maxResultSize: '100KB' });
    const texts = (partitions) => sc.range(0, 200, 1, partitions).map((x) => String(x).padEnd(1000));
    const advice = /larger than the limit of 100 KB.*for await.*'maxResultSize'/;
    await expectEnding(sc, texts(1).collect(), advice);
    await expectEnding(sc, texts(10).collect(), advice);
    expect(events.attemptStart.filter(({ attemptNumber }) => attemptNumber > 0)).toEqual([]);
    let count = 0;
    for await (const _ of texts(10)) count++;
    expect(count).toBe(200);
  });

  test.skipIf(process.platform === 'win32')('a limit on file size is named', async () => {
    const cwd = project({
      'main.mjs': `
        import { createContext } from 'stagelet';
        const sc = createContext({ executors: 1 });
        const groups = (partitions) => sc.range(0, 2000, 1, partitions).map((x) => [x, String(x).padEnd(1000)]).groupByKey(1);
        console.log(await groups(1).count().catch((error) => error.message));
        console.log(await groups(20).count());`,
    });
    const env = { ...process.env, STAGELET_BACKEND: backend };
    const { stdout } = await launch('sh', ['-c', 'ulimit -f 1000 && exec "$0" main.mjs', process.execPath], { cwd, env }).ended;
    expect(stdout).toMatch(/larger than the system allows \(EFBIG\)\. Use more partitions.*\n2000\n$/);
  });
});

// Inline executors share the driver's heap and its fate, so none of this applies to them.
describe.each(['process', 'thread'])('when a task ends its %s', (backend) => {
  const exhaust = () => {
    for (const kept = []; ; ) kept.push(new Array(100_000).fill(0.5));
  };
  const HEAP = /ran out of heap memory, with 'memory' at 32 MB\. Raise that option, use more partitions/;

  test('by exhausting the heap in a map stage', async () => {
    silenceStderr();
    const { sc, events } = start({ backend, executors: 1, memory: '32MB', maxFailures: 2 });
    const error = await expectEnding(sc, pairs(sc).map(exhaust).groupByKey().count(), HEAP, 'after 2 attempts');
    expect(error).toMatchObject({ stageId: 0, partitionId: 0 });
    expect(events.executorLost).toHaveLength(2);
  });

  test('by exhausting the heap in a reduce stage, whose input goes with it each time', async () => {
    silenceStderr();
    const { sc } = start({ backend, executors: 1, memory: '32MB' });
    expect((await expectEnding(sc, pairs(sc).groupByKey(1).map(exhaust).count(), HEAP)).stageId).toBe(1);
  });

  test('by process.exit(), an uncaught error or an unhandled rejection', async () => {
    silenceStderr();
    const { sc } = start({ backend, executors: 1, maxFailures: 1 });
    const advice = 'must not call process.exit() or leave an error uncaught';
    const one = sc.range(0, 1, 1, 1);
    await expectEnding(sc, one.forEach(() => process.exit(0)), 'exited with code 0', advice);
    const throwLater = () => new Promise(() => setTimeout(() => JSON.parse('a stray error')));
    await expectEnding(sc, one.forEach(throwLater), advice, 'a stray error');
    const rejectAside = () => new Promise(() => void Promise.reject(new Error('a stray rejection')));
    await expectEnding(sc, one.forEach(rejectAside), advice, 'a stray rejection');
  });

  test('T4: only the culprit is charged, once it has run alone', async () => {
    const { sc, events } = start({ backend, executors: 1, slots: 2, maxFailures: 1 });
    const job = sc.range(0, 2, 1, 2).forEach(async (x) => {
      if (x === 0 && TaskContext.get().attemptNumber === 0) await new Promise(() => {});
      if (x === 1) process.exit(3);
    });
    expect((await expectEnding(sc, job, 'exited with code 3')).partitionId).toBe(1);
    expect(events.attemptEnd.filter(({ charged }) => charged)).toMatchObject([{ partitionId: 1, attemptNumber: 1 }]);
  });
});

test('T7: executors that cannot start fail the job with their own words, and the next job tries again', async () => {
  silenceStderr();
  const preload = join(folder({ 'preload.cjs': "throw new Error('no licence for this machine');" }), 'preload.cjs');
  vi.stubEnv('NODE_OPTIONS', `--require ${JSON.stringify(preload)}`);
  onTestFinished(() => vi.unstubAllEnvs());
  const { sc, events } = start({ backend: 'process', executors: 1 });
  const error = await rejection(sc.range(0, 10).count());
  expect(error.name).toBe('JobFailedError');
  expect(error.message).toMatch(/3 in a row failed to start.*no licence for this machine.*next job will try again/s);
  expect(error.message).not.toContain('A task must not');
  expect(events.executorLost).toEqual([]);
  vi.unstubAllEnvs();
  expect(await sc.range(0, 10).count()).toBe(10);
});
