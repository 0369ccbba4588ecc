import { readdirSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cluster, errorOf, matching, shuffled, sizesIn, sorted, until, upTo } from '../support/rig/index.js';

describe('map output', () => {
  test('S5, SPARK-8029: output is published by a rename, and of two attempts with one map id the first stays', async () => {
    const { sc, hold, messages, disk } = await cluster({ executors: 1, slots: 2, mapIdIsPartitionId: true });
    // Each attempt writes a text of another length, so its size shows whose output a status describes.
    const texts = sc.range(0, 1, 1, 1).map(() => [0, 'x'.repeat(Math.random() * 1e5)]).groupByKey(1).values();
    const first = hold({ type: 'ended', stageId: 0 });
    const cancelled = errorOf(texts.collect());
    const { mapStatus } = await first.reached();
    sc.cancelAllJobs();
    await cancelled;
    const job = texts.collect();
    await until(() => disk.calls.filter(matching({ call: 'create' })).length === 2);
    first.release();

    const [[text]] = await job;
    const reports = messages.filter(matching({ type: 'ended', stageId: 0 }));
    expect(reports.map((report) => report.mapStatus)).toEqual([mapStatus, mapStatus]);
    expect(sizesIn(mapStatus, 1)[0] - text.length).toSatisfy((overhead) => overhead > 0 && overhead < 100);
    const created = disk.calls.filter(matching({ call: 'create' })).map(({ path }) => path);
    expect(created).not.toContain(mapStatus.path);
    expect(disk.calls.filter(matching({ call: 'publish' }))).toEqual([{ call: 'publish', path: created[0], to: mapStatus.path }]);
    expect(readdirSync(dirname(mapStatus.path))).toEqual([basename(mapStatus.path)]);
  });

  test('S6: the driver holds one status for each map partition, and each non-empty bucket is read once', async () => {
    const { sc, events, messages, disk } = await cluster();
    const pairs = sc.parallelize([[0, 'a'], [1, 'b'], [0, 'c'], [0, 'd'], [2, 'e'], [2, 'f']], 3);
    await pairs.groupByKey({ numPartitions: 4, getPartition: (key) => key }).collect();

    const statuses = messages.find(matching({ type: 'mapOutputsReply' })).value;
    expect(statuses.map((status) => sizesIn(status, 4).map(Math.sign))).toEqual([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]]);
    expect(statuses.map(({ path }) => disk.calls.filter(matching({ call: 'open', path })).length)).toEqual([2, 1, 1]);
    const reducers = events.attemptEnd.filter(matching({ stageId: 1 })).sort((a, b) => a.partitionId - b.partitionId);
    expect(reducers.map(({ metrics }) => metrics.shuffleReadRecords)).toEqual([3, 1, 2, 0]);
  });
});

