import type { SchemaElement } from 'hyparquet-writer';
import { show } from '../../../check/index.ts';
import { DataError } from '../../errors.ts';
import type { FieldPath } from '../../fields.ts';
import type { ParquetType } from './options.ts';
import { decimalElement, decimalOfType, unscaled } from './decimals.ts';
import { fieldOf, isStruct, recordMaker, type Row } from '../../rows.ts';

type Leaf = Extract<ParquetType, string> | 'null';

/** A type that the user may give, or `'null'` for values that were all null, which says nothing of other files' values. */
export type ColumnType = Leaf | readonly [ColumnType] | Columns;

export interface Columns {
  readonly [column: string]: ColumnType;
}

/** The type of the values seen so far, which is null while all of them are. */
export type Shape = Leaf | null | [Shape] | Map<string, Shape>;

const MAX_DEPTH = 64;
const isDate = (value: unknown): value is Date => value instanceof Date && !Number.isNaN(value.getTime());
const isFloat = (value: unknown): boolean =>
  typeof value === 'number' && Number.isFinite(value) === Number.isFinite(Math.fround(value));
const isInteger = (value: unknown, bits: number): boolean =>
  (typeof value === 'bigint' || Number.isSafeInteger(value)) &&
  BigInt.asIntN(bits, BigInt(value as number)) === BigInt(value as number);

/** How a type is stored, and a function that gives a value as the writer wants it, or undefined if it does not fit. */
type Storage = [Omit<SchemaElement, 'name'>, (value: unknown) => unknown];

const LEAVES: Record<Exclude<Leaf, `decimal${string}`>, Storage> = {
  string: [{ type: 'BYTE_ARRAY', converted_type: 'UTF8' }, (value) => (typeof value === 'string' ? value : undefined)],
  boolean: [{ type: 'BOOLEAN' }, (value) => (typeof value === 'boolean' ? value : undefined)],
  int32: [{ type: 'INT32' }, (value) => (isInteger(value, 32) ? Number(value) : undefined)],
  int64: [{ type: 'INT64' }, (value) => (isInteger(value, 64) ? BigInt(value as number) : undefined)],
  float: [{ type: 'FLOAT' }, (value) => (isFloat(value) ? value : undefined)],
  double: [{ type: 'DOUBLE' }, (value) => (typeof value === 'number' ? value : undefined)],
  timestamp: [
    { type: 'INT64', converted_type: 'TIMESTAMP_MILLIS' },
    (value) => (isDate(value) ? new Date(value) : undefined),
  ],
  date: [{ type: 'INT32', converted_type: 'DATE' }, (value) => (isDate(value) ? new Date(value) : undefined)],
  binary: [{ type: 'BYTE_ARRAY' }, (value) => (value instanceof Uint8Array ? Buffer.from(value) : undefined)],
  null: [{ type: 'INT32', logical_type: { type: 'NULL' } }, () => undefined],
};

function storageOf(type: Leaf): Storage {
  const decimal = decimalOfType(type);
  return decimal ? [decimalElement(decimal), (value) => unscaled(value, decimal)] : LEAVES[type as keyof typeof LEAVES];
}

const childPath = (path: string, name: string): string => (path === '' ? name : `${path}.${name}`);

function refusal(path: string, problem: string): DataError {
  return new DataError(`Cannot save the column '${path}' as Parquet: ${problem}`);
}

function leafOf(value: unknown, path: string): Leaf {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'number') return 'double';
  if (typeof value === 'boolean') return 'boolean';
  if (typeof value === 'bigint') return 'int64';
  if (value instanceof Date) return 'timestamp';
  if (value instanceof Uint8Array) return 'binary';
  throw refusal(path, `there is no type for ${show(value)}. Map it to an array, a plain object or a string.`);
}

/** Widens a shape to take in another. Changes the first. */
export function merge(shape: Shape, other: Shape, path = ''): Shape {
  if (shape === other || other === null) return shape;
  if (shape === null) return other;
  if (Array.isArray(shape) && Array.isArray(other)) return [merge(shape[0], other[0], path)];
  if (shape instanceof Map && other instanceof Map) {
    for (const [name, field] of other) shape.set(name, merge(shape.get(name) ?? null, field, childPath(path, name)));
    return shape;
  }
  // JSON gives a bigint only for an integer that needs one.
  if ([shape, other].includes('int64') && [shape, other].includes('double')) return 'int64';
  const kinds = [shape, other].map((kind) =>
    typeof kind === 'string' ? kind : Array.isArray(kind) ? 'list' : 'struct',
  );
  throw refusal(path, `it holds both ${kinds.join(' and ')} values. Map them to one type.`);
}

