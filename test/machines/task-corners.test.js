// The rare turns of a task, which random sequences of events seldom reach.
import { describe, expect, test } from 'vitest';
import { createActor } from 'xstate';
import { attemptHasTag, driverAttemptMachine, taskMachine } from '../../machines/index.ts';
import { drive } from './support.js';

const TIMERS = { launchMs: 9, backOff: { firstMs: 25, maxMs: 150 } };
const INPUT = { kind: 'ResultTask', stageId: 0, partitionId: 0, barrier: false, maxFailures: 4, maxRetries: 2, timers: TIMERS };
const event = (type, more) => (attemptId) => ({ type, attemptId, ...more });
const [launch, ahead] = [event('launch', { executorId: 'x' }), event('sendAhead', { executorId: 'x' })];
const [began, returned] = [event('attemptBegan'), event('attemptReturned', { mayHaveRun: false })];
const ended = (attemptId, outcome, more) => ({ type: 'attemptEnded', attemptId, outcome, ...more });
const [RECALL, SUPERSEDE, CANCEL] = [{ type: 'recall' }, { type: 'supersede' }, { type: 'cancel', reason: 'enough' }];
/** Attempt `a` has been taken back, and may yet begin. */
const RECALLED = [ahead('a'), RECALL];
const BACKING_OFF = [...RECALLED, launch('b'), ended('b', 'commitDenied')];
const RACING = [launch('a'), { type: 'speculate' }, launch('b')];

function taskAfter(events) {
  const task = drive(taskMachine, INPUT);
  task.send(...events);
  return task;
}

const textOf = ({ type, attemptId, timerId, reason, why }) => [type, attemptId, timerId, reason ?? why].filter(Boolean).join(' ');
const NOT_BEGUN = ['beginAttempt a', 'killAttempt a its task was taken back'];

test.each([
  ['a returned attempt leaves its task in the queue', [ahead('a')], returned('a'), 'pending', ['dropAttempt a', 'enqueue']],
  ['a recall withdraws the attempt', [ahead('a')], RECALL, 'pending', ['withdrawAttempt a its task was taken back', 'enqueue']],
  ['a timeout only withdraws a held attempt', [ahead('a')], { type: 'timeout', attemptId: 'a', reason: 'slow' }, 'queued', ['withdrawAttempt a slow']],
  ['a held attempt is told that its stage attempt has ended', [ahead('a')], SUPERSEDE, 'draining', ['withdrawAttempt a its stage attempt has ended']],
  ['a stranger does not begin for a held attempt', [ahead('a')], began('z'), 'queued', []],
  ['a stranger does not come back for a held attempt', [ahead('a')], returned('z'), 'queued', []],
  ['a stranger does not begin for a recalled attempt', RECALLED, began('z'), 'pending', []],
  ['a stranger does not end the back-off', BACKING_OFF, began('z'), 'backingOff', []],
  ['a recalled attempt that begins leaves its successor wanted', [...RECALLED, launch('b')], began('a'), { running: 'single' }, NOT_BEGUN],
  ['a recalled attempt that begins ends the back-off', BACKING_OFF, began('a'), { running: 'stopping' }, ['cancelTimer backOff', ...NOT_BEGUN]],
  ['a denied commit starts the back-off', [launch('a'), began('a')], ended('a', 'commitDenied'), 'backingOff', ['endAttempt a', 'startTimer backOff']],
  ['a task that backs off is superseded', [launch('a'), ended('a', 'commitDenied')], SUPERSEDE, 'abandoned', ['cancelTimer backOff']],
  ['a task that backs off is cancelled', [launch('a'), ended('a', 'commitDenied')], CANCEL, 'abandoned', ['cancelTimer backOff']],
  ['uncharged endings have a limit', [launch('a'), ended('a', 'lost'), launch('b'), began('b')], ended('b', 'lost'), 'failed', ['endAttempt b', 'fail b tooManyRetries']],
  ['an excused failure is not fatal', [launch('a'), began('a')], ended('a', 'failed', { fatal: true, excused: true }), 'pending', ['endAttempt a', 'enqueue']],
  ['a superseded task takes a late success', [launch('a'), began('a'), SUPERSEDE], ended('a', 'succeeded'), 'succeeded', ['endAttempt a', 'accept a']],
  [
    'a fatal error fails a superseded task, and stops its other attempt',
    [...RACING, began('a'), began('b'), SUPERSEDE],
    ended('a', 'failed', { fatal: true }),
    'draining',
    ['endAttempt a', 'fail a fatal', 'killAttempt b its task has failed'],
  ],
  ['a decided task lets itself be superseded', [launch('a'), CANCEL], SUPERSEDE, 'draining', []],
  ['a decided task lets itself be cancelled', [launch('a'), CANCEL], CANCEL, 'draining', []],
])('%s', (_, before, last, state, instructions) => {
  const task = taskAfter(before);
  expect(task.actor.getSnapshot().can(last)).toBe(true);
  expect([task.send(last).map(textOf), task.state]).toEqual([instructions, state]);
});

test('a success counts towards no limit', () => {
  expect(taskAfter([launch('a'), ended('a', 'succeeded')]).context).toMatchObject({ failures: 0, retries: 0 });
});

test('an attempt that does not begin in time is killed without an interrupt', () => {
  expect(taskAfter([]).send(launch('a')).find(({ type }) => type === 'startTimer').event).toMatchObject({ type: 'kill', interrupt: false });
});

describe("an attempt's chart", () => {
  test('shows its steps to inspection', () => {
    const steps = [];
    const inspect = ({ action }) => action?.type === 'attemptStep' && steps.push(action.params);
    const task = createActor(taskMachine, { input: INPUT, inspect }).start();
    for (const next of [launch('a'), ended('a', 'failed')]) task.send(next);
    expect(steps).toEqual([
      { attemptId: 'a', from: 'created', event: 'launch', to: 'wanted.launched' },
      { attemptId: 'a', from: 'wanted.launched', event: 'ended', to: 'ended' },
    ]);
  });

  test('says whether the attempt can be to blame for a crash', () => {
    const states = ['sentAhead.held', 'wanted.launched', 'wanted.running', 'killed.beingKilled'];
    expect(states.map((state) => attemptHasTag({ state }, 'mayHaveRunCode'))).toEqual([false, false, true, true]);
  });

  test.each([['sendAhead', 'returned', false], ['launch', 'ended', true]])('ends, after %s and %s, with hasOutcome %s', (first, last, hasOutcome) => {
    const attempt = drive(driverAttemptMachine);
    attempt.send({ type: first }, { type: last });
    expect(attempt.actor.getSnapshot().output).toEqual({ hasOutcome });
  });
});

test.each([['commitDenied', false], ['lost', true]])('T9: after a copy has ended as %s, another may start: %s', (outcome, mayStart) => {
  const task = taskAfter([...RACING, ended('b', outcome)]);
  expect(task.actor.getSnapshot().can({ type: 'speculate' })).toBe(mayStart);
});
