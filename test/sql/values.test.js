import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { warnings } from '../cluster/support.js';
import { folder, start } from '../support/index.js';
import { messageOf, query, sharedContext } from './support.js';

const sc = sharedContext();
const exact = sc.sql({ decimals: 'string', timestamps: 'string' });
const through = (records, partitions = 2) => sc.sql`from ${sc.parallelize(records, partitions)}`.collect();

test('Q2: a result has the values that parquetFile reads from the same rows', async () => {
  // Parquet has no type for these, or DuckDB writes them inexactly.
  const others = 'hugeint, uhugeint, bignum, time_tz, "interval", "union", tuple, empty_struct, timestamp_s, medium_enum, large_enum, ' +
    'fixed_int_array, fixed_varchar_array, fixed_nested_int_array, fixed_nested_varchar_array, fixed_struct_array, struct_of_fixed_array, fixed_array_of_int_list';
  const text = `select * exclude (${others}), 1.25::decimal(20, 3) wide, '[1, {"a": 9007199254740993}]'::json "json",
    map {1: 'a'} numbered, {a: [1.5], b: 'x', c: date '2024-02-29', d: null, e: true}::variant "variant" from test_all_types()`;
  const path = join(folder(), 'all.parquet');
  const database = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  await (await database.connect()).run(`copy (${text}) to '${path}'`);
  const expected = await sc.parquetFile(path, { decimals: 'string', timestamps: 'string' }).collect();
  expect(await query(exact, text).collect()).toEqual(expected);
  database.closeSync();
});

test('Q2: each type has its value', async () => {
  const row = await sc.sql`
    select 1 "int", 1::bigint "big", sum(2) "sum", -2::hugeint ** 0 one, (-170141183460469231731687303715884105728)::hugeint "least",
      (-300)::bignum "bignum", 0.1::decimal(4, 1) tenth, 12345678901234.5::decimal(30, 5) wide, 'b'::enum('a', 'b') "enum",
      date '2024-02-29' "date", timestamp_s '2024-02-29 01:02:03' whole, timestamptz '2024-02-29 01:00:00+02' zoned,
      timestamptz '2024-02-29 01:00:00' unzoned, time '00:00:01' "time", interval '1 month -2 days 1500 microseconds' span,
      union_value(b := 'x')::union(a int, b text) "union", (1, 'a') tuple, '0101'::bit bits, 1 "__proto__"`.first();
  expect(row).toEqual({
    int: 1, big: 1n, sum: 2n, one: 1, least: -(2n ** 127n), bignum: -300n, tenth: 0.1, wide: 12345678901234.5, enum: 'b',
    date: new Date('2024-02-29'), whole: new Date('2024-02-29T01:02:03Z'), zoned: new Date('2024-02-28T23:00Z'),
    unzoned: new Date('2024-02-29T01:00Z'), time: 1_000_000n, span: { months: 1, days: -2, milliseconds: 1.5 },
    union: 'x', tuple: [1, 'a'], bits: '0101', ['__proto__']: 1,
  });
});

test.for([
  ['select 0.12345678901234567891 price', /column 'price'.*would round.*decimals: 'string'/],
  ["select {seen: 'infinity'::timestamp} event", /column 'event.seen'.*cannot hold infinity.*timestamps: 'string'/],
  ["select '12:00:00+02'::timetz opens", /column 'opens'.*TIMETZ/],
  ['select 1 id, 2 id', /two columns the name 'id'/],
  ['select 1 id, 2 "ID"', /two columns the name 'ID'/],
])('Q2: `%s` is refused by the name of its column', async ([text, message]) => {
  expect(await messageOf(query(sc.sql.bind(sc), text).first())).toMatch(message);
});

test('Q2: two columns of one name are refused when all the rows are read too', async () => {
  expect(await messageOf(sc.sql`select 1 id, 2 id`.collect())).toMatch(/two columns the name 'id'/);
});

