import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { folder, launch, project, rejection, ROOT, start } from '../support/index.js';
import { CLI, until } from './processes.js';
import { natsServer, signalled, signals, startCluster, warnings } from './support.js';

const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** The command of a copy of this build that has another version. */
function otherVersion(version) {
  const path = folder({ 'package.json': JSON.stringify({ ...manifest, version }) });
  cpSync(join(ROOT, 'dist'), join(path, 'dist'), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  return join(path, 'dist', 'cli.js');
}

natsServer.describe('what workers have installed', () => {
  test('a worker with another version is named, with the remedy, and is not used', async () => {
    const cluster = await startCluster(['old'], {}, { cli: otherVersion('0.0.1') });
    const said = warnings();
    const { sc, events } = start({ backend: cluster.url });
    const words = `'old' runs stagelet 0.0.1, but this program runs ${manifest.version}. Install stagelet@${manifest.version} there`;
    expect((await rejection(sc.range(0, 3).sum())).message).toContain(words);
    await cluster.startWorker('new');
    expect(await sc.range(0, 3).sum()).toBe(3);
    expect(events.executorAdded.map(({ worker }) => worker)).toEqual(['new']);
    expect(said.filter((message) => message.includes(words))).toHaveLength(1);
  });

  test('packages come from the folder of the worker, and one that is missing there is named with the worker', async () => {
    const shout = { 'node_modules/shout/index.js': 'exports.shout = (text) => text.toUpperCase();' };
    const cluster = await startCluster();
    const cwd = project({
      ...shout,
      'app/main.mjs': `import { rmSync } from 'node:fs';
        import { createContext } from 'stagelet';
        import { shout } from 'shout';
        const sc = createContext();
        const words = sc.parallelize(['a'], 1);
        const rdds = [words.map((word) => shout(word)), words.mapAsync(async (word) => (await import('shout')).shout(word))];
        // As on another machine, the program's files are not there.
        for (const name of ['node_modules/shout', 'app']) rmSync(name, { recursive: true });
        for (const rdd of rdds) console.log(await rdd.first().catch((error) => error.message));
        await sc.stop();`,
    });
    const run = async () => {
      const copy = folder();
      cpSync(cwd, copy, { recursive: true });
      const env = { ...process.env, STAGELET_BACKEND: cluster.url };
      return (await launch(process.execPath, ['app/main.mjs'], { cwd: copy, env }).ended).stdout.trim().split('\n');
    };
    const bare = await cluster.startWorker('bare');
    const [imported, dynamic] = await run();
    expect(imported).toMatch(/on worker 'bare'.*Cannot import the package 'shout'.*Install it .* in which each worker is started/);
    expect(dynamic).toMatch(/on worker 'bare'.*Cannot find package 'shout'/);
    await bare.kill('SIGTERM');
    await cluster.startWorker('full', { cwd: folder(shout) });
    expect(await run()).toEqual(['A', 'A']);
  });

  test('a worker that cannot write in its folder, or cannot start executors, is named and fails no job', async () => {
    const cluster = await startCluster();
    const script = join(folder({ 'fail.cjs': 'if (process.send) process.exit(7);' }), 'fail.cjs');
    const [blocked] = await Promise.all([cluster.startWorker('blocked'), cluster.startWorker('broken', { env: { NODE_OPTIONS: `--require "${script}"` } })]);
    rmSync(blocked.localDir, { recursive: true });
    writeFileSync(blocked.localDir, '');
    const said = warnings();
    const { sc, events } = start({ backend: cluster.url });
    await until('a warning', () => said.length > 0);
    expect(said[0]).toContain("Executors do not start on worker 'broken'. The last exited with code 7");
    await Promise.all([cluster.workers[1].kill('SIGTERM'), cluster.startWorker('sound')]);
    expect(await sc.range(0, 8, 1, 4).repartition(2).sum()).toBe(28);
    expect(events.executorAdded.map(({ worker }) => worker)).toEqual(['sound']);
  });

  test('a running job uses the worker that takes the place of one whose executors could not start', async () => {
    const cluster = await startCluster();
    const script = join(folder({ 'fail.cjs': 'if (process.send) process.exit(7);' }), 'fail.cjs');
    const [, broken] = await Promise.all([cluster.startWorker('sound'), cluster.startWorker('broken', { env: { NODE_OPTIONS: `--require "${script}"` } })]);
    const said = warnings();
    const { sc, events } = start({ backend: cluster.url, executors: undefined });
    const { path } = signals();
    const job = sc.range(0, 2, 1, 2).mapAsync(() => signalled(path, 'go')).count();
    await until('a warning', () => said.length > 0);
    // Long enough for the driver to give up on that place.
    await sleep(1500);
    await broken.kill('SIGTERM');
    await cluster.startWorker('mended');
    await until('its executor', () => events.executorAdded.some(({ worker }) => worker === 'mended'));
    writeFileSync(join(path, 'go'), '');
    expect(await job).toBe(2);
  });

  test('a server without JetStream is named, with the remedy', async () => {
    const cluster = await startCluster([], { jetstream: false });
    const worker = cluster.launchWorker('a');
    const { sc } = start({ backend: cluster.url });
    expect((await rejection(sc.range(0, 1).count())).message).toContain('has JetStream switched off. Start it with -js');
    expect(await worker.ended).toBe(1);
    await worker.said(/has JetStream switched off/);
  });
});

test('a program that uses no cluster runs without the NATS clients', async () => {
  const cwd = project({
    'main.mjs': `import { createRequire } from 'node:module';
      import { createContext } from 'stagelet';
      await createContext({ backend: 'inline' }).range(0, 1).count();
      console.log(Object.keys(createRequire(import.meta.url).cache).filter((file) => file.includes('@nats-io')).length);`,
  });
  expect((await launch(process.execPath, ['main.mjs'], { cwd }).ended).stdout).toBe('0\n');
});

test.each([
  [['--executors', '0'], /--executors must be a whole number/],
  [['--memory', 'lots'], /--memory must be a number of bytes or a size/],
  [['--local-dir', join(CLI, 'below')], /cannot write in .*ENOTDIR.*--local-dir/],
  [['--ca', ''], /--ca must be/],
  [['--cert', 'only.pem'], /certificate and its key must be given together/],
])('the worker refuses %j before it connects', async (flags, message) => {
  const { code, stderr } = await launch(process.execPath, [CLI, 'worker', 'nats://127.0.0.1:0', ...flags]).ended;
  expect([code, stderr]).toEqual([1, expect.stringMatching(message)]);
});
