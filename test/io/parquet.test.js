import { readFileSync } from 'node:fs';
import { parquetMetadata } from 'hyparquet';
import { expect, test } from 'vitest';
import { loadSink } from '../../src/io/index.ts';
import { fileOf, plan, read, readPlan, write } from './helpers.js';

const roundTrip = async (records, options) => read('parquet', await write('parquet', [records], options));

test.each([false, true])('every type is read back, with gzip %s', async (gzip) => {
  const full = {
    text: '\ufeffé😀',
    ratio: NaN,
    flag: false,
    id: 2n ** 63n - 1n,
    time: new Date(-1),
    bytes: Buffer.from([255, 0]),
    grid: [[1, null], [], null],
    items: [{ n: 1, tags: ['a'] }, null, { n: null, tags: null }],
    'a.b': { inner: { x: 1 } },
    ['__proto__']: 'data',
    nothing: null,
  };
  const nulls = Object.fromEntries(Object.keys(full).map((name) => [name, null]));
  expect(await roundTrip([{}, full], { gzip })).toEqual([nulls, full]);
});

test('pairs, lone values and a schema without records can be saved', async () => {
  expect(await roundTrip([['a', 1]])).toEqual([{ _c0: 'a', _c1: 1 }]);
  expect(await roundTrip([['a', 1]], { schema: { word: 'string', count: 'int64' } })).toEqual([
    { word: 'a', count: 1n },
  ]);
  expect(await roundTrip(['a'])).toEqual([{ _c0: 'a' }]);
  expect(await roundTrip([], { schema: { a: 'int32' } })).toEqual([]);
});

test('values that are all null get the type that goes with any other, and names may hold dots', async () => {
  const records = [{ none: null, list: [], s: { 'x.y': 1, x: { y: 2, z: null } } }];
  const path = await write('parquet', [records]);
  const nulls = parquetMetadata(readFileSync(path)).schema.filter(({ logical_type }) => logical_type?.type === 'NULL');
  expect(nulls.map(({ name }) => name)).toEqual(['none', 'element', 'z']);
  expect(await read('parquet', path)).toEqual(records);
});

test('a schema chooses the columns and their types', async () => {
  const schema = { n: 'int32', f: 'float', days: ['date'] };
  const record = { n: 1, f: 0.5, days: [new Date('2024-02-29')] };
  expect(await roundTrip([{ ...record, other: 1 }], { schema })).toEqual([record]);
  await expect(roundTrip([{ n: 1.5 }], { schema })).rejects.toThrow("column 'n' as Parquet: 1.5 does not fit");
  await expect(roundTrip([{ f: 1e40 }], { schema })).rejects.toThrow('does not fit');
  await expect(roundTrip([{ n: 2n ** 63n }])).rejects.toThrow('does not fit');
});

test('partitions settle on one schema, or are refused', async () => {
  const { survey } = await loadSink('parquet');
  const settle = async (...records) => survey.settle(await Promise.all(records.map((one) => survey.scan([[one]], {}))), {});
  expect(await settle({ a: null, id: 1, list: [] }, { a: true, id: 1n, list: [{ x: 'x' }] })).toEqual({
    schema: { a: 'boolean', id: 'int64', list: [{ x: 'string' }] },
  });
  await expect(settle({ a: { b: 1 } }, { a: { b: 'x' } })).rejects.toThrow(
    "'a.b' as Parquet: it holds both double and string",
  );
  await expect(settle({ a: new Set() })).rejects.toThrow('there is no type for');
});

test('a large partition is written as row groups, which splits share out', async () => {
  const records = Array.from({ length: 400 }, (_, id) => ({ id, text: String(id).padEnd(100_000, 'x') }));
  const planned = await plan('parquet', await write('parquet', [records]), { partitions: 6 });
  const partitions = await Promise.all(planned.map((splits) => readPlan('parquet', [splits], { columns: ['id'] })));
  expect(partitions.filter((partition) => partition.length > 0)).toHaveLength(3);
  expect(partitions.flat()).toEqual(records.map(({ id }) => ({ id })));
});

test('a missing column and a broken file are named', async () => {
  const path = await write('parquet', [[{ a: 1 }]]);
  await expect(read('parquet', path, { columns: ['b'] })).rejects.toThrow(
    `${path}: it has no column 'b'. Its columns are a.`,
  );
  for (const broken of [fileOf(''), fileOf(readFileSync(path).subarray(0, -1))]) {
    await expect(read('parquet', broken)).rejects.toThrow(`${broken}: it is cut short`);
  }
});

test('0 and -0 stay apart', async () => {
  const records = [-0, 0, 0, -0, 0, 0].map((zero) => ({ zero, nested: [{ zero, flag: true, text: 'a' }] }));
  expect(await roundTrip(records)).toEqual(records);
});
