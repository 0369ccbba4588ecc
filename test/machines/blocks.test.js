// What the lock and the gate say, in full.
import { expect, test } from 'vitest';
import { blockInfoMachine, loadingGateMachine } from '../../machines/index.ts';
import { drive, mailbox } from './support.js';

test('a lock denies with a reason, and ends with the id of its block', () => {
  const [lock, { ref: replyTo, take }] = [drive(blockInfoMachine, { blockId: 'b', level: '' }), mailbox()];
  const acquire = (requestId, mode) => ({ type: 'acquire', request: { requestId, owner: requestId, mode, wait: false, replyTo } });
  lock.send(acquire('a', 'create'), acquire('b', 'read'), { type: 'remove', requestId: 'b', replyTo }, { type: 'release', requestId: 'a' });
  expect(take()).toEqual([
    { type: 'lockGranted', requestId: 'a', access: 'write' },
    { type: 'lockDenied', requestId: 'b', reason: 'busy' },
    { type: 'lockDenied', requestId: 'b', reason: 'notWriter' },
  ]);
  expect(lock.actor.getSnapshot().output).toEqual({ blockId: 'b' });
});

test('a gate ends with the id of its block', () => {
  const gate = drive(loadingGateMachine, { blockId: 'b' });
  gate.send({ type: 'enter', request: { requestId: 'a', owner: 'a', replyTo: mailbox().ref } }, { type: 'leave', requestId: 'a', stored: true });
  expect(gate.actor.getSnapshot().output).toEqual({ blockId: 'b' });
});

test.each(['creating', 'writing'])('only the writer can end the state %s', (state) => {
  const [lock, { ref: replyTo, take }] = [drive(blockInfoMachine, { blockId: 'b', level: '' }), mailbox()];
  const acquire = (requestId, mode) => ({ type: 'acquire', request: { requestId, owner: requestId, mode, wait: true, replyTo } });
  lock.send(acquire('a', 'create'));
  if (state === 'writing') lock.send({ type: 'downgrade', requestId: 'a', size: 1, replyTo }, { type: 'release', requestId: 'a' }, acquire('b', 'write'));
  take();
  lock.send(...['downgrade', 'remove', 'release'].map((type) => ({ type, requestId: 'z', size: 1, replyTo })));
  expect([lock.state, take().map(({ reason }) => reason)]).toEqual([state, ['notWriter', 'notWriter']]);
});
