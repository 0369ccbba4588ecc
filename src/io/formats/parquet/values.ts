import type { SchemaElement } from 'hyparquet';
import { DEFAULT_PARSERS, parseFloat16 } from 'hyparquet/src/convert.js';
import { parseJson } from '../../parse-json.ts';
import { ColumnError, LEAVE_OUT } from './column-error.ts';
import type { LeafType, Reading } from './leaf-type.ts';
import { dateType, int96Type, timestampType, timeType } from './times.ts';

type Annotation = NonNullable<SchemaElement['logical_type']> | { type: 'INTERVAL' };

const integer = (bitWidth: number, isSigned: boolean): Annotation => ({ type: 'INTEGER', bitWidth, isSigned });

/** The annotations of older writers, where they are more than a name. */
const CONVERTED: Partial<Record<NonNullable<SchemaElement['converted_type']>, Annotation>> = {
  UTF8: { type: 'STRING' },
  // This belongs on the group inside a map, where it is ignored, but some writers put it on the map itself.
  MAP_KEY_VALUE: { type: 'MAP' },
  TIME_MILLIS: { type: 'TIME', unit: 'MILLIS', isAdjustedToUTC: true },
  TIME_MICROS: { type: 'TIME', unit: 'MICROS', isAdjustedToUTC: true },
  TIMESTAMP_MILLIS: { type: 'TIMESTAMP', unit: 'MILLIS', isAdjustedToUTC: true },
  TIMESTAMP_MICROS: { type: 'TIMESTAMP', unit: 'MICROS', isAdjustedToUTC: true },
  INT_8: integer(8, true),
  INT_16: integer(16, true),
  INT_32: integer(32, true),
  INT_64: integer(64, true),
  UINT_8: integer(8, false),
  UINT_16: integer(16, false),
  UINT_32: integer(32, false),
  UINT_64: integer(64, false),
};

/** The logical type of a field, however its writer spelled that. */
export function annotationOf(element: SchemaElement, column: string): Annotation | undefined {
  const { logical_type: logical, converted_type: converted, scale = 0, precision = 0 } = element;
  if (logical?.type) return logical;
  if (converted === 'DECIMAL') return { type: converted, scale, precision };
  if (converted) return CONVERTED[converted] ?? ({ type: converted } as Annotation);
  if (logical) throw new ColumnError(column, `its logical type is newer than this reader. ${LEAVE_OUT}`);
  return undefined;
}

const utf8 = new TextDecoder('utf-8', { ignoreBOM: true, fatal: true });

export function textOf(bytes: Uint8Array, column: string): string {
  try {
    return utf8.decode(bytes);
  } catch (cause) {
    throw new ColumnError(column, `it is marked as text, but is not valid UTF-8. ${LEAVE_OUT}`, cause);
  }
}

/** An integer as it is stored, or from big-endian bytes in two's complement. */
export function integerOf(stored: number | bigint | Uint8Array): bigint {
  if (!(stored instanceof Uint8Array)) return BigInt(stored);
  return BigInt.asIntN(stored.length * 8, BigInt(`0x0${Buffer.from(stored).toString('hex')}`));
}

const significant = (text: string): string => text.replace(/e.*|\D/g, '').replace(/^0+|0+$/g, '');

export function decimalOf(unscaled: bigint, scale: number, column: string, { options }: Reading): number | string {
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  const magnitude = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
  const text = unscaled < 0n ? `-${magnitude}` : magnitude;
  if (options.decimals === 'string') return text;
  const number = Number(text);
  if (digits.length <= 15 || significant(String(number)) === significant(digits)) return number;
  throw new ColumnError(column, `a number would round ${text}. Set decimals: 'string'.`);
}

function jsonOf(bytes: Uint8Array, column: string): unknown {
  const text = textOf(bytes, column).replace(/^\ufeff/, '');
  try {
    return parseJson(text);
  } catch (cause) {
    throw new ColumnError(
      column,
      `it is marked as JSON, but is not (${(cause as Error).message}). ${LEAVE_OUT}`,
      cause,
    );
  }
}

