// One scenario for each race that Spark shipped. A fault's `attempt` counts launches from 0.
import { TaskContext } from 'stagelet';
import { shared } from 'stagelet/testing';
import { latch, when } from './stories.js';

const add = (a, b) => a + b;
const sums = (sc, maps, reduces) => sc.range(0, 12, 1, maps).map((x) => [x % 4, x]).reduceByKey(add, reduces);
/** About 1 KB for each hundred, as objects. */
const numbers = (sc, count, partitions) => sc.range(0, count, 1, partitions);
const FIRST_READ_FAILS = [{ kind: 'failRead', attempt: 1, after: 0, file: 'shuffle' }];

/** Two reducers. `hold` says what each attempt waits for before it reads its input. */
function heldReducers(sc, hold) {
  const held = shared(hold);
  return sums(sc, 1, 2).mapPartitions(async (records) => {
    await held(TaskContext.get());
    return records;
  });
}

/** Partition 1 of stage 1 outlives its stage attempt, and succeeds while the next one is running partition 0. */
function lateMapSuccess(sc) {
  const resubmitted = when(sc, 'attemptStart', { taskId: '1.1.0' });
  const lateEnd = when(sc, 'attemptEnd', { taskId: '1.0.1' });
  const hold = ({ stageAttemptId, partitionId }) => (stageAttemptId > 0 ? lateEnd : partitionId === 1 && resubmitted);
  return heldReducers(sc, hold).reduceByKey(add, 1).values().sum();
}

/** A job that reads one record of a cached partition, and keeps the block locked until it is let go. */
export async function startReading(sc, rdd) {
  const [reading, release] = [latch(), latch()];
  const job = sc.runJob(rdd, async (_, records) => {
    let count = 0;
    for await (const record of records) {
      reading.open(record);
      await release.opened;
      count++;
    }
    return count;
  });
  await reading.opened;
  return async () => (release.open(), (await job)[0]);
}

