import { getEventListeners } from 'node:events';
import { TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { rejection, start } from '../support/index.js';
import { aborted, each, endings, inTask, newBoard, PATIENTLY, sharedContext } from './support.js';

const shared = sharedContext({ executors: 1, slots: 4, maxFailures: 1 });

function spin() {
  for (;;);
}

describe('killAttempt', () => {
  test('A19, A20, A25, T5: the first reason reaches the context, the signal and the outcome, and the value is dropped', async () => {
    const { sc, events, board } = shared();
    const job = inTask(sc, async (context) => {
      if (context.attemptNumber > 0) return 'second';
      board.note([context.killReason === undefined, context.signal.aborted]);
      board.raise('running');
      await aborted(context.signal);
      await board.until('killed twice');
      board.note([context.killReason, context.signal.reason.name]);
      return 'first';
    });
    await board.until('running');
    const { attemptId } = events.attemptStart[0];
    expect(() => sc.killAttempt(attemptId)).toThrow("'reason'");
    expect(() => sc.killAttempt(attemptId, { reason: '' })).toThrow("'reason'");
    expect(['stuck', 'other'].map((reason) => sc.killAttempt(attemptId, { reason }))).toEqual([true, true]);
    board.raise('killed twice');
    expect(await job).toBe('second');
    expect(board.notes()).toEqual([
      [true, false],
      ['stuck', 'AbortError'],
    ]);
    expect(endings(events)).toEqual(['killed', 'succeeded']);
    expect(events.attemptEnd[0]).toMatchObject({
      killReason: 'stuck',
      error: { name: 'AbortError', message: expect.stringContaining('stuck') },
    });
    expect(sc.killAttempt(attemptId, { reason: 'late' })).toBe(false);
  });

  test('A12, A25: a kill during a callback lets the callbacks finish, and the attempt ends as killed', async () => {
    const { sc, events, board } = shared();
    const job = inTask(sc, (context) => {
      if (context.attemptNumber > 0) return;
      context.onCompletion(() => board.note('last'));
      context.onCompletion(() => board.raise('closing') ?? aborted(context.signal));
    });
    await board.until('closing');
    sc.killAttempt(events.attemptStart[0].attemptId, { reason: 'stuck' });
    await job;
    expect([board.notes(), endings(events)]).toEqual([['last'], ['killed', 'succeeded']]);
  });

  const pairs = (sc) => sc.range(0, 1000, 1, 1).map((n) => [n, n]);
  test.each([
    ['computed', async (sc) => pairs(sc)],
    ['cached', (sc, rdd = pairs(sc).cache()) => rdd.count().then(() => rdd)],
    ['cached on disk', (sc, rdd = pairs(sc).persist('DISK_ONLY')) => rdd.count().then(() => rdd)],
    ['shuffled', async (sc) => pairs(sc).repartition(1)],
    ['grouped', async (sc) => pairs(sc).groupByKey(1)],
  ])('A22: an iterator over %s data throws at its next step after a kill', async (_, make) => {
    const { sc, events, board } = shared();
    const job = sc.runJob(await make(sc), async (context, records) => {
      if (context.attemptNumber > 0) return (await records.toArray()).length;
      const iterator = records[Symbol.asyncIterator]();
      await iterator.next();
      board.raise('reading');
      await aborted(context.signal);
      for (let again = 0; again < 2; again++) board.note(await iterator.next().catch(({ name }) => name));
    });
    await board.until('reading');
    sc.killAttempt(events.attemptStart.at(-1).attemptId, { reason: 'stuck' });
    expect([await job, board.notes()]).toEqual([[1000], ['AbortError', 'AbortError']]);
  });

  test.each([
    ['map', (sc, mark) => sc.range(0, 1e15, 1, 1).map(mark)],
    ['filter that passes nothing', (sc, mark) => sc.range(0, 1e15, 1, 1).filter(mark)],
    [
      'flatMap',
      (sc, mark) =>
        each(sc, 1).flatMap(function* () {
          for (let n = 0; ; n++) yield mark(n);
        }),
    ],
    [
      'mapPartitions',
      (sc, mark) =>
        each(sc, 1).mapPartitions(async function* () {
          for (let n = 0; ; n++) yield mark(n);
        }),
    ],
    ['mapAsync', (sc, mark) => each(sc, 1).mapAsync((n) => new Promise(() => mark(n)))],
  ])('A22: an endless %s stops when killed, and its executor stays', async (_, make) => {
    const { sc, events, board } = shared();
    const job = make(sc, (n) => void (n === 0 && board.raise('running'))).count();
    await board.until('running');
    sc.cancelAllJobs();
    expect((await rejection(job)).name).toBe('AbortError');
    await expect.poll(() => endings(events), PATIENTLY).toEqual(['killed']);
    expect(events.executorLost).toEqual([]);
  });

  test.each([
    ['A24: after the grace period', 'process', { killGrace: 50 }, false],
    ['A20: with interrupt, without the grace period', 'process', { killGrace: 3_600_000 }, true],
    ['A24: in a thread too', 'thread', { killGrace: 50 }, false],
  ])(
    '%s, an endless loop costs its executor, and its neighbour is retried uncharged',
    async (_, backend, grace, interrupt) => {
      const { sc, events } = start({ backend, executors: 1, slots: 2, maxFailures: 1, ...grace });
      const board = newBoard();
      const job = sc.runJob(each(sc, 2), async ({ partitionId, attemptNumber }) => {
        if (attemptNumber > 0) return partitionId;
        if (partitionId === 1) return board.raise('neighbour') ?? board.until('never');
        await board.until('neighbour');
        board.raise('spinning');
        spin();
      });
      await board.until('spinning');
      const { attemptId } = events.attemptStart.find(({ partitionId }) => partitionId === 0);
      sc.killAttempt(attemptId, { reason: 'spinning', interrupt });
      expect(await job).toEqual([0, 1]);
      expect(endings(events)).toEqual(['killed', 'lost', 'succeeded', 'succeeded']);
      expect(events.executorLost).toMatchObject([{ reason: expect.stringContaining(attemptId) }]);
      expect(events.executorAdded).toHaveLength(2);
    },
  );
});

describe('taskTimeout', () => {
  test('T4: an attempt that runs too long is killed and charged, even in an endless loop', async () => {
    const { sc, events } = start({ executors: 1, taskTimeout: 100, killGrace: 100, maxFailures: 2 });
    const error = await rejection(
      inTask(sc, ({ attemptNumber, signal }) => (attemptNumber === 0 ? aborted(signal) : spin())),
    );
    expect(error.message).toMatch(/after 2 attempts: .*'taskTimeout' of 100 ms/);
    expect(endings(events)).toEqual(['killed, charged', 'killed, charged']);
  });
});

describe('cancelling', () => {
  const blocked = (sc, board, name, options) =>
    each(sc, 1).forEach(() => {
      board.raise(name);
      return Promise.race([aborted(TaskContext.get().signal), board.until('go')]);
    }, options);

  test("a signal rejects the action with its reason as the cause, and kills the job's attempts", async () => {
    const { sc, events, board } = shared();
    const controller = new AbortController();
    const job = blocked(sc, board, 'running', { signal: controller.signal });
    await board.until('running');
    controller.abort('client went away');
    expect(await rejection(job)).toMatchObject({ name: 'AbortError', cause: 'client went away' });
    await expect
      .poll(() => events.attemptEnd, PATIENTLY)
      .toMatchObject([{ outcome: 'killed', killReason: 'its job was cancelled' }]);
    expect([events.jobEnd, events.stageEnd]).toMatchObject([[{ outcome: 'cancelled' }], [{ outcome: 'cancelled' }]]);
    board.raise('go');
  });

  test('a signal that has aborted starts nothing, and one that is shared gathers no listeners', async () => {
    const { sc, events } = shared();
    expect((await rejection(each(sc, 1).count({ signal: AbortSignal.abort() }))).name).toBe('AbortError');
    expect(events.jobStart).toEqual([]);
    const { signal } = new AbortController();
    await Promise.all(Array.from({ length: 12 }, () => each(sc, 1).count({ signal })));
    expect(getEventListeners(signal, 'abort').length).toBeLessThan(2);
  });

  test('cancelJobGroup cancels the jobs of that group, and no other or later job', async () => {
    const { sc, events, board } = shared();
    const groups = ['report', 'report', 'other', undefined];
    const jobs = Promise.allSettled(groups.map((group, at) => blocked(sc, board, `job ${at}`, { group })));
    await board.until('job 0', 'job 1', 'job 2', 'job 3');
    sc.cancelJobGroup('report');
    board.raise('go');
    expect((await jobs).map(({ reason }) => reason?.name)).toEqual(['AbortError', 'AbortError', undefined, undefined]);
    expect(events.jobStart.map(({ group }) => group)).toEqual(groups);
    expect(await each(sc, 2).count({ group: 'report' })).toBe(2);
  });

  test('stop cancels what is running, and waits for its callbacks', async () => {
    const { sc } = start({ executors: 1, killGrace: 30_000 });
    const board = newBoard();
    const job = rejection(
      inTask(sc, (context) => {
        context.onCompletion(() => board.note('closed'));
        return board.raise('running') ?? aborted(context.signal);
      }),
    );
    await board.until('running');
    await sc.stop();
    expect([(await job).name, board.notes()]).toEqual(['AbortError', ['closed']]);
    expect((await rejection(each(sc, 1).count())).message).toContain('has been stopped');
  });
});
