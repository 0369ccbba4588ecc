import fc from 'fast-check';
import { durableCommitMachine } from '../../machines/index.ts';
import { expect, test } from 'vitest';
import { drive, RUNS } from './support.js';

const segment = (from, to) => [{ type: 'writeSegment', from, to }];

test('D5: work that comes due during a write follows it, and the last segment comes last', () => {
  const commit = drive(durableCommitMachine, { from: 10 });
  expect(commit.send({ type: 'due', settled: 20 })).toEqual(segment(10, 20));
  expect(commit.send({ type: 'due', settled: 25 }, { type: 'due', settled: 30 })).toEqual([]);
  expect(commit.send({ type: 'written' })).toEqual(segment(20, 30));
  expect(commit.send({ type: 'finish' }, { type: 'stop', settled: 35 })).toEqual([]);
  expect(commit.send({ type: 'written' })).toEqual(segment(30, null));
  commit.send({ type: 'written' });
  expect(commit.actor.getSnapshot().output).toEqual({ outcome: 'stored' });
});

test('D5: in any order of events, segments are written one at a time, without a gap, and up to all that was settled', () => {
  const moves = fc.array(fc.tuple(fc.constantFrom('due', 'due', 'written', 'written', 'finish', 'stop', 'writeFailed'), fc.nat(2)));
  const property = fc.property(moves, (script) => {
    const commit = drive(durableCommitMachine, { from: 0 });
    let [settled, covered, isWriting, ending, hasFailed] = [0, 0, false, undefined, false];
    for (const [type, more] of [...script, ['stop', 0], ...Array(3).fill(['written', 0])]) {
      const isAnswer = type === 'written' || type === 'writeFailed';
      if (commit.done || (isAnswer ? !isWriting : ending === 'stop' || (ending && type !== 'stop'))) continue;
      if (isAnswer) [isWriting, hasFailed] = [false, type === 'writeFailed'];
      else if (!ending) [settled, ending] = [settled + more, type === 'due' ? undefined : type];
      for (const { from, to } of commit.send({ type, settled })) {
        expect([isWriting, hasFailed, from, to === null || to > from]).toEqual([false, false, covered, true]);
        [isWriting, covered] = [true, to];
      }
    }
    const outcome = hasFailed ? 'failed' : ending === 'finish' ? 'stored' : 'stopped';
    expect([commit.actor.getSnapshot().output, isWriting]).toEqual([{ outcome }, false]);
    if (!hasFailed) expect(covered).toBe(ending === 'finish' ? null : settled);
  });
  fc.assert(property, RUNS);
});
