import { EventEmitter } from 'node:events';
import { describe, expect, it } from 'vitest';
import { start } from '../support/index.js';

const COUNT = 300;
const NUMBERS = Array.from({ length: COUNT }, (_, n) => n);

function* rows(count = COUNT) {
  const row = { n: -1 };
  for (let n = 0; n < count; n++) yield Object.assign(row, { n });
  row.n = -1;
}

async function* asyncRows() {
  for (const row of rows()) yield (await undefined, row);
}

const SOURCES = {
  mapPartitions: (one) => one.mapPartitions(() => rows()),
  'an async generator': (one) => one.mapPartitionsWithIndex(asyncRows),
  mapBatches: (one) => one.mapBatches(() => rows()),
  zipPartitions: (one) => one.zipPartitions(one, asyncRows),
  flatMap: (one) => one.flatMap(() => rows()),
  flatMapValues: (one) => one.keyBy((x) => x).flatMapValues(() => rows()).values(),
};

const numbersOf = (rdd) => rdd.map((row) => row.n).collect();
const USES = {
  map: numbersOf,
  collect: async (rdd) => (await rdd.collect()).map((row) => row.n),
  cache: (rdd) => numbersOf(rdd.cache()),
  toArray: (rdd) => numbersOf(rdd.mapPartitions((records) => records.toArray())),
  mapAsync: (rdd) => rdd.mapAsync(async (row) => (await undefined, row.n)).collect(),
  sortBy: (rdd) => numbersOf(rdd.sortBy((row) => row.n)),
  'a group': (rdd) => numbersOf(rdd.groupBy(() => 0).flatMap(([, all]) => all)),
  'a key': (rdd) => numbersOf(rdd.distinct(1)),
  takeOrdered: async (rdd) => (await rdd.takeOrdered(COUNT, (row) => row.n)).map((row) => row.n),
};

const onePartition = () => start({ backend: 'inline', executors: 1 }).sc.range(0, 1, 1, 1);

describe('an iterator that yields one object again and again', () => {
  it.each(Object.keys(SOURCES))('R2: gives each record as it was yielded, from %s', async (source) => {
    const one = onePartition();
    for (const [name, use] of Object.entries(USES)) expect(await use(SOURCES[source](one)), name).toEqual(NUMBERS);
  });

  it('R2: gives parallelize() each record as it was yielded', async () => {
    const { sc } = start({ backend: 'inline' });
    for (const count of [1, 2, COUNT]) expect(await numbersOf(sc.parallelize(rows(count)))).toEqual(NUMBERS.slice(0, count));
  });

  it('may keep the object inside a new one, reuse a buffer, start with a header, or be filtered', async () => {
    const one = onePartition();
    const nested = one.mapPartitions(function* () {
      yield { header: true };
      for (const row of rows(5)) yield [{ row }];
    });
    expect((await nested.collect()).slice(1)).toEqual([0, 1, 2, 3, 4].map((n) => [{ row: { n } }]));
    const buffers = one.mapPartitions(function* () {
      const buffer = Buffer.alloc(100_000);
      for (let n = 0; n < 5; n++) yield buffer.fill(n, 777, 778);
    });
    expect((await buffers.collect()).map((buffer) => buffer[777])).toEqual([0, 1, 2, 3, 4]);
    expect(await one.mapPartitions(() => rows()).filter(({ n }) => n % 200 === 7).collect()).toEqual([{ n: 7 }, { n: 207 }]);
    expect(await one.mapPartitions(() => rows(Infinity)).filter(({ n }) => n === 2).first()).toEqual({ n: 2 });
  });

  it('R2: is right through per-record steps when the reuse starts late, and is refused where a batch would be wrong', async () => {
    const late = onePartition().mapPartitions(function* () {
      for (let n = -50; n < 0; n++) yield { n };
      yield* rows();
    });
    expect((await numbersOf(late)).slice(50)).toEqual(NUMBERS);
    await expect(late.collect()).rejects.toThrow(/changed after it had been yielded.*the field 'n' was \d+ and is now.*new object/);
  });

  it('leaves alone objects that are shared but never changed, and those that a later step changes', async () => {
    const same = onePartition()
      .mapPartitions(function* () {
        const shared = { open() {} };
        for (let n = 0; n < 3000; n++) yield { n, shared };
      })
      .map((row) => Object.assign(row, { n: -row.n }))
      .mapPartitions(async (records) => [new Set((await records.toArray()).map(({ shared }) => shared)).size]);
    expect(await same.collect()).toEqual([1]);
  });

  it('refuses to copy for ever what records share and let grow', async () => {
    const growing = onePartition().mapPartitions(function* () {
      for (const seen = []; ; ) yield { length: seen.push(seen.length === 1020 ? Array.from({ length: 50_000 }, () => ({})) : 0), seen };
    });
    await expect(growing.mapAsync(({ length }) => length).count()).rejects.toThrow(/grown too large to copy/);
  });

  it('takes records that refer to themselves, and broadcasts too', async () => {
    const { sc } = start({ backend: 'inline', executors: 1 });
    const ringOf = (n) => {
      const node = { n };
      return Object.assign(node, { next: node });
    };
    const shared = sc.broadcast(ringOf(10));
    const rings = sc.range(0, 3, 1, 1).flatMap((n) => new Set([ringOf(n + shared.value.n)]));
    expect(await rings.collect()).toEqual([10, 11, 12].map(ringOf));
  });

  it('leaves alone a client that records point to, and what later steps do to the records of an array', async () => {
    const withClient = onePartition().mapPartitions(function* () {
      const client = Object.assign(new EventEmitter(), { calls: 0 });
      while (client.calls < 3000) yield { n: client.calls++, client };
    });
    const clients = withClient.mapPartitions(async (records) => [new Set((await records.toArray()).map(({ client }) => client)).size]);
    expect(await clients.collect()).toEqual([1]);

    const orders = onePartition().flatMap(() => NUMBERS.map((n) => ({ items: Array(n < 9 ? 1 : 30).fill(1), total: 0 })));
    const lines = orders.flatMap((order) => order.items.map((item) => ({ order, item })));
    const totalled = lines.map((line) => ((line.order.total += line.item), line));
    expect(await totalled.mapAsync(({ item }) => item).sum()).toBe(9 + 30 * (COUNT - 9));
  });
});
