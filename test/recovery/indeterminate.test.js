import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { RDD } from '../../src/rdd/rdd.ts';
import { cluster, errorOf, matching, shuffled, sorted, until, upTo } from '../support/rig/index.js';

const ADVICE = /indeterminate stage.*checkpoint\(\) on the RDD before the repartition/;

/** A shuffle promises no order, so this gives another every time that it is computed. */
const unordered = (sc) =>
  shuffled(sc, 2, 4).mapPartitions(async (records) =>
    (await records.toArray()).map((x) => [Math.random(), x]).sort(([a], [b]) => a - b).map(([, x]) => x),
  );

async function classOf(rdd) {
  await rdd.count();
  return RDD.datasetOf(rdd, 'test').node.determinism;
}

/** Lets a stage of four partitions finish three, and then loses an executor that holds output of the stage before. */
async function loseMidway({ hold, crash, events }, stageId, action) {
  const last = hold({ type: 'launch', taskId: `${stageId}.0.3` });
  const settled = action();
  settled.catch(() => {});
  await until(() => events.attemptEnd.filter(matching({ stageId, outcome: 'succeeded' })).length === 3);
  await crash((await last.reached()).executorId);
  return settled;
}

describe('classes', () => {
  test("S16: sources are determinate, and a narrow child takes its weakest parent's class", async () => {
    const { sc } = await cluster();
    const [source, loose, wild] = [sc.range(0, 10, 1, 2), shuffled(sc, 2, 2), shuffled(sc, 2, 2).repartition(2)];
    expect(await classOf(source)).toBe('determinate');
    expect(await classOf(sc.parallelize([1, 2]).map((x) => x).union(source))).toBe('determinate');
    expect(await classOf(source.union(loose).filter(() => true))).toBe('unordered');
    expect(await classOf(sc.union([source, wild, loose]).map((x) => x))).toBe('indeterminate');
  });

  test('S17: shuffles are unordered, order-sensitive steps over them indeterminate, and checkpoints determinate', async () => {
    const { sc } = await cluster();
    const source = sc.range(0, 10, 1, 2);
    const loose = source.repartition(2);
    const wild = loose.repartition(2);
    expect(await classOf(loose)).toBe('unordered');
    expect(await classOf(wild)).toBe('indeterminate');
    expect(await classOf(wild.map((x) => [x, x]).groupByKey())).toBe('indeterminate');
    expect(await classOf(source.zip(source))).toBe('determinate');
    expect(await classOf(loose.zip(loose))).toBe('indeterminate');
    await wild.checkpoint().count();
    expect(await classOf(wild)).toBe('determinate');
    expect(await classOf(wild.repartition(2))).toBe('unordered');
  });
});

describe('rolling back', () => {
  test('S18, SPARK-23207: when a round-robin stage loses some output, it and its readers run whole', async () => {
    const all = await cluster();
    const seen = all.sc.accumulator(0);
    const records = unordered(all.sc).repartition(4).map((x) => (seen.add(x), x));
    expect(sorted(await loseMidway(all, 2, () => records.collect()))).toEqual(upTo(100));
    expect(all.submissions().filter((name) => !name.startsWith('0.'))).toEqual(['1.0:4', '2.0:4', '1.1:4', '2.1:4']);
    expect(seen.value).toBe(4950);
  });

  test('S18: a later map stage runs whole too, and its cached blocks are not reused', async () => {
    const all = await cluster({ localityWaitMs: 0 });
    const records = unordered(all.sc).repartition(4).cache().map((x) => [x, x]).groupByKey(2).values().flatMap((xs) => xs);
    expect(sorted(await loseMidway(all, 2, () => records.collect()))).toEqual(upTo(100));
    expect(all.submissions().slice(-3)).toEqual(['1.1:4', '2.1:4', '3.0:2']);
  });

  test('S18: a later job does not mix blocks cached from one run with output of the next', async () => {
    const { sc, events, crash } = await cluster();
    const records = unordered(sc).repartition(4).cache();
    await records.count();
    await crash(events.executorAdded[0].executorId);
    expect(sorted(await records.collect())).toEqual(upTo(100));
  });

  test("S18: one job's rollback restarts another that has results from the old run, and drops its late ones", async () => {
    const { sc, hold, events, event, failFetches } = await cluster();
    const records = unordered(sc).repartition(4);
    const late = hold({ type: 'ended', taskId: '2.0.3', outcome: 'succeeded' });
    const first = records.collect();
    await late.reached();
    await until(() => events.attemptEnd.filter(matching({ stageId: 2 })).length === 3);
    failFetches(1, 1);
    const second = records.collect();
    await event('stageStart', { stageId: 2, stageAttemptId: 1, taskCount: 4 });
    late.release();
    expect((await Promise.all([first, second])).map(sorted)).toEqual([upTo(100), upTo(100)]);
  });

  test('S18: a round-robin stage over determinate input reruns only what was lost', async () => {
    const all = await cluster();
    expect(sorted(await loseMidway(all, 1, () => all.sc.range(0, 100, 1, 4).repartition(4).collect()))).toEqual(upTo(100));
    expect(all.submissions()).toEqual(['0.0:4', '1.0:4', expect.stringMatching(/^0\.1:[123]$/), '1.1:1']);
  });
});

describe('when rolling back is impossible', () => {
  test('S19, SPARK-23207: forEach fails once some partitions have had their effect', async () => {
    const all = await cluster();
    const records = unordered(all.sc).repartition(4);
    const error = await errorOf(loseMidway(all, 2, () => records.forEach(() => {})));
    expect(error.name).toBe('JobFailedError');
    expect(error.message).toMatch(ADVICE);
    expect(sorted(await records.collect())).toEqual(upTo(100));
  });

  test('S19: a save fails once some partitions are committed, and leaves no output', async () => {
    const all = await cluster();
    const out = join(all.folder, 'out');
    const error = await errorOf(loseMidway(all, 2, () => unordered(all.sc).repartition(4).saveAsTextFile(out)));
    expect(error.message).toMatch(ADVICE);
    expect(existsSync(out)).toBe(false);
  });

  test('S19: for await fails rather than go on with records of another run', async () => {
    const { sc, events, crash } = await cluster();
    const read = async () => {
      for await (const _ of unordered(sc).repartition(20)) {
        if (events.executorLost.length === 0) await crash(events.executorAdded[0].executorId);
      }
    };
    expect((await errorOf(read())).message).toMatch(ADVICE);
  });

  test('S19: the job fails if the rerun would reuse map ids', async () => {
    const all = await cluster({ mapIdIsPartitionId: true });
    const error = await errorOf(loseMidway(all, 2, () => unordered(all.sc).repartition(4).collect()));
    expect(error.message).toMatch(ADVICE);
    expect(error.message).toContain('mapIdIsPartitionId');
  });

  test('S19, S17: following the advice lets forEach survive the same loss', async () => {
    const all = await cluster();
    const records = unordered(all.sc).checkpoint();
    await records.count();
    const sum = all.sc.accumulator(0);
    const resultStageId = all.events.stageStart.at(-1).stageId + 2;
    await loseMidway(all, resultStageId, () => records.repartition(4).forEach((x) => sum.add(x)));
    expect(sum.value).toBe(4950);
  });
});
