import { isAscii } from 'node:buffer';

/** Once this many pieces of a block have had to be decoded, decoding all of it is quicker than going on one by one. */
const MAX_DECODED_PIECES = 100;

/** Cuts strings from a block of valid UTF-8, by the positions of their bytes. No piece may start before the last ended. */
export class BlockText {
  readonly #bytes: Buffer;
  readonly #isAscii: boolean;
  /** A character for each byte, which is the text wherever that is ASCII. */
  readonly #latin1: string;
  #decodedPieces = 0;
  #text: string | undefined;
  /** A position in the bytes, and the same place in the text. */
  #byte = 0;
  #unit = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.#isAscii = isAscii(bytes);
    this.#latin1 = bytes.toString('latin1');
  }

  slice(start: number, end: number): string {
    return this.#isAscii ? this.#latin1.slice(start, end) : this.#decode(start, end);
  }

  #decode(start: number, end: number): string {
    if (this.#text !== undefined) return this.#text.slice(this.#unitAt(start), this.#unitAt(end));
    const bytes = this.#bytes;
    let at = start;
    while (at < end && bytes[at]! < 0x80) at++;
    if (at === end) return this.#latin1.slice(start, end);
    this.#decodedPieces++;
    if (this.#decodedPieces === MAX_DECODED_PIECES) this.#text = bytes.toString();
    return bytes.toString('utf8', start, end);
  }

  #unitAt(position: number): number {
    const bytes = this.#bytes;
    let unit = this.#unit;
    for (let at = this.#byte; at < position; at++) unit += UNITS[bytes[at]! >> 4]!;
    this.#byte = position;
    this.#unit = unit;
    return unit;
  }
}

/** By its first four bits, how many UTF-16 units a byte adds: none if it continues a character, and two for an emoji. */
const UNITS = Uint8Array.of(1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 2);
