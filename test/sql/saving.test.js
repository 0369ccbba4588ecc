import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { folder } from '../support/index.js';
import { messageOf, sharedContext, stagesOf } from './support.js';

const sc = sharedContext();
const partsIn = (path) => readdirSync(path, { recursive: true }).filter((name) => name.includes('part-')).sort();

function textsIn(path) {
  const textOf = (name) => String((name.endsWith('.gz') ? gunzipSync : Buffer.from)(readFileSync(join(path, name))));
  return partsIn(path).map((name) => [name.replace(/part-\d+/, 'part'), textOf(name).split('\n')]);
}

const NUMBERS = [0, -0, 1, -2.5, 1e15, 123456789012345.6, 1.25e-4, 1e-5, -1.5e-6, 1e-7, 1e21, -1.5e300, 5e-324, NaN, Infinity, -Infinity, null];
const TEXTS = ['', ' a', 'a\u00a0', 'a"b\\', 'a,b', 'a:b', 'x\ny', '=1+1', '-1.5e3', '-a', '\t', '@', 'é🦆', 'null', "it's", 'a/b', null];
const awkward = () => sc.sql({ partitions: 1 })`
  select n, t "=the, text", 'a'::enum('a') "enum", i::tinyint - 3 small, (i - 3) / 4::float fourth, sum(i) over (order by i) "sum",
    ((i - 8) * 2.5)::decimal(9, 2) price, (i / 100)::decimal(2, 2) share, date '2024-02-28' + i::integer "day", timestamptz '9999-12-31 22:00:00.25' + to_hours(i) "at",
    encode(t) bytes, if(i % 3 = 0, null, {a: [t, null], "b'": [[n], []], c: {d: date '0001-01-01' - 400}}) nested, null "nothing", i % 2 = 0 even
  from (select unnest(${NUMBERS}) n, unnest(${TEXTS}) t, unnest(range(17)) i) order by i`;

test.for([
  ['saveAsJsonLines', {}],
  ['saveAsJsonLines', { gzip: true, partitionBy: ['even', 'day'] }],
  ['saveAsCsv', {}],
  ['saveAsCsv', { delimiter: ':', escape: '\\', escapeFormulas: false }],
  ['saveAsCsv', { columns: ['nothing', 'n'], header: false, delimiter: '\t' }],
  ['saveAsCsv', { partitionBy: ['n'] }],
])('Q5: %s with %j writes, in one stage, the text that it gives the records', async ([method, options]) => {
  const root = folder();
  const { stages } = await stagesOf(sc, () => awkward()[method](join(root, 'direct'), options));
  await awkward().map((row) => row)[method](join(root, 'records'), options);
  expect(textsIn(join(root, 'direct'))).toEqual(textsIn(join(root, 'records')));
  expect(stages).toBe(1);
});

test('Q5: numbers of every size read back from text as they were', async () => {
  const numbers = [9007199254740992, 9.5e15, 1e16, -1.2345e17, 1e20];
  const root = folder();
  await sc.sql`select unnest(${numbers}) n`.saveAsJsonLines(join(root, 'json'));
  await sc.sql`select unnest(${numbers}) n`.saveAsCsv(join(root, 'csv'));
  expect(await sc.jsonLines(join(root, 'json')).map(({ n }) => n).collect()).toEqual(numbers);
  expect(await sc.csvFile(join(root, 'csv')).map(({ n }) => n).collect()).toEqual(numbers.map(String));
});

test('Q5: saveAsParquet keeps order, types and digits that no record could hold', async () => {
  const out = join(folder(), 'out');
  const rows = sc.sql`select range::integer i, sum(range) "sum", [2::hugeint ** 2]::hugeint[] list, if(range > 0, [1, 2]::integer[2], null) pair, 0.12345678901234567891 exact,
    timestamp '2024-01-01 00:00:00.000001' "at" from range(5000) group by range order by i desc`;
  expect((await stagesOf(sc, () => rows.saveAsParquet(out))).stages).toBe(1);
  expect(partsIn(out)).toEqual(['part-00000.parquet']);
  expect(await sc.parquetFile(out, { decimals: 'string', timestamps: 'string' }).collect()).toEqual(
    Array.from({ length: 5000 }, (_, at) => ({ i: 4999 - at, sum: BigInt(4999 - at), list: [4n], pair: at < 4999 ? [1, 2] : null, exact: '0.12345678901234567891', at: '2024-01-01T00:00:00.000001' })),
  );
  await sc.sql`select 1 a where false`.saveAsParquet(out, { overwrite: true });
  expect(await sc.sql`select count(a) n from read_parquet(${join(out, '*.parquet')})`.collect()).toEqual([{ n: 0n }]);
  expect(await sc.parquetFile(out).count()).toBe(0);
});

test('Q5: a save of a query has the modes, the folders and the safety of any other', async () => {
  const out = join(folder(), 'out');
  const save = (rdd, mode) => rdd.saveAsParquet(out, { partitionBy: ['k'], mode });
  const read = () => sc.parquetFile(out, { hivePartitioning: true }).map(({ k, v }) => `${k}:${v}`).collect();
  await save(sc.sql`select unnest(['b', 'a/', 'B', null, 'b']) collate nocase k, unnest([5, 4, 3, 2, 1]) v`);
  expect(await read()).toEqual(['B:3', 'null:2', 'a/:4', 'b:5', 'b:1']);
  await save(sc.sql`select 'b' k, 6 v`, 'overwritePartitions');
  await save(sc.sql`select 'c' k, 7 v where false`, 'append');
  expect(await messageOf(save(sc.sql`select 'b' k, 2::hugeint << 70 v`, 'overwrite'))).toMatch(/column 'v'.*64 bits/);
  expect(await messageOf(save(sc.sql`select 'b' k, 1 v, 2 v`, 'overwrite'))).toMatch(/two columns the name 'v'/);
  expect(await messageOf(save(sc.sql`select 'b' k, 1 v`))).toMatch(/exists/);
  expect(await read()).toEqual(['B:3', 'null:2', 'a/:4', 'b:6']);
});

test("Q5: what DuckDB would write inexactly goes through the format's own writer", async () => {
  const root = folder();
  const span = { months: 0, days: -1, milliseconds: 0.001 };
  await sc.sql`select interval '-1 day 1 microsecond' span`.saveAsParquet(join(root, 'span'));
  await sc.sql`select 1::bigint a, 2 b`.saveAsParquet(join(root, 'schema'), { schema: { a: 'int32' } });
  await sc.sql`select map {1: 2} m`.saveAsJsonLines(join(root, 'map'));
  expect(await sc.parquetFile(join(root, 'span')).collect()).toEqual([{ span }]);
  expect(await sc.parquetFile(join(root, 'schema')).collect()).toEqual([{ a: 1 }]);
  expect(await sc.textFile(join(root, 'map')).collect()).toEqual(['{"m":[[1,2]]}']);
  expect(readdirSync(root).sort()).toEqual(['map', 'schema', 'span']);
});
