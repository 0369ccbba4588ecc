import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { aborted, deferred, never, pass, rejection, runnerOf, sleep, watch } from './support.js';

const get = (runner, blockId, compute) => runner.run((attempt) => attempt.getOrCompute(blockId, () => compute(attempt)));
const resultsOf = (tasks) => Promise.all(tasks.map(({ result }) => result));

/** A task that reads a block until `release` is called. */
async function reader(runner, blockId, value) {
  const { promise, resolve: release } = deferred();
  runner.run((attempt) => attempt.getOrCompute(blockId, () => value).then(() => promise));
  await pass();
  return release;
}

describe('loading', () => {
  test.for([{}, undefined, 'missing'])('N6: one load serves all who ask, then and later, even if it gives %j', async (value) => {
    const runner = runnerOf();
    const compute = vi.fn(() => sleep(10).then(() => value));
    const tasks = Array.from({ length: 20 }, () => get(runner, 'a', compute));
    await pass(10);
    tasks.push(get(runner, 'a', compute));
    for (const result of await resultsOf(tasks)) expect(result).toBe(value);
    expect(compute).toHaveBeenCalledOnce();
  });

  test('N6: other blocks and other runners do not wait', async () => {
    const [runner, slow] = [runnerOf(), deferred()];
    const first = get(runner, 'a', () => slow.promise);
    expect(await resultsOf([get(runner, 'b', () => 'b'), get(runnerOf(), 'a', () => 'other')])).toEqual(['b', 'other']);
    slow.resolve('a');
    expect(await first.result).toBe('a');
  });

  test('N6: a loader that throws hands over to the oldest waiter, and no waiter sees its error', async () => {
    const [runner, loaders] = [runnerOf({ maxFailures: 1 }), []];
    const compute = (name) => () => sleep(10).then(() => (loaders.push(name), name === 'first' ? Promise.reject('down') : name));
    const results = ['first', 'second', 'third'].map((name) => watch(get(runner, 'a', compute(name)).result));
    await pass(20);
    expect(results).toMatchObject([{ error: { cause: 'down' } }, { value: 'second' }, { value: 'second' }]);
    expect(loaders).toEqual(['first', 'second']);
  });

  test.for([
    ['heeds its signal', ({ signal }) => aborted(signal), 0],
    ['returns all the same', ({ signal }) => aborted(signal).catch(() => 'partial'), 0],
    ['ignores its signal', never, 2000],
  ])('N4, N6: a killed loader that %s stores nothing, and hands over', async ([, compute, ms]) => {
    const runner = runnerOf();
    const tasks = [get(runner, 'a', compute), get(runner, 'a', () => 'second')];
    await pass();
    tasks[0].kill();
    await pass(ms);
    expect(await resultsOf(tasks)).toEqual(['second', 'second']);
  });

  test('N6: a waiter that is cancelled goes at once, and disturbs nobody', async () => {
    const [runner, slow, controller] = [runnerOf(), deferred(), new AbortController()];
    const loader = get(runner, 'a', () => slow.promise);
    const waiter = runner.run((attempt) => attempt.getOrCompute('a', never), { signal: controller.signal });
    await pass();
    controller.abort();
    expect((await rejection(waiter.result)).name).toBe('AbortError');
    slow.resolve('a');
    expect(await loader.result).toBe('a');
  });

  test('N6: a load that outlives its attempt is dropped, and the next does not wait for it', async () => {
    const [runner, slow] = [runnerOf(), deferred()];
    let unawaited;
    runner.run((attempt) => ((unawaited = attempt.getOrCompute('a', () => slow.promise)), sleep(1)));
    await pass(1);
    expect(await get(runner, 'a', () => 'next').result).toBe('next');
    slow.resolve('late');
    expect((await rejection(unawaited)).message).toMatch(/^The attempt has ended/);
    expect(await get(runner, 'a', never).result).toBe('next');
  });

  test('N6: an attempt that catches the error of its load may try again', async () => {
    const body = ({ getOrCompute }) => getOrCompute('a', () => Promise.reject('no')).catch(() => getOrCompute('a', () => 'yes'));
    expect(await runnerOf({ maxFailures: 1 }).run(body).result).toBe('yes');
  });

  test('N6: an attempt that arrives at any moment around the closing of a gate gets the block', async () => {
    for (let delay = 0; delay < 40; delay++) {
      const [runner, compute] = [runnerOf(), vi.fn(() => 'a')];
      const late = async (attempt) => {
        for (let turn = 0; turn < delay; turn++) await undefined;
        return attempt.getOrCompute('a', compute);
      };
      expect(await resultsOf([get(runner, 'a', compute), runner.run(late)])).toEqual(['a', 'a']);
      expect(compute).toHaveBeenCalledOnce();
    }
  });
});

