import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { blockInfoMachine, loadingGateMachine, taskAttemptMachine } from '../../../machines/index.ts';
import { drive, mailbox, pick, RUNS } from '../support.js';

const newLock = () => drive(blockInfoMachine, { blockId: 'block', level: 'MEMORY_ONLY' });
const newGate = () => drive(loadingGateMachine, { blockId: 'block' });
const owners = (requests) => requests.map(({ owner }) => owner);

/** An attempt in its body. `answers` holds what each of its requests was told. */
function running(attemptId) {
  const attempt = drive(taskAttemptMachine, { attemptId });
  const answers = {};
  attempt.actor.on('resume', ({ requestId, answer }) => (answers[requestId] = answer));
  attempt.send({ type: 'launch' }, { type: 'ready' });
  return Object.assign(attempt, {
    answers,
    lock: (requestId, { actor }, mode) => attempt.send({ type: 'lock', requestId, subject: 'block', actor, mode }),
    enter: (requestId, { actor }) => attempt.send({ type: 'enterGate', requestId, subject: 'block', actor }),
    downgrade: (requestId) => attempt.send({ type: 'downgrade', requestId, size: 1 }),
    release: (requestId, stored) => attempt.send({ type: 'release', requestId, stored }),
    kill: () => attempt.send({ type: 'kill', reason: 'enough' }),
    end: (type = 'bodyReturned') => attempt.send({ type, error: attemptId }, { type: 'cleanedUp' }),
  });
}

const attempts = (ids) => [...ids].map(running);

describe('attempts at a lock', () => {
  test('A23: a killed waiter leaves the queue, and the reader behind it is let in', () => {
    const [lock, [a, w, b]] = [newLock(), attempts('awb')];
    a.lock('a1', lock, 'create');
    a.downgrade('a1');
    w.lock('w1', lock, 'write');
    b.lock('b1', lock, 'read');
    expect([w.state, b.answers]).toEqual([{ live: { running: 'waiting' } }, {}]);
    w.kill();
    expect([w.answers, b.answers, lock.context.queue]).toEqual([{ w1: 'refused' }, { b1: 'read' }, []]);
    expect(b.state).toEqual({ live: { running: 'computing' } });
  });

  test('A23: a grant that crosses with the kill is given back', () => {
    const [lock, [writer, a, b]] = [newLock(), attempts('wab')];
    writer.lock('w1', lock, 'create');
    a.lock('a1', lock, 'read');
    b.lock('b1', lock, 'read');
    // Both are granted in one step, and a hears of it first.
    let granted;
    a.actor.on('resume', () => {
      granted = owners(lock.context.readers);
      b.kill();
    });
    writer.downgrade('w1');
    expect(granted).toEqual(['w', 'a', 'b']);
    expect([b.answers, b.context.claims, owners(lock.context.readers)]).toEqual([{ b1: 'refused' }, [], ['w', 'a']]);
  });

  test("L12: an attempt's release is idempotent, and cannot name another attempt's lock", () => {
    const [lock, [a, b]] = [newLock(), attempts('ab')];
    a.lock('a1', lock, 'create');
    a.downgrade('a1');
    b.lock('b1', lock, 'read');
    for (const requestId of ['b1', 'a1', 'a1']) a.release(requestId);
    expect(owners(lock.context.readers)).toEqual(['b']);
  });

  test('A18, L13: its locks go and its requests are withdrawn before it ends, and later ones get nowhere', () => {
    const [written, awaited, [a, b]] = [newLock(), newLock(), attempts('ab')];
    a.lock('a1', written, 'create');
    b.lock('b1', awaited, 'create');
    b.lock('b2', written, 'read');
    a.lock('a2', awaited, 'read');
    a.send({ type: 'bodyReturned' });
    expect([a.state, a.answers.a2, b.answers.b2, written.done]).toEqual(['cleaningUp', 'refused', 'missing', true]);
    a.lock('a3', awaited, 'read');
    expect([awaited.context.queue, a.context.claims]).toEqual([[], []]);
  });

  test('L13: a killed attempt is refused a free lock', () => {
    const [lock, a] = [newLock(), running('a')];
    a.kill();
    a.lock('a1', lock, 'create');
    expect([a.answers, lock.state]).toEqual([{ a1: 'refused' }, 'unknown']);
  });

  test('L14: a killed reader keeps its lock until it has stopped, against work that has its own owner id', () => {
    const [lock, a, evictor] = [newLock(), running('a'), mailbox()];
    a.lock('a1', lock, 'create');
    a.downgrade('a1');
    lock.send({
      type: 'acquire',
      request: { requestId: 'e1', owner: 'e', mode: 'remove', wait: true, replyTo: evictor.ref },
    });
    a.kill();
    expect(evictor.take()).toEqual([]);
    a.end('bodyThrew');
    expect(evictor.take()).toEqual([{ type: 'lockGranted', requestId: 'e1', access: 'write' }]);
  });
});

