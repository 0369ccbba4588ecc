import * as fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { batchesOf, columnsOf, recordFlow, returnedFlow, withStep } from '../../src/pipeline/flow.ts';
import { sourceIn } from '../../src/pipeline/records.ts';
import { STORAGE_LEVELS } from '../../src/protocol/storage-level.ts';
import { cachedOnly, cacheOf, clusterOf, gather, KB, latch, nodeOf, recordsOf, settle, sourceOf, times } from '../support/rig/index.js';

const MB = 1024 * KB;

/** A running attempt that takes execution memory when told to. */
async function workerOn(node) {
  const ended = latch();
  const handle = node.run(() => ended);
  await settle();
  const spilled = [];
  return Object.assign(handle, {
    spilled,
    buffer: (name) => handle.task.memory.openAccount(async () => void spilled.push(name)),
    /** Asks with a buffer that cannot spill, and so keeps all that it is granted. */
    ask: (kilobytes) => handle.task.memory.openAccount(() => 'cannot').resize(kilobytes * KB),
    held: () => handle.task.memory.executionBytes / KB,
    end: () => (ended.open(), handle.result),
  });
}

describe('unrolling', () => {
  it('M2 M3: reserves 1 MiB, raises it to 1.5 times the size, and hands the block just its size', async () => {
    const node = nodeOf({ kilobytes: 10 * KB, unrollStartBytes: MB });
    const seen = [];
    const source = sourceOf(recordsOf(2000), (_, batch) => {
      const [reservation] = node.heap.reservations;
      if (reservation.bytes !== seen.at(-1)?.bytes) seen.push({ reservation, bytes: reservation.bytes, batch });
    });
    await node.read(cacheOf(1), source).result;
    const { size } = node.lockOf('rdd_1_0');
    expect(seen.map(({ bytes }) => Number((bytes / MB).toFixed(1)))).toEqual([1, 1.5, 2.3]);
    for (const { bytes, batch } of seen.slice(1)) expect(bytes / ((size * batch) / 1000)).toBeCloseTo(1.5, 2);
    expect([...node.heap.reservations]).toEqual([{ kind: 'block', owner: 'rdd_1_0', bytes: size }]);
    expect(node.contentsOf('rdd_1_0').memory.reservation).toBe(seen[0].reservation);
  });

  const large = 'x'.repeat(MB);
  const numbers = async function* () {
    yield times(20_000, (index) => index);
  };
  const mapped = (task, fn) => withStep(task, recordFlow(numbers()), { kind: 'map', method: 'map', fn });
  it.each([
    ['strings', (task) => batchesOf(task, mapped(task, (n) => (n < 15_000 ? 'x' : large)))],
    ['fields', (task) => batchesOf(task, mapped(task, (n) => ({ body: { text: n < 15_000 ? 'x' : large } })))],
    ['pairs', (task) => columnsOf(task, mapped(task, (n) => [n, n < 15_000 ? 'x' : large]), 'test')],
    ['what a generator yields', (task) => batchesOf(task, returnedFlow(sourceIn(times(20_000, (n) => (n < 15_000 ? 'x' : large)).values(), 'test')))],
  ])('M2: a batch ends within 16 records when small %s turn large', async (_name, batchesFor) => {
    await nodeOf().run(async (task) => {
      let seen = 0;
      for await (const batch of batchesFor(task)) {
        const from = Math.max(seen, 15_000);
        seen += (Array.isArray(batch) ? batch : batch.keys).length;
        expect(seen - from).toBeLessThanOrEqual(16);
      }
      expect(seen).toBe(20_000);
    }).result;
  });

  it.each(['MEMORY_AND_DISK', 'MEMORY_AND_DISK_SER', 'OFF_HEAP'])('M4: what outgrows %s goes to disk whole', async (level) => {
    const node = nodeOf();
    const source = sourceOf(recordsOf(300));
    for (const from of [source, cachedOnly]) expect(await node.read(cacheOf(1, level), from).result).toEqual(recordsOf(300));
    expect([source.batches, node.tiers(), node.lockOf('rdd_1_0').level]).toEqual([150, { rdd_1_0: 'disk' }, level]);
    node.expectAtRest();
  });

  it.each(['MEMORY_ONLY', 'MEMORY_ONLY_SER'])('M5: what outgrows %s is computed once, and reserved until consumed', async (level) => {
    const node = nodeOf();
    const reserved = [];
    const source = sourceOf(recordsOf(300), () => void reserved.push(node.heap.storageBytes));
    const reader = await node.hold(cacheOf(1, level), source);
    expect(node.heap.storageBytes).toBeGreaterThan(90 * KB);
    expect(await reader.resume()).toEqual(recordsOf(300));
    expect([source.batches, reserved.at(-1), node.tiers(), node.reports]).toEqual([150, 0, {}, []]);
  });

  it('M5: the reservation of records that are never consumed ends with the attempt', async () => {
    const node = nodeOf();
    await node.run((task) => node.open(task, cacheOf(1), sourceOf(recordsOf(300))).next()).result;
    node.expectAtRest();
  });
});

