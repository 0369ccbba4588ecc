import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** Vitest starts with the largest files. These are short, but take minutes, and would leave cores idle at the end. */
const LONG = /\/(simulator\/fuzz|chaos|namespaces|packages|jest|explorer)\.test\.js$/;

class LongFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => LONG.test(b.moduleId) - LONG.test(a.moduleId));
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.{js,ts}'],
    setupFiles: ['test/support/check-titles.js'],
    // Each test file starts executors of its own, so more workers than this only slow one another down.
    maxWorkers: Math.min(4, availableParallelism()),
    sequence: { sequencer: LongFirst },
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests that import 'stagelet' get the built package, loaded by Node as a user's program would load it.
    server: { deps: { external: [/\/dist\//] } },
  },
});
