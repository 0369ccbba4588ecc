import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { parquetMetadata } from 'hyparquet';
import { expect, test } from 'vitest';
import { loadSink } from '../../src/io/index.ts';
import { duckdb } from '../support/duckdb.js';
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

const footerOf = (path) => parquetMetadata(new Uint8Array(readFileSync(path)).buffer);
const FLAT = { schema: { text: 'string', number: 'double' } };

test('columns of strings and doubles come back exactly, with their true bounds', async () => {
  const unit = fc.constantFrom('', '\0', 'a', '\x7f', '\x80', 'é', '\uffff', '😀', 'x'.repeat(23));
  const texts = fc.array(unit, { maxLength: 4 }).map((units) => units.join(''));
  const numbers = fc.oneof(fc.double(), fc.constantFrom(0, -0, NaN, 1));
  const pools = fc.array(fc.record({ text: fc.option(texts), number: fc.option(numbers) }, { noNullPrototype: true }), { minLength: 1 });
  await fc.assert(fc.asyncProperty(pools, fc.array(fc.nat(), { minLength: 1, maxLength: 150, size: 'max' }), async (pool, picks) => {
    const records = picks.map((pick) => pool[pick % pool.length]);
    const path = await write('parquet', [records], FLAT);
    expect(await read('parquet', path)).toEqual(records);

    const [text, number] = footerOf(path).row_groups[0].columns.map((column) => column.meta_data.statistics);
    const sorted = records.flatMap((record) => record.text ?? []).sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    expect(text.null_count).toBe(BigInt(records.length - sorted.length));
    if (text.is_min_value_exact !== false) expect(text.min_value).toBe(sorted[0]);
    if (text.is_max_value_exact !== false) expect(text.max_value).toBe(sorted.at(-1));
    const ordered = records.flatMap((record) => record.number ?? []).filter((value) => !Number.isNaN(value));
    const bounds = ordered.length === 0 ? [undefined, undefined] : [Math.min(...ordered) || -0, Math.max(...ordered) || 0];
    expect([number.min_value, number.max_value]).toEqual(bounds);
  }), { seed: 3, numRuns: 60 });
});

test('DuckDB reads columns of several pages, with a dictionary, without, and after one was given up', async () => {
  const records = Array.from({ length: 70_000 }, (_, at) => ({
    few: at % 11 === 0 ? null : `é${at % 300}`,
    unique: at % 7 === 0 ? null : String(at % 9 === 0 ? 1 : at).padStart(24),
    number: at % 5 === 0 ? null : at % 50_000,
  }));
  const path = await write('parquet', [records]);
  const columns = footerOf(path).row_groups[0].columns.map((column) => column.meta_data.encoding_stats.at(-1));
  expect(columns.map(({ encoding, count }) => [encoding, count])).toEqual([['RLE_DICTIONARY', 1], ['PLAIN', 2], ['PLAIN', 1]]);
  const [{ text }] = await duckdb(
    `select string_agg(concat(few, '|', "unique", '|', number::int), ';' order by file_row_number) as text
    from read_parquet('${path}', file_row_number = true)`,
  );
  expect(text === records.map((record) => Object.values(record).join('|')).join(';')).toBe(true);
});
