// JavaScript values to chunks. Their types are those that `saveAsParquet` would give them.

import { show } from '../check/index.ts';
import { isStruct } from '../io/rows.ts';
import {
  bytesOf,
  childPath,
  type Chunk,
  noneValid,
  NULL_TYPE,
  setValid,
  type SqlType,
  ValueError,
  type Vector,
} from './chunk.ts';

type Values = readonly unknown[];

const MAX_DEPTH = 64;
/** More fields than this are taken for the keys of a dictionary, each of which would become a column of nulls. */
const MAX_FIELDS = 10_000;

/** Narrowest first. A bigint among numbers makes integers of all, since JSON gives a bigint only where one is needed. */
const NUMBERS = ['DOUBLE', 'BIGINT', 'HUGEINT'];

const WORDS: Readonly<Record<string, string>> = {
  VARCHAR: 'strings',
  DOUBLE: 'numbers',
  BIGINT: 'bigints',
  HUGEINT: 'bigints',
  BOOLEAN: 'booleans',
  TIMESTAMP: 'dates',
  BLOB: 'bytes',
  LIST: 'arrays',
  STRUCT: 'objects',
};

const isNull = (value: unknown): value is null | undefined => value === null || value === undefined;

/** `isStruct`, with a quick answer for plain objects. */
const isObject = (value: unknown): boolean => (value as object | null)?.constructor === Object || isStruct(value);

function idOf(value: unknown, path: string): string {
  if (typeof value === 'string') return 'VARCHAR';
  if (typeof value === 'number') return 'DOUBLE';
  if (typeof value === 'boolean') return 'BOOLEAN';
  if (typeof value === 'bigint') return BigInt.asIntN(64, value) === value ? 'BIGINT' : 'HUGEINT';
  if (Array.isArray(value)) return 'LIST';
  if (value instanceof Date && !Number.isNaN(value.getTime())) return 'TIMESTAMP';
  if (value instanceof Uint8Array) return 'BLOB';
  if (isObject(value)) return 'STRUCT';
  throw new ValueError(path, `SQL has no type for ${show(value)}. Map it to an array, a plain object or a string.`);
}

function commonId(a: string, b: string, path: string): string {
  if (a === b || b === NULL_TYPE.id) return a;
  if (a === NULL_TYPE.id) return b;
  if (NUMBERS.includes(a) && NUMBERS.includes(b)) return NUMBERS.indexOf(a) > NUMBERS.indexOf(b) ? a : b;
  throw new ValueError(path, `there are both ${WORDS[a]} and ${WORDS[b]}. Map them to one type.`);
}

function refuseManyFields(names: readonly string[], path: string): void {
  if (names.length <= MAX_FIELDS) return;
  throw new ValueError(path, `the objects have more than ${MAX_FIELDS} different keys. Make arrays of their entries.`);
}

/** The type that holds the values of both. It is `known` itself if that does already. */
export function widen(known: SqlType, other: SqlType, path = ''): SqlType {
  const id = commonId(known.id, other.id, path);
  if (id !== known.id) return other;
  if (id !== other.id || !known.children) return known;
  const [names, children] = [known.names && [...known.names], [...known.children]];
  for (const [index, child] of other.children!.entries()) {
    const name = other.names?.[index];
    // The fields of a result have their places, and need not have different names.
    const at = !names || names[index] === name ? index : names.indexOf(name!);
    if (at >= 0) children[at] = widen(children[at]!, child, names ? childPath(path, name!) : path);
    else children[names!.push(name!) - 1] = child;
  }
  refuseManyFields(names ?? [], path);
  return children.every((child, at) => child === known.children![at]) ? known : { id, names, children };
}

/** Refuses a finished type that DuckDB cannot have. */
export function checkFields({ id, names = [], children = [] }: SqlType, path = ''): void {
  if (id === 'STRUCT' && names.length === 0)
    throw new ValueError(path, 'the objects have no keys, and SQL has no type for that. Map them to null.');
  const seen = new Map<string, string>();
  for (const name of id === 'STRUCT' ? names : []) {
    if (name === '' || name.includes('\0') || !name.isWellFormed())
      throw new ValueError(path, `the key ${show(name)} cannot be a name in SQL. Rename it.`);
    const folded = name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
    const twin = seen.get(folded);
    if (twin !== undefined)
      throw new ValueError(
        path,
        `the keys '${twin}' and '${name}' are one name to SQL, which ignores case. Rename one.`,
      );
    seen.set(folded, name);
  }
  children.forEach((child, at) => checkFields(child, id === 'STRUCT' ? childPath(path, names[at]!) : path));
}

function integerOf(value: unknown, path: string): bigint {
  if (typeof value === 'bigint') return value;
  if (isNull(value)) return 0n;
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  throw new ValueError(path, `there are bigints, and ${show(value)} is not an exact integer. Map them to one type.`);
}

function encodeStrings(values: Values, path: string): Pick<Vector, 'data' | 'heap'> {
  const ends = new Uint32Array(values.length);
  const joined = values.join('');
  const heap = Buffer.allocUnsafeSlow(Buffer.byteLength(joined));
  const isAscii = heap.length === joined.length;
  if (isAscii) heap.write(joined, 'latin1');
  for (let row = 0, end = 0; row < values.length; row++) {
    const text = (values[row] ?? '') as string;
    if (!isAscii && !text.isWellFormed())
      throw new ValueError(path, `${show(text)} has half of a surrogate pair. Call toWellFormed() on it.`);
    end += isAscii ? text.length : heap.write(text, end);
    ends[row] = end;
  }
  return { data: bytesOf(ends), heap: bytesOf(heap) };
}

