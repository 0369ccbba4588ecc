import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { natsServer, startCluster } from '../cluster/support.js';
import { launch, project } from '../support/index.js';

const PATIENCE = { timeout: 60_000, interval: 20 };
/** Longer than it takes to replace a frozen executor. */
const LONG_MS = 16_000;

/** Runs one task, whose first attempt does `work` after it has made the file `started`. */
function program(work, env) {
  const cwd = project({
    'main.mjs': `import { existsSync, writeFileSync } from 'node:fs';
      import { createContext } from 'stagelet';
      const sc = createContext({ executors: 1, maxFailures: 1 });
      sc.on('executorLost', ({ reason }) => console.log(reason));
      const [started, go] = ['started', 'go'].map((name) => process.cwd() + '/' + name);
      const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
      console.log(await sc.range(7, 8, 1, 1).map((x) => {
        if (existsSync(started)) return x;
        writeFileSync(started, '');
        ${work};
        return x;
      }).sum());
      await sc.stop();`,
  });
  return { cwd, ...launch(process.execPath, ['main.mjs'], { cwd, env: { ...process.env, ...env }, detached: true }) };
}

const FREEZE = "process.kill(process.pid, 'SIGSTOP')";
const replaced = {
  code: 0,
  stdout: 'was replaced, because it had been frozen for 10 s, as by SIGSTOP\n7\n',
  stderr: expect.stringMatching(/The job 'sum at main.mjs:\d+' is waiting for partition 0 of stage 0 on executor \w+ \(process \d+.*which is frozen/),
};
const leftAlone = { code: 0, stdout: '7\n', stderr: '' };

// These mostly wait, so a test runs its programs side by side.
describe.skipIf(process.platform === 'win32')('an executor that does not answer', () => {
  test('T5, E2: is replaced if it is frozen, but not if it is blocked, or was suspended with the whole program', async () => {
    const [frozen, blocked, suspended] = [program(FREEZE), program(`block(${LONG_MS})`), program('while (!existsSync(go)) block(20)')];
    await expect.poll(() => existsSync(join(suspended.cwd, 'started')), PATIENCE).toBe(true);
    process.kill(-suspended.child.pid, 'SIGSTOP');
    await sleep(LONG_MS - 3000);
    // The driver may well run again before its executors do.
    suspended.child.kill('SIGCONT');
    await sleep(200);
    process.kill(-suspended.child.pid, 'SIGCONT');
    await sleep(2000);
    writeFileSync(join(suspended.cwd, 'go'), '');
    expect(await Promise.all([frozen.ended, blocked.ended, suspended.ended])).toMatchObject([replaced, leftAlone, leftAlone]);
  });

  natsServer.describe('on a worker', () => {
    test('T5, E2: is replaced if it is frozen', async () => {
      const { url } = await startCluster(['a']);
      expect(await program(FREEZE, { STAGELET_BACKEND: url }).ended).toMatchObject(replaced);
    });
  });
});
