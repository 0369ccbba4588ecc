import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { CLI } from '../cluster/processes.js';
import { natsServer, startCluster } from '../cluster/support.js';
import { launch, project } from '../support/index.js';

const [MB, GB] = [2 ** 20, 2 ** 30];

/** Makes Node see a host of 64 cores and 256 GB, whose cgroup files are those in the working folder. */
const HOST = `
  import fs from 'node:fs';
  import { syncBuiltinESMExports } from 'node:module';
  import os from 'node:os';
  for (const name of ['readFileSync', 'existsSync']) {
    const real = fs[name];
    fs[name] = (path, ...rest) => real(/^\\/(proc\\/self|sys\\/fs)\\/cgroup/.test(path) ? '.' + path : path, ...rest);
  }
  Object.assign(os, { availableParallelism: () => 64, totalmem: () => 2 ** 38 });
  process.constrainedMemory = () => 0;
  syncBuiltinESMExports();`;

/** A folder, and the flags that make a program in it see these cgroup files. */
function container(membership, limits, files) {
  const cgroups = Object.entries(limits).map(([name, limit]) => [`sys/fs/cgroup/${name}`, `${limit}\n`]);
  const cwd = project({ 'host.mjs': HOST, ...(membership && { 'proc/self/cgroup': `${membership}\n` }), ...Object.fromEntries(cgroups), ...files });
  return { cwd, flags: ['--import', pathToFileURL(join(cwd, 'host.mjs')).href] };
}

/** How many executors a context starts. None really starts, since 64 would be slow. */
async function executorsIn(membership, limits, options = {}) {
  const main = `
    import children from 'node:child_process';
    import { syncBuiltinESMExports } from 'node:module';
    import { createContext } from 'stagelet';
    import { EventEmitter } from 'node:events';
    let count = 0;
    children.fork = () => (count++, Object.assign(new EventEmitter(), { unref() {}, send() {}, kill() {} }));
    syncBuiltinESMExports();
    createContext(${JSON.stringify(options)});
    console.log(String(count));
    process.exit();`;
  const { cwd, flags } = container(membership, limits, { 'main.mjs': main });
  const { stdout, stderr } = await launch(process.execPath, [...flags, 'main.mjs'], { cwd }).ended;
  expect(stderr).toBe('');
  return Number(stdout);
}

const V1 = (path) => `5:memory:${path}\n4:cpuset:/other\n3:cpu,cpuacct:${path}\n0::/`;
const quota = (folder, microseconds) => ({ [`cpu/${folder}/cpu.cfs_quota_us`]: microseconds, [`cpu/${folder}/cpu.cfs_period_us`]: 100_000 });

test.for([
  ['no cgroups', 64, undefined, {}],
  ['version 2, no limits', 64, '0::/', { 'cpu.max': 'max 100000', 'memory.max': 'max' }],
  ['version 2, a quota', 2, '0::/', { 'cpu.max': '200000 100000' }],
  ['version 2, part of a core', 1, '0::/', { 'cpu.max': '25000 100000' }],
  ['version 2, a tighter parent', 3, '0::/pods/a:b', { 'pods/cpu.max': '125000 50000', 'pods/a:b/cpu.max': '800000 100000', 'other/cpu.max': '1 1' }],
  ['version 1, no limits', 64, V1('/'), { ...quota('.', -1), 'memory/memory.limit_in_bytes': '9223372036854771712' }],
  ['version 1, a tighter parent', 4, V1('/pods/a'), { ...quota('pods', 400_000), ...quota('pods/a', -1) }],
  ["version 1, with only the container's part mounted", 2, V1('/docker/abc/job'), { ...quota('.', 600_000), ...quota('job', 200_000) }],
  ['damaged files', 64, '0::/\nnonsense', { 'cpu.max': 'what', 'memory.max': '' }],
  ['version 2, 2 GB on a parent', 5, '0::/pod/a', { 'pod/memory.max': 2 * GB, 'pod/a/memory.max': 'max' }],
  ['version 1, 1 GB', 2, V1('/pod'), { 'memory/pod/memory.limit_in_bytes': GB }],
  ['too little for one', 1, '0::/', { 'memory.high': 200 * MB }],
  ['8 GB, at 2 GB each', 3, '0::/', { 'memory.max': 8 * GB }, { memory: '2GB' }],
  ['limits that the option overrides', 5, '0::/', { 'cpu.max': '100000 100000', 'memory.max': GB }, { executors: 5 }],
])('under %s, a context starts %i executors', async ([, expected, membership, limits, options]) => {
  expect(await executorsIn(membership, limits, options)).toBe(expected);
});

natsServer.describe('a worker', () => {
  test.for([
    [[], '3 × 682.7 MB'],
    [['--memory', '1500MB'], '2 × 1.5 GB'],
  ])('with the flags %j follows the limits, and offers %s', async ([more, offer]) => {
    const cluster = await startCluster();
    const { cwd, flags } = container('0::/', { 'cpu.max': '300000 100000', 'memory.max': 4 * GB });
    const worker = cluster.run([process.execPath, ...flags, CLI, 'worker', cluster.url, ...more], { cwd });
    expect((await worker.said(/with (.*) of executors/))[1]).toBe(offer);
  });
});

describe('a rename on Windows', () => {
  /** Runs a shuffle and a save over an older output, where `refuse` may throw before each rename. */
  async function saveWhile(refuse, platform = 'win32') {
    const cwd = project({
      'out/old': 'old',
      'main.mjs': `
        import fs from 'node:fs';
        import { syncBuiltinESMExports } from 'node:module';
        const [rename, tries] = [fs.renameSync, new Map()];
        fs.renameSync = (from, to) => {
          const code = (${refuse})(tries.set(from, (tries.get(from) ?? 0) + 1).get(from), to);
          if (code) throw Object.assign(new Error(code), { code });
          rename(from, to);
        };
        syncBuiltinESMExports();
        const real = Object.getOwnPropertyDescriptor(process, 'platform');
        Object.defineProperty(process, 'platform', { value: '${platform}' });
        const { createContext } = await import('stagelet');
        Object.defineProperty(process, 'platform', real);
        const sc = createContext({ backend: 'inline', executors: 1, maxFailures: 1 });
        await sc.parallelize([['a', 1], ['a', 2]], 1).groupByKey(1).saveAsJsonLines('out', { overwrite: true });`,
    });
    const { stderr } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
    return { stderr, files: readdirSync(join(cwd, 'out')).sort() };
  }

  test('S5, S22: outlasts passing refusals, for map output, part files and the folder', async () => {
    const { stderr, files } = await saveWhile((tries) => ['EPERM', 'EBUSY', 'EACCES'][tries - 1]);
    expect([stderr, files]).toEqual(['', ['_SUCCESS', 'part-00000.jsonl']]);
  });

  test('T7: a refusal that lasts fails the save, and leaves the older output', async () => {
    const { stderr, files } = await saveWhile((_, to) => to.includes('part-') && 'EPERM', 'linux');
    expect(stderr).toMatch(/Cannot write .*permission was denied \(EPERM\)/);
    expect(files).toEqual(['old']);
  });
});
