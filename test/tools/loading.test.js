import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test, vi } from 'vitest';
import { BACKENDS, launch } from '../support/index.js';
import { application, installed, node, printing } from './support.js';

// Executors resolve and load modules as the driver does. These tests need nothing but the main install.

const APART = ['process', 'thread'];
const answers = async (...run) => JSON.parse(/^\[.*\]$/m.exec(await node(...run))[0]);

const TWO_BUILDS = {
  'node_modules/dual/package.json': JSON.stringify({ type: 'module', exports: { dev: './dev.js', default: './release.js' } }),
  'node_modules/dual/dev.js': "export const build = 'dev';",
  'node_modules/dual/release.js': "export const build = 'release';",
};

test.for([
  [['-C', 'dev']],
  [['--conditions', 'dev']],
  [['--conditions=other', '--title', 'a title', '--conditions=dev', '--expose_gc']],
  [[], '-C dev'],
])('executors take the conditions in %j and NODE_OPTIONS', async ([flags, NODE_OPTIONS = '']) => {
  const cwd = application({ ...TWO_BUILDS, 'main.mjs': printing("async () => (await import('dual')).build", APART) });
  expect(await answers(cwd, [...flags, 'main.mjs'], { NODE_OPTIONS })).toEqual(['dev', 'dev']);
});

test('executors preload what the driver did, even once it has left the folder in which it started', async () => {
  const cwd = application({
    'inner/.keep': '',
    'required.cjs': "globalThis[Symbol.for('required')] = 1;",
    'imported.mjs': "globalThis[Symbol.for('imported')] = 2;",
    'hooks.mjs': `export const resolve = (specifier, context, next) =>
      specifier === 'made-up' ? { url: 'data:text/javascript,export default 3', shortCircuit: true } : next(specifier, context);`,
    'main.mjs': printing(
      `async () => [...['required', 'imported'].map((key) => globalThis[Symbol.for(key)]), (await import('made-up')).default, process.cwd()]`,
      APART,
      "process.chdir('inner');",
    ),
  });
  const flags = ['-r', './required.cjs', '--import=./imported.mjs', '--loader', './hooks.mjs', '--no-warnings'];
  expect(await answers(cwd, [...flags, 'main.mjs'])).toEqual(APART.map(() => [1, 2, 3, join(cwd, 'inner')]));
});

test('executors do not run the code of -e', async () => {
  const program = printing('async () => process.execArgv.join().includes("createContext")', APART);
  expect(await answers(application({}), ['--input-type=module', '-e', program])).toEqual([false, false]);
});

test('a preloaded module that makes a context is told why it cannot', async () => {
  const cwd = application({ 'preload.mjs': `${printing('async () => 1', ['process'])} await done;`, 'main.mjs': '' });
  const { code, stderr } = await launch(process.execPath, ['--import', './preload.mjs', 'main.mjs'], { cwd }).ended;
  expect(code).toBe(1);
  expect(stderr).toContain('A module named by --import or --require cannot call createContext()');
});

test("what others send or hear on an executor's channel disturbs nothing", async () => {
  const cwd = application({
    'chatty.cjs': `
      const { parentPort } = require('node:worker_threads');
      const send = parentPort ? (message) => parentPort.postMessage(message) : process.send?.bind(process);
      globalThis[Symbol.for('chat')] = () => ['ready', 7, null, { type: 'ready' }, [{ type: 'attemptEnded' }], [null]].forEach((message) => send(message));
      if (send) {
        (parentPort ?? process).on('message', () => {});
        globalThis[Symbol.for('chat')]();
      }`,
    'main.mjs': printing("async () => (globalThis[Symbol.for('chat')](), 'done')", APART),
  });
  expect(await answers(cwd, ['-r', './chatty.cjs', 'main.mjs'])).toEqual(['done', 'done']);
});