describe('attempts at a gate', () => {
  test.each([
    ['stores the block', (loader) => loader.release('a1', true), ['loaded', 'loaded']],
    ['stores nothing', (loader) => loader.release('a1', false), ['load', undefined]],
    ['throws', (loader) => loader.end('bodyThrew'), ['load', undefined]],
    ['is killed', (loader) => [loader.kill(), loader.end()], ['load', undefined]],
  ])('G7, G9: a loader that %s leaves, and nobody inherits its fate', (_, leave, expected) => {
    const [gate, [a, b, c]] = [newGate(), attempts('abc')];
    for (const attempt of [a, b, c]) attempt.enter(`${attempt.context.attemptId}1`, gate);
    leave(a);
    expect([b.answers.b1, c.answers.c1]).toEqual(expected);
    b.end();
    expect(b.state).toBe('succeeded');
  });

  test('G4: a failed loader gives up the lock before the gate, so its successor waits for neither', () => {
    const [gate, lock, [a, b]] = [newGate(), newLock(), attempts('ab')];
    a.enter('a1', gate);
    b.enter('b1', gate);
    a.lock('a2', lock, 'create');
    let writerAtHandover;
    b.actor.on('resume', () => (writerAtHandover = lock.context.writer));
    a.end('bodyThrew');
    expect([b.answers, writerAtHandover]).toEqual([{ b1: 'load' }, null]);
  });

  test('G10, A23: a killed waiter leaves, and is passed over', () => {
    const [gate, [a, b, c]] = [newGate(), attempts('abc')];
    for (const attempt of [a, b, c]) attempt.enter(`${attempt.context.attemptId}1`, gate);
    b.kill();
    expect([b.answers, gate.context.loader.owner, owners(gate.context.waiters)]).toEqual([
      { b1: 'refused' },
      'a',
      ['c'],
    ]);
    a.end();
    c.end();
    expect([c.answers, gate.done]).toEqual([{ c1: 'load' }, true]);
  });
});

/** Gets a partition as the rules G2 to G8 say. It yields wherever another attempt could have a turn. */
function* getPartition(attempt, world, fate) {
  let serial = 0;
  const live = (name, make) => (world[name]?.done === false ? world[name] : (world[name] = make()));
  function* ask(send) {
    const requestId = `${attempt.context.attemptId}-${serial++}`;
    send(requestId);
    do yield;
    while (!(requestId in attempt.answers));
    return [attempt.answers[requestId], requestId];
  }
  const lock = (mode) => ask((requestId) => attempt.lock(requestId, live('lock', newLock), mode));
  for (;;) {
    if ((yield* lock('read'))[0] === 'read') return;
    const [role, pass] = yield* ask((requestId) => attempt.enter(requestId, live('gate', newGate)));
    if (role === 'loaded') continue;
    if ((yield* lock('read'))[0] === 'read') return attempt.release(pass, true);
    world.computing.add(attempt);
    yield;
    world.computed++;
    if (fate === 'tooLarge') return attempt.release(pass, false);
    const [access, requestId] = yield* lock('create');
    expect(access).toBe('write');
    if (fate === 'throws') return 'bodyThrew';
    attempt.downgrade(requestId);
    world.stored++;
    world.computing.delete(attempt);
    attempt.release(pass, true);
    return yield;
  }
}

test('G2-G11, L13: under any interleaving one attempt computes at a time, one stores, all end, and nothing is left', () => {
  const fates = fc.array(fc.constantFrom('stores', 'stores', 'tooLarge', 'throws'), { minLength: 2, maxLength: 5 });
  const turns = fc.array(fc.nat(99), { maxLength: 40, size: 'max' });
  const property = fc.property(fates, turns, fc.array(fc.nat(30), { maxLength: 2 }), (fates, turns, kills) => {
    const world = { computing: new Set(), computed: 0, stored: 0 };
    const all = fates.map((fate, index) => {
      const attempt = running(`a${index}`);
      return { attempt, fate, body: getPartition(attempt, world, fate) };
    });
    for (let turn = 0, left; (left = all.filter(({ attempt }) => !attempt.done)).length > 0; turn++) {
      expect(turn).toBeLessThan(500);
      const { attempt, body } = pick(left, turns[turn] ?? turn);
      if (kills.includes(turn)) attempt.kill();
      else {
        const { done, value } = attempt.context.killReason ? { done: true, value: 'bodyThrew' } : body.next();
        if (done) attempt.end(value === 'bodyThrew' ? value : 'bodyReturned');
        if (done) world.computing.delete(attempt);
      }
      expect(world.computing.size).toBeLessThan(2);
    }
    const sound = all.filter(({ attempt, fate }) => fate === 'stores' && attempt.state !== 'killed');
    expect(sound.filter(({ attempt }) => attempt.state !== 'succeeded')).toEqual([]);
    expect(sound.length > 0 ? [1] : [0, 1]).toContain(world.stored);
    expect(world.computed).toBeLessThanOrEqual(all.length - sound.length + 1);
    expect(world.gate?.done ?? true).toBe(true);
    expect(world.lock?.context ?? { readers: [], writer: null, queue: [] }).toMatchObject({
      readers: [],
      writer: null,
      queue: [],
    });
  });
  fc.assert(property, RUNS);
});
