import { packClasses, packData, RecordError } from './records.ts';
import { type Column, toColumns } from './columns.ts';
import * as format from './format.ts';
import { brief } from './plain.ts';
import { Writer } from './writer.ts';

// One writer serves every batch: users' getters have all run by the time that writing starts.
const writer = new Writer();
const NO_BYTES = new Uint8Array(0);

/**
 * Turns records into fresh bytes, laid out as format.ts describes. Cycles are kept, but an array or plain object that
 * is merely referred to twice may come back as two equal copies.
 */
export function encodeBatch(records: readonly unknown[]): Uint8Array {
  return new Uint8Array(encodeBriefly(records));
}

/** As `encodeBatch`, without a copy: the next batch that is encoded overwrites the bytes. */
export function encodeBriefly(records: readonly unknown[]): Uint8Array {
  const body = toColumns(records) ?? pack(records);
  const classes = body instanceof Uint8Array ? undefined : body.classes;
  const descriptions = classes?.length ? packClasses(classes) : NO_BYTES;
  writer.reset();
  writer.byte(classes ? format.CODEC_VERSION : format.FIRST_VERSION);
  writer.count(records.length);
  if (classes) {
    writer.count(descriptions.length);
    writer.raw(descriptions);
  }
  if (body instanceof Uint8Array) {
    writer.byte(format.PACKED);
    writer.raw(body);
  } else {
    write(body.column);
  }
  return writer.finish();
}

function pack(records: readonly unknown[]): Uint8Array {
  try {
    return packData(records);
  } catch (error) {
    // Packed alone, the record at fault gives a path that starts at the record instead of at the batch.
    if (error instanceof RecordError) for (const record of records) withRecordInError(record, packData);
    throw error;
  }
}

/** Applies `action` to a record, and shows the record in the error if it cannot travel. */
export function withRecordInError<T, R>(record: T, action: (record: T) => R): R {
  try {
    return action(record);
  } catch (error) {
    if (error instanceof RecordError) {
      const { message, stack } = error;
      error.message = `${message} The record is ${brief(record)}`;
      error.stack = stack?.replace(message, () => error.message);
    }
    throw error;
  }
}

function write(column: Column): void {
  writer.byte(column.tag);
  switch (column.tag) {
    case format.UNDEFINED:
    case format.NULL:
      return;
    case format.BOOLEAN:
    case format.INT:
      return writer.ints(column.values);
    case format.FLOAT:
    case format.DATE:
      return writer.floats(column.values);
    case format.STRING:
    case format.BIGINT:
      return writer.strings(column.values);
    case format.INT64:
      return writer.int64s(column.values);
    case format.BINARY:
      writer.ints(column.types);
      writer.ints(column.values.map((view) => view.byteLength));
      for (const view of column.values) writer.raw(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
      return;
    case format.TUPLE:
      writer.count(column.parts.length);
      return column.parts.forEach(write);
    case format.STRUCT:
    case format.INSTANCE:
      if (column.tag === format.INSTANCE) writer.count(column.classIndex);
      writer.count(column.parts.length);
      writer.strings(column.names);
      return column.parts.forEach(write);
    case format.LIST:
    case format.SET:
      writer.ints(column.lengths);
      return write(column.elements);
    case format.MAP:
      writer.ints(column.lengths);
      write(column.keys);
      return write(column.elements);
    case format.DICTIONARY:
      writer.ints(column.lengths);
      writer.strings(column.names);
      return write(column.elements);
    case format.MIXED:
      writer.count(column.parts.length);
      writer.ints(column.variants);
      return column.parts.forEach(write);
  }
}
