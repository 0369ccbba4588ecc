import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/index.js';

test('jobs give the right answers while executors are killed and their files damaged', { timeout: 180_000 }, async () => {
  const { code, stdout, stderr } = await launch(process.execPath, [join(ROOT, 'test/chaos/chaos.mjs'), '25', '1']).ended;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toContain('All 25 jobs gave the right answers');
  for (const name of ['killed', 'executors replaced', 'stages resubmitted']) expect(stdout).toMatch(new RegExp(`^${name}: [1-9]`, 'm'));
});