test('Q2: a time that a Date cuts gets a warning, and names that only look renamed are kept', async () => {
  const warned = warnings();
  expect(await sc.sql`select timestamp '1969-12-31 23:59:59.9999' a, 1 a_1`.first()).toEqual({ a: new Date(-1), a_1: 1 });
  await expect.poll(() => warned).toEqual([expect.stringMatching(/SQL column 'a' has times finer than a millisecond/)]);
});

test('Q2: records of any one shape come back as they went in', async () => {
  const text = fc.oneof(fc.string({ maxLength: 30 }), fc.string({ unit: 'binary' }), fc.string({ minLength: 100, maxLength: 120 }));
  const leaves = [text, fc.double(), fc.boolean(), fc.bigInt(-(2n ** 127n), 2n ** 127n - 1n), fc.date({ noInvalidDate: true }), fc.uint8Array().map(Buffer.from)];
  const nullable = (values) => fc.option(values, { freq: 3 });
  const columns = (depth) => fc.oneof(
    fc.constantFrom(...leaves),
    ...(depth === 0 ? [] : [columns(depth - 1).map((item) => fc.array(item, { maxLength: 4 })), structs(depth - 1)]),
  ).map(nullable);
  const structs = (depth) => fc.dictionary(fc.constantFrom('a', 'b c', 'd"', 'é', "'"), columns(depth), { minKeys: 1 })
    .map((fields) => fc.record(fields, { noNullPrototype: true }));
  const tables = structs(2).chain((record) => fc.array(record, { maxLength: 80, size: 'max' }));
  await fc.assert(
    fc.asyncProperty(tables, fc.integer({ min: 1, max: 5 }), async (records, partitions) => void expect(await through(records, partitions)).toEqual(records)),
    { seed: 16, numRuns: 15 },
  );
});

test('Q2: the columns of a table are those of all its records, however late they come', async () => {
  const late = (n) => (n < 4500 ? { id: n, tags: [] } : { big: 2n ** 70n, id: BigInt(n), tags: [{ [`k${n % 2}`]: `the tag of record ${n}` }] });
  const rows = await sc.sql`from ${sc.range(0, 5000, 1, 2).map(late)}`.collect();
  expect(rows.map(({ id }) => id)).toEqual(Array.from({ length: 5000 }, (_, n) => BigInt(n)));
  expect([rows[0], rows[4999]]).toEqual([
    { id: 0n, tags: [], big: null },
    { id: 4999n, tags: [{ k0: null, k1: 'the tag of record 4999' }], big: 2n ** 70n },
  ]);
  class Point {
    x = 1;
  }
  expect(await through([{}, { x: undefined, y: {} }, new Point(), { y: { z: 'a' } }], 4)).toEqual([
    { x: null, y: null }, { x: null, y: { z: null } }, { x: 1, y: null }, { x: null, y: { z: 'a' } },
  ]);
  const nulls = sc.parallelize([{ a: null, b: null }]);
  expect(await sc.sql`select a = 'x' same, upper(a) up, a + 1 more, year(b) y from ${nulls}`.collect()).toEqual([{ same: null, up: null, more: null, y: null }]);
});

const circle = {};
circle.self = circle;

test.for([
  ['two types', [{ a: 1 }, { a: 'x' }], /column 'a'.*both numbers and strings/],
  ['two types inside', [{ a: [{ b: true }] }, { a: [{ b: [] }] }], /column 'a.b'.*both booleans and arrays/],
  ['a fraction among bigints', [{ a: 0.5 }, { a: 1n }], /column 'a'.*0\.5 is not an exact integer/],
  ['a huge bigint', [{ a: 2n ** 127n }], /column 'a'.*128 bits/],
  ['a Map', [{ a: new Map() }], /column 'a'.*no type for Map/],
  ['an invalid Date', [{ a: new Date(NaN) }], /column 'a'.*Invalid Date/],
  ['half of a pair', [{ a: '\ud83d' }, { a: '\ude00' }], /column 'a'.*surrogate/],
  ['no keys', [{ a: {} }], /column 'a'.*no keys/],
  ['a circle', [circle], /column 'self'.*contains itself/],
  ['keys that differ in case', [{ id: 1 }, { ID: 2 }], /'id' and 'ID'/],
  ['pairs', [['a', 1]], /RDD of objects, but one record is \[ 'a', 1 \]/],
  ['null', [null], /RDD of objects/],
])('Q2: a table with %s is refused at once', async ([, records, message]) => {
  for (const partitions of new Set([1, records.length])) {
    const told = await messageOf(through(records, partitions));
    expect(told).toMatch(message);
    expect(told).toMatch(/after 1 attempt.*The query at values.test.js:\d+/);
  }
});

