import { createContext } from 'stagelet';
import { blockInfoMachine, loadingGateMachine, taskAttemptMachine, taskMachine } from 'stagelet/machines';
import { describe, expect, test } from 'vitest';
import { Stories } from '../../src/actors/stories.ts';
import { BACKENDS, rejection, start } from '../support/index.js';
import { each, inTask, newBoard, PATIENTLY } from './support.js';

const machineOf = ({ actorRef }) => actorRef.id.split(':')[0];

describe('events', () => {
  test('a job tells of itself, its stages, its attempts and its blocks, in order and with their fields', async () => {
    const { sc, events } = start({ executors: 1 });
    const order = [];
    for (const name of Object.keys(events)) if (name !== 'executorAdded') sc.on(name, () => order.push(name));
    const cached = each(sc, 1)
      .map((n) => [n, n])
      .cache();
    await cached.groupByKey(1).count({ group: 'report' });
    const stage = (...during) => ['stageStart', 'attemptStart', ...during, 'attemptEnd', 'stageEnd'];
    expect(order).toEqual(['jobStart', ...stage('blockUpdated'), ...stage(), 'jobEnd']);

    const [{ executorId, pid }] = events.executorAdded;
    const durationMs = expect.any(Number);
    expect(events.jobStart).toMatchObject([
      {
        jobId: 0,
        group: 'report',
        resultStageId: 1,
        name: expect.stringMatching(/^count at observing\.test\.js:\d+$/),
      },
    ]);
    expect(events.jobEnd).toMatchObject([{ ...events.jobStart[0], outcome: 'succeeded', durationMs }]);
    expect(events.stageStart).toMatchObject([
      { jobId: 0, stageId: 0, stageAttemptId: 0, kind: 'shuffleMap', taskCount: 1, parentStageIds: [] },
      { jobId: 0, stageId: 1, stageAttemptId: 0, kind: 'result', taskCount: 1, parentStageIds: [0] },
    ]);
    expect(events.stageEnd).toMatchObject(
      events.stageStart.map((event) => ({ ...event, outcome: 'succeeded', durationMs })),
    );
    const ids = {
      jobId: 0,
      stageId: 1,
      partitionId: 0,
      taskId: '1.0.0',
      attemptNumber: 0,
      executorId,
      speculative: false,
    };
    expect(events.attemptStart[1]).toMatchObject({ ...ids, attemptId: expect.any(String) });
    const ending = {
      outcome: 'succeeded',
      charged: false,
      error: undefined,
      metrics: { shuffleReadRecords: 1 },
      durationMs,
    };
    expect(events.attemptEnd[1]).toMatchObject({ ...events.attemptStart[1], ...ending });
    expect(events.blockUpdated).toMatchObject([{ executorId, rddId: cached.id, partitionId: 0, stored: true }]);
    expect(await inTask(sc, () => process.pid)).toBe(pid);
  });

  test('a failure is told by the attempt, the stage and the job', async () => {
    const { sc, events } = start({ backend: 'inline', maxFailures: 1 });
    const error = await rejection(inTask(sc, () => JSON.parse('{')));
    expect([events.attemptEnd, events.stageEnd, events.jobEnd]).toMatchObject([
      [{ outcome: 'failed', charged: true, error: error.cause }],
      [{ outcome: 'failed' }],
      [{ outcome: 'failed', error: { message: error.message } }],
    ]);
  });
});

describe('story', () => {
  test('it gives the transitions of one task, attempt or block, by the ids in events', async () => {
    const { sc, events } = start({ executors: 1 });
    await sc.runJob(each(sc, 1).cache(), async ({ attemptNumber }, records) => {
      await records.toArray();
      if (attemptNumber === 0) throw new Error('once');
    });
    const { taskId, attemptId } = events.attemptEnd[0];
    const states = (id) => sc.story(id).map(({ state }) => state);
    expect(states(taskId)).toEqual(['pending', 'running.single', 'running.single', 'pending', 'running.single', 'running.single', 'succeeded']);
    expect(sc.story(attemptId).slice(-2)).toEqual([
      { time: expect.any(Number), actorId: `taskAttempt:${attemptId}`, event: 'bodyThrew', state: 'cleaningUp' },
      { time: expect.any(Number), actorId: `taskAttempt:${attemptId}`, event: 'cleanedUp', state: 'failed' },
    ]);
    expect(states(events.blockUpdated[0].blockId)).toEqual(
      expect.arrayContaining(['loading', 'creating', 'reading', 'closed', 'free']),
    );
    expect(sc.story('nobody')).toEqual([]);
  });

  test('it reaches back 20,000 transitions, and no further', () => {
    const stories = new Stories();
    const step = (time) => `${time} event state task:one`;
    for (let time = 0; time < 45_000; time += 3) {
      stories.record(step(time));
      stories.record(`${step(time + 1)}\n${step(time + 2)}`);
    }
    expect(stories.of('one').map(({ time }) => time)).toEqual(Array.from({ length: 20_000 }, (_, index) => 25_000 + index));
  });

  test('it shows where a running attempt is', async () => {
    const { sc, events } = start({ executors: 1, slots: 2 });
    const board = newBoard();
    const cached = each(sc, 1)
      .mapAsync(() => board.until('go'))
      .cache();
    const jobs = Promise.all([cached.count(), cached.count()]);
    const now = () => events.attemptStart.map(({ attemptId }) => sc.story(attemptId).at(-1)?.state).sort();
    await expect.poll(now, PATIENTLY).toEqual(['live.running.computing', 'live.running.waiting']);
    board.raise('go');
    expect(await jobs).toEqual([1, 1]);
  });
});

