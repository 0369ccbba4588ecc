import { describe, expect, test } from 'vitest';
import { RDD } from '../../src/rdd/rdd.ts';
import { each, endings, rig, until } from '../support/rig/index.js';

/** Starts a job whose tasks all wait for the test. It may be left unfinished. */
function heldJob({ sc, stop }, rdd, options) {
  const job = sc.runJob(rdd, (context) => stop.here(context), options);
  job.catch(() => {});
  return job;
}

describe('speculation', () => {
  /** Starts all tasks at time 0, and lets some succeed after `durationMs`. */
  async function stragglers({ tasks = 2, finished = 1, durationMs = 0, ...options }) {
    const made = rig({ speculation: true, slots: 20, ...options });
    const job = heldJob(made, each(made.sc, tasks));
    await until(() => made.held.length === tasks);
    await made.advance(durationMs);
    for (const { go } of made.held.splice(0, finished)) go('quick');
    await until(() => made.ends.length === finished);
    return { ...made, job, copies: () => made.starts.filter(({ speculative }) => speculative) };
  }

  test('T8: it is off by default', async () => {
    const { advance, copies } = await stragglers({ speculation: undefined });
    await advance(10_000);
    expect(copies()).toEqual([]);
  });

  test.each([
    [15, 13],
    [2, 1],
  ])('T8: of %i tasks, %i must succeed before the first check, 100 ms later', async (tasks, needed) => {
    const { advance, copies, held, ends } = await stragglers({ tasks, finished: needed - 1 });
    await advance(1000);
    held[0].go();
    await until(() => ends.length === needed);
    await advance(needed === 1 ? 2000 : 99);
    expect(copies()).toEqual([]);
    await advance(needed === 1 ? 100 : 1);
    expect(copies()).toHaveLength(tasks - needed);
  });

  test.each([
    [0, 100],
    [200, 400],
  ])('T9: after a median of %i ms, a straggler has %i ms more and then gets one copy', async (durationMs, moreMs) => {
    const { advance, copies } = await stragglers({ durationMs });
    await advance(moreMs);
    expect(copies()).toEqual([]);
    await advance(100);
    expect(copies()).toHaveLength(1);
    await advance(5000);
    expect(copies()).toHaveLength(1);
  });

  test('T2, T10: the copy runs on another executor of the same host, wins, and the original is killed', async () => {
    const { advance, held, job, ends, executors } = await stragglers({});
    await advance(200);
    await until(() => held.length === 2);
    const [original, copy] = held;
    expect(executors.map(({ host }) => host)).toEqual(['here', 'here']);
    expect(copy.context.executorId).not.toBe(original.context.executorId);
    copy.go('copy');
    expect((await job).sort()).toEqual(['copy', 'quick']);
    await until(() => original.context.signal.aborted);
    original.go('original');
    await until(() => ends.length === 3);
    expect(ends[2]).toMatchObject({ outcome: 'killed', charged: false, killReason: 'another attempt succeeded' });
  });

  test('T10: with no other executor there is no copy', async () => {
    const { advance, copies } = await stragglers({ executors: 1 });
    await advance(1000);
    expect(copies()).toEqual([]);
  });

  test('T9: a barrier stage gets no copies', async () => {
    const made = rig({ speculation: true, slots: 2 });
    heldJob(
      made,
      each(made.sc, 2)
        .barrier()
        .mapPartitions((records) => records),
    );
    await until(() => made.held.length === 2);
    made.held[0].go();
    await until(() => made.ends.length === 1);
    await made.advance(1000);
    expect(made.starts).toHaveLength(2);
  });

  test('T2, C5: when both attempts succeed before either hears of the other, one result and one update count', async () => {
    const { sc, stop, held, ends, advance, hooks } = rig({ speculation: true, slots: 2 });
    const seen = sc.accumulator(0);
    const rdd = each(sc, 2).map((n) => seen.add(1) ?? n);
    const job = sc.runJob(rdd, async (context, records) => (await records.toArray())[0] && stop.here(context));
    await until(() => ends.length === 1 && held.length === 1);
    await advance(200);
    await until(() => held.length === 2);
    hooks.toExecutor = ({ type }) => (type === 'kill' ? [] : undefined);
    held[1].go('copy');
    held[0].go('original');
    await until(() => ends.length === 3);
    expect(endings(ends)).toEqual(['succeeded', 'succeeded', 'succeeded']);
    expect([await job, seen.value]).toEqual([[0, ends[1].speculative ? 'copy' : 'original'], 2]);
  });
});

