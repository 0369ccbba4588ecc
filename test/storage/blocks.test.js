import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { decodeBatch } from '../../src/codec/index.ts';
import { STORAGE_LEVELS } from '../../src/protocol/storage-level.ts';
import { cachedOnly, cacheOf, clusterOf, gather, KB, latch, nodeOf, recordsOf, settle, sourceOf } from '../support/rig/index.js';

const ID = 'rdd_1_0';
const LEVELS = STORAGE_LEVELS.filter((level) => !level.endsWith('_2'));
const records = recordsOf(10);
const methodsOf = ({ metrics }) => ['Memory', 'Disk', 'Network'].filter((method) => metrics[`input${method}Bytes`] > 0);
const holdsObjects = (node) => Array.isArray(node.contentsOf(ID).memory.pieces[0]);

function flipLastByte(path) {
  const bytes = readFileSync(path);
  bytes[bytes.length - 1] ^= 1;
  writeFileSync(path, bytes);
}

const DAMAGE = { deleted: rmSync, 'cut short': (path) => truncateSync(path, 5000), changed: flipLastByte };

/** The block was stored, and then pushed out to disk by another that has since gone. */
async function evicted(node, level) {
  await node.read(cacheOf(1, level), sourceOf(records)).result;
  await node.put(cacheOf(2, level), 94);
  await node.store.removeCache('rdd_2');
  expect(node.tiers()).toEqual({ [ID]: 'disk' });
}

/** Every executor but the first holds the block. */
async function heldByPeers(peers, options) {
  const cluster = clusterOf({ executors: peers + 1, ...options });
  const started = latch();
  const loaders = cluster.nodes.slice(1).map((node) => node.read(cacheOf(1), sourceOf(records, () => started)));
  await settle();
  started.open();
  for (const { result } of loaders) await result;
  return cluster;
}

