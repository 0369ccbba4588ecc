// Operators for the fuzzer's programs that call a flaky service under a rate limit. They are apart from those of
// `programs.js` because they need a service for each run.
import assert from 'node:assert/strict';
import { shared } from 'stagelet/testing';
import { mostInAnyInterval, virtualClock } from '../support/rates.js';

const RATE_LIMIT = { limit: 10, intervalMs: 60 };
/** There are retries to spare, since the schedule makes calls throw too. */
const OPTIONS = { concurrency: 3, retries: 5, retryDelayMs: 2, rateLimit: RATE_LIMIT };

/** Notes when each call starts, and answers after a while. */
export function serviceFor(sc) {
  const { now, after } = virtualClock(sc);
  const times = [];
  const call = shared((ms) => (times.push(now()), new Promise((resolve) => after(ms, resolve))));
  const checkRate = () => {
    const most = mostInAnyInterval(times, RATE_LIMIT.intervalMs);
    assert.ok(most <= RATE_LIMIT.limit, `${most} calls started in one interval.`);
  };
  return { call, checkRate };
}

const isHopeless = ([, v]) => v % 11 === 7;

/** One record in three fails at its first call in each attempt, and those that `alwaysFails` picks at every call. */
function asking({ call }, alwaysFails) {
  const asked = new Set();
  return async ([k, v]) => {
    await call(v % 4 === 0 ? 9 : 0);
    const isFirst = !asked.has(v);
    asked.add(v);
    if ((isFirst && v % 3 === 0) || alwaysFails([k, v])) throw new Error('The service is busy.');
    return [k, v];
  };
}

export const CALL_OPERATORS = {
  retrying: [(rdd, { service }) => rdd.mapAsync(asking(service, () => false), OPTIONS), (pairs) => pairs],
  skipping: [
    (rdd, { service }) => rdd.mapAsync(asking(service, isHopeless), { ...OPTIONS, onError: 'skip' }),
    (pairs) => pairs.filter((pair) => !isHopeless(pair)),
  ],
  substituting: [
    (rdd, { service }) => rdd.mapAsync(asking(service, isHopeless), { ...OPTIONS, onError: async (_, [k]) => [k, 0] }),
    (pairs) => pairs.map((pair) => (isHopeless(pair) ? [pair[0], 0] : pair)),
  ],
};

export const hasOnError = ({ op }) => op === 'skipping' || op === 'substituting';