describe('fetch failures', () => {
  test('S7: output that is no longer registered is a fetch failure, not an empty bucket', async () => {
    const { sc, hold, crash, events, event } = await cluster();
    const launch = hold({ type: 'launch', stageId: 1 });
    const job = shuffled(sc, 2, 1).collect();
    const { executorId } = await launch.reached();
    await crash(events.executorAdded.find((added) => added.executorId !== executorId).executorId);
    launch.release();

    expect(sorted(await job)).toEqual(upTo(100));
    const { outcome, error } = await event('attemptEnd', { taskId: '1.0.0' });
    expect(outcome).toBe('fetchFailed');
    expect(error.message).toMatch(/map partition \d of shuffle 0 has been lost/);
  });

  test("S8: the source executor's maps run again, and then the unfinished partitions", async () => {
    const { sc, hold, events, failFetches, submissions } = await cluster();
    const last = hold({ type: 'launch', taskId: '1.0.3' });
    const job = shuffled(sc, 6, 4).collect();
    await until(() => events.attemptEnd.filter(matching({ stageId: 1 })).length === 3);
    failFetches(0, 1);
    last.release();

    expect(sorted(await job)).toEqual(upTo(100));
    const { executorId } = events.attemptEnd.find(matching({ taskId: '0.0.0' }));
    const partitionsOf = (pattern) => sorted(events.attemptEnd.filter(matching(pattern)).map(({ partitionId }) => partitionId));
    const lost = partitionsOf({ stageId: 0, stageAttemptId: 0, executorId });
    expect(submissions()).toEqual(['0.0:6', '1.0:4', `0.1:${lost.length}`, '1.1:1']);
    expect(partitionsOf({ stageId: 0, stageAttemptId: 1 })).toEqual(lost);
    expect(partitionsOf({ stageId: 1, stageAttemptId: 1 })).toEqual([3]);
    expect(events.stageEnd.map(({ outcome }) => outcome)).toEqual(['succeeded', 'failed', 'succeeded', 'succeeded']);
    expect(events.attemptEnd.filter(({ charged }) => charged)).toEqual([]);
  });

  test('S9: four failed stage attempts in a row fail every job that needs the stage', async () => {
    const { sc, events, failFetches } = await cluster();
    const twice = shuffled(sc, 1, 1).map((x) => [x, x]).groupByKey(1);
    const mend = failFetches(0);
    for (const error of await Promise.all([errorOf(twice.count()), errorOf(twice.collect())])) {
      expect(error).toMatchObject({ name: 'JobFailedError', stageId: 1 });
      expect(error.message).toMatch(/limit of 4 failed stage attempts in a row.*Cannot read/);
    }
    expect(events.stageStart.filter(matching({ stageId: 1 }))).toHaveLength(4);
    mend();
    expect(await twice.count()).toBe(100);
  });

  test('S8, S9: one stage attempt finds the deleted files of every executor', async () => {
    const { sc, folder, events } = await cluster({ executors: 5 });
    const numbers = shuffled(sc, 5, 1);
    await numbers.count();
    rmSync(join(folder, 'stagelet-app'), { recursive: true });
    expect(await numbers.count()).toBe(100);
    expect(events.attemptEnd.filter(matching({ outcome: 'fetchFailed' }))).toHaveLength(1);
  });

  test('S9: success resets the count', async () => {
    const { sc, events, failFetches, crash } = await cluster({ executors: 1 });
    const twice = shuffled(sc, 1, 1).map((x) => [x, x]).groupByKey(1);
    for (const round of [0, 1]) {
      failFetches(0, 3);
      expect(await twice.count()).toBe(100);
      await crash(events.executorAdded[round].executorId);
    }
    expect(events.stageEnd.filter(matching({ stageId: 1, outcome: 'failed' }))).toHaveLength(6);
  });

  test('S10: many in one stage attempt count once, and one from a superseded stage attempt is ignored', async () => {
    const { sc, hold, event, failFetches, submissions, messages } = await cluster({ executors: 3, maxStageFailures: 2 });
    const failures = upTo(3).map((partition) => hold({ type: 'ended', taskId: `1.0.${partition}`, outcome: 'fetchFailed' }));
    const retry = hold({ type: 'launch', taskId: '1.1.0' });
    failFetches(0, 3);
    const job = shuffled(sc, 1, 3).collect();
    for (const failure of failures) await failure.reached();
    failures[0].release();
    failures[1].release();
    await retry.reached();
    failures[2].release();
    await event('attemptEnd', { taskId: '1.0.2' });
    retry.release();

    expect(sorted(await job)).toEqual(upTo(100));
    expect(submissions()).toEqual(['0.0:1', '1.0:3', '0.1:1', '1.1:3']);
    expect(messages.filter(matching({ type: 'dropShuffle' }))).toHaveLength(1);
  });
});

