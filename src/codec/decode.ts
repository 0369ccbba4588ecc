import { unpackClasses, unpackData, unpackDataWithin } from './records.ts';
import * as format from './format.ts';
import { type Fields, setField } from './plain.ts';
import { damaged, type HeapBudget, Reader } from './reader.ts';
import { toInstances, toStructs, toTuples } from './rows.ts';

/** Every value has a place in its column, and then in its row. */
const BYTES_PER_VALUE = 16;
/** The heap that a value takes beyond that, by its column's tag, without its parts or its text. */
const OWN_BYTES: Readonly<Record<number, number>> = {
  [format.FLOAT]: 8,
  [format.STRING]: 40,
  [format.DATE]: 112,
  [format.INT64]: 24,
  [format.BIGINT]: 64,
  [format.TUPLE]: 48,
  [format.STRUCT]: 24,
  [format.LIST]: 56,
  [format.DICTIONARY]: 64,
  [format.BINARY]: 200,
  [format.MIXED]: 8,
  [format.INSTANCE]: 24,
  [format.SET]: 160,
  [format.MAP]: 192,
};
/** A place in the table of a Set or a Map, which is up to half empty. */
const BYTES_PER_ENTRY = 32;

/** How many records a batch holds, without decoding them. */
export function lengthOfBatch(bytes: Uint8Array): number {
  const reader = new Reader(bytes);
  reader.byte();
  return reader.count();
}

/**
 * The records that `encodeBatch` was given, in this or any earlier release. They do not alias `bytes`. With a budget, it
 * throws an `OverBudgetError` rather than take more heap than that.
 */
export async function decodeBatch(bytes: Uint8Array, budget?: HeapBudget): Promise<unknown[]> {
  const reader = new Reader(bytes, budget);
  const version = reader.byte();
  if (version < format.FIRST_VERSION || version > format.CODEC_VERSION) {
    throw new Error(
      `Cannot read a batch of records in format ${version}: this release reads up to format ${format.CODEC_VERSION}. ` +
        'Upgrade stagelet if a newer release wrote it.',
    );
  }
  const count = reader.count();
  const descriptions = version === format.FIRST_VERSION ? undefined : reader.raw(reader.count());
  if (descriptions?.length) reader.classes = await unpackClasses(new Uint8Array(descriptions));
  const tag = reader.byte();
  if (tag === format.PACKED) {
    const packed = new Uint8Array(reader.raw(reader.remaining));
    return (await (budget ? unpackDataWithin(packed, (size) => reader.spend(size)) : unpackData(packed))) as unknown[];
  }
  const records = readColumn(reader, count, tag);
  if (reader.remaining > 0) throw damaged(`${reader.remaining} bytes follow its end`);
  return records;
}

/** Whether two records of a batch may come back with an object in common. Columns always give each its own. */
export function mayShareObjects(bytes: Uint8Array): boolean {
  const reader = new Reader(bytes);
  return reader.byte() === format.FIRST_VERSION && reader.count() > 1 && reader.byte() === format.PACKED;
}

function readColumn(reader: Reader, count: number, tag = reader.byte()): unknown[] {
  reader.spend(count * (BYTES_PER_VALUE + (OWN_BYTES[tag] ?? 0)));
  switch (tag) {
    case format.UNDEFINED:
      return new Array<unknown>(count).fill(undefined);
    case format.NULL:
      return new Array<unknown>(count).fill(null);
    case format.BOOLEAN:
      return reader.ints(count).map(Boolean);
    case format.INT:
      return reader.ints(count);
    case format.FLOAT:
      return reader.floats(count);
    case format.STRING:
      return reader.strings(count);
    case format.DATE:
      return reader.floats(count).map((time) => new Date(time));
    case format.INT64:
      return reader.int64s(count);
    case format.BIGINT:
      return reader.strings(count).map(BigInt);
    case format.TUPLE:
      return toTuples(readColumns(reader, reader.count(), count), count);
    case format.STRUCT: {
      const names = reader.strings(reader.count());
      return toStructs(names, readColumns(reader, names.length, count), count);
    }
    case format.INSTANCE:
      return readInstances(reader, count);
    case format.SET:
      return readSets(reader, count);
    case format.MAP:
      return readMaps(reader, count);
    case format.LIST:
      return readLists(reader, count);
    case format.DICTIONARY:
      return readDictionaries(reader, count);
    case format.BINARY:
      return readBinaries(reader, count);
    case format.MIXED:
      return readMixed(reader, count);
    default:
      throw damaged(`there is no column of type ${tag}`);
  }
}

