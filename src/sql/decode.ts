// Chunks to JavaScript values. Whatever is more than a number or a string is left to the code that reads it from Parquet.

import { isAscii } from 'node:buffer';
import type { SchemaElement } from 'hyparquet';
import { ColumnError, LEAVE_OUT } from '../io/formats/parquet/column-error.ts';
import type { Reading } from '../io/formats/parquet/leaf-type.ts';
import { leafType } from '../io/formats/parquet/values.ts';
import { recordCode } from '../io/rows.ts';
import {
  childPath,
  type Chunk,
  isValid,
  type SqlType,
  typeText,
  ValueError,
  type Vector,
  type ViewClass,
  viewOf,
  widthOf,
} from './chunk.ts';
import { variantReader } from './variant.ts';

/** Gives the value in one row, which the caller then owns. */
export type Reader = (row: number) => unknown;

type StructReaderMaker = (readers: readonly Reader[]) => Reader;

/** Above this, strings are not cut out of one, which each of them would keep alive. */
const MAX_SHARED_TEXT_BYTES = 256 * 1024;
/** A number holds any decimal of this many digits. */
const EXACT_DIGITS = 15;

const VIEWS: Readonly<Record<string, ViewClass<ArrayLike<number | bigint>>>> = {
  TINYINT: Int8Array,
  SMALLINT: Int16Array,
  INTEGER: Int32Array,
  BIGINT: BigInt64Array,
  UTINYINT: Uint8Array,
  USMALLINT: Uint16Array,
  UINTEGER: Uint32Array,
  UBIGINT: BigUint64Array,
  FLOAT: Float32Array,
  DOUBLE: Float64Array,
};

/** By their width in bytes. */
const INTEGERS: Readonly<Record<number, string>> = {
  1: 'TINYINT',
  2: 'SMALLINT',
  4: 'INTEGER',
  8: 'BIGINT',
  16: 'HUGEINT',
};

type Element = Omit<SchemaElement, 'name'>;

const timed = (type: 'TIME' | 'TIMESTAMP', unit: 'MILLIS' | 'MICROS' | 'NANOS', isAdjustedToUTC = false): Element => ({
  type: 'INT64',
  logical_type: { type, unit, isAdjustedToUTC },
});

const AS_IN_PARQUET: Readonly<Record<string, Element>> = {
  DATE: { type: 'INT32', converted_type: 'DATE' },
  TIME: timed('TIME', 'MICROS'),
  TIME_NS: timed('TIME', 'NANOS'),
  TIMESTAMP: timed('TIMESTAMP', 'MICROS'),
  TIMESTAMP_MS: timed('TIMESTAMP', 'MILLIS'),
  TIMESTAMP_NS: timed('TIMESTAMP', 'NANOS'),
  TIMESTAMP_TZ: timed('TIMESTAMP', 'MICROS', true),
  TIMESTAMP_TZ_NS: timed('TIMESTAMP', 'NANOS', true),
  JSON: { type: 'BYTE_ARRAY', converted_type: 'JSON' },
  GEOMETRY: { type: 'BYTE_ARRAY', logical_type: { type: 'GEOMETRY' } },
  BLOB: { type: 'BYTE_ARRAY' },
};

const INFINITE_TICKS = 2n ** 63n - 1n;

function numberReader(id: string, data: Uint8Array): Reader {
  if (id.endsWith('HUGEINT')) {
    const [low, high] = [viewOf(BigUint64Array, data), viewOf(VIEWS[id.replace('HUGE', 'BIG')]!, data)];
    return (row) => ((high[2 * row + 1] as bigint) << 64n) + low[2 * row]!;
  }
  const numbers = viewOf(VIEWS[id]!, data);
  return (row) => numbers[row];
}

function bytesReader({ data, heap }: Vector): (row: number) => Buffer {
  const ends = viewOf(Uint32Array, data!);
  return (row) => {
    const start = row === 0 ? 0 : ends[row - 1]!;
    return Buffer.from(heap!.buffer, heap!.byteOffset + start, ends[row]! - start);
  };
}

function textReader({ data, heap }: Vector): Reader {
  const ends = viewOf(Uint32Array, data!);
  const bytes = Buffer.from(heap!.buffer, heap!.byteOffset, heap!.length);
  if (bytes.length > MAX_SHARED_TEXT_BYTES || !isAscii(bytes))
    return (row) => bytes.toString('utf8', row === 0 ? 0 : ends[row - 1], ends[row]);
  const text = bytes.toString('latin1');
  return (row) => text.slice(row === 0 ? 0 : ends[row - 1], ends[row]);
}

/** A sign and a length in three bytes, then the magnitude. A negative number has all its bits flipped. */
function bignumOf(bytes: Buffer): bigint {
  const isNegative = bytes[0]! < 0x80;
  const magnitude = BigInt(`0x0${bytes.toString('hex', 3)}`);
  return isNegative ? -BigInt.asUintN(8 * (bytes.length - 3), ~magnitude) : magnitude;
}

/** Turns chunks into values. It gives each warning once. */
export class Decoder {
  readonly #reading: Reading;
  readonly #makers = new Map<string, StructReaderMaker>();
  readonly #conversions = new Map<string, (stored: never) => unknown>();

  constructor(options: Reading['options'] = {}, warn?: (message: string) => void) {
    this.#reading = { options, writer: 'DuckDB', warn: (message) => warn?.(message.replace('Parquet', 'SQL')) };
  }

  values({ type, vector }: Chunk, from = 0, to = vector.length): unknown[] {
    const read = this.readerOf(type, vector, '');
    const values = new Array<unknown>(to - from);
    try {
      for (let row = from; row < to; row++) values[row - from] = read(row);
    } catch (error) {
      if (!(error instanceof ColumnError)) throw error;
      throw new ValueError(error.column, error.message.replace(LEAVE_OUT, 'Cast it to VARCHAR.'));
    }
    return values;
  }

