import { describe, expect, test } from 'vitest';
import * as machines from '../../machines/index.ts';
import { describeBounds, SMALL } from './bounds.js';
import { fail, Model } from './model.js';
import { machinesWith } from './planted.js';
import { describeFailure, search } from './search.js';
import { worldOf } from './world.js';

describe('every interleaving of the machines passes the checks, and can reach an end', () => {
  for (const [name, bounds] of SMALL) {
    test(`${name}: ${describeBounds(bounds)}`, { timeout: 180_000 }, async ({ annotate }) => {
      const { states, transitions, failure } = search(worldOf(machines, bounds));
      expect(failure && describeFailure(failure)).toBeUndefined();
      // A model whose moves had stopped applying would pass every check.
      expect(states).toBeGreaterThan(10_000);
      await annotate(`${states} states, ${transitions} transitions`);
    });
  }
});

test('a gate that does not hand over is caught, with the shortest trace', async () => {
  const planted = await machinesWith('a failed loader does not hand over to a waiter');
  const { failure } = search(worldOf(planted, new Map(SMALL).get('cache')));
  await expect(`${describeFailure(failure)}\n`).toMatchFileSnapshot('no-hand-over.txt');
});

describe('the search', () => {
  /** Three counters, each of which goes from 0 to 19 by itself. */
  function counting(addMoves = () => {}) {
    const model = new Model();
    const counters = [0, 1, 2].map(() => model.variable(0));
    counters.forEach((counter, at) => model.step(`count ${at}`, () => counter.get() < 19 && counter.set(counter.get() + 1)));
    model.isEnd = () => counters.every((counter) => counter.get() === 19);
    addMoves(model, counters);
    return search(model);
  }
  const movesOf = ({ failure }) => failure.trace.map(({ move }) => move);

  test('visits each state once', () => {
    expect(counting()).toEqual({ states: 20 ** 3, transitions: 3 * 19 * 20 ** 2, depth: 3 * 19, failure: undefined });
  });

  test('gives the shortest way to a failure', () => {
    const found = counting((model, [a, b]) => {
      model.chance('jump', () => a.set(17));
      model.chance('look', () => a.get() === 18 && b.get() === 1 && fail('seen'));
    });
    expect([found.failure.problem, movesOf(found).sort()]).toEqual(['seen', ['count 0', 'count 1', 'jump', 'look']]);
  });

  test('finds a loop that never ends, even if a fault would break it', () => {
    const found = counting((model, [a]) => {
      model.chance('stray', () => a.get() === 2 && a.set(20));
      model.step('spin', () => a.get() >= 20 && a.set(41 - a.get()));
      model.chance('rescue', () => a.set(19));
    });
    expect(movesOf(found)).toEqual(['count 0', 'count 0', 'stray']);
    expect(found.failure.problem).toMatch(/no end can be reached/);
  });

  test('accepts a loop that has a way out', () => {
    expect(counting((model, [a]) => model.step('again', () => a.set(0))).failure).toBeUndefined();
  });
});
