// Scenarios for the rare turns in kills and commits. A fault's `attempt` counts launches from 0.
import { TaskContext } from 'stagelet';
import { shared } from 'stagelet/testing';
import { latch, once, when, whenever } from './stories.js';

const FIRST_READ_FAILS = [{ kind: 'failRead', attempt: 1, after: 0, file: 'shuffle' }];

/** Two reducers, the first of which meets a fetch failure. The other goes on once its stage has started again. */
function outlivingReducer(sc) {
  const restarted = when(sc, 'stageStart', { stageId: 1, stageAttemptId: 1 });
  const hold = shared(({ stageAttemptId, partitionId }) => stageAttemptId === 0 && partitionId === 1 && restarted);
  return sc.range(0, 4, 1, 1).map((x) => [x, x]).reduceByKey(Math.max, 2).values().mapPartitions(async (records) => {
    await hold(TaskContext.get());
    return records;
  });
}

/** A save in which the outliving reducer gets the commit right, and keeps it until `release` is opened. */
async function saveBehindCommitter(sc, release) {
  const committed = latch();
  await outlivingReducer(sc).mapPartitions(async (records) => {
    const { stageAttemptId, partitionId, onCompletion } = TaskContext.get();
    if (partitionId === 1 && stageAttemptId === 0) onCompletion(() => (committed.open(), release.opened));
    if (partitionId === 1 && stageAttemptId > 0) await committed.opened;
    return records;
  }).saveAsJsonLines('/output');
  return (await sc.jsonLines('/output', 1).collect()).sort();
}

