// Partitioned outputs and decimals for Spark to read. record-outputs.py runs this, and test/io/hive.test.js compares.
import { createContext } from 'stagelet';

export const ODD_VALUES = [
  'plain', null, 'a/b=c', '..', '.', '../../up', '/root', 'back\\slash', 'two words', ' ', 'end ', 'a+b', '100%', '%41', 'é😀', '日本',
  'NULL', '__HIVE_DEFAULT_PARTITION__', '_hidden', '.dot', 'line\nbreak', '\0', '*?[a]{b}', '"\'#:^<>|', '007', '2024-01-01',
];

/** A type, a value to save, and the text that it should be read as. */
export const DECIMALS = [
  ['decimal(9,2)', '-9999999.99', '-9999999.99'],
  ['decimal(4,2)', 0.1, '0.10'],
  ['decimal(4,2)', '+001.500', '1.50'],
  ['decimal(4,2)', '-0', '0.00'],
  ['decimal(10,0)', 12n, '12'],
  ['decimal(18,9)', 1.5e-7, '0.000000150'],
  ['decimal(19,1)', '-.5', '-0.5'],
  ['decimal(25,1)', 1e21, '1000000000000000000000.0'],
  ['decimal(38,10)', `-${'9'.repeat(28)}.0123456789`, `-${'9'.repeat(28)}.0123456789`],
  ['decimal(38,0)', 10n ** 38n - 1n, '9'.repeat(38)],
];

export async function writeSamples(sc, root) {
  const rows = sc.parallelize(ODD_VALUES.map((key, id) => ({ id, key })), 2);
  await rows.saveAsParquet(`${root}/parquet`, { partitionBy: ['key'] });
  await rows.saveAsCsv(`${root}/csv`, { partitionBy: ['key'] });
  await rows.saveAsJsonLines(`${root}/json`, { partitionBy: ['key'], mode: 'append' });
  const schema = Object.fromEntries(DECIMALS.map(([type], index) => [`c${index}`, type]));
  await sc.parallelize([DECIMALS.map(([, value]) => value)], 1).saveAsParquet(`${root}/decimals`, { schema });
}

if (process.argv[1] === import.meta.filename) await writeSamples(createContext({ backend: 'inline' }), process.argv[2]);
