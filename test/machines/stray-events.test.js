// Events in any order, for the machines that any-event.test.js does not hold to books of their own.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import * as machines from '../../machines/index.ts';
import { drive, mailbox } from './support.js';

const replyTo = mailbox().ref;
const requestId = fc.constantFrom('p', 'q', 'r');
const request = fc.record({ requestId, owner: fc.constantFrom('a', 'b'), mode: fc.constantFrom('read', 'create', 'write', 'remove'), wait: fc.boolean() });
const REQUEST_IDS = ['p', 'q', 'r'];

/** By machine: its input, the fields of its events, and events that must end it from any state. */
const MACHINES = {
  blockInfo: [
    { blockId: 'b', level: 'MEMORY_ONLY' },
    { requestId, request, size: fc.nat(1) },
    [
      ...Array(12).fill(REQUEST_IDS.map((requestId) => ({ type: 'release', requestId }))).flat(),
      { type: 'acquire', request: { requestId: 'last', owner: 'last', mode: 'remove', wait: true } },
      { type: 'remove', requestId: 'last' },
    ],
  ],
  loadingGate: [
    { blockId: 'b' },
    { requestId, request, stored: fc.boolean() },
    [{ type: 'enter', request: { requestId: 'p', owner: 'a' } }, ...REQUEST_IDS.map((requestId) => ({ type: 'leave', requestId, stored: true }))],
  ],
  commitRight: [
    undefined,
    { attemptId: fc.constantFrom('a', 'b'), outcome: fc.constantFrom('succeeded', 'failed') },
    [{ type: 'claim', attemptId: 'a' }, ...['a', 'b'].map((attemptId) => ({ type: 'attemptEnded', attemptId, outcome: 'lost' }))],
  ],
  stageAttempt: [{ takesLateResults: true }, { outcome: fc.constantFrom('succeeded', 'failed') }, [{ type: 'cancel', outcome: 'cancelled' }, { type: 'drained' }]],
  executor: [{ startTimeoutMs: 1 }, { isBlameless: fc.boolean() }, [{ type: 'start' }, { type: 'exited', isBlameless: true }]],
  durableCommit: [{ from: 0 }, { settled: fc.nat(3) }, [{ type: 'stop', settled: 3 }, { type: 'written' }, { type: 'written' }]],
  workerHealth: [{ maxFailures: 2, asideMs: 1, maxAsideMs: 2 }, { task: fc.constantFrom('s', 't'), isLocal: fc.boolean() }, [{ type: 'leave' }]],
  session: [{ role: 'driver', timeoutMs: 8, maxOutageMs: 16 }, { serial: fc.nat(2), elapsedMs: fc.nat(5) }, [{ type: 'close' }]],
};

test.each(Object.entries(MACHINES))('T18: no event crashes the machine %s, or keeps it from ending with an output', (id, [input, fields, ending]) => {
  const machine = machines[`${id}Machine`];
  const scripts = fc.array(fc.record({ type: fc.constantFrom(...machine.events.filter((type) => type !== '*')), ...fields }), { maxLength: 12, size: 'max' });
  const property = fc.property(scripts, (script) => {
    const { actor } = drive(machine, input);
    actor.subscribe({ error() {} });
    for (const event of [...script, ...ending]) {
      if (actor.getSnapshot().status !== 'active') break;
      actor.send({ ...event, reason: 'enough', replyTo, request: { ...event.request, replyTo } });
    }
    expect(actor.getSnapshot()).toMatchObject({ status: 'done', error: undefined, output: expect.any(Object) });
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});
