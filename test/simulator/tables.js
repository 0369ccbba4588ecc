// Random chains of functions over random CSV and Parquet files. Each is run as it is, which lets the reader leave out
// fields and row groups, and again behind `mapBatches`, which needs every record whole. The two must agree in their
// records, accumulators, bad records and errors.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { parquetWriteBuffer } from 'hyparquet-writer';

const pick = (...items) => fc.constantFrom(...items);

/** For each column: its Parquet type, its values, and the code of constants that are near those. */
const COLUMNS = {
  int: ['INT32', [-1, 0, 1, 2, 5], ['-1', '0', '1', '1.5', '5', '"2"', 'two']],
  big: ['INT64', [-3n, 0n, 2n, 2n ** 53n + 1n], ['0n', '2n', '2', '"2"', '"1.5"', '9007199254740992', 'two']],
  real: ['DOUBLE', [NaN, -0, 0, 0.5, 2, Infinity], ['0', '-0', '0.5', '2n', 'notNumber', 'two']],
  flag: ['BOOLEAN', [true, false], ['true', 'false', '1', '0']],
  time: ['TIMESTAMP', [new Date(-1), new Date(0), new Date(864e5)], ['day', '0', 'new Date("1970-01-01")']],
  text: [
    'STRING',
    ['', '1', '10', '9', 'a', 'é', '\ufeffa', '\uffee', '😀', 'a'.repeat(70), `a${'é'.repeat(40)}`],
    ['""', '"1"', '5', '"a"', '"b"', '"é"', '"\\uffee"', '"😀"', `"${'a'.repeat(70)}"`, 'word'],
  ],
};
const NAMES = Object.keys(COLUMNS);
const names = pick(...NAMES, ...NAMES, 'missing');

const values = (name) => fc.oneof({ weight: 6, arbitrary: pick(...COLUMNS[name][1]) }, fc.constant(null));
export const rows = fc.array(fc.record(Object.fromEntries(NAMES.map((name) => [name, values(name)]))), { minLength: 1, maxLength: 10, size: 'max' });
const tables = fc.oneof(
  { weight: 3, arbitrary: fc.record({ format: fc.constant('parquet'), rows, groupSize: pick(1, 2, 3), columns: pick(undefined, undefined, ['int', 'text']) }) },
  fc.record({ format: fc.constant('csv'), rows, badLine: pick('', '', '1,2\n', '1,2,3,4,5,"a"b\n', '1,2,3,4,"5\n5",6\n'), skipsBad: fc.boolean() }),
);

const comparisons = names.chain((name) =>
  fc
    .tuple(
      pick(`row.${name}`, `row.${name}`, `row['${name}']`, `Number(row.${name})`),
      pick('<', '<=', '>', '>=', '==', '!=', '===', '!=='),
      pick(...(COLUMNS[name]?.[2] ?? ['0']), 'null', 'undefined'),
      fc.boolean(),
    )
    .map(([field, operator, constant, isMirrored]) => (isMirrored ? `${constant} ${operator} ${field}` : `${field} ${operator} ${constant}`)),
);
export const { condition: conditions } = fc.letrec((tie) => ({
  condition: fc.oneof(
    { maxDepth: 2 },
    { weight: 8, arbitrary: comparisons },
    names.map((name) => `row.${name}`),
    pick('(seen.add(1), row.int > 0)', 'row.text.length > 1'),
    tie('condition').map((operand) => `!(${operand})`),
    { weight: 4, arbitrary: fc.tuple(tie('condition'), pick('&&', '||'), tie('condition')).map((parts) => `(${parts.join(' ')})`) },
  ),
}));
const filters = conditions.map((condition) => `.filter((row) => ${condition})`);

