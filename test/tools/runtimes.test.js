import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/index.js';
import { needs } from '../support/needs.js';
import { application, printing, tools } from './support.js';

for (const [name, args] of [['Bun', ['--no-install']], ['Deno', ['run', '--allow-all', '--cached-only']]]) {
  const runtime = needs({ name, variable: name.toUpperCase(), commands: [name.toLowerCase()] });
  runtime.describe(name, () => {
    test('is told in one sentence to use Node', async () => {
      const cwd = application({ 'package.json': '{}', 'main.mjs': printing('async () => 1', ['process']) });
      const env = { ...process.env, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
      const { code, stderr } = await launch(runtime.path, [...args, 'main.mjs'], { cwd, env }).ended;
      expect(code).toBe(1);
      expect(stderr).toMatch(new RegExp(`stagelet cannot run on ${name}, .*: run this program with node\\.`));
    });
  });
}

tools.describe('engines', () => {
  test('admits no Node that a dependency rules out', () => {
    const { subset } = createRequire(import.meta.url)('semver');
    const read = (name) => JSON.parse(readFileSync(join(ROOT, name), 'utf8'));
    const { node } = read('package.json').engines;
    const stricter = Object.entries(read('package-lock.json').packages)
      .filter(([, { dev, engines }]) => !dev && !subset(node, engines?.node ?? '*'))
      .map(([path, { engines }]) => `${path}: ${engines.node}`);
    expect(stricter).toEqual([]);
  });
});
