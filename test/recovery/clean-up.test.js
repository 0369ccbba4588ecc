import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { cluster, errorOf, matching, shuffled, until } from '../support/rig/index.js';
import { filesIn } from './processes.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

async function watched() {
  const all = await cluster();
  const count = (type) => all.messages.filter(matching({ type })).length;
  const leftovers = () => {
    collectGarbage();
    return {
      files: filesIn(all.folder).length,
      blocks: all.messages.filter(matching({ type: 'blockUpdated' })).reduce((sum, { status }) => sum + (status.stored ? 1 : -1), 0),
      blobs: count('putBlob') - count('dropBlob'),
    };
  };
  return { ...all, expectLeft: (expected) => expect.poll(leftovers, { timeout: 30_000 }).toEqual(expected) };
}

/** Two map files, two blocks on disk, two in memory, and a broadcast and a large captured value on both executors. */
function everything(sc) {
  const table = sc.broadcast([1, 2, 3]);
  const large = new Float64Array(100_000).fill(1);
  return shuffled(sc, 2, 2).persist('DISK_ONLY').map((x) => table.value[0] * large[x]).cache();
}

test('shuffles, blocks, broadcasts and captured values stay while their RDD is reachable, and then go', async () => {
  const { sc, expectLeft, submissions } = await watched();
  const kept = [everything(sc)];
  expect(await kept[0].sum()).toBe(100);
  await expectLeft({ files: 4, blocks: 4, blobs: 4 });
  expect(await kept[0].sum()).toBe(100);
  expect(submissions()).toEqual(['0.0:2', '1.0:2', '2.0:2']);
  kept.pop();
  await expectLeft({ files: 0, blocks: 0, blobs: 0 });
});

test('a running job keeps what only it can reach', async () => {
  const { sc, hold, expectLeft, submissions } = await watched();
  const launches = [0, 1].map((partitionId) => hold({ type: 'launch', stageId: 1, partitionId }));
  const job = everything(sc).sum();
  for (const launch of launches) await launch.reached();
  for (let pass = 0; pass < 3; pass++) await new Promise((resolve) => setImmediate(resolve, collectGarbage()));
  for (const launch of launches) launch.release();
  expect(await job).toBe(100);
  expect(submissions()).toEqual(['0.0:2', '1.0:2']);
  await expectLeft({ files: 0, blocks: 0, blobs: 0 });
});

test('what failed and cancelled jobs made goes too, though their errors are kept', async () => {
  const { sc, events, expectLeft } = await watched();
  const failed = await errorOf(everything(sc).forEach(() => JSON.parse('no')));
  await until(() => events.attemptEnd.length === events.attemptStart.length);
  sc.on('stageStart', ({ kind }) => kind === 'result' && sc.cancelAllJobs());
  const cancelled = await errorOf(everything(sc).count());
  await expectLeft({ files: 0, blocks: 0, blobs: 0 });
  expect([failed.name, cancelled.name]).toEqual(['JobFailedError', 'AbortError']);
});

test.each([
  ['shuffles', (sc) => shuffled(sc, 2, 2)],
  ['blocks', (sc) => sc.range(0, 100, 1, 2).persist('DISK_ONLY')],
])('once enough has been written, the next job has unreachable %s removed, however idle the heap', async (_, make) => {
  const { sc, folder } = await cluster({ cleanUpAfterBytes: 1 });
  collectGarbage();
  const kept = [make(sc)];
  await kept[0].count();
  expect(filesIn(folder)).toHaveLength(2);
  kept.pop();
  await sc.range(0, 1).count();
  await expect.poll(() => filesIn(folder), { timeout: 5000 }).toEqual([]);
});
