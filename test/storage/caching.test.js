import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TaskContext } from 'stagelet';
import { describe, expect, it } from 'vitest';
import { folder, rejection, start } from '../support/index.js';

const LEVELS = ['MEMORY_ONLY', 'MEMORY_ONLY_SER', 'MEMORY_AND_DISK', 'MEMORY_AND_DISK_SER', 'DISK_ONLY', 'OFF_HEAP'];
const NUMBERS = [...Array(8).keys()];
const inline = (options) => start({ backend: 'inline', ...options });
const filesIn = (root, pattern) => readdirSync(root, { recursive: true }).filter((name) => pattern.test(name)).sort().map((name) => join(root, name));
const total = (ends, name) => ends.reduce((sum, { metrics }) => sum + metrics[name], 0);

/** Eight numbers in four partitions, and the partitions computed so far. A computation waits while `holdUp` exists. */
function logged(sc, holdUp = '') {
  const log = join(folder({ log: '' }), 'log');
  const rdd = sc.range(0, 8, 1, 4).mapPartitionsWithIndex(async (index, records) => {
    appendFileSync(log, String(index));
    while (existsSync(holdUp)) await new Promise((resolve) => setTimeout(resolve, 5));
    return records;
  });
  return { rdd, computed: () => [...readFileSync(log, 'utf8')].sort().join('') };
}

describe('caching', () => {
  it('G1: an RDD without a level is computed each time, and makes no block or gate', async () => {
    const actors = new Set();
    const { sc, events } = inline({ inspect: ({ actorRef }) => actors.add(actorRef.id) });
    const { rdd, computed } = logged(sc);
    await rdd.count();
    await rdd.count();
    const storageActors = () => [...actors].filter((id) => /blockInfo|loadingGate/.test(id));
    expect([computed(), events.blockUpdated, storageActors()]).toEqual(['00112233', [], []]);
    await rdd.cache().count();
    expect(storageActors()).toHaveLength(8);
  });

  it('G2 G6 B1 B17 B18: every level computes once, keeps its copies, and is gone from all executors after unpersist', async () => {
    const localDir = folder();
    const { sc, events } = start({ localDir });
    await expect.poll(() => events.executorAdded, { timeout: 30_000 }).toHaveLength(2);
    for (const level of LEVELS.flatMap((name) => [name, `${name}_2`])) {
      const { rdd, computed } = logged(sc);
      events.blockUpdated.length = 0;
      rdd.persist(level);
      expect([await rdd.collect(), await rdd.collect(), computed()]).toEqual([NUMBERS, NUMBERS, '0123']);
      const copies = (stored) => events.blockUpdated.filter((event) => event.stored === stored && event.level === level)
        .map(({ blockId, executorId }) => blockId + executorId).sort();
      expect(new Set(copies(true)).size).toBe(level.endsWith('_2') ? 8 : 4);
      await rdd.unpersist();
      expect([copies(false), filesIn(localDir, /rdd_/)]).toEqual([copies(true), []]);
    }
  });

  it('B1: a level cannot change until the RDD is unpersisted', async () => {
    const { sc, events } = inline();
    const rdd = sc.range(0, 8, 1, 1).cache();
    expect(() => rdd.persist('DISK_ONLY')).toThrow('unpersist');
    expect(() => rdd.persist('DISK')).toThrow('MEMORY_AND_DISK');
    await rdd.unpersist();
    await rdd.persist('DISK_ONLY').count();
    expect(events.blockUpdated).toMatchObject([{ level: 'DISK_ONLY', memoryBytes: 0 }]);
  });

  it.each([1, 3])('G11: concurrent jobs compute each partition once, however long it takes (%i slots)', async (slots) => {
    const { sc, events } = inline({ executors: 3, slots, localityWait: 1 });
    const holdUp = join(folder({ flag: '' }), 'flag');
    const { rdd, computed } = logged(sc, holdUp);
    rdd.cache();
    const options = { partitions: [0] };
    const jobs = [1, 2, 3, 4].map(() => sc.runJob(rdd, (_, records) => records.toArray(), options));
    await expect.poll(computed, { timeout: 30_000 }).toBe('0');
    // Other work shows that idle executors have had their chance, long after the locality wait.
    for (let round = 0; round < 3; round++) await sc.range(0, 2, 1, 2).mapAsync(() => new Promise((resolve) => setTimeout(resolve, 5))).count();
    rmSync(holdUp);
    expect(await Promise.all(jobs)).toEqual(Array(4).fill([[0, 1]]));
    expect(await Promise.all([rdd.sum(), rdd.count(), rdd.map((n) => -n).sum()])).toEqual([28, 8, -28]);
    expect([computed(), events.blockUpdated.length]).toEqual(['0123', 4]);
  });

  it('SPARK-15736 B6 B7: a vanished file loses its location, and the same attempt computes the partition', async () => {
    const localDir = folder();
    const { sc, events } = start({ localDir, maxFailures: 1 });
    const { rdd, computed } = logged(sc);
    await rdd.persist('DISK_ONLY').count();
    rmSync(filesIn(localDir, /rdd_\d+_2\./)[0]);
    expect([await rdd.collect(), await rdd.collect(), computed()]).toEqual([NUMBERS, NUMBERS, '01223']);
    expect(events.blockUpdated.slice(4)).toMatchObject([{ partitionId: 2, stored: false }, { partitionId: 2, stored: true }]);
    expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(Array(12).fill('succeeded'));
  });

  it('G6 B17: a lost executor costs the blocks that had one copy, and none that had two', async () => {
    const { sc, events } = start();
    await expect.poll(() => events.executorAdded, { timeout: 30_000 }).toHaveLength(2);
    const [single, double] = [logged(sc), logged(sc)];
    await single.rdd.cache().count();
    const victim = events.blockUpdated[0].executorId;
    const lost = events.blockUpdated.filter(({ executorId }) => executorId === victim).map(({ partitionId }) => partitionId);
    await double.rdd.persist('MEMORY_ONLY_2').count();
    process.kill(events.executorAdded.find(({ executorId }) => executorId === victim).pid, 'SIGKILL');
    await expect.poll(() => events.executorLost, { timeout: 30_000 }).toHaveLength(1);
    for (const { rdd } of [single, single, double]) expect(await rdd.collect()).toEqual(NUMBERS);
    expect([single.computed(), double.computed()]).toEqual([[0, 1, 2, 3, ...lost].sort().join(''), '0123']);
  });

  it('B16: a local run reads the cache, and stores nothing of what it computes', async () => {
    const { sc, events } = inline();
    const { rdd, computed } = logged(sc);
    const run = (options) => sc.runJob(rdd.cache(), (_, records) => records.toArray(), options);
    await run({ partitions: [0] });
    events.attemptEnd.length = 0;
    for (let round = 0; round < 2; round++) expect(await run({ partitions: [0, 1], local: true })).toEqual([[0, 1], [2, 3]]);
    expect([computed(), events.blockUpdated.length]).toEqual(['011', 1]);
    expect(events.attemptEnd.flatMap(({ metrics }) => metrics.updatedBlocks)).toEqual([]);
    expect(total(events.attemptEnd, 'inputNetworkBytes')).toBeGreaterThan(0);
  });
});