describe('eviction', () => {
  test('N7: it waits until every reader has ended, and the next attempt loads again', async () => {
    const runner = runnerOf();
    const releases = [await reader(runner, 'a', 'old'), await reader(runner, 'a', 'unused')];
    const evictions = [watch(runner.evict('a')), watch(runner.evict('a'))];
    for (const release of releases) {
      await pass(60_000);
      expect(evictions).toEqual([{ status: 'pending' }, { status: 'pending' }]);
      release();
    }
    await pass();
    expect(evictions).toMatchObject([{ status: 'resolved' }, { status: 'resolved' }]);
    expect(await get(runner, 'a', () => 'new').result).toBe('new');
  });

  test('N7: it waits for any one of a great many readers, whose locks have few each', async () => {
    let most = 0;
    const runner = runnerOf({ inspect: ({ snapshot }) => (most = Math.max(most, snapshot?.context?.readers?.length ?? 0)) });
    for (const last of [0, 100, 149]) {
      const holds = Array.from({ length: 150 }, deferred);
      const tasks = holds.map(({ promise }) => runner.run((attempt) => attempt.getOrCompute('a', () => last).then((value) => promise.then(() => value))));
      await pass();
      const eviction = watch(runner.evict('a'));
      for (const { resolve } of holds.toSpliced(last, 1)) resolve();
      await pass();
      expect(eviction.status).toBe('pending');
      holds[last].resolve();
      await pass();
      expect([eviction.status, new Set(await resultsOf(tasks))]).toEqual(['resolved', new Set([last])]);
    }
    expect(most).toBe(64);
  });

  test('N7: it resolves if there is no such block', async () => {
    expect(await runnerOf().evict('unknown')).toBeUndefined();
  });

  test('N7: attempts that ask while it waits share one new load, and a second eviction waits for both values', async () => {
    const runner = runnerOf();
    const release = await reader(runner, 'a', 'old');
    void runner.evict('a');
    const compute = vi.fn(() => 'new');
    expect(await resultsOf([get(runner, 'a', compute), get(runner, 'a', compute)])).toEqual(['new', 'new']);
    expect(compute).toHaveBeenCalledOnce();
    const second = watch(runner.evict('a'));
    await pass();
    expect(second.status).toBe('pending');
    release();
    await pass();
    expect(second.status).toBe('resolved');
  });

  test('N7: a reader keeps its value until it evicts the block itself', async () => {
    const runner = runnerOf();
    let version = 0;
    const { result } = runner.run(async (attempt) => {
      const read = () => attempt.getOrCompute('a', () => ++version);
      return [await read(), await sleep(10).then(read), (attempt.evict('a'), await read())];
    });
    await pass();
    const eviction = runner.evict('a');
    await pass(10);
    expect([await result, await eviction]).toEqual([[1, 1, 2], undefined]);
  });

  test('N7: a load that it interrupts serves only its loader', async () => {
    const [runner, slow] = [runnerOf(), deferred()];
    const tasks = [get(runner, 'a', () => slow.promise), get(runner, 'a', () => 'fresh')];
    await pass();
    await runner.evict('a');
    tasks.push(get(runner, 'a', never));
    slow.resolve('stale');
    expect(await resultsOf(tasks)).toEqual(['stale', 'fresh', 'fresh']);
  });

  test('N7: a failure callback can evict what the retry must load again', async () => {
    let version = 0;
    const { result } = runnerOf().run(async (attempt) => {
      attempt.onFailure(() => attempt.evict('token'));
      const token = await attempt.getOrCompute('token', () => ++version);
      return token === 1 ? Promise.reject('expired') : token;
    });
    expect(await result).toBe(2);
  });

  test('N8: an attempt that awaits the eviction of a block that it reads gets an error', async () => {
    const runner = runnerOf({ maxFailures: 1 });
    const result = watch(
      runner.run(async (attempt) => {
        await attempt.getOrCompute('a', () => 'old');
        await runner.evict('a');
      }).result,
    );
    await pass(2000);
    expect(result.error.message).toMatch(/runner.evict\('a'\) was called by an attempt that reads blocks.*attempt.evict\(\)/);
    expect(await get(runner, 'a', () => 'new').result).toBe('new');
  });

  test('N8: a callback that returns the eviction holds up the retry no longer, even where stacks name no frame', async () => {
    const { prepareStackTrace } = Error;
    onTestFinished(() => void (Error.prepareStackTrace = prepareStackTrace));
    Error.prepareStackTrace = () => '';
    const runner = runnerOf();
    const result = watch(
      runner.run(async ({ attemptNumber, onFailure, getOrCompute }) => {
        onFailure(() => runner.evict('token'));
        return (await getOrCompute('token', () => attemptNumber)) || Promise.reject(new Error('expired'));
      }).result,
    );
    await pass(2000);
    expect(result.value).toBe(1);
  });

  test('N8: one that does not await it, or reads nothing, comes to no harm', async () => {
    const runner = runnerOf({ maxFailures: 1 });
    const tasks = [
      runner.run(async (attempt) => (await attempt.getOrCompute('a', () => 1), void runner.evict('a'), sleep(5000))),
      runner.run(async () => (await sleep(1), await runner.evict('a'), 'evicted')),
    ];
    await pass(5000);
    expect(await resultsOf(tasks)).toEqual([undefined, 'evicted']);
  });
});

