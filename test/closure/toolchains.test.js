import { execFile } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { build, transformSync } from 'esbuild';
import ts from 'typescript';
import { afterAll, beforeAll, expect, test } from 'vitest';

const root = join(import.meta.dirname, '../..');
const fixtures = join(import.meta.dirname, 'fixtures');
const project = realpathSync(mkdtempSync(join(tmpdir(), 'closure-')));
const at = (...names) => join(project, ...names);

function write(name, text) {
  mkdirSync(dirname(at(name)), { recursive: true });
  writeFileSync(at(name), text);
}

const REPORT = 'run().then((report) => console.log(JSON.stringify(report)));';
const SOURCES = ['program', 'shapes'];
const sourceOf = (name) => readFileSync(join(fixtures, `${name}.ts`), 'utf8');

beforeAll(async () => {
  for (const name of SOURCES) write(`src/${name}.ts`, sourceOf(name));
  cpSync(join(fixtures, 'executor.js'), at('executor.mjs'));
  write('node_modules/closure/package.json', '{ "type": "module", "exports": "./index.js" }');
  write(
    'node_modules/common-money/index.js',
    `function Money(cents) { this.cents = cents; }
    Money.prototype.plus = function (other) { return new Money(this.cents + other.cents); };
    module.exports = Money;
    module.exports.cents = (cents) => new Money(cents);`,
  );
  write('node_modules/modern-units/package.json', '{ "type": "module", "exports": "./index.js" }');
  write(
    'node_modules/modern-units/index.js',
    `const cache = new WeakMap();
    export class Length { constructor(value) { this.value = value; } }
    export const metres = (value) => cache.get(Length) ?? new Length(value);
    export default { name: () => cache.get(Length) ?? 'SI' };`,
  );
  for (const name of ['acorn', 'acorn-loose', 'eslint-scope', 'vitest']) {
    symlinkSync(realpathSync(join(root, 'node_modules', name)), at('node_modules', name), 'junction');
  }
  const exportAll = (file) => `export * from ${JSON.stringify(join(root, 'src', file))};`;
  const entries = ['index', 'executor-side'];
  for (const name of entries) write(`entries/${name}.js`, exportAll(`closure/${name}.ts`) + exportAll('codec/records.ts'));
  await build({
    entryPoints: entries.map((name) => at(`entries/${name}.js`)),
    outdir: at('node_modules/closure'),
    ...{ bundle: true, splitting: true, format: 'esm', platform: 'node', packages: 'external' },
  });
});

afterAll(() => rmSync(project, { recursive: true }));

function start(args) {
  const env = {
    ...process.env,
    CLOSURE_EXECUTOR: at('executor.mjs'),
    CLOSURE_EXECUTOR_SIDE: pathToFileURL(at('node_modules/closure/executor-side.js')).href,
  };
  return promisify(execFile)(process.execPath, args, { cwd: project, env });
}

const node = (...args) => start(args).then(({ stdout }) => stdout);

const lineOf = (text, mark) => text.split('\n').findIndex((line) => line.includes(mark)) + 1;