  readerOf(type: SqlType, vector: Vector, path: string): Reader {
    if (type.id === 'SQLNULL') return () => null;
    const read = type.children ? this.#nestedReader(type, vector, path) : this.#leafReader(type, vector, path);
    const { validity } = vector;
    return validity ? (row) => (isValid(validity, row) ? read(row) : null) : read;
  }

  #nestedReader(type: SqlType, vector: Vector, path: string): Reader {
    const { id, names, size, children } = type;
    if (id === 'VARIANT') return variantReader(type, vector, (...leaf) => this.readerOf(...leaf, path));
    const readers = children!.map((child, at) => {
      // The entries of a map are read as pairs.
      const childType = id === 'MAP' ? { ...child, id: 'TUPLE' } : child;
      return this.readerOf(childType, vector.children![at]!, id === 'STRUCT' ? childPath(path, names![at]!) : path);
    });
    const first = readers[0]!;
    if (id === 'STRUCT') return this.#structReader(names!, readers);
    if (id === 'TUPLE') return (row) => readers.map((read) => read(row));
    if (id === 'UNION') return (row) => readers[1 + (first(row) as number)]!(row);
    const items = (start: number, length: number): unknown[] => {
      const list = [];
      for (let at = 0; at < length; at++) list.push(first(start + at));
      return list;
    };
    if (id === 'ARRAY') return (row) => items(row * size!, size!);
    const entries = viewOf(Uint32Array, vector.data!);
    const list = (row: number): unknown[] => items(entries[4 * row]!, entries[4 * row + 2]!);
    if (id === 'LIST') return list;
    const pairs = list as (row: number) => [string, unknown][];
    const hasTextKeys = ['VARCHAR', 'ENUM', 'UUID', 'SQLNULL'].includes(children![0]!.children![0]!.id);
    return hasTextKeys ? (row) => Object.fromEntries(pairs(row)) : (row) => new Map(pairs(row));
  }

  #structReader(names: readonly string[], readers: readonly Reader[]): Reader {
    const key = JSON.stringify(names);
    if (!this.#makers.has(key)) {
      // Each field gets a call of its own, which V8 can then inline.
      const record = recordCode(names, (at) => `readers[${at}](row)`);
      this.#makers.set(key, new Function('readers', `return (row) => (${record});`) as StructReaderMaker);
    }
    return this.#makers.get(key)!(readers);
  }

  #leafReader(type: SqlType, vector: Vector, path: string): Reader {
    const { id, names, size, scale } = type;
    const data = vector.data!;
    if (id in VIEWS || id.endsWith('HUGEINT')) return numberReader(id, data);
    if (id === 'VARCHAR') return textReader(vector);
    const stored = vector.heap ? bytesReader(vector) : numberReader(INTEGERS[widthOf(type)]!, data);
    const through = (convert: (stored: never) => unknown): Reader => {
      return (row) => convert(stored(row) as never);
    };
    if (id in AS_IN_PARQUET) return through(this.#conversionOf(AS_IN_PARQUET[id]!, path));
    switch (id) {
      case 'BOOLEAN':
        return (row) => data[row] !== 0;
      case 'ENUM': {
        const indexOf = numberReader(`U${INTEGERS[widthOf(type)]}`, data);
        return (row) => names![indexOf(row) as number];
      }
      case 'DECIMAL': {
        const unit = Number(`1e${scale}`);
        if (size! <= EXACT_DIGITS && this.#reading.options.decimals !== 'string')
          return (row) => Number(stored(row)) / unit;
        return through(this.#conversionOf({ type: 'INT64', converted_type: 'DECIMAL', precision: size, scale }, path));
      }
      case 'TIMESTAMP_S': {
        const fromMs = this.#conversionOf(AS_IN_PARQUET.TIMESTAMP_MS!, path) as (ms: bigint) => unknown;
        const isInfinite = (ticks: bigint): boolean => ticks === INFINITE_TICKS || ticks === -INFINITE_TICKS;
        return through((seconds: bigint) => fromMs(isInfinite(seconds) ? seconds : seconds * 1000n));
      }
      case 'UUID':
        // DuckDB flips the top bit, so that UUIDs sort as signed integers.
        return through((integer: bigint) =>
          (integer + 2n ** 127n)
            .toString(16)
            .padStart(32, '0')
            .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
        );
      case 'INTERVAL': {
        const [words, longs] = [viewOf(Int32Array, data), viewOf(BigInt64Array, data)];
        return (row) => ({
          months: words[4 * row],
          days: words[4 * row + 1],
          milliseconds: Number(longs[2 * row + 1]) / 1000,
        });
      }
      case 'BIGNUM':
        return through(bignumOf);
      case 'BIT':
        // The first byte counts the bits of padding.
        return through((bytes: Buffer) =>
          Array.from(bytes, (byte) => byte.toString(2).padStart(8, '0'))
            .join('')
            .slice(8 + bytes[0]!),
        );
      default:
        throw new ValueError(path, `JavaScript has no value for the type ${typeText(type)}. Cast it to VARCHAR.`);
    }
  }

  #conversionOf(element: Element, path: string): (stored: never) => unknown {
    const key = JSON.stringify([element, path]);
    if (!this.#conversions.has(key)) {
      const { toPrimitive, toObject } = leafType({ ...element, name: path }, path, this.#reading);
      this.#conversions.set(key, toPrimitive ?? toObject ?? ((stored) => stored));
    }
    return this.#conversions.get(key)!;
  }
}