describe('loads within loads', () => {
  /** Loads a block after `pause`, from the block that `needs` names for it. */
  const loaderOf = (needs, pause) =>
    function load(attempt, id) {
      return attempt.getOrCompute(id, async () => {
        if (pause) await sleep(pause);
        return id + (needs[id] ? await load(attempt, needs[id]) : '');
      });
    };

  test('N8: they nest, to any depth, and each is loaded once', async () => {
    const [runner, computed] = [runnerOf({ maxFailures: 1 }), []];
    const fibonacci = (attempt, n) =>
      attempt.getOrCompute(String(n), async () => {
        computed.push(n);
        return n < 2 ? BigInt(n) : (await fibonacci(attempt, n - 1)) + (await fibonacci(attempt, n - 2));
      });
    const tasks = [150, 100].map((n) => runner.run((attempt) => fibonacci(attempt, n)));
    expect(await resultsOf(tasks)).toEqual([9969216677189303386214405760200n, 354224848179261915075n]);
    expect(computed).toHaveLength(151);
  });

  test.for([
    [{ a: 'a' }, 0, "'a' needs 'a'"],
    [{ a: 'a' }, 1, "'a' needs 'a'"],
    [{ a: 'b', b: 'c', c: 'b' }, 1, "'b' needs 'c' needs 'b'"],
  ])('N8: the circle %j, with pauses of %i ms, is an error that names its blocks', async ([needs, pause, circle]) => {
    const result = watch(runnerOf().run((attempt) => loaderOf(needs, pause)(attempt, 'a')).result);
    await pass(20);
    expect(result.error.cause.message).toBe(`The load of a block needs that same block: ${circle}.`);
  });

  test('N8: so is a circle through two tasks', async () => {
    const [runner, load] = [runnerOf({ maxFailures: 1 }), loaderOf({ a: 'b', b: 'a' }, 1)];
    const results = ['a', 'b'].map((id) => watch(runner.run((attempt) => load(attempt, id)).result));
    await pass(20);
    for (const { error } of results) expect(error.cause.message).toMatch(/: '(.)' needs '.' needs '\1'\.$/);
  });

  test('N8: branches of a body that ask beside a slow load are no circle', async () => {
    const [runner, compute] = [runnerOf({ maxFailures: 1 }), vi.fn(() => sleep(100_000).then(() => 'x'))];
    const body = (ids) => async (attempt) => {
      const values = await Promise.all(ids.map(async (id, at) => (await sleep(at), attempt.getOrCompute(id, compute))));
      return values.join('');
    };
    const tasks = [runner.run(body(['a', 'b', 'a'])), runner.run(body(['b', 'a', 'b']))];
    await pass(100_002);
    expect([await resultsOf(tasks), compute.mock.calls.length]).toEqual([['xxx', 'xxx'], 2]);
  });

  test('N8: a circle that the stack does not show is an error after deadlockTimeout', async () => {
    const fromTimer = (attempt) => new Promise((resolve) => setTimeout(() => resolve(attempt.getOrCompute('a', never)), 1));
    const result = watch(get(runnerOf({ maxFailures: 1, deadlockTimeout: 500 }), 'a', fromTimer).result);
    await pass(500);
    expect(result.status).toBe('pending');
    await pass(1);
    expect(result.error.cause.message).toMatch(/seems to need that same block: 'a' needs 'a'.*'deadlockTimeout', which is 500 ms/);
  });

  test('N8: a request that the stack does not show may take any time, if it closes no circle', async () => {
    const fromTimer = (attempt) => new Promise((resolve) => setTimeout(() => resolve(attempt.getOrCompute('b', () => sleep(100_000))), 1));
    const result = watch(get(runnerOf({ maxFailures: 1 }), 'a', fromTimer).result);
    await pass(100_001);
    expect(result.status).toBe('resolved');
  });
});
