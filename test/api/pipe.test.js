import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, rejection, start } from '../support/index.js';
import { onEveryBackend } from './support.js';

const PATIENCE = { timeout: 30_000 };

/** Starts a process of its own, writes that one's id, and waits for it. */
const LINGERING = 'sleep 600 & echo $! > pid.new; mv pid.new pid; echo started; wait';

async function pidIn(cwd) {
  await expect.poll(() => existsSync(join(cwd, 'pid')), PATIENCE).toBe(true);
  return Number(readFileSync(join(cwd, 'pid'), 'utf8'));
}

/** An orphan may stay a zombie where nothing reaps it. */
function isRunning(pid) {
  try {
    const stat = process.platform === 'linux' ? readFileSync(`/proc/${pid}/stat`) : execFileSync('ps', ['-o', 'stat=', '-p', pid]);
    return !/(^|\) )Z/.test(stat);
  } catch {
    return false;
  }
}

onEveryBackend((suite) => {
  const one = () => suite.sc.parallelize(['x'], 1);

  test('a command line goes to the shell, and an argument list does not', async () => {
    expect(await suite.sc.parallelize(['b', 'a', 'b'], 1).pipe('sort | uniq').collect()).toEqual(['a', 'b']);
    expect(await one().pipe(['printf', '%s\\n', '$HOME; *', '']).collect()).toEqual(['$HOME; *', '']);
  });

  test('records are written as saveAsTextFile writes them, and lines are read as textFile reads them', async () => {
    expect(await suite.sc.parallelize([1n, { a: [1] }, 'é'], 1).pipe('cat').collect()).toEqual(['1', '{"a":[1]}', 'é']);
    expect(await one().pipe(['printf', 'a\\r\\n\\nlast']).collect()).toEqual(['a', '', 'last']);
    expect((await rejection(one().pipe(['printf', '\\377']).collect())).message).toMatch(/not UTF-8/);
  });

  test('far more than a pipe holds gets through whole', async () => {
    const rdd = suite.sc.range(0, 50_000, 1, 1).map((x) => `${x}€€€€€€€`).pipe('cat');
    expect(await rdd.zipWithIndex().filter(([line, index]) => line === `${index}€€€€€€€`).count()).toBe(50_000);
  });

  test('neither side runs ahead of the other', async () => {
    const endless = suite.sc.range(0, 1e15, 1, 1);
    expect(await endless.pipe('head -n 2').collect()).toEqual(['0', '1']);
    expect(await endless.pipe('cat').take(2)).toEqual(['0', '1']);
    expect(await endless.pipe(['yes']).take(2)).toEqual(['y', 'y']);
  });

  test('a failure has the exit code and the end of stderr', async () => {
    const error = await rejection(one().pipe('echo partial; echo "no such" table >&2; exit 3').collect());
    expect(error.message).toMatch(/exited with code 3.*no such table/s);
    expect(error.cause).toMatchObject({ exitCode: 3, stderr: 'no such table\n' });
    expect((await rejection(one().pipe(['no-such-program']).count())).message).toMatch(/code 127.*no-such-program/s);
    expect((await rejection(one().pipe('cat', { cwd: join(folder(), 'gone') }).count())).message).toMatch(/could not be started in .*gone/);
    expect((await rejection(one().map(JSON.parse).pipe('cat').count())).cause.name).toBe('SyntaxError');
  });

  test('the command and its children die when the attempt is killed', async () => {
    const [cwd, controller] = [folder(), new AbortController()];
    const failure = rejection(one().pipe(LINGERING, { cwd }).count({ signal: controller.signal }));
    const pid = await pidIn(cwd);
    expect(isRunning(pid)).toBe(true);
    controller.abort();
    expect((await failure).name).toBe('AbortError');
    await expect.poll(() => isRunning(pid), PATIENCE).toBe(false);
  });

  test('they die when the attempt needs no more records', async () => {
    const cwd = folder();
    expect(await one().pipe(LINGERING, { cwd }).first()).toBe('started');
    const pid = await pidIn(cwd);
    await expect.poll(() => isRunning(pid), PATIENCE).toBe(false);
  });
});

test('they die with an executor that gets SIGKILL', async () => {
  const { sc, events } = start({ backend: 'process', executors: 1 });
  const cwd = folder();
  const result = sc.parallelize(['x'], 1).pipe(`test -e pid && echo again && exit; ${LINGERING}`, { cwd }).collect();
  const pid = await pidIn(cwd);
  process.kill(events.executorAdded[0].pid, 'SIGKILL');
  expect(await result).toEqual(['again']);
  await expect.poll(() => isRunning(pid), PATIENCE).toBe(false);
});
