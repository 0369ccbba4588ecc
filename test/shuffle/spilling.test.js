import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { estimateBatchSize, hashKey } from '../../src/codec/index.ts';
import { pairFlow, recordFlow, withStep } from '../../src/pipeline/flow.ts';
import { aggregate, group } from '../../src/shuffle/aggregate.ts';
import { GroupSizes } from '../../src/shuffle/huge-keys.ts';
import { sortByKey } from '../../src/shuffle/sort.ts';
import { SortedRuns } from '../../src/shuffle/sorted-runs.ts';
import { clusterOf, latch, nodeOf, settle, sizesIn, times } from '../support/rig/index.js';

const KEYS = { int: (n) => n, text: (n) => `key number ${n}`, short: (n) => `k${n}`, tuple: (n) => [n % 7, `k${n}`] };
const byKey = (pairs) => new Map(pairs.map(([key, value]) => [JSON.stringify(key), value]));

const datasets = fc
  .record({
    count: fc.integer({ min: 0, max: 1500 }),
    keys: fc.constantFrom(1, 5, 200, 100_000),
    hot: fc.boolean(),
    salt: fc.nat(),
    kind: fc.constantFrom(...Object.keys(KEYS)),
  })
  .map(({ count, keys, hot, salt, kind }) => times(count, (index) => [
    KEYS[kind](hot && index % 2 ? 0 : (hashKey(index + salt) >>> 0) % keys),
    `value ${index};`,
  ]));

const tunings = fc.record({
  kilobytes: fc.constantFrom(3, 12, 50, 1000),
  batchBytes: fc.constantFrom(1000, 20_000),
  maxBatchRecords: fc.constantFrom(16, 64),
  maxMergeWidth: fc.constantFrom(2, 3, 128),
});

async function* columnsIn(pairs) {
  for (let at = 0; at < pairs.length; at += 25) {
    const batch = pairs.slice(at, at + 25);
    yield { keys: batch.map(([key]) => key), values: batch.map(([, value]) => value) };
  }
}

async function pairsIn(batches) {
  const pairs = [];
  for await (const { keys, values } of batches) keys.forEach((key, index) => pairs.push([key, values[index]]));
  return pairs;
}

function grouped(...inputs) {
  const groups = new Map();
  inputs.forEach((pairs, side) => {
    for (const [key, value] of pairs) {
      const name = JSON.stringify(key);
      if (!groups.has(name)) groups.set(name, inputs.map(() => []));
      groups.get(name)[side].push(value);
    }
  });
  return groups;
}

const mapValues = (map, change) => new Map([...map].map(([key, value]) => [key, change(value)]));
const compare = (a, b) => (Array.isArray(a) ? compare(a[0], b[0]) || compare(a[1], b[1]) : (a > b) - (a < b));
const sorted = (pairs, sign) => pairs.toSorted(([a], [b]) => sign * compare(a, b));
/** Joining text is not commutative, so it shows the order in which spills are merged. */
const concat = (a, b) => a + b;
const combining = { kind: 'combine', fns: [(value) => value, concat], method: 'reduceByKey' };
const reduce = (task, columns) => aggregate(task, { flow: pairFlow(columns), filling: combining, merge: concat });
const stepped = (task, pairs) => withStep(task, pairFlow(columnsIn(pairs)), { kind: 'map', method: 'map', fn: (pair) => pair });

function expectKeyed(pairs, expected, { inAnyOrder = false } = {}) {
  const actual = byKey(pairs);
  expect(pairs.length).toBe(expected.size);
  if (!inAnyOrder) expect([...actual.keys()].join(), 'keys in order of first arrival').toBe([...expected.keys()].join());
  expect([...expected].find(([key, value]) => JSON.stringify(value) !== JSON.stringify(actual.get(key)))).toBeUndefined();
}

