import { DefaultSerializer, Deserializer } from 'node:v8';
import { BINARY_TYPES } from '../codec/index.ts';

// Node puts a message's length before it in four bytes, and reads them back as a signed number
// (lib/internal/child_process/serialization.js), so a message of 2 GiB or more breaks the channel to a child process.
// Each end also copies a message twice. Only byte arrays make a message large: results, broadcasts and parallelized
// records. So a large message travels as its byte arrays, piece by piece, and then as a skeleton that refers to them.

const PIECE_BYTES = 2 * 1024 * 1024;
/** Arrays so small that this many fit in a piece stay in the skeleton, until that is as large as so many pieces. */
const [SMALL_PER_PIECE, MAX_SKELETON_PIECES] = [32, 64];
/** The deepest bytes, those of an accumulator's update, lie eight levels down. */
const MAX_DEPTH = 9;

type Piece =
  | { readonly kind: 'bytes'; readonly offset: number; readonly total: number; readonly bytes: Uint8Array }
  | { readonly kind: 'skeleton'; readonly bytes: Uint8Array };

function bytesIn(value: unknown, depth: number): number {
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return 0;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  const parts = Array.isArray(value)
    ? (value as unknown[])
    : value instanceof Map
      ? [...value.values()]
      : Object.values(value);
  let bytes = 0;
  if (typeof parts[0] !== 'number' || !Array.isArray(value))
    for (const part of parts) bytes += bytesIn(part, depth + 1);
  return bytes;
}

/** What to send for a message: itself, unless it is large. */
export function piecesOf(message: object, pieceBytes = PIECE_BYTES): object[] {
  if (bytesIn(message, 0) <= pieceBytes) return [message];
  const pieces: Piece[] = [];
  let roomInside = MAX_SKELETON_PIECES * pieceBytes;
  const serializer = Object.assign(new DefaultSerializer(), {
    _writeHostObject(view: ArrayBufferView): void {
      const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
      serializer.writeUint32(BINARY_TYPES.findIndex((type) => view.constructor.name === type.name));
      const staysInside = bytes.length > 0 && bytes.length < pieceBytes / SMALL_PER_PIECE && roomInside > 0;
      serializer.writeUint32(staysInside ? bytes.length : 0);
      if (staysInside) {
        roomInside -= bytes.length;
        return serializer.writeRawBytes(bytes);
      }
      for (let offset = 0; offset === 0 || offset < bytes.length; offset += pieceBytes)
        pieces.push({ kind: 'bytes', offset, total: bytes.length, bytes: bytes.subarray(offset, offset + pieceBytes) });
    },
  });
  serializer.writeHeader();
  serializer.writeValue(message);
  pieces.push({ kind: 'skeleton', bytes: serializer.releaseBuffer() });
  return pieces.map((stageletPiece) => ({ stageletPiece }));
}

/**
 * Gives a function that sends messages in order. A piece goes only when the one before it has left, since `send` copies
 * what it is given. `send` must call back whether or not it succeeds.
 */
export function sendingPieces(send: (message: object, onSent: () => void) => void): (message: object) => void {
  const waiting: object[] = [];
  let next = 0;
  let isBusy = false;
  const sendOn = (): void => {
    isBusy = false;
    while (!isBusy && next < waiting.length) {
      const message = waiting[next++]!;
      if (next === waiting.length) next = waiting.length = 0;
      isBusy = 'stageletPiece' in message;
      send(message, isBusy ? sendOn : () => {});
    }
  };
  return (message) => {
    for (const piece of piecesOf(message)) waiting.push(piece);
    if (!isBusy) sendOn();
  };
}

/** A listener that puts pieces together, and passes on every whole message. */
export function joiningPieces(onMessage: (message: unknown) => void): (message: unknown) => void {
  const arrays: Uint8Array[] = [];
  return (message) => {
    const piece = (message as { stageletPiece?: Piece } | null | undefined)?.stageletPiece;
    if (!piece) return onMessage(message);
    if (piece.kind === 'skeleton') return onMessage(fill(piece.bytes, arrays.splice(0)));
    if (piece.offset === 0) arrays.push(new Uint8Array(piece.total));
    arrays.at(-1)!.set(piece.bytes, piece.offset);
  };
}

function fill(skeleton: Uint8Array, arrays: readonly Uint8Array[]): unknown {
  const unused = arrays.values();
  const deserializer = Object.assign(new Deserializer(skeleton), {
    _readHostObject(): unknown {
      const type = BINARY_TYPES[deserializer.readUint32()]!;
      const length = deserializer.readUint32();
      const { buffer } = length > 0 ? new Uint8Array(deserializer.readRawBytes(length)) : unused.next().value!;
      return type === Buffer ? Buffer.from(buffer) : new (type as new (buffer: ArrayBufferLike) => unknown)(buffer);
    },
  });
  deserializer.readHeader();
  return deserializer.readValue();
}
