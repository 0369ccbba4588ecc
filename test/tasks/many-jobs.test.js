// What the scheduler does for one job must not grow with the number of jobs that wait beside it.
import { expect, onTestFinished, test, vi } from 'vitest';
import { TaskSet } from '../../src/scheduler/tasks/task-set.ts';
import { each, errorOf, rig, until, upTo } from '../support/rig/index.js';

const tuning = { spareCandidates: 2 };

/** Starts jobs whose tasks all wait for the test, and name their job. They may be left unfinished. */
function heldJobs({ sc, stop }, names, taskCount) {
  for (const name of names) sc.runJob(each(sc, taskCount), (context) => stop.here(context), { properties: { name } }).catch(() => {});
}

test('of many jobs at once, each is looked at as often as one of few', async () => {
  const { sc } = rig({ tuning });
  const looks = vi.spyOn(TaskSet.prototype, 'wantsSlots', 'get');
  onTestFinished(() => looks.mockRestore());
  async function looksForEach(count) {
    looks.mockClear();
    expect(await Promise.all(upTo(count).map(() => each(sc, 2).count()))).toEqual(Array(count).fill(2));
    return looks.mock.calls.length / count;
  }
  const few = await looksForEach(12);
  expect(await looksForEach(60)).toBeLessThan(1.5 * few);
});

test('many jobs take turns, and one that comes late goes first', async () => {
  const made = rig({ executors: 1, tuning });
  const order = [];
  async function finish(count) {
    for (let task = 0; task < count; task++) {
      await until(() => made.held.length === 1);
      const { context, go } = made.held.shift();
      order.push(context.localProperties.name);
      go();
    }
  }
  heldJobs(made, [...'abcdefgh'], 5);
  await finish(10);
  await until(() => made.held.length === 1);
  heldJobs(made, ['X'], 1);
  await made.advance(0);
  await finish(8);
  expect(order.join('')).toBe('abcdefghabcXdefgha');
});

test('a job gets a free slot that many jobs before it decline', async () => {
  const made = rig({ tuning });
  const { sc, stop } = made;
  const cached = each(sc, 1).cache();
  await cached.count();
  for (let count = 0; count < 12; count++) sc.runJob(cached, (context) => stop.here(context)).catch(() => {});
  await until(() => made.held.length === 1);
  expect(await each(sc, 3).sum()).toBe(3);
  expect(made.held).toHaveLength(1);
});

test('a local job runs, and a barrier stage that cannot fit fails, while many jobs wait for a slot', async () => {
  const made = rig({ tuning });
  heldJobs(made, [...'abcdefghijkl'], 1);
  await until(() => made.held.length === 2);
  expect(await made.sc.runJob(each(made.sc, 1), () => 'here', { local: true })).toEqual(['here']);
  const barrier = each(made.sc, 3).barrier().mapPartitions((records) => records);
  expect((await errorOf(barrier.count())).message).toMatch(/needs a slot for each of its 3 partitions/);
});

test('V1: with more than 250 stages at once, each has its progress less often', async () => {
  const made = rig();
  let count = 0;
  made.sc.on('progress', () => count++);
  heldJobs(made, Array(251).fill('job'), 1);
  await until(() => made.held.length === 2);
  for (let tick = 0; tick < 5; tick++) await made.advance(250);
  expect(count).toBe(3 * 251);
});
