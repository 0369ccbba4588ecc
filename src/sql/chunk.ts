// Rows cross between JavaScript and DuckDB as chunks: plain data that is laid out much like DuckDB's own vectors, so that
// the one executor that runs a query only copies bytes, and all the executors share the work of making objects.

import { DataError } from '../io/errors.ts';

/** The most rows that DuckDB takes or gives at once. */
export const CHUNK_ROWS = 2048;

/** A DuckDB type. */
export interface SqlType {
  /** Its name in DuckDB's C API, such as `DOUBLE` or `LIST`, or else `JSON`. */
  readonly id: string;
  /** The item of a list, array or map, or the fields of anything that is stored as a struct. */
  readonly children?: readonly SqlType[];
  /** The names of the fields, or the values of an enum. */
  readonly names?: readonly string[];
  /** The digits of a decimal, or the length of an array. */
  readonly size?: number;
  readonly scale?: number;
}

export interface Vector {
  readonly length: number;
  /** A bit for each value, which is clear if the value is null. Absent if none is. */
  readonly validity?: Uint8Array | undefined;
  /** Values as DuckDB stores them, but for strings and blobs, which have the u32 position of their end in `heap`. */
  readonly data?: Uint8Array;
  readonly heap?: Uint8Array;
  readonly children?: readonly Vector[];
}

/** Values and their type. Rows are values of a struct type. */
export interface Chunk {
  readonly type: SqlType;
  readonly vector: Vector;
}

/** The rows of a chunk that belong to one partition. */
export interface ChunkSlice extends Chunk {
  readonly from: number;
  readonly to: number;
}

export const NULL_TYPE: SqlType = { id: 'SQLNULL' };

const STRINGS = new Set(['VARCHAR', 'JSON', 'BLOB', 'BIT', 'BIGNUM', 'GEOMETRY']);

export const isStoredAsString = ({ id }: SqlType): boolean => STRINGS.has(id);
export const isStoredAsList = ({ id }: SqlType): boolean => id === 'LIST' || id === 'MAP';

/** The bytes that a value takes in `data`, for a type that has no children and is not stored as a string. */
export function widthOf({ id, size = 0, names = [] }: SqlType): number {
  if (id === 'DECIMAL') return size <= 4 ? 2 : size <= 9 ? 4 : size <= 18 ? 8 : 16;
  if (id === 'ENUM') return names.length <= 0xff ? 1 : names.length <= 0xffff ? 2 : 4;
  if (/^(?:BOOLEAN|U?TINYINT)$/.test(id)) return 1;
  if (/^U?SMALLINT$/.test(id)) return 2;
  if (/^(?:U?INTEGER|FLOAT|DATE)$/.test(id)) return 4;
  return /^(?:U?HUGEINT|UUID|INTERVAL)$/.test(id) ? 16 : 8;
}

export const isValid = (validity: Uint8Array | undefined, row: number): boolean =>
  validity === undefined || (validity[row >> 3]! & (1 << (row & 7))) !== 0;

/** A validity in which every value is null. DuckDB reads it in words of 64 bits. */
export const noneValid = (length: number): Uint8Array => new Uint8Array(8 * Math.ceil(length / 64));

export function setValid(validity: Uint8Array, row: number): void {
  validity[row >> 3]! |= 1 << (row & 7);
}

export const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

export interface ViewClass<View> {
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBuffer, byteOffset: number, length: number): View;
}

/** Bytes as numbers. They are copied only if they are not aligned. */
export function viewOf<View>(View: ViewClass<View>, bytes: Uint8Array): View {
  const { buffer, byteOffset, length } = bytes.byteOffset % View.BYTES_PER_ELEMENT ? new Uint8Array(bytes) : bytes;
  return new View(buffer as ArrayBuffer, byteOffset, length / View.BYTES_PER_ELEMENT);
}

export const sizeOfVector = ({ validity, data, heap, children = [] }: Vector): number =>
  children.reduce(
    (sum, child) => sum + sizeOfVector(child),
    (validity?.length ?? 0) + (data?.length ?? 0) + (heap?.length ?? 0),
  );

export const quoteName = (name: string): string => `"${name.replaceAll('"', '""')}"`;
export const quoteText = (text: string): string => `'${text.replaceAll("'", "''")}'`;

const SPELLINGS: Readonly<Record<string, string>> = {
  SQLNULL: '"NULL"',
  TIME_TZ: 'TIMETZ',
  TIMESTAMP_TZ: 'TIMESTAMPTZ',
  TIMESTAMP_TZ_NS: 'TIMESTAMPTZ_NS',
};

/** The fields of a struct, as in `create table`. */
export const fieldsText = ({ names, children }: SqlType, from = 0): string =>
  names!
    .map((name, at) => `${quoteName(name)} ${typeText(children![at]!)}`)
    .slice(from)
    .join(', ');

/** A type as SQL spells it. */
export function typeText(type: SqlType): string {
  const { id, children = [], names, size, scale } = type;
  switch (id) {
    case 'DECIMAL':
      return `DECIMAL(${size}, ${scale})`;
    case 'ENUM':
      return `ENUM(${names!.map(quoteText).join(', ')})`;
    case 'LIST':
    case 'ARRAY':
      return `${typeText(children[0]!)}[${size ?? ''}]`;
    case 'MAP':
      return `MAP(${children[0]!.children!.map(typeText).join(', ')})`;
    case 'TUPLE':
      return `TUPLE(${children.map(typeText).join(', ')})`;
    case 'STRUCT':
    case 'UNION':
      // The first field of a union says which of the others holds the value.
      return `${id}(${fieldsText(type, id === 'UNION' ? 1 : 0)})`;
    default:
      return SPELLINGS[id] ?? id;
  }
}

export const childPath = (path: string, name: string): string => (path === '' ? name : `${path}.${name}`);

/** Values that cannot cross exactly. Whoever catches it says which query they belong to. */
export class ValueError extends DataError {
  constructor(path: string, problem: string) {
    super(path === '' ? problem : `in the column '${path}', ${problem}`);
  }
}
