import { simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';

// Faults that the fuzzer found, each with its shrunk schedule.

test('B8, B9: a peer that stands still is passed over before the taskTimeout', async () => {
  const faults = [
    { kind: 'slow', attempt: 2, after: 0, what: 'toExecutor', ms: 40_000 },
    { kind: 'crash', attempt: 0, after: 26, cut: false },
  ];
  const schedule = { executors: 3, slots: 1, speculation: false, memory: 32_768, seed: 0, order: [], faults };
  const program = async (sc) => {
    const rdd = sc.parallelize([], 1).persist('DISK_ONLY_2');
    await rdd.collect();
    return Promise.all([rdd.collect(), rdd.count()]);
  };
  expect((await simulate(schedule, program, { taskTimeout: 2500 })).result).toEqual([[], 0]);
});

test('A24, A28: the executor for local runs gets the task binary again when it has been replaced', async () => {
  const faults = [
    { kind: 'slow', attempt: 0, after: 0, what: 'attempt', ms: 201 },
    { kind: 'kill', attempt: 0, after: 1, interrupt: true },
  ];
  const schedule = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults };
  const program = (sc) => sc.runJob(sc.parallelize([], 1), (_, records) => records.toArray(), { local: true });
  expect((await simulate(schedule, program)).result).toEqual([[]]);
});