export const KILLS = {
  'denied-commit-backs-off': {
    rules: 'S20, S23',
    about: `An attempt of a superseded stage attempt has the commit right, and is slow to end. The new task for its partition is
      denied, and waits longer each time, until that success cancels it.`,
    schedule: { slots: 2, faults: FIRST_READ_FAILS },
    program(sc, watch) {
      const release = latch();
      whenever(watch, 'task', 'backingOff', (task) => task.getSnapshot().context.retries === 3 && release.open());
      return saveBehindCommitter(sc, release);
    },
    expected: [0, 1, 2, 3],
  },
  'superseded-while-backing-off': {
    rules: 'S11, S23',
    about: 'As in denied-commit-backs-off, but this program supersedes the waiting task, which then never tries again.',
    schedule: { slots: 2, faults: FIRST_READ_FAILS },
    program(sc, watch) {
      const release = latch();
      once(watch, 'task', 'backingOff', (task) => (task.send({ type: 'supersede' }), release.open()));
      return saveBehindCommitter(sc, release);
    },
    expected: [0, 1, 2, 3],
  },
  'late-start-while-backing-off': {
    rules: 'T17, S23',
    about: `The driver takes back tasks that have in fact started. This program has their next attempts denied a commit, so the
      news of the first attempts finds the tasks backing off. Their results are used.`,
    schedule: { executors: 2, hold: 200, faults: [{ kind: 'slow', attempt: 4, after: 0, what: 'toDriver', ms: 1500 }] },
    program(sc, watch) {
      const doomed = new Set();
      whenever(watch, 'task:', 'running', (task) => {
        const { held, attempts } = task.getSnapshot().context;
        if (held) doomed.add(`taskAttempt:${attempts[0].attemptId}`);
      });
      whenever(watch, 'taskAttempt', 'live', (attempt) => doomed.delete(attempt.id) && attempt.send({ type: 'commitDenied' }));
      return sc.range(0, 10, 1, 10).sum();
    },
    expected: 45,
  },
  'fatal-in-superseded-attempt': {
    rules: 'T6, S11',
    about: 'A result that cannot be serialised fails the job even if its stage attempt has been superseded.',
    schedule: { slots: 2, faults: FIRST_READ_FAILS },
    program(sc) {
      const ended = shared({ late: when(sc, 'attemptEnd', { taskId: '1.0.1' }) });
      const values = outlivingReducer(sc).mapAsync((x) => (TaskContext.get().stageAttemptId === 0 ? () => {} : ended.late.then(() => x)));
      return values.collect().catch(({ message }) => /since no retry can help/.test(message));
    },
    expected: true,
  },
  'killed-again-in-a-callback': {
    rules: 'A19, A23, T5',
    about: `An attempt is killed in a callback, killed again, interrupted and timed out. It is charged nothing. The engine checks for a
      kill before it asks for anything, so this program asks in the attempt's name, and is refused.`,
    options: { maxFailures: 1 },
    async program(sc, watch) {
      const [refusals, release] = [[], latch()];
      once(watch, 'taskAttempt', 'live.inCallback', (attempt) => sc.killAttempt(attempt.getSnapshot().context.attemptId, { reason: 'first' }));
      once(watch, 'task:', 'running.stopping', (task) => {
        const [{ attemptId }] = task.getSnapshot().context.attempts;
        sc.killAttempt(attemptId, { reason: 'second' });
        sc.killAttempt(attemptId, { reason: 'third', interrupt: true });
        task.send({ type: 'timeout', attemptId, reason: 'fourth' });
      });
      once(watch, 'taskAttempt', 'live.unwinding', (attempt) => {
        attempt.on('resume', ({ answer }) => refusals.push(answer));
        for (const type of ['lock', 'enterGate', 'wait']) attempt.send({ type, requestId: type });
        release.open();
      });
      const ended = when(sc, 'attemptEnd');
      await sc.runJob(sc.range(0, 1, 1, 1), ({ onCompletion }) => onCompletion(() => release.opened));
      return [(await ended).killReason, ...refusals];
    },
    expected: ['first', 'refused', 'refused', 'refused'],
  },
  'timed-out-attempt-returns': {
    rules: 'A25, T4',
    about: 'An attempt times out, and its body answers the kill by returning a value. It ends as killed, and is charged.',
    options: { taskTimeout: 500 },
    async program(sc, watch) {
      // The engine's own part of a body throws once it is killed, so this program says that the body has returned.
      once(watch, 'taskAttempt', 'live.unwinding', (attempt) => attempt.send({ type: 'bodyReturned' }));
      const ended = when(sc, 'attemptEnd');
      await sc.runJob(sc.range(0, 1, 1, 1), ({ attemptNumber }) => attemptNumber === 0 && new Promise(() => {}));
      const { outcome, charged } = await ended;
      return { outcome, charged };
    },
    expected: { outcome: 'killed', charged: true },
  },
  'held-attempts-are-killed': {
    rules: 'A21, T17',
    about: 'Two attempts that were sent ahead are killed, one of them with `interrupt`. Both are given back, and cost no executor.',
    schedule: { hold: 200 },
    program(sc, watch) {
      const killed = new Set();
      whenever(watch, 'task:', 'queued', (task) => {
        const { attemptId } = task.getSnapshot().context.held;
        if (killed.size < 2 && !killed.has(attemptId)) sc.killAttempt(attemptId, { reason: 'early', interrupt: killed.add(attemptId).size === 2 });
      });
      return sc.range(0, 5, 1, 5).sum();
    },
    expected: 10,
  },
  'stray-events': {
    rules: 'T18',
    about: `This program tells a queued task of attempts that it does not have, and times out the one that it holds. The held attempt
      is withdrawn, uncharged, and nothing else changes.`,
    schedule: { hold: 200 },
    options: { maxFailures: 1 },
    program(sc, watch) {
      once(watch, 'task:', 'queued', (task) => {
        for (const type of ['attemptBegan', 'attemptStopping', 'attemptEnded', 'kill', 'overdue']) task.send({ type, attemptId: 'stray' });
        task.send({ type: 'timeout', attemptId: task.getSnapshot().context.held.attemptId, reason: 'early' });
      });
      return sc.range(0, 4, 1, 4).sum();
    },
    expected: 6,
  },
  'silent-with-held-tasks': {
    rules: 'T17',
    about: 'An executor holds tasks, runs none, and never hears of them. Its tasks are taken back, and in the end it is replaced.',
    schedule: { executors: 2, hold: 200, faults: [{ kind: 'slow', attempt: 4, after: 0, what: 'toExecutor', ms: 600_000 }] },
    program: (sc) => sc.range(0, 10, 1, 10).sum(),
    expected: 45,
  },
};
