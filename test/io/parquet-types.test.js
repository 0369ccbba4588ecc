import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ByteWriter, ParquetWriter } from 'hyparquet-writer';
import { describe, expect, test } from 'vitest';
import { fileOf, folderOf, read } from './helpers.js';

// Files as DuckDB 2.0, pyarrow and Spark 4.1 wrote them: see the scripts in fixtures/.
const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}${name.startsWith('spark') ? '' : '.parquet'}`, import.meta.url));
const rowsOf = (name, options) => read('parquet', fixture(name), options);
const AS_TEXT = { timestamps: 'string', decimals: 'string' };

/** A list of one field is written in the usual way, and then described in the footer as another writer would. */
function describedAs(outer, repeated, leaf = {}) {
  const schema = [
    { name: 'root', num_children: 1 },
    { name: 'x', repetition_type: 'OPTIONAL', converted_type: 'LIST', num_children: 1 },
    { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
    { name: 'element', repetition_type: 'REQUIRED', type: 'INT32' },
  ];
  const bytes = new ByteWriter();
  const writer = new ParquetWriter({ writer: bytes, schema, statistics: false });
  writer.write({ columnData: [{ name: 'x', data: [[1, 2], [], null] }] });
  [outer, repeated, leaf].forEach((changes, index) => Object.assign(schema[index + 1], changes));
  writer.finish();
  return fileOf(bytes.getBytes());
}

describe('logical types', () => {
  test("DuckDB's", async () => {
    expect(await rowsOf('duckdb/types')).toEqual([
      {
        u8: 255, u32: 2 ** 32 - 1, u64: 2n ** 64n - 1n, i8: -128,
        json: { id: 9007199254740993n },
        interval: { months: 14, days: 3, milliseconds: 4005 },
        uuid: '0a1b2c3d-0000-4000-8000-0123456789ff',
        enum: 'b',
        time: 86_399_000_001n,
        nanos: new Date(-1), zoned: new Date('2024-02-29T12:00Z'), seconds: new Date('2024-02-29T12:00Z'),
        array: [1, 2],
        map: new Map([[[1], 'a']]),
        point: { type: 'Point', coordinates: [1, 2] },
        s: { 'x.y': 1, x: { y: 2 } },
        's.x.y': 3,
      },
    ]);
  });

  test("pyarrow's", async () => {
    expect(await rowsOf('pyarrow/types')).toEqual([
      { half: -1.5, nothing: null, fixed: Buffer.from('ab'), millis: 3_723_004, nanos: 1n, last: new Date('2262-04-11T23:47:16.854Z'), odd: { ['__proto__']: 1n } },
    ]);
  });

  test("timestamps: 'string' keeps every digit", async () => {
    const [[duckdb], [pyarrow], [spark]] = await Promise.all(['duckdb/types', 'pyarrow/types', 'spark/legacy'].map((name) => rowsOf(name, AS_TEXT)));
    expect(duckdb).toMatchObject({ time: '23:59:59.000001', nanos: '1969-12-31T23:59:59.999999999', zoned: '2024-02-29T12:00:00.000001Z' });
    expect(pyarrow).toMatchObject({ millis: '01:02:03.004', nanos: '00:00:00.000000001', last: '2262-04-11T23:47:16.854775807' });
    expect(spark.time).toBe('2600-01-02T03:04:05.678901000Z');
  });

  test('a Date that loses digits is warned of, unless it was asked for', async () => {
    const warningsOf = async (options) => {
      const warnings = [];
      await rowsOf('duckdb/types', { ...options, warn: (message) => warnings.push(message.match(/'(\w+)' has times finer/)[1]) });
      return warnings;
    };
    expect([await warningsOf({}), await warningsOf({ timestamps: 'date' })]).toEqual([['nanos', 'zoned'], []]);
  });

  test.each([
    ['timestamp', 'infinity'], ['zoned', '-infinity'], ['nanos', 'infinity'], ['date', '-infinity'],
    ['far', '+300000-01-02'], ['late', '+290000-01-02T03:04:05.000000'],
  ])('the %s %s is refused as a Date, and read as text', async (name, text) => {
    await expect(rowsOf('duckdb/extremes', { columns: [name] })).rejects.toThrow(`column '${name}': a Date cannot hold ${text}. Set timestamps: 'string'.`);
    expect(await rowsOf('duckdb/extremes', { columns: [name], ...AS_TEXT })).toEqual([{ [name]: text }]);
  });

  test.each([
    ['duckdb/extremes', 'nested', "'nested.until': a Date cannot hold"],
    ['duckdb/extremes', 'measured', "'measured': GeoJSON cannot hold"],
    ['duckdb/variant', 'v', "'v': a number would round 12345678901234567890.123"],
    ['pyarrow/refused', 'twin', "'twin': two columns have that name"],
    ['pyarrow/refused', 'fields', "'fields': two of its fields have the same name"],
    ['pyarrow/refused', 'text', "'text': it is marked as text, but is not valid UTF-8"],
    ['pyarrow/refused', 'json', "'json': it is marked as JSON, but is not"],
  ])('in %s, %s is refused by name', async (name, column, words) => {
    await expect(rowsOf(name, { columns: [column] })).rejects.toThrow(`${fixture(name)}, column ${words}`);
  });

  test('the columns beside a refused one can be read', async () => {
    expect(await rowsOf('pyarrow/refused', { columns: ['id'] })).toEqual([{ id: 1 }]);
  });

  test('variants, shredded or not', async () => {
    expect((await rowsOf('spark/variant')).map(({ v }) => v)).toStrictEqual([
      { value: 1, metadata: { ['__proto__']: [0, false, '', null] }, price: 0.1, id: 9007199254740993n },
      { value: 'text', price: 0, more: true },
      [1, { a: [] }],
      null,
      null,
    ]);
    expect((await rowsOf('duckdb/variant', AS_TEXT)).map(({ v }) => v)).toEqual([
      { n: 0, on: '2024-02-29', bytes: Buffer.from('a'), list: [1.5] }, 0, 'long'.repeat(20), '12345678901234567890.123', 'infinity',
    ]);
  });
});

describe('older layouts', () => {
  test("Spark's legacy lists and maps", async () => {
    expect(await rowsOf('spark/legacy')).toEqual([
      {
        ints: [1, 2], pairs: [{ a: 1, b: 2 }], singles: [{ a: 1 }], grid: [[1], [2, 3]], maps: [{ k: 1 }], holders: [{ list: [1] }],
        bag: [{ a: 1 }, null], byId: new Map([[1, [{ a: 1 }]]]), price: 1.5, time: new Date('2600-01-02T03:04:05.678Z'),
      },
    ]);
  });

  test.each([
    ["Thrift's list", {}, { name: 'x_tuple' }, [[{ element: 1 }, { element: 2 }], [], null]],
    ['a list with only the newer annotation', { converted_type: undefined, logical_type: { type: 'LIST' } }, {}, [[1, 2], [], null]],
    ["Protocol Buffers' bare repeated field", { converted_type: undefined }, {}, [{ list: [{ element: 1 }, { element: 2 }] }, { list: [] }, null]],
    ['a map with the annotation of its entries, and no values', { converted_type: 'MAP_KEY_VALUE' }, {}, [new Map([[1, null], [2, null]]), new Map(), null]],
  ])('%s', async (_, outer, repeated, values) => {
    expect((await read('parquet', describedAs(outer, repeated))).map(({ x }) => x)).toEqual(values);
  });

  test('a decimal may have only the newer annotation, and an annotation that does not fit is refused', async () => {
    const [{ x }] = await read('parquet', describedAs({}, {}, { logical_type: { type: 'DECIMAL', scale: 2, precision: 9 } }));
    expect(x).toEqual([0.01, 0.02]);
    await expect(read('parquet', describedAs({}, {}, { logical_type: { type: 'UUID' } }))).rejects.toThrow("column 'x': this reader knows no UUID that is stored as INT32");
  });
});

describe('pages', () => {
  test.each(['pages-1', 'pages-2'])('records are put together over the many pages and groups of %s', async (name) => {
    const expected = Array.from({ length: 300 }, (_, id) => ({
      id,
      text: id % 7 === 0 ? null : `t${id % 5}`,
      lists: id % 5 === 0 ? null : [Array(id % 3).fill(id), null].slice(0, id % 4),
    }));
    expect(await rowsOf(`pyarrow/${name}`, { partitions: 3 })).toEqual(expected);
  });

  test('a page whose checksum is wrong is refused', async () => {
    expect(await rowsOf('pyarrow/checksums')).toEqual([{ word: 'first' }, { word: 'second' }]);
    const bytes = readFileSync(fixture('pyarrow/checksums'));
    bytes.write('w', bytes.indexOf('first'));
    await expect(read('parquet', fileOf(bytes))).rejects.toThrow(/column 'word': .*the checksum of a page is wrong/);
  });

  test('a page header that lacks the lengths of its levels is refused', async () => {
    const bytes = readFileSync(fixture('pyarrow/pages-2')).with(70, 116);
    await expect(read('parquet', fileOf(bytes))).rejects.toThrow(/column 'id': .*the header of a page does not fit it/);
  });

  test('a footer with a negative count of fields is refused', async () => {
    await expect(read('parquet', describedAs({ num_children: -1 }, {}))).rejects.toThrow('its footer is damaged (a count is negative)');
  });

  test('damage at any byte before the footer gives the right records, or an error that names the column', async () => {
    const bytes = readFileSync(fixture('pyarrow/checksums'));
    for (let at = 4; at < bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8); at++) {
      const outcome = await read('parquet', fileOf(bytes.with(at, bytes[at] ^ 2))).catch(({ message }) => message);
      expect(outcome, `byte ${at}`).toEqual(Array.isArray(outcome) ? [{ word: 'first' }, { word: 'second' }] : expect.stringContaining("column 'word'"));
    }
  });
});

test('R3: no two records share an object, even where the file stores a value once', async () => {
  const objectsIn = (value) => (typeof value !== 'object' ? [] : [value, ...Object.values(value).flatMap(objectsIn)]);
  const rows = await rowsOf('duckdb/repeats');
  const objects = objectsIn(rows);
  expect([rows.length, new Set(objects).size]).toEqual([50, objects.length]);
  rows[0].bytes.fill(0);
  expect(rows[1].bytes).toEqual(Buffer.from('a'));
});

test('empty markers are passed over, but not an empty file that should hold data', async () => {
  const folder = folderOf({ 'a.parquet': readFileSync(fixture('pyarrow/checksums')), 'x_$folder$': '', 'sub/DONE': '' });
  for (const path of [folder, join(folder, '*')]) expect(await read('parquet', path)).toHaveLength(2);
  for (const path of [[folder, join(folder, 'sub/DONE')], join(folder, 'sub'), [folder, folderOf({ 'b.parquet': '' })], [folder, folderOf({ 'part-00001': '' })]])
    await expect(read('parquet', path)).rejects.toThrow('it is cut short');
});