const JOBS = {
  async reduceByKey(task, pairs) {
    expectKeyed(await pairsIn(reduce(task, columnsIn(pairs))), mapValues(grouped(pairs), ([values]) => values.join('')));
  },
  // Any other nesting of the calls would give another number.
  async 'aggregateByKey with a function that is not associative'(task, pairs) {
    const add = (total, value) => (total * 31 + hashKey(value)) % 1009;
    const filling = { kind: 'combine', fns: [(value) => add(1, value), add], method: 'aggregateByKey' };
    const totals = await pairsIn(aggregate(task, { flow: stepped(task, pairs), filling, merge: () => NaN }));
    expectKeyed(totals, mapValues(grouped(pairs), ([values]) => values.reduce(add, 1)));
  },
  async groupByKey(task, pairs) {
    const flow = pairs.length % 3 ? pairFlow(columnsIn(pairs)) : stepped(task, pairs);
    expectKeyed(await pairsIn(group(task, [flow], 'groupByKey')), mapValues(grouped(pairs), ([values]) => values));
  },
  async join(task, pairs) {
    const sides = [pairs.filter((_, index) => index % 3), pairs.slice(pairs.length >> 1)];
    const flows = sides.map((side, at) => (pairs.length % 3 === at ? stepped(task, side) : pairFlow(columnsIn(side))));
    expectKeyed(await pairsIn(group(task, flows, 'join')), grouped(...sides));
  },
  async 'a join in pieces'(task, pairs) {
    const sides = [pairs.filter((_, index) => index % 3), pairs.filter((_, index) => index % 13 === 0)];
    if (pairs.length % 2) sides.reverse();
    const matches = (key, groups) => {
      const [left, right] = groups.map((values) => (values.length > 0 ? values : ['none']));
      return left.map((a) => right.map((b) => key + a + b).join('')).join('');
    };
    const pieces = await pairsIn(group(task, sides.map((side) => pairFlow(columnsIn(side))), 'join', 'product'));
    const actual = pieces.map(([key, groups]) => matches(JSON.stringify(key), groups)).join('');
    expect(actual === [...grouped(...sides)].map(([key, groups]) => matches(key, groups)).join('')).toBe(true);
  },
  async sortByKey(task, pairs) {
    const ascending = pairs.length % 2 === 0;
    const actual = await pairsIn(sortByKey(task, columnsIn(pairs), ascending));
    expect(JSON.stringify(actual)).toBe(JSON.stringify(sorted(pairs, ascending ? 1 : -1)));
  },
  async 'a sort that feeds a reduce that feeds a sort'(task, pairs) {
    const actual = await pairsIn(sortByKey(task, reduce(task, sortByKey(task, columnsIn(pairs), false)), true));
    const expected = [...grouped(pairs)].map(([key, [values]]) => [JSON.parse(key), values.join('')]);
    expect(JSON.stringify(actual)).toBe(JSON.stringify(sorted(expected, 1)));
  },
  'three buffers side by side': (task, pairs) =>
    Promise.all([JOBS.groupByKey, JOBS.sortByKey, JOBS.reduceByKey].map((job, at) => job(task, pairs.slice(at * 100)))),
};

describe('spilling', () => {
  it.each(Object.keys(JOBS))('M14, R1: %s gives the answer of plain arrays in any memory, and leaves nothing', async (name) => {
    const spilled = new Set();
    await fc.assert(fc.asyncProperty(tunings, fc.array(datasets, { minLength: 1, maxLength: 3 }), async (tuning, slots) => {
      const node = nodeOf({ ...tuning, minSpillBytes: 2000 });
      const attempts = slots.map((pairs) => node.run(async (task) => {
        await JOBS[name](task, pairs);
        expect(task.memory.executionBytes).toBe(0);
        if (slots.length === 1) expect(node.files()).toEqual([]);
      }));
      for (const { result, metrics } of attempts) {
        await result;
        if (metrics.spilledDiskBytes > 0) expect(metrics.spilledMemoryBytes).toBeGreaterThan(0);
        spilled.add(metrics.spilledDiskBytes > 0);
      }
      node.expectAtRest();
    }), { seed: 7, numRuns: 12 });
    expect(spilled.size).toBe(2);
  });

  const many = times(3000, (index) => [hashKey(index), `value ${index}`]);

  it.each(['reduceByKey', 'groupByKey', 'join', 'sortByKey'])('M14: %s spills again what is still too large', async (name) => {
    const spilledWith = async (tuning) => {
      const attempt = nodeOf({ maxBatchRecords: 16, ...tuning }).run((task) => JOBS[name](task, many));
      await attempt.result;
      return attempt.metrics;
    };
    const [once, again] = [await spilledWith({ kilobytes: 100 }), await spilledWith({ kilobytes: 5, maxMergeWidth: 4 })];
    expect(once.peakMemoryBytes).toBeLessThan(120_000);
    expect(again.spilledDiskBytes).toBeGreaterThan(1.5 * once.spilledDiskBytes);
  });

  it.each(['groupByKey', 'sortByKey'])('%s leaves nothing when the disk fails or the attempt is killed midway', async (name) => {
    for (const how of ['fails', 'killed']) {
      const node = nodeOf({ kilobytes: 50, maxBatchRecords: 64 });
      const attempt = node.run((task) => JOBS[name](task, many));
      node[how === 'fails' ? 'beforeRead' : 'beforeWrite'] = () => (how === 'fails' ? Promise.reject(new Error('fails')) : attempt.kill());
      await expect(attempt.result).rejects.toThrow(how);
      node.expectAtRest();
    }
  });

  it.each(['reduceByKey', 'join', 'sortByKey'])('%s loses nothing to a spill that another buffer forces at any moment', async (name) => {
    const node = nodeOf({ kilobytes: 1000 });
    for (let turns = 0; turns < 100; turns++) {
      await node.run(async (task) => {
        const job = JOBS[name](task, many.slice(0, 40));
        for (let turn = 0; turn < turns; turn++) await undefined;
        await Promise.all([job, task.memory.openAccount(() => 'cannot').resize(2e6)]);
      }).result;
    }
    node.expectAtRest();
  });
});

