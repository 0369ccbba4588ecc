// Installs the package into empty folders, from `npm pack` and from a git URL, and runs the README's word count from
// JavaScript and from TypeScript. It needs the npm registry, and the git URL sees only what is committed.
// Usage: npm run test:install -- [TARBALL]. Given what `npm pack` made, it leaves the build in this checkout alone.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
const [, example] = /```js\n([^]*?)```/.exec(readFileSync(join(root, 'README.md'), 'utf8'));
const { devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const tools = ['typescript', '@types/node'].map((name) => `${name}@${devDependencies[name]}`);

const work = mkdtempSync(join(tmpdir(), 'install-'));

function pack() {
  run(root, 'npm', 'pack', '--loglevel=error', '--pack-destination', work);
  return join(work, readdirSync(work)[0]);
}

try {
  const sources = {
    pack: process.argv[2] ? resolve(process.argv[2]) : pack(),
    git: `git+${pathToFileURL(root)}#${run(root, 'git', 'rev-parse', 'HEAD').trim()}`,
  };
  for (const [name, source] of Object.entries(sources)) {
    const folder = join(work, name);
    mkdirSync(join(folder, 'books'), { recursive: true });
    writeFileSync(join(folder, 'package.json'), '{}');
    writeFileSync(join(folder, 'books', 'a.txt'), 'the cat and the hat\ncat\n');
    writeFileSync(join(folder, 'count.mjs'), example);
    writeFileSync(join(folder, 'typed.mts'), `${example}\nexport const typed: [string, number][] = top;\n`);
    run(folder, 'npm', 'install', '--loglevel=error', '--prefer-offline', source, ...tools);
    run(folder, 'npx', 'tsc', '--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node', 'typed.mts');
    for (const script of ['count.mjs', 'typed.mjs']) {
      assert.equal(run(folder, process.execPath, script), "[ [ 'cat', 2 ], [ 'hat', 1 ] ]\n");
      console.log(`ok: ${script}, installed from ${name}`);
    }
    assert.match(run(folder, 'npx', 'stagelet', '--help'), /shell/);
  }
} finally {
  rmSync(work, { recursive: true, force: true });
}
