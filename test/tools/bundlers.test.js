import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { application, node, tools } from './support.js';

const FILES = {
  'src/shapes.mjs': 'export class Point { constructor(x) { this.x = x; } scaled() { return this.x * 10; } }',
  'node_modules/keeper/index.js': 'const held = new WeakRef(globalThis); exports.look = () => typeof held.deref();',
  'src/main.mjs': `
    import { basename } from 'node:path';
    import Decimal from 'decimal.js';
    import { look } from 'keeper';
    import chunk from 'lodash/chunk.js';
    import lodash from 'lodash';
    import { nanoid } from 'nanoid/non-secure';
    import major from 'semver/functions/major.js';
    import { createContext, TaskContext } from 'stagelet';
    import { Point } from './shapes.mjs';

    async function main() {
      const sc = createContext({ executors: 1, maxFailures: 1, ui: true });
      const run = async (fn) => sc.range(2, 3).map(fn).repartition(1).first();
      const answer = (fn) => run(fn).catch((error) => error.message);
      console.log(JSON.stringify({
        own: (await run((x) => new Point(x + TaskContext.get().partitionId))).scaled(),
        builtin: await answer((x) => basename('/a/' + x)),
        small: await answer((x) => [nanoid(x).length, major(x + '.0.0'), new Decimal(x).plus('0.1').toString()]),
        chunk: await answer((x) => chunk([x, 1, 0], 2)),
        lodash: await answer((x) => lodash(['a b ' + x]).map(lodash.camelCase).head()),
        keeper: await answer(() => look()),
        page: (await fetch(await sc.uiUrl())).status,
      }));
      await sc.stop();
    }
    main();`,
};

/** Each leaves `main.cjs` or `main.mjs` in the folder `out`, with all but `external` inside it. */
const esbuild = (options) => (cwd, external) =>
  build({
    ...{ absWorkingDir: cwd, entryPoints: ['src/main.mjs'], bundle: true, platform: 'node', logLevel: 'error', external },
    ...{ outfile: `out/main.${options.format === 'esm' ? 'mjs' : 'cjs'}`, ...options },
  });

const webpack = (options) => async (cwd, external) => {
  const stats = await promisify(createRequire(import.meta.url)('webpack'))({
    ...{ context: cwd, entry: './src/main.mjs', target: 'node', ...options },
    output: { path: join(cwd, 'out'), filename: '[name].cjs', module: false },
    externals: Object.fromEntries(external.map((name) => [name, `commonjs ${name}`])),
  });
  expect(stats.toString('errors-warnings')).toBe('webpack compiled successfully');
};

/** The third says whether the bundle tells which package a function came from. Terser takes long over stagelet. */
const BUNDLERS = {
  esbuild: [esbuild({}), 'out/main.cjs', true],
  'esbuild, as a minified ES module with a source map': [esbuild({ format: 'esm', minify: true, sourcemap: true }), 'out/main.mjs', true],
  'webpack, for development': [webpack({ mode: 'development' }), 'out/main.cjs', true],
  'webpack, for production': [webpack({ mode: 'production' }), 'out/main.cjs', false, ['stagelet']],
};

/** The S3 client is large, and bundling it would make each build several times as long. */
const UNUSED = ['@aws-sdk/client-s3'];

tools.describe('a bundle that holds its dependencies', () => {
  test.for(Object.keys(BUNDLERS))('works, or says what to mark external, from %s', { timeout: 180_000 }, async (name) => {
    const [bundle, script, namesPackages, external = []] = BUNDLERS[name];
    const cwd = application(FILES, [...UNUSED, 'decimal.js', 'lodash', 'nanoid', 'semver']);
    const works = { own: 20, builtin: '2', small: [2, 2, '2.1'], chunk: [[2, 1], [0]], page: 200 };
    const advice = (name) => expect.stringContaining(`as external (esbuild: --external:${namesPackages ? name : 'NAME'};`);

    await bundle(cwd, [...UNUSED, ...external]);
    expect(JSON.parse(await node(cwd, [script]))).toEqual({ ...works, lodash: advice('lodash'), keeper: advice('keeper') });
    await bundle(cwd, [...UNUSED, 'lodash', 'lodash/chunk.js', 'keeper', 'stagelet']);
    expect(JSON.parse(await node(cwd, [script]))).toEqual({ ...works, lodash: 'aB2', keeper: 'object' });
  });
});