function encodeBlobs(values: Values): Pick<Vector, 'data' | 'heap'> {
  const blobs = values as readonly (Uint8Array | null | undefined)[];
  const ends = new Uint32Array(blobs.length);
  const heap = new Uint8Array(blobs.reduce((sum, blob) => sum + (blob?.length ?? 0), 0));
  for (let row = 0, end = 0; row < blobs.length; row++) {
    heap.set(blobs[row] ?? [], end);
    end += blobs[row]?.length ?? 0;
    ends[row] = end;
  }
  return { data: bytesOf(ends), heap };
}

/** The values of a type that has no children. */
export function encodeLeaves(id: string, values: Values, path: string): Pick<Vector, 'data' | 'heap'> {
  const { length } = values;
  if (id === 'VARCHAR') return encodeStrings(values, path);
  if (id === 'BLOB') return encodeBlobs(values);
  if (id === 'BOOLEAN') return { data: Uint8Array.from(values, (value) => (value ? 1 : 0)) };
  if (id === 'DOUBLE') {
    const numbers = new Float64Array(length);
    for (let row = 0; row < length; row++) numbers[row] = (values[row] ?? 0) as number;
    return { data: bytesOf(numbers) };
  }
  const words = new BigInt64Array(id === 'HUGEINT' ? 2 * length : length);
  for (let row = 0; row < length; row++) {
    const value = values[row];
    if (id === 'BIGINT') words[row] = integerOf(value, path);
    else if (id === 'TIMESTAMP') words[row] = BigInt((value as Date | null)?.getTime() ?? 0) * 1000n;
    else {
      const integer = integerOf(value, path);
      if (BigInt.asIntN(128, integer) !== integer)
        throw new ValueError(path, `${show(integer)} does not fit in 128 bits. Map it to a string.`);
      words.set([integer, integer >> 64n], 2 * row);
    }
  }
  return { data: bytesOf(words) };
}

function encodeLists(values: Values, validity: Vector['validity'], path: string, depth: number): Chunk {
  // For each list, the position of its first item and its length, as two u64.
  const entries = new Uint32Array(4 * values.length);
  const items: unknown[] = [];
  for (let row = 0; row < values.length; row++) {
    const list = (values[row] ?? []) as Values;
    entries[4 * row] = items.length;
    entries[4 * row + 2] = list.length;
    for (const item of list) items.push(item);
  }
  const { type, vector } = encode(items, path, depth + 1);
  return {
    type: { id: 'LIST', children: [type] },
    vector: { length: values.length, validity, data: bytesOf(entries), children: [vector] },
  };
}

function encodeStructs(values: Values, validity: Vector['validity'], path: string, depth: number): Chunk {
  const { length } = values;
  const names: string[] = [];
  const places = new Map<string, number>();
  const columns: unknown[][] = [];
  function placeOf(name: string): number {
    if (!places.has(name)) {
      places.set(name, names.push(name) - 1);
      refuseManyFields(names, path);
      columns.push(new Array<unknown>(length).fill(null));
    }
    return places.get(name)!;
  }
  for (let row = 0; row < length; row++) {
    const record = values[row] as Record<string, unknown> | null;
    let next = 0;
    for (const name in record) {
      if (!Object.prototype.hasOwnProperty.call(record, name)) continue;
      const at = names[next] === name ? next : placeOf(name);
      columns[at]![row] = record[name];
      next = at + 1;
    }
  }
  const fields = columns.map((column, at) => encode(column, childPath(path, names[at]!), depth + 1));
  return {
    type: { id: 'STRUCT', names, children: fields.map(({ type }) => type) },
    vector: { length, validity, children: fields.map(({ vector }) => vector) },
  };
}

/** Some values, with the narrowest type that holds them all. */
export function encode(values: Values, path = '', depth = 0): Chunk {
  const { length } = values;
  let [id, nulls] = [NULL_TYPE.id, 0];
  for (let row = 0; row < length; row++) {
    const value = values[row];
    if (isNull(value)) nulls++;
    else id = commonId(id, idOf(value, path), path);
  }
  if (nulls === length) return { type: NULL_TYPE, vector: { length } };
  if (depth > MAX_DEPTH)
    throw new ValueError(path.split('.')[0]!, `a value contains itself, or is nested more than ${MAX_DEPTH} deep.`);
  const validity = nulls > 0 ? noneValid(length) : undefined;
  for (let row = 0; validity && row < length; row++) if (!isNull(values[row])) setValid(validity, row);
  if (id === 'LIST') return encodeLists(values, validity, path, depth);
  if (id === 'STRUCT') return encodeStructs(values, validity, path, depth);
  return { type: { id }, vector: { length, validity, ...encodeLeaves(id, values, path) } };
}

/** Records as the rows of a table. */
export function encodeRows(records: Values): Chunk {
  for (const record of records) {
    if (isObject(record)) continue;
    throw new ValueError('', `a table is an RDD of objects, but one record is ${show(record)}. Map each to an object.`);
  }
  return encodeStructs(records, undefined, '', 0);
}
