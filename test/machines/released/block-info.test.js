import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { blockInfoMachine } from '../../../machines/index.ts';
import { drive, mailbox, pick, RUNS } from '../support.js';

/** A block's actor. A request's id starts with its owner's letter, and each call gives the replies, as text. */
function block() {
  const lock = drive(blockInfoMachine, { blockId: 'rdd_1_0', level: 'MEMORY_AND_DISK' });
  const { ref: replyTo, take } = mailbox();
  const send = (event) => {
    lock.send(event);
    return take().map(({ requestId, access, reason }) => `${requestId} ${access ?? reason}`);
  };
  return {
    lock,
    acquire: (requestId, mode, wait = true) =>
      send({ type: 'acquire', request: { requestId, owner: requestId[0], mode, wait, replyTo } }),
    release: (requestId) => send({ type: 'release', requestId }),
    downgrade: (requestId, size = 10) => send({ type: 'downgrade', requestId, size, replyTo }),
    remove: (requestId) => send({ type: 'remove', requestId, replyTo }),
    holders() {
      const { writer, readers } = lock.context;
      return (writer ? [writer, ...readers] : readers).map(({ requestId }) => requestId);
    },
  };
}

function stored() {
  const made = block();
  made.acquire('z', 'create');
  made.downgrade('z');
  made.release('z');
  return made;
}

/** The rules L2 to L12, for owners that ask for nothing more while they wait. */
class Model {
  exists = false;
  size = 0;
  writer;
  readers = [];
  waiters = [];

  acquire(id, mode, wait) {
    const writes = mode === 'write' || mode === 'remove';
    const reads = this.readers.some((reader) => reader[0] === id[0]);
    if (wait && (this.writer?.id[0] === id[0] || (writes && reads))) return [`${id} ownLock`];
    const isDoomed = [this.writer, ...this.waiters].some((request) => request?.mode === 'remove');
    if (!writes && !reads && isDoomed) return [`${id} removing`];
    if (!writes && reads) return this.readers.push(id) && [`${id} read`];
    const mustWait = this.writer || this.waiters.length > 0 || (writes && this.readers.length > 0);
    if (mustWait && !wait) return [`${id} busy`];
    this.waiters.push({ id, mode, writes });
    return this.serve();
  }

  release(id) {
    if (this.writer?.id === id) this.writer = undefined;
    this.readers = this.readers.filter((reader) => reader !== id);
    this.waiters = this.waiters.filter((waiter) => waiter.id !== id);
    return this.serve();
  }

  downgrade(id, size) {
    if (this.writer?.id !== id) return [`${id} notWriter`];
    Object.assign(this, { exists: true, size, writer: undefined, readers: [id] });
    return this.serve();
  }

  remove(id) {
    if (this.writer?.id !== id) return [`${id} notWriter`];
    Object.assign(this, { exists: false, size: 0, writer: undefined });
    return this.serve();
  }

  serve() {
    const replies = [];
    if (!this.exists && !this.writer) {
      replies.push(...this.waiters.filter(({ mode }) => mode !== 'create').map(({ id }) => `${id} missing`));
      this.waiters = this.waiters.filter(({ mode }) => mode === 'create');
    }
    while (!this.writer && this.waiters.length > 0) {
      const writes = this.waiters[0].writes || !this.exists;
      if (writes && this.readers.length > 0) break;
      const next = this.waiters.shift();
      if (writes) this.writer = next;
      else this.readers.push(next.id);
      replies.push(`${next.id} ${writes ? 'write' : 'read'}`);
    }
    return replies;
  }
}

test('L2-L12: any sequence of requests gets the replies that the rules give', () => {
  const step = fc.record({
    call: fc.constantFrom('acquire', 'acquire', 'acquire', 'release', 'release', 'downgrade', 'remove'),
    owner: fc.constantFrom(...'abcde'),
    mode: fc.constantFrom('create', 'create', 'read', 'read', 'write', 'remove'),
    wait: fc.constantFrom(true, true, true, false),
    choice: fc.nat(99),
  });
  const answers = new Set();
  const property = fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
    let [real, model, ids] = [block(), new Model(), []];
    for (const [index, { call, owner, mode, wait, choice }] of steps.entries()) {
      let args = [owner + index, mode, wait];
      if (call === 'acquire') {
        if (model.waiters.some(({ id }) => id[0] === owner)) continue;
        ids.push(args[0]);
      } else {
        if (ids.length === 0) continue;
        const holders = model.writer ? [model.writer.id] : model.readers;
        args = [pick(wait && holders.length > 0 ? holders : ids, choice), choice];
      }
      const replies = real[call](...args);
      expect(replies).toEqual(model[call](...args));
      for (const reply of replies) answers.add(reply.split(' ')[1]);
      expect([real.holders(), real.lock.context.size, real.lock.done]).toEqual([
        model.writer ? [model.writer.id] : model.readers,
        model.size,
        !model.exists && !model.writer,
      ]);
      if (real.lock.done) [real, model, ids] = [block(), new Model(), []];
    }
  });
  fc.assert(property, RUNS);
  expect([...answers].sort()).toEqual(['busy', 'missing', 'notWriter', 'ownLock', 'read', 'removing', 'write']);
});

