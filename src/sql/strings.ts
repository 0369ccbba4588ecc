// DuckDB keeps a string in four words: its length, and then either its bytes, padded with zeros, or the first four and a
// pointer to all. Bytes are moved a word at a time, since most strings are too short to be worth a call.

import type { Vector as NativeVector } from '@duckdb/node-bindings';
import { loadDuckDb } from './bindings.ts';
import { bytesOf, isValid, type Vector, viewOf } from './chunk.ts';

const duckdb = loadDuckDb();

const STRING_BYTES = 16;
const MAX_INLINE_BYTES = 12;
/** A gap between two strings that is smaller than a page lies in their pages, and so can be read with them. */
const MAX_GAP_BYTES = 512;
const MAX_LOOP_BYTES = 96;
const WORD = 2 ** 32;

const dataViewOf = ({ buffer, byteOffset, length }: Uint8Array): DataView => new DataView(buffer, byteOffset, length);

function copy(source: DataView, from: number, target: DataView<ArrayBuffer>, to: number, length: number): void {
  if (length > MAX_LOOP_BYTES)
    return new Uint8Array(target.buffer).set(new Uint8Array(source.buffer, source.byteOffset + from, length), to);
  // The last word overlaps the one before it.
  for (let at = 0; at < length - 4; at += 4) target.setInt32(to + at, source.getInt32(from + at, true), true);
  target.setInt32(to + length - 4, source.getInt32(from + length - 4, true), true);
}

/** Copies the strings that have pointers, in the `rows` given. Those that lie together are fetched together. */
function readPointed(words: Uint32Array, rows: number[], ends: Uint32Array, heap: DataView<ArrayBuffer>): void {
  const addresses = new Float64Array(ends.length);
  let [isAscending, last] = [true, 0];
  for (const row of rows) {
    const address = words[4 * row + 3]! * WORD + words[4 * row + 2]!;
    addresses[row] = address;
    isAscending &&= address >= last;
    last = address;
  }
  if (!isAscending) rows.sort((a, b) => addresses[a]! - addresses[b]!);
  for (let first = 0, next = 0; first < rows.length; first = next) {
    const start = addresses[rows[first]!]!;
    let end = start;
    for (; next < rows.length && addresses[rows[next]!]! <= end + MAX_GAP_BYTES; next++)
      end = Math.max(end, addresses[rows[next]!]! + words[4 * rows[next]!]!);
    const pointer = words.byteOffset + STRING_BYTES * rows[first]! + 8;
    const run = dataViewOf(duckdb.get_data_from_pointer(words.buffer as ArrayBuffer, pointer, end - start));
    for (let at = first; at < next; at++) {
      const row = rows[at]!;
      const size = words[4 * row]!;
      copy(run, addresses[row]! - start, heap, ends[row]! - size, size);
    }
  }
}

export function readStrings(
  native: NativeVector,
  length: number,
  validity: Vector['validity'],
): Pick<Vector, 'data' | 'heap'> {
  const words = viewOf(Uint32Array, duckdb.vector_get_data(native, STRING_BYTES * length));
  const ends = new Uint32Array(length);
  let size = 0;
  for (let row = 0; row < length; row++) {
    if (isValid(validity, row)) size += words[4 * row]!;
    ends[row] = size;
  }
  if (size + MAX_INLINE_BYTES >= WORD)
    throw new RangeError('The strings of 2,048 rows take more than 4 GB in one column.');
  // Each short string is written with its padding, which the next then overwrites.
  const heap = new DataView(new ArrayBuffer(size + MAX_INLINE_BYTES));
  const pointed: number[] = [];
  for (let row = 0, start = 0; row < length; start = ends[row++]!) {
    if (ends[row]! - start > MAX_INLINE_BYTES) pointed.push(row);
    else for (let word = 0; word < 3; word++) heap.setUint32(start + 4 * word, words[4 * row + 1 + word]!, true);
  }
  if (pointed.length > 0) readPointed(words, pointed, ends, heap);
  return { data: bytesOf(ends), heap: new Uint8Array(heap.buffer, 0, size) };
}

/** Has a vector keep a copy of some bytes, as its first string, and gives their address. */
function adopt(native: NativeVector, heap: Uint8Array): number {
  duckdb.vector_assign_string_element_len(native, 0, heap);
  const words = viewOf(Uint32Array, duckdb.vector_get_data(native, STRING_BYTES));
  if (words[0] !== heap.length) throw new Error('DuckDB did not take the strings of a column.');
  return words[3]! * WORD + words[2]!;
}

/** Gives a vector the bytes of these strings, and returns the data that points to them. */
export function adoptStrings(native: NativeVector, { length, data, heap }: Vector): Uint8Array {
  const [ends, bytes, view] = [viewOf(Uint32Array, data!), heap!, dataViewOf(heap!)];
  const words = new Uint32Array(4 * length);
  const inline = bytesOf(words);
  let base = 0;
  for (let row = 0, start = 0; row < length; start = ends[row++]!) {
    const size = ends[row]! - start;
    words[4 * row] = size;
    if (size > MAX_INLINE_BYTES) {
      base ||= adopt(native, bytes);
      words[4 * row + 1] = view.getUint32(start, true);
      // Storing a number in a word keeps its low 32 bits.
      words[4 * row + 2] = base + start;
      words[4 * row + 3] = (base + start) / WORD;
      continue;
    }
    let at = 0;
    for (; at + 4 <= size; at += 4) words[4 * row + 1 + (at >> 2)] = view.getUint32(start + at, true);
    for (; at < size; at++) inline[STRING_BYTES * row + 4 + at] = bytes[start + at]!;
  }
  return inline;
}