function intervalOf(bytes: Uint8Array): object {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return { months: view.getUint32(0, true), days: view.getUint32(4, true), milliseconds: view.getUint32(8, true) };
}

/** Well-known binary, as GeoJSON. */
function geometryOf(bytes: Uint8Array, column: string): unknown {
  const code = new DataView(bytes.buffer, bytes.byteOffset, bytes.length).getUint32(1, bytes[0] === 1);
  // Codes from 2001 have a measure and no height, and PostGIS has flags of its own above 4000.
  if (code < 2000 || (code > 3000 && code < 4000)) return DEFAULT_PARSERS.geometryFromBytes(bytes);
  throw new ColumnError(column, `GeoJSON cannot hold a geometry of type ${code}. ${LEAVE_OUT}`);
}

const BYTES: LeafType = { toObject: (bytes: Uint8Array) => Buffer.from(bytes) };

/** How to read a leaf with an annotation. Undefined if the annotation does not go with the leaf's physical type. */
function annotatedType(
  annotation: Annotation,
  { type, type_length: length }: SchemaElement,
  column: string,
  reading: Reading,
): LeafType | undefined {
  const when = (fits: boolean, leaf: LeafType): LeafType | undefined => (fits ? leaf : undefined);
  const isBytes = type === 'BYTE_ARRAY' || type === 'FIXED_LEN_BYTE_ARRAY';
  const isInteger = type === 'INT32' || type === 'INT64';
  const isFixed = (bytes: number): boolean => type === 'FIXED_LEN_BYTE_ARRAY' && length === bytes;
  switch (annotation.type) {
    case 'NULL':
      return { toPrimitive: () => null };
    case 'STRING':
    case 'ENUM':
      return when(isBytes, { toPrimitive: (bytes) => textOf(bytes, column), isText: true });
    case 'UUID':
      return when(isFixed(16), { toPrimitive: DEFAULT_PARSERS.uuidFromBytes });
    case 'INTEGER':
      if (annotation.isSigned) return when(isInteger, {});
      if (type === 'INT64') return { toPrimitive: (value: bigint) => BigInt.asUintN(64, value) };
      return when(isInteger, { toPrimitive: (value: number) => value >>> 0 });
    case 'FLOAT16':
      return when(isFixed(2), { toPrimitive: parseFloat16 });
    case 'DECIMAL':
      return when((isInteger || isBytes) && annotation.scale >= 0, {
        toPrimitive: (stored) => decimalOf(integerOf(stored), annotation.scale, column, reading),
      });
    case 'DATE':
      return when(type === 'INT32', dateType(column, reading));
    case 'TIME':
      return when(isInteger, timeType(annotation.unit, reading));
    case 'TIMESTAMP':
      return when(type === 'INT64', timestampType(annotation.unit, annotation.isAdjustedToUTC, column, reading));
    case 'INTERVAL':
      return when(isFixed(12), { toObject: intervalOf });
    case 'JSON':
      return when(isBytes, { toObject: (bytes) => jsonOf(bytes, column) });
    case 'BSON':
      return when(isBytes, BYTES);
    case 'GEOMETRY':
    case 'GEOGRAPHY':
      return when(isBytes, { toObject: (bytes) => geometryOf(bytes, column) });
    default:
      return undefined;
  }
}

export function leafType(element: SchemaElement, column: string, reading: Reading): LeafType {
  const { type } = element;
  if (!type) throw new ColumnError(column, `it has neither a type nor fields. ${LEAVE_OUT}`);
  const annotation = annotationOf(element, column);
  if (!annotation) {
    if (type === 'INT96') return int96Type(column, reading);
    return type.endsWith('BYTE_ARRAY') ? BYTES : {};
  }
  const leaf = annotatedType(annotation, element, column, reading);
  if (leaf) return leaf;
  throw new ColumnError(column, `this reader knows no ${annotation.type} that is stored as ${type}. ${LEAVE_OUT}`);
}
