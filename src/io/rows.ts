import type { Check } from '../check/index.ts';
import { DataError } from './errors.ts';

export type Row = Readonly<Record<string, unknown>>;

/** Spark's name for a column that has none. */
export const columnName = (index: number): string => `_c${index}`;

export const isColumnNames: Check = {
  expected: 'an array of one or more different names',
  test: (value) =>
    Array.isArray(value) &&
    value.length > 0 &&
    new Set(value.filter((name) => typeof name === 'string')).size === value.length,
};

/** A plain object or an instance of a user's class, as opposed to an array, a date, a map and so on. */
export const isStruct = (value: unknown): value is Row => Object.prototype.toString.call(value) === '[object Object]';

/** A record's own value, never what every object inherits under a name such as `constructor`. */
export function fieldOf(row: Row, name: string): unknown {
  return name in Object.prototype && !Object.hasOwn(row, name) ? undefined : row[name];
}

/** A record as named fields. The items of an array, or a lone value, are named by position. */
export function toRow(record: unknown): Row {
  if (isStruct(record)) return record;
  const items: readonly unknown[] = Array.isArray(record) ? record : [record];
  return Object.fromEntries(Array.from(items, (item, index) => [columnName(index), item]));
}

/** A record's value for each column: by key for an object, by position for an array or a lone value. */
export function valuesOf(record: unknown, names: readonly string[]): unknown[] {
  if (isStruct(record)) return names.map((name) => fieldOf(record, name));
  const items: readonly unknown[] = Array.isArray(record) ? record : [record];
  if (items.length <= names.length) return names.map((_, index) => items[index]);
  throw new DataError(`Cannot save an array of ${items.length} items in ${names.length} columns. Name more columns.`);
}

/** The code of an object literal, which is several times faster than setting keys in a loop. */
export function recordCode(names: readonly string[], valueCode: (index: number) => string): string {
  // Names enter the code only as string literals. Brackets keep `__proto__` an ordinary key.
  const key = (name: string): string => (name === '__proto__' ? '["__proto__"]' : JSON.stringify(name));
  return `{ ${names.map((name, index) => `${key(name)}: ${valueCode(index)}`).join(', ')} }`;
}

/** Makes a record from values in column order. It has the columns at the indexes `wanted`, and by default all. */
export function recordMaker(
  names: readonly string[],
  wanted: readonly number[] = [...names.keys()],
): (values: readonly unknown[]) => Row {
  const code = `return ${recordCode(
    wanted.map((index) => names[index]!),
    (at) => `values[${wanted[at]}]`,
  )};`;
  return new Function('values', code) as (values: readonly unknown[]) => Row;
}

/** Makes `count` records from an array of values for each column. */
export function batchMaker(names: readonly string[]): (columns: readonly unknown[][], count: number) => Row[] {
  const code = `const batch = [];
    for (let at = 0; at < count; at++) batch.push(${recordCode(names, (index) => `columns[${index}][at]`)});
    return batch;`;
  return new Function('columns', 'count', code) as (columns: readonly unknown[][], count: number) => Row[];
}