describe('locality', () => {
  /** No public source has a wish of its own, so this one is given one. */
  async function preferring(sc, locations) {
    const rdd = each(sc, 1);
    await rdd.getNumPartitions();
    RDD.datasetOf(rdd).node.layout.preferredLocations = () => locations;
    return rdd;
  }
  const placeOf = async (sc, rdd) => (await sc.runJob(rdd, (context) => context.executorId))[0];

  test('T11: preferences stay on the driver, have no duplicates, and are empty by default', async () => {
    const made = rig({ slots: 2 });
    const { sc, executors, held } = made;
    const [, { id }] = executors;
    heldJob(made, each(sc, 1));
    heldJob(made, await preferring(sc, [id, 'far', id]));
    await until(() => held.length === 2);
    const running = [...sc.constructor.schedulerOf(sc).attempts.running.values()];
    expect(running.map(({ task }) => task.set.plan.preferenceOf(0).locations)).toEqual([[], [id, 'far']]);
    expect(JSON.stringify(executors[1].received.filter(({ type }) => type === 'launch'))).not.toContain('far');
  });

  test("T12: a cached copy comes first, then the RDD's own wish, then its parents'", async () => {
    const { sc, executors } = rig({ executors: 4 });
    const [, parents, own, caching] = executors.map(({ id }) => id);
    const child = (await preferring(sc, [parents])).map((n) => n);
    expect(await placeOf(sc, child)).toBe(parents);
    const { layout } = RDD.datasetOf(child).node;
    layout.preferredLocations = () => [caching];
    await child.cache().count();
    layout.preferredLocations = () => [own];
    expect([
      await placeOf(sc, child),
      await placeOf(
        sc,
        child.map((n) => n),
      ),
    ]).toEqual([caching, caching]);
    await child.unpersist();
    expect(await placeOf(sc, child)).toBe(own);
  });

  test.each([
    ['the same host', 'here', 3000],
    ['another host', 'there', 6000],
  ])('T13: with its executor busy, a task goes to %s (%s) after %i ms', async (_, host, waitMs) => {
    const made = rig({ hosts: ['here', host] });
    const { sc, executors, starts, advance } = made;
    const rdd = await preferring(sc, [executors[0].id]);
    heldJob(made, rdd);
    heldJob(made, rdd);
    await advance(waitMs - 1);
    expect(starts).toHaveLength(1);
    await advance(1);
    expect(starts.map(({ executorId }) => executorId)).toEqual(executors.map(({ id }) => id));
  });

  test('T13: it does not wait for a location that has no live executor', async () => {
    const { sc, executors, advance } = rig();
    await advance(0);
    executors[1].kill();
    expect(await (await preferring(sc, [executors[1].id, 'far'])).count()).toBe(1);
  });

  test('G11: the wait does not run out while the block is being loaded, so it is computed once', async () => {
    const { sc, stop, held, starts, advance } = rig();
    const cached = each(sc, 1)
      .mapAsync(() => stop.here())
      .cache();
    const jobs = Promise.all([cached.collect(), cached.collect()]);
    await until(() => held.length === 1);
    await advance(60_000);
    expect(starts).toHaveLength(1);
    held[0].go('once');
    expect(await jobs).toEqual([['once'], ['once']]);
  });
});

test('concurrent jobs share the slots evenly, and one that comes late does not wait for the others', async () => {
  const made = rig({ slots: 2 });
  const { sc, held } = made;
  heldJob(made, each(sc, 100), { properties: { job: 'a' } });
  await until(() => held.length === 4);
  heldJob(made, each(sc, 100), { properties: { job: 'b' } });
  await made.advance(0);
  const shares = [];
  for (let round = 0; round < 8; round++) {
    held.shift().go();
    await until(() => held.length === 4);
    shares.push(held.filter(({ context }) => context.localProperties.job === 'b').length);
  }
  expect(shares).toEqual([1, 2, 2, 2, 2, 2, 2, 2]);
});

