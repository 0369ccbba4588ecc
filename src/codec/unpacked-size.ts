import { Deserializer } from 'node:v8';
import { Op, type Tokens } from '../serializer/format.ts';

// The size of packed data says little of the heap that it needs: an empty object takes a few bytes in a token stream.

/** The heap that a token stream of short strings or small numbers takes, for each byte that it was stored in. */
const HEAP_BYTES_PER_STORED_BYTE = 6;
/** A place in the stream, and the header of a string. */
const BYTES_PER_TOKEN = 32;
/** Our version, V8's header, and V8's tags for `{ pieces: [[`. The length of that array follows, as a varint. */
const BYTES_BEFORE_LENGTH = 15;

const POINTER_BYTES = 8;
/** An array that is filled one by one starts with room for 17. A Map or a Set starts with its table. */
const OBJECT_BYTES: Readonly<Record<number, number>> = {
  [Op.object]: 48,
  [Op.array]: 176,
  [Op.native]: 192,
  [Op.buffer]: 96,
  [Op.view]: 96,
};

/** Roughly the most heap that the token stream in what `packData` wrote takes. A short one holds long strings or buffers. */
export function heapBytesToLoad(packed: Uint8Array): number {
  const length = new Deserializer(packed.subarray(BYTES_BEFORE_LENGTH)).readUint32();
  return Math.min(HEAP_BYTES_PER_STORED_BYTE * packed.length, packed.length + BYTES_PER_TOKEN * length);
}

/** Roughly the heap that the values in a token stream take once they are built, beside the token stream itself. */
export function heapBytesToRead(tokens: Tokens): number {
  let bytes = POINTER_BYTES * tokens.length;
  for (let at = 0; at < tokens.length; at++)
    if (tokens[at] === null) bytes += OBJECT_BYTES[tokens[at + 1] as number] ?? 0;
  return bytes;
}