test('Q2: an RDD without records is a table without rows, whichever columns the query names', async () => {
  const users = sc.parallelize([{ id: 1 }]);
  const [none, empty] = [users.filter(() => false), sc.emptyRDD()];
  const results = await Promise.all([
    sc.sql`from ${empty}`,
    sc.sql`select browser, count(distinct "user") users from ${none} where lower(day) > ${'a'} group by browser order by users`,
    sc.sql`select count(*) n, sum(o.cents) cents from ${none} o join ${empty} c on o.customer = c.id`,
    sc.sql`select * from ${users} left join ${none} using (id)`,
    sc.sql`select u.id, o.total from ${users} u left join ${none} o on u.id = o.id`,
    sc.sql`select * exclude (secret) from ${sc.sql`from ${none}`}`,
    sc.sql`select count(*) n, max(a) a from ${sc.sql`select 1 a where false`.cache()}`,
    sc.sql`select count(*) n from ${sc.parallelize([{}, {}])}`,
    sc.sql`select date_trunc('day', seen), sum(cents), paid + interval 1 day, shop.name from ${none} group by all`,
    sc.sql`select tag, count(*) from ${none}, unnest(tags) t(tag) group by tag`,
    sc.sql`unpivot ${none} on a, b`,
  ].map((rdd) => rdd.collect()));
  expect(results).toEqual([[], [], [{ n: 0n, cents: null }], [{ id: 1 }], [{ id: 1, total: null }], [], [{ n: 0n, a: null }], [{ n: 2n }], [], [], []]);
  expect(await messageOf(sc.sql`from ${none} union all from ${users}`.collect())).toMatch(/has no records.*BY NAME/);
  const warned = warnings();
  expect(await sc.sql`select total from ${users} left join ${none} using (id)`.collect()).toEqual([{ total: null }]);
  await expect.poll(() => warned).toEqual([expect.stringMatching(/takes 'total' for a column of an RDD that has no records/)]);
  expect(await messageOf(sc.sql`select u.nope from ${users} u, ${none}`.collect())).toMatch(/does not have a column named "nope"/);
});

test('Q2: a name of an RDD without records is not taken for a column of the query around it, or for a function', async () => {
  const sales = sc.parallelize([{ id: 1, cents: 10, shop: { fee: 1 } }, { id: 2, cents: 20, shop: { fee: 2 } }]);
  const warned = warnings();
  const [refunds, rates] = [sales.filter(() => false), sc.parallelize([{ id: 1, rate: 3 }])];
  const results = await Promise.all([
    sc.sql`select sum(cents) - (select coalesce(sum(cents), 0) from ${refunds}) n from ${sales}`,
    sc.sql`select max(id) n from ${sales} where cents > (select count(shop.fee) from ${sc.sql`from ${refunds} where id > 0`})`,
    sc.sql`select sum(cents) n from ${sales} having n > (select count(cents * rate) from ${refunds} join ${rates} using (id))`,
    sc.sql`select max(cents + back) n from ${sales}, (select count(cents) back from ${refunds})`,
    sc.sql`select max((select sum(rate * s.cents) from ${rates} left join ${refunds} using (id))) n from ${sales} s`,
    sc.sql`select count(user)::integer n from ${sales} left join ${refunds} using (id)`,
    sc.sql`select max(user) n from ${sales.map(({ id }) => ({ id, user: 7 }))} left join ${refunds} using (id)`,
    sc.sql`select sum(id) n from ${sales} full join (select id, sum(cents) back from ${refunds} where shop.fee > 0 group by id) using (id)`,
    sc.sql`select count(columns(${['cents']}))::integer n from ${refunds}`,
  ].map((rdd) => rdd.first()));
  expect(results.map(({ n }) => n)).toEqual([30, 2, 30, 20, 60, 0, 7, 3, 0]);
  await expect.poll(() => warned.map((message) => /takes '(\w+)'/.exec(message)[1])).toEqual(['user']);
});

