import { readFileSync } from 'node:fs';
import { DuckDBInstance } from '@duckdb/node-api';
import * as fc from 'fast-check';
import { parquetMetadata } from 'hyparquet';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { createContext } from 'stagelet';
import { afterAll, describe, expect, test } from 'vitest';
import { conditionOf } from '../../src/closure/index.ts';
import { eventsDuring } from '../api/support.js';
import { checkTable, conditions, parquetOf, rows, tableCases } from '../simulator/tables.js';
import { fileOf, folderOf, read } from './helpers.js';

const sc = createContext({ backend: 'inline', executors: 1, maxFailures: 1, progress: false, checkpointDir: folderOf() });
afterAll(() => sc.stop());

const CSV = fileOf('a,b,c\n1,2,3\n4,5,6\n');
const ids = Array.from({ length: 100 }, (_, id) => id);
const columnData = [
  { name: 'id', type: 'INT32', data: ids },
  { name: 'name', type: 'STRING', data: ids.map((id) => `name ${id}`) },
];
const PARQUET_BYTES = Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 10 }));
const PARQUET = fileOf(PARQUET_BYTES);

const readsOf = (rdd) => /, reads (.*)/.exec(rdd.toDebugString())?.[1];

/** What an action gives, and how many records it took from files. */
async function counted(action) {
  let answer;
  const ends = await eventsDuring(sc, 'attemptEnd', async () => (answer = await action()));
  return [answer, ends.reduce((sum, { metrics }) => sum + metrics.inputRecords, 0)];
}

