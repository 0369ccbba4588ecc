import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/index.js';

// In a process of its own, where an error that the engine leaves uncaught is fatal.
test('1,000 random programs give the right answers under faults, and every transition is taken', { timeout: 900_000 }, async () => {
  const { code, stdout, stderr } = await launch(process.execPath, ['test/simulator/coverage.mjs', '1000'], { cwd: ROOT }).ended;
  expect(stderr).toBe('');
  expect(stdout.match(/^Never taken.*/gm)).toBeNull();
  expect(stdout).toMatch(/^(\d\d+) of \1 transitions taken/m);
  expect(code).toBe(0);
});
