import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { loadingGateMachine } from '../../../machines/index.ts';
import { drive, mailbox, pick, RUNS } from '../support.js';

/** A block's gate. Each call gives the replies, as text. */
function openGate(blockId = 'rdd_1_0') {
  const gate = drive(loadingGateMachine, { blockId });
  const { ref: replyTo, take } = mailbox();
  const send = (event) => {
    gate.send(event);
    return take().map((reply) => Object.values(reply).join(' '));
  };
  return {
    gate,
    enter: (requestId) => send({ type: 'enter', request: { requestId, owner: requestId, replyTo } }),
    leave: (requestId, stored = false) => send({ type: 'leave', requestId, stored }),
  };
}

/** The rules G3 and G7 to G10: a line whose head loads. */
class Model {
  line = [];

  enter(id) {
    return this.line.push(id) === 1 ? [`load ${id}`] : [];
  }

  leave(id, stored) {
    const wasLoader = this.line[0] === id;
    this.line = this.line.filter((other) => other !== id);
    if (!wasLoader) return [];
    return stored
      ? this.line.splice(0).map((other) => `loaded ${other}`)
      : this.line.slice(0, 1).map((next) => `load ${next}`);
  }
}

test('G3, G7-G10: any sequence of entering and leaving gets the replies that the rules give', () => {
  const step = fc.record({ enters: fc.boolean(), choice: fc.nat(99), stored: fc.boolean() });
  const property = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
    let [real, ids] = [openGate(), []];
    const model = new Model();
    for (const [index, { enters, choice, stored }] of steps.entries()) {
      const [call, id] = enters || ids.length === 0 ? ['enter', `a${index}`] : ['leave', pick(ids, choice)];
      if (call === 'enter') ids.push(id);
      expect(real[call](id, stored)).toEqual(model[call](id, stored));
      const { loader, waiters } = real.gate.context;
      expect((loader ? [loader, ...waiters] : waiters).map(({ requestId }) => requestId)).toEqual(model.line);
      expect(real.gate.done).toBe(model.line.length === 0);
      if (real.gate.done) [real, ids] = [openGate(), []];
    }
  });
  fc.assert(property, RUNS);
});

describe('the loading gate', () => {
  const crowded = () => {
    const made = openGate();
    expect([...'abcd'].flatMap(made.enter)).toEqual(['load a']);
    return made;
  };

  test('G3: the first to enter loads, the rest wait, and another block is not affected', () => {
    crowded();
    expect(openGate('rdd_1_1').enter('b')).toEqual(['load b']);
  });

  test('G8: after a load that stored the block, every waiter is sent to the cache', () => {
    expect(crowded().leave('a', true)).toEqual(['loaded b', 'loaded c', 'loaded d']);
  });

  test('G8, G9: a loader that stored nothing hands over to the oldest waiter alone, and tells it nothing else', () => {
    const { leave } = crowded();
    expect([leave('a'), leave('b'), leave('c', true)]).toEqual([['load b'], ['load c'], ['loaded d']]);
  });

  test('G9: a loader that leaves twice does not unseat its successor', () => {
    const { gate, leave } = crowded();
    expect([leave('a'), leave('a', true), leave('a')]).toEqual([['load b'], [], []]);
    expect(gate.context.loader.owner).toBe('b');
  });

  test('G10: a waiter that leaves disturbs nobody, and an empty gate ends with nothing in it', () => {
    const { gate, leave } = crowded();
    expect([leave('b', true), leave('a'), leave('d'), leave('c')]).toEqual([[], ['load c'], [], []]);
    expect([gate.done, gate.context]).toEqual([true, { blockId: 'rdd_1_0', loader: null, waiters: [] }]);
  });
});