describe('fields', () => {
  const second = (_, { b }) => b;
  const viaSecond = (row) => second(0, row);
  const keysOf = (row) => Object.keys(row);
  const name = 'b';

  test.each([
    [(row) => row.a + row['c'], 'only [a, c]', ['13', '46']],
    [({ b, missing = '!' }) => b + missing, 'only [b, missing]', ['2!', '5!']],
    [(row) => [0].map(() => row?.c.length)[0], 'only [c]', [1, 1]],
    [(row) => row.a + viaSecond(row), 'only [a, b]', ['12', '45']],
    [() => 0, 'no fields', [0, 0]],
    [(row) => keysOf(row).length, undefined, [3, 3]],
    [(row) => row[name], undefined, ['2', '5']],
    [({ a, ...rest }) => a + rest.c, undefined, ['13', '46']],
    [(...all) => all[0].c, undefined, ['3', '6']],
    [new Function('row', 'return arguments[0].c'), undefined, ['3', '6']],
    [new Function('row', 'with (row) return typeof c'), undefined, ['string', 'string']],
    [new Function('row', "return row.hasOwnProperty('c')"), undefined, [true, true]],
    [(row) => 'c' in row, undefined, [true, true]],
    [(row) => JSON.stringify({ row }).length, undefined, [33, 33]],
    [second.bind(undefined, 0), undefined, ['2', '5']],
  ])('F4: %s reads %s', async (fn, reads, answer) => {
    const rdd = sc.csvFile(CSV, 1).map(fn);
    expect([readsOf(rdd), await rdd.collect()]).toEqual([reads, answer]);
  });

  test('F4: a function that is replaced while the task runs is not trusted', async () => {
    const fn = new Function('let get = (row) => row.a; return (row) => [get(row), (get = (next) => next.c, 0)][0]')();
    expect(await sc.csvFile(CSV, 1).map(fn).collect()).toEqual(['1', '6']);
  });

  test('F4: each stage reads what it needs, and all that two chains of one stage need', async () => {
    const table = sc.csvFile(CSV, 1);
    const both = table.map((row) => row.a).union(table.map((row) => row.b));
    expect([readsOf(both), await both.collect()]).toEqual(['only [a, b]', ['1', '4', '2', '5']]);
    const joined = table.keyBy((row) => row.a).mapValues((row) => row.c).join(table.keyBy((row) => row.a));
    expect(readsOf(joined)).toBe('only [a, c], or all fields');
    expect(await joined.lookup('1')).toEqual([['3', { a: '1', b: '2', c: '3' }]]);
  });

  test.each([
    ['cache', (rdd) => rdd.cache()],
    ['checkpoint', (rdd) => (rdd.checkpoint(), rdd)],
    ['localCheckpoint', (rdd) => (rdd.localCheckpoint(), rdd)],
    ['durable', (rdd) => rdd.durable('rows')],
  ])('F4, F5: %s keeps whole rows, and all of them', async (_, keep) => {
    const kept = keep(sc.parquetFile(PARQUET, 1).filter((row) => row.id >= 5));
    expect(await kept.filter((row) => row.id > 98).map((row) => row.id).collect()).toEqual([99]);
    expect(await kept.collect()).toEqual(ids.slice(5).map((id) => ({ id, name: `name ${id}` })));
  });

  test('F6: a bad record is found in a field that nothing reads', async () => {
    const path = fileOf(Buffer.from('a,b\n1,2\n3,\xff\n4,"x"y\n5,6,7\n8,9\n', 'latin1'));
    await expect(sc.csvFile(path).map((row) => row.a).count()).rejects.toThrow('line 3: it is not valid UTF-8');
    const skipping = sc.csvFile(path, { onBadRecord: 'skip' }).map((row) => row.a);
    const ends = await eventsDuring(sc, 'jobEnd', async () => expect(await skipping.collect()).toEqual(['1', '8']));
    expect(ends.at(-1).badRecords).toBe(3);
  });

  test('a Parquet column that nothing reads is not fetched, but a misspelt one is still refused', async () => {
    const bytes = Buffer.from(PARQUET_BYTES);
    const { meta_data: chunk } = parquetMetadata(new Uint8Array(bytes).buffer).row_groups[3].columns[1];
    const start = Number(chunk.dictionary_page_offset ?? chunk.data_page_offset);
    const table = sc.parquetFile(fileOf(bytes.fill(255, start, start + Number(chunk.total_compressed_size))), 1);
    expect(await table.map((row) => row.id).sum()).toBe(4950);
    await expect(table.map((row) => row.name).count()).rejects.toThrow("column 'name': it is damaged");
    await expect(sc.parquetFile(PARQUET, { columns: ['id', 'nmae'] }).count()).rejects.toThrow("no column 'nmae'");
  });

  test('a CSV file that is saved as it is has its columns found from the top of each split', async () => {
    const folder = folderOf({ 'a.csv': `x,y\n${'1,2\n'.repeat(60_000)}`, 'b.csv': `x,z,\n${'3,4,\n'.repeat(20_000)}5,6,7\n` });
    const [, records] = await counted(() => sc.csvFile(folder, 1).saveAsCsv(`${folder}-out`));
    expect(records).toBeGreaterThan(80_001);
    expect(records).toBeLessThan(1.5 * 80_001);
    const lines = readFileSync(`${folder}-out/part-00000.csv`, 'utf8').trim().split(/\r?\n/);
    expect([lines.length, lines[0], lines.at(-1)]).toEqual([80_002, 'x,y,z,_c2', '5,,6,7']);
  });
});

