// Scenarios for what random programs seldom or never come to.
import { TaskContext } from 'stagelet';
import { shared } from 'stagelet/testing';
import { createActor, fromCallback } from 'xstate';
import { latch, when } from './stories.js';

const failureOf = (promise) => promise.catch(({ message }) => /after \d+ attempts?/.exec(message)[0]);

const mailbox = (onReply) => createActor(fromCallback(({ receive }) => receive(onReply))).start();

/** A job of one record to a task, with how often its function ran and how often that was counted. */
async function runsOf(sc, count) {
  const [seen, counted] = [shared({ runs: 0 }), sc.accumulator(0)];
  const sum = await sc.range(0, count, 1, count).map((x) => (seen.runs++, counted.add(1), x)).sum();
  return { sum, runs: seen.runs, counted: counted.value };
}

export const CORNERS = {
  'too-many-failures': {
    rules: 'T3',
    about: 'A task that always throws fails its job at the fourth attempt.',
    program: (sc) => failureOf(sc.range(0, 1, 1, 1).forEach(() => Promise.reject(new Error('no')))),
    expected: 'after 4 attempts',
  },
  'too-many-kills': {
    rules: 'T5, T7',
    about: 'Kills are not charged, yet a task that is always killed does not run for ever.',
    program(sc) {
      sc.on('attemptStart', ({ attemptId }) => sc.killAttempt(attemptId, { reason: 'again' }));
      return failureOf(sc.range(0, 1, 1, 1).count());
    },
    expected: 'after 32 attempts',
  },
  'full-disk-on-one-worker': {
    rules: 'T3, T5, W1, W3',
    about: `A failure that points at its worker is not charged while another could do better, so even one failure is not too many.
      That worker is set aside, and the next job leaves it out.`,
    schedule: { executors: 2, workers: 2, faults: [{ kind: 'badWorker', attempt: 0, after: 0, how: 'fullDisk' }] },
    options: { maxFailures: 1 },
    program: async (sc) => [await sc.range(0, 3, 1, 3).persist('DISK_ONLY').sum(), await sc.range(0, 2, 1, 2).sum()],
    expected: [3, 1],
  },
  'bad-worker-beside-a-busy-one': {
    rules: 'T3, W2, W3',
    about: `While the sound worker is busy, tasks go back to the bad one after a wait, but each keeps its last attempt.
      The bad one is held back, is let in again when its time is up, and is set aside once the other has done its tasks.`,
    schedule: {
      executors: 2,
      workers: 2,
      faults: [{ kind: 'badWorker', attempt: 0, after: 0, how: 'throws' }, { kind: 'slow', attempt: 1, after: 2, what: 'attempt', ms: 200_000 }],
    },
    program: (sc) => sc.range(0, 4, 1, 4).sum(),
    expected: 6,
  },
  'worker-on-probation': {
    rules: 'T3, W3',
    about: 'A worker that was set aside gets work again after a while, and is trusted once it succeeds.',
    schedule: {
      executors: 2,
      workers: 2,
      faults: [{ kind: 'failWrite', attempt: 0, after: 0, file: 'cache' }, { kind: 'slow', attempt: 2, after: 2, what: 'attempt', ms: 20_000 }],
    },
    program: async (sc) => [await sc.range(0, 1, 1, 1).persist('DISK_ONLY').count(), await sc.range(0, 3, 1, 3).sum()],
    expected: [1, 3],
  },
  'success-on-a-worker-set-aside': {
    rules: 'T3, W3',
    about: 'An attempt that was running when its worker was set aside succeeds. Its result is used, and the worker stays aside.',
    schedule: {
      executors: 2,
      workers: 2,
      slots: 2,
      faults: [{ kind: 'failWrite', attempt: 0, after: 0, file: 'cache' }, { kind: 'slow', attempt: 2, after: 2, what: 'attempt', ms: 5000 }],
    },
    program: async (sc) => [await sc.range(0, 3, 1, 3).persist('DISK_ONLY').sum(), sc.story('w0').at(-1).state],
    expected: [3, 'present.setAside'],
  },
  'failure-on-a-worker-set-aside': {
    rules: 'T3, W3',
    about: 'An attempt that was running when its worker was set aside fails too, and its task is done on the other worker.',
    schedule: {
      executors: 2,
      workers: 2,
      slots: 2,
      faults: [{ kind: 'badWorker', attempt: 0, after: 0, how: 'fullDisk' }, { kind: 'slow', attempt: 2, after: 2, what: 'attempt', ms: 5000 }],
    },
    program: async (sc) => [await sc.range(0, 3, 1, 3).persist('DISK_ONLY').sum(), sc.story('w0').at(-1).state],
    expected: [3, 'present.setAside'],
  },
  'unreadable-worker': {
    rules: 'S8, S9, W4',
    about: 'A worker whose map output twice cannot be read makes no more, so the third stage attempt succeeds.',
    schedule: { executors: 2, workers: 2, faults: [{ kind: 'badWorker', attempt: 0, after: 0, how: 'badReads' }] },
    program: (sc) => sc.range(0, 4, 1, 2).map((x) => [x, x]).groupByKey(1).count(),
    expected: 4,
  },
  'frozen-executor': {
    rules: 'T5, S13, E2',
    about: 'An executor that is frozen is replaced, and its task is not charged.',
    schedule: { faults: [{ kind: 'freeze', attempt: 0, after: 2 }] },
    options: { maxFailures: 1 },
    program: (sc) => sc.range(0, 3, 1, 2).sum(),
    expected: 3,
  },
  'result-cannot-travel': {
    rules: 'T6',
    about: 'A result that cannot be serialised fails the job without a retry.',
    program: (sc) => failureOf(sc.range(0, 1, 1, 1).map(() => () => {}).collect()),
    expected: 'after 1 attempt',
  },
  'deaf-attempt': {
    rules: 'T4, A24',
    about: 'An attempt times out and does not answer its kill, so its executor is replaced.',
    schedule: { faults: [{ kind: 'slow', attempt: 0, after: 0, what: 'attempt', ms: 60_000 }] },
    options: { taskTimeout: 500 },
    program: (sc) => sc.range(0, 12, 1, 1).sum(),
    expected: 66,
  },
  'kill-during-clean-up': {
    rules: 'A25',
    about: 'A kill arrives while a failed attempt is removing its files. The attempt ends as killed.',
    program(sc) {
      const kill = shared((attemptId) => sc.killAttempt(attemptId, { reason: 'late' }));
      const failing = sc.range(0, 4, 1, 1).map((x) => {
        const { attemptId, attemptNumber } = TaskContext.get();
        if (attemptNumber > 0) return [x, x];
        kill(attemptId);
        throw new Error('once');
      });
      return failing.groupByKey(1).count();
    },
    expected: 4,
  },
  'killed-gate-waiter': {
    rules: 'G10',
    about: 'One of two attempts at a gate is killed while it waits. The loader goes on, and the partition is computed once.',
    schedule: { slots: 2 },
    async program(sc, watch) {
      const [computed, loaded] = [sc.accumulator(0, { countFailedValues: true }), latch()];
      const rdd = sc.range(0, 12, 1, 1).mapAsync((x) => loaded.opened.then(() => (computed.add(1), x))).cache();
      let kills = 0;
      watch(({ type, snapshot }) => {
        const waiter = type === '@xstate.snapshot' && snapshot.context.waiters?.[0];
        if (waiter && kills++ === 0) sc.killAttempt(waiter.owner, { reason: 'it waited' });
      });
      void when(sc, 'attemptEnd', { outcome: 'killed' }).then(loaded.open);
      return { sums: await Promise.all([rdd.sum(), rdd.sum()]), computed: computed.value };
    },
    expected: { sums: [66, 66], computed: 12 },
  },
  'superseded-straggler': {
    rules: 'T9',
    about: `Two stragglers want a speculative copy, but there is no other executor. One of them meets a fetch failure.
      The other's stage attempt is now superseded, so it wants a copy no more.`,
    schedule: {
      slots: 3,
      speculation: true,
      faults: [
        { kind: 'slow', attempt: 1, after: 0, what: 'attempt', ms: 1500 },
        { kind: 'slow', attempt: 2, after: 0, what: 'attempt', ms: 1900 },
        { kind: 'failRead', attempt: 1, after: 1400, file: 'shuffle' },
      ],
    },
    program: (sc) => sc.range(0, 22, 1, 1).repartition(11).count(),
    expected: 22,
  },
  'held-behind-a-straggler': {
    rules: 'T1',
    about: `A task stands still while others that were sent ahead wait behind it. Their executor gives them back, and they
      run on the other, each once.`,
    schedule: { executors: 2, hold: 200, faults: [{ kind: 'slow', attempt: 4, after: 0, what: 'attempt', ms: 1500 }] },
    program: (sc) => runsOf(sc, 10),
    expected: { sum: 45, runs: 10, counted: 10 },
  },
  'recall-crosses-start': {
    rules: 'T2, C5',
    about: `An executor starts a task that was sent ahead, but its messages are held up, so the driver takes the task back.
      The news comes before the task has found another slot, and its result is used.`,
    schedule: { hold: 200, faults: [{ kind: 'slow', attempt: 2, after: 0, what: 'toDriver', ms: 1200 }] },
    program: (sc) => runsOf(sc, 4),
    expected: { sum: 6, runs: 4, counted: 4 },
  },
  'recalled-task-runs-twice': {
    rules: 'T2, C5, T17',
    about: `The driver takes back two tasks that have in fact started, and another executor runs them too. Each counts once.`,
    schedule: { executors: 2, hold: 200, faults: [{ kind: 'slow', attempt: 4, after: 0, what: 'toDriver', ms: 1500 }] },
    program: (sc) => runsOf(sc, 10),
    expected: { sum: 45, runs: 12, counted: 10 },
  },
  'crash-with-held-tasks': {
    rules: 'T4, T5',
    about: 'An executor crashes with one task running and others held. Only the one that ran is lost.',
    schedule: { hold: 200, faults: [{ kind: 'crash', attempt: 2, after: 3, cut: false }] },
    program: async (sc) => (await runsOf(sc, 5)).counted,
    expected: 5,
  },
  'lock-misuse': {
    rules: 'L7, L8',
    about: `The engine never misuses a lock, and never downgrades any but a new block's. So this program speaks to the actor of a
      cached block itself.`,
    async program(sc, watch) {
      let block;
      watch(({ actorRef }) => actorRef.id.startsWith('blockInfo') && (block = actorRef));
      await sc.range(0, 4, 1, 1).cache().count();
      const replies = [];
      const replyTo = mailbox((reply) => replies.push(reply.access ?? reply.reason));
      const acquire = (requestId, mode) => block.send({ type: 'acquire', request: { requestId, owner: 'me', mode, wait: true, replyTo } });
      acquire('first', 'write');
      block.send({ type: 'downgrade', requestId: 'first', size: 1, replyTo });
      acquire('second', 'write');
      block.send({ type: 'downgrade', requestId: 'first', size: 1, replyTo });
      block.send({ type: 'remove', requestId: 'first', replyTo });
      block.send({ type: 'release', requestId: 'first' });
      return replies;
    },
    expected: ['write', 'ownLock', 'notWriter', 'notWriter'],
  },
  'second-creator': {
    rules: 'L6, L8',
    about: `A replica cannot be fetched, so the next in line to create its block gets the write lock. That is this program,
      which removes the block, as the engine's own creators never do.`,
    schedule: { executors: 2, faults: [0, 1].map((after) => ({ kind: 'failFetch', attempt: 0, after })) },
    async program(sc, watch) {
      const granted = latch();
      const replyTo = mailbox(granted.open);
      let block;
      watch(({ type, actorRef, snapshot }) => {
        if (block || type !== '@xstate.snapshot' || !snapshot.context.writer?.owner.startsWith('replica')) return;
        block = actorRef;
        block.send({ type: 'acquire', request: { requestId: 'mine', owner: 'me', mode: 'create', wait: true, replyTo } });
      });
      await sc.range(0, 4, 1, 1).persist('MEMORY_ONLY_2').count();
      const { access } = await granted.opened;
      block.send({ type: 'remove', requestId: 'mine', replyTo });
      return [access, block.getSnapshot().value];
    },
    expected: ['write', 'removed'],
  },
  'every-end-of-a-session': {
    rules: 'W6, W7, W8',
    about: `One task's cluster loses an envelope, the server for over a minute, and a worker. The worker that runs the task
      at last is draining, and outlasts a brief restart of the server. The task is never charged.`,
    schedule: {
      cluster: true,
      workers: 1,
      faults: [
        { kind: 'badEnvelope', attempt: 0, after: 0, skip: 0, ms: 0, how: 'lose' },
        { kind: 'serverRestart', attempt: 1, after: 0, ms: 61_000, losesStore: false },
        { kind: 'workerDies', attempt: 2, after: 0, ms: 0 },
        { kind: 'workerDrains', attempt: 3, after: 0, ms: 0 },
        { kind: 'serverRestart', attempt: 3, after: 1, ms: 100, losesStore: false },
      ],
    },
    options: { maxFailures: 1 },
    program: (sc) => sc.range(0, 4, 1, 1).count(),
    expected: 4,
  },
};
