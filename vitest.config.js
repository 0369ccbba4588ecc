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

// Node parses these certificates as each process starts, which takes 50 ms. The tests start thousands, and stay on this machine.
delete process.env.NODE_EXTRA_CA_CERTS;

export default defineConfig({
  test: {
    include: ['test/**/*.test.{js,ts}'],
    setupFiles: ['test/support/check-titles.js'],
    // Some files mostly wait for servers and timers. The others start executors, so many more workers would slow them down.
    maxWorkers: Math.min(4, availableParallelism() + 1),
    sequence: { sequencer: LongFirst },
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests that import 'stagelet' get the built package, loaded by Node as a user's program would load it.
    server: { deps: { external: [/\/dist\//] } },
  },
});
