import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { read } from './helpers.js';

// Folders as Spark 4.1 left them, checksums and markers included: see fixtures/write-with-spark.py.
const fixture = (name) => fileURLToPath(new URL(`fixtures/spark/${name}`, import.meta.url));
const texts = ['plain', 'a,b', 'say "hi"', 'two\nlines', 'back\\slash', 'end,\\', '\\"', 'é😀', ''];

test('CSV is read with a backslash escape, and refused without', async () => {
  const records = await read('csv', fixture('csv'), { escape: '\\', partitions: 9 });
  expect(records).toEqual([...texts, ''].map((text, id) => ({ id: String(id), text })));
  await expect(read('csv', fixture('csv'))).rejects.toThrow("set escape: '\\\\'");
});

test('JSON Lines', async () => {
  const expected = [...texts.map((text, id) => ({ id, text })), { id: 9 }, { id: 2n ** 63n - 1n, text: 'long' }];
  expect(await read('jsonLines', fixture('json'))).toEqual(expected);
});

test('Parquet types', async () => {
  const full = {
    id: 1,
    long: 2n ** 63n - 1n,
    ratio: 0.5,
    flag: true,
    text: 'é😀',
    bytes: Buffer.from([255, 0]),
    day: new Date('2024-02-29'),
    time: new Date('2024-02-29T12:00:00.123Z'),
    local: new Date('1969-12-31T23:59:59Z'),
    price: -0.07,
    total: 1234.5,
    wide: -1.1,
    tags: ['a', null],
    point: { x: 1.5, cost: 9.99 },
    items: [{ n: 1 }, null, { n: null }],
    grid: [[1], [], null],
    counts: { a: 1, ['__proto__']: 2 },
    names: new Map([[7, 'seven']]),
  };
  const nulls = Object.fromEntries(Object.keys(full).map((name) => [name, null]));
  const empty = { tags: [], point: { x: null, cost: null }, items: [], grid: [], counts: {}, names: new Map() };
  expect(await read('parquet', fixture('types'))).toEqual([full, { ...nulls, ...empty, id: 2 }, { ...nulls, id: 3 }]);
});

test('a Parquet decimal is never rounded', async () => {
  await expect(read('parquet', fixture('decimal'))).rejects.toThrow("Set decimals: 'string'");
  expect(await read('parquet', fixture('decimal'), { decimals: 'string' })).toEqual([
    { exact: '12345678901234567890.123' },
  ]);
});

test.each([1, 2, 7, 50])('Parquet row groups are each read once in %i partitions', async (partitions) => {
  const expected = Array.from({ length: 1000 }, (_, id) => ({ id: BigInt(id) }));
  expect(await read('parquet', fixture('groups'), { partitions })).toEqual(expected);
});