export const RACES = {
  'SPARK-19276': {
    rules: 'A26, S8',
    about: `A reducer's input file is lost, and its code catches the error and throws its own.
      The attempt still ends as a fetch failure, so the map stage runs again.`,
    schedule: { faults: [{ kind: 'damage', attempt: 1, after: 0, file: 'shuffle', index: 0, how: 'delete' }] },
    program: (sc) => sums(sc, 1, 1).mapPartitions((records) => records.toArray().catch(() => Promise.reject(new Error('mine')))).values().sum(),
    expected: 66,
  },
  'SPARK-23816': {
    rules: 'A25',
    about: `A reducer is killed while it waits for its input, which breaks the read.
      It ends as killed, and the map stage does not run again.`,
    program(sc, watch) {
      let kills = 0;
      watch(({ type, event, actorRef }) => {
        if (type !== '@xstate.event' || event.type !== 'wait' || kills++ > 0) return;
        sc.killAttempt(actorRef.getSnapshot().context.attemptId, { reason: 'another attempt succeeded' });
      });
      return sums(sc, 1, 1).values().sum();
    },
    expected: 66,
  },
  'SPARK-38916': {
    rules: 'A21',
    about: `A kill reaches the executor before the launch does.
      It is remembered: only the second attempt ever runs the program's code.`,
    schedule: { faults: [{ kind: 'kill', attempt: 0, after: 0, interrupt: false }] },
    async program(sc) {
      const attemptsRun = shared([]);
      await numbers(sc, 1, 1).forEach(() => attemptsRun.push(TaskContext.get().attemptNumber));
      return { attemptsRun };
    },
    expected: { attemptsRun: [1] },
  },
  'SPARK-18406': {
    rules: 'L11, L12, L13, B18',
    about: `An iterator over a cached block escapes its attempt, and is advanced later, while another attempt reads the block.
      The other attempt's lock stands: unpersist() waits for it, and a third reader computes without storing.`,
    schedule: { slots: 2, batch: 2, faults: [{ kind: 'slow', attempt: 2, after: 0, what: 'attempt', ms: 100 }] },
    async program(sc) {
      const rdd = numbers(sc, 8, 1).cache();
      const escaped = shared([]);
      await sc.runJob(rdd, async (_, records) => {
        escaped.push(records.batches()[Symbol.asyncIterator]());
        await escaped[0].next();
      });
      const finish = await startReading(sc, rdd);
      await escaped[0].next().catch(() => {});
      const late = rdd.count();
      await when(sc, 'attemptStart');
      let isRemoved = false;
      const removal = rdd.unpersist().then(() => (isRemoved = true));
      const result = { third: await late, removedUnderReader: isRemoved, second: await finish() };
      await removal;
      return result;
    },
    expected: { third: 8, removedUnderReader: false, second: 8 },
  },
  'SPARK-12757': {
    rules: 'L14, M6',
    about: `Memory holds one of two blocks. While the first is being read, the second finds no room and is not cached.
      Once the reader has finished, the second evicts the first.`,
    schedule: { slots: 2, memory: 8192 },
    async program(sc) {
      const [first, second] = [numbers(sc, 300, 1).cache(), numbers(sc, 300, 1).cache()];
      const stored = [];
      sc.on('blockUpdated', ({ blockId, stored: isStored }) => stored.push(`${isStored ? '+' : '-'}${blockId}`));
      const finish = await startReading(sc, first);
      await second.count();
      stored.push(`read ${await finish()}`);
      await second.count();
      return [...stored];
    },
    expected: ['+rdd_0_0', 'read 300', '-rdd_0_0', '+rdd_1_0'],
  },
  'SPARK-22083': {
    rules: 'M10',
    about: `An eviction locks its victims, and the first write to disk fails.
      Every victim is unlocked, so that the last job can read them.`,
    schedule: { memory: 8192, faults: [{ kind: 'failWrite', attempt: 6, after: 0, file: 'cache' }] },
    async program(sc) {
      const small = numbers(sc, 180, 6).persist('MEMORY_AND_DISK');
      await small.count();
      await numbers(sc, 300, 1).cache().count();
      return small.count();
    },
    expected: 180,
  },
  'SPARK-15736': {
    rules: 'B6, B7',
    about: `The file of a cached block vanishes.
      The next reader has the location dropped and computes the partition again, without failing.`,
    schedule: { faults: [{ kind: 'damage', attempt: 1, after: 0, file: 'cache', index: 0, how: 'delete' }] },
    async program(sc) {
      const rdd = numbers(sc, 12, 1).persist('DISK_ONLY');
      return [await rdd.sum(), await rdd.sum()];
    },
    expected: [66, 66],
  },
  'SPARK-41497': {
    rules: 'C6',
    about: `An attempt caches a partition and then fails. The retry reads the block and computes nothing.
      The accumulator still counts each record, once.`,
    schedule: { faults: [{ kind: 'throw', attempt: 0, after: 1000 }] },
    async program(sc) {
      const [total, calls] = [sc.accumulator(0), shared([])];
      await numbers(sc, 12, 1).map((x) => (total.add(1), calls.push(x))).cache().count();
      return { counted: total.value, computed: calls.length };
    },
    expected: { counted: 12, computed: 12 },
  },
  'SPARK-23207': {
    rules: 'S17, S18',
    about: `A round-robin repartition deals out records that come in another order each time. Some of its output is lost
      after one result is in. The repartition and all of the last stage run again, so no record is lost or doubled.`,
    schedule: { executors: 2, faults: [{ kind: 'crash', attempt: 6, after: 0, cut: false }] },
    async program(sc) {
      const reordered = sums(sc, 2, 2).values().mapPartitions(async (records) => {
        const all = await records.toArray();
        return TaskContext.get().stageAttemptId % 2 === 0 ? all : all.reverse();
      });
      return (await reordered.repartition(3).collect()).sort();
    },
    expected: [12, 15, 18, 21],
  },
  'SPARK-19263': {
    rules: 'S11, S14',
    about: `A fetch failure marks executor A as failed. An attempt that was already running there succeeds late.
      Its output is not used, so the running stage attempt does that partition too, and the stage is not submitted again.`,
    schedule: { slots: 2, faults: FIRST_READ_FAILS },
    program: lateMapSuccess,
    expected: 66,
  },
  'SPARK-23433': {
    rules: 'S12',
    about: `An attempt of a superseded stage attempt succeeds late, on a sound executor.
      The running stage attempt learns of it, and never launches that partition.`,
    schedule: { executors: 2, faults: FIRST_READ_FAILS },
    program: lateMapSuccess,
    expected: 66,
  },
  'SPARK-8029': {
    rules: 'A31, S5',
    about: `Two attempts of one map task run at once on one executor, under one map id.
      The last stage reads one attempt's whole output.`,
    schedule: { slots: 3, faults: FIRST_READ_FAILS },
    options: { mapIdIsPartitionId: true },
    program(sc) {
      const together = latch();
      const hold = ({ stageAttemptId, partitionId }) => partitionId === 1 && (stageAttemptId > 0 ? together.open() : together.opened);
      return heldReducers(sc, hold).reduceByKey(add, 1).values().sum();
    },
    expected: 66,
  },
  'SPARK-24589': {
    rules: 'S20, S21, S22',
    about: `Two stage attempts each have a first attempt at saving partition 1, and both ask to commit.
      One is allowed and the other is denied, so each record is saved once.`,
    schedule: { slots: 3, faults: [...FIRST_READ_FAILS, { kind: 'slow', attempt: 5, after: 0, what: 'attempt', ms: 100 }] },
    async program(sc) {
      const together = latch();
      let arrived = 0;
      const meet = shared(() => (++arrived === 2 && together.open(), together.opened));
      const rows = heldReducers(sc, ({ stageAttemptId, partitionId }) => stageAttemptId === 0 && partitionId === 1 && when(sc, 'attemptStart', { taskId: '1.1.1' }));
      await rows.values().mapPartitionsWithIndex(async (index, records) => {
        const all = await records.toArray();
        if (index === 1) await meet();
        return all;
      }).saveAsJsonLines('/output');
      return (await sc.jsonLines('/output', 1).collect()).sort();
    },
    expected: [12, 15, 18, 21],
  },
};
