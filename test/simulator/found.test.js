import { simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';
import { check } from './programs.js';

// Faults that the fuzzer found, each with its shrunk schedule.

const job = (action, back) => ({ action, back, cancelAt: null });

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

test('a part that is removed before the commit is named as the cause', async () => {
  const faults = [{ kind: 'damage', attempt: 0, after: 0, file: 'checkpoint', index: 0, how: 'delete' }];
  const schedule = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults };
  const source = { records: 0, partitions: 1, level: null };
  const nodes = [{ op: 'map', partitions: 1, otherBack: 0, level: 'MEMORY_ONLY', mark: 'checkpoint' }];
  const program = { source, nodes, rounds: [[job('count', 0)]], options: {} };
  await expect(check({ schedule, program })).rejects.toThrow('something removed the finished file of partition 0');
});

test('T4, T9: the speculative copy of a task that must run alone waits for an empty executor', async () => {
  const faults = [
    { kind: 'slow', attempt: 5, after: 0, what: 'attempt', ms: 185 },
    { kind: 'slow', attempt: 0, after: 0, what: 'attempt', ms: 222 },
    { kind: 'crash', attempt: 3, after: 1, cut: false },
  ];
  const order = [1, 3, 1, 3, 1, 3, 3, 3, 0, 5, 0, 0, 2, 0, 0, 0, 3, 0];
  const schedule = { executors: 2, slots: 2, speculation: true, seed: 0, order, faults };
  const source = { records: 34, partitions: 6, level: null };
  const nodes = ['map', 'map', 'counted'].map((op) => ({ op, partitions: 1, otherBack: 0, level: null, mark: null }));
  const program = { source, nodes, rounds: [[job('collect', 2), job('save', 0)]], options: {} };
  const { trace } = await check({ schedule, program });
  expect(trace.filter(({ type, speculative }) => type === 'attemptStart' && speculative)).not.toEqual([]);
});

test('T7, S21: a task that must run alone backs off too, while a stalled attempt has the right to commit', async () => {
  const faults = [
    { kind: 'slow', attempt: 0, after: 15, what: 'toDriver', ms: 40_000 },
    { kind: 'crash', attempt: 2, after: 1, cut: false },
  ];
  const schedule = { executors: 2, slots: 1, speculation: true, seed: 0, order: [], faults };
  const program = { source: { records: 0, partitions: 2, level: null }, nodes: [], rounds: [[job('save', 0)]], options: {} };
  const { trace } = await check({ schedule, program });
  expect(trace.filter(({ outcome }) => outcome === 'commitDenied')).not.toEqual([]);
});

test('a checkpoint whose commit to S3 has left its marker is made by the next action', async () => {
  // The second fault keeps the commit from being undone.
  const fail = (request, skip) => ({ kind: 'badS3Request', attempt: 0, after: 0, request, skip, how: 'fail', ms: 0 });
  const schedule = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults: [fail('complete', 0), fail('remove', 1)] };
  const program = async (sc) => {
    const rdd = sc.parallelize([1, 2], 1).checkpoint();
    return [await rdd.collect().catch(({ name }) => name), await rdd.collect(), await rdd.collect()];
  };
  const { result, files } = await simulate(schedule, program, { checkpointDir: 's3://bucket/checkpoints' });
  expect([...files.keys()].filter((path) => path.includes('_COMMITTING'))).toHaveLength(1);
  expect(result).toEqual(['JobFailedError', [1, 2], [1, 2]]);
});

test('W4: a worker whose map output cannot be read comes after one that is set aside for another fault', async () => {
  const faults = [
    { kind: 'failWrite', attempt: 0, after: 0, file: 'any' },
    { kind: 'badWorker', attempt: 1, after: 0, how: 'badReads' },
  ];
  const schedule = { executors: 3, slots: 1, speculation: false, workers: 2, seed: 0, order: [], faults };
  const twice = (rdd) => rdd.reduceByKey((a, b) => a + b, 2).reduceByKey((a, b) => a + b, 3);
  const program = (sc) => twice(sc.parallelize([[0, 0], [1, 1]], 2)).values().sum();
  expect((await simulate(schedule, program)).result).toBe(1);
});

test('O6: an overwrite does not take the commit of a save without a mode for dead at once', async () => {
  const slow = (skip, ms) => ({ kind: 'badS3Request', attempt: 0, after: 0, request: 'complete', skip, how: 'slow', ms });
  const schedule = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults: [slow(0, 200), slow(0, 400)] };
  const folder = 's3://bucket/out';
  const program = async (sc) => {
    const read = () => sc.textFile(folder).collect().then(String, () => 'refused');
    const saves = [sc.parallelize(['a', 'b'], 2).saveAsTextFile(folder)];
    await new Promise((resolve) => sc.on('jobEnd', resolve));
    await read();
    saves.push(sc.parallelize(['c'], 1).saveAsTextFile(folder, { overwrite: true }));
    const reads = new Set();
    let isCommitting = true;
    void Promise.allSettled([saves[0]]).then(() => (isCommitting = false));
    while (isCommitting) reads.add(await read());
    const endings = await Promise.allSettled(saves);
    return { mixed: [...reads].filter((text) => !['refused', 'a,b', 'c'].includes(text)), endings: endings.map(({ status }) => status), last: await read() };
  };
  const { result } = await simulate(schedule, program, { patience: 0 });
  expect(result).toEqual({ mixed: [], endings: ['fulfilled', 'fulfilled'], last: 'c' });
});

test('O6: a part whose completion may still take effect stays behind the marker', async () => {
  const fault = (request, how) => ({ kind: 'badS3Request', attempt: 0, after: 0, request, skip: 0, how, ms: 2 });
  const schedule = { executors: 1, slots: 1, speculation: false, seed: 0, order: [], faults: [fault('complete', 'late'), fault('abort', 'fail'), fault('abort', 'fail')] };
  const program = async (sc) => {
    const save = (line) => sc.parallelize([line], 1).saveAsTextFile('s3://bucket/out', { mode: 'append' });
    const read = () => sc.textFile('s3://bucket/out').collect();
    return [await save('failed').catch(() => 'rejected'), await read().catch(String), await save('next').then(read)];
  };
  const { result, warnings } = await simulate(schedule, program, { patience: 0 });
  expect(result).toEqual(['rejected', expect.stringContaining('a save is changing'), ['next']]);
  expect(warnings).toEqual(['and new parts may remain', 'Unfinished uploads'].map((words) => expect.stringContaining(words)));
});

test('a replica whose request was lost is still on its way when its job ends, and is no leak', async () => {
  const faults = [{ kind: 'badRequest', attempt: 0, after: 0, skip: 1, ms: 0, how: 'lose' }];
  const schedule = { executors: 4, slots: 1, speculation: true, workers: 2, cluster: true, seed: 6592, order: [1], faults };
  const program = (sc) => sc.parallelize([[0, 0]], 2).persist('MEMORY_ONLY_2').collect();
  expect((await simulate(schedule, program, { patience: 0 })).result).toEqual([[0, 0]]);
});
