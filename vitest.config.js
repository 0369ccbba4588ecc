import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.{js,ts}'],
    setupFiles: ['test/support/check-titles.js'],
    // Each test file starts executors of its own, so more workers than this only slow one another down.
    maxWorkers: Math.min(4, availableParallelism()),
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests that import 'stagelet' get the built package, loaded by Node as a user's program would load it.
    server: { deps: { external: [/\/dist\//] } },
  },
});
