import { setImmediate as turn } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { rejection } from '../support/index.js';
import { aborted, endings, inTask, PATIENTLY, sharedContext } from './support.js';

const shared = sharedContext({ executors: 1, maxFailures: 1 });
const messages = (errors) => errors.map(({ message }) => message);

describe('callbacks', () => {
  test('A10, A11: when the body throws, failure callbacks get its error, then completion callbacks run once', async () => {
    const { sc, board } = shared();
    const job = inTask(sc, (context) => {
      const thrown = new RangeError('body');
      context.onFailure((error, given) => board.note(['failure', error === thrown, given === context]));
      context.onCompletion((given) => board.note(['completion', given === context]));
      throw thrown;
    });
    expect((await rejection(job)).cause).toMatchObject({ name: 'RangeError', message: 'body', suppressed: [] });
    expect(board.notes()).toEqual([
      ['failure', true, true],
      ['completion', true],
    ]);
  });

  test.each([undefined, null, 0, 'text'])('A10: a body that throws %j has failed too', async (thrown) => {
    const { sc, board } = shared();
    const job = inTask(sc, (context) => {
      context.onFailure((error) => board.note(error === thrown));
      throw thrown;
    });
    const error = await rejection(job);
    expect([error.name, error.cause, board.notes()]).toEqual(['JobFailedError', thrown, [true]]);
  });

  test('A11: after a success only completion callbacks run, once, before the job resolves', async () => {
    const { sc, board } = shared();
    await inTask(sc, (context) => {
      context.onFailure(() => board.note('failure'));
      context.onCompletion(() => turn().then(() => board.note('completion')));
    });
    expect(board.notes()).toEqual(['completion']);
  });

  test('A11: after a kill, even a repeated one, completion callbacks run once', async () => {
    const { sc, events, board } = shared();
    const job = inTask(sc, async (context) => {
      if (context.attemptNumber > 0) return;
      context.onFailure((error) => board.note(error.name));
      context.onCompletion(() => board.note('completion'));
      board.raise('running');
      await aborted(context.signal);
      context.signal.throwIfAborted();
    });
    await board.until('running');
    for (const reason of ['one', 'two']) sc.killAttempt(events.attemptStart[0].attemptId, { reason });
    await job;
    expect(board.notes()).toEqual(['AbortError', 'completion']);
  });

  test("A12, A13: they run one at a time, newest first, and their errors are suppressed in favour of the body's", async () => {
    const { sc, board } = shared();
    const job = inTask(sc, (context) => {
      const callback = (name) => async () => {
        board.note(`${name} starts`);
        await turn();
        board.note(`${name} ends`);
        throw new Error(name);
      };
      context.onCompletion(callback('c1'));
      context.onFailure(callback('f1'));
      context.onCompletion(callback('c2'));
      context.onFailure(callback('f2'));
      throw new Error('body');
    });
    const { cause } = await rejection(job);
    const order = ['f2', 'f1', 'c2', 'c1'];
    expect(board.notes()).toEqual(order.flatMap((name) => [`${name} starts`, `${name} ends`]));
    expect([cause.message, messages(cause.suppressed)]).toEqual(['body', order]);
  });

  test('A14, T4: a completion callback that throws fails the attempt, and failure callbacks run at that point', async () => {
    const { sc, events, board } = shared();
    const job = inTask(sc, (context) => {
      context.onFailure((error) => board.note(`failure: ${error.message}`));
      context.onCompletion(() => Promise.reject(new Error(board.note('third') ?? 'later')));
      context.onCompletion(() => {
        board.note('second');
        throw new Error('flush');
      });
      context.onCompletion(() => board.note('first'));
      return 'a value';
    });
    const { cause } = await rejection(job);
    expect(board.notes()).toEqual(['first', 'second', 'failure: flush', 'third']);
    expect([cause.message, messages(cause.suppressed), endings(events)]).toEqual([
      'flush',
      ['later'],
      ['failed, charged'],
    ]);
  });

  test('A15: one that a running callback registers runs after that callback returns', async () => {
    const { sc, board } = shared();
    const job = inTask(sc, (context) => {
      context.onCompletion(() => board.note('older'));
      context.onCompletion(async () => {
        context.onCompletion(() => board.note('inner completion'));
        context.onFailure(() => board.note('inner failure'));
        await turn();
        board.note('outer');
      });
      throw new Error('body');
    });
    await rejection(job);
    expect(board.notes()).toEqual(['outer', 'inner failure', 'inner completion', 'older']);
  });

  test.each([
    ['a success', false, ['completion', 'registered']],
    ['a failure', true, ['failure: body', 'completion', 'registered']],
  ])('A15: one that is registered after %s runs at once, if its event happened', async (_, fails, expected) => {
    const { sc, board } = shared();
    const job = inTask(sc, (context) => {
      void board.until('over').then(() => {
        context.onFailure((error) => board.note(`failure: ${error.message}`));
        context.onCompletion(() => board.note('completion'));
        board.note('registered');
      });
      if (fails) throw new Error('body');
    });
    await (fails ? rejection(job) : job);
    board.raise('over');
    await expect.poll(() => board.notes(), PATIENTLY).toEqual(expected);
  });

  test('one that is not a function is refused', async () => {
    const error = await rejection(inTask(shared().sc, (context) => context.onCompletion('close')));
    expect(error.message).toContain("onCompletion() must be a function, but it is 'close'");
  });
});
