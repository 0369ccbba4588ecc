import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { BarrierTaskContext, perExecutor, TaskContext } from 'stagelet';
import { expect, onTestFinished, test } from 'vitest';
import { folder, launch, project, rejection, start } from '../support/index.js';
import { until } from './processes.js';
import { isRunning, natsServer, signalled, signals, startCluster, warnings, workerOf } from './support.js';

const on = (cluster, options) => start({ backend: cluster.url, executors: undefined, ...options });
const touch = (path, name) => writeFileSync(join(path, name), '');
const add = (a, b) => a + b;

/** A shuffle whose reducers say that they have begun, and then wait for the signal `go`. Its answer is 4950. */
function heldJob(sc, { path }, reducers = 2) {
  return sc
    .range(0, 100, 1, 4)
    .map((x) => [x % 10, x])
    .reduceByKey(add, reducers)
    .mapPartitions(async (records) => {
      touch(path, `began-${TaskContext.get().attemptId}`);
      await signalled(path, 'go');
      return records;
    })
    .values()
    .sum();
}

/** Waits until there are this many executors, so that the next job uses them all. */
async function assembled({ sc, events }, count) {
  await sc.range(0, 1).count();
  await until(`${count} executors`, () => events.executorAdded.length >= count);
}

natsServer.describe('workers that come and go', () => {
  test('a job says that it waits for a worker, and runs when one comes', async () => {
    const cluster = await startCluster();
    const said = warnings();
    const { sc } = on(cluster);
    const sum = sc.range(0, 10).sum();
    await until('a warning', () => said.length > 0);
    expect(said[0]).toContain(`waiting for a worker, and will fail after the 'workerWait' of 60000 ms`);
    expect(said[0]).toContain(`npx stagelet worker ${cluster.url}`);
    await cluster.startWorker('late');
    expect(await sum).toBe(45);
  });

  test('with no worker, or no server, a job fails after workerWait and the context stays usable', async () => {
    const cluster = await startCluster();
    await cluster.server.kill();
    const { sc } = on(cluster, { workerWait: 1000 });
    const count = () => sc.range(0, 10).count();
    expect((await rejection(count())).message).toMatch(/waited the 'workerWait' of 1000 ms for a worker\. The NATS server at .* cannot be reached/);
    expect(await sc.runJob(sc.range(0, 3, 1, 1), (_, records) => records.toArray(), { local: true })).toEqual([[0, 1, 2]]);
    const early = cluster.launchWorker('early');
    await early.said(/Waiting, because the NATS server .* cannot be reached/);
    await cluster.startServer();
    expect(await until('a job to run', () => count().catch(() => 0))).toBe(10);
    await early.kill('SIGTERM');
    expect((await rejection(count())).message).toMatch(/for a worker\. Run 'npx stagelet worker/);
  });

  test('a worker that joins during a job takes some of it, and default partitions follow the size of the cluster', async () => {
    const cluster = await startCluster(['a']);
    const { sc, events } = on(cluster);
    expect(await sc.parallelize([1, 2, 3]).getNumPartitions()).toBe(1);
    const signal = signals();
    const sum = heldJob(sc, signal, 3);
    await until('a reducer', () => signal.names('began').length === 1);
    await cluster.startWorker('b', { flags: ['--executors', '2'] });
    await until('three reducers', () => signal.names('began').length === 3);
    touch(signal.path, 'go');
    expect(await sum).toBe(4950);
    expect(events.executorAdded.map(({ worker }) => worker)).toEqual(['a', 'b', 'b']);
    expect(await sc.parallelize([1, 2, 3, 4, 5, 6]).glom().collect()).toEqual([[1, 2], [3, 4], [5, 6]]);
    expect(await sc.range(0, 6).getNumPartitions()).toBe(3);
  });

  test('a barrier stage waits for enough workers', async () => {
    const cluster = await startCluster(['a']);
    const said = warnings();
    const { sc } = on(cluster);
    const gathered = sc.range(0, 2, 1, 2).barrier().mapPartitions(async () => [await BarrierTaskContext.get().allGather(1)]).collect();
    await until('a warning', () => said.length > 0);
    expect(said[0]).toContain('enough workers to run the 2 tasks of a barrier stage');
    await cluster.startWorker('b');
    expect(await gathered).toEqual([[1, 1], [1, 1]]);
  });

  test('a killed worker is noticed within 10 s, no task is charged, and it leaves nothing behind', async () => {
    const cluster = await startCluster(['a', 'b']);
    const context = on(cluster, { maxFailures: 1 });
    await assembled(context, 2);
    const { sc, events } = context;
    const signal = signals();
    const sum = heldJob(sc, signal);
    await until('both reducers', () => signal.names('began').length === 2);
    const [victim] = cluster.workers;
    await victim.kill();
    touch(signal.path, 'go');
    expect(await sum).toBe(4950);
    expect(events.executorLost).toMatchObject([{ worker: 'a', reason: "was lost with worker 'a': the worker was not heard for 8000 ms" }]);
    expect(events.attemptEnd.filter(({ charged }) => charged)).toEqual([]);
    expect(isRunning(events.executorLost[0].pid)).toBe(false);
    expect(readdirSync(victim.localDir)).toEqual([]);
  });

  test('neither a busy task nor a busy driver looks dead', async () => {
    const cluster = await startCluster(['a']);
    const { sc, events } = on(cluster, { workerTimeout: 2000 });
    const { path, names } = signals();
    const spin = (ms) => {
      for (const end = Date.now() + ms; Date.now() < end; );
      return ms;
    };
    const spun = sc.parallelize([3000], 1).map((ms) => (touch(path, 'began'), spin(ms))).collect();
    await until('the task', () => names('began').length > 0);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
    expect(await spun).toEqual([3000]);
    expect(events.executorLost).toEqual([]);
  });

  test('S21: an executor that was written off cannot commit when its worker comes back', async () => {
    const cluster = await startCluster(['a']);
    const { sc, events } = on(cluster, { workerTimeout: 2000 });
    const { path, names } = signals();
    const output = join(folder(), 'out');
    const saved = sc
      .range(0, 1, 1, 1)
      .mapAsync(async () => {
        const { attemptNumber } = TaskContext.get();
        touch(path, `began-${attemptNumber}`);
        await signalled(path, `go-${attemptNumber}`);
        touch(path, `ended-${attemptNumber}`);
        return `attempt ${attemptNumber}`;
      })
      .saveAsTextFile(output);
    await until('the first attempt', () => names('began-0').length > 0);
    // The executor runs on, while its worker passes on nothing.
    const [frozen] = cluster.workers;
    frozen.child.kill('SIGSTOP');
    await cluster.startWorker('b');
    await until('the second attempt', () => names('began-1').length > 0);
    touch(path, 'go-0');
    await until('the first attempt to finish', () => names('ended-0').length > 0);
    frozen.child.kill('SIGCONT');
    await until('the worker to join again', () => events.executorAdded.length === 3);
    touch(path, 'go-1');
    await saved;
    expect(events.executorAdded.map(({ worker }) => worker)).toEqual(['a', 'b', 'a']);
    expect(isRunning(events.executorLost[0].pid)).toBe(false);
    expect(readdirSync(output)).toEqual(['_SUCCESS', 'part-00000']);
    expect(readFileSync(join(output, 'part-00000'), 'utf8')).toBe('attempt 1\n');
  });

  test('on SIGTERM a worker finishes its attempts, takes no more, serves its map output to the end, and exits', async () => {
    const cluster = await startCluster(['a', 'b']);
    const context = on(cluster);
    await assembled(context, 2);
    const { sc, events } = context;
    const signal = signals();
    const { path } = signal;
    const lasting = perExecutor(() => process.pid, (pid) => touch(path, `disposed-${pid}`));
    await sc.range(0, 2, 1, 2).forEach(() => lasting.get());
    const sum = heldJob(sc, signal, 6);
    await until('two reducers', () => signal.names('began').length === 2);
    const [leaver] = cluster.workers;
    leaver.child.kill('SIGTERM');
    await leaver.said(/Draining/);
    // A job that runs on `b` alone shows that the driver has heard.
    await until('the driver to hear', async () => (await sc.range(0, 1).getNumPartitions()) === 1);
    const before = events.attemptStart.length;
    touch(path, 'go');
    expect(await sum).toBe(4950);
    expect(await leaver.ended).toBe(0);
    await until('the loss', () => events.executorLost.length > 0);
    expect(events.attemptStart.slice(before).map(({ executorId }) => workerOf(events, executorId))).toEqual(['b', 'b', 'b', 'b']);
    expect(new Set(events.attemptEnd.map(({ outcome }) => outcome))).toEqual(new Set(['succeeded']));
    expect(events.executorLost).toMatchObject([{ reason: "left with worker 'a', which was shut down" }]);
    expect(signal.names('disposed')).toEqual([`disposed-${events.executorLost[0].pid}`]);
    expect(readdirSync(leaver.localDir)).toEqual([]);
  });

  test('A24: the time for which a kill is held up on its way does not count towards killGrace', async () => {
    const cluster = await startCluster(['a']);
    const { sc, events } = on(cluster, { killGrace: 500 });
    const { path, names } = signals();
    const job = sc.range(0, 1, 1, 1).mapAsync(() => {
      writeFileSync(join(path, 'began'), '');
      return sleep(60_000, 0, { signal: TaskContext.get().signal });
    });
    const cancelled = rejection(job.count());
    await until('the task', () => names('began').length > 0);
    cluster.server.child.kill('SIGSTOP');
    sc.cancelAllJobs();
    await sleep(1500);
    cluster.server.child.kill('SIGCONT');
    await cancelled;
    await until('its end', () => events.attemptEnd.length > 0);
    expect(await sc.range(0, 4).sum()).toBe(6);
    expect([events.attemptEnd[0].outcome, events.executorLost]).toEqual(['killed', []]);
  });

  test('A24: an executor that ignores a kill is replaced', async () => {
    const { sc, events } = on(await startCluster(['a']), { killGrace: 100, taskTimeout: 200, maxFailures: 1 });
    const endless = sc.range(0, 1, 1, 1).forEach(() => {
      for (;;);
    });
    expect((await rejection(endless)).message).toContain('timed out');
    expect(events.executorLost[0].reason).toContain('did not stop when killed');
  });

  test('a drain ends after --drain-timeout, and the task runs elsewhere', async () => {
    const cluster = await startCluster(['a'], {}, { flags: ['--drain-timeout', '200'] });
    const { sc, events } = on(cluster, { maxFailures: 1 });
    const signal = signals();
    const sum = heldJob(sc, signal, 1);
    await until('the reducer', () => signal.names('began').length === 1);
    expect(await cluster.workers[0].kill('SIGTERM')).toBe(0);
    touch(signal.path, 'go');
    await cluster.startWorker('b');
    expect(await sum).toBe(4950);
    expect(events.executorLost).toMatchObject([{ reason: "was lost with worker 'a': the worker was shut down" }]);
  });

  test('an executor that crashes is replaced, and the error names its worker', async () => {
    const { sc } = on(await startCluster(['a']), { maxFailures: 2 });
    const { message } = await rejection(sc.range(0, 1).forEach(() => process.exit(3)));
    expect(message).toMatch(/on worker 'a' exited with code 3/);
    expect(await sc.range(0, 4).sum()).toBe(6);
  });

  test('applications get executors of their own, up to --applications', async () => {
    const cluster = await startCluster(['a'], {}, { flags: ['--applications', '2', '--memory', String(300 * 2 ** 20)] });
    const [first, second] = [on(cluster), on(cluster, { memory: '100MB' })];
    const run = ({ sc }, value) =>
      sc.parallelize([[1, value], [1, value]], 2).cache().reduceByKey(add).values()
        .map((sum) => [sum, process.pid, TaskContext.get().executorMetrics.heap.budgetBytes / 2 ** 20]).first();
    const [one, two] = await Promise.all([run(first, 'a'), run(second, 'b')]);
    expect([one, two]).toEqual([['aa', first.events.executorAdded[0].pid, 180], ['bb', second.events.executorAdded[0].pid, 60]]);
    expect(one[1]).not.toBe(two[1]);

    const said = warnings();
    const third = run(on(cluster), 'c');
    await until('a warning', () => said.length > 0);
    expect(said[0]).toContain("Worker 'a' is at its limit of --applications 2");
    await first.sc.stop();
    expect((await third)[0]).toBe('cc');
  });

  test.each([
    ['is killed', 'await sc.range(0, 1).forEach(() => { console.log("busy"); for (;;); });', /has left: the driver was not heard for 2000 ms/],
    ['forgets stop()', '', /has left: the application has ended/],
  ])('when a driver %s, its executors and files are dropped', async (_, ending, farewell) => {
    const cluster = await startCluster(['a']);
    const [worker] = cluster.workers;
    const cwd = project({
      'main.mjs': `import { createContext } from 'stagelet';
        const sc = createContext({ workerTimeout: 2000 }).on('executorAdded', ({ pid }) => console.log(pid));
        globalThis.kept = sc.range(0, 100).persist('DISK_ONLY').repartition(2);
        await kept.count();
        ${ending}`,
    });
    const driver = launch(process.execPath, ['main.mjs'], { cwd, env: { ...process.env, STAGELET_BACKEND: cluster.url } });
    if (ending) {
      await worker.said(/busy/);
      driver.child.kill('SIGKILL');
    }
    const { stdout, code } = await driver.ended;
    expect(code).toBe(ending ? null : 0);
    if (ending) expect(readdirSync(worker.localDir)).toHaveLength(1);
    await worker.said(farewell);
    expect(isRunning(Number(stdout))).toBe(false);
    expect(readdirSync(worker.localDir)).toEqual([]);
  });

  test('an application that is stopping does not join again', async () => {
    const cluster = await startCluster(['a']);
    const [worker] = cluster.workers;
    const { sc } = on(cluster);
    await sc.range(0, 1).count();
    // As when many applications start: each calls the roll, and the worker announces itself.
    const other = await connect({ servers: cluster.url });
    onTestFinished(() => other.close());
    const calling = setInterval(() => Array.from({ length: 5 }, () => other.publish('stagelet.roll-call')), 1);
    await sc.stop().finally(() => clearInterval(calling));
    expect(await worker.kill('SIGTERM')).toBe(0);
    await worker.said(/has stopped/);
    expect(worker.output.match(/has joined/g)).toHaveLength(1);
  });

  test('while the stream takes no mail a job fails with the cause, and once it is deleted all make it anew', async () => {
    const cluster = await startCluster(['a']);
    const operator = await connect({ servers: cluster.url });
    onTestFinished(() => operator.close());
    const { streams } = await jetstreamManager(operator);
    await streams.update('STAGELET', { max_msg_size: 1 });
    const { sc } = on(cluster, { workerTimeout: 1000, workerWait: 500 });
    const count = () => sc.range(0, 10).count().catch(({ message }) => message);
    await until('the cause', async () => /'a' could not be joined.*stream STAGELET/.test(await count()));
    await streams.delete('STAGELET');
    await until('a job to run', async () => (await count()) === 10);
  });

  test('a worker outlives the reader of its log, and takes one Ctrl-C that comes twice as one', async () => {
    const cluster = await startCluster(['a']);
    const [{ child, ended }] = cluster.workers;
    child.stderr.destroy();
    const { sc, events } = on(cluster, { workerWait: 5000 });
    const { path, names } = signals();
    const done = sc.range(0, 1).mapAsync(async () => (console.error('x'), touch(path, 'began'), signalled(path, 'go'))).count();
    await until('the task', () => names('began').length > 0);
    child.kill('SIGINT');
    child.kill('SIGTERM');
    await sleep(100);
    touch(path, 'go');
    await done;
    expect([await ended, events.attemptEnd.length]).toEqual([0, 1]);
  });

  test.each(['keeps', 'loses'])('a job outlasts a restart of the server that %s its store', async (store) => {
    const cluster = await startCluster(['a', 'b']);
    const context = on(cluster, { workerTimeout: 3000 });
    await assembled(context, 2);
    const signal = signals();
    const sum = heldJob(context.sc, signal, 6);
    await until('two reducers', () => signal.names('began').length === 2);
    await cluster.server.kill();
    touch(signal.path, 'go');
    if (store === 'loses') rmSync(join(cluster.folder, 'store'), { recursive: true });
    else await sleep(3500);
    await cluster.startServer();
    expect(await sum).toBe(4950);
    if (store === 'keeps') expect(context.events.executorLost).toEqual([]);
  });
});