/** Stacks should point at the files with this extension, whose text `textOf` gives. */
function expectSuccess(output, extension = 'ts', textOf = sourceOf) {
  const { failures, stacks } = JSON.parse(/\{"failures".*/.exec(output)[0]);
  expect(failures).toEqual([]);
  expect(stacks[0].split('\n')[1]).toContain(`shapes.${extension}:${lineOf(textOf('shapes'), 'exploded')}:`);
  expect(stacks[1].split('\n')[1]).toContain(`program.${extension}:${lineOf(textOf('program'), 'too many')}:`);
}

test.for([
  ['an ES module', 'esm', 'module'],
  ['CommonJS', 'cjs', 'commonjs'],
])('closures travel from %s', async ([, format, type]) => {
  const compiled = (name) => transformSync(sourceOf(name), { loader: 'ts', format, target: 'es2022' }).code;
  for (const name of SOURCES) write(`${format}/${name}.js`, compiled(name));
  write(`${format}/package.json`, JSON.stringify({ type }));
  write(`${format}/main.mjs`, `const m = await import('./program.js'), { run } = m.default ?? m; ${REPORT}`);
  expectSuccess(await node(`${format}/main.mjs`), 'js', compiled);
});

test.for([[[]], [['--enable-source-maps']]])('closures travel from the output of tsc, run with %j', async ([flags]) => {
  const compilerOptions = { module: 'commonjs', target: 'es2022', sourceMap: true, esModuleInterop: true };
  for (const name of SOURCES) {
    const fileName = `${name}.ts`;
    const { outputText, sourceMapText } = ts.transpileModule(sourceOf(name), { compilerOptions, fileName });
    write(`tsc/${name}.js`, outputText);
    write(`tsc/${name}.js.map`, sourceMapText);
  }
  write('tsc/main.js', `const { run } = require('./program.js'); ${REPORT}`);
  expectSuccess(await node(...flags, 'tsc/main.js'));
});

test.for(['module', 'commonjs'])('closures travel from tsx, in a package of type %s', async (type) => {
  cpSync(at('src'), at(`tsx-${type}`), { recursive: true });
  write(`tsx-${type}/package.json`, JSON.stringify({ type }));
  write(`tsx-${type}/main.ts`, `import { run } from './program.js'; ${REPORT}`);
  expectSuccess(await node(join(root, 'node_modules/tsx/dist/cli.mjs'), `tsx-${type}/main.ts`));
});

test('closures travel from Vitest', async () => {
  write('src/program.test.ts', `import { run } from './program.js'; test('all', () => { return ${REPORT} });`);
  const vitest = join(root, 'node_modules/vitest/vitest.mjs');
  expectSuccess(await node(vitest, 'run', '--globals', '--testTimeout=0', '--disable-console-intercept', '--dir=src'));
});

test('closures travel from a minified bundle that holds stagelet too', async () => {
  await build({
    stdin: { contents: `import { run } from './program.js'; ${REPORT}`, resolveDir: at('src') },
    outfile: at('bundle.cjs'),
    external: ['common-money', 'modern-units'],
    ...{ bundle: true, minify: true, sourcemap: true, platform: 'node' },
  });
  expectSuccess(await node('bundle.cjs'));
});

const HERE = `const { capture, prepare } = require('closure');
const ship = async (fn) => (await prepare(capture(fn, { name: 'it' }).bytes))();`;

test('a sloppy script keeps its mode, require and __dirname', async () => {
  write(
    'sloppy.cjs',
    `${HERE}
    const strict = () => { 'use strict'; return (function () { return this === undefined; })(); };
    const sloppy = () => (function () { return this === globalThis; })();
    ship(() => [strict(), sloppy(), require('common-money').cents(1).cents, __dirname])
      .then((fn) => console.log(JSON.stringify(fn())));`,
  );
  expect(JSON.parse(await node('sloppy.cjs'))).toEqual([true, true, 1, project]);
});

test('an ES module keeps import.meta', async () => {
  write(
    'meta.mjs',
    `import { capture, prepare } from 'closure';
    console.log((await prepare(capture(() => import.meta.url, { name: 'it' }).bytes))()());`,
  );
  expect((await node('meta.mjs')).trim()).toBe(pathToFileURL(at('meta.mjs')).href);
});

test('functions typed into the REPL travel', async () => {
  const running = start(['-i']);
  running.child.stdin.end(
    `${HERE}
    let a = 1; var b = 2; c = 3; function sum() { return a + b + c; }
    class Box { constructor(n) { this.n = n; } }
    ship(() => path.posix.join('sum', String(new Box(sum()).n))
    ).then((fn) => { a = b = c = 0; console.log(fn()); });\n`,
  );
  expect((await running).stdout).toContain('sum/6');
});
