import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';

// Random jobs over pairs of whole numbers. Each step is written twice: for an RDD, and for a plain array.

const LEVELS = ['MEMORY_ONLY', 'MEMORY_ONLY_SER', 'MEMORY_AND_DISK', 'MEMORY_AND_DISK_SER', 'DISK_ONLY', 'OFF_HEAP'];
const MODULUS = 1_000_003;

const add = (a, b) => (a + b) % MODULUS;
const total = (numbers) => numbers.reduce(add, 0);
const inOrder = (pairs) => pairs.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);

function groups(pairs) {
  const byKey = new Map();
  for (const [key, value] of pairs) (byKey.get(key) ?? byKey.set(key, []).get(key)).push(value);
  return [...byKey];
}
const totals = (pairs) => groups(pairs).map(([key, values]) => [key, total(values)]);

function rekey({ rdd, pairs }, random) {
  const keys = random.pick([7, 500, 20_000]);
  const move = ([key, value]) => [(key * 31 + value) % keys, value];
  return { rdd: rdd.map(move), pairs: pairs.map(move) };
}

const SHUFFLES = {
  reduceByKey: ({ rdd, pairs }, partitions) => ({ rdd: rdd.reduceByKey(add, partitions), pairs: totals(pairs) }),
  groupByKey: ({ rdd, pairs }, partitions) => ({ rdd: rdd.groupByKey(partitions).mapValues(total), pairs: totals(pairs) }),
  sortByKey: ({ rdd, pairs }, partitions) => ({ rdd: rdd.sortByKey({ partitions }), pairs }),
  repartition: ({ rdd, pairs }, partitions) => ({ rdd: rdd.repartition(partitions), pairs }),
  // The order differs on every run, as it may after a shuffle, so mixing two runs would lose and repeat records.
  scramble({ rdd, pairs }, partitions) {
    const scrambled = rdd.repartition(partitions).mapPartitions(async (records) => {
      const all = await records.toArray();
      return all.splice(Math.random() * all.length).concat(all);
    });
    return { rdd: scrambled.repartition(partitions), pairs };
  },
  join({ rdd, pairs }, partitions) {
    const byKey = new Map(totals(pairs));
    return {
      rdd: rdd.join(rdd.reduceByKey(add), partitions).mapValues(total),
      pairs: pairs.map(([key, value]) => [key, add(value, byKey.get(key))]),
    };
  },
  union: ({ rdd, pairs }, partitions) => ({
    rdd: rdd.union(rdd.reduceByKey(add, partitions)),
    pairs: [...pairs, ...totals(pairs)],
  }),
};

const ACTIONS = {
  collect: async ({ rdd, pairs }) => assert.deepEqual(inOrder(await rdd.collect()), inOrder(pairs)),
  async aggregate({ rdd, pairs }) {
    const digest = (sum, [key, value]) => add(sum, key * 7 + value + 1);
    assert.equal(await rdd.aggregate(0, digest, add), pairs.reduce(digest, 0));
  },
  async forEach({ rdd, pairs }, { sc }) {
    const sum = sc.accumulator(0);
    await rdd.forEach(([, value]) => sum.add(value));
    assert.equal(sum.value, pairs.reduce((sum, [, value]) => sum + value, 0));
  },
  async save({ rdd, pairs }, { out }) {
    await rdd.saveAsJsonLines(out);
    const [marker, ...parts] = readdirSync(out).sort();
    assert.deepEqual([marker, parts.length], ['_SUCCESS', await rdd.getNumPartitions()]);
    const lines = parts.flatMap((part) => readFileSync(join(out, part), 'utf8').split('\n').slice(0, -1));
    assert.deepEqual(inOrder(lines.map((line) => JSON.parse(line))), inOrder(pairs));
    rmSync(out, { recursive: true });
  },
};

/** A lineage of one to three shuffles with caches and accumulators along it. `run` checks two actions on it. */
export function randomJob(sc, random, out) {
  const [steps, persisted, counters] = [[], [], []];
  const factor = sc.broadcast(random.between(3, 9999));
  const pairOf = (index) => [index, (index * factor.value) % MODULUS];
  const size = random.pick([50, 2000, 10_000, 30_000]);
  let data = {
    rdd: sc.range(0, size, 1, random.between(2, 6)).map(pairOf),
    pairs: Array.from({ length: size }, (_, index) => pairOf(index)),
  };

  const count = () => {
    const counter = sc.accumulator(0);
    counters.push([counter, data.pairs.reduce((sum, [, value]) => sum + value + 1, 0)]);
    data = { ...data, rdd: data.rdd.map((pair) => (counter.add(pair[1] + 1), pair)) };
  };
  const shuffles = random.between(1, 3);
  const surelyCached = random.between(0, shuffles);
  // Round-robin dealing after a shuffle is indeterminate, and a loss may then rightly fail an action with effects.
  let mayRollBack = false;
  for (let step = 0; step <= shuffles; step++) {
    if (step > 0) {
      const name = random.pick(Object.keys(SHUFFLES));
      mayRollBack ||= name === 'scramble' || (name === 'repartition' && step > 1);
      data = SHUFFLES[name](rekey(data, random), random.between(1, 6));
      steps.push(name);
    }
    count();
    if (step === surelyCached || random.between(0, 3) === 0) {
      steps.push(random.pick(LEVELS) + random.pick(['', '', '_2']));
      persisted.push(data.rdd.persist(steps.at(-1)));
    }
  }
  const actions = ['collect', random.pick(mayRollBack ? ['collect', 'aggregate'] : Object.keys(ACTIONS))];
  if (random.between(0, 1)) actions.reverse();

  return {
    description: `${size} records, ${[...steps, ...actions].join(', ')}`,
    async run() {
      for (const action of actions) {
        await ACTIONS[action](data, { sc, out });
        assert.deepEqual(counters.map(([counter]) => counter.value), counters.map(([, expected]) => expected));
      }
      for (const rdd of persisted) await rdd.unpersist();
      factor.destroy();
    },
  };
}
