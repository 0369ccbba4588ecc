import { describe, expect, it } from 'vitest';
import { cachedOnly, cacheOf, clusterOf, gather, latch, nodeOf, recordsOf, settle, sourceOf, times } from '../support/rig/index.js';

const cache = cacheOf(1);
const records = recordsOf(6);

/** Three attempts want one block, and each computation of it waits at its start for its own latch. */
async function crowd(node, wanted = records, then = () => {}) {
  const starts = times(3, latch);
  const source = sourceOf(wanted, async (run, batch) => batch === 0 && then(await starts[run], run));
  const attempts = [];
  while (attempts.length < 3) {
    attempts.push(node.read(cache, source));
    await settle();
  }
  const gate = () => node.blocks.gates.open.get('rdd_1_0').getSnapshot().context;
  const queue = () => [gate().loader, ...gate().waiters].map(({ owner }) => attempts.findIndex(({ task }) => task.attemptId === owner));
  return { starts, source, attempts, queue };
}

describe('the loading gate', () => {
  it('G2: a hit computes nothing and enters no gate', async () => {
    const node = nodeOf();
    const stored = await node.put(cache, 6);
    const reader = node.run((task) => {
      task.enterGate = () => expect.unreachable();
      return gather(node.open(task, cache, cachedOnly));
    });
    expect(await reader.result).toEqual(stored);
  });

  it('G3 G8: the first to miss loads, the rest wait and then read, and other blocks are unaffected', async () => {
    const node = nodeOf();
    const { starts, source, attempts, queue } = await crowd(node);
    expect(queue()).toEqual([0, 1, 2]);
    expect(await node.put(cache, 2, 1)).toHaveLength(2);
    starts[0].open();
    for (const { result } of attempts) expect(await result).toEqual(records);
    expect(source.runs).toBe(1);
    node.expectAtRest();
  });

  it('G4: an attempt that waits at the gate holds no lock on the block', async () => {
    const node = nodeOf();
    const { attempts } = await crowd(node);
    for (const { actor } of attempts.slice(1)) {
      expect(actor.getSnapshot().context.claims).toMatchObject([{ kind: 'gate', held: false }]);
    }
    expect(node.lockOf('rdd_1_0')).toBeUndefined();
  });

  it('G5: a loader that never waited reads the cache again, and leaves on a hit', async () => {
    const node = nodeOf();
    const missed = latch();
    const late = node.run((task) => {
      const enter = task.enterGate.bind(task);
      task.enterGate = async (...args) => (await missed, enter(...args));
      return gather(node.open(task, cache, cachedOnly));
    });
    await settle();
    const stored = await node.put(cache, 6);
    expect(node.blocks.gates.open.size).toBe(0);
    missed.open();
    expect(await late.result).toEqual(stored);
    node.expectAtRest();
  });

  it('G6: the loader stores at the level and returns the records, also after the block was lost', async () => {
    const node = nodeOf();
    const source = sourceOf(records);
    for (const runs of [1, 2]) {
      expect(await node.read(cacheOf(1, 'DISK_ONLY'), source).result).toEqual(records);
      expect([source.runs, node.tiers()]).toEqual([runs, { rdd_1_0: 'disk' }]);
      await node.store.removeCache('rdd_1');
    }
  });

  it.each([['stored', 6], ['not stored', 200]])('G7: the loader has left before its caller consumes: %s', async (_name, size) => {
    const node = nodeOf();
    const loader = await node.hold(cache, sourceOf(recordsOf(size)));
    expect([loader.ended, node.blocks.gates.open.size]).toEqual([false, 0]);
    expect(await loader.resume()).toHaveLength(size);
  });

  it('G7: the loader leaves on an error, even one that its attempt survives', async () => {
    const node = nodeOf();
    const broken = sourceOf(records, () => Promise.reject(new Error('broken')));
    const loader = node.run((task) => gather(node.open(task, cache, broken)).catch(() => node.blocks.gates.open.size));
    expect(await loader.result).toBe(0);
  });

  it('G8: when the block does not fit, the waiters load it one at a time', async () => {
    const node = nodeOf();
    const { starts, source, attempts, queue } = await crowd(node, recordsOf(200));
    starts[0].open();
    await attempts[0].result;
    expect([source.runs, queue()]).toEqual([2, [1, 2]]);
    for (const start of starts) start.open();
    for (const { result } of attempts) expect(await result).toEqual(recordsOf(200));
    node.expectAtRest();
  });

  it('G8: when the block is gone before the waiters read it, one of them loads it', async () => {
    const node = nodeOf();
    const [started, gone] = [latch(), latch()];
    const source = sourceOf(records, () => started);
    const loader = node.read(cache, source);
    await settle();
    const waiters = times(2, () => node.run((task) => {
      const enter = task.enterGate.bind(task);
      task.enterGate = (...args) => enter(...args).finally(() => gone);
      return gather(node.open(task, cache, source));
    }));
    await settle();
    started.open();
    await loader.result;
    await node.store.removeCache('rdd_1');
    gone.open();
    for (const { result } of waiters) expect(await result).toEqual(records);
    expect(source.runs).toBe(2);
  });

  it.each(['fails', 'is killed'])('G7 G9: a loader that %s hands over to the oldest waiter alone', async (how) => {
    const node = nodeOf();
    const { starts, source, attempts, queue } = await crowd(node, records, (_, run) => {
      if (run === 0 && how === 'fails') throw new Error('broken');
    });
    if (how === 'is killed') attempts[0].kill();
    starts[0].open();
    await expect(attempts[0].result).rejects.toThrow(/broken|killed/);
    expect([source.runs, queue()]).toEqual([2, [1, 2]]);
    starts[1].open();
    for (const { result } of attempts.slice(1)) expect(await result).toEqual(records);
    expect(source.runs).toBe(2);
    node.expectAtRest();
  });

  it('G10: a killed waiter disturbs nobody, and an empty gate leaves nothing', async () => {
    const node = nodeOf();
    const { starts, source, attempts, queue } = await crowd(node);
    attempts[1].kill();
    await expect(attempts[1].result).rejects.toThrow('killed');
    expect(queue()).toEqual([0, 2]);
    starts[0].open();
    expect([await attempts[0].result, await attempts[2].result, source.runs]).toEqual([records, records, 1]);
    node.expectAtRest();
  });

  it('G3: each executor has its own gate', async () => {
    const started = latch();
    const source = sourceOf(records, () => started);
    const loaders = clusterOf({ executors: 2 }).nodes.map((node) => node.read(cache, source));
    await settle();
    expect(source.runs).toBe(2);
    started.open();
    for (const { result } of loaders) expect(await result).toEqual(records);
  });
});
