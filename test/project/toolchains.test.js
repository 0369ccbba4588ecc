import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync, transformSync } from 'esbuild';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { launch, project, ROOT } from '../support/index.js';

// One whole program, through the public API and real executors, as each toolchain builds and runs it.

const SHAPES = `
export const unit = 10;
export class Point {
  x: number;
  constructor(x: number) { this.x = x; }
  scaled(): number { return this.x * unit; }
}`;

const MAIN = `
import { basename } from 'node:path';
import { customAlphabet } from 'nanoid';
import { createContext, perExecutor, TaskContext } from 'stagelet';
import { Point } from './shapes.js';

export async function main() {
  const sc = createContext({ executors: 1 });
  const odd = new Set([1, 3]);
  const seen = sc.accumulator(0);
  const prefix = sc.broadcast('/a/');
  const letters = perExecutor(() => customAlphabet('z', 2));
  function keyOf(x: number) { seen.add(1); return basename(prefix.value + (odd.has(x) ? 'odd' : 'even')); }
  const groups = await sc.range(0, 4, 1, 2).map((x) => [keyOf(x), new Point(x)] as const).groupByKey(1)
    .mapValues((points) => [points[1], points[1].scaled(), letters.get()(), TaskContext.get()!.partitionId] as const)
    .collect();
  const error = await sc.range(0, 1).map(() => {
    throw new RangeError('on this line', { cause: odd });
  }).count().catch((failure) => failure.cause);
  const rows = groups.map(([key, [point, ...rest]]) => [key, point instanceof Point, ...rest]);
  console.log(JSON.stringify({ rows, seen: seen.value, name: error.name, frame: error.stack.split('\\n')[1] }));
  await sc.stop();
}
export const done = main();`;

const lineOfThrow = (text) => text.split('\n').findIndex((line) => line.includes('on this line')) + 1;

function setUp(type) {
  const cwd = project({ 'package.json': JSON.stringify({ type }), 'shapes.ts': SHAPES, 'main.ts': MAIN });
  for (const name of ['nanoid', 'vitest']) symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name));
  return cwd;
}

async function expectRun(cwd, args, file, text = readFileSync(join(cwd, file), 'utf8')) {
  const { stdout, stderr, code } = await launch(process.execPath, args, { cwd }).ended;
  expect(code, stderr).toBe(0);
  expect(JSON.parse(/\{"rows".*/.exec(stdout)[0])).toEqual({
    rows: [['even', true, 20, 'zz', 0], ['odd', true, 30, 'zz', 0]],
    seen: 4,
    name: 'RangeError',
    // The function has no name, and must not be given that of something which it captured.
    frame: expect.stringMatching(`^ +at [^(]*${file}:${lineOfThrow(text)}:`),
  });
}

test.for([['module', 'esm'], ['commonjs', 'cjs']])('a program runs as plain JavaScript of type %s', async ([type, format]) => {
  const cwd = setUp(type);
  for (const [name, text] of [['shapes', SHAPES], ['main', MAIN]]) {
    writeFileSync(join(cwd, `${name}.js`), transformSync(text, { loader: 'ts', format }).code);
  }
  await expectRun(cwd, ['main.js'], 'main.js');
});

test('a program runs as the output of tsc', async () => {
  const cwd = setUp('commonjs');
  for (const [name, text] of [['shapes', SHAPES], ['main', MAIN]]) {
    const compilerOptions = { module: 'commonjs', target: 'es2022', inlineSourceMap: true };
    writeFileSync(join(cwd, `${name}.js`), ts.transpileModule(text, { compilerOptions, fileName: `${name}.ts` }).outputText);
  }
  await expectRun(cwd, ['main.js'], 'main.ts');
});

test.for(['module', 'commonjs'])('a program of type %s runs under tsx', async (type) => {
  await expectRun(setUp(type), [join(ROOT, 'node_modules/tsx/dist/cli.mjs'), 'main.ts'], 'main.ts');
});

test('a program runs under Vitest', async () => {
  const cwd = setUp('module');
  writeFileSync(join(cwd, 'main.test.ts'), "import { done } from './main.js'; test('main', () => done, 60_000);");
  await expectRun(cwd, [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--globals', '--testTimeout=60000', '--disable-console-intercept'], 'main.ts');
});

test.for([
  ['esm', ['stagelet', 'nanoid']],
  ['esm', ['nanoid']],
  ['cjs', ['nanoid']],
])('a program runs as a minified %s bundle that leaves out %j', async ([format, external]) => {
  const cwd = setUp(format === 'esm' ? 'module' : 'commonjs');
  const options = { bundle: true, minify: true, sourcemap: true, platform: 'node', logLevel: 'error' };
  buildSync({ ...options, format, external, entryPoints: [join(cwd, 'main.ts')], outfile: join(cwd, 'bundle.js') });
  await expectRun(cwd, ['bundle.js'], 'main.ts');
});