describe('eviction', () => {
  it('M6: takes the least recently used block of the same budget', async () => {
    const node = nodeOf();
    await node.put(cacheOf(9, 'OFF_HEAP'), 30);
    for (const rddId of [1, 2]) await node.put(cacheOf(rddId), 35);
    await node.read(cacheOf(1), cachedOnly).result;
    await node.put(cacheOf(3), 30);
    expect(node.tiers()).toEqual({ rdd_9_0: 'memory', rdd_1_0: 'memory', rdd_3_0: 'memory' });
  });

  it('M6: skips the blocks of the RDD being stored', async () => {
    const node = nodeOf();
    await node.put(cacheOf(1), 35);
    await node.put(cacheOf(2), 35);
    for (const partition of [1, 2]) expect(await node.put(cacheOf(1), 35, partition)).toHaveLength(35);
    expect(node.tiers()).toEqual({ rdd_1_0: 'memory', rdd_1_1: 'memory' });
  });

  it('SPARK-12757 L14 M6: a block that is being read is passed over, and its memory stays counted', async () => {
    const node = nodeOf();
    const records = await node.put(cacheOf(1), 35);
    const reader = await node.hold(cacheOf(1), cachedOnly);
    await node.put(cacheOf(2), 35);
    await node.put(cacheOf(3), 35);
    await node.put(cacheOf(4), 70);
    expect(Object.keys(node.tiers())).not.toContain('rdd_2_0');
    expect(Object.keys(node.tiers())).not.toContain('rdd_4_0');
    expect([...node.heap.reservations].map(({ owner }) => owner)).toContain('rdd_1_0');
    expect(await reader.resume()).toEqual(records);
    await node.put(cacheOf(4), 70);
    expect(node.tiers()).toEqual({ rdd_4_0: 'memory' });
  });

  it('M7: evicts nothing if that would not be enough, and refuses more than the budget at once', async () => {
    const node = nodeOf();
    await node.put(cacheOf(1), 20);
    await node.put(cacheOf(2), 40);
    const reservation = node.heap.open('unroll', 'test');
    const choose = vi.spyOn(node.store, 'chooseVictims');
    expect(await node.heap.growStorage(reservation, 101 * KB, { updatedBlocks: [] })).toBe(false);
    expect(choose).not.toHaveBeenCalled();
    expect(await node.heap.growStorage(reservation, 70 * KB, { sparedRddId: 2, updatedBlocks: [] })).toBe(false);
    expect([reservation.bytes, node.tiers()]).toEqual([0, { rdd_1_0: 'memory', rdd_2_0: 'memory' }]);
    node.heap.release(reservation);
    node.expectAtRest();
  });

  it('M8: a victim moves to disk if its level allows, or else is dropped, and the driver hears of both', async () => {
    const node = nodeOf();
    const kept = await node.put(cacheOf(1, 'MEMORY_AND_DISK'), 30);
    await node.put(cacheOf(2), 30);
    await node.put(cacheOf(3), 85);
    expect(node.reports.slice(2, 4)).toMatchObject([
      { blockId: 'rdd_1_0', stored: true, memoryBytes: 0, diskBytes: node.contentsOf('rdd_1_0').disk.bytes },
      { blockId: 'rdd_2_0', stored: false },
    ]);
    expect(await node.read(cacheOf(1, 'MEMORY_AND_DISK'), cachedOnly).result).toEqual(kept);
  });

  it("M9 M10: a victim is locked and counted until its write ends, and then its bytes are the evictor's", async () => {
    const node = nodeOf();
    await node.put(cacheOf(1, 'MEMORY_AND_DISK'), 60);
    const written = latch();
    node.beforeWrite = () => written;
    const [evictor, rival] = [node.heap.open('unroll', 'evictor'), await workerOn(node)];
    const grown = node.heap.growStorage(evictor, 100 * KB, { updatedBlocks: [] });
    await settle();
    await rival.ask(10);
    expect([node.heap.freeBytes, rival.held(), node.lockOf('rdd_1_0').writer.mode]).toEqual([0, 0, 'write']);
    expect(evictor.bytes).toBe(100 * KB - node.lockOf('rdd_1_0').size);
    written.open();
    expect([await grown, evictor.bytes]).toEqual([true, 100 * KB]);
  });

  it('SPARK-22083 M10: when one write throws, every victim is unlocked and the unwritten stay readable', async () => {
    const node = nodeOf();
    const caches = [1, 2, 3].map((rddId) => cacheOf(rddId, 'MEMORY_AND_DISK'));
    const stored = [];
    for (const cache of caches) stored.push(await node.put(cache, 25));
    const failing = latch();
    node.beforeWrite = (path) => path.includes('rdd_2') && failing.then(() => Promise.reject(new Error('The disk broke.')));
    const evictor = node.heap.open('unroll', 'evictor');
    const grown = node.heap.growStorage(evictor, 100 * KB, { updatedBlocks: [] });
    await settle();
    const readers = caches.slice(1).map((cache) => node.read(cache, cachedOnly));
    await settle();
    expect(readers.map((reader) => reader.waitingFor())).toEqual([['lock'], ['lock']]);
    failing.open();
    expect(await grown).toBe(false);
    expect(await Promise.all(readers.map(({ result }) => result))).toEqual(stored.slice(1));
    expect(node.tiers()).toEqual({ rdd_1_0: 'disk', rdd_2_0: 'memory', rdd_3_0: 'memory' });
    expect(node.warnings).toEqual([expect.stringContaining('The disk broke.')]);
    node.heap.release(evictor);
    node.expectAtRest();
  });

  it('M10: a block that cannot be written does not stand in the way of later evictions', async () => {
    const node = nodeOf();
    await node.read(cacheOf(1, 'MEMORY_AND_DISK'), sourceOf([() => {}, ...recordsOf(30)])).result;
    await node.put(cacheOf(2), 50);
    await node.put(cacheOf(3), 30);
    expect(node.tiers()).toEqual({ rdd_1_0: 'memory', rdd_3_0: 'memory' });
  });
});

