import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { TaskContext } from 'stagelet';
import { expect, onTestFinished, test } from 'vitest';
import { start } from '../support/index.js';
import { until } from './processes.js';
import { natsServer, startCluster, workerOf } from './support.js';

const MB = 2 ** 20;
const digest = (bytes) => createHash('sha1').update(bytes).digest('hex');

async function twoWorkers(server, options) {
  const cluster = await startCluster(['a', 'b'], server);
  const context = start({ backend: cluster.url, ...options });
  await until('both executors', () => context.events.executorAdded.length === 2);
  return { cluster, ...context };
}

/** The bytes that the server has sent to the driver, by its own count. */
async function sentToDriver(cluster) {
  const [, port] = /http monitor on \S+:(\d+)/.exec(cluster.server.output);
  const { connections } = await (await fetch(`http://127.0.0.1:${port}/connz`)).json();
  return connections.find(({ name }) => name.startsWith('stagelet driver')).out_bytes;
}

/** A way to the server that holds everything up a little, and notes the most bytes that were on it at once. */
async function longLink({ port }) {
  const peak = { up: 0, down: 0 };
  const proxy = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    for (const [way, from, to] of [['up', client, server], ['down', server, client]]) {
      let held = 0;
      from.setNoDelay().on('error', () => {}).on('close', () => to.destroy());
      from.on('data', (bytes) => {
        peak[way] = Math.max(peak[way], (held += bytes.length));
        setTimeout(() => ((held -= bytes.length), to.write(bytes)), 60);
      });
    }
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void proxy.close());
  await once(proxy, 'listening');
  return { url: `nats://127.0.0.1:${proxy.address().port}`, peak };
}

natsServer.describe('data between workers', () => {
  test.each(['1MB', '64KB'])('broadcasts, records, shuffles and results far above a max_payload of %s arrive whole', async (limit) => {
    const { sc } = await twoWorkers({ config: `max_payload: ${limit}` });
    const [table, ...records] = [12, 3, 5, 0, 2].map((size) => randomBytes(size * MB + 1));
    const shared = sc.broadcast(table);
    expect(await sc.range(0, 4, 1, 4).map(() => digest(shared.value)).collect()).toEqual(Array(4).fill(digest(table)));
    const moved = await sc.parallelize(records, 4).flatMap((bytes) => [[0, bytes], [1, bytes]]).sortByKey({ partitions: 2 }).values().collect();
    expect(moved.map(digest)).toEqual([...records, ...records].map(digest));
  });

  test('a task goes to the worker that holds its block; shuffles and blocks go from worker to worker, past the driver', async () => {
    const { sc, events, cluster } = await twoWorkers({ config: 'http: "127.0.0.1:-1"' });
    const computed = sc.accumulator(0);
    const blocks = sc.range(0, 40, 1, 2).map((x) => (computed.add(1), Buffer.alloc(MB / 2, x))).cache();
    const places = () => blocks.mapPartitions(async (records) => [[TaskContext.get().executorId, (await records.toArray()).length]]).collect();
    const first = await places();
    expect(first.map(([executorId]) => workerOf(events, executorId)).sort()).toEqual(['a', 'b']);
    expect(await places()).toEqual(first);

    const firstBytes = Array.from({ length: 40 }, (_, x) => x);
    expect(await blocks.coalesce(1).map((bytes) => bytes.at(-1)).collect()).toEqual(firstBytes);
    expect(events.attemptEnd.at(-1).metrics.inputNetworkBytes).toBeGreaterThan(10 * MB);
    expect(await blocks.keyBy((bytes) => bytes[0]).sortByKey({ partitions: 2 }).map(([, bytes]) => bytes.at(-1)).collect()).toEqual(firstBytes);
    expect(computed.value).toBe(40);
    expect(await sentToDriver(cluster)).toBeLessThan(MB);
  });

  test('however many tasks read and are read from, only a few megabytes are on the link of a worker', async () => {
    const cluster = await startCluster();
    const { url, peak } = await longLink(cluster);
    await Promise.all([cluster.startWorker('far', { url }), cluster.startWorker('b'), cluster.startWorker('c')]);
    const { sc, events } = start({ backend: cluster.url, executors: 3, slots: 4 });
    await until('three executors', () => events.executorAdded.length === 3);
    const moved = sc.range(0, 720, 1, 12).map((x) => Buffer.alloc(MB / 16, x)).repartition(12);
    expect(await moved.map(({ length }) => length).sum()).toBe(45 * MB);
    expect(Math.min(peak.up, peak.down)).toBeGreaterThan(MB / 4);
    expect(Math.max(peak.up, peak.down)).toBeLessThan(3 * MB);
  });

  test('a replicated block outlives its worker', async () => {
    const { sc, cluster, events } = await twoWorkers();
    const rdd = sc.range(0, 4, 1, 2).map(() => randomBytes(3 * MB)).persist('MEMORY_AND_DISK_2');
    const digests = await rdd.map(digest).collect();
    await cluster.workers[0].kill('SIGTERM');
    await until('the loss', () => events.executorLost.length > 0);
    expect(await rdd.map(digest).collect()).toEqual(digests);
  });

  test.each([
    ['deleted', (path) => rmSync(path)],
    ['damaged', (path) => writeFileSync(path, Buffer.alloc(10_000, 1))],
  ])("another worker's %s map output is a fetch failure, and is made again", async (_, harm) => {
    const { sc, cluster, events } = await twoWorkers();
    const sums = sc.range(0, 100, 1, 2).map((x) => [x % 2, x]).reduceByKey((a, b) => a + b, 1);
    await sums.count();
    // The only reducer goes to the first executor while both are idle.
    const reader = workerOf(events, events.attemptEnd.at(-1).executorId);
    const { localDir } = cluster.workers.find(({ name }) => name !== reader);
    for (const file of readdirSync(localDir, { recursive: true })) if (/shuffle-/.test(file)) harm(join(localDir, file));
    expect((await sums.collect()).sort()).toEqual([[0, 2450], [1, 2500]]);
    const failed = events.attemptEnd.filter(({ outcome }) => outcome === 'fetchFailed');
    expect(failed.map(({ executorId }) => workerOf(events, executorId))).toEqual([reader]);
  });
});
