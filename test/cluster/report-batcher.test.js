import { expect, test } from 'vitest';
import { ReportBatcher } from '../../src/cluster/worker/report-batcher.ts';

function start(launches, slots = 1) {
  const timers = new Set();
  const passed = [];
  const clock = { after: (ms, callback) => (timers.add(callback), () => timers.delete(callback)) };
  const batcher = new ReportBatcher(clock, 20, slots, (messages) => passed.push(messages.map(({ type }) => type).join(' ')));
  batcher.onSent([{ type: 'putBlob' }, ...Array(launches).fill({ type: 'launch' })]);
  return { timers, passed, add: (types) => batcher.add(types.split(' ').map((type) => ({ type }))) };
}

test('the reports of tasks that follow each other go together, when their time is up', () => {
  const { timers, passed, add } = start(3);
  for (const types of ['started', 'observed ended started', 'progress', 'ended', 'started']) add(types);
  expect([passed, timers.size]).toEqual([[], 1]);
  for (const ring of timers) ring();
  expect([passed, timers.size]).toEqual([['started observed ended started progress ended started'], 0]);
});

test.each(['ended ended', 'ended started ended', 'request', 'reply', 'stopping ended started', 'returned', 'blockUpdated'])(
  'somebody waits for "%s", so it goes at once, behind what had gathered',
  (types) => {
    const { timers, passed, add } = start(2);
    add('started');
    add(types);
    expect([passed, timers.size]).toEqual([[`started ${types}`], 0]);
  },
);

test('an end goes at once if the attempts that are left do not fill the slots', () => {
  const { passed, add } = start(5, 3);
  add('started started started returned');
  add('ended started');
  expect(passed).toHaveLength(1);
  add('ended');
  expect(passed.slice(1)).toEqual(['ended started ended']);
});