describe('charges and bounds', () => {
  test('T4: a result that cannot be read on the driver is charged', async () => {
    const { sc, hooks, ends } = rig();
    const seen = sc.accumulator(0);
    hooks.toDriver = ({ type, report }) => {
      if (type === 'ended' && ends.length === 0)
        report.updates.find(({ values }) => values).values[0][1] = Uint8Array.of(255);
    };
    await each(sc, 1).forEach(() => seen.add(1));
    expect([endings(ends), seen.value]).toEqual([['failed, charged', 'succeeded'], 1]);
  });

  test('T5, T7, C4: an executor lost before the attempt started charges nothing, up to a limit that is named', async () => {
    const { sc, hooks, ends } = rig({ maxFailures: 1 });
    const every = sc.accumulator(0, { countFailedValues: true });
    hooks.toExecutor = ({ type }, link) => (type === 'launch' ? (link.kill() ?? []) : undefined);
    await expect(each(sc, 1).forEach(() => every.add(1))).rejects.toThrow(/after 32 attempts.*limit of 32/);
    expect(endings(ends)).toEqual(Array(32).fill('lost'));
    expect(ends.flatMap(({ accumulators }) => accumulators)).toEqual([]);
  });

  test('T5: with a taskTimeout, an executor that hangs before the attempt starts is replaced, uncharged', async () => {
    const { sc, hooks, ends, executors, advance } = rig({ executors: 1, taskTimeout: 1000 });
    hooks.toExecutor = (_, link) => (link === executors[0] ? [] : undefined);
    const job = each(sc, 1).count();
    await advance(63_000);
    expect(endings(ends)[0]).toBe('killed');
    expect(await job).toBe(1);
  });

  test('T5: a denied commit is not charged, and the task is queued again', async () => {
    const { sc, hooks, ends, advance, localDir } = rig({ maxFailures: 1 });
    hooks.toDriver = (message) =>
      message.method === 'canCommit' && ends.length === 0
        ? [{ ...message, request: { attemptId: 'gone' } }]
        : undefined;
    const job = each(sc, 1).saveAsTextFile(`${localDir}/out`);
    await until(() => ends.length === 1);
    await advance(1000);
    await job;
    expect(endings(ends)).toEqual(['commitDenied', 'succeeded']);
  });

  test('T7: executors that never start fail the job with the limit, and the next job tries again', async () => {
    const { sc, hooks, executors } = rig({ executors: 1 });
    hooks.started = (link) => link.kill();
    executors[0].kill();
    await expect(each(sc, 1).count()).rejects.toThrow('3 in a row failed to start, which is the limit');
    delete hooks.started;
    expect(await each(sc, 1).count()).toBe(1);
  });

  test('T7: a map stage whose output is lost every time fails the job with the limit', async () => {
    const { sc, hooks } = rig({ executors: 1, tuning: { maxStageSubmissions: 3 } });
    hooks.toDriver = (message, link) => (message.report?.mapStatus ? link.kill() : undefined);
    await expect(each(sc, 2).repartition(1).count()).rejects.toThrow('limit of 3 submissions');
  });

  test('T5, T7: fetches that always fail are not charged, and fail the job at the limit of stage attempts', async () => {
    const { sc, ends } = rig({ maxFailures: 1, disk: { open: () => Promise.reject(new Error('unreadable')) } });
    await expect(each(sc, 1).repartition(1).count()).rejects.toThrow(/limit of 4 failed stage attempts.*unreadable/);
    expect(endings(ends)).toEqual(Array(4).fill(['succeeded', 'fetchFailed']).flat());
  });
});

describe('the grace period', () => {
  test.each([
    ['A24: is 2 s', false, 2000],
    ['A20: is cut to a moment by interrupt', true, 200],
  ])('%s for an attempt that does not answer', async (_, interrupt, graceMs) => {
    const made = rig();
    heldJob(made, each(made.sc, 1));
    await until(() => made.held.length === 1);
    made.sc.killAttempt(made.starts[0].attemptId, { reason: 'stuck', interrupt });
    await made.advance(graceMs - 1);
    expect([made.held[0].context.signal.aborted, made.losses]).toEqual([true, []]);
    await made.advance(1);
    expect([made.losses.length, endings(made.ends)]).toEqual([1, ['killed']]);
  });

  test('A20: an attempt that answers an interrupt keeps its grace period for its callbacks', async () => {
    const { sc, stop, held, starts, ends, losses, advance } = rig();
    const job = sc.runJob(each(sc, 1), (context) => {
      if (context.attemptNumber > 0) return;
      context.onCompletion(() => stop.here());
      return stop.here(context);
    });
    await until(() => held.length === 1);
    held[0].context.signal.addEventListener('abort', held[0].go);
    sc.killAttempt(starts[0].attemptId, { reason: 'stuck', interrupt: true });
    await advance(1999);
    held[1].go();
    await job;
    expect([losses, endings(ends)]).toEqual([[], ['killed', 'succeeded']]);
  });
});
