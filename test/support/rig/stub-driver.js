// Real executors behind a stub of the driver. The test starts their attempts itself.
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { createActor } from 'xstate';
import { taskAttemptMachine } from '../../../machines/index.ts';
import { Attempt } from '../../../src/executor/attempt.ts';
import { Executor } from '../../../src/executor/executor.ts';
import { nodePorts } from '../../../src/ports/node.ts';
import { Rpc } from '../../../src/protocol/rpc.ts';
import { defaultTuning } from '../../../src/protocol/settings.ts';
import { manualClock, settle, watchedDisk } from './ports.js';

export const KB = 1024;
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** A promise that the test resolves with `open()`. */
export function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** Records that take about a kilobyte each, as objects or as bytes. */
export const recordsOf = (kilobytes, tag = 'r') => times(kilobytes, (index) => `${tag}${index}`.padEnd(1000, '.'));

export const cacheOf = (rddId, level = 'MEMORY_ONLY') => ({ cacheId: `rdd_${rddId}`, rddId, level });

export async function gather(batches) {
  const records = [];
  for await (const batch of batches) records.push(...batch);
  return records;
}

/** A computation that counts its runs and batches. `before(run, batch)` is awaited ahead of each batch. */
export function sourceOf(records, before) {
  const source = {
    runs: 0,
    batches: 0,
    async *compute() {
      const run = source.runs++;
      for (let at = 0; at < records.length; at += 2) {
        await before?.(run, at / 2);
        source.batches++;
        yield records.slice(at, at + 2);
      }
    },
  };
  return source;
}

function expectBalanced(pool) {
  const reserved = [...pool.reservations].reduce((sum, { bytes }) => sum + bytes, 0);
  expect(pool.storageBytes + pool.executionBytes).toBe(reserved);
  expect(reserved).toBeLessThanOrEqual(pool.budget);
}

class Node {
  /** Awaited before each write and each read of a file, with its path. They may throw or pause. */
  beforeWrite;
  beforeRead;
  /** Stands between this executor and a peer's request: `(method, request, answer) => reply`. */
  intercept = (_method, _request, answer) => answer();
  reports = [];
  warnings = [];
  #cluster;

  constructor(cluster, id, settings) {
    this.#cluster = cluster;
    this.id = id;
    this.folder = join(settings.scratchDir, id);
    const disk = watchedDisk({ before: (method, path) => (method === 'read' ? this.beforeRead : this.beforeWrite)?.(path) });
    this.openFiles = disk.openFiles;
    const chance = { ...nodePorts.chance, random: () => cluster.random() };
    const ports = { ...nodePorts, clock: manualClock().port, chance, disk: disk.port };
    this.rpc = new Rpc((message) => queueMicrotask(() => executor.receive([message])), {
      blockLocations: ({ cacheId, partition }) => cluster.holdersOf(`${cacheId}_${partition}`),
      peers: () => cluster.nodes.filter((node) => node !== this).map((node) => node.id),
      mapOutputs: ({ shuffleId }) => cluster.mapOutputs.get(shuffleId),
      askPeer: ({ executorId, method, request }) => {
        const peer = cluster.nodes.find((node) => node.id === executorId);
        cluster.requests.push({ from: id, to: executorId, method });
        return peer.intercept(method, request, () => peer.rpc.ask(method, request));
      },
    });
    const executor = new Executor({ executorId: id, settings }, ports, (messages) => {
      for (const message of messages) this.#hear(message);
    });
    this.services = executor.services;
    this.blocks = executor.services.blocks;
    this.store = this.blocks.store;
    this.heap = this.store.pools.heap;
    this.offHeap = this.store.pools.offHeap;
  }

  /** Starts an attempt. `result` is its body's value or error, once it has cleaned up. */
  run(body) {
    const attemptId = `attempt-${this.#cluster.attempts++}`;
    const actor = createActor(taskAttemptMachine, { input: { attemptId } }).start();
    const description = { attemptId, splits: new Map(), properties: {}, resources: {} };
    const handle = { actor, ended: false, kill: () => handle.ended || actor.send({ type: 'kill', reason: 'the test said so' }) };
    let value;
    handle.task = new Attempt(actor, description, this.services, async (task) => {
      value = await body(task);
      return { result: [] };
    });
    handle.metrics = handle.task.metrics;
    handle.result = new Promise((resolve, reject) => {
      actor.subscribe({
        complete() {
          handle.ended = true;
          const { value: outcome, context } = actor.getSnapshot();
          settle().then(() => (outcome === 'succeeded' ? resolve(value) : reject(context.errors[0] ?? new Error(outcome))));
        },
      });
    });
    handle.result.catch(() => {});
    handle.waitingFor = () => actor.getSnapshot().context.claims.filter(({ held }) => !held).map(({ kind }) => kind);
    actor.send({ type: 'launch' });
    return handle;
  }