describe('large keys', () => {
  const large = 'x'.repeat(1 << 20);
  const sizesOf = (count, pairAt, method = 'cogroup') => () => {
    const sizes = new GroupSizes({ memoryBytes: 64 << 20 }, method);
    for (let batch = 0; batch < count; batch++) {
      const pairs = times(1000, (index) => pairAt(1000 * batch + index));
      const values = pairs.map(([, value]) => value);
      sizes.add({ keys: pairs.map(([key]) => key), values, bytes: estimateBatchSize(values) });
    }
  };

  it('finds a huge group that comes late and among many others, and gives cogroup a remedy of its own', () => {
    const text = large.slice(0, 500);
    const late = sizesOf(3000, (n) => [n > 1e6 && n % 4 === 0 ? ['hot', 1] : n, text]);
    expect(late).toThrow(/cogroup\(\) cannot hold the values of the key \[ 'hot', 1 \].*Use a join/);
  });

  it('does not take a few large values, or those of other keys, for a huge group', () => {
    expect(sizesOf(100, (n) => ['hot', n % 1000 === 77 ? large : 'x'])).not.toThrow();
    expect(sizesOf(20, (n) => (n % 2 ? ['hot', 1] : [n, large]))).not.toThrow();
  });

  it('takes as many numbers as fit, and counts little of a buffer, which is not on the heap', () => {
    const bytes = Buffer.alloc(100_000);
    expect(sizesOf(9000, (n) => ['hot', n])).not.toThrow();
    expect(sizesOf(3, () => ['hot', bytes.subarray()])).not.toThrow();
    expect(sizesOf(30, () => ['hot', { image: bytes.subarray() }])).toThrow("the key 'hot'");
  });

  it('refuses a total that outgrows the heap, by its key', async () => {
    const append = (list) => (list.push(large), list);
    const filling = { kind: 'combine', fns: [() => [], append], method: 'aggregateByKey' };
    const pairs = times(400, (index) => [index % 20 ? 'hot' : index, index]);
    const node = nodeOf({ maxBatchRecords: 16 });
    const { result } = node.run((task) => pairsIn(aggregate(task, { flow: pairFlow(columnsIn(pairs)), filling, merge: concat })));
    await expect(result).rejects.toThrow(/aggregateByKey\(\) cannot hold the total of the key 'hot'/);
    node.expectAtRest();
  });

  it('M14: a merge reads no large group before its turn', async () => {
    const node = nodeOf({ batchBytes: 1000 });
    await node.run(async (task) => {
      const runs = new SortedRuns(task, (a, b) => a - b);
      for (let run = 0; run < 5; run++) await runs.add([{ keys: [run, 10 + run], values: ['small', large] }]);
      let [reads, given] = [0, 0];
      node.beforeRead = () => void reads++;
      for await (const { keys } of runs.merged()) expect(reads).toBe((given += keys.length));
      expect(given).toBe(10);
      await runs.remove();
    }).result;
  });
});

