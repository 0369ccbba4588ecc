import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, rejection, start } from '../support/index.js';
import { natsServer, startCluster, warnings, workerOf } from './support.js';

/** Executors with this in their environment find their disk full. */
function fullDisk() {
  const script = join(folder(), 'full.cjs');
  writeFileSync(script, `const fs = require('node:fs');
    const { openSync } = fs;
    fs.openSync = (path, ...rest) => {
      if (String(path).includes('stagelet-') && /^[wa]/.test(rest[0])) throw Object.assign(new Error('ENOSPC'), { code: 'ENOSPC' });
      return openSync(path, ...rest);
    };
    require('node:module').syncBuiltinESMExports();`);
  return { NODE_OPTIONS: `--require "${script}"` };
}

const groups = (sc) => sc.range(0, 120, 1, 12).map((x) => [x % 7, x]).groupByKey(3).count();
const failedOn = (events) => events.attemptEnd.filter(({ outcome }) => outcome === 'failed').map(({ executorId }) => workerOf(events, executorId));

natsServer.describe('one bad worker', () => {
  test('T3, W1, W3: with a full disk, it fails no job, is set aside, and fails jobs only when it is alone', async () => {
    const cluster = await startCluster(['sound']);
    await cluster.startWorker('full', { env: fullDisk() });
    const said = warnings();
    const { sc, events } = start({ backend: cluster.url, maxFailures: 1 });
    await expect.poll(() => events.executorAdded, { timeout: 30_000 }).toHaveLength(2);
    expect([await groups(sc), await groups(sc)]).toEqual([7, 7]);
    expect(failedOn(events)).toEqual(['full']);
    expect(said).toEqual([expect.stringMatching(/^Worker 'full' is set aside for 15 s, .*the disk is full \(ENOSPC\)/)]);

    await cluster.workers[0].kill('SIGTERM');
    expect((await rejection(groups(sc))).message).toMatch(/on worker 'full', after 1 attempt: .*the disk is full/);
  });

  test('T3, W2, W3: a task is retried on another worker, even one of the same name, and a task at fault blames none', async () => {
    const cluster = await startCluster(['twin']);
    await cluster.startWorker('twin', { env: { BROKEN: '1' } });
    const said = warnings();
    const { sc, events } = start({ backend: cluster.url });
    await expect.poll(() => events.executorAdded, { timeout: 30_000 }).toHaveLength(2);
    const always = await rejection(sc.range(0, 8, 1, 8).forEach(() => Promise.reject(new Error('always'))));
    expect([always.message, said]).toEqual([expect.stringMatching(/after 4 attempts: always/), []]);
    const numbers = sc.range(0, 8, 1, 8).mapAsync(async (x) => {
      if (process.env.BROKEN) throw new Error('only here');
      return new Promise((resolve) => setTimeout(resolve, 50, x));
    });
    expect(await numbers.sum()).toBe(28);
  });

  test('the only executor of an application moves away from it', async () => {
    const cluster = await startCluster(['full'], {}, { env: fullDisk() });
    const { sc, events } = start({ backend: cluster.url, executors: 1 });
    await sc.range(0, 1).count();
    const sound = await cluster.startWorker('sound');
    await sound.said(/has joined/);
    await sc.range(0, 1).mapAsync(() => new Promise((resolve) => setTimeout(resolve, 500))).count();
    expect(await groups(sc)).toBe(7);
    expect(events.executorAdded.map(({ worker }) => worker)).toEqual(['full', 'sound']);
  });
});
