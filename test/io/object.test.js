import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { fileOf, read, readPlan, write } from './helpers.js';

const batches = [
  [1, 2.5, 'é😀', null, undefined, true, 2n ** 70n],
  [],
  [
    ['key', { at: new Date(0), list: [1, 2] }],
    ['other', { at: new Date(1), list: [] }],
  ],
  [Buffer.from('hi'), new Map([[1, new Set(['a'])]])],
];

test.each(['version-1.objects', 'version-1-gzip.objects'])('%s can still be read', async (name) => {
  expect(await read('object', fileURLToPath(new URL(`fixtures/${name}`, import.meta.url)))).toEqual(batches.flat());
});

test.each([false, true])('any split gives the records written, with gzip %s', async (gzip) => {
  const path = await write('object', batches, { gzip });
  for (const partitions of [1, 2, 5, 100]) expect(await read('object', path, { partitions })).toEqual(batches.flat());
  expect(await readPlan('object', [[{ path, offset: 0, length: readFileSync(path).length }]])).toEqual(batches.flat());
  expect(await read('object', await write('object', [], { gzip }))).toEqual([]);
});

test('a file cut at any byte, changed at any byte or extended is an error that names it', async () => {
  const bytes = readFileSync(await write('object', [[1, 2], ['a']]));
  const cut = Array.from(bytes, (_, length) => bytes.subarray(0, length));
  const changed = Array.from(bytes, (_, at) => bytes.map((byte, index) => (index === at ? byte ^ 1 : byte)));
  for (const content of [...cut, ...changed, Buffer.concat([bytes, bytes])]) {
    const path = fileOf(content);
    for (const partitions of [1, 3]) await expect(read('object', path, { partitions })).rejects.toThrow(path);
  }
});

test('a newer format asks for an upgrade', async () => {
  await expect(read('object', fileOf('STAGELET\x02\x00'))).rejects.toThrow(/format 2.*Upgrade/);
});

test('R3: records that were saved with an object in common each get their own, unless it is huge', async () => {
  const saved = (common) => write('object', [Array.from({ length: 50 }, (_, id) => ({ id, common, again: common }))]);
  const warnings = [];
  const options = { warn: (message) => warnings.push(message) };
  const records = await read('object', await saved(new Map([['day', new Date(0)]])), options);
  for (const { common } of records) common.get('day').setTime(common.get('day').getTime() + 1);
  expect(records.map(({ again }) => again.get('day').getTime())).toEqual(Array(50).fill(1));
  expect(warnings).toEqual([]);

  expect(await read('object', await saved(new Set(Array(100_000).keys())), options)).toHaveLength(50);
  expect(warnings).toEqual([expect.stringContaining('a change to one record may show in others')]);
});
