import { expect, test } from 'vitest';
import { initialTransition, transition } from 'xstate';
import { sessionMachine } from '../../machines/index.ts';
import { drive } from './support.js';

const TERMS = { timeoutMs: 8000, maxOutageMs: 60_000 };
const worker = () => drive(sessionMachine, { role: 'worker', ...TERMS });
const tick = (elapsedMs) => ({ type: 'tick', elapsedMs });
const outputOf = ({ actor }) => actor.getSnapshot().output;

test('a driver uses a worker only once it has accepted and an echo has come back, and counts no silence before', () => {
  const session = drive(sessionMachine, { role: 'driver', ...TERMS });
  expect(session.send(tick(9000), { type: 'confirmed' }, { type: 'accepted' }, { type: 'drain' })).toEqual([]);
  expect(session.send({ type: 'confirmed' }, { type: 'confirmed' })).toEqual([{ type: 'admitWorker' }]);
});

test('one envelope is in flight, and the messages behind it share the next', () => {
  const session = worker();
  expect(session.send({ type: 'queued' }, { type: 'queued' }, { type: 'queued' }, tick(2000))).toEqual([{ type: 'transmit', serial: 0 }]);
  expect(session.send({ type: 'stored', serial: 0 }, { type: 'stored', serial: 0 })).toEqual([{ type: 'transmit', serial: 1 }]);
  expect(session.send({ type: 'stored', serial: 1 }, tick(750))).toEqual([]);
  expect(session.send(tick(250))).toEqual([{ type: 'transmit', serial: 2 }]);
});

test('a repeated envelope is passed over, and a gap ends the session', () => {
  const session = worker();
  const delivered = session.send(...[0, 0, 1, 0, 3].map((serial) => ({ type: 'arrived', serial })));
  expect(delivered).toEqual([0, 1].map((serial) => ({ type: 'deliver', serial })));
  expect(outputOf(session)).toEqual({ reason: 'the NATS server lost messages', shouldTellPeer: true });
});

test('silence counts against the peer only while the server is in reach', () => {
  const session = worker();
  session.send(tick(7999), { type: 'serverLost' }, tick(59_999), { type: 'serverFound' }, tick(7999), { type: 'arrived', serial: 0 }, tick(7999));
  expect(session.done).toBe(false);
  session.send(tick(1));
  expect(outputOf(session).reason).toBe('the driver was not heard for 8000 ms');
  const isolated = worker();
  isolated.send({ type: 'serverLost' }, tick(60_000));
  expect(outputOf(isolated).reason).toBe('the NATS server was out of reach for 60000 ms');
});

test('a worker that drains says so once, and leaves with its last executor', () => {
  const session = worker();
  expect(session.send({ type: 'emptied' }, { type: 'drain' }, { type: 'drain' })).toEqual([{ type: 'announceLeaving' }]);
  session.send({ type: 'emptied' });
  expect([session.state, outputOf(session).reason]).toEqual(['drained', 'the worker was shut down']);
});

test('the end that closes tells its peer, which does not answer', () => {
  const ends = ['close', 'peerClosed'].map((type) => {
    const session = worker();
    session.send({ type, reason: 'why' });
    return outputOf(session);
  });
  expect(ends).toEqual([{ reason: 'why', shouldTellPeer: true }, { reason: 'why', shouldTellPeer: false }]);
});

test('no event in any state does harm: serials count up by one, and every end has a reason', () => {
  const events = [
    ...['accepted', 'confirmed', 'drain', 'emptied', 'queued', 'serverLost', 'serverFound', 'unknown'].map((type) => ({ type })),
    ...['stored', 'arrived'].flatMap((type) => [0, 1].map((serial) => ({ type, serial }))),
    ...['close', 'peerClosed'].map((type) => ({ type, reason: 'why' })),
    tick(1),
  ];
  const queue = ['driver', 'worker'].map((role) => initialTransition(sessionMachine, { role, timeoutMs: 2, maxOutageMs: 2 })[0]);
  const [seen, ends] = [new Set(), new Set()];
  for (const before of queue) {
    for (const event of events) {
      const [after, actions] = transition(sessionMachine, before, event);
      const serials = (type) => actions.flatMap(({ params }) => (params?.event?.type === type ? params.event.serial : []));
      const [sent, received] = ['sent', 'received'].map((count) => (after.context[count] === before.context[count] ? [] : [before.context[count]]));
      expect([after.error, serials('transmit'), serials('deliver')]).toEqual([undefined, sent, received]);
      const key = JSON.stringify([after.value, after.context]);
      if (after.status === 'done') ends.add(`${after.value} ${typeof after.output.reason}`);
      else if (!seen.has(key) && after.context.sent < 3 && after.context.idleMs < 2) queue.push(after);
      seen.add(key);
    }
  }
  expect([...ends].sort()).toEqual(['broken', 'closed', 'closedByPeer', 'drained', 'isolated', 'timedOut'].map((end) => `${end} string`));
});

test('only the news of the envelope in flight lets the next one go', () => {
  const [session, queued, stored] = [worker(), { type: 'queued' }, (serial) => ({ type: 'stored', serial })];
  session.send(queued, stored(0), queued);
  expect(session.send(stored(0), queued, stored(0))).toEqual([]);
  expect(session.send(stored(1))).toEqual([{ type: 'transmit', serial: 2 }]);
});

test('under a short timeout, a heartbeat goes out after a quarter of it', () => {
  const session = drive(sessionMachine, { role: 'worker', ...TERMS, timeoutMs: 400 });
  expect([session.send(tick(99)), session.send(tick(1))]).toEqual([[], [{ type: 'transmit', serial: 0 }]]);
});

test('a worker counts as joined from its first echo, and while it drains', () => {
  const session = drive(sessionMachine, { role: 'driver', ...TERMS });
  const isJoinedAfter = (type) => session.send({ type }) && session.actor.getSnapshot().hasTag('joined');
  expect(['accepted', 'confirmed', 'drain'].map(isJoinedAfter)).toEqual([false, true, true]);
});

test('a driver that hears nothing blames the worker', () => {
  const session = drive(sessionMachine, { role: 'driver', ...TERMS });
  session.send({ type: 'accepted' }, tick(8000));
  expect(outputOf(session).reason).toBe('the worker was not heard for 8000 ms');
});

test('an event out of turn is handled, and changes nothing', () => {
  const [session, event] = [worker(), { type: 'accepted' }];
  const { state, context } = session;
  expect([session.actor.getSnapshot().can(event), session.send(event), session.state, session.context]).toEqual([true, [], state, context]);
});