describe('stage attempts', () => {
  /** Partition 1 of the result stage has succeeded but is not yet heard of, when partition 0 fails to fetch. */
  async function withLateSuccess() {
    const all = await cluster();
    const failing = all.hold({ type: 'launch', taskId: '1.0.0' });
    const late = all.hold({ type: 'ended', taskId: '1.0.1', outcome: 'succeeded' });
    const seen = all.sc.accumulator(0);
    const job = shuffled(all.sc, 1, 4).map((x) => (seen.add(1), x)).collect();
    await late.reached();
    all.failFetches(0, 1);
    failing.release();
    const launched = () => all.events.attemptStart.filter(matching({ stageId: 1 })).map(({ taskId }) => taskId);
    return { ...all, late, seen, job, launched };
  }

  test('S11: a superseded stage attempt launches nothing more, and what it is running may finish', async () => {
    const { late, job, event, launched, messages } = await withLateSuccess();
    await event('stageEnd', { stageId: 1, outcome: 'failed' });
    late.release();

    expect(sorted(await job)).toEqual(upTo(100));
    expect(launched().filter((taskId) => taskId.startsWith('1.0.'))).toEqual(['1.0.0', '1.0.1']);
    expect(await event('attemptEnd', { taskId: '1.0.1' })).toMatchObject({ outcome: 'succeeded' });
    expect(messages.filter(matching({ type: 'kill' }))).toEqual([]);
  });

  test('S12, SPARK-23433: a late success completes its partition for the stage attempt that followed', async () => {
    const { late, job, hold, event, events, launched, submissions } = await withLateSuccess();
    const busy = hold({ type: 'launch', taskId: '1.1.0' });
    await busy.reached();
    late.release();
    await event('attemptEnd', { taskId: '1.0.1' });
    busy.release();

    expect(sorted(await job)).toEqual(upTo(100));
    expect(submissions()).toEqual(['0.0:1', '1.0:4', '0.1:1', '1.1:4']);
    expect(launched()).toEqual(['1.0.0', '1.0.1', '1.1.0', '1.1.2', '1.1.3']);
    expect(events.stageEnd.filter(matching({ stageId: 1, outcome: 'succeeded' }))).toHaveLength(1);
  });

  test('S12: a partition that both stage attempts have run is delivered and counted once', async () => {
    const { late, job, hold, event, seen } = await withLateSuccess();
    const second = hold({ type: 'ended', taskId: '1.1.1', outcome: 'succeeded' });
    await second.reached();
    late.release();
    await event('attemptEnd', { taskId: '1.0.1' });
    second.release();

    expect(sorted(await job)).toEqual(upTo(100));
    expect(seen.value).toBe(100);
  });

  test('S14, S11, SPARK-19263: a map success from an executor that has since failed leaves its partition missing', async () => {
    const { sc, hold, event, events, failFetches, messages } = await cluster({ executors: 3 });
    const other = shuffled(sc, 1, 1);
    await other.count();
    const late = hold({ type: 'ended', taskId: '2.0.0', outcome: 'succeeded' });
    const slow = hold({ type: 'launch', taskId: '2.0.1' });
    const job = shuffled(sc, 2, 1).collect();
    const { executorId, mapStatus } = await late.reached();
    // Another job cannot read that executor's output, which marks it as failed.
    failFetches(0, 1);
    await other.count();
    expect(messages.find(matching({ outcome: 'fetchFailed' })).fetchFailure.source.executorId).toBe(executorId);
    late.release();
    await event('attemptEnd', { taskId: '2.0.0' });
    const submitted = () => events.stageStart.filter(matching({ stageId: 2 })).map(({ taskCount }) => taskCount);
    expect(submitted()).toEqual([2]);
    slow.release();

    expect(sorted(await job)).toEqual(upTo(100));
    expect(submitted()).toEqual([2, 1]);
    expect(await event('attemptEnd', { stageId: 2, stageAttemptId: 1 })).toMatchObject({ partitionId: 0 });
    expect(messages.findLast(matching({ type: 'mapOutputsReply' })).value).not.toContainEqual(mapStatus);
  });

  test('S15: a cancelled job kills its own attempts, and leaves running the stage that another job needs', async () => {
    const { sc, hold, event, events, submissions } = await cluster({ executors: 3 });
    const common = shuffled(sc, 1, 1);
    const [shared, own] = [hold({ type: 'started', stageId: 0 }), hold({ type: 'launch', stageId: 1 })];
    const controller = new AbortController();
    const cancelled = errorOf(common.union(shuffled(sc, 1, 1)).count({ signal: controller.signal }));
    await own.reached();
    const kept = common.count();
    await new Promise((resolve) => sc.once('jobStart', resolve));
    await shared.reached();
    await new Promise(setImmediate);
    controller.abort();
    expect((await cancelled).name).toBe('AbortError');
    own.release();
    shared.release();

    expect(await kept).toBe(100);
    expect(await event('attemptEnd', { stageId: 1 })).toMatchObject({ outcome: 'killed', killReason: 'its job was cancelled' });
    expect(submissions()).toEqual(['0.0:1', '1.0:1', '3.0:1']);
    expect(events.jobEnd.map(({ outcome }) => outcome)).toEqual(['cancelled', 'succeeded']);
  });

  test('S15: a job that joins a stage in the same turn as its first job is cancelled still finishes', async () => {
    const { sc, hold } = await cluster();
    const common = shuffled(sc, 2, 2);
    const launch = hold({ type: 'launch', stageId: 0 });
    const cancelled = errorOf(common.count({ group: 'first' }));
    await launch.reached();
    const kept = common.count();
    sc.cancelJobGroup('first');
    launch.release();
    expect((await cancelled).name).toBe('AbortError');
    expect(await kept).toBe(100);
  });

  test('T7: with a taskTimeout, an executor that is frozen before it starts an attempt is replaced', async () => {
    const { sc, hold, events } = await cluster({ executors: 1, taskTimeoutMs: 500, startTimeoutMs: 500, killGraceMs: 10 });
    hold({ type: 'launch' });
    expect(await sc.range(0, 10).count()).toBe(10);
    expect(events.attemptEnd[0]).toMatchObject({ charged: false, killReason: expect.stringContaining('had not started it') });
    expect(events.executorLost[0].reason).toContain('was replaced');
  });

  test('T7: a stage whose output is lost every time fails its job at the limit of submissions', async () => {
    const { sc, hold, crash } = await cluster({ executors: 1, maxStageSubmissions: 3 });
    const launches = upTo(3).map((stageAttemptId) => hold({ type: 'launch', stageId: 1, stageAttemptId }));
    const failed = errorOf(shuffled(sc, 1, 1).count());
    for (const launch of launches) await crash((await launch.reached()).executorId);
    expect((await failed).message).toMatch(/limit of 3 submissions was reached. The last executor to be lost crashed/);
  });
});