describe('inspect', () => {
  test.each(BACKENDS)('on %s it sees the machines talk, and no record or captured value', async (backend) => {
    const seen = [];
    const inspect = backend === 'thread' ? { next: (event) => seen.push(event) } : (event) => seen.push(event);
    const { sc } = start({ backend, inspect });
    const captured = 'CAPTURED-secret';
    const cached = sc
      .parallelize(['RECORD-a', 'RECORD-b'], 2)
      .map((record) => record + captured)
      .cache();
    await sc.runJob(cached, async ({ attemptNumber }, records) => {
      const all = await records.toArray();
      if (attemptNumber === 0) throw Object.assign(new Error(all[0]), { all });
      return all;
    });

    const machines = [...[taskMachine, taskAttemptMachine, blockInfoMachine, loadingGateMachine].map(({ id }) => id), 'stageAttempt', 'executor'].sort();
    const of = (type) => seen.filter((event) => event.type === `@xstate.${type}`);
    for (const type of ['actor', 'event', 'snapshot'])
      expect([...new Set(of(type).map(machineOf))].sort()).toEqual(machines);
    for (const { actorRef } of of('actor')) expect(actorRef.id).toMatch(new RegExp(`^${actorRef.logic.id}:.`));
    expect(new Set(of('actor').map(({ actorRef }) => actorRef.sessionId)).size).toBe(of('actor').length);
    const messages = of('event').map(
      (sent) => `${sent.sourceRef?.id.split(':')[0]} ${sent.event.type} ${machineOf(sent)}`,
    );
    expect(messages).toEqual(
      expect.arrayContaining([
        'task launch taskAttempt',
        'taskAttempt enter loadingGate',
        'loadingGate load taskAttempt',
        'taskAttempt acquire blockInfo',
        'blockInfo lockGranted taskAttempt',
        'taskAttempt attemptEnded task',
      ]),
    );
    expect(JSON.stringify(seen.map(({ event, snapshot }) => [event, snapshot?.context]))).not.toMatch(
      /RECORD|CAPTURED/,
    );
  });

  test('G1, G2: an RDD without a level meets no gate or lock, and a hit meets no gate', async () => {
    const seen = [];
    const { sc } = start({ backend: 'inline', executors: 1, inspect: (event) => seen.push(machineOf(event)) });
    const isOfTasks = (id) => id !== 'executor' && id !== 'stageAttempt';
    const machinesOf = (rdd) => rdd.count().then(() => [...new Set(seen.splice(0))].filter(isOfTasks).sort());
    const rdd = each(sc, 2);
    expect(await machinesOf(rdd)).toEqual(['task', 'taskAttempt']);
    expect(await machinesOf(rdd.cache())).toEqual(['blockInfo', 'loadingGate', 'task', 'taskAttempt']);
    expect(await machinesOf(rdd)).toEqual(['blockInfo', 'task', 'taskAttempt']);
  });
});

describe('the options of createContext', () => {
  test.each([
    ['executers', 2],
    ['executors', 0],
    ['executors', '2'],
    ['executors', 1.5],
    ['backend', 'fork'],
    ['slots', -1],
    ['memory', 'plenty'],
    ['memory', 512],
    ['maxFailures', 0],
    ['taskTimeout', '5s'],
    ['taskTimeout', 2 ** 31],
    ['speculation', 'yes'],
    ['resources', { gpu: 2 }],
    ['resources', { gpu: [] }],
    ['resources', { gpu: ['0', '0'] }],
    ['resources', new Map([['gpu', ['0']]])],
    ['appName', 7],
    ['localDir', ''],
    ['checkpointDir', null],
    ['progress', 1],
    ['inspect', {}],
    ['killGrace', NaN],
  ])('%s: %o is an error that names the option', (name, value) => {
    expect(() => createContext({ [name]: value })).toThrow(
      expect.objectContaining({ name: 'TypeError', message: expect.stringContaining(`'${name}'`) }),
    );
  });

  test.each([
    ['signal', {}],
    ['group', 1],
    ['properties', { retries: 3 }],
    ['properties', new Map([['user', 'ann']])],
    ['timeout', 5],
  ])("an action's %s: %o is an error that names the option", async (name, value) => {
    const { sc } = start({ backend: 'inline', taskTimeout: undefined });
    expect((await rejection(each(sc, 1).count({ [name]: value }))).message).toContain(`'${name}'`);
  });
});
