import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { describe, expect, test } from 'vitest';
import { nodeInput } from '../../src/ports/node-input.ts';
import { folderOf } from './helpers.js';

const folderWith = (...names) => folderOf(Object.fromEntries(names.map((name) => [name, 'x'])));

async function list(folder, ...patterns) {
  const files = await nodeInput.list(patterns.map((pattern) => join(folder, pattern)));
  return files.map(({ path }) => relative(folder, path).replaceAll('\\', '/'));
}

const tree = folderWith('b.txt', 'a.txt', 'c.csv', '_SUCCESS', '.a.txt.crc', '_tmp/t.txt', 'sub/d.txt', 'sub/_e.txt');

test.each([
  ['.', ['a.txt', 'b.txt', 'c.csv', 'sub/d.txt']],
  ['*', ['a.txt', 'b.txt', 'c.csv', 'sub/d.txt']],
  ['**', ['a.txt', 'b.txt', 'c.csv', 'sub/d.txt']],
  ['*.txt', ['a.txt', 'b.txt']],
  ['**/*.txt', ['a.txt', 'b.txt', 'sub/d.txt']],
  ['{c,a}.*', ['a.txt', 'c.csv']],
  ['_SUCCESS', ['_SUCCESS']],
  ['_tmp/*', ['_tmp/t.txt']],
  ['*/_e.txt', ['sub/_e.txt']],
])('%s stands for %j', async (pattern, names) => {
  expect(await list(tree, pattern)).toEqual(names);
});

test('a list keeps its order and its repeats, and a relative path becomes absolute', async () => {
  expect(await list(tree, 'b.txt', '*.txt')).toEqual(['b.txt', 'a.txt', 'b.txt']);
  const path = join(tree, 'a.txt');
  expect(await nodeInput.list([relative('.', path)])).toEqual([{ path, size: 1, version: expect.any(String) }]);
});

test('a name with glob characters is read as itself', async () => {
  const folder = folderWith('a[1].txt', 'a1.txt', 'in (old) [2]/x.txt');
  expect(await list(folder, 'a[1].txt')).toEqual(['a[1].txt']);
  expect(await list(folderWith('!b (1).txt', '!b 1.txt', 'c.txt'), '!b (*).txt', '[!!].txt')).toEqual([
    '!b (1).txt',
    'c.txt',
  ]);
  expect(await list(folder, 'in (old) [2]', 'in (old) [2]/*.txt')).toEqual([
    'in (old) [2]/x.txt',
    'in (old) [2]/x.txt',
  ]);
});

test('a pattern that matches nothing is named, but empty output is empty', async () => {
  await expect(list(tree, 'a.txt', '*.json')).rejects.toThrow(`No file matches ${join(tree, '*.json')}`);
  await expect(list(tree, 'missing/a.txt')).rejects.toThrow('No file matches');
  await expect(list(folderWith('.hidden'), '.')).rejects.toThrow('holds no files');
  expect(await list(folderWith('_SUCCESS'), '.')).toEqual([]);
  const outputs = folderWith('a/_SUCCESS', 'b/_SUCCESS');
  for (const pattern of ['.', '*', 'a/*.parquet', '*/*.parquet']) expect(await list(outputs, pattern)).toEqual([]);
  for (const pattern of ['a/one.parquet', 'c/*']) await expect(list(outputs, pattern)).rejects.toThrow('No file matches');
});

test("Hadoop's markers for folders are passed over", async () => {
  expect(await list(folderOf({ 'a_$folder$': '', 'a/b': '' }), '.', '*')).toEqual(['a/b', 'a/b']);
});

describe.skipIf(process.platform === 'win32')('special files', () => {
  test('links are followed, but not in circles', async () => {
    const folder = folderWith('in/a.txt', 'elsewhere/b.txt');
    symlinkSync('../elsewhere', join(folder, 'in/folder'));
    symlinkSync('a.txt', join(folder, 'in/link.txt'));
    expect(await list(folder, 'in/*/*.txt')).toEqual(['in/folder/b.txt']);
    const all = ['in/a.txt', 'in/folder/b.txt', 'in/link.txt'];
    for (const pattern of ['in/*', 'in/**/*.txt']) expect(await list(folder, pattern)).toEqual(all);
    symlinkSync('.', join(folder, 'in/loop'));
    for (const pattern of ['in', 'in/**/*.txt']) expect(await list(folder, pattern)).toEqual(all);
  });

  test.each(['odd.txt', '.', '*.txt'])('a pipe or a broken link is refused by way of %s', async (pattern) => {
    const [piped, linked] = [folderWith('a.txt'), folderWith('a.txt')];
    execFileSync('mkfifo', [join(piped, 'odd.txt')]);
    symlinkSync('gone', join(linked, 'odd.txt'));
    await expect(list(piped, pattern)).rejects.toThrow('odd.txt: it is a pipe');
    await expect(list(linked, pattern)).rejects.toThrow('odd.txt');
  });
});