describe('row groups', () => {
  const table = () => sc.parquetFile(PARQUET, 1);

  test('F5: those that the filters rule out are skipped, and a failing row keeps its number', async () => {
    const from = 42;
    const rdd = table().filter(({ id }) => id >= from).filter((row) => row.id < 45 || row.name === 'name 99');
    expect(readsOf(rdd)).toBe(`all fields of the row groups that may have id >= 42 && (id < 45 || name === 'name 99')`);
    expect(await counted(() => rdd.map((row) => row.id).collect())).toEqual([[42, 43, 44, 99], 20]);
    await expect(rdd.map((row) => row.id === 99 && row.missing.length).count()).rejects.toThrow('row 100.');
  });

  test('F5: none is skipped above a step that would notice', async () => {
    const seen = sc.accumulator(0);
    const isLast = (row) => row.id === 99;
    expect(await counted(() => table().filter(() => (seen.add(1), true)).filter(isLast).count())).toEqual([1, 100]);
    expect(seen.value).toBe(100);
    expect(await counted(() => table().sample(false, 1, 1).filter(isLast).count())).toEqual([1, 100]);
    const whole = table();
    expect(await whole.filter(isLast).union(whole).count()).toBe(101);
    let least = 5;
    expect(await table().filter((row) => row.id < least && ++least).count()).toBe(100);
  });

  test('F5: the columns of folders stand in place of those of the file', async () => {
    const folder = folderOf({ 'id=500/part.parquet': PARQUET_BYTES, 'id=7/part.parquet': PARQUET_BYTES });
    const rdd = sc.parquetFile(folder, { hivePartitioning: true }).filter((row) => row.id > 200);
    expect(await counted(() => rdd.count())).toEqual([100, 100]);
  });

  test("F5: DuckDB's statistics are used as the values are read", async () => {
    const path = `${folderOf()}/duck.parquet`;
    const instance = await DuckDBInstance.create(':memory:', { threads: '1' });
    const db = await instance.connect();
    await db.run(`copy (select n::bigint big, (4294960000 + n)::uinteger unsigned, date '2024-01-01' + (n // 2048)::int as day,
      timestamp '2024-01-01' + to_microseconds(n) as time, if(n = 1, 'nan'::double, 5) as ratio, (n / 100)::decimal(9, 2) price
      from range(6144) t(n)) to '${path}' (row_group_size 2048)`);
    instance.closeSync();
    const day = new Date('2024-01-02');
    const count = (fn) => counted(() => sc.parquetFile(path, { partitions: 1, timestamps: 'date' }).filter(fn).count());
    expect(await count((row) => row.big >= 6000)).toEqual([144, 2048]);
    expect(await count((row) => row.big === 6000)).toEqual([0, 2048]);
    expect(await count((row) => row.unsigned < 4294960010)).toEqual([10, 2048]);
    expect(await count((row) => row.day > day)).toEqual([2048, 2048]);
    // Times are cut to the millisecond, so some that are later in the file are not later here.
    expect(await count((row) => row.time <= new Date('2024-01-01T00:00:00.002Z'))).toEqual([3000, 4096]);
    expect(await count((row) => row.ratio !== 5)).toEqual([1, 6144]);
    expect(await count((row) => row.price < 1)).toEqual([100, 6144]);
  });

  test('F5: a skipped row group has no row that passes, throws or is counted', async () => {
    const constants = { two: 2, notNumber: NaN, word: 'a', day: new Date(864e5) };
    const captured = new Map(Object.entries(constants).map(([name, constant]) => [name, { constant }]));
    let skipping = 0;
    const property = fc.asyncProperty(rows, fc.integer({ min: 1, max: 3 }), fc.array(conditions, { minLength: 10 }), async (rows, size, codes) => {
      const path = fileOf(parquetOf(rows, size));
      const all = await read('parquet', path);
      for (const source of codes.map((code) => `(row) => ${code}`)) {
        const outcome = (records) => {
          const seen = [];
          const fn = new Function(...Object.keys(constants), 'seen', `return ${source}`)(...Object.values(constants), { add: (one) => seen.push(one) });
          try {
            return [records.filter(fn), seen];
          } catch (error) {
            return error.message;
          }
        };
        const some = await read('parquet', path, { pruning: { condition: conditionOf({ source, captured }) } });
        expect(outcome(some), source).toEqual(outcome(all));
        if (some.length < all.length) skipping++;
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
    expect(skipping).toBeGreaterThan(200);
  });
});

test('F4, F5, F6: random chains give the same pruned as unpruned', async () => {
  const folder = folderOf();
  await fc.assert(fc.asyncProperty(tableCases, (testCase) => checkTable(sc, testCase, folder)), { seed: 2, numRuns: 40, unbiased: true });
});