function readColumns(reader: Reader, width: number, count: number): unknown[][] {
  const columns: unknown[][] = [];
  while (columns.length < width) columns.push(readColumn(reader, count));
  return columns;
}

function sum(values: readonly number[]): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i]!;
  return total;
}

function readLists(reader: Reader, count: number): unknown[] {
  const lengths = reader.ints(count);
  const elements = readColumn(reader, sum(lengths));
  const rows = new Array<unknown>(count);
  for (let i = 0, at = 0; i < count; at += lengths[i]!, i++) rows[i] = elements.slice(at, at + lengths[i]!);
  return rows;
}

function readInstances(reader: Reader, count: number): unknown[] {
  const index = reader.count();
  const prototype = reader.classes[index];
  if (prototype === undefined) throw damaged(`there is no class ${index}`);
  const names = reader.strings(reader.count());
  return toInstances(prototype, names, readColumns(reader, names.length, count), count);
}

function readSets(reader: Reader, count: number): unknown[] {
  const sizes = reader.ints(count);
  reader.spend(sum(sizes) * BYTES_PER_ENTRY);
  const elements = readColumn(reader, sum(sizes));
  let at = 0;
  return sizes.map((size) => {
    const set = new Set();
    for (const end = at + size; at < end; at++) set.add(elements[at]);
    return set;
  });
}

function readMaps(reader: Reader, count: number): unknown[] {
  const sizes = reader.ints(count);
  reader.spend(sum(sizes) * BYTES_PER_ENTRY);
  const keys = readColumn(reader, sum(sizes));
  const elements = readColumn(reader, keys.length);
  let at = 0;
  return sizes.map((size) => {
    const map = new Map();
    for (const end = at + size; at < end; at++) map.set(keys[at], elements[at]);
    return map;
  });
}

function readDictionaries(reader: Reader, count: number): unknown[] {
  const sizes = reader.ints(count);
  reader.spend(sum(sizes) * OWN_BYTES[format.DICTIONARY]!);
  const names = reader.strings(sum(sizes));
  const elements = readColumn(reader, names.length);
  let at = 0;
  return sizes.map((size) => {
    const row: Fields = {};
    for (const end = at + size; at < end; at++) setField(row, names[at]!, elements[at]);
    return row;
  });
}

function readBinaries(reader: Reader, count: number): unknown[] {
  const types = reader.ints(count);
  return reader.ints(count).map((size, i) => {
    const type = format.BINARY_TYPES[types[i]!];
    if (type === undefined) throw damaged(`there is no binary type ${types[i]}`);
    if (type === Buffer) return Buffer.from(reader.raw(size));
    return new (type as new (buffer: ArrayBuffer) => unknown)(new Uint8Array(reader.raw(size)).buffer);
  });
}

function readMixed(reader: Reader, count: number): unknown[] {
  const width = reader.count();
  if (width > reader.remaining) throw damaged('it ends too early');
  const variants = reader.ints(count);
  const sizes = new Array<number>(width).fill(0);
  for (const variant of variants) {
    if (variant < 0 || variant >= width) throw damaged(`there is no variant ${variant}`);
    sizes[variant]!++;
  }
  const parts = sizes.map((size) => readColumn(reader, size));
  const values = new Array<unknown>(count);
  for (let i = count - 1; i >= 0; i--) values[i] = parts[variants[i]!]![--sizes[variants[i]!]!];
  return values;
}