describe('execution memory', () => {
  it('M11: storage borrows free memory, but evicts no execution', async () => {
    const node = nodeOf();
    await node.put(cacheOf(1), 85);
    expect(node.heap.storageBytes).toBeGreaterThan(85 * KB);
    await node.store.removeCache('rdd_1');
    const worker = await workerOn(node);
    await worker.buffer('a').resize(72 * KB);
    await node.put(cacheOf(2), 30);
    expect([node.tiers(), worker.held(), worker.spilled]).toEqual([{}, 90, []]);
  });

  it('M11: execution evicts until storage is down to half the budget', async () => {
    const node = nodeOf();
    for (const partition of times(12, Number)) await node.put(cacheOf(1), 7, partition);
    const worker = await workerOn(node);
    await worker.ask(100);
    await worker.ask(100);
    const blockBytes = node.lockOf('rdd_1_11').size;
    expect(node.heap.storageBytes).toBeLessThanOrEqual(50 * KB);
    expect(node.heap.storageBytes).toBeGreaterThan(50 * KB - blockBytes);
    expect(worker.held()).toBeGreaterThanOrEqual(50);
  });

  it('M12: each of N attempts gets at most 1/N, in part and without waiting once it has 1/2N', async () => {
    const node = nodeOf({ kilobytes: 120 });
    const [a, b, c] = await Promise.all(times(3, () => workerOn(node)));
    await a.ask(28);
    await b.ask(200);
    await c.ask(200);
    expect([a.held(), b.held(), c.held()]).toEqual([35, 60, 25]);
  });

  it.each([
    ['is freed', (_hog, buffer) => buffer.close()],
    ['comes from an attempt that ends', (hog) => hog.end()],
    ['is spilled by one that is over its share', (_hog, buffer) => buffer.resize(101 * KB)],
  ])('M12 M13: an attempt below 1/2N waits until memory %s', async (_name, free) => {
    const node = nodeOf();
    const [hog, waiter] = await Promise.all(times(2, () => workerOn(node)));
    const buffer = hog.buffer('a');
    await buffer.resize(80 * KB);
    const asked = waiter.ask(32);
    await settle();
    expect([waiter.waitingFor(), waiter.held()]).toEqual([['memory'], 0]);
    await free(hog, buffer);
    await asked;
    expect(waiter.held()).toBe(40);
  });

  it('M13: a waiter is let go when N rises, and a killed one no longer counts', async () => {
    const node = nodeOf();
    const [hog, waiter, third] = await Promise.all(times(3, () => workerOn(node)));
    await hog.ask(64);
    const asked = waiter.ask(40);
    await settle();
    expect([waiter.waitingFor(), waiter.held()]).toEqual([['memory'], 20]);
    const refused = expect(third.ask(40)).rejects.toThrow('killed');
    await asked;
    third.kill();
    await refused;
    await hog.end();
    await waiter.ask(200);
    expect(waiter.held()).toBe(100);
  });

  it('M14: other buffers spill first, then the one that asked, and the metrics show it', async () => {
    const worker = await workerOn(nodeOf());
    const [other, asking] = [worker.buffer('other'), worker.buffer('asking')];
    await other.resize(40 * KB);
    await asking.resize(70 * KB);
    expect(worker.spilled).toEqual(['other']);
    await other.resize(20 * KB);
    await asking.resize(110 * KB);
    expect([worker.spilled, worker.held()]).toEqual([['other', 'other', 'asking'], 0]);
    expect(worker.metrics).toMatchObject({ spilledMemoryBytes: 170 * KB, peakMemoryBytes: 130 * KB });
  });

  const WAITS = {
    gate(node, task, ended) {
      node.read(cacheOf(1, 'DISK_ONLY'), sourceOf([1], () => ended));
      return settle().then(() => gather(node.open(task, cacheOf(1, 'DISK_ONLY'), cachedOnly)));
    },
    async lock(node, task, ended) {
      await node.put(cacheOf(1, 'DISK_ONLY'), 1);
      ended.then(node.store.systemLocks.tryLock(node.store.blocks.get('rdd_1_0').actor, 'test', 'write').release);
      return gather(node.open(task, cacheOf(1, 'DISK_ONLY'), cachedOnly));
    },
    barrier: (_node, task, ended) => task.wait('barrier', 'barrier()', ended),
  };
  it.each(Object.keys(WAITS).flatMap((kind) => [[kind, 'before'], [kind, 'after']]))(
    'M15: an attempt at a %s spills for one that asked for memory %s it got there',
    async (kind, when) => {
      const node = nodeOf();
      const [holder, needy] = await Promise.all(times(2, () => workerOn(node)));
      await holder.buffer('a').resize(72 * KB);
      const ended = latch();
      let asked = when === 'before' && needy.ask(32);
      await settle();
      const waited = WAITS[kind](node, holder.task, ended);
      await settle();
      await settle();
      await settle();
      expect([holder.waitingFor(), holder.spilled]).toEqual([[kind], asked ? ['a'] : []]);
      asked ||= needy.ask(32);
      await asked;
      expect([holder.spilled, needy.held()]).toEqual([['a'], 40]);
      ended.open();
      await waited;
    },
  );
});