test('a program runs under node --watch, and again when it changes', async () => {
  const program = (n) => printing(`async () => ${n}`, APART);
  const cwd = application({ 'main.mjs': program(1) });
  const { child, output, ended } = launch(process.execPath, ['--watch', 'main.mjs'], { cwd });
  await vi.waitFor(() => expect(output.stdout, output.stderr).toMatch(/\[1,1\][^]*Completed/), 30_000);
  writeFileSync(join(cwd, 'main.mjs'), program(2));
  await vi.waitFor(() => expect(output.stdout, output.stderr).toMatch(/\[2,2\][^]*Completed/), 30_000);
  child.kill();
  await ended;
});

const TYPESCRIPT = {
  'lib.ts': "import { unit } from './unit.ts'; export const scale = (x: number): number => x * unit;",
  'unit.ts': 'export const unit: number = 10;',
};
const SCALE = "async () => (await import('./lib.ts')).scale(2)";

test.for([
  ['module', [installed('tsx/dist/cli.mjs')]],
  ['commonjs', [installed('tsx/dist/cli.mjs')]],
  ['module', ['--import', 'tsx']],
])('a task imports TypeScript under tsx, in a package of type %s (%#)', async ([type, args]) => {
  const files = { ...TYPESCRIPT, 'package.json': JSON.stringify({ type }), 'main.ts': printing(SCALE, BACKENDS) };
  expect(await answers(application(files, ['tsx']), [...args, 'main.ts'])).toEqual([20, 20, 20]);
});

test.runIf(process.allowedNodeEnvironmentFlags.has('--experimental-strip-types'))('a task imports TypeScript whose types Node strips', async () => {
  const cwd = application({ ...TYPESCRIPT, 'package.json': '{ "type": "module" }', 'main.ts': printing(SCALE, BACKENDS) });
  expect(await answers(cwd, ['--experimental-strip-types', 'main.ts'])).toEqual([20, 20, 20]);
});

test.for(['forks', 'threads'])("a task imports TypeScript under Vitest's pool of %s, with the project's aliases", async (pool) => {
  const files = {
    'package.json': '{ "type": "module" }',
    'vitest.config.ts': "export default { resolve: { alias: { '@': import.meta.dirname + '/src' } } };",
    'src/lib.ts': TYPESCRIPT['lib.ts'].replace('./unit.ts', '@/unit'),
    'src/unit.ts': TYPESCRIPT['unit.ts'],
    'src/main.test.ts': `${printing(SCALE, BACKENDS)} test('main', () => done, 60_000);`,
  };
  const args = [installed('vitest/vitest.mjs'), 'run', '--globals', '--testTimeout=60000', '--disable-console-intercept', `--pool=${pool}`];
  expect(await answers(application(files, ['vitest']), args)).toEqual([20, 20, 20]);
});

test("import.meta.resolve resolves from the function's own file, with the conditions of an import", async () => {
  const task = "async () => ['dual', './data.txt', 'fs'].map((specifier) => import.meta.resolve(specifier))";
  const cwd = application({ ...TWO_BUILDS, 'src/main.mjs': printing(task, BACKENDS) });
  const urls = [...['node_modules/dual/dev.js', 'src/data.txt'].map((path) => pathToFileURL(join(cwd, path)).href), 'node:fs'];
  expect(await answers(cwd, ['-C', 'dev', 'src/main.mjs'])).toEqual([urls, urls, urls]);
});

test('import.meta.resolve works in a task under Vitest', async () => {
  const cwd = application({ 'main.test.js': `${printing("async () => import.meta.resolve('./data.txt')", ['process'])} test('main', () => done, 60_000);` }, ['vitest']);
  const args = [installed('vitest/vitest.mjs'), 'run', '--globals', '--testTimeout=60000', '--disable-console-intercept'];
  expect(await answers(cwd, args)).toEqual([pathToFileURL(join(cwd, 'data.txt')).href]);
});

test('require and import give the same stagelet', async () => {
  const cwd = application({ 'main.cjs': "import('stagelet').then((it) => console.log([it.createContext === require('stagelet').createContext]));" });
  expect(await answers(cwd, ['main.cjs'])).toEqual([true]);
});
