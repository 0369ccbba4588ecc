import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, launch, project, start } from '../support/index.js';

/** Overwrites data/out, and ends just before a call of the file system on a path with a given ending. */
const PROGRAM = `
  import fs from 'node:fs';
  import { syncBuiltinESMExports } from 'node:module';
  import { createContext } from 'stagelet';
  const [how, call, ending] = process.argv.slice(2);
  const original = fs[call];
  fs[call] = (path, ...rest) => {
    if (!path.endsWith(ending)) return original(path, ...rest);
    fs[call] = original;
    syncBuiltinESMExports();
    how === 'exit' ? process.exit(3) : process.kill(process.pid, how);
  };
  syncBuiltinESMExports();
  await createContext({ backend: 'inline', executors: 1 }).parallelize(['new'], 1).saveAsTextFile('data/out', { overwrite: true });`;

test.each([
  ['SIGKILL', 'between the two renames', 'renameSync', 'parts', 'old\n'],
  ['exit', 'between the two renames', 'renameSync', 'parts', 'old\n'],
  ['SIGKILL', 'while it removes the old output', 'rmSync', '.old', 'new\n'],
  ['exit', 'while it removes the old output', 'rmSync', '.old', 'new\n'],
])('F3: a driver that ends by %s %s leaves one whole output and nothing else', async (how, _, call, ending, content) => {
  const cwd = project({ 'main.mjs': PROGRAM, 'data/out/part-00000': 'old\n' });
  const { code, signal } = await launch(process.execPath, ['main.mjs', how, call, ending], { cwd }).ended;
  expect(signal ?? code).toBe(how === 'exit' ? 3 : how);
  await expect.poll(() => readdirSync(join(cwd, 'data')), { timeout: 20_000 }).toEqual(['out']);
  expect(readFileSync(join(cwd, 'data/out/part-00000'), 'utf8')).toBe(content);
});

test('an old output that a crash of the machine left behind goes once an overwrite has succeeded', async () => {
  const { sc } = start({ backend: 'inline', maxFailures: 1 });
  const others = ['.out.stagelet-live', '.out.stagelet-x.stagelet-dead.old', '.out2.stagelet-dead.old'];
  const root = folder(Object.fromEntries(['.out.stagelet-dead.old', ...others].map((name) => [`${name}/part-00000`, ''])));
  const save = (rdd) => rdd.saveAsTextFile(join(root, 'out'), { overwrite: true });
  await expect(save(sc.range(0, 1).map((n) => n.no.such))).rejects.toThrow('such');
  expect(readdirSync(root)).toContain('.out.stagelet-dead.old');
  await save(sc.range(0, 1));
  expect(readdirSync(root).sort()).toEqual([...others, 'out']);
});
