import { getEventListeners } from 'node:events';
import { createInspector } from '@statelyai/inspect';
import { createTaskRunner, TaskFailedError, taskMachine } from 'stagelet/machines';
import { describe, expect, test, vi } from 'vitest';
import { launch, project } from '../support/index.js';
import { aborted, deferred, never, pass, rejection, runnerOf, sleep, warnings, watch } from './support.js';

describe('retries', () => {
  test('N1: a task gives what its body returns, and the body starts after run() has returned', async () => {
    const value = { any: () => 'value' };
    const body = vi.fn(() => value);
    const task = runnerOf().run(body);
    expect(body).not.toHaveBeenCalled();
    expect(await task.result).toBe(value);
    expect([task.actor.logic, task.actor.getSnapshot().value]).toEqual([taskMachine, 'succeeded']);
  });

  test('N1: a body that throws runs again, with the next attempt number', async () => {
    const task = runnerOf().run(async ({ attemptNumber }) => (attemptNumber < 3 ? Promise.reject(new Error('no')) : attemptNumber));
    expect(await task.result).toBe(3);
  });

  test.for([[undefined, 4, '4 times'], [1, 1, 'once']])('N1: with maxFailures %s it fails after %i attempts', async ([maxFailures, count, words]) => {
    const thrown = [];
    const task = runnerOf({ maxFailures }).run(({ attemptNumber }) => {
      throw (thrown[attemptNumber] = new RangeError(`no ${attemptNumber}`));
    });
    const error = await rejection(task.result);
    expect(error).toBeInstanceOf(TaskFailedError);
    expect(error).toMatchObject({ name: 'TaskFailedError', message: `The task failed ${words}. Its last error: no ${count - 1}` });
    expect(error.cause).toBe(thrown.at(-1));
    expect([thrown.length, task.actor.getSnapshot().value]).toEqual([count, 'failed']);
  });

  test.for([['text', 'text'], [undefined, 'undefined'], [null, 'null'], [Symbol('s'), 'Symbol(s)'], [Object.create(null), '[object Object]'], [new (class { get message() { throw this; } })(), 'a value whose message cannot be read']])(
    'N1: anything may be thrown (%$)',
    async ([thrown, words]) => {
      const error = await rejection(runnerOf({ maxFailures: 1 }).run(() => Promise.reject(thrown)).result);
      expect([error.cause, error.message]).toEqual([thrown, `The task failed once. Its last error: ${words}`]);
    },
  );

  test('N1: an attempt that outlasts taskTimeout is killed, and that is a failure', async () => {
    const result = watch(runnerOf({ maxFailures: 2, taskTimeout: 100 }).run(({ signal }) => aborted(signal)).result);
    await pass(199);
    expect(result.status).toBe('pending');
    await pass(1);
    expect(result.error.message).toMatch(/^The task failed 2 times.*timed out.*'taskTimeout' of 100 ms/);
    expect(result.error.suppressed).toEqual([]);
  });
});

describe('callbacks', () => {
  test('N2: failure callbacks and then completion callbacks run newest first, each awaited, before the retry', async () => {
    const log = [];
    const slowly = (name) => async (...args) => (await sleep(5), log.push([name, ...args].join(' ')));
    const { result } = runnerOf().run(({ attemptNumber, onCompletion, onFailure }) => {
      log.push(`body ${attemptNumber}`);
      for (const name of ['a', 'b']) {
        onCompletion(slowly(`close ${name}`));
        onFailure(slowly(`undo ${name}`));
      }
      if (attemptNumber === 0) throw 'oops';
    });
    void result.then(() => log.push('result'));
    await pass(100);
    expect(log).toEqual(['body 0', 'undo b oops', 'undo a oops', 'close b', 'close a', 'body 1', 'close b', 'close a', 'result']);
  });

  test('N2: a callback that throws fails a successful attempt, and never hides the error of a body', async () => {
    const runner = runnerOf({ maxFailures: 1 });
    const run = (body) => runner.run(({ onCompletion }) => (onCompletion(() => Promise.reject('callback')), body())).result;
    expect(await rejection(run(() => 1))).toMatchObject({ cause: 'callback', suppressed: [] });
    expect(await rejection(run(() => Promise.reject('body')))).toMatchObject({ cause: 'body', suppressed: ['callback'] });
  });

  test('N2: a callback that is added after the end runs at once, and its error is a warning', async () => {
    const warn = warnings();
    const attempt = await runnerOf().run((attempt) => attempt).result;
    const onFailure = vi.fn();
    attempt.onFailure(onFailure);
    attempt.onCompletion(() => Promise.reject('late'));
    await pass();
    expect([onFailure.mock.calls, warn.mock.calls]).toEqual([[], [[expect.stringContaining('after its attempt had ended'), 'late']]]);
  });
});

