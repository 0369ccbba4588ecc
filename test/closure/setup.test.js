import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createContext, perExecutor } from 'stagelet';
import { describe, expect, test } from 'vitest';
import { natsServer, startCluster } from '../cluster/support.js';
import { BACKENDS, folder, launch, project, rejection, ROOT, start } from '../support/index.js';

const TSX = ['--import', join(ROOT, 'node_modules/tsx/dist/loader.mjs')];
const VITEST = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--globals', '--testTimeout=60000'];

/** Runs `main` in a project of these files. Gives the last line that it prints, as JSON, and its warnings. */
async function run(files, { main = 'main.mjs', flags = [], env } = {}) {
  const cwd = project(files);
  const { stdout, stderr } = await launch(process.execPath, [...flags, main], { cwd, env: { ...process.env, ...env } }).ended;
  const last = stdout.trim().split('\n').at(-1);
  return { answer: last && JSON.parse(last), stderr, warnings: stderr.match(/(?<=StageletWarning: ).*\n.*/g) ?? [], cwd };
}

describe('setup', () => {
  test.for(BACKENDS)('E1: runs once on each executor, and is over before the first task, on %s', async (backend) => {
    const log = join(folder({ log: '' }), 'log');
    const setup = async () => {
      await new Promise((resolve) => setTimeout(resolve, 50));
      (await import('node:fs')).appendFileSync(log, 's');
    };
    const { sc } = start({ backend, executors: 1, slots: 3, setup });
    const seen = sc.range(0, 6, 1, 6).map(() => readFileSync(log, 'utf8'));
    expect([...(await seen.collect()), ...(await seen.collect())]).toEqual(Array(12).fill('s'));
  });

  test('E1: runs on a replacement, and may use a perExecutor value', async () => {
    const state = perExecutor(() => ({ isSet: false }));
    const { sc, events } = start({ executors: 1, setup: () => (state.get().isSet = true) });
    const look = () => sc.range(0, 1).map(() => [state.get().isSet, process.pid]).first();
    const [before, pid] = await look();
    process.kill(pid, 'SIGKILL');
    const [after, newPid] = await look();
    expect([before, after, newPid === pid, events.executorLost.length]).toEqual([true, true, false, 1]);
  });

  test('E1: fails jobs with its error, having run once for each, until it succeeds', async () => {
    const log = join(folder({ log: '' }), 'log');
    const setup = async () => {
      (await import('node:fs')).appendFileSync(log, 's');
      if (readFileSync(log, 'utf8').length < 3) throw new RangeError('no database');
    };
    const { sc } = start({ executors: 1, setup });
    for (const runs of ['s', 'ss']) {
      const error = await rejection(sc.range(0, 4, 1, 2).count());
      expect([error.message, error.cause.name]).toEqual([expect.stringContaining('no database'), 'RangeError']);
      expect(readFileSync(log, 'utf8')).toBe(runs);
    }
    expect(await sc.range(0, 4, 1, 2).count()).toBe(4);
  });

  test('A23 a job that waits for it can be cancelled, and it goes on for the next', async () => {
    const { sc, events } = start({ executors: 1, setup: () => new Promise((resolve) => setTimeout(resolve, 500)) });
    sc.once('attemptStart', () => setTimeout(() => sc.cancelAllJobs(), 100));
    expect((await rejection(sc.range(0, 1).count())).name).toBe('AbortError');
    expect([await sc.range(0, 1).count(), events.executorLost]).toEqual([1, []]);
  });

  test('is checked and captured by createContext', () => {
    const promise = Promise.resolve();
    expect(() => createContext({ setup: 'init.js' })).toThrow(/'setup'.*a function/);
    expect(() => createContext({ setup: () => promise })).toThrow(/the function given as 'setup'.*`promise`/);
  });
});

const UNITS = {
  'node_modules/units/package.json': '{ "name": "units", "version": "1.0.0" }',
  'node_modules/units/index.js': `let unit = 'm';
    exports.format = (n) => n + unit;
    exports.setUnit = (next) => (unit = next);
    exports.each = (list, fn) => list.forEach(fn);
    exports.set = (object, key, value) => (object[key] = value);
    exports.defaults = {};`,
  'node_modules/units/feet.js': `require('./index.js').setUnit('ft');`,
  'node_modules/units-in-yards/index.js': `module.exports = (units) => units.setUnit('yd');`,
};

