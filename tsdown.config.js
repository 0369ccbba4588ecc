import { readdirSync, readFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { defineConfig } from 'tsdown';

const MACHINES = 'src/machines.ts';
const EXECUTOR = 'src/backends/executor-main.ts';
const DRIVER = 'src/index.ts';

/**
 * A module goes into the first of these files whose roots all import it, directly or not. So each process loads few files,
 * and little that only another needs. Other code loads on first use.
 */
const CHUNK_ROOTS = {
  glue: [MACHINES, EXECUTOR],
  charts: [MACHINES, DRIVER],
  engine: [EXECUTOR, DRIVER],
  executor: [EXECUTOR],
  capture: ['src/closure/capture/describe.ts'],
  driver: [DRIVER],
};

/** A module, and all that import it. A `Set` is iterated to its end even as it grows. */
function importersOf(id, graph) {
  const all = new Set([id]);
  for (const known of all) for (const importer of graph.getModuleInfo(known)?.importers ?? []) all.add(importer);
  return all;
}

const groups = Object.entries(CHUNK_ROOTS).map(([name, roots], index, all) => ({
  priority: all.length - index,
  name(id, graph) {
    const importers = importersOf(id, graph);
    // The executor's script starts an executor, so the driver must not load it.
    return id !== resolve(EXECUTOR) && roots.every((root) => importers.has(resolve(root))) ? name : undefined;
  },
}));

const library = {
  entry: {
    index: DRIVER,
    machines: MACHINES,
    testing: 'src/testing/index.ts',
    cli: 'src/cli/main.ts',
    'stagelet-executor': EXECUTOR,
    'stagelet-relay': 'src/cluster/node/relay-main.ts',
  },
  platform: 'node',
  fixedExtension: false,
  dts: true,
  // Each file and each byte adds to the start of every process. The types keep the comments that editors show.
  outputOptions: { comments: { jsdoc: false }, codeSplitting: { groups } },
  plugins: [{ name: 'ascii', generateBundle: escapeToAscii }],
  checks: { pluginTimings: false },
};

/** Node loads a file of plain ASCII faster, and V8 keeps its text in half the memory. */
function escapeToAscii(options, bundle) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  for (const [name, chunk] of Object.entries(bundle)) if (name.endsWith('.js')) chunk.code = chunk.code.replace(/[\u0080-\uffff]/g, escape);
}

/** Dependencies that are ES modules alone, and one that reads files, which a test may have mocked. */
const INLINED = /^(?:nanoid|hyparquet(?:-compressors|-writer)?|fzstd|hysnappy|tinyglobby|fdir)(?:\/|$)/;

// For Jest, whose own `require` cannot load an ES module. Node and bundlers take the ES modules, even for `require`.
const forJest = {
  entry: { index: library.entry.index, machines: library.entry.machines, testing: library.entry.testing },
  outDir: 'dist/for-jest',
  format: 'cjs',
  platform: 'node',
  dts: false,
  deps: { alwaysBundle: [INLINED], onlyBundle: false },
  // The executors' script and the live page lie beside this folder, as they do beside an ES module's file.
  define: { 'import.meta.url': 'require("node:url").pathToFileURL(__dirname).href' },
  outputOptions: { dynamicImportInCjs: false },
  plugins: [
    { name: 'unmocked-builtins', renderChunk: withUnmockedBuiltins },
    { name: 'types', generateBundle: emitTypes },
    { name: 'licences', generateBundle: emitLicences },
  ],
  checks: { pluginTimings: false, legacyCjs: false },
};

/** `jest.mock('fs')` is meant for the code under test. `module` and `process` must remain those of the sandbox. */
function withUnmockedBuiltins(code) {
  return code.replace(/\brequire\(("(?:node:(?!module"|process")[\w/]+|fs|path|url)")\)/g, 'process.getBuiltinModule($1)');
}

function emitTypes() {
  for (const name of Object.keys(forJest.entry)) {
    this.emitFile({ type: 'asset', fileName: `${name}.d.cts`, source: `export * from '../${name}.js';\n` });
  }
}

function emitLicences() {
  const folders = new Set([...this.getModuleIds()].flatMap((id) => /^.*[\\/]node_modules[\\/][^\\/]+/.exec(id) ?? []));
  for (const folder of folders) {
    const source = readFileSync(join(folder, readdirSync(folder).find((name) => /^licen[cs]e/i.test(name))));
    this.emitFile({ type: 'asset', fileName: `${basename(folder)}.LICENSE`, source });
  }
}

// The live page, with its packages inside it, so that it needs no network and users install nothing for it.
const page = {
  entry: 'src/ui/page/main.tsx',
  outDir: 'dist/page',
  tsconfig: 'src/ui/page/tsconfig.json',
  platform: 'browser',
  target: 'es2023',
  minify: true,
  dts: false,
  deps: { onlyBundle: ['preact', '@dagrejs/dagre'] },
  copy: [
    'src/ui/page/{index.html,*.css}',
    { from: 'node_modules/preact/LICENSE', rename: 'preact.LICENSE' },
    { from: 'node_modules/@dagrejs/dagre/LICENSE', rename: 'dagre.LICENSE' },
  ],
  checks: { pluginTimings: false },
};

export default defineConfig([library, forJest, page]);