test('Q2: nor is it behind a union or a join, or in a `having` or a pivot', async () => {
  const sales = sc.parallelize([{ id: 1, cents: 10 }, { id: 2, cents: 20 }]);
  const [refunds, rates] = [sales.filter(() => false), sc.parallelize([{ id: 1, rate: 3 }])];
  const net = (back) => sc.sql`select sum(cents) - (select coalesce(sum(cents), 0) from ${back}) n from ${sales}`.first();
  expect(await net(sc.sql`from ${refunds} union all by name from ${refunds.filter(Boolean)}`)).toEqual({ n: 30 });
  const joined = sc.sql`from ${refunds} right join ${rates} using (id)`;
  expect(await sc.sql`select (select sum(rate) from ${joined}) n, (select sum(j.cents) from ${joined} j where j.id = s.id) back from ${sales} s`.first()).toEqual({ n: 3, back: null });
  expect(await net(joined)).toEqual({ n: 30 });
  const counted = sc.sql`select ${'é'} e, 'é' f, (select count(j.cents * rate) + count(fee) + sum(rate) from ${joined} j) n from ${sales}`;
  expect(await counted.map(({ n }) => n).collect()).toEqual([3, 3]);
  const having = sc.sql`select (select count(*) from ${joined} group by rate having sum(rate) > 0 and count(cents) = 0) n from ${sales}`;
  expect(await having.collect()).toEqual([{ n: 1n }, { n: 1n }]);
  expect(await sc.sql`pivot (from ${sales} union all by name from ${refunds}) on id::integer using sum(cents)`.collect()).toEqual([{ 1: 10, 2: 20 }]);
  expect(await sc.sql`pivot (select id, user from ${sales} left join ${refunds} using (id)) on id::integer using count(user)`.collect()).toEqual([{ 1: 0n, 2: 0n }]);
});