const program = (head, options = '', use = '(n) => units.format(n)') => `import units from 'units';
${head}
import { createContext, perExecutor } from 'stagelet';
const sc = createContext({ executors: 1, ${options} });
const job = () => sc.range(1, 2).map(${use}).first();
job().then(job).then((answer) => console.log(JSON.stringify(answer)));`;

describe('a setting that only the driver has', () => {
  test.for([
    ['a call', `units.setUnit('ft');`],
    ['an assignment', `units.defaults.digits = 2;`],
    ['a call by a named import', `import { setUnit as use } from 'units'; use('ft');`],
    ['a call in a function', `function configure() { units.setUnit('ft'); } configure();`],
    ['a call under a condition', `if (!process.env.METRIC) units.setUnit('ft');`],
    ['a call in a branch', `process.env.METRIC ? 0 : units.setUnit('ft');`],
    ['a call before then', `units.setUnit('ft').then?.(() => {});`],
    ['a call whose result is kept', `export const kept = units.set({ digits: 2 });`],
    ['a call with a constant', `const key = 'digits'; units.set(key, 'at', 2);`],
    ['Object.assign', `Object.assign(units.defaults, { digits: 2 });`],
    ['an import for its effect', `import 'units/feet.js';`],
    ['a plug-in', `import yards from 'units-in-yards'; yards(units);`],
  ])('warns once of %s, with its line', async ([, statement]) => {
    const { warnings } = await run({ ...UNITS, 'main.mjs': program(statement, "backend: 'inline'") });
    expect(warnings).toEqual([expect.stringMatching(/main\.mjs:2 gives the package 'units' a setting[^]*the option 'setup'/)]);
  });

  test.for([
    ['the same statement', `units.setUnit('ft');`, `setup: () => units.setUnit("ft")`],
    ['one function for both', `const configure = () => { units.setUnit('ft'); }; configure();`, 'setup: configure'],
    ['the same import', `import 'units/feet.js';`, `setup: () => import('units/feet.js')`],
    ['an import of the module', `import './outer.mjs';`, `setup: () => import('./outer.mjs')`],
    ['importOnExecutors', `import './outer.mjs';`, `importOnExecutors: ['outer.mjs']`],
    ['perExecutor', `units.setUnit('ft'); const own = () => perExecutor(() => { units.setUnit('ft'); return units; }); const set = own();`, '', '(n) => set.get().format(n)'],
  ])('is given to executors by %s, without a warning', async ([, head, options, use]) => {
    const files = { 'outer.mjs': `import './inner.mjs';`, 'inner.mjs': `import units from 'units'; units.setUnit('ft');` };
    expect(await run({ ...UNITS, ...files, 'main.mjs': program(head, options, use) })).toMatchObject({ answer: '1ft', warnings: [] });
  });

  test.for([
    ['a module that exports the package again', `import again from './lib/index.mjs'; again.setUnit('ft');`, ''],
    ['a named export of that module', `import { named } from './lib/index.mjs'; named.defaults.digits = 2; own.setLevel(1);`, ''],
    ['a module in importOnExecutors', `own.level = 2; own.log('started');`, `importOnExecutors: 'lib/*'`, '(n) => own.level ?? n'],
  ])('warns of one that goes through %s', async ([, statement, options, use]) => {
    const lib = `import units from 'units'; export default units; export const named = units, own = { setLevel() {}, log() {} };`;
    const main = program(`import { own } from './lib/index.mjs'; ${statement}`, options, use);
    const { warnings } = await run({ ...UNITS, 'lib/index.mjs': lib, 'main.mjs': main });
    expect(warnings).toEqual([expect.stringMatching(/main\.mjs:2 gives the (package 'units'|module '.\/lib\/index.mjs') a setting/)]);
  });

  test('warns where setup sets something else', async () => {
    const { warnings } = await run({ ...UNITS, 'main.mjs': program(`units.setUnit('ft');`, `setup: () => units.setUnit('yd')`) });
    expect(warnings).toEqual([expect.stringContaining("units.setUnit('ft')")]);
  });

  test('warns where setup adds another plug-in', async () => {
    const head = `import yards from 'units-in-yards'; const own = () => {}; units.setUnit(yards);`;
    const { warnings } = await run({ ...UNITS, 'main.mjs': program(head, `setup: () => units.setUnit(own)`) });
    expect(warnings).toEqual([expect.stringContaining('units.setUnit(yards)')]);
  });

  test('is not seen in work on data, after void, or in a package that no function uses', async () => {
    const work = `const row = {}; units.set(row, 'id', 1); units.each([1], () => {}); void units.format(1); function log() { units.format(2); }
      const stamped = () => units.set(new Date(), 'id', 1);`;
    expect(await run({ ...UNITS, 'main.mjs': program(work) })).toMatchObject({ answer: '1m', warnings: [] });
    expect(await run({ ...UNITS, 'main.mjs': program(`units.setUnit('ft');`, '', '(n) => n') })).toMatchObject({ answer: 1, warnings: [] });
  });

  test.for([
    ['CommonJS that V8 has dropped', 'settings.cjs', `\n\nrequire('units').setUnit('ft');`, ['--expose-gc']],
    ['TypeScript', 'settings.mts', `import units from 'units';\ntype Unit = 'ft';\nunits.setUnit('ft' as Unit);`, TSX],
    ['TypeScript that is run as CommonJS', 'settings.cts', `import units from 'units';\ntype Unit = 'ft';\nunits.setUnit('ft' as Unit);`, TSX],
    [
      'TypeScript that V8 has dropped',
      'settings.cts',
      `import type { A } from 'a'; import units, { type B } from 'units';\ninterface Unit<T> { name?: T[] }\nunits.setUnit('ft' as string);\nconst a: Unit<B> = {};`,
      ['--expose-gc', ...TSX],
    ],
  ])('is found in another module, of %s', async ([, name, text, flags]) => {
    const main = program(`import './${name}'; for (let i = 0; i < 3; i++) globalThis.gc?.();`);
    const { warnings } = await run({ ...UNITS, [name]: text, 'main.mjs': main }, { flags });
    expect(warnings).toEqual([expect.stringContaining(`${name}:3 gives`)]);
    expect(warnings[0]).toContain(text.split('\n')[2].slice(0, -1));
  });

  test('is found under Vitest', async () => {
    const files = {
      ...UNITS,
      'settings.ts': `import units from 'units';\nunits.setUnit('ft');\nunits.defaults.digits = 2;`,
      'job.test.ts': `import './settings';\nimport units from 'units';\nimport 'units/feet.js';\nimport { createContext } from 'stagelet';
        test('job', () => createContext({ backend: 'inline' }).range(1, 2).map((n) => units.format(n)).count());`,
    };
    const { stderr } = await launch(process.execPath, VITEST, { cwd: project(files) }).ended;
    expect(stderr.match(/[\w.]+:\d+(?= gives the package)/g).sort()).toEqual(['job.test.ts:3', 'settings.ts:2', 'settings.ts:3']);
  });
});

