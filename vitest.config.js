import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.{js,ts}'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests that import 'stagelet' get the built package, loaded by Node as a user's program would load it.
    server: { deps: { external: [/\/dist\//] } },
  },
});
