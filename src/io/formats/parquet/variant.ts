import type { SchemaTree } from 'hyparquet';
import { DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import type { Row } from '../../rows.ts';
import { ColumnError, inColumn, LEAVE_OUT } from './column-error.ts';
import type { LeafType, Reading } from './leaf-type.ts';
import { dateType, timestampType, timeType } from './times.ts';
import { decimalOf, integerOf, textOf } from './values.ts';

// A variant is a value of any type, in a binary encoding whose objects take their keys from the record's `metadata`.
// A writer may also "shred" it, which moves some parts to ordinary columns under `typed_value`. hyparquet's own decoder
// rounds decimals, and takes a key named `value` for a part of that layout.

/** Decodes the bytes that follow a value's first. */
type Primitive = (body: Buffer) => unknown;

/** The decoder of each primitive type, indexed by its type id in the variant encoding. */
function primitivesFor(column: string, reading: Reading): Primitive[] {
  const int32 = (body: Buffer): number => body.readInt32LE();
  const int64 = (body: Buffer): bigint => body.readBigInt64LE();
  const sized = (body: Buffer): Buffer => body.subarray(4, 4 + body.readUInt32LE());
  const decimal = (width: number): Primitive => {
    return (body) => decimalOf(integerOf(body.subarray(1, 1 + width).toReversed()), body[0]!, column, reading);
  };
  const as = ({ toPrimitive, toObject = toPrimitive }: LeafType, stored: Primitive): Primitive =>
    toObject ? (body) => toObject(stored(body) as never) : stored;
  return [
    () => null,
    () => true,
    () => false,
    (body) => body.readInt8(),
    (body) => body.readInt16LE(),
    int32,
    int64,
    (body) => body.readDoubleLE(),
    decimal(4),
    decimal(8),
    decimal(16),
    as(dateType(column, reading), int32),
    as(timestampType('MICROS', true, column, reading), int64),
    as(timestampType('MICROS', false, column, reading), int64),
    (body) => body.readFloatLE(),
    (body) => Buffer.from(sized(body)),
    (body) => textOf(sized(body), column),
    as(timeType('MICROS', reading), int64),
    as(timestampType('NANOS', true, column, reading), int64),
    as(timestampType('NANOS', false, column, reading), int64),
    (body) => DEFAULT_PARSERS.uuidFromBytes(body.subarray(0, 16)),
  ];
}

/** Gives the values of a variant group, from the struct of its fields. */
export function variantDecoder(group: SchemaTree, column: string, reading: Reading): (struct: Row) => unknown {
  const primitives = primitivesFor(column, reading);
  const unknown = (what: string): ColumnError =>
    new ColumnError(column, `it has a variant of ${what}, which is newer than this reader. ${LEAVE_OUT}`);

  function keyOf(id: number, metadata: Buffer): string {
    const width = (metadata[0]! >> 6) + 1;
    const numberAt = (index: number): number => metadata.readUIntLE(1 + index * width, width);
    const count = numberAt(0);
    if (id >= count) throw new Error('a key is missing from its dictionary');
    const start = 1 + (count + 2) * width;
    return textOf(metadata.subarray(start + numberAt(1 + id), start + numberAt(2 + id)), column);
  }

  function decode(value: Buffer, metadata: Buffer): unknown {
    const [kind, header, body] = [value.readUInt8() & 3, value[0]! >> 2, value.subarray(1)];
    if (kind === 0) {
      if (header >= primitives.length) throw unknown(`type ${header}`);
      return primitives[header]!(body);
    }
    if (kind === 1) return textOf(body.subarray(0, header), column);

    // An object or an array: a count, an object's key ids, one offset more than the count, and the values.
    const isObject = kind === 2;
    const countWidth = header & (isObject ? 16 : 4) ? 4 : 1;
    const idWidth = isObject ? ((header >> 2) & 3) + 1 : 0;
    const offsetWidth = (header & 3) + 1;
    const count = body.readUIntLE(0, countWidth);
    const offsetsStart = countWidth + count * idWidth;
    const valuesStart = offsetsStart + (count + 1) * offsetWidth;
    if (valuesStart > body.length) throw new Error('a variant is cut short');
    const items = Array.from({ length: count }, (_, index) => {
      const offset = body.readUIntLE(offsetsStart + index * offsetWidth, offsetWidth);
      return decode(body.subarray(valuesStart + offset), metadata);
    });
    if (!isObject) return items;
    const idAt = (index: number): number => body.readUIntLE(countWidth + index * idWidth, idWidth);
    return Object.fromEntries(items.map((item, index) => [keyOf(idAt(index), metadata), item]));
  }

  /** Joins `value` and `typed_value`. Undefined stands for a key that the object does not have. */
  function unshred({ children }: SchemaTree, struct: Row | null, metadata: Buffer): unknown {
    const encoded = struct?.value ? decode(struct.value as Buffer, metadata) : undefined;
    const typed = struct?.typed_value ?? null;
    if (typed === null) return encoded;
    const fields = children.find(({ element }) => element.name === 'typed_value')!.children;
    if (fields.length === 0) return typed;
    if (Array.isArray(typed)) return typed.map((item) => unshred(fields[0]!.children[0]!, item, metadata) ?? null);
    const shredded = fields.map((field) => {
      const { name } = field.element;
      return [name, unshred(field, (typed as Row)[name] as Row, metadata)];
    });
    return Object.fromEntries([...Object.entries(encoded ?? {}), ...shredded.filter(([, item]) => item !== undefined)]);
  }

  return (struct) => {
    try {
      const metadata = struct.metadata as Buffer;
      const version = metadata.readUInt8() & 15;
      if (version !== 1) throw unknown(`version ${version}`);
      return unshred(group, struct, metadata) ?? null;
    } catch (error) {
      throw inColumn(column, error);
    }
  };
}
