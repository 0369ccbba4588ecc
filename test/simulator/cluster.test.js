// What a schedule with `cluster` does to a job, one fault at a time. The fuzzer mixes them.
import * as fc from 'fast-check';
import { TaskContext } from 'stagelet';
import { schedules, shared, simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';
import { rejection } from '../support/index.js';
import { CALM } from './stories.js';

const CLUSTER = { ...CALM, executors: 2, cluster: true };
const SUMS = [[0, 18], [1, 22], [2, 26]];
const shuffle = (sc) => sc.range(0, 12, 1, 4).map((x) => [x % 3, x]).reduceByKey((a, b) => a + b, 3).sortByKey({ partitions: 1 }).collect();

async function run(faults, program = shuffle, more = {}) {
  const simulation = await simulate({ ...CLUSTER, faults, ...more }, program, { patience: 0 });
  const of = (type) => simulation.trace.filter((line) => line.type === type);
  return {
    ...simulation,
    of,
    notes: of('note').map(({ text }) => text).join('\n'),
    losses: of('executorLost').map(({ reason }) => reason).filter((reason) => reason !== 'was stopped'),
    outcomes: [...new Set(of('attemptEnd').map(({ outcome }) => outcome))].sort(),
  };
}

test.each([
  { kind: 'serverRestart', ms: 50_000, losesStore: false },
  { kind: 'cutOff', who: 'worker', ms: 2500 },
  { kind: 'cutOff', who: 'driver', ms: 2500 },
  ...['repeat', 'late', 'loseReply', 'stall'].map((how) => ({ kind: 'badEnvelope', how, skip: 0, ms: 2500 })),
  ...['repeat', 'late', 'lose', 'loseReply'].map((how) => ({ kind: 'badRequest', how, skip: 0, ms: 6000 })),
])('W6: a job goes on where it was after $kind $how $who', async (fault) => {
  for (const bulk of [false, true]) {
    const { result, notes, losses, outcomes } = await run([{ attempt: 2, after: 2, ...fault }], shuffle, { bulk });
    expect(notes).toMatch(/is down|is cut off|meets with/);
    expect([result, losses, outcomes]).toEqual([SUMS, [], ['succeeded']]);
  }
});

test.each([
  [{ kind: 'workerDies', ms: 100 }, /the worker was not heard for 8000 ms/],
  [{ kind: 'cutOff', who: 'worker', ms: 20_000 }, /the worker was not heard for 8000 ms/],
  [{ kind: 'cutOff', who: 'driver', ms: 20_000 }, /was not heard for 8000 ms/],
  [{ kind: 'serverRestart', ms: 61_000, losesStore: false }, /the NATS server was out of reach for 60000 ms/],
  [{ kind: 'badEnvelope', how: 'lose', skip: 0, ms: 0 }, /the NATS server lost messages/],
])('W7: a session ends after %j, and its work is done again with no task charged', async (fault, reason) => {
  const { result, losses, outcomes, of } = await run([{ attempt: 2, after: 2, ...fault }]);
  expect(result).toEqual(SUMS);
  expect(losses[0]).toMatch(reason);
  expect(outcomes).not.toContain('failed');
  expect(of('executorAdded').length).toBe(2 + losses.length);
});

test('W7, S21: an executor that is cut off with the right to commit changes nothing when it returns', async () => {
  const ran = shared([]);
  const save = (sc) => sc.parallelize([0], 1).map(() => (ran.push(TaskContext.get().attemptId), ran.at(-1))).saveAsTextFile('/out');
  const counts = new Set();
  for (let after = 0; after < 24; after++) {
    ran.length = 0;
    const { files, of } = await run([{ kind: 'cutOff', who: 'worker', attempt: 0, after, ms: 9000 }], save);
    const [winner, ...others] = of('attemptEnd').filter(({ outcome }) => outcome === 'succeeded');
    expect([others, [...files.values()].join('')]).toEqual([[], `${winner.attemptId}\n`]);
    counts.add(ran.length);
  }
  expect(counts).toEqual(new Set([1, 2]));
});

test('W8: a worker that drains finishes its attempts, and serves its map output to the one that takes its place', async () => {
  const program = (sc) => sc.range(0, 12, 1, 4).map((x) => [x % 3, x]).reduceByKey((a, b) => a + b, 3).collect();
  const { result, losses, outcomes, of } = await run([{ kind: 'workerDrains', attempt: 0, after: 0, ms: 0 }], program);
  expect([result.sort(), outcomes, of('attemptEnd').length]).toEqual([SUMS, ['succeeded'], 7]);
  expect(losses).toEqual([expect.stringMatching(/left with worker 'w\d', which was shut down/)]);
});

test('values of several chunks cross between the driver and the workers through a restart of the server', async () => {
  const program = (sc) => {
    const table = sc.broadcast(Float64Array.from({ length: 80_000 }, (_, index) => index));
    return sc.range(0, 2, 1, 2).map((x) => [0, table.value.map((y) => x + y)]).groupByKey(1).values().collect();
  };
  const { result } = await run([{ kind: 'serverRestart', attempt: 0, after: 6, ms: 300, losesStore: false }], program);
  expect(result[0].map((array) => array.every((y, index) => y === array[0] + index) && array.length)).toEqual([80_000, 80_000]);
});

test('a deadlock is reported on a cluster too, though its heartbeats go on', async () => {
  const stuck = (sc) => sc.range(0, 1, 1, 1).mapAsync(() => new Promise(() => {})).count();
  expect((await rejection(run([], stuck))).message).toMatch(/^Deadlock: The program never ends[^]*waits for a promise of its own/);
});

test('a session that is closed by an error fails the run, though the job would recover', async () => {
  let session;
  const inspect = ({ actorRef }) => (session ??= actorRef.id.startsWith('session:') ? actorRef : undefined);
  const program = (sc) => {
    sc.on('attemptEnd', () => session.getSnapshot().status === 'active' && session.send({ type: 'close', reason: 'a handler threw' }));
    return shuffle(sc);
  };
  const error = await rejection(simulate(CLUSTER, program, { patience: 0, inspect }));
  expect(error.message).toMatch(/^A session ended for no good reason: a handler threw/);
});

test('once the program has ended, the wait for a new worker takes no real time, whatever the patience', async () => {
  const faults = [{ kind: 'workerDies', attempt: 0, after: 2, ms: 200_000 }];
  const { result, trace } = await simulate({ ...CLUSTER, faults }, (sc) => sc.range(0, 1, 1, 1).count(), { patience: 600_000 });
  expect([result, trace.at(-1).time > 200_000]).toEqual([1, true]);
});

test('a schedule on a cluster gives the same trace each time', async () => {
  const program = (sc) => sc.range(0, 12, 1, 3).map((x) => [x % 3, x]).groupByKey(2).keys().saveAsJsonLines('s3://bucket/out').catch(() => {});
  for (const schedule of fc.sample(schedules({ faults: true, cluster: true, s3: true }), { seed: 1, numRuns: 8 })) {
    const [first, second] = [await simulate(schedule, program, { patience: 0 }), await simulate(JSON.parse(JSON.stringify(schedule)), program, { patience: 0 })];
    expect(second.trace).toEqual(first.trace);
  }
});

test('what a program saves to S3 is among its files, and it can read that back', async () => {
  const { result, files } = await simulate(CALM, async (sc) => {
    await sc.parallelize(['a', 'b'], 2).saveAsTextFile('s3://bucket/out');
    return sc.textFile('s3://bucket/out/part-*').collect();
  });
  expect(result).toEqual(['a', 'b']);
  expect([...files.keys()]).toEqual(['_SUCCESS', 'part-00000', 'part-00001'].map((name) => expect.stringContaining(`s3://bucket/out/${name}`)));
});

test("a cluster's fault is refused in a schedule without one", async () => {
  const faults = [{ kind: 'workerDies', attempt: 0, after: 0, ms: 0 }];
  expect((await rejection(simulate({ ...CALM, faults }, shuffle))).message).toBe("Fault 0 is a 'workerDies', which needs a schedule with 'cluster: true'.");
});

test.each([
  [{ kind: 'workerDies', ms: 100 }, 1],
  // A request that was lost in the break is repeated only after 5 s, so its attempt still times out.
  [{ kind: 'cutOff', who: 'worker', ms: 2500 }, 2],
])('W7: after %j, a job with a short taskTimeout survives with a maxFailures of %i', async (fault, maxFailures) => {
  for (const attempt of [4, 5]) {
    const { result } = await simulate({ ...CLUSTER, faults: [{ attempt, after: 0, ...fault }] }, shuffle, { taskTimeout: 500, maxFailures, patience: 0 });
    expect(result).toEqual(SUMS);
  }
});

test('T4: on a cluster, an attempt that never ends is timed out within a round trip of its time', async () => {
  const program = (sc) => sc.range(0, 1, 1, 1).mapAsync(() => new Promise(() => {})).count();
  const { cause, trace } = await rejection(simulate(CLUSTER, program, { taskTimeout: 5000, maxFailures: 1, killGrace: 10, patience: 0 }));
  const [start, end] = ['attemptStart', 'attemptEnd'].map((type) => trace.find((line) => line.type === type).time);
  expect(cause.message).toMatch(/it timed out/);
  expect(end - start).toBeGreaterThan(5000);
  expect(end - start).toBeLessThan(5200);
});

test('T17: a cluster is sent more short tasks ahead than one machine', async () => {
  async function mostQueued(cluster) {
    const { of } = await run([], (sc) => sc.range(0, 30, 1, 30).count(), { executors: 1, cluster });
    const queued = new Set();
    const sizes = of('transition').map(({ actorId, state }) => (state === 'queued' ? queued.add(actorId) : queued.delete(actorId), queued.size));
    return Math.max(...sizes);
  }
  const [onMachine, onCluster] = [await mostQueued(false), await mostQueued(true)];
  expect(onMachine).toBeGreaterThan(0);
  expect(onCluster).toBeGreaterThan(2 * onMachine);
});
