import { BarrierTaskContext, TaskContext } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { rejection, start } from '../support/index.js';
import { aborted, each, endings, PATIENTLY, sharedContext } from './support.js';

const shared = sharedContext({ slots: 2 });
const together = (sc, count, fn) =>
  each(sc, count)
    .barrier()
    .mapPartitions(async () => [await fn(BarrierTaskContext.get())]);

describe('a barrier stage', () => {
  test('A36: its tasks get the ordinary context with two more calls, and the next stage does not', async () => {
    const { sc } = shared();
    const inside = together(sc, 2, (context) => [
      context === TaskContext.get(),
      typeof context.barrier,
      typeof context.allGather,
    ]);
    const after = inside.repartition(1).map((seen) => [...seen, BarrierTaskContext.get()]);
    expect(await after.collect()).toEqual(Array(2).fill([true, 'function', 'function', undefined]));
  });

  test('A37: no task starts until there is a slot for every one', async () => {
    const { sc, events, board } = shared();
    const busy = each(sc, 1).forEach(() => board.raise('busy') ?? board.until('go'));
    await board.until('busy');
    const job = together(sc, 4, (context) => context.barrier()).count();
    await expect.poll(() => events.stageStart, PATIENTLY).toHaveLength(2);
    expect(events.attemptStart).toHaveLength(1);
    board.raise('go');
    expect(await Promise.all([busy, job])).toEqual([undefined, 4]);
  });

  test('A37: the job fails if there are too few slots, or it would run only some partitions', async () => {
    const { sc, events } = shared();
    expect((await rejection(together(sc, 5, () => 1).count())).message).toMatch(
      /5 partitions, but there are 4.*'slots'/,
    );
    const rdd = together(sc, 3, () => 1);
    for (const job of [
      () => rdd.take(1),
      () => sc.runJob(rdd, () => 1, { partitions: [0, 1] }),
      () => rdd.union(each(sc, 1)).count(),
    ]) {
      expect((await rejection(job())).message).toContain('must run all its partitions at once');
    }
    expect(events.attemptStart).toEqual([]);
  });

  test('A7, A37: the job fails if there are too few addresses, and says so', async () => {
    const { sc } = start({ backend: 'inline', slots: 4, resources: { gpu: ['0'] } });
    expect((await rejection(together(sc, 2, () => 1).count())).message).toMatch(
      /2 partitions, but there .* 1.*'resources'/,
    );
  });

  test('A38: a call returns once all have made it, and allGather gives their values in partition order', async () => {
    const { sc, board } = shared();
    const gathered = together(sc, 3, async ({ partitionId, barrier, allGather }) => {
      if (partitionId < 2) await board.until(`at ${partitionId + 1}`);
      board.note('before');
      board.raise(`at ${partitionId}`);
      const first = await allGather(new Set([partitionId]));
      board.note('between');
      await barrier();
      board.note('after');
      return [first, await allGather(partitionId * 10)];
    });
    expect(await gathered.collect()).toEqual(Array(3).fill([[0, 1, 2].map((n) => new Set([n])), [0, 10, 20]]));
    expect(board.notes()).toEqual(['before', 'between', 'after'].flatMap((word) => [word, word, word]));
  });

  test('A38: a mix of the two calls fails all callers', async () => {
    const call = ({ partitionId, barrier, allGather }) => (partitionId === 0 ? barrier() : allGather(1)).catch(String);
    expect(await together(shared().sc, 3, call).collect()).toEqual(
      Array(3).fill(expect.stringContaining('the same calls')),
    );
  });

  test('A38: a timeout fails all callers', async () => {
    const { sc } = start({ backend: 'inline', executors: 3, barrierTimeout: 20 });
    const { board } = shared();
    const errors = await together(sc, 3, async ({ partitionId, barrier }) => {
      if (partitionId === 2) await board.until('gave up');
      const message = await barrier().catch(String);
      board.raise('gave up');
      return message;
    }).collect();
    expect(errors).toEqual(Array(3).fill(expect.stringMatching(/of 3 tasks reached barrier\(\) within 20 ms/)));
  });

  test('A38: a task that finishes without the call does not leave the others waiting', async () => {
    const job = together(shared().sc, 2, ({ partitionId, barrier }) => partitionId === 0 || barrier()).count();
    expect((await rejection(job)).message).toContain('Partition 0 finished without making this call');
  });

  test('A23, A39: one failure kills the others, even at a barrier, and a result stage fails its job', async () => {
    const { sc, events, board } = shared();
    const job = together(sc, 3, async ({ partitionId, barrier, signal }) => {
      board.raise(`in ${partitionId}`);
      if (partitionId > 0) return partitionId === 1 ? barrier() : aborted(signal);
      await board.until('in 1', 'in 2');
      throw new Error('diverged');
    }).count();
    expect(await rejection(job)).toMatchObject({ partitionId: 0, cause: { message: 'diverged' } });
    await expect.poll(() => endings(events), PATIENTLY).toEqual(['failed, charged', 'killed', 'killed']);
  });

  test('A3, A39: a map stage reruns whole, with the partitions that had finished', async () => {
    const { sc, events, board } = shared();
    sc.once('attemptEnd', () => board.raise('one finished'));
    const mapped = together(sc, 3, async ({ partitionId, stageAttemptId, signal }) => {
      if (stageAttemptId > 0 || partitionId === 0) return [partitionId, stageAttemptId];
      if (partitionId === 1) return aborted(signal).then(() => [1, 0]);
      await board.until('one finished');
      throw new Error('once');
    });
    expect((await mapped.groupByKey(1).collect()).sort()).toEqual([0, 1, 2].map((partition) => [partition, [1]]));
    expect(events.stageStart.map(({ taskCount }) => taskCount)).toEqual([3, 3, 1]);
    const { stageId } = events.stageStart[0];
    const inFirst = () =>
      endings({ attemptEnd: events.attemptEnd.filter(({ taskId }) => taskId.startsWith(`${stageId}.0.`)) });
    await expect.poll(inFirst, PATIENTLY).toEqual(['succeeded', 'failed, charged', 'killed']);
  });

  test('A39, T7: a map stage that keeps failing fails its job at the limit of stage attempts', async () => {
    const { sc, events } = shared();
    const error = await rejection(
      together(sc, 1, () => Promise.reject(new Error('always')))
        .groupByKey()
        .count(),
    );
    expect(error.message).toMatch(/limit of 4 failed stage attempts.*always/);
    expect(events.stageStart.map(({ stageAttemptId }) => stageAttemptId)).toEqual([0, 1, 2, 3]);
  });
});
