import { describe, expect, it } from 'vitest';
import { cachedOnly, cacheOf, clusterOf, gather, latch, nodeOf, recordsOf, settle, sourceOf, times } from '../support/rig/index.js';

const cache = cacheOf(1);
const ID = 'rdd_1_0';
const ownersOf = (requests) => requests.map(({ owner }) => owner);

/** A running attempt that asks for the block's lock when told to, and ends when told to. */
async function lockerOn(node) {
  const ended = latch();
  const handle = node.run(() => ended);
  await settle();
  const lock = (mode) => handle.task.lock(ID, () => node.store.entry(cache, 0).actor, mode);
  return Object.assign(handle, { id: handle.task.attemptId, lock, end: () => (ended.open(), handle.result) });
}

async function stored(lockers) {
  const node = nodeOf();
  const records = await node.put(cache, 6);
  return { node, records, lockers: await Promise.all(times(lockers, () => lockerOn(node))) };
}

/** The second executor is writing its copy of the first's block, and has paused before the first byte. */
async function receiving() {
  const [source, node] = clusterOf({ executors: 2 }).nodes;
  const level = cacheOf(1, 'DISK_ONLY');
  const records = await source.put(level, 6);
  const paused = latch();
  node.beforeWrite = async () => {
    node.beforeWrite = undefined;
    if ((await paused) === 'fail') throw new Error('The disk broke.');
  };
  const copied = node.blocks.peers.receive({ cache: level, partition: 0, source: source.id }).catch(() => false);
  await settle();
  return { node, level, records, finish: (how) => (paused.open(how), copied) };
}

