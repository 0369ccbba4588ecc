import { expect, test } from 'vitest';
import { ReportBatcher } from '../../src/cluster/worker/report-batcher.ts';

function start() {
  const timers = new Set();
  const passed = [];
  const clock = { after: (ms, callback) => (timers.add(callback), () => timers.delete(callback)) };
  const batcher = new ReportBatcher(clock, 20, (messages) => passed.push(messages.map(({ type }) => type).join(' ')));
  return { timers, passed, add: (types) => batcher.add(types.split(' ').map((type) => ({ type }))) };
}

test('the reports of tasks that follow each other go together, when their time is up', () => {
  const { timers, passed, add } = start();
  for (const types of ['started', 'observed ended started', 'progress', 'ended started']) add(types);
  expect([passed, timers.size]).toEqual([[], 1]);
  for (const ring of timers) ring();
  expect([passed, timers.size]).toEqual([['started observed ended started progress ended started'], 0]);
});

test.each(['ended', 'ended ended started', 'request', 'reply', 'stopping ended started', 'returned', 'blockUpdated'])(
  'somebody waits for "%s", so it goes at once, behind what had gathered',
  (types) => {
    const { timers, passed, add } = start();
    add('started');
    add(types);
    expect([passed, timers.size]).toEqual([[`started ${types}`], 0]);
  },
);