/** Functions that take a row, many of them in ways that hide which fields they read. */
const readers = fc.tuple(names, names).chain(([a, b]) =>
  pick(
    `(row) => [row.${a}, row.${b}]`,
    `(row) => row?.${a}`,
    `({ ${a}: first, ${b}: second = 7 }) => [first, second]`,
    `(row) => { const { ${a} } = row; return [1].map(() => [${a}, row.${b}]); }`,
    `(row) => [row.${a}, textOf(0, row)]`,
    `(row) => keysOf(row)`,
    `(row) => row`,
    `(row) => ({ ...row })`,
    `(row) => ({ row })`,
    `({ ${a}, ...rest }) => rest`,
    `(row) => row[column]`,
    `(row) => '${a}' in row`,
    `(row) => row.hasOwnProperty('${a}')`,
    `(row) => { const same = row; return same.${a}; }`,
    `(row, same = row) => same.${a}`,
    `(...all) => all[0].${a}`,
    `function (row) { return [row.${a}, arguments[0].${b}]; }`,
    `(row) => { const textOf = (_, all) => all.${a}; return textOf(0, row); }`,
    `(row) => { row.get = function () { return this.${a}; }; const got = row.get(); delete row.get; return got; }`,
  ),
);

const middles = fc.oneof(
  { weight: 5, arbitrary: filters },
  readers.map((fn) => `.filter((row) => (seen.add(1), (${fn})(row)))`),
  readers.map((fn) => `.keyBy(${fn}).values()`),
  pick('.sample(false, 0.7, 5)', '.coalesce(1)', '.union(source)', '.cache()', '.zipWithIndex().filter(([, at]) => at % 2).keys()'),
);
const ends = readers.chain((fn) =>
  pick(
    `.map(${fn}).collect()`,
    `.map(${fn}).collect()`,
    `.mapAsync(${fn}).collect()`,
    `.keyBy((row) => row.int).mapValues(${fn}).collect()`,
    `.keyBy(${fn}).keys().collect()`,
    `.keyBy(${fn}).collect()`,
    '.aggregate(0, (total, row) => total + (row.flag ? 1 : 0), (a, b) => a + b)',
    '.mapValues((value) => value).count()',
    '.count()',
    '.collect()',
  ),
);

export const tableCases = fc.record({
  table: tables,
  code: fc.tuple(fc.oneof({ weight: 3, arbitrary: filters }, fc.constant('')), fc.array(middles, { maxLength: 2 }), ends).map((parts) => parts.flat().join('')),
});

export function parquetOf(rows, groupSize) {
  const columnData = NAMES.map((name) => ({ name, type: COLUMNS[name][0], data: rows.map((row) => row[name]) }));
  return Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: groupSize }));
}

/** Writes a table, and gives a function that reads it. */
function sourceOf(sc, { format, rows, groupSize, columns, badLine, skipsBad }, folder) {
  const path = join(folder, `table.${format}`);
  if (format === 'csv') {
    const lines = rows.map((row) => `${NAMES.map((name) => row[name]?.valueOf()).join()}\n`);
    writeFileSync(path, `${NAMES.join()}\n${lines.join('')}${badLine}${lines[0]}`);
    return () => sc.csvFile(path, { partitions: 1, onBadRecord: skipsBad ? 'skip' : 'fail' });
  }
  writeFileSync(path, parquetOf(rows, groupSize));
  return () => sc.parquetFile(path, { partitions: 1, columns });
}

export const CAPTURED = `const two = 2, notNumber = NaN, word = 'a', day = new Date(864e5), column = 'real';
  const textOf = (_, { text }) => text, keysOf = (row) => Object.keys(row);`;

async function outcomeOf(sc, source, code) {
  const seen = sc.accumulator(0);
  let badRecords = 0;
  const onJobEnd = (event) => (badRecords += event.badRecords);
  sc.on('jobEnd', onJobEnd);
  try {
    const answer = await new Function('source', 'seen', `${CAPTURED} return source${code};`)(source, seen);
    return { answer, seen: seen.value, badRecords };
  } catch (error) {
    if (error.name !== 'JobFailedError') throw error;
    return { failure: error.cause.message };
  } finally {
    sc.off('jobEnd', onJobEnd);
  }
}

/** `sc` should have one slot, so that of two failing tasks the same one ends each run. */
export async function checkTable(sc, { table, code }, folder) {
  const read = sourceOf(sc, table, folder);
  const pruned = await outcomeOf(sc, read(), code);
  const whole = await outcomeOf(sc, read().mapBatches((batch) => batch), code);
  assert.deepEqual(pruned, whole);
}
