import { expect, test } from 'vitest';
import { workerHealthMachine } from '../../machines/index.ts';
import { drive } from './support.js';

const failed = (task, isLocal = false) => ({ type: 'failed', task, isLocal });
const elsewhere = (task) => ({ type: 'succeededElsewhere', task });
const forget = (task) => ({ type: 'forget', task });
const [SUCCEEDED, TIME_UP, LEAVE] = ['succeeded', 'timeUp', 'leave'].map((type) => ({ type }));
const [THREE, DISK] = [[failed('a'), failed('b'), failed('c')], failed('a', true)];
const ASIDE = [DISK, elsewhere('a')];
const [timer, CANCEL] = [(delayMs) => ({ type: 'startTimer', delayMs }), { type: 'cancelTimer' }];
const warn = (task) => ({ type: 'warn', task });

function workerAfter(events) {
  const worker = drive(workerHealthMachine, { maxFailures: 3, asideMs: 10, maxAsideMs: 35 });
  worker.send(...events);
  return worker;
}

test.each([
  ['two failures prove nothing', [failed('a')], failed('b'), 'trusted', []],
  ['three in a row make it suspect', THREE.slice(0, 2), THREE[2], 'suspected', [timer(10)]],
  ['a success breaks the row', [failed('a'), failed('b'), SUCCEEDED], failed('c'), 'trusted', []],
  ['one local fault makes it suspect', [failed('b')], DISK, 'suspected', [timer(10)]],
  ['a success elsewhere does not count against a trusted worker', [failed('a')], elsewhere('a'), 'trusted', []],
  ['a success clears ordinary failures', THREE, SUCCEEDED, 'trusted', [CANCEL]],
  ['a success does not clear a local fault', [DISK], SUCCEEDED, 'suspected', []],
  ['a task that is forgotten counts no more', [DISK], forget('a'), 'trusted', [CANCEL]],
  ['the other tasks still count', [DISK, failed('b')], forget('b'), 'suspected', []],
  ['a task that it failed succeeds elsewhere', THREE, elsewhere('b'), 'setAside', [CANCEL, timer(10), warn('b')]],
  ['another task succeeds elsewhere', THREE, elsewhere('d'), 'suspected', []],
  ['no proof comes in time', THREE, TIME_UP, 'onProbation', [CANCEL]],
  ['the proof comes late', [...THREE, TIME_UP], elsewhere('a'), 'setAside', [timer(10), warn('a')]],
  ['the late proof is of another task', [...THREE, TIME_UP], elsewhere('d'), 'onProbation', []],
  ['its time aside ends', ASIDE, TIME_UP, 'onProbation', [CANCEL]],
  ['the failures that set it aside are spent', [...ASIDE, TIME_UP], elsewhere('a'), 'onProbation', []],
  ['a failure while it is aside is not kept', [...ASIDE, failed('b'), TIME_UP], elsewhere('b'), 'onProbation', []],
  ['a success while it is aside does not clear it', [...ASIDE, SUCCEEDED, TIME_UP], failed('b'), 'suspected', [timer(20)]],
  ['one failure on probation is enough', [...ASIDE, TIME_UP], failed('b'), 'suspected', [timer(20)]],
  ['that failure is forgotten', [...ASIDE, TIME_UP, failed('b')], forget('b'), 'trusted', [CANCEL]],
  ['a relapse doubles its time aside', [...ASIDE, TIME_UP, failed('b')], elsewhere('b'), 'setAside', [CANCEL, timer(20), warn('b')]],
  ['that time has a limit', [...ASIDE, TIME_UP, ...ASIDE, TIME_UP], DISK, 'suspected', [timer(35)]],
  ['a success on probation restores it', [...ASIDE, TIME_UP], SUCCEEDED, 'trusted', []],
  ['it then has three failures again', [...ASIDE, TIME_UP, SUCCEEDED], failed('b'), 'trusted', []],
])('W3: %s', (_, before, event, state, instructions) => {
  const worker = workerAfter(before);
  expect(worker.actor.getSnapshot().can(event)).toBe(true);
  expect([worker.send(event), worker.state]).toEqual([instructions, { present: state }]);
  expect([...worker.actor.getSnapshot().tags]).toEqual(['suspected', 'setAside'].includes(state) ? ['avoided'] : []);
});

test('a worker that leaves while it is aside leaves no timer running', () => {
  const worker = workerAfter([...ASIDE, failed('b')]);
  expect(worker.context.failures).toEqual([]);
  expect([worker.send(LEAVE), worker.actor.getSnapshot().output]).toEqual([[CANCEL], { timesAside: 1 }]);
});

test('a new worker has no failures', () => {
  expect(workerAfter([]).context).toMatchObject({ failures: [], timesAside: 0 });
});
