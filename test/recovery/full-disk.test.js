import { existsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { cluster, errorOf, shuffled } from '../support/rig/index.js';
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

/** A context whose disk is full whenever its folder holds more than 200 kB, and a job that writes some kilobytes. */
async function withSmallDisk() {
  const { sc, disk, folder, events } = await cluster();
  const usedBytes = () => filesIn(folder).reduce((sum, name) => sum + (statSync(resolve(folder, name), { throwIfNoEntry: false })?.size ?? 0), 0);
  disk.fail('write', { test: () => usedBytes() > 200_000 }, 'ENOSPC');
  const pairs = (kilobytes) => sc.range(0, kilobytes, 1, 10).map((x) => [x, `${x}`.padEnd(1000)]);
  return { pairs, usedBytes, events };
}

const WRITERS = {
  'shuffle files': (pairs) => pairs.groupByKey(2),
  'blocks on disk': (pairs) => pairs.persist('DISK_ONLY'),
};

test.each(Object.keys(WRITERS))('the %s of a job that filled the disk go with it, though its RDD is still in reach', async (name) => {
  const { pairs, usedBytes } = await withSmallDisk();
  const large = WRITERS[name](pairs(400));
  expect((await errorOf(large.count())).message).toMatch(LOCAL_DIR);
  await expect.poll(usedBytes, { timeout: 30_000 }).toBe(0);
  expect(await WRITERS[name](pairs(150)).count()).toBe(150);
  expect((await errorOf(large.count())).message).toMatch(LOCAL_DIR);
});

test("a job that finds the disk full gets the room of earlier jobs' shuffles, which run again when they are needed", async () => {
  const { pairs, events } = await withSmallDisk();
  const kept = pairs(20).persist('DISK_ONLY');
  await kept.count();
  const [first, second] = [pairs(150).groupByKey(2), pairs(150).groupByKey(2)];
  for (const groups of [first, second, first]) expect(await groups.count()).toBe(150);
  expect(events.attemptEnd.some(({ outcome }) => outcome === 'failed')).toBe(true);
  const ended = events.attemptEnd.length;
  expect(await kept.count()).toBe(20);
  expect(events.attemptEnd.slice(ended).filter(({ metrics }) => metrics.inputDiskBytes + metrics.inputNetworkBytes > 0)).toHaveLength(10);
});