describe('reading a block', () => {
  it.each([
    ['MEMORY_ONLY', 'memoryBytes', true],
    ['MEMORY_ONLY_SER', 'memoryBytes', false],
    ['MEMORY_AND_DISK', 'memoryBytes', true],
    ['MEMORY_AND_DISK_SER', 'memoryBytes', false],
    ['OFF_HEAP', 'offHeapBytes', false],
    ['DISK_ONLY', 'diskBytes', undefined],
  ])('B1 B11: %s has its tier and form, and a read reports the size and method', async (level, tier, asObjects) => {
    const node = nodeOf();
    await node.put(cacheOf(1, level), 10);
    const [status] = node.reports;
    expect(status).toMatchObject({ level, memoryBytes: 0, offHeapBytes: 0, diskBytes: 0, [tier]: expect.any(Number) });
    expect(status[tier] / (10 * KB)).toBeCloseTo(1, 0);
    expect([node.heap.storageBytes, node.offHeap.storageBytes]).toEqual([status.memoryBytes, status.offHeapBytes]);
    if (asObjects !== undefined) expect(holdsObjects(node)).toBe(asObjects);
    const reader = node.read(cacheOf(1, level), cachedOnly);
    await reader.result;
    expect([methodsOf(reader), reader.metrics.inputBytes]).toEqual([[tier === 'diskBytes' ? 'Disk' : 'Memory'], status[tier]]);
  });

  it('B2 B11: a read stops at the first of memory, disk and a peer that has the block', async () => {
    const cluster = clusterOf({ executors: 2 });
    const [node, peer] = cluster.nodes;
    const cache = cacheOf(1, 'MEMORY_AND_DISK');
    await evicted(node, cache.level);
    await peer.blocks.peers.receive({ cache, partition: 0, source: node.id });
    await node.put(cacheOf(2), 94);
    await node.store.removeCache('rdd_2');
    const methods = async () => {
      const reader = node.read(cache, cachedOnly);
      expect(await reader.result).toEqual(records);
      return methodsOf(reader);
    };
    cluster.requests.length = 0;
    expect(await methods()).toEqual(['Disk']);
    node.beforeRead = () => expect.unreachable();
    expect([await methods(), cluster.requests]).toEqual([['Memory'], []]);
    await node.store.removeCache('rdd_1');
    expect(await methods()).toEqual(['Network']);
  });

  it.each(LEVELS)('B3 B10: %s gives the same records as values or bytes, here or from a peer', async (level) => {
    const [node, peer] = clusterOf({ executors: 2, blockChunkBytes: level.endsWith('SER') ? 3 * KB : 1e6 }).nodes;
    const mixed = [...records, new Date(5), { a: [1n] }, Buffer.from('x'), new Map([[1, 2]])];
    await node.read(cacheOf(1, level), sourceOf(mixed)).result;
    const frames = [];
    for (let chunk; !chunk?.last; frames.push(...chunk.frames)) chunk = await node.blocks.peers.serve({ blockId: ID, from: frames.length });
    expect(await gather(frames.map((frame) => decodeBatch(frame)))).toEqual(mixed);
    for (const reader of [node, peer]) expect(await reader.read(cacheOf(1, level), cachedOnly).result).toEqual(mixed);
    expect([peer.tiers(), peer.reports]).toEqual([{}, []]);
    peer.expectAtRest();
  });

  it.each([
    ['MEMORY_AND_DISK', 'values', true],
    ['MEMORY_AND_DISK', 'bytes', false],
    ['MEMORY_AND_DISK_SER', 'values', false],
    ['OFF_HEAP', 'values', false],
  ])('B4 B5: a disk hit on %s, read as %s, is promoted without a write', async (level, form, asObjects) => {
    const node = nodeOf();
    await evicted(node, level);
    node.beforeWrite = () => expect.unreachable();
    if (form === 'bytes') await node.blocks.peers.serve({ blockId: ID, from: 0 });
    else expect(await node.read(cacheOf(1, level), cachedOnly).result).toEqual(records);
    expect([node.tiers(), holdsObjects(node)]).toEqual([{ [ID]: 'memory+disk' }, asObjects]);
    expect(await node.read(cacheOf(1, level), cachedOnly).result).toEqual(records);
    node.expectAtRest();
  });

  it('B4: a disk-only block is never promoted', async () => {
    const node = nodeOf();
    await node.put(cacheOf(1, 'DISK_ONLY'), 10);
    await node.read(cacheOf(1, 'DISK_ONLY'), cachedOnly).result;
    await node.blocks.peers.serve({ blockId: ID, from: 0 });
    expect(node.tiers()).toEqual({ [ID]: 'disk' });
  });

  it('B5: without room the read is whole and nothing is promoted; with room, the grant comes before the copy', async () => {
    const node = nodeOf();
    const cache = cacheOf(1, 'MEMORY_AND_DISK_SER');
    await evicted(node, cache.level);
    const pin = await node.hold(cacheOf(2), sourceOf(recordsOf(90)));
    expect(await node.read(cache, cachedOnly).result).toEqual(records);
    expect(node.tiers()[ID]).toBe('disk');
    await pin.resume();
    await node.store.removeCache('rdd_2');
    const reservedAtReads = new Set();
    node.beforeRead = () => void reservedAtReads.add(node.heap.storageBytes);
    await node.read(cache, cachedOnly).result;
    expect([...reservedAtReads]).toEqual([node.contentsOf(ID).disk.bytes]);
  });

  it.each(Object.keys(DAMAGE).flatMap((how) => [[how, 'DISK_ONLY'], [how, 'MEMORY_AND_DISK']]))(
    'B6 B7: a file that was %s under %s is reported lost, and recomputed in the same attempt',
    async (how, level) => {
      const node = nodeOf({ kilobytes: level === 'DISK_ONLY' ? 1 : 100 });
      await evicted(node, level);
      DAMAGE[how](node.contentsOf(ID).disk.path);
      node.reports.length = 0;
      expect(await node.read(cacheOf(1, level), sourceOf(records), { determinate: false }).result).toEqual(records);
      expect(node.reports.map(({ stored }) => stored)).toEqual([false, true]);
      node.expectAtRest();
    },
  );

  it('B7: a damaged file is replaced by a replica, without computing', async () => {
    const cluster = clusterOf({ executors: 2 });
    const [node, peer] = cluster.nodes;
    const cache = cacheOf(1, 'DISK_ONLY_2');
    const stored = await node.put(cache, 10);
    flipLastByte(node.contentsOf(ID).disk.path);
    expect(await node.read(cache, cachedOnly).result).toEqual(stored);
    expect(cluster.holdersOf(ID)).toEqual([peer.id]);
  });

  it('B7: a file that goes bad in the middle of a read loses and repeats no record', async () => {
    const node = nodeOf();
    const source = sourceOf(records);
    await node.read(cacheOf(1, 'DISK_ONLY'), source).result;
    const reader = await node.hold(cacheOf(1, 'DISK_ONLY'), source);
    flipLastByte(node.contentsOf(ID).disk.path);
    expect([await reader.resume(), source.runs, node.tiers()]).toEqual([records, 2, {}]);
    node.expectAtRest();
  });

  it('B6: a file found missing while serving a peer is dropped too', async () => {
    const cluster = clusterOf({ executors: 2 });
    const [node, peer] = cluster.nodes;
    await node.put(cacheOf(1, 'DISK_ONLY'), 10);
    rmSync(node.contentsOf(ID).disk.path);
    expect(await peer.read(cacheOf(1, 'DISK_ONLY'), sourceOf(records)).result).toEqual(records);
    expect([node.tiers(), cluster.holdersOf(ID)]).toEqual([{}, [peer.id]]);
  });

  it('B8: locations are tried in a fresh order, past errors and empty replies', async () => {
    const cluster = await heldByPeers(3);
    const [node, failing, empty] = cluster.nodes;
    failing.intercept = () => Promise.reject(new Error('unreachable'));
    empty.intercept = () => null;
    for (const [ranks, tried] of [[[0.1, 0.2, 0.3], ['e1', 'e2', 'e3']], [[0.9, 0.1, 0.5], ['e2', 'e3']]]) {
      cluster.random = () => ranks.shift();
      cluster.requests.length = 0;
      expect(await node.read(cacheOf(1), cachedOnly).result).toEqual(records);
      expect(cluster.requests.map(({ to }) => to)).toEqual(tried);
    }
  });

  it('B8: a peer that fails midway is passed over, and nothing is repeated', async () => {
    const [node, failing] = (await heldByPeers(2, { blockChunkBytes: KB })).nodes;
    failing.intercept = (_, { from }, answer) => (from < 3 ? answer() : null);
    expect(await node.read(cacheOf(1), cachedOnly).result).toEqual(records);
    node.expectAtRest();
  });

  it('B9: when every location fails the read is a miss, and the attempt succeeds', async () => {
    const [node, ...peers] = (await heldByPeers(2)).nodes;
    for (const peer of peers) peer.intercept = () => Promise.reject(new Error('unreachable'));
    expect(await node.read(cacheOf(1), sourceOf(['computed'])).result).toEqual(['computed']);
  });

  it('B12: a hit counts its bytes at once and its records as they go, also after a gate, but not for its loader', async () => {
    const node = nodeOf();
    const started = latch();
    const loader = node.read(cacheOf(1), sourceOf(records, () => started));
    await settle();
    const waiter = await node.hold(cacheOf(1), cachedOnly);
    expect(waiter.waitingFor()).toEqual(['gate']);
    started.open();
    await loader.result;
    const bytes = node.lockOf(ID).size;
    expect(waiter.metrics).toMatchObject({ inputBytes: bytes, inputMemoryBytes: bytes, inputRecords: 2 });
    await waiter.resume();
    expect(waiter.metrics).toMatchObject({ inputBytes: bytes, inputRecords: 10 });
    expect(loader.metrics).toMatchObject({ inputBytes: 0, inputRecords: 0 });
  });
});