/** Widens the shape of records to take in one more. The `ignored` columns count as null. Changes the shape. */
export function observeRow(shape: Map<string, Shape>, row: Row, ignored: readonly string[]): void {
  for (const name of Object.keys(row)) {
    const known = shape.get(name);
    const value = row[name];
    if (known === (typeof value === 'string' ? 'string' : typeof value === 'number' && 'double')) continue;
    shape.set(name, ignored.includes(name) ? null : observe(known ?? null, value, name, 1));
  }
}

function observe(shape: Shape, value: unknown, path: string, depth: number): Shape {
  if (value === null || value === undefined) return shape;
  if (depth > MAX_DEPTH) throw refusal(path, `it contains itself, or is nested more than ${MAX_DEPTH} deep.`);
  if (Array.isArray(value)) {
    const list = (Array.isArray(shape) ? shape : merge(shape, [null], path)) as [Shape];
    for (const item of value) list[0] = observe(list[0], item, path, depth + 1);
    return list;
  }
  if (typeof value !== 'object' || !isStruct(value)) return merge(shape, leafOf(value, path), path);
  const fields = (shape instanceof Map ? shape : merge(shape, new Map(), path)) as Map<string, Shape>;
  for (const name of Object.keys(value)) {
    fields.set(name, observe(fields.get(name) ?? null, value[name], childPath(path, name), depth + 1));
  }
  return fields;
}

export function typeOf(shape: Shape, path = ''): ColumnType {
  if (shape === null || typeof shape === 'string') return shape ?? 'null';
  if (Array.isArray(shape)) return [typeOf(shape[0], path)];
  if (shape.size === 0) throw refusal(path, 'its objects have no keys. Leave it out, or give the schema option.');
  return Object.fromEntries([...shape].map(([name, field]) => [name, typeOf(field, childPath(path, name))]));
}

const isList = (type: ColumnType): type is readonly [ColumnType] => Array.isArray(type);

export function fieldsIn(type: ColumnType): FieldPath[] {
  if (typeof type === 'string') return [];
  if (isList(type)) return fieldsIn(type[0]);
  return Object.entries(type).flatMap(([name, inner]) => [[name], ...fieldsIn(inner).map((path) => [name, ...path])]);
}

function elementsOf(name: string, type: ColumnType): SchemaElement[] {
  const element: SchemaElement = { name, repetition_type: 'OPTIONAL' };
  if (typeof type === 'string') return [{ ...element, ...storageOf(type)[0] }];
  if (isList(type)) {
    return [
      { ...element, converted_type: 'LIST', num_children: 1 },
      { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
      ...elementsOf('element', type[0]),
    ];
  }
  const fields = Object.entries(type);
  return [{ ...element, num_children: fields.length }, ...fields.flatMap((field) => elementsOf(...field))];
}

export function schemaElements(schema: Columns): SchemaElement[] {
  const [root, ...elements] = elementsOf('root', schema);
  return [{ ...root!, repetition_type: undefined }, ...elements];
}

/** Watches the values of a row group as they are gathered. */
export interface Meter {
  bytes: number;
  readonly onText?: (text: string) => void;
}

/** What a meter counts for a value, beyond its text or bytes. */
export const VALUE_BYTES = 16;

/** Gives a function that copies a value as the writer wants it. A record may change before its row group is written. */
export function conformer(type: ColumnType, path: string, meter: Meter): (value: unknown) => unknown {
  const fit = fitter(type, path, meter);
  return (value) => {
    if (typeof value === 'string') meter.onText?.(value);
    meter.bytes += VALUE_BYTES + (typeof value === 'string' || value instanceof Uint8Array ? value.length : 0);
    if (value === null || value === undefined) return null;
    const fitted = fit(value);
    if (fitted !== undefined) return fitted;
    throw refusal(path, `${show(value)} does not fit its type, ${show(type)}. Change the value or the schema option.`);
  };
}

function fitter(type: ColumnType, path: string, meter: Meter): (value: unknown) => unknown {
  if (typeof type === 'string') return storageOf(type)[1];
  if (isList(type)) {
    const conform = conformer(type[0], path, meter);
    return (value) => (Array.isArray(value) ? Array.from(value, conform) : undefined);
  }
  const names = Object.keys(type);
  const fields = names.map((name) => conformer(type[name]!, childPath(path, name), meter));
  const toRecord = recordMaker(names);
  return (value) =>
    isStruct(value) ? toRecord(names.map((name, at) => fields[at]!(fieldOf(value, name)))) : undefined;
}
