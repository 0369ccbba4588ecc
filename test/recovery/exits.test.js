import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BACKENDS, folder, launch, project, rejection, start } from '../support/index.js';
import { childrenOf, filesIn, isRunning } from './processes.js';

const PATIENCE = { timeout: 30_000, interval: 20 };
const isWindows = process.platform === 'win32';

/** Makes temporary files. Its `save` creates the file `ready` when it is under way, and goes on once there is a file `go`. */
const program = (ending) => `
  import { existsSync, writeFileSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  import { createContext } from 'stagelet';

  const sc = createContext({ executors: 1, memory: '1MB' });
  sc.on('executorAdded', ({ pid }) => console.log('pid', pid)).on('executorLost', () => console.log('lost'));
  const groups = sc.range(0, 100, 1, 2).persist('DISK_ONLY').map((x) => [x, x]).groupByKey(2);
  await groups.count();
  const when = async (path) => { while (!existsSync(path)) await setTimeout(10); };
  const save = (wait = () => when('go')) =>
    groups.keys().mapPartitions(async (keys) => (writeFileSync('ready', ''), await wait(), keys)).saveAsTextFile('data/out');
  ${ending}`;

/** Runs the program in a process group of its own, until it is in the middle of its work. */
async function run(backend, ending) {
  const [cwd, temporary] = [project({ 'main.mjs': program(ending) }), folder()];
  const env = { ...process.env, STAGELET_BACKEND: backend, TMPDIR: temporary };
  const { child, output, ended } = launch(process.execPath, ['main.mjs'], { cwd, env, detached: true });
  const exited = new Promise((resolve) => child.on('exit', (code, signal) => resolve({ code, signal })));
  await expect.poll(() => existsSync(join(cwd, 'ready')) && output.stdout.includes('pid'), PATIENCE).toBe(true);
  const pids = [Number(/pid (\d+)/.exec(output.stdout)[1]), ...childrenOf(child.pid)];
  onTestFinished(() => pids.filter(isRunning).forEach((pid) => process.kill(pid, 'SIGKILL')));
  expect(filesIn(temporary)).not.toEqual([]);
  const list = (path) => (existsSync(path) ? readdirSync(path) : []);
  const leftovers = () => [...pids.filter(isRunning), ...list(temporary), ...list(join(cwd, 'data')).filter((name) => name !== 'out')];
  return {
    pid: child.pid,
    exited,
    ended,
    output,
    leftovers,
    touch: (name) => writeFileSync(join(cwd, name), ''),
    expectNothingLeft: () => expect.poll(leftovers, { timeout: 5000, interval: 20 }).toEqual([]),
  };
}

describe.skipIf(isWindows).each(BACKENDS)('on the %s backend, nothing is left', (backend) => {
  test.each([
    ['SIGINT', 'the driver'],
    ['SIGINT', 'its process group'],
    ['SIGTERM', 'the driver'],
  ])('after %s to %s', async (signal, target) => {
    const { pid, exited, expectNothingLeft, output } = await run(backend, 'await save();');
    process.kill(target === 'the driver' ? pid : -pid, signal);
    expect(await exited).toEqual({ code: null, signal });
    await expectNothingLeft();
    expect(output.stderr).toBe('');
  });

  test('after SIGKILL, with a task in an endless loop', async () => {
    const { pid, exited, expectNothingLeft } = await run(backend, 'await save(() => { for (;;); });');
    process.kill(pid, 'SIGKILL');
    await exited;
    await expectNothingLeft();
  });

  test('after an uncaught error', async () => {
    const { ended, touch, expectNothingLeft } = await run(backend, "save(); await when('end'); throw new Error('oops');");
    touch('end');
    expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('Error: oops') });
    await expectNothingLeft();
  });

  test('after process.exit(), even if a task makes a file at the last moment', async () => {
    const { ended, touch, expectNothingLeft } = await run(backend, `
      const late = sc.range(0, 1, 1, 1).mapAsync(() => (writeFileSync('ready', ''), when('exiting')));
      late.flatMap(() => new Array(1e6).fill(0.5)).persist('MEMORY_AND_DISK').count();
      await when('end');
      // A thread runs on during the program's own exit handlers, which come after stagelet's.
      process.on('exit', () => {
        writeFileSync('exiting', '');
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
      });
      process.exit(7);`);
    touch('end');
    expect(await ended).toMatchObject({ code: 7, stderr: '' });
    await expectNothingLeft();
  });

  test('without stop(), since an idle context lets the process end', async () => {
    const { ended, touch, expectNothingLeft } = await run(backend, "await save(); console.log('saved');");
    touch('go');
    expect(await ended).toMatchObject({ code: 0, stdout: expect.stringContaining('saved'), stderr: '' });
    await expectNothingLeft();
  });

  test('after a program has handled Ctrl-C itself, and gone on with the same executors', async () => {
    const { pid, ended, leftovers } = await run(backend, `
      process.on('SIGINT', () => writeFileSync('go', ''));
      await save();
      console.log(await groups.count());
      await sc.stop();`);
    process.kill(-pid, 'SIGINT');
    expect(await ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/^pid \d+\n100\n$/), stderr: '' });
    expect(leftovers()).toEqual([]);
  });
});