describe('the block lock', () => {
  test('L1: it holds the level that was asked for, the size and the lock', () => {
    const { lock, acquire, downgrade } = block();
    acquire('a', 'create');
    expect(lock.context).toMatchObject({ level: 'MEMORY_AND_DISK', size: 0, writer: { owner: 'a' } });
    downgrade('a', 123);
    expect(lock.context).toMatchObject({ blockId: 'rdd_1_0', size: 123, writer: null, readers: [{ owner: 'a' }] });
  });

  test('L2: readers share it, re-enter it, and release each acquisition apart', () => {
    const { acquire, release } = stored();
    expect(['a1', 'a2', 'b'].flatMap((id) => acquire(id, 'read'))).toEqual(['a1 read', 'a2 read', 'b read']);
    expect([acquire('w', 'write'), release('a1'), release('b')]).toEqual([[], [], []]);
    expect(release('a2')).toEqual(['w write']);
    expect([acquire('c', 'read'), acquire('x', 'write')]).toEqual([[], []]);
  });

  test.each(['read', 'write', 'remove'])('L3: to %s an unknown block is a miss at once', (mode) => {
    const { lock, acquire } = block();
    expect(acquire('a', mode)).toEqual(['a missing']);
    expect(lock.done).toBe(true);
  });

  test.each([
    ['downgrade', 'b read'],
    ['release', 'b missing'],
  ])("L4: a reader waits for a write, and after the writer's %s gets '%s'", (ending, reply) => {
    const written = block();
    written.acquire('a', 'create');
    expect(written.acquire('b', 'read')).toEqual([]);
    expect(written[ending]('a')).toEqual([reply]);
  });

  test('L5: waiters for a block that is removed get a miss and hold nothing', () => {
    const { lock, acquire, remove, holders } = stored();
    acquire('w', 'write');
    expect([acquire('a', 'read'), acquire('b', 'write'), acquire('c', 'remove')]).toEqual([[], [], []]);
    expect(remove('w')).toEqual(['a missing', 'b missing', 'c missing']);
    expect([holders(), lock.context.queue, lock.done]).toEqual([[], [], true]);
  });

  test('L6: the first creator writes, and the others compete again or use its block', () => {
    const { acquire, release, downgrade } = block();
    expect([...'abcd'].flatMap((id) => acquire(id, 'create'))).toEqual(['a write']);
    expect(release('a')).toEqual(['b write']);
    expect(downgrade('b')).toEqual(['c read', 'd read']);
  });

  test('L7: a downgrade leaves no gap for a writer or an eviction', () => {
    const { acquire, release, downgrade, holders } = block();
    acquire('a', 'create');
    acquire('w', 'write');
    expect(downgrade('a')).toEqual([]);
    expect(acquire('e', 'remove', false)).toEqual(['e busy']);
    expect(holders()).toEqual(['a']);
    expect(release('a')).toEqual(['w write']);
  });

  test('L8: removing or downgrading without the write lock is an error, as is waiting for oneself', () => {
    const { acquire, release, downgrade, remove, holders } = stored();
    acquire('a', 'read');
    expect([remove('a'), downgrade('a'), remove('x')].flat()).toEqual(['a notWriter', 'a notWriter', 'x notWriter']);
    expect([acquire('a1', 'write'), acquire('a2', 'remove')].flat()).toEqual(['a1 ownLock', 'a2 ownLock']);
    expect([acquire('w', 'write'), acquire('w1', 'read')].flat()).toEqual(['w1 ownLock']);
    release('a');
    expect([acquire('w2', 'write'), acquire('w3', 'read')].flat()).toEqual(['w2 ownLock', 'w3 ownLock']);
    expect(holders()).toEqual(['w']);
  });

  test('L8: a creator has the write lock, so it may remove its block', () => {
    const { lock, acquire, remove } = block();
    acquire('a', 'create');
    acquire('b', 'read');
    expect(remove('a')).toEqual(['b missing']);
    expect(lock.done).toBe(true);
  });

  test('L9: a request that does not wait is answered at once and never queues', () => {
    const { lock, acquire, release } = stored();
    expect([acquire('a', 'read', false), acquire('w', 'write', false)].flat()).toEqual(['a read', 'w busy']);
    expect(release('a')).toEqual([]);
    expect([acquire('x', 'write', false), acquire('b', 'read', false)].flat()).toEqual(['x write', 'b busy']);
    expect(lock.context.queue).toEqual([]);
  });

  test('L10: new readers queue behind a waiting writer, but one that reads already may re-enter', () => {
    const { acquire, release } = stored();
    acquire('a1', 'read');
    acquire('w', 'write');
    expect([acquire('b', 'read'), acquire('a2', 'read')]).toEqual([[], ['a2 read']]);
    expect([release('a1'), release('a2'), release('w')]).toEqual([[], ['w write'], ['b read']]);
  });

  test('L10: an owner whose first read is granted is not left with its second behind a writer', () => {
    const { acquire, downgrade } = block();
    acquire('c', 'create');
    expect([acquire('a1', 'read'), acquire('w', 'write'), acquire('a2', 'read')].flat()).toEqual([]);
    expect(downgrade('c')).toEqual(['a1 read', 'a2 read']);
  });

  test('L11: attempts that each read the block which the other wants do not deadlock behind removals', () => {
    const [first, second] = [stored(), stored()];
    first.acquire('a', 'read');
    second.acquire('b', 'read');
    expect([first.acquire('r', 'remove'), second.acquire('r', 'remove')]).toEqual([[], []]);
    expect([second.acquire('a', 'read'), first.acquire('b', 'read')]).toEqual([['a removing'], ['b removing']]);
    expect([first.acquire('b1', 'create'), first.acquire('a1', 'read')]).toEqual([['b1 removing'], ['a1 read']]);
  });

  test('L12: a repeated or late release affects no other holder, not even of the same owner', () => {
    const { acquire, release, holders } = stored();
    acquire('a1', 'write');
    release('a1');
    acquire('a2', 'write');
    acquire('b', 'read');
    expect([release('a1'), holders()]).toEqual([[], ['a2']]);
    expect([release('a2'), release('a2'), holders()]).toEqual([['b read'], [], ['b']]);
  });
});