describe('kills', () => {
  test('N3: a kill aborts the signal with its reason, and the task tries again without a failure', async () => {
    const reasons = [];
    const task = runnerOf({ maxFailures: 1 }).run(({ attemptNumber, signal, onCompletion }) => {
      onCompletion(() => reasons.push(signal.reason));
      return attemptNumber === 0 ? aborted(signal) : 'again';
    });
    await pass();
    task.kill('too slow');
    task.kill('and again');
    expect(await task.result).toBe('again');
    expect(reasons).toMatchObject([{ name: 'AbortError', message: 'The attempt was killed: too slow' }, undefined]);
  });

  test('N3: a kill before the body has begun skips it, and one after the end does nothing', async () => {
    const body = vi.fn(({ attemptNumber }) => attemptNumber);
    const task = runnerOf().run(body);
    task.kill();
    expect(await task.result).toBe(1);
    task.kill();
    await pass();
    expect(body).toHaveBeenCalledOnce();
  });

  test('N3: what a killed attempt returns is dropped', async () => {
    const task = runnerOf().run(({ attemptNumber }) => (attemptNumber === 0 && task.kill(), attemptNumber));
    expect(await task.result).toBe(1);
  });

  test('N3: a task that is killed 32 times fails', async () => {
    const task = runnerOf().run(() => task.kill('never good enough'));
    expect((await rejection(task.result)).message).toMatch(/^The task was killed 32 times.*never good enough$/);
  });

  test('N3: a kill from a subscriber, between two attempts, ends the next', async () => {
    const task = runnerOf().run(({ attemptNumber }) => (attemptNumber === 0 ? Promise.reject('no') : attemptNumber));
    const { unsubscribe } = task.actor.subscribe(({ value }) => value === 'pending' && (unsubscribe(), task.kill()));
    expect(await task.result).toBe(2);
  });

  test('N4: a body that ignores its signal is left behind after the grace period, and its late answer is dropped', async () => {
    const [late, log] = [deferred(), []];
    const task = runnerOf().run(({ attemptNumber, onCompletion }) => {
      onCompletion(() => log.push(attemptNumber));
      return attemptNumber === 0 ? late.promise : sleep(10).then(() => 'second');
    });
    await pass();
    task.kill();
    await pass(1999);
    expect(log).toEqual([]);
    await pass(1);
    late.resolve('first');
    await pass(10);
    expect([await task.result, log]).toEqual(['second', [0, 1]]);
  });

  test('N4: after that, each callback has a grace period of its own', async () => {
    const log = [];
    const task = runnerOf({ killGrace: 50 }).run(({ attemptNumber, onCompletion }) => {
      if (attemptNumber > 0) return log;
      for (const callback of [() => sleep(49).then(() => log.push('closed')), never, never]) onCompletion(callback);
      return never();
    });
    const result = watch(task.result);
    await pass();
    task.kill();
    await pass(198);
    expect(result.status).toBe('pending');
    await pass(1);
    expect(result.value).toEqual(['closed']);
  });
});