describe.each(BACKENDS)('on the %s backend', (backend) => {
  test('a context that never runs a job lets the process end', async () => {
    const cwd = project({ 'main.mjs': "import { createContext } from 'stagelet'; createContext({ executors: 1 });" });
    const temporary = folder();
    const env = { ...process.env, STAGELET_BACKEND: backend, TMPDIR: temporary };
    expect(await launch(process.execPath, ['main.mjs'], { cwd, env }).ended).toMatchObject({ code: 0, stderr: '' });
    expect(readdirSync(temporary)).toEqual([]);
  });

  test('stop() cancels running jobs, even one that ignores it, and may be called again', async () => {
    const [localDir, marks] = [folder(), folder()];
    const { sc, events } = start({ backend, localDir, executors: 1, killGrace: 100 });
    const groups = sc.range(0, 10, 1, 2).map((x) => [x, x]).groupByKey();
    const stuck = rejection(groups.forEach(() => new Promise(() => writeFileSync(join(marks, 'started'), ''))));
    await expect.poll(() => readdirSync(marks), PATIENCE).toEqual(['started']);
    const queued = rejection(groups.count());
    await Promise.all([sc.stop(), sc.stop()]);
    await sc.stop();

    for (const error of [await stuck, await queued]) expect(error).toMatchObject({ name: 'AbortError', message: expect.stringContaining('stopped') });
    expect(readdirSync(localDir)).toEqual([]);
    expect(events.executorAdded.filter(({ pid }) => pid !== process.pid && isRunning(pid))).toEqual([]);
    expect((await rejection(groups.count())).message).toMatch(/stopped\. Create another/);
  });
});

describe('progress bars', () => {
  const main = (options) => `
    import { existsSync } from 'node:fs';
    import { setTimeout } from 'node:timers/promises';
    import { createContext } from 'stagelet';
    const sc = createContext({ executors: 1, backend: 'inline', ...${JSON.stringify(options)} });
    await sc.range(0, 4, 1, 4).forEach(async (x) => { while (x === 2 && !existsSync('go')) await setTimeout(10); });
    console.log('done');`;
  const BAR = /Stage 0: forEach at main.mjs:\d+ \[=+ +\] 2\/4 \+1/;
  const CLEAR = '\r\x1b[K';

  test.skipIf(process.platform !== 'linux')('appear on a terminal by default, and leave the line clean', async () => {
    const cwd = project({ 'main.mjs': main({}) });
    const { output, ended } = launch('script', ['-qec', `'${process.execPath}' main.mjs`, '/dev/null'], { cwd });
    await expect.poll(() => output.stdout, PATIENCE).toMatch(BAR);
    writeFileSync(join(cwd, 'go'), '');
    const { stdout } = await ended;
    expect(stdout.slice(stdout.lastIndexOf(CLEAR))).toBe(`${CLEAR}done\r\n`);
    expect(stdout.split('\n')).toHaveLength(2);
  });

  test('go to stderr when asked for, and never to stdout', async () => {
    const cwd = project({ 'main.mjs': main({ progress: true }) });
    const { output, ended } = launch(process.execPath, ['main.mjs'], { cwd });
    await expect.poll(() => output.stderr, PATIENCE).toMatch(BAR);
    writeFileSync(join(cwd, 'go'), '');
    const { stdout, stderr } = await ended;
    expect(stdout).toBe('done\n');
    expect(stderr.endsWith(CLEAR)).toBe(true);
  });
});