  /** The batches of a persisted partition, for an attempt that is running. */
  open(task, cache, source, { partition = 0, ...options } = {}) {
    const compute = () => ({ batches: source.compute(), updates: () => [] });
    return this.blocks.getOrCompute({ task, cache, partition, mayStore: true, determinate: true, compute, replay() {}, ...options });
  }

  /** An attempt that reads a whole partition. */
  read(cache, source, options) {
    return this.run((task) => gather(this.open(task, cache, source, options)));
  }

  /** An attempt that reads one batch of a partition, and the rest only after `resume()`. */
  async hold(cache, source, options) {
    const resumed = latch();
    const handle = this.run(async (task) => {
      const batches = this.open(task, cache, source, options);
      const first = await batches.next();
      await resumed;
      return [...first.value, ...(await gather(batches))];
    });
    await settle();
    return Object.assign(handle, { resume: () => (resumed.open(), handle.result) });
  }

  /** Caches a partition of about this size, and gives its records. */
  put(cache, kilobytes, partition = 0) {
    return this.read(cache, sourceOf(recordsOf(kilobytes, `${cache.cacheId}_${partition}_`)), { partition }).result;
  }

  contentsOf = (blockId) => this.store.blocks.get(blockId)?.contents;
  lockOf = (blockId) => this.store.blocks.get(blockId)?.actor.getSnapshot().context;
  files = () => (existsSync(this.folder) ? readdirSync(this.folder) : []);

  /** Where each block is, such as `{ rdd_1_0: 'memory+disk' }`. */
  tiers() {
    const tiersOf = ({ contents }) => ['memory', 'disk'].filter((tier) => contents?.[tier]).join('+');
    return Object.fromEntries([...this.store.blocks].map(([blockId, block]) => [blockId, tiersOf(block)]));
  }

  /** No lock, gate, open file, stray file or reservation is left, other than what blocks and `kept` files hold. */
  expectAtRest(kept = []) {
    const blocks = [...this.store.blocks.values()];
    for (const { actor } of blocks) expect(actor.getSnapshot().value).toBe('free');
    expect([...this.blocks.gates.open.keys(), ...this.openFiles]).toEqual([]);
    const owned = [...kept, ...blocks.flatMap(({ contents }) => contents.disk?.path ?? [])];
    expect(this.files().map((name) => join(this.folder, name)).filter((path) => !owned.includes(path))).toEqual([]);
    const reserved = [...this.heap.reservations, ...this.offHeap.reservations].map(({ owner, bytes }) => [owner, bytes]);
    const inMemory = blocks.flatMap(({ blockId, contents: { memory } }) => (memory ? [[blockId, memory.bytes]] : []));
    expect(reserved.sort()).toEqual(inMemory.sort());
    this.expectBalanced();
  }

  expectBalanced() {
    expectBalanced(this.heap);
    expectBalanced(this.offHeap);
  }

  #hear(message) {
    if (message.type === 'blockUpdated') this.reports.push(message.status);
    else if (message.type === 'warning') this.warnings.push(message.message);
    else if (message.type === 'request' || message.type === 'reply') this.rpc.receive(message);
  }
}

/** Executors whose budgets are each `kilobytes`. Their files go when the test ends. */
export function clusterOf({ executors = 1, kilobytes = 100, ...tuning } = {}) {
  const scratchDir = mkdtempSync(join(tmpdir(), 'test-'));
  onTestFinished(() => rmSync(scratchDir, { recursive: true, force: true }));
  const memory = { memoryBytes: kilobytes * KB, heapFraction: 1, offHeapFraction: 1, unrollStartBytes: KB, minSpillBytes: 0 };
  const settings = { ...defaultTuning, ...memory, scratchDir, observeInDetail: false, ...tuning };
  const cluster = {
    attempts: 0,
    requests: [],
    mapOutputs: new Map(),
    random: () => 0,
    holdersOf: (blockId) =>
      cluster.nodes.filter(({ reports }) => reports.findLast((status) => status.blockId === blockId)?.stored).map(({ id }) => id),
  };
  cluster.nodes = times(executors, (index) => new Node(cluster, `e${index}`, settings));
  return cluster;
}

export const nodeOf = (options) => clusterOf(options).nodes[0];

/** A source for a partition that must come from the cache. */
export const cachedOnly = sourceOf([0], () => {
  throw new Error('The partition was computed.');
});
