// What an attempt says to locks and gates, and what it makes of their answers.
import { expect, test } from 'vitest';
import { taskAttemptMachine } from '../../machines/index.ts';
import { drive, mailbox } from './support.js';

const REQUESTS = ['lock', 'enterGate', 'wait'];
const KILL = { type: 'kill', reason: 'enough' };

/** A running attempt. `heard` gives what its lock and its gate have been sent since the last call. */
function running() {
  const [attempt, { ref: actor, take }] = [drive(taskAttemptMachine, { attemptId: 'a' }), mailbox()];
  attempt.send({ type: 'launch' }, { type: 'ready' });
  return Object.assign(attempt, {
    ask: (type, requestId = type) => attempt.send({ type, requestId, subject: 'b', actor, mode: 'read', kind: 'memory' }),
    heard: () => take().map(({ type, request, requestId }) => `${type} ${requestId ?? request.requestId}`),
    claims: () => attempt.context.claims.map(({ requestId }) => requestId),
    tags: () => [...attempt.actor.getSnapshot().tags].sort(),
  });
}

test.each(REQUESTS)('a repeated %s is one request', (type) => {
  const attempt = running();
  attempt.ask(type);
  attempt.heard();
  expect([attempt.ask(type), attempt.heard(), attempt.claims()]).toEqual([[], [], [type]]);
});

test.each([
  ['lock', ['lockGranted', 'lockDenied']],
  ['enterGate', ['load', 'loaded']],
  ['wait', ['waitEnded']],
])('a %s takes only its own answers, and is kept only if it is granted', (request, answers) => {
  for (const type of ['lockGranted', 'lockDenied', 'load', 'loaded', 'waitEnded']) {
    const attempt = running();
    attempt.ask(request);
    const isAnswer = answers.includes(type);
    expect(attempt.send({ type, requestId: request, access: 'read', reason: 'missing' })).toHaveLength(isAnswer ? 1 : 0);
    expect(attempt.claims()).toEqual(!isAnswer || type === 'lockGranted' || type === 'load' ? [request] : []);
  }
});

test.each([['lock', ['release lock']], ['enterGate', ['leave enterGate']], ['wait', []]])('giving up a %s leaves the other claims', (requestId, messages) => {
  const attempt = running();
  for (const type of REQUESTS) attempt.ask(type);
  attempt.heard();
  attempt.send({ type: 'release', requestId });
  expect([attempt.heard(), attempt.claims()]).toEqual([messages, REQUESTS.filter((other) => other !== requestId)]);
});

test('A23: a kill in a callback ends its waits, and it is refused any more', () => {
  const attempt = running();
  attempt.send({ type: 'addCallback', kind: 'completion', callbackId: 0 }, { type: 'bodyReturned' });
  attempt.ask('lock');
  expect(attempt.tags()).toEqual(['live']);
  expect(attempt.send(KILL)).toEqual([{ type: 'abort', reason: 'enough' }, { type: 'resume', requestId: 'lock', answer: 'refused' }]);
  expect([attempt.state, attempt.tags()]).toEqual([{ live: { unwinding: 'inCallback' } }, ['live', 'unwinding']]);
  for (const type of REQUESTS) expect(attempt.ask(type, 'later')).toEqual([{ type: 'resume', requestId: 'later', answer: 'refused' }]);
  expect(attempt.heard()).toEqual(['acquire lock', 'release lock']);
});
