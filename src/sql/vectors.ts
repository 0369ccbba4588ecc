// Copies between chunks and DuckDB's own vectors, with a few calls for each vector and none for each value.

import type { DataChunk, LogicalType, Vector as NativeVector } from '@duckdb/node-bindings';
import { loadDuckDb } from './bindings.ts';
import {
  childPath,
  type Chunk,
  isStoredAsList,
  isStoredAsString,
  isValid,
  noneValid,
  NULL_TYPE,
  setValid,
  type SqlType,
  type Vector,
  viewOf,
  widthOf,
} from './chunk.ts';
import { Decoder } from './decode.ts';
import { encodeLeaves } from './encode.ts';
import { adoptStrings, readStrings } from './strings.ts';

const duckdb = loadDuckDb();

const upTo = <T>(length: number, make: (at: number) => T): T[] => Array.from({ length }, (_, at) => make(at));

export function typeOf(type: LogicalType): SqlType {
  const id = duckdb.logical_type_get_alias(type) === 'JSON' ? 'JSON' : duckdb.Type[duckdb.get_type_id(type)];
  switch (id) {
    case 'DECIMAL':
      return { id, size: duckdb.decimal_width(type), scale: duckdb.decimal_scale(type) };
    case 'ENUM':
      return { id, names: upTo(duckdb.enum_dictionary_size(type), (at) => duckdb.enum_dictionary_value(type, at)) };
    case 'LIST':
    case 'MAP':
      return { id, children: [typeOf(duckdb.list_type_child_type(type))] };
    case 'ARRAY':
      return { id, size: duckdb.array_type_array_size(type), children: [typeOf(duckdb.array_type_child_type(type))] };
    case 'STRUCT':
    case 'UNION':
    case 'VARIANT': {
      const names = upTo(duckdb.struct_type_child_count(type), (at) => duckdb.struct_type_child_name(type, at));
      const children = names.map((_, at) => typeOf(duckdb.struct_type_child_type(type, at)));
      return { id: id === 'STRUCT' && names[0] === '' ? 'TUPLE' : id, names, children };
    }
    default:
      return { id };
  }
}

const copyOf = (native: NativeVector, bytes: number): Uint8Array =>
  new Uint8Array(duckdb.vector_get_data(native, bytes));

/** `used` marks the values that the parent refers to. The others may be anything, such as a pointer that dangles. */
function readVector(native: NativeVector, type: SqlType, length: number, used?: Uint8Array): Vector {
  if (type.id === NULL_TYPE.id) return { length };
  const own = length > 0 ? (duckdb.vector_get_validity(native, 8 * Math.ceil(length / 64)) as Uint8Array | null) : null;
  const validity = own ? Uint8Array.from(own, (bits, at) => bits & (used?.[at] ?? 0xff)) : used;
  if (length === 0) {
    const children = type.children?.map((child) => readVector(native, child, 0));
    return { length, data: new Uint8Array(), heap: isStoredAsString(type) ? new Uint8Array() : undefined, children };
  }
  if (isStoredAsString(type)) return { length, validity, ...readStrings(native, length, validity) };
  if (!type.children) return { length, validity, data: copyOf(native, widthOf(type) * length) };
  if (type.names) {
    const fieldAt = (at: number): NativeVector => duckdb.struct_vector_get_child(native, at);
    const children = type.children.map((child, at) => readVector(fieldAt(at), child, length, validity));
    return { length, validity, children };
  }
  const data = isStoredAsList(type) ? copyOf(native, 16 * length) : undefined;
  const entries = data && viewOf(Uint32Array, data);
  const itemCount = entries ? duckdb.list_vector_get_size(native) : length * type.size!;
  const usedItems = noneValid(itemCount);
  for (let row = 0; row < length; row++) {
    const start = entries ? entries[4 * row]! : row * type.size!;
    const count = !isValid(validity, row) ? 0 : entries ? entries[4 * row + 2]! : type.size!;
    for (let at = start; at < start + count; at++) setValid(usedItems, at);
  }
  const items = entries ? duckdb.list_vector_get_child(native) : duckdb.array_vector_get_child(native);
  return { length, validity, data, children: [readVector(items, type.children[0]!, itemCount, usedItems)] };
}

/** Copies the rows out of one of DuckDB's chunks. */
export function readChunk(native: DataChunk, type: SqlType): Chunk {
  const length = duckdb.data_chunk_get_size(native);
  const children = type.children!.map((child, at) =>
    readVector(duckdb.data_chunk_get_vector(native, at), child, length),
  );
  return { type, vector: { length, children } };
}

function writeData(native: NativeVector, { buffer, byteOffset, byteLength }: Uint8Array): void {
  duckdb.copy_data_to_vector(native, 0, buffer as ArrayBuffer, byteOffset, byteLength);
}

/** The values of one field, which are all null if the chunk's objects lack it. */
function fieldOf({ type, vector }: Chunk, name: string, likelyAt: number): Chunk {
  const at = type.names?.[likelyAt] === name ? likelyAt : (type.names?.indexOf(name) ?? -1);
  if (at < 0) return { type: NULL_TYPE, vector: { length: vector.length } };
  return { type: type.children![at]!, vector: vector.children![at]! };
}

/** `target` is the chunk's type, or one that `widen` has made of it. */
function writeVector(native: NativeVector, target: SqlType, chunk: Chunk, path: string): void {
  const { type, vector } = chunk;
  const { length } = vector;
  if (length === 0) return;
  const isNull = type.id === NULL_TYPE.id;
  const validity = isNull ? noneValid(length) : vector.validity;
  if (target.names && target.children) {
    for (const [at, name] of target.names.entries()) {
      const field = duckdb.struct_vector_get_child(native, at);
      writeVector(field, target.children[at]!, fieldOf(chunk, name, at), childPath(path, name));
    }
  } else if (isNull) {
    if (isStoredAsList(target) || isStoredAsString(target)) writeData(native, new Uint8Array(16 * length));
  } else if (target.children) {
    const items = { type: type.children![0]!, vector: vector.children![0]! };
    if (isStoredAsList(target)) {
      duckdb.list_vector_reserve(native, items.vector.length);
      duckdb.list_vector_set_size(native, items.vector.length);
      writeData(native, vector.data!);
    }
    const child = isStoredAsList(target) ? duckdb.list_vector_get_child(native) : duckdb.array_vector_get_child(native);
    writeVector(child, target.children[0]!, items, path);
  } else if (isStoredAsString(target)) writeData(native, adoptStrings(native, vector));
  else if (type.id === target.id) writeData(native, vector.data!);
  else writeData(native, encodeLeaves(target.id, new Decoder().values(chunk), path).data!);
  if (!validity) return;
  duckdb.vector_ensure_validity_writable(native);
  duckdb.copy_data_to_vector_validity(native, 0, validity.buffer as ArrayBuffer, validity.byteOffset, validity.length);
}

/** Fills one of DuckDB's chunks, whose columns are the fields of `target`. */
export function writeChunk(native: DataChunk, target: SqlType, chunk: Chunk): void {
  duckdb.data_chunk_reset(native);
  for (const [at, name] of target.names!.entries())
    writeVector(duckdb.data_chunk_get_vector(native, at), target.children![at]!, fieldOf(chunk, name, at), name);
  duckdb.data_chunk_set_size(native, chunk.vector.length);
}