describe('signals', () => {
  test('N5: a signal that has already aborted starts nothing', async () => {
    const body = vi.fn();
    const task = runnerOf().run(body, { signal: AbortSignal.abort('gone') });
    task.kill();
    expect(await rejection(task.result)).toMatchObject({ name: 'AbortError', cause: 'gone' });
    expect([body.mock.calls, task.actor.getSnapshot().value]).toEqual([[], 'abandoned']);
  });

  test.for([['heeds', aborted, 0], ['ignores', never, 2000]])('N5: an abort ends a task that %s it, after its callbacks', async ([, wait, ms]) => {
    const [controller, log] = [new AbortController(), []];
    const body = ({ signal, onCompletion }) => (onCompletion(() => log.push('closed')), wait(signal));
    runnerOf().run(body, { signal: controller.signal }).result.catch((error) => log.push(error));
    await pass();
    controller.abort('enough');
    await pass(ms);
    expect(log).toMatchObject(['closed', { name: 'AbortError', message: 'The task was cancelled: its signal aborted.', cause: 'enough' }]);
  });

  test('N5: tasks that share a signal add one listener to it, and take it away', async () => {
    const [runner, { signal }] = [runnerOf(), new AbortController()];
    const results = Array.from({ length: 50 }, () => runner.run(() => 1, { signal }).result);
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    await Promise.all(results);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});

describe('the Task actor', () => {
  test('speculate starts a copy, and the first to finish kills the other', async () => {
    const signals = [];
    const task = runnerOf().run(({ attemptNumber, signal }) => (signals.push(signal), attemptNumber || aborted(signal)));
    await pass();
    task.actor.send({ type: 'speculate' });
    expect(await task.result).toBe(1);
    expect(signals.map((signal) => signal.reason?.message)).toEqual(['The attempt was killed: another attempt succeeded', undefined]);
  });

  test.for([
    ['cancelling', (actor) => actor.send({ type: 'cancel', reason: 'not needed' }), 'not needed'],
    ['stopping', (actor) => actor.stop(), 'its actor was stopped'],
  ])('%s it kills the attempt and rejects the result', async ([, end, reason]) => {
    const closed = vi.fn();
    const task = runnerOf({ taskTimeout: 1000 }).run(({ signal, onCompletion }) => (onCompletion(closed), aborted(signal)));
    await pass();
    end(task.actor);
    expect(await rejection(task.result)).toMatchObject({ name: 'AbortError', message: `The task was cancelled: ${reason}.` });
    await pass();
    expect(closed).toHaveBeenCalledOnce();
  });
});

describe('the inspector', () => {
  test.for([['a function', (next) => next], ['an observer', (next) => ({ next })]])('N9: %s sees the four actors talk', async ([, wrap]) => {
    const messages = [];
    const kindOf = (actor) => actor.id.split(':')[0];
    const next = ({ type, sourceRef, actorRef, event }) =>
      type === '@xstate.event' && sourceRef && messages.push(`${kindOf(sourceRef)} ${event.type} ${kindOf(actorRef)}`);
    await runnerOf({ inspect: wrap(next) }).run((attempt) => attempt.getOrCompute('a', () => 1)).result;
    expect(messages).toEqual([
      'task launch taskAttempt',
      'taskAttempt attemptBegan task',
      'taskAttempt enter loadingGate',
      'loadingGate load taskAttempt',
      'taskAttempt acquire blockInfo',
      'blockInfo lockGranted taskAttempt',
      'taskAttempt downgrade blockInfo',
      'taskAttempt leave loadingGate',
      'taskAttempt release blockInfo',
      'taskAttempt attemptEnded task',
    ]);
  });

  test("N9: Stately's client gets each machine's definition, and no cached value or result", async () => {
    const sent = [];
    const { inspect } = createInspector({ send: (event) => sent.push(event) });
    await runnerOf({ inspect }).run((attempt) => attempt.getOrCompute('a', () => 'a secret')).result;
    await pass(100);
    const definitions = sent.filter(({ type }) => type === '@xstate.actor').map(({ definition }) => JSON.parse(definition).id);
    expect(definitions).toEqual(['task', 'taskAttempt', 'loadingGate', 'blockInfo']);
    expect(JSON.stringify(sent)).not.toContain('a secret');
  });

  test('N9: one that throws is warned of, and stops nothing', async () => {
    const warn = warnings();
    const runner = runnerOf({ inspect: () => JSON.parse('{') });
    expect(await runner.run((attempt) => attempt.getOrCompute('a', () => 1)).result).toBe(1);
    expect(warn).toHaveBeenCalledWith(expect.stringContaining('inspector threw'), expect.any(SyntaxError));
  });
});

test('a wrong argument is a TypeError at the call, which names it', async () => {
  const runner = runnerOf();
  const task = runner.run((attempt) => attempt);
  const attempt = await task.result;
  const calls = [
    [() => createTaskRunner({ maxFailures: 0 }), "'maxFailures' of createTaskRunner() must be a whole number above 0, but it is 0."],
    [() => createTaskRunner({ retries: 2 }), "has no option 'retries'. Its options are maxFailures, "],
    [() => createTaskRunner({ killGrace: 2 ** 31 }), "'killGrace'"],
    [() => createTaskRunner({ inspect: {} }), "'inspect'"],
    [() => runner.run(Promise.resolve()), 'The body passed to run() must be a function, but it is [object Promise].'],
    [() => runner.run(() => 1, { signal: new AbortController() }), 'must be an AbortSignal, but it is [object AbortController].'],
    [() => runner.evict(7), 'The block id passed to evict() must be a string, but it is 7.'],
    [() => task.kill(new Error('no')), 'The reason passed to kill()'],
    [() => attempt.getOrCompute(7, () => 1), 'The block id passed to getOrCompute()'],
    [() => attempt.getOrCompute('a', 'b'), "The second argument of getOrCompute() must be a function, but it is 'b'."],
    [() => attempt.onFailure(), 'The argument of onFailure()'],
    [() => attempt.evict(), 'The block id passed to evict()'],
  ];
  for (const [call, words] of calls) expect(call).toThrow(expect.objectContaining({ name: 'TypeError', message: expect.stringContaining(words) }));
});

test('N10: nothing of thousands of ended tasks and evicted blocks stays, and the program ends by itself', async () => {
  const cwd = project({
    'main.mjs': `
      import { setTimeout as sleep } from 'node:timers/promises';
      import { createTaskRunner } from 'stagelet/machines';
      const watched = [];
      const track = (object) => (watched.push(new WeakRef(object)), object);
      const inspect = ({ type, actorRef }) => type === '@xstate.actor' && track(actorRef);
      const runner = createTaskRunner({ maxFailures: 2, killGrace: 1, taskTimeout: 1e9, inspect });
      const { signal } = new AbortController();
      async function one(index) {
        const id = 'block ' + (index >> 1);
        const task = runner.run(async (attempt) => {
          attempt.onCompletion(track(() => {}));
          await attempt.getOrCompute(id, async () => {
            if (attempt.attemptNumber > 0 || index % 3 > 0) return track({ inner: await attempt.getOrCompute('in ' + id, () => track({})) });
            task.kill();
            return new Promise(() => {});
          });
          if (index % 5 === 0) throw track(new Error('no'));
          return track({});
        }, { signal });
        await task.result.catch(() => {});
        await Promise.all([runner.evict(id), runner.evict('in ' + id)]);
      }
      for (let start = 0; start < 2000; start += 100) await Promise.all(Array.from({ length: 100 }, (_, at) => one(start + at)));
      await sleep(10);
      gc();
      console.log(watched.length > 10000, watched.filter((reference) => reference.deref()).length);
      await runner.run(() => {}, { signal }).result;`,
  });
  const { ended } = launch(process.execPath, ['--expose-gc', '--no-concurrent-recompilation', 'main.mjs'], { cwd });
  expect(await ended).toMatchObject({ code: 0, stdout: 'true 0\n', stderr: '' });
});
