import { defineConfig } from 'tsdown';

export default defineConfig({
  entry: {
    index: 'src/index.ts',
    machines: 'machines/index.ts',
    testing: 'src/testing/index.ts',
    cli: 'src/cli/main.ts',
    'stagelet-executor': 'src/backends/executor-main.ts',
  },
  platform: 'node',
  fixedExtension: false,
  dts: true,
  checks: { pluginTimings: false },
});