test('Q2: a query is refused if its answer depends on the columns of an RDD without records', async () => {
  const sales = sc.parallelize([{ id: 1, cents: 10 }]);
  const [refunds, rates] = [sc.emptyRDD(), sc.parallelize([{ id: 1, rate: 3 }])];
  const joined = sc.sql`from ${refunds} right join ${rates} using (id)`;
  for (const inner of [
    'select cents from $$ group by cents',
    'select count(*) from $$ having count(cents * rate) = 0',
    'select count(*) from $$ where cents is null',
    'select count(*) from $$ where exists (select 1 where cents is null)',
  ]) {
    const message = await messageOf(query(sc.sql, `select (${inner}) n from $$`, joined, sales).collect());
    expect(message).toMatch(/no records.*'cents' could be one of them.*Qualify it/);
  }
  const qualified = sc.sql`select (select count(*) from ${joined} j where j.cents is null and rate < s.cents) n from ${sales} s`;
  expect(await qualified.collect()).toEqual([{ n: 1n }]);
  // With one column supplied, the RDD would seem to have as many as the other, in another order.
  const united = 'from $$ where id > 0 union all from $$';
  for (const text of [`select id from (${united})`, `pivot (${united}) on id using count(*) group by id`])
    expect(await messageOf(query(sc.sql, text, refunds, sales).collect())).toMatch(/by position.*no records.*BY NAME/);
  const kept = sc.sql`select s.* from ${sales} s left join ${refunds} using (id) union all select id, cents from ${refunds}`;
  expect(await kept.collect()).toEqual([{ id: 1, cents: 10 }]);
  const pivot = sc.sql`pivot (select 'a' k, sum(cents) - (select coalesce(sum(cents), 0) from ${refunds}) n from ${sales}) on k using sum(n)`;
  expect(await messageOf(pivot.collect())).toMatch(/pivot without IN.*no records.*List the pivot's values/);
});

test('Q1: a value that is given twice is one parameter, wherever it stands', async () => {
  const [unit, day] = ['month', '2024-01-02'];
  const grouped = sc.sql`select date_trunc(${unit}, d) m, count(*) n, ${day} "text", ${1}::integer + ${1} two, 1 / ${0} up, 1 / ${-0} down
    from (values (date '2024-01-01'), (date '2024-01-02'), (date '2024-01-03')) t(d) where d >= ${day} group by date_trunc(${unit}, d) limit ${1}`;
  expect(await grouped.collect()).toEqual([{ m: new Date('2024-01-01'), n: 2n, text: day, two: 2, up: Infinity, down: -Infinity }]);
});

test('Q5: the rows of a query that are kept reach the next with their types', async () => {
  const all = () => exact`select * exclude (time_tz, medium_enum, large_enum, empty_struct), [1]::variant v, '{}'::json j from test_all_types()`;
  const typesOf = (rdd) => sc.sql`select typeof(columns(*)) from ${rdd}`.first().then(Object.values);
  const kept = all().cache();
  expect(await typesOf(kept)).toEqual(await typesOf(all()));
  expect(await exact`from ${kept}`.collect()).toEqual(await all().collect());
});

test('Q1: a value is bound as it was when the query was written, and is never text of the query', async () => {
  const [name, ids] = ["x'; select 1 -- $2", [1, 2]];
  const rdd = sc.sql`select ${name} as name, typeof(${1}) "type", 2 in ${ids} found, ${{ at: new Date(5), bytes: Buffer.from('a') }} nested,
    ${2n ** 64n} big, ${null} nothing, ${[]} "none", date '2024-01-02' >= ${'2024-01-01'} later, ${'a\0b'} nul limit${1}`;
  ids.pop();
  expect(await rdd.collect()).toEqual([
    { name, type: 'DOUBLE', found: true, nested: { at: new Date(5), bytes: Buffer.from('a') }, big: 2n ** 64n, nothing: null, none: [], later: true, nul: 'a\0b' },
  ]);
});

test('Q1: the text keeps its backslashes, quotes and comments', async () => {
  const row = await sc.sql`/* a /* ; */ ? */ select regexp_extract('a12', '\d+') one, regexp_extract('a12', '\\d+') two, '\t' tab,
    ';?$1' ")", $$'$$ dollars, e'\\'' escaped; -- the end`.first();
  expect(row).toEqual({ one: '12', two: '12', tab: '\t', ')': ';?$1', dollars: "'", escaped: "'" });
});

test('Q1: a template that cannot be one query is refused where it is written', () => {
  const { sc: other } = start({ backend: 'inline', executors: 1 });
  for (const [write, message] of [
    [() => sc.sql`select 1 where 'a' like '%${'a'}%'`, /inside quotes or a comment/],
    [() => sc.sql`select 1 -- ${1}`, /inside quotes or a comment/],
    [() => sc.sql`select 1; select 2`, /takes one query/],
    [() => sc.sql`select $1, ${1}`, /no value for '\$'/],
    [() => sc.sql`select 1) union (select 2`, /closes nothing/],
    [() => sc.sql` ; `, /empty/],
    [() => sc.sql('select 1'), /tag for templates/],
    [() => sc.sql({})('select 1'), /tag for templates/],
    [() => sc.sql({ partition: 2 }), /partition/],
    [() => sc.sql`select ${1}, ${undefined}`, /Value 2.*undefined/],
    [() => sc.sql`select ${sc.broadcast(1)}`, /Pass its .value/],
    [() => sc.sql`from ${[sc.range(0, 1)]}`, /array of RDDs.*sc.union/],
    [() => sc.sql`from ${Promise.resolve()}`, /Value 1.*Promise/],
    [() => sc.sql`from ${other.range(0, 1)}`, /another context/],
  ]) expect(write).toThrow(message);
});