it('M1: through any mix of reads, kills, removals and buffers, the books balance and every read is right', async () => {
  const step = fc.record({
    kind: fc.constantFrom('read', 'read', 'read', 'buffer', 'kill', 'remove', 'settle'),
    rddId: fc.nat(3),
    partition: fc.nat(1),
    executor: fc.nat(1),
    turns: fc.nat(40),
  });
  const blocks = fc.array(fc.tuple(fc.constantFrom(...STORAGE_LEVELS), fc.integer({ min: 0, max: 50 })), { minLength: 4, maxLength: 4 });
  await fc.assert(fc.asyncProperty(blocks, fc.array(step, { minLength: 10, maxLength: 30 }), async (rdds, steps) => {
    const { nodes } = clusterOf({ executors: 2, kilobytes: 40, blockChunkBytes: 8 * KB });
    for (const node of nodes) node.beforeWrite = node.beforeRead = () => node.expectBalanced();
    const attempts = [];
    for (const { kind, rddId, partition, executor, turns } of steps) {
      const [node, [level, size]] = [nodes[executor], rdds[rddId]];
      const records = recordsOf(size, `${rddId}_${partition}_`);
      if (kind === 'read' || kind === 'buffer') {
        attempts.push(node.run(async (task) => {
          if (kind === 'buffer') await task.memory.openAccount(async () => {}).resize(turns * KB);
          expect(await gather(node.open(task, cacheOf(rddId, level), sourceOf(records), { partition }))).toEqual(records);
        }));
      } else if (kind === 'kill') attempts.at(-1 - rddId)?.kill();
      else if (kind === 'remove') node.store.removeCache(`rdd_${rddId}`);
      else await settle();
      for (let turn = 0; turn < 3 * turns; turn++) await undefined;
      node.expectBalanced();
    }
    for (const { result } of attempts) await result.catch((error) => expect(error.message).toContain('killed'));
    await settle();
    for (const node of nodes) node.expectAtRest();
  }), { seed: 1, numRuns: 30 });
});
