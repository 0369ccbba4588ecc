// Kills, back-off and commits as states, and the timers that go with them.
import { describe, expect, test } from 'vitest';
import { taskAttemptMachine, taskMachine } from '../../machines/index.ts';
import { drive } from './support.js';

const INPUT = { kind: 'ResultTask', stageId: 0, partitionId: 0, barrier: false, maxFailures: 4, maxRetries: 8 };
const TIMERS = { launchMs: 900, timeoutMs: 500, graceMs: 200, interruptMs: 10, backOff: { firstMs: 25, maxMs: 150 } };
const about = (type, more) => ({ type, attemptId: 'a', ...more });
const [LAUNCH, AHEAD] = [about('launch', { executorId: 'x' }), about('sendAhead', { executorId: 'x' })];
const [BEGAN, ASK] = [about('attemptBegan'), about('askCommit')];
const kill = (interrupt = false) => about('kill', { reason: 'asked', interrupt });
const ended = (outcome) => about('attemptEnded', { outcome });

/** A task whose timers are kept. `delays` are those that run, and `ring` lets one of them end. */
function timedTask(...events) {
  const [task, timers] = [drive(taskMachine, { ...INPUT, timers: TIMERS }), new Map()];
  task.actor.on('startTimer', (timer) => timers.set(timer.timerId, timer));
  task.actor.on('cancelTimer', ({ timerId }) => timers.delete(timerId));
  task.send(...events);
  return Object.assign(task, {
    delays: () => [...timers.values()].map(({ delayMs }) => delayMs),
    attemptState: () => (task.context.held ?? task.context.attempts[0]).state,
    ring(ms) {
      const { timerId, event } = [...timers.values()].find(({ delayMs }) => delayMs === ms);
      timers.delete(timerId);
      return task.send(event).filter(({ type }) => !type.endsWith('Timer'));
    },
  });
}

describe('on the driver', () => {
  test.each([
    ['sentAhead.held', 'queued', [], [AHEAD]],
    ['sentAhead.withdrawn', 'queued', [], [AHEAD, kill(true)]],
    ['wanted.launched', { running: 'single' }, [900], [LAUNCH]],
    ['wanted.running', { running: 'single' }, [500], [LAUNCH, BEGAN]],
    ['wanted.running', { running: 'single' }, [500], [AHEAD, BEGAN]],
    ['killed.beingKilled', { running: 'stopping' }, [200], [LAUNCH, kill(), BEGAN]],
    ['killed.beingKilled', { running: 'stopping' }, [200], [AHEAD, { type: 'recall' }, BEGAN]],
    ['killed.beingKilled', { running: 'stopping' }, [10, 200], [LAUNCH, BEGAN, kill(true)]],
    ['killed.beingKilled', { running: 'stopping' }, [200, 10], [LAUNCH, BEGAN, kill(), kill(true)]],
    ['killed.beingKilled', { running: 'stopping' }, [200], [LAUNCH, BEGAN, kill(true), about('attemptStopping')]],
    ['killed.beingKilled', 'draining', [200], [LAUNCH, BEGAN, { type: 'cancel', reason: 'enough' }]],
  ])('A20, A24: an attempt is %s, its task %j, and the timers that run are %j', (attemptState, state, delays, events) => {
    const task = timedTask(...events);
    expect([task.attemptState(), task.state, task.delays()]).toEqual([attemptState, state, delays]);
  });

  test('A24, T4: an attempt that times out and then outlives its grace period costs its executor, and is charged', () => {
    const task = timedTask(LAUNCH, BEGAN);
    expect(task.ring(500)).toMatchObject([{ type: 'killAttempt', reason: expect.stringContaining('500 ms') }]);
    expect(task.attemptState()).toBe('killed.timedOut');
    expect(task.ring(200)).toEqual([{ type: 'replaceExecutor', attemptId: 'a', executorId: 'x' }]);
    expect([task.attemptState(), task.delays()]).toEqual(['killed.overdueAfterTimeout', []]);
    expect(task.send(ended('lost'))).toContainEqual(expect.objectContaining({ outcome: 'killed', charged: true }));
  });

  test('T5: an attempt that never begins is killed, uncharged', () => {
    const task = timedTask(LAUNCH);
    expect(task.ring(900)).toMatchObject([{ type: 'killAttempt', reason: 'its executor had not started it after 900 ms' }]);
    task.ring(200);
    expect(task.attemptState()).toBe('killed.overdue');
    expect(task.send(ended('lost'))).toContainEqual(expect.objectContaining({ outcome: 'killed', charged: false }));
  });

  test('S23: after a denied commit a task wants no slot for a time that doubles, up to a limit', () => {
    const task = timedTask();
    for (const delayMs of [50, 100, 150, 150]) {
      task.send(LAUNCH, ended('commitDenied'));
      expect([task.state, task.actor.getSnapshot().hasTag('wantsSlot')]).toEqual(['backingOff', false]);
      expect([task.ring(delayMs), task.state]).toEqual([[{ type: 'enqueue' }], 'pending']);
    }
  });

  test.each([
    ['running', 'claimCommit', [LAUNCH, BEGAN]],
    ['superseded', 'claimCommit', [LAUNCH, BEGAN, { type: 'supersede' }]],
    ['killed', 'denyCommit', [LAUNCH, BEGAN, kill()]],
    ['cancelled', 'denyCommit', [LAUNCH, BEGAN, { type: 'cancel', reason: 'enough' }]],
    ['lost', 'denyCommit', [LAUNCH, BEGAN, ended('lost')]],
  ])('S21: an attempt that is %s and asks to commit leads to %s', (_, type, events) => {
    expect(timedTask(...events).send(ASK)).toEqual([about(type)]);
  });

  test('a task has no verdict until it is decided, and then gives it as its output', () => {
    const task = timedTask(LAUNCH, ended('failed'), LAUNCH);
    expect(task.context.verdict).toBeNull();
    task.send(ended('succeeded'));
    expect(task.actor.getSnapshot().output).toEqual({ verdict: 'succeeded', launches: 2, failures: 1 });
  });
});

test('A20, A25: on its executor, a killed attempt is unwinding until its body and its callbacks have stopped', () => {
  const attempt = drive(taskAttemptMachine, { attemptId: 'a' });
  attempt.send({ type: 'launch' }, { type: 'ready' }, { type: 'addCallback', kind: 'failure', callbackId: 0 });
  const states = [{ type: 'kill', reason: 'enough' }, { type: 'bodyThrew', error: 'ouch' }, { type: 'callbackReturned' }].map((event) => {
    attempt.send(event);
    return attempt.state;
  });
  expect(states).toEqual([{ live: { unwinding: 'inBody' } }, { live: { unwinding: 'inCallback' } }, 'cleaningUp']);
  attempt.send({ type: 'cleanedUp' });
  expect(attempt.actor.getSnapshot().output).toEqual({ outcome: 'killed', errors: ['ouch'], killReason: 'enough' });
});
