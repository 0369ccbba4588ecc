import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { application, installed, node, tools } from './support.js';

const fixture = (name) => readFileSync(join(import.meta.dirname, 'fixtures', name), 'utf8');

tools.describe('Vitest', () => {
  test('runs mocks on the inline backend, and other backends refuse them', async () => {
    const files = {
      ...Object.fromEntries(['prices.ts', 'rates.ts', 'shapes.ts'].map((name) => [name, fixture(name)])),
      'package.json': '{ "type": "module" }',
      'mocks.spec.ts': fixture('mocks.spec.ts').replace('@jest/globals', 'vitest').replace(/\bjest\b/g, 'vi'),
    };
    const args = [installed('vitest/vitest.mjs'), 'run', '--testTimeout=60000', '--reporter=dot'];
    expect(await node(application(files, ['vitest', 'decimal.js', 'lodash']), args, { NO_COLOR: '1' })).toMatch(/Tests +31 passed/);
  });
});