const SERVICES = `import { Socket } from 'node:net';
  export const socket = new Socket();
  export const pid = process.pid;
  export const cache = new Map();
  export let opened;
  export const open = () => void (opened = 'open');
  export class Row { n = 1; get pid() { return pid; } }
  export const tagger = (tag) => () => tag + (socket.pending && pid === process.pid);
  export default { log: { socket } };`;

const usingServices = (specifier, options) => `import { createContext } from 'stagelet';
  import services, { cache, open, opened, pid, Row, socket, tagger } from '${specifier}';
  const sc = createContext({ executors: 1, setup: open, ${options} });
  void cache.set('driver', 1);
  const [injected, tag, row] = [{ socket }, tagger('#'), new Row()];
  const look = (n) => [pid === process.pid, opened, cache.set(n, n).size, injected.socket === services.log.socket, tag(), row.pid === pid, new Row()];
  process.chdir('..');
  sc.range(0, 2, 1, 2).map(look).collect().then(async (rows) => {
    console.log(JSON.stringify(rows.map((cells) => [...cells.slice(0, -1), cells.at(-1) instanceof Row])));
    await sc.stop();
  }, (error) => (console.log(JSON.stringify(error.message)), sc.stop()));`;

const OWN_COPIES = [1, 2].map((size) => [true, 'open', size, true, '#true', true, true]);