describe('writing a block', () => {
  it.each(LEVELS.flatMap((level) => [[level, 'throws'], [level, 'is killed']]))(
    'B13: an unfinished %s block is not seen, and leaves nothing when its write %s',
    async (level, how) => {
      const node = nodeOf();
      const paused = latch();
      const writer = node.read(cacheOf(1, level), sourceOf(records, async (_, batch) => {
        if (batch === 3 && (await paused) === 'throws') throw new Error('broken');
      }));
      await settle();
      expect(node.heap.storageBytes + node.offHeap.storageBytes + node.files().length).toBeGreaterThan(0);
      expect(await node.blocks.peers.serve({ blockId: ID, from: 0 })).toBeNull();
      if (how === 'is killed') writer.kill();
      paused.open(how);
      await expect(writer.result).rejects.toThrow(/broken|killed/);
      expect([node.tiers(), node.reports]).toEqual([{}, []]);
      node.expectAtRest();
    },
  );

  it('B13: a full disk fails the write with advice, and leaves nothing', async () => {
    const node = nodeOf();
    node.beforeWrite = () => Promise.reject(Object.assign(new Error('no space'), { code: 'ENOSPC' }));
    await expect(node.put(cacheOf(1, 'MEMORY_AND_DISK'), 200)).rejects.toThrow(/full.*localDir/s);
    node.expectAtRest();
  });

  it.each(['MEMORY_ONLY', 'DISK_ONLY'])('B14: a %s block that arrived meanwhile is kept', async (level) => {
    const [node, peer] = clusterOf({ executors: 2 }).nodes;
    const cache = cacheOf(1, level);
    const paused = latch();
    const late = node.read(cache, sourceOf(['late'], () => paused));
    await settle();
    const first = await peer.put(cache, 4);
    await node.blocks.peers.receive({ cache, partition: 0, source: peer.id });
    paused.open();
    await late.result;
    expect(await node.read(cache, cachedOnly).result).toEqual(first);
    expect(node.reports).toHaveLength(1);
    node.expectAtRest();
  });

  it('B15: updated blocks list what was evicted and stored, in order, for nested RDDs too', async () => {
    const node = nodeOf();
    await node.put(cacheOf(1, 'MEMORY_AND_DISK'), 70);
    const writer = node.run((task) =>
      gather(node.open(task, cacheOf(3), { compute: () => node.open(task, cacheOf(2), sourceOf(recordsOf(30))) })));
    await writer.result;
    expect(writer.metrics.updatedBlocks.map(({ blockId, memoryBytes, diskBytes }) => [blockId, memoryBytes > 0, diskBytes > 0]))
      .toEqual([[ID, false, true], ['rdd_2_0', true, false], ['rdd_3_0', true, false]]);
  });

  it('B17: a copy goes to one peer after the downgrade, and is not forwarded', async () => {
    const cluster = clusterOf({ executors: 3 });
    const [node, peer] = cluster.nodes;
    let lockAtCopy;
    peer.intercept = (_method, _request, answer) => ((lockAtCopy = node.lockOf(ID)), answer());
    const stored = await node.put(cacheOf(1, 'MEMORY_ONLY_2'), 10);
    expect(lockAtCopy).toMatchObject({ writer: null, readers: [{}] });
    expect(cluster.requests.filter(({ method }) => method === 'replicate')).toEqual([{ from: 'e0', to: 'e1', method: 'replicate' }]);
    expect([cluster.holdersOf(ID), node.warnings]).toEqual([['e0', 'e1'], []]);
    expect(await peer.read(cacheOf(1, 'MEMORY_ONLY_2'), cachedOnly).result).toEqual(stored);
  });

  it('B17: a peer that is writing the block answers without waiting', async () => {
    const [node, peer] = clusterOf({ executors: 2 }).nodes;
    const cache = cacheOf(1, 'MEMORY_ONLY_2');
    peer.store.systemLocks.tryLock(peer.store.entry(cache, 0).actor, 'test', 'create');
    expect(await node.put(cache, 4)).toHaveLength(4);
    expect(peer.lockOf(ID).queue).toEqual([]);
  });

  it.each([[1, ['e0', 'e2'], 0], [2, ['e0'], 1]])(
    'B17: a failed peer is replaced once, and too few copies is a warning (%i fail)',
    async (failing, holders, warnings) => {
      const cluster = clusterOf({ executors: 4 });
      const [node, ...peers] = cluster.nodes;
      for (const peer of peers.slice(0, failing)) peer.intercept = () => Promise.reject(new Error('unreachable'));
      expect(await node.put(cacheOf(1, 'DISK_ONLY_2'), 4)).toHaveLength(4);
      expect([cluster.holdersOf(ID), node.warnings.length]).toEqual([holders, warnings]);
    },
  );

  it('B18: removal empties memory and disk, and spares other RDDs', async () => {
    const node = nodeOf();
    await evicted(node, 'MEMORY_AND_DISK');
    await node.read(cacheOf(1, 'MEMORY_AND_DISK'), cachedOnly).result;
    await node.put(cacheOf(11), 2);
    await node.store.removeCache('rdd_1');
    expect([node.tiers(), node.files()]).toEqual([{ rdd_11_0: 'memory' }, []]);
    node.expectAtRest();
  });
});
