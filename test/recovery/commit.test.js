import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { cluster, matching, shuffled, sorted, until, upTo } from '../support/rig/index.js';

/** A cluster that is about to save the numbers below 100. */
async function saving(settings) {
  const all = await cluster(settings);
  const out = join(all.folder, 'out');
  return {
    ...all,
    out,
    answers: (partitionId) =>
      all.messages.filter(matching({ type: 'canCommitReply', partitionId })).map(({ taskId, value }) => [taskId, value]),
    published: () => all.disk.calls.filter(({ call, to }) => call === 'publish' && basename(to).startsWith('part-')),
    temporaryOf: ({ attemptId }) => all.disk.calls.find(({ call, path }) => call === 'create' && path.includes(attemptId)).path,
    expectWhole(partitions) {
      const [marker, ...parts] = readdirSync(out).sort();
      expect(marker).toBe('_SUCCESS');
      expect(parts).toHaveLength(partitions);
      const lines = parts.flatMap((part) => readFileSync(join(out, part), 'utf8').split('\n').slice(0, -1));
      expect(sorted(lines.map(Number))).toEqual(upTo(100));
      expect(readdirSync(all.folder).filter((name) => name !== 'stagelet-app')).toEqual(['out']);
    },
  };
}

test('S20: an attempt writes to a path of its own, which is published only once the driver allows it', async () => {
  const { sc, hold, out, published, temporaryOf, expectWhole } = await saving();
  const answer = hold({ type: 'canCommitReply' });
  const job = sc.range(0, 100, 1, 1).saveAsTextFile(out);
  const temporary = temporaryOf(await answer.reached());
  expect(readFileSync(temporary, 'utf8')).toBe(`${upTo(100).join('\n')}\n`);
  expect(published()).toEqual([]);
  expect(existsSync(out)).toBe(false);
  answer.release();
  await job;
  expect(published().map(({ path }) => path)).toEqual([temporary]);
  expectWhole(1);
});

test('S20, S21, S22, SPARK-24589: of two stage attempts with one partition and attempt number, one commits', async () => {
  const { sc, hold, event, failFetches, out, answers, published, temporaryOf, expectWhole } = await saving();
  const failing = hold({ type: 'launch', taskId: '1.0.0' });
  const granted = hold({ type: 'canCommitReply', taskId: '1.0.1', attemptNumber: 0 });
  const job = shuffled(sc, 1, 2).saveAsTextFile(out);
  const winner = await granted.reached();
  failFetches(0, 1);
  failing.release();

  const loser = await event('attemptEnd', { taskId: '1.1.1', attemptNumber: 0 });
  expect(loser).toMatchObject({ outcome: 'commitDenied', charged: false });
  expect(existsSync(temporaryOf(loser))).toBe(false);
  // The loser's ending, with the same partition and attempt number as the winner, must not free the permission.
  expect(await event('attemptEnd', { taskId: '1.1.1', attemptNumber: 1 })).toMatchObject({ outcome: 'commitDenied' });
  granted.release();

  await job;
  expect(answers(1).filter(([, allowed]) => allowed)).toEqual([['1.0.1', true]]);
  expect(published().filter(({ to }) => to.includes('part-00001')).map(({ path }) => path)).toEqual([temporaryOf(winner)]);
  expectWhole(2);
});

test.each([
  ['before it hears so', 'canCommitReply'],
  ['before it reports', 'ended'],
])('S21, S22: the permission passes on when its holder is lost %s', async (_, type) => {
  const { sc, hold, crash, out, answers, expectWhole } = await saving();
  const held = hold({ type });
  const job = sc.range(0, 100, 1, 1).saveAsTextFile(out);
  await crash((await held.reached()).executorId);
  await job;
  expect(answers(0)).toEqual([['0.0.0', true], ['0.0.0', true]]);
  expectWhole(1);
});

test('S21: an attempt that has been given up on is denied, though it is the first to ask', async () => {
  const { sc, hold, out, answers, expectWhole } = await saving();
  const request = hold({ type: 'canCommit' });
  const job = sc.range(0, 100, 1, 1).saveAsTextFile(out);
  sc.killAttempt((await request.reached()).attemptId, { reason: 'it is too slow' });
  request.release();
  await job;
  expect(answers(0)).toEqual([['0.0.0', false], ['0.0.0', true]]);
  expectWhole(1);
});

test('S21, S22: an attempt of a finished stage is denied, and leaves the output as it is', async () => {
  const { sc, hold, event, failFetches, out, answers, published, expectWhole } = await saving();
  const failing = hold({ type: 'launch', taskId: '1.0.0' });
  const request = hold({ type: 'canCommit', taskId: '1.0.1' });
  const job = shuffled(sc, 1, 2).saveAsTextFile(out);
  await request.reached();
  failFetches(0, 1);
  failing.release();
  await job;
  request.release();
  await event('attemptEnd', { taskId: '1.0.1' });
  await expect.poll(() => answers(1)).toEqual([['1.1.1', true], ['1.0.1', false]]);
  expect(published()).toHaveLength(2);
  expectWhole(2);
});

test.each([
  ['a save', (rdd, out) => rdd.saveAsTextFile(out)],
  ['a checkpoint', (rdd) => rdd.checkpoint().count()],
])('S21, S22: an executor that is written off with the right to commit %s adds nothing when it comes back', async (_, write) => {
  const { sc, hold, cutOff, out, messages, published, temporaryOf } = await saving();
  const granted = hold({ type: 'canCommitReply' });
  const job = write(sc.range(0, 100, 1, 1), out);
  const zombie = await granted.reached();
  // It comes back while the attempt that took over is still at work, so the partition's place is free.
  const successor = hold({ type: 'canCommitReply' });
  await cutOff(zombie.executorId);
  const winner = await successor.reached();
  granted.release();
  await until(() => messages.find(matching({ type: 'ended', attemptId: zombie.attemptId, outcome: 'succeeded' })));
  expect(published()).toEqual([]);
  successor.release();
  await job;
  expect(published().map(({ path }) => path)).toEqual([temporaryOf(winner)]);
  expect(existsSync(temporaryOf(zombie))).toBe(false);
});