describe('map output', () => {
  const shuffle = { shuffleId: 0, partitionCount: 3, method: 'test' };
  const bucketOf = (key) => (hashKey(key) >>> 0) % 3;
  const write = (node, mapId, flow, filling) =>
    node.run((task) => node.services.mapOutputs.write({ task, shuffle, mapId: mapId ?? task.attemptId, flow, bucketOf, filling }));

  async function readAll(cluster, status) {
    const [node] = cluster.nodes;
    cluster.mapOutputs.set(0, [status]);
    node.services.mapOutputs.seeEpoch(cluster.attempts);
    const buckets = times(3, (bucket) => node.run((task) => pairsIn(node.services.mapOutputs.read(task, 0, bucket))).result);
    return Promise.all(buckets);
  }

  it('M14: combining on the map side keeps each key in its bucket and in order, in any memory', async () => {
    await fc.assert(fc.asyncProperty(tunings, datasets, fc.boolean(), async (tuning, pairs, combines) => {
      const cluster = clusterOf(tuning);
      const writer = write(cluster.nodes[0], undefined, pairFlow(columnsIn(pairs)), combines ? combining : undefined);
      const status = await writer.result;
      const buckets = await readAll(cluster, status);
      expect(buckets.every((bucket, at) => bucket.every(([key]) => bucketOf(key) === at))).toBe(true);
      expect(writer.metrics.shuffleWriteRecords).toBe(buckets.flat().length);
      const joined = (some) => mapValues(grouped(some), ([values]) => values.join(''));
      expectKeyed([...joined(buckets.flat())].map(([key, text]) => [JSON.parse(key), text]), joined(pairs), { inAnyOrder: true });
      cluster.nodes[0].expectAtRest([status.path]);
    }), { seed: 7, numRuns: 20 });
  });

  it('M14: grouping spills from the start when its input is known to exceed the budget', async () => {
    const cluster = clusterOf({ kilobytes: 1000 });
    const [node] = cluster.nodes;
    const pairs = times(9000, (index) => [index % 900, `${index}`.padEnd(500)]);
    const status = await write(node, undefined, pairFlow(columnsIn(pairs))).result;
    cluster.mapOutputs.set(0, [status]);
    const reader = node.run((task) => pairsIn(group(task, [pairFlow(node.services.mapOutputs.read(task, 0, 1))], 'groupByKey')));
    expectKeyed(await reader.result, mapValues(grouped(pairs.filter(([key]) => bucketOf(key) === 1)), ([values]) => values));
    expect(reader.metrics.peakMemoryBytes).toBeLessThan(300_000);
    expect(reader.metrics.spilledMemoryBytes).toBeGreaterThan(sizesIn(status, 3)[1]);
    node.expectAtRest([status.path]);
  });

  it.each([['the attempt id', undefined], ['the partition id', '0']])(
    "SPARK-8029 A31 S5: when two attempts of a map task write at once under %s, readers see one's whole output",
    async (_name, mapId) => {
      const cluster = clusterOf({ kilobytes: 10_000 });
      const [node] = cluster.nodes;
      const outputs = ['first', 'second attempt'].map((tag) => times(3000, (key) => [key, tag.repeat(50)]));
      const halfway = times(2, latch);
      const writers = outputs.map((pairs, at) => write(node, mapId, recordFlow((async function* () {
        yield pairs.slice(0, 2500);
        await halfway[at];
        yield pairs.slice(2500);
      })())));
      const written = new Set();
      node.beforeWrite = (path) => void written.add(path);
      await settle();
      expect(written.size).toBe(2);
      const statuses = [];
      for (const at of [0, 1]) {
        halfway[at].open();
        statuses.push(await writers[at].result);
      }
      if (mapId) expect(statuses[1]).toEqual(statuses[0]);
      for (const at of [0, 1]) expectKeyed((await readAll(cluster, statuses[at])).flat(), byKey(outputs[mapId ? 0 : at]), { inAnyOrder: true });
      node.expectAtRest(statuses.map(({ path }) => path));
    },
  );
});
