import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { TaskContext } from 'stagelet';
import { schedules, shared, simulate } from 'stagelet/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { BACKENDS, folder, launch, project, rejection, start } from '../support/index.js';
import { mostInAnyInterval, virtualClock } from '../support/rates.js';

const upTo = (length) => Array.from({ length }, (_, index) => index);
const CALM = { executors: 2, slots: 1, speculation: false, seed: 1, order: [], faults: [] };

/** Runs a program in the simulator. `note(x)` records a call's time, and says how many calls there have been for `x`. */
async function simulated(program, schedule = CALM, options = {}) {
  const calls = [];
  const run = (sc) => {
    const { now, after } = virtualClock(sc);
    const note = shared((x) => (calls.push({ x, time: now() }), calls.filter((call) => call.x === x).length));
    const ends = [];
    sc.on('jobEnd', (event) => ends.push(event));
    return program(sc, { note, now, ends, calls, pause: shared((ms) => new Promise((resolve) => after(ms, resolve))) });
  };
  const { result, files } = await simulate(schedule, run, { patience: 0, ...options });
  return { result, files, calls, times: calls.map(({ time }) => time) };
}

/** A server on this machine that notes when each request arrives, and refuses the first request for one id in ten. */
async function service() {
  const [arrivals, asked] = [[], new Set()];
  const server = createServer(({ url }, response) => {
    arrivals.push(performance.now());
    response.statusCode = url.endsWith('0') && !asked.has(url) ? 503 : 200;
    asked.add(url);
    response.end(url.slice(1));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { arrivals, url: `http://127.0.0.1:${server.address().port}` };
}

describe('retries', () => {
  test('P1: a record is called again alone, after waits that double and differ, and results keep their order', async () => {
    const { result, calls } = await simulated((sc, { note }) => {
      const flaky = (x) => (note(x) <= (x < 4 ? 11 : 0) ? Promise.reject(new Error('busy')) : x);
      return sc.range(0, 20, 1, 1).mapAsync(flaky, { retries: 11 }).collect();
    });
    expect(result).toEqual(upTo(20));
    expect(calls).toHaveLength(20 + 4 * 11);
    const waits = upTo(4).map((x) => calls.filter((call) => call.x === x).map(({ time }, at, all) => all[at + 1]?.time - time).slice(0, -1));
    for (const [retry, ms] of waits.flatMap((each) => [...each.entries()])) {
      const fullMs = Math.min(100 * 2 ** retry, 30_000);
      expect(ms).toBeGreaterThanOrEqual(fullMs / 2);
      expect(ms).toBeLessThan(fullMs + 20);
    }
    expect(new Set(waits.map((each) => each.at(-1))).size).toBe(4);
  });

  test('P1: once they are spent, the attempt fails with the last error', async () => {
    const { result, calls } = await simulated((sc, { note }) => {
      const broken = (x) => {
        throw new Error(`call ${note(x)}`);
      };
      return rejection(sc.range(0, 1, 1, 1).mapAsync(broken, { retries: 2 }).count());
    }, CALM, { maxFailures: 2 });
    expect([result.cause.message, calls.length]).toEqual(['call 6', 6]);
  });

  test.for([
    ['backOff', { retries: 5, retryDelayMs: 60_000 }],
    ['rateLimit', { retries: 5, retryDelayMs: 1, rateLimit: { limit: 1, intervalMs: 60_000 } }],
  ])('P2: a kill ends a wait (%s) at once, and nothing is called after it', async ([, options]) => {
    const { result, calls } = await simulated(async (sc, { note, now, pause }) => {
      const controller = new AbortController();
      const started = new Promise((resolve) => sc.once('attemptStart', resolve));
      const ended = new Promise((resolve) => sc.once('attemptEnd', resolve));
      const failing = sc.range(0, 1, 1, 1).mapAsync((x) => Promise.reject(note(x)), { ...options, onError: () => note('onError') });
      const job = rejection(failing.count({ signal: controller.signal }));
      await pause(1000);
      const { state } = sc.story((await started).attemptId).findLast(({ actorId }) => actorId.startsWith('taskAttempt:'));
      const abortedAt = now();
      controller.abort();
      const { outcome } = await ended;
      const tookMs = now() - abortedAt;
      await pause(200_000);
      return { state, outcome, tookMs, name: (await job).name };
    });
    expect(result).toMatchObject({ state: 'live.running.waiting', outcome: 'killed', name: 'AbortError' });
    expect(result.tookMs).toBeLessThan(20);
    expect(calls).toHaveLength(1);
  });

  test('P2: a call that the kill aborts is neither retried nor given to onError', async () => {
    const { result, calls } = await simulated((sc, { note, pause }) => {
      sc.once('attemptStart', ({ attemptId }) => pause(100).then(() => sc.killAttempt(attemptId, { reason: 'test' })));
      const request = (x) =>
        note(x) > 1 ? x : new Promise((_, reject) => TaskContext.get().signal.addEventListener('abort', reject));
      return sc.range(0, 1, 1, 1).mapAsync(request, { retries: 1, onError: () => note('onError') }).collect();
    });
    expect([result, calls.map(({ x }) => x)]).toEqual([[0], [0, 0]]);
  });

  test('P2: retries stop when take() has its records', async () => {
    const { calls } = await simulated(async (sc, { note, pause }) => {
      const rdd = sc.range(0, 3, 1, 1).mapAsync((x) => (note(x), x === 0 ? x : Promise.reject(x)), { retries: 5 });
      expect(await rdd.take(1)).toEqual([0]);
      await pause(10_000);
    });
    expect(calls).toHaveLength(3);
  });
});

describe('onError', () => {
  const evenOnly = async (x) => (x % 2 === 0 ? x : Promise.reject(new RangeError(`odd ${x}`)));

  test('P3: skipped and substituted records are counted, once for a retried task', async () => {
    const { sc, events } = start({ backend: 'inline' });
    const failOnce = (x) => (x === 8 && TaskContext.get().attemptNumber === 0 ? JSON.parse('{') : x);
    const numbers = sc.range(0, 10, 1, 2);
    expect(await numbers.mapAsync(evenOnly, { onError: 'skip', retries: 1, retryDelayMs: 1 }).map(failOnce).collect()).toEqual([0, 2, 4, 6, 8]);
    const retried = events.attemptEnd.filter(({ outcome }) => outcome === 'succeeded').map(({ metrics }) => metrics.retriedCalls);
    expect(retried.sort()).toEqual([2, 3]);
    const onError = async (error, x) => (x === 1 ? undefined : `${error.name}: ${error.message}`);
    expect(await sc.range(0, 4).mapAsync(evenOnly, { onError }).collect()).toEqual([0, undefined, 2, 'RangeError: odd 3']);
    expect(await sc.parallelize([1, 3], 1).mapAsync(evenOnly, { onError: 'skip' }).glom().collect()).toEqual([[]]);
    expect(events.jobEnd.map((end) => [end.skippedRecords, end.substitutedRecords])).toEqual([[5, 0], [0, 2], [2, 0]]);
  });

  test('P3: an error that onError throws fails the attempt, and skipped records do not shift the line that is blamed', async () => {
    const { sc } = start({ backend: 'inline', maxFailures: 1 });
    const numbers = sc.jsonLines(join(folder({ 'n.jsonl': upTo(10).join('\n') }), 'n.jsonl'), 1);
    const onError = (error, x) => (x === 5 ? Promise.reject(error) : 0);
    expect((await rejection(numbers.mapAsync(evenOnly, { onError }).count())).message).toMatch(/odd 5[^]*line 6|line 6[^]*odd 5/);
    const skipping = numbers.mapAsync(evenOnly, { onError: 'skip' });
    expect((await rejection(skipping.map((x) => (x === 8 ? x.y.z : x)).count())).message).toMatch(/line 9/);
  });

  test('P4: no record is lost or doubled when a rerun substitutes other records', async () => {
    const program = (sc, { note }) => {
      const lucky = (x) => (note(x) === 1 && x % 3 === 0 ? Promise.reject(x) : [x, x]);
      return sc.range(0, 24, 1, 4).mapAsync(lucky, { onError: (_, x) => [-1, x] }).partitionBy(4).values().collect();
    };
    const isEachOnce = async (schedule) => {
      expect((await simulated(program, schedule)).result.sort((a, b) => a - b)).toEqual(upTo(24));
    };
    await fc.assert(fc.asyncProperty(schedules({ tightMemory: false }), isEachOnce), { numRuns: 60, seed: 4 });
  });
});

describe('rateLimit', () => {
  const rateLimit = { limit: 20, intervalMs: 1000 };

  test('P5: it holds under any schedule of faults, and is shared by RDDs that have the same object', async () => {
    const shortLimit = { limit: 5, intervalMs: 100 };
    const program = (sc, { note }) => {
      const call = (x) => (note(x) === 1 && x % 4 === 0 ? Promise.reject(x) : x);
      const sumFrom = (first) => sc.range(first, first + 20, 1, 4).mapAsync(call, { retries: 1, rateLimit: shortLimit }).sum();
      return Promise.all([sumFrom(0), sumFrom(20)]);
    };
    const isWithinLimit = async (schedule) => {
      const { result, times } = await simulated(program, schedule);
      expect(result).toEqual([190, 590]);
      expect(mostInAnyInterval(times, 100)).toBeLessThanOrEqual(5);
    };
    await fc.assert(fc.asyncProperty(schedules({ tightMemory: false }), isWithinLimit), { numRuns: 40, seed: 5 });
  });

  test.for([[0, 0.95], [50, 0.9], [3000, 0.85]])('P5: calls of %i ms get at least %f of the rate', async ([ms, share]) => {
    const { times } = await simulated((sc, { note, pause }) =>
      sc.range(0, 420, 1, 2).mapAsync((x) => (note(x), pause(ms)), { concurrency: 50, rateLimit }).count(),
    );
    expect(mostInAnyInterval(times, 1000)).toBe(20);
    expect(20_000 / (times.at(-1) - times[19])).toBeGreaterThan(share);
  });

  test('P6: requests that are held up on their way still arrive within the limit', async () => {
    const { times } = await simulated((sc, { note, pause }) => {
      const request = (x) => pause(x % 100 < 2 || x % 37 === 0 ? 600 : 5).then(() => note(x));
      return sc.range(0, 200, 1, 2).mapAsync(request, { rateLimit }).count();
    });
    expect(mostInAnyInterval(times, 1000)).toBe(20);
  });

  test.for(BACKENDS)('P6: a real server never sees it exceeded, on the %s backend', async (backend) => {
    const { arrivals, url } = await service();
    const { sc } = start({ backend });
    const get = async (x) => {
      const response = await fetch(`${url}/${x}`);
      const text = await response.text();
      return response.ok ? Number(text) : Promise.reject(new Error(text));
    };
    const options = { retries: 1, retryDelayMs: 1, rateLimit: { limit: 20, intervalMs: 1000 } };
    expect(await sc.range(0, 30).mapAsync(get, options).collect()).toEqual(upTo(30));
    expect([arrivals.length, mostInAnyInterval(arrivals, 1000) <= 20]).toEqual([33, true]);
  });

  test('P7: a short interval is waited out at the start, and a long one is not', async () => {
    const firstCallAt = async (intervalMs) =>
      (await simulated((sc, { note }) => sc.range(0, 1).mapAsync(note, { rateLimit: { limit: 1, intervalMs } }).count())).times[0];
    expect(await firstCallAt(2000)).toBeGreaterThan(2200);
    expect(await firstCallAt(2001)).toBeLessThan(200);
  });

  test('P7: a program that is killed and started again counts the calls of the last run', async () => {
    const { arrivals, url } = await service();
    const cwd = project({
      'main.mjs': `
        import { createContext } from 'stagelet';
        const sc = createContext({ backend: 'inline', executors: 1, checkpointDir: 'state' });
        const get = async (x) => (await fetch('${url}/' + x)).text();
        await sc.range(0, Number(process.argv[2])).mapAsync(get, { rateLimit: { limit: 10, intervalMs: 3600000 } }).count();
        setInterval(() => {}, 1000);`,
    });
    for (const [records, total] of [[6, 6], [100, 10]]) {
      const { child, ended } = launch(process.execPath, ['main.mjs', records], { cwd });
      await vi.waitFor(() => expect(arrivals.length).toBeGreaterThanOrEqual(total), { timeout: 30_000 });
      await sleep(300);
      child.kill('SIGKILL');
      await ended;
      expect(arrivals).toHaveLength(total);
    }
  });

  test('P7: entries of the log are removed once they no longer count', async () => {
    const checkpointDir = folder({ 'rate-limits/1-in-60000ms/v1-1000-1-earlier-id': '' });
    const { sc } = start({ backend: 'inline', checkpointDir });
    await sc.range(0, 1).mapAsync((x) => x, { rateLimit: { limit: 1, intervalMs: 60_000 } }).count();
    expect(readdirSync(join(checkpointDir, 'rate-limits/1-in-60000ms'))).toEqual([expect.stringContaining(sc.appId)]);
  });

  test('P7: a log that cannot be kept fails the job, whatever onError says', async () => {
    const { sc } = start({ backend: 'inline', checkpointDir: folder({ 'rate-limits': '' }) });
    const rdd = sc.range(0, 1).mapAsync((x) => x, { onError: 'skip', rateLimit: { limit: 1, intervalMs: 60_000 } });
    expect((await rejection(rdd.count())).message).toMatch(/Cannot keep count of the calls of a 'rateLimit' in .*rate-limits/);
  });
});

test.for([
  [{ retries: -1 }, /'retries' of mapAsync\(\) must be a whole number/],
  [{ retryDelayMs: 0 }, /'retryDelayMs'/],
  [{ rateLimit: 100 }, /'rateLimit' of mapAsync\(\) must be an object/],
  [{ rateLimit: { limit: 100 } }, /'intervalMs' of mapAsync\(\)'s 'rateLimit' must be a whole number above 0/],
  [{ rateLimit: { limit: 1, interval: 1 } }, /has no option 'interval'/],
  [{ onError: 'ignore' }, /one of 'fail', 'skip', or a function/],
])('mapAsync refuses %j', ([options, message]) => {
  expect(() => start({ backend: 'inline' }).sc.range(0, 1).mapAsync((x) => x, options)).toThrow(message);
});
