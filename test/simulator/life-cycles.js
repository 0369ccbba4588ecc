// Scenarios for the rare turns in the lives of executors and stage attempts. On one machine no worker leaves, so these
// programs tell an executor's actor of that themselves.
import { BarrierTaskContext, TaskContext } from 'stagelet';
import { shared } from 'stagelet/testing';
import { once, whenever } from './stories.js';

const CRASH = [{ kind: 'crash', attempt: 0, after: 2, cut: false }];
const backendOf = (sc) => sc.constructor.schedulerOf(sc).backend;
const count = (sc) => sc.range(0, 4, 1, 2).count();

/** Runs a job that loses its executor, does something to the successor as it starts, and gives the successor's states. */
async function withSuccessor(sc, watch, meddle) {
  let executorId;
  once(watch, 'executor', 'starting', (actor) => {
    executorId = actor.id.split(':')[1];
    meddle(actor, executorId);
  });
  await count(sc);
  return sc.story(executorId).map(({ state }) => state).slice(2);
}

export const LIFE_CYCLES = {
  'removed-while-starting': {
    rules: 'E4',
    about: 'An executor is removed, twice, and told to leave, all before it is ready. It says that it is ready, but gets no work.',
    schedule: { faults: CRASH },
    program: (sc, watch) =>
      withSuccessor(sc, watch, (actor) => {
        for (const type of ['remove', 'remove', 'leave', 'ready']) actor.send({ type, reason: 'was too slow' });
      }).then((states) => [...new Set(states)]),
    expected: ['aborting', 'failedToStart'],
  },
  'dies-while-starting': {
    rules: 'E4',
    about: 'An executor dies before it is ready. It is not reported lost, and another starts.',
    schedule: { faults: CRASH },
    program: (sc, watch) =>
      withSuccessor(sc, watch, (_, executorId) => backendOf(sc).hosts.get(executorId).die('could not start', true)),
    expected: ['failedToStart'],
  },
  'leaves-while-starting': {
    rules: 'E4',
    about: 'The worker of an executor that is starting shuts down. The executor gets no work, disposes of its values, and goes.',
    schedule: { executors: 2, faults: CRASH },
    program(sc, watch) {
      whenever(watch, 'executor', 'ready.draining', (actor) => actor.send({ type: 'retire' }));
      return withSuccessor(sc, watch, (actor) => actor.send({ type: 'leave' }));
    },
    expected: ['starting.unwanted', 'ready.draining', 'ready.retiring', 'removing', 'lost'],
  },
  'cancelled-twice': {
    rules: 'A39, S9',
    about: 'A barrier stage fails for the last time. Its stage attempt is cancelled for that, and again when its job fails.',
    schedule: { slots: 2 },
    program(sc) {
      const failing = sc.range(0, 2, 1, 2).barrier().mapPartitions(async () => {
        if (TaskContext.get().partitionId === 1) await BarrierTaskContext.get().barrier();
        throw new Error('no');
      });
      return failing.groupByKey(1).count().catch(({ message }) => /4 failed stage attempts/.test(message));
    },
    expected: true,
  },
  'suspected-worker-is-cleared': {
    rules: 'T3',
    about: 'A task blames the disk of each worker that it runs on. Once its job has failed, neither worker is held back any more.',
    schedule: { executors: 2, workers: 2 },
    async program(sc) {
      await sc.range(0, 1, 1, 1).forEach(() => Promise.reject(Object.assign(new Error('no'), { code: 'EIO' }))).catch(() => {});
      await count(sc);
      return ['w0', 'w1'].map((workerId) => sc.story(workerId).at(-1).state);
    },
    expected: ['present.trusted', 'present.trusted'],
  },
  'draining-executor-is-lost': {
    rules: 'E4, T5',
    about: `After a crash, which is charged, the next executor is told to leave while it runs the task, and then goes with its
      worker. That is not charged.`,
    schedule: { faults: CRASH },
    async program(sc, watch) {
      const backend = backendOf(sc);
      const start = backend.start.bind(backend);
      backend.start = (setup, listener) => start(setup, { ...listener, onExit: (reason) => listener.onExit(reason, true) });
      let newest;
      whenever(watch, 'executor', 'ready', (actor) => (newest = actor));
      const cutOff = shared(({ attemptNumber, executorId }) => {
        if (attemptNumber !== 1) return;
        newest.send({ type: 'leave' });
        backend.hosts.get(executorId).die('was cut off');
      });
      const charges = [];
      sc.on('attemptEnd', ({ outcome, charged }) => charges.push([outcome, charged]));
      await sc.range(0, 1, 1, 1).forEach(() => cutOff(TaskContext.get()));
      return charges;
    },
    expected: [['lost', true], ['lost', false], ['succeeded', false]],
  },
};
