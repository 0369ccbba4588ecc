import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, launch, project } from '../support/index.js';
import { natsServer, startCluster } from './support.js';

/** A package, and one that it needs. `where` tells copies of one version apart. */
const installed = (where, version = '1.0.0', helperVersion = '1.0.0') => ({
  'node_modules/stamp/package.json': JSON.stringify({ version, dependencies: { helper: '*' } }),
  'node_modules/stamp/index.js': `exports.stamp = () => '${where} ${version} ' + require('helper').version;
    exports.Stamp = class Stamp { twice() { return 2 * this.value; } };`,
  'node_modules/helper/package.json': JSON.stringify({ version: helperVersion }),
  'node_modules/helper/index.js': `exports.version = '${helperVersion}';`,
  'own.mjs': "export { stamp as ownStamp } from './neighbour.mjs';",
  'neighbour.mjs': "import * as all from 'stamp'; export const stamp = () => all.stamp();",
});

const HEAD = `import { createRequire } from 'node:module';
  import { createContext } from 'stagelet';
  import { Stamp, stamp } from 'stamp';
  import { ownStamp } from './own.mjs';
  const require = createRequire(import.meta.url);
  const answers = async (use, options) => {
    const sc = createContext(options);
    let ready = 0;
    const all = new Promise((resolve) => sc.on('executorAdded', () => ++ready === Number(process.env.WORKERS) && resolve()));
    await sc.range(0, 1).count().catch(() => {});
    const alive = setInterval(() => {}, 1000);
    await all;
    clearInterval(alive);
    const found = await sc.range(0, 6, 1, 6).mapAsync(use).collect().then((all) => [...new Set(all)].sort(), (error) => error.message);
    console.log(JSON.stringify(found));
    await sc.stop();
  };`;

const WAYS = `await answers(() => stamp());
  await answers(async () => (await import('stamp')).stamp());
  await answers(() => require('stamp').stamp());
  await answers(() => ownStamp(), { importOnExecutors: ['own.mjs'] });`;

async function run(workers, body, files = installed('driver')) {
  const cluster = await startCluster();
  await Promise.all(Object.entries(workers).map(([name, own]) => cluster.startWorker(name, { cwd: folder(own) })));
  const env = { ...process.env, STAGELET_BACKEND: cluster.url, WORKERS: cluster.workers.length };
  const { stdout, stderr } = await launch(process.execPath, ['main.mjs'], { cwd: project({ ...files, 'main.mjs': HEAD + body }), env }).ended;
  return { answers: stdout.split('\n').slice(0, -1).map((line) => JSON.parse(line)), stderr };
}

natsServer.describe("a worker's packages", () => {
  test("W5: come from its own folder, and only those with the driver's versions are used, however a task imports them", async () => {
    const { answers, stderr } = await run({ same: installed('same'), newer: installed('newer', '2.0.0'), deep: installed('deep', '1.0.0', '1.1.0') }, WAYS);
    expect(answers, stderr).toEqual(Array(4).fill(['same 1.0.0 1.0.0']));
    expect(stderr).toMatch(/Worker 'newer' is set aside.*The package 'stamp' is version 2.0.0 on this worker, but 1.0.0 on the driver/);
    expect(stderr).toMatch(/Worker 'deep' is set aside.*'helper', which 'stamp' needs, is version 1.1.0 on this worker, but 1.0.0 on the driver/);
  });

  test('W5: fail a job, with both versions and the remedy, if no worker has the right one', async () => {
    const { answers } = await run({ newer: installed('newer', '2.0.0') }, 'await answers(() => stamp());');
    expect(answers).toEqual([expect.stringMatching(/on worker 'newer'.*version 2.0.0 on this worker, but 1.0.0 on the driver. Run 'npm ci'/)]);
  });

  test("W5: are missing if they are not in its folder, though the driver's are in reach, and that fails no job", async () => {
    const { answers, stderr } = await run({ bare: {}, same: installed('same') }, 'await answers(() => stamp(), { maxFailures: 1 });');
    expect(answers).toEqual([['same 1.0.0 1.0.0']]);
    expect(stderr).toMatch(/Worker 'bare' is set aside.*Cannot import the package 'stamp'/);
  });

  test('are not mixed even if the driver lacks them', async () => {
    const extra = (version) => ({ 'node_modules/extra/package.json': `{"version":"${version}"}`, 'node_modules/extra/index.js': `exports.version = '${version}';` });
    const { answers, stderr } = await run({ a: extra('1.0.0'), b: extra('2.0.0') }, "await answers(async () => (await import('extra')).version);");
    expect(answers[0]).toHaveLength(1);
    expect(stderr).toContain('on another that this program has used');
  });

  test('are warned of if they differ, and were required by a computed name', async () => {
    const { stderr } = await run({ newer: installed('newer', '2.0.0') }, "await answers(() => require(['sta', 'mp'].join('')).stamp());");
    expect(stderr).toMatch(/Answers may be mixed.*version 2.0.0 on this worker/);
  });

  test("make instances that cross between workers, and belong to the driver's own class", async () => {
    const body = `const sc = createContext();
      const all = await sc.range(0, 4, 1, 4).map((value) => Object.assign(new Stamp(), { value })).repartition(3).collect();
      console.log(JSON.stringify(all.map((one) => one instanceof Stamp && one.twice()).sort()));`;
    const { answers, stderr } = await run({ a: installed('a'), b: installed('b') }, body);
    expect([answers, stderr]).toEqual([[[0, 2, 4, 6]], '']);
  });

  test('read an object file that an earlier version of the package wrote', async () => {
    const cwd = project({
      ...installed('driver'),
      'save.mjs': `${HEAD} await createContext().parallelize([Object.assign(new Stamp(), { value: 4 })], 1).saveAsObjectFile('saved');`,
      'main.mjs': `${HEAD} console.log(await createContext().objectFile('saved').map((one) => one.twice()).first());`,
    });
    await launch(process.execPath, ['save.mjs'], { cwd, env: { ...process.env, STAGELET_BACKEND: 'inline' } }).ended;
    rmSync(join(cwd, 'save.mjs'));
    for (const [name, text] of Object.entries(installed('driver', '2.0.0'))) writeFileSync(join(cwd, name), text);
    const { url } = await startCluster(['a'], {}, { cwd: folder(installed('a', '2.0.0')) });
    for (const backend of ['inline', url])
      expect(await launch(process.execPath, ['main.mjs'], { cwd, env: { ...process.env, STAGELET_BACKEND: backend } }).ended).toMatchObject({ stdout: '8\n' });
  });
});
