// Parquet. `source.ts` reads row groups: `pages.ts` decodes a column's pages, `values.ts` gives each value its JavaScript
// type, and `nesting.ts` puts records together. `sink.ts` writes them, with the types of `schema.ts`.

import { type Check, isBoolean, isObject, oneOf } from '../../../check/index.ts';
import type { Format } from '../../contract.ts';
import { HIVE_READ_CHECKS, HIVE_SAVE_CHECKS, withFolderColumns } from '../../hive.ts';
import { isColumnNames } from '../../rows.ts';
import { decimalOfType } from './decimals.ts';

const PARQUET_TYPES = ['string', 'boolean', 'int32', 'int64', 'float', 'double', 'timestamp', 'date', 'binary'];

function isParquetType(type: unknown): boolean {
  if (typeof type === 'string') return PARQUET_TYPES.includes(type) || decimalOfType(type) !== undefined;
  return Array.isArray(type) ? type.length === 1 && isParquetType(type[0]) : isSchema.test(type);
}

const isSchema: Check = {
  expected: `an object that gives each column a type: ${PARQUET_TYPES.join(', ')}, decimal(p,s) with s ≤ p ≤ 38, [type] or another such object`,
  test(value) {
    const types = isObject.test(value) ? Object.values(value as object) : [];
    return types.length > 0 && types.every(isParquetType);
  },
};

export const parquet = {
  source: {
    method: 'parquetFile',
    prunes: 'fieldsAndRows',
    checks: {
      columns: isColumnNames,
      decimals: oneOf('number', 'string'),
      timestamps: oneOf('date', 'string'),
      ...HIVE_READ_CHECKS,
    },
    load: async () => withFolderColumns((await import('./source.ts')).parquetSource),
  },
  sink: {
    method: 'saveAsParquet',
    checks: { gzip: isBoolean, schema: isSchema, ...HIVE_SAVE_CHECKS },
    load: async () => (await import('./sink.ts')).parquetSink,
  },
} satisfies Format;
