import * as fc from 'fast-check';
import { createContext } from 'stagelet';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { TestCluster } from '../cluster/processes.js';
import { natsServer } from '../cluster/support.js';
import { BACKENDS } from '../support/index.js';

/** Defines the same tests for every backend, each with one context that they share. */
export function onEveryBackend(define, options) {
  for (const [seed, backend] of BACKENDS.entries()) describe(`on the ${backend} backend`, () => suite(seed, backend, () => backend));
  natsServer.describe('on the nats backend', () => {
    let cluster;
    beforeAll(async () => {
      cluster = new TestCluster(natsServer.path);
      await cluster.startServer();
      await Promise.all(['a', 'b'].map((name) => cluster.startWorker(name)));
    });
    afterAll(() => cluster.close());
    suite(BACKENDS.length, 'nats', () => cluster.url);
  });

  function suite(seed, backend, option) {
    let context;
    afterAll(() => context?.stop());
    // The backends run the same operators, so the cheapest tries the most cases. Each has cases of its own.
    const parameters = { seed, numRuns: backend === 'inline' ? 12 : 4 };
    define({
      backend,
      get sc() {
        return (context ??= createContext({ backend: option(), executors: 2, maxFailures: 2, progress: false, ...options }));
      },
      holds: (arbitraries, check, examples) => fc.assert(fc.asyncProperty(...arbitraries, check), { ...parameters, examples, numRuns: parameters.numRuns + (examples?.length ?? 0) }),
    });
  }
}

/** The events of one name that come while `work` runs. */
export async function eventsDuring(sc, name, work) {
  const events = [];
  const listen = (event) => events.push(event);
  sc.on(name, listen);
  try {
    await work(events);
  } finally {
    sc.off(name, listen);
  }
  return events;
}

/** Data as the partitions that hold it, some of them empty. */
export const partitionsOf = (record) => fc.array(fc.array(record, { maxLength: 6 }), { maxLength: 4 });

/** An RDD with exactly these partitions. */
export const rddOf = (sc, partitions) =>
  partitions.length === 0 ? sc.emptyRDD() : sc.parallelize(partitions, partitions.length).flatMap((records) => records);

/** Few enough to repeat, and of every kind. */
export const anyKey = fc.constantFrom(1, '1', 1n, 0, NaN, null, true, '', new Date(1), [1, 'a'], [1, ['a']], { a: 1 });
export const smallNumber = fc.integer({ min: -5, max: 9 });

/** The same text for values that are equal, and for no others. */
export const textOf = (value) => fc.stringify(value);

export function expectSameRecords(actual, expected) {
  expect(actual.map(textOf).sort()).toEqual(expected.map(textOf).sort());
}

/** Each key of these pairs once, with its values. */
export function groupsOf(pairs) {
  const groups = new Map(pairs.map(([key]) => [textOf(key), [key, []]]));
  for (const [key, value] of pairs) groups.get(textOf(key))[1].push(value);
  return [...groups.values()];
}

export const upTo = (length) => Array.from({ length }, (_, index) => index);
