import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cluster, errorOf, shuffled } from './cluster.js';
import { filesIn } from './processes.js';

const LOCAL_DIR = /the disk is full \(ENOSPC\)\. Free some space, or choose another folder with the option 'localDir'/;
const OUTPUT = /the disk is full \(ENOSPC\)\. Free some space, or write to another folder/;

const JOBS = {
  'a shuffle': [(sc) => shuffled(sc, 2, 2).count(), LOCAL_DIR],
  'a block on disk': [(sc) => sc.range(0, 100, 1, 2).persist('DISK_ONLY').count(), LOCAL_DIR],
  'a save': [(sc, folder) => sc.range(0, 100, 1, 2).saveAsTextFile(join(folder, 'out')), OUTPUT],
  'a checkpoint': [(sc) => sc.range(0, 100, 1, 2).checkpoint().count(), /the disk is full \(ENOSPC\)\. Free some space/],
};

// A full disk refuses new folders, new files and new names in a folder, as well as bytes.
const CASES = Object.keys(JOBS)
  .flatMap((job) => ['makeFolder', 'create', 'write', 'publish'].map((call) => [job, call]))
  .filter(([job, call]) => job !== 'a block on disk' || call !== 'publish');

test.each(CASES)('%s that finds the disk full at %s says so, leaves no file, and works once there is room', async (job, call) => {
  const { sc, disk, folder, events } = await cluster();
  const [run, message] = JOBS[job];
  const makeRoom = disk.fail(call, /./, 'ENOSPC');
  const error = await errorOf(run(sc, folder));
  expect(error.name).toBe('JobFailedError');
  expect(error.message).toMatch(message);
  await expect.poll(() => events.attemptEnd.length, { timeout: 30_000 }).toBe(events.attemptStart.length);
  expect(filesIn(folder)).toEqual([]);
  expect(existsSync(join(folder, 'out'))).toBe(false);
  makeRoom();
  await run(sc, folder);
  expect(events.jobEnd.at(-1).outcome).toBe('succeeded');
});

test('a spill that finds the disk full says so', async () => {
  const { sc, disk } = await cluster({ memoryBytes: 256 * 1024 });
  const groups = sc.range(0, 50_000, 1, 2).map((x) => [x, `value ${x}`]).groupByKey(1);
  expect(await groups.count()).toBe(50_000);
  const makeRoom = disk.fail('write', /./, 'ENOSPC');
  expect((await errorOf(groups.count())).message).toMatch(LOCAL_DIR);
  makeRoom();
  expect(await groups.count()).toBe(50_000);
});
