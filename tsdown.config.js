import { defineConfig } from 'tsdown';

const library = {
  entry: {
    index: 'src/index.ts',
    machines: 'machines/index.ts',
    testing: 'src/testing/index.ts',
    cli: 'src/cli/main.ts',
    'stagelet-executor': 'src/backends/executor-main.ts',
    'stagelet-relay': 'src/cluster/driver/relay-main.ts',
  },
  platform: 'node',
  fixedExtension: false,
  dts: true,
  checks: { pluginTimings: false },
};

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
    'src/ui/page/{index.html,style.css}',
    { from: 'node_modules/preact/LICENSE', rename: 'preact.LICENSE' },
    { from: 'node_modules/@dagrejs/dagre/LICENSE', rename: 'dagre.LICENSE' },
  ],
  checks: { pluginTimings: false },
};

export default defineConfig([library, page]);