describe('checkpoints', () => {
  const partsIn = (root) => filesIn(root, /part-/);

  it('G1 B19 B20: the next job writes a file for each partition, which then replace the lineage', async () => {
    const checkpointDir = folder();
    const { sc, events } = inline({ checkpointDir });
    const { rdd, computed } = logged(sc);
    const pairs = rdd.map((n) => [n % 3, n]).reduceByKey((a, b) => a + b, 3);
    pairs.checkpoint();
    expect([pairs.isCheckpointed(), partsIn(checkpointDir)]).toEqual([false, []]);
    const expected = await pairs.map((pair) => pair).collect();
    expect([pairs.isCheckpointed(), partsIn(checkpointDir).length, await pairs.getNumPartitions()]).toEqual([true, 3, 3]);
    events.stageStart.length = events.attemptEnd.length = 0;
    // With its partitioner kept, this needs no shuffle.
    expect(await pairs.reduceByKey((a, b) => a + b, 3).collect()).toEqual(expected);
    expect(events.stageStart).toMatchObject([{ parentStageIds: [] }]);
    expect([computed(), total(events.attemptEnd, 'shuffleReadBytes'), total(events.attemptEnd, 'inputRecords')]).toEqual(['0123', 0, 3]);
  });

  it('B19: the cache is tried before the checkpoint, and is filled from it', async () => {
    const checkpointDir = folder();
    const { rdd, computed } = logged(inline({ checkpointDir }).sc);
    rdd.cache().checkpoint();
    await rdd.count();
    await rdd.unpersist();
    await rdd.cache().count();
    for (const path of partsIn(checkpointDir)) rmSync(path);
    expect([await rdd.collect(), computed()]).toEqual([NUMBERS, '0123']);
  });

  it('B20: the lineage stays until every file is written', async () => {
    const checkpointDir = folder();
    const flag = join(folder({ flag: '' }), 'flag');
    const rdd = inline({ checkpointDir, maxFailures: 1 }).sc.range(0, 8, 1, 4).map((n) => (n === 7 && existsSync(flag) ? () => n : n));
    rdd.checkpoint();
    await rejection(rdd.count());
    expect([rdd.isCheckpointed(), partsIn(checkpointDir)]).toEqual([false, []]);
    rmSync(flag);
    expect([await rdd.collect(), rdd.isCheckpointed()]).toEqual([NUMBERS, true]);
  });

  it('B21: each attempt has its own temporary file, which only the driver puts in place, so a retry after a finished file succeeds', async () => {
    const checkpointDir = folder();
    const log = join(folder({ log: '' }), 'log');
    const { sc, events } = inline({ checkpointDir });
    const rdd = sc.range(0, 8, 1, 1).map((n) => {
      const context = TaskContext.get();
      const names = readdirSync(checkpointDir, { recursive: true });
      if (n === 0 && names.some((name) => name.endsWith(context.attemptId))) {
        appendFileSync(log, `${names.filter((name) => name.includes('part-')).length}`);
        if (context.attemptNumber === 0) context.onCompletion(() => Promise.reject(new Error('after finishing its file')));
      }
      return n;
    });
    rdd.checkpoint();
    await rdd.count();
    expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(['succeeded', 'failed', 'succeeded']);
    expect([readFileSync(log, 'utf8'), await rdd.collect()]).toEqual(['00', NUMBERS]);
    const [part] = partsIn(checkpointDir);
    expect(readdirSync(dirname(dirname(part)), { recursive: true })).toHaveLength(3);
  });

  it.each([
    ['missing', rmSync],
    ['empty', (path) => truncateSync(path)],
    ['cut short', (path) => truncateSync(path, readFileSync(path).length - 8)],
    ['changed', (path) => writeFileSync(path, readFileSync(path).map((byte, at, all) => byte ^ (at === all.length - 9)))],
  ])('B22: a file that is %s is an error that names it', async (_name, damage) => {
    const checkpointDir = folder();
    const rdd = inline({ checkpointDir }).sc.range(0, 8, 1, 2);
    rdd.checkpoint();
    await rdd.count();
    const path = partsIn(checkpointDir)[1];
    damage(path);
    expect((await rejection(rdd.collect())).message).toContain(path);
  });
});
