// `npm run test:quick`: the tests that cover most of the engine for the least time. None needs another program.
import { defineConfig } from 'vitest/config';
import all from '../vitest.config.js';

export default defineConfig({
  test: {
    ...all.test,
    include: [
      'test/machines/*.test.js',
      'test/runner/{tasks,blocks,glue}.test.js',
      'test/storage/{gate,locks}.test.js',
      'test/simulator/scenarios.test.js',
      'test/api/oracle.test.js',
      'test/project/{spec,manual}.test.js',
    ],
    // The operators are the same on every backend, so the inline one is enough.
    testNamePattern: /^(?!on the (process|thread|nats) backend)/,
    isolate: false,
    reporters: 'dot',
  },
});