describe('the block lock', () => {
  it('L1: a block has one BlockInfo, with its level and size, and reads and removals go through it', async () => {
    const { node, lockers: [writer] } = await stored(1);
    const { actor } = node.store.blocks.get(ID);
    expect(node.lockOf(ID)).toMatchObject({ level: 'MEMORY_ONLY', size: node.reports[0].memoryBytes });
    await writer.lock('write');
    const reader = node.read(cache, cachedOnly);
    await settle();
    const removal = node.store.removeCache('rdd_1');
    expect(actor.getSnapshot().context.queue.map(({ mode }) => mode)).toEqual(['read', 'remove']);
    await Promise.all([writer.end(), reader.result, removal]);
    expect(actor.getSnapshot().status).toBe('done');
  });

  it('L2: many readers or one writer, and each acquisition is released by itself', async () => {
    const { node, lockers: [a, b, writer] } = await stored(3);
    const reads = [await a.lock('read'), await a.lock('read'), await b.lock('read')];
    const write = writer.lock('write');
    for (const read of reads) {
      expect(node.lockOf(ID).writer).toBeNull();
      read.release();
    }
    expect((await write).access).toBe('write');
    expect(node.lockOf(ID)).toMatchObject({ readers: [], writer: { owner: writer.id } });
  });

  it('L3: reading an unknown block is a miss at once, and leaves no entry', async () => {
    const node = nodeOf();
    expect(await (await lockerOn(node)).lock('read')).toBe('missing');
    expect(await node.blocks.peers.serve({ blockId: ID, from: 0 })).toBeNull();
    node.expectAtRest();
  });

  it('L4: a reader waits for the write, and reads what was written', async () => {
    const { node, level, records, finish } = await receiving();
    const reader = node.read(level, cachedOnly);
    await settle();
    expect(reader.waitingFor()).toEqual(['lock']);
    await finish();
    expect(await reader.result).toEqual(records);
    expect(reader.metrics.inputDiskBytes).toBeGreaterThan(0);
  });

  it('L4: a reader gets a miss if the write fails', async () => {
    const { node, finish } = await receiving();
    const read = (await lockerOn(node)).lock('read');
    expect(await finish('fail')).toBe(false);
    expect(await read).toBe('missing');
    node.expectAtRest();
  });

  it('L5: a waiter whose block is removed gets a miss and holds nothing', async () => {
    const { node, lockers: [waiter] } = await stored(1);
    const [victim] = node.store.chooseVictims(node.heap, 1);
    const read = waiter.lock('read');
    await victim.evict();
    expect(await read).toBe('missing');
    expect(waiter.actor.getSnapshot().context.claims).toEqual([]);
  });

  it('L6: the first creator writes, the next competes again if it fails, and the last uses its block', async () => {
    const node = nodeOf();
    const [first, second, third] = await Promise.all(times(3, async () => ({ lock: (await lockerOn(node)).lock('create') })));
    expect((await first.lock).access).toBe('write');
    (await first.lock).release();
    expect((await second.lock).access).toBe('write');
    (await second.lock).downgrade(10);
    expect((await third.lock).access).toBe('read');
  });

  it('L7: a downgrade leaves no gap for a waiting writer or an eviction', async () => {
    const { node, lockers: [first, second] } = await stored(2);
    const lock = await first.lock('write');
    second.lock('write');
    lock.downgrade(10);
    expect(node.lockOf(ID)).toMatchObject({ writer: null, readers: [{ owner: first.id }], queue: [{ owner: second.id }] });
    expect(node.store.chooseVictims(node.heap, 1)).toEqual([]);
  });

  it('L8: without the write lock nothing is removed or downgraded, and a holder may not wait for it', async () => {
    const { node, lockers: [reader] } = await stored(1);
    const { actor } = node.store.blocks.get(ID);
    const { size } = node.lockOf(ID);
    const lock = node.store.systemLocks.tryLock(actor, 'test', 'read');
    lock.remove();
    lock.downgrade(1);
    expect([node.tiers(), node.lockOf(ID).size]).toEqual([{ [ID]: 'memory' }, size]);
    await reader.lock('read');
    expect(await reader.lock('remove')).toBe('ownLock');
  });

  it('L9: a request that does not wait is answered at once and never queues', async () => {
    const { node } = await stored(0);
    const tryLock = (mode) => node.store.systemLocks.tryLock(node.store.blocks.get(ID).actor, 'test', mode);
    const read = tryLock('read');
    expect([read.access, tryLock('write'), node.lockOf(ID).queue]).toEqual(['read', undefined, []]);
    read.release();
    expect([tryLock('write').access, tryLock('read'), node.lockOf(ID).queue]).toEqual(['write', undefined, []]);
  });

  it('L10: a new reader queues behind a waiting writer, and a present one re-enters', async () => {
    const { node, lockers: [present, writer, late] } = await stored(3);
    await present.lock('read');
    const write = writer.lock('write');
    const read = late.lock('read');
    expect((await present.lock('read')).access).toBe('read');
    expect(ownersOf(node.lockOf(ID).queue)).toEqual([writer.id, late.id]);
    await present.end();
    expect(late.waitingFor()).toEqual(['lock']);
    (await write).release();
    expect((await read).access).toBe('read');
  });

  it('L11 B18: behind a removal a new reader computes without storing, and the present one finishes', async () => {
    const { node, records } = await stored(0);
    const present = await node.hold(cache, cachedOnly);
    const removal = node.store.removeCache('rdd_1');
    const late = node.read(cache, sourceOf(recordsOf(2)));
    expect([await late.result, late.metrics.updatedBlocks]).toEqual([recordsOf(2), []]);
    expect(node.tiers()).toEqual({ [ID]: 'memory' });
    expect(await present.resume()).toEqual(records);
    await removal;
    expect(node.tiers()).toEqual({});
    node.expectAtRest();
  });

  it('L12: a repeated or late release, from any context, affects no other holder', async () => {
    const { node, lockers: [first, second] } = await stored(2);
    const lock = await first.lock('write');
    const next = second.lock('write');
    await node.run(async () => lock.release()).result;
    await next;
    lock.release();
    await first.end();
    lock.release();
    expect(node.lockOf(ID).writer.owner).toBe(second.id);
  });

  it('L13: an attempt that ends loses its locks and requests, and is refused more', async () => {
    const { node, lockers: [holder, waiter] } = await stored(2);
    await holder.lock('read');
    const withdrawn = expect(waiter.lock('write')).rejects.toThrow('ended');
    await waiter.end();
    await withdrawn;
    expect(node.lockOf(ID).queue).toEqual([]);
    await holder.end();
    await expect(holder.lock('read')).rejects.toThrow('ended');
    node.expectAtRest();
  });

  it.each([['exhausted', gather], ['closed', (batches) => batches.return()]])(
    'L14: a reader keeps its lock until its iterator is %s',
    async (_name, finish) => {
      const { node, lockers: [reader] } = await stored(1);
      const batches = node.open(reader.task, cache, cachedOnly);
      await batches.next();
      expect(ownersOf(node.lockOf(ID).readers)).toEqual([reader.id]);
      await finish(batches);
      node.expectAtRest();
    },
  );

  it('L14: serving a peer locks under an owner id of its own', async () => {
    const node = nodeOf();
    await node.put(cacheOf(1, 'DISK_ONLY'), 6);
    const paused = latch();
    node.beforeRead = () => paused;
    const served = times(2, () => node.blocks.peers.serve({ blockId: ID, from: 0 }));
    await settle();
    expect(new Set(ownersOf(node.lockOf(ID).readers)).size).toBe(2);
    paused.open();
    await Promise.all(served);
    node.expectAtRest();
  });
});