describe('importOnExecutors', () => {
  test.for([
    ['an ES module', 'services.mjs', 'main.mjs', ''],
    ['a module with a top-level await', 'services.mjs', 'main.mjs', 'await 0;'],
    ['TypeScript', 'services.mts', 'main.mts', 'type A = 1;', TSX],
    ['TypeScript that is run as CommonJS', 'services.ts', 'main.ts', 'type A = 1;', TSX],
  ])('gives tasks their own exports of %s', async ([, name, main, head, flags]) => {
    const files = { [`lib/${name}`]: head + SERVICES, 'lib/notes.md': '', [main]: usingServices(`./lib/${name}`, `importOnExecutors: ['lib/*']`) };
    expect(await run(files, { main, flags })).toMatchObject({ answer: OWN_COPIES, stderr: '' });
  });

  test('gives tasks their own exports under Vitest', async () => {
    const job = `import { createContext } from 'stagelet';
      import services, { cache, pid, socket } from './services';
      test('job', async () => {
        const sc = createContext({ executors: 1, importOnExecutors: ['services.ts'] });
        const injected = { socket };
        const look = () => [pid === process.pid, cache.size, services.log.socket === socket, injected.socket === socket];
        void cache.set('driver', 1);
        expect(await sc.range(0, 1).map(look).first()).toEqual([true, 0, true, true]);
        await sc.stop();
      });`;
    const cwd = project({ 'services.ts': `type A = 1; ${SERVICES}`, 'job.test.ts': job });
    symlinkSync(join(ROOT, 'node_modules/vitest'), join(cwd, 'node_modules/vitest'));
    expect(await launch(process.execPath, VITEST, { cwd }).ended).toMatchObject({ code: 0, stderr: '' });
  });

  test.for(['process', 'thread'])('lets a logger finish its writes and flush when the context stops, on %s', async (backend) => {
    const logger = `import { appendFile, appendFileSync } from 'node:fs';
      const buffered = [];
      const writeAll = ([first, ...rest]) => first && appendFile('log', first, () => writeAll(rest));
      process.on('exit', () => appendFileSync('log', buffered.join('')));
      export const log = (now, later) => void (writeAll([...now]), buffered.push(later));`;
    const main = `import { createContext } from 'stagelet';
      import { log } from './logger.mjs';
      const sc = createContext({ executors: 1, backend: '${backend}', importOnExecutors: ['logger.mjs'] });
      await sc.range(0, 1).map(() => log('a'.repeat(200), 'z')).count();
      await sc.stop();`;
    const { cwd } = await run({ 'logger.mjs': logger, 'main.mjs': main });
    expect(readFileSync(join(cwd, 'log'), 'utf8')).toBe(`${'a'.repeat(200)}z`);
  });

  test('refuses a pattern that matches nothing, the program itself, and a module that makes a context', async () => {
    expect(() => createContext({ importOnExecutors: ['no/such.js'] })).toThrow("No module matches 'no/such.js'");
    expect((await run({ 'main.mjs': `import { createContext } from 'stagelet'; createContext({ importOnExecutors: '*.mjs' });` })).stderr).toContain(
      './main.mjs, which is the program itself',
    );
    const { answer } = await run({
      'engine.mjs': `import { createContext } from 'stagelet'; export const sc = createContext({ executors: 1, importOnExecutors: 'engine.mjs' });`,
      'main.mjs': `import { sc } from './engine.mjs'; console.log(JSON.stringify(await sc.range(0, 1).count().catch((error) => error.message)));`,
    });
    expect(answer).toMatch(/Cannot import '.\/engine.mjs'.*calls createContext\(\)/);
  });

  test('a perExecutor value that captures what cannot travel is told to make it', () => {
    const { sc } = start({ backend: 'inline' });
    const pool = new AbortController();
    const own = perExecutor(() => pool);
    expect(() => sc.range(0, 1).map(() => own.get())).toThrow(/given to perExecutor\(\) has to make `pool`, not capture it/);
  });
});

natsServer.describe('importOnExecutors on a cluster', () => {
  test("takes a module from the worker's folder, and names one that is not there", async () => {
    const cluster = await startCluster();
    const files = { 'lib/services.mjs': SERVICES, 'main.mjs': usingServices('./lib/services.mjs', `importOnExecutors: ['lib/services.mjs']`) };
    const env = { STAGELET_BACKEND: cluster.url };
    const bare = await cluster.startWorker('bare');
    expect((await run(files, { env })).answer).toMatch(/Cannot import '.\/lib\/services.mjs'.*in which each worker is started/);
    await bare.kill('SIGTERM');
    await cluster.startWorker('full', { cwd: folder({ 'lib/services.mjs': SERVICES.replace("'open'", "'far'") }) });
    expect((await run(files, { env })).answer).toEqual(OWN_COPIES.map((cells) => cells.with(1, 'far')));
  });
});
