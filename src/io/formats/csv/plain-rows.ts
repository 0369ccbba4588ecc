import { isUtf8 } from 'node:buffer';
import { CR, LF } from '../../lines/breaks.ts';
import { recordCode, type Row } from '../../rows.ts';
import { BlockText } from './block-text.ts';
import type { Head } from './head.ts';
import { QUOTE } from './quotes.ts';
import { unescaped } from './rows.ts';

const SPACE = 32;
const BACKSLASH = 92;
const WORD_BYTES = 4;
/** Multiplying a byte by this puts it in each byte of a word. */
const EACH_BYTE = 0x01010101;

/**
 * The position of the next byte that is the one sought, or is no greater than a CR. `sought` has that byte four times.
 * Subtracting from a word sets the top bit of its first byte that is less than what is taken from it.
 */
function nextMark(view: DataView, at: number, sought: number): number {
  for (; ; at += WORD_BYTES) {
    const word = view.getInt32(at, true);
    const unlike = word ^ sought;
    const marks = (((unlike - 0x01010101) & ~unlike) | ((word - 0x0e0e0e0e) & ~word)) & 0x80808080;
    if (marks !== 0) return at + ((31 - Math.clz32(marks & -marks)) >> 3);
  }
}

/**
 * Reads the rows that need no care straight from their bytes, and makes strings only of the fields that are wanted. Such
 * a row is UTF-8, well formed, as wide as the header and not empty. `RowParser` deals with every other.
 */
export class PlainRows {
  readonly #head: Head;
  readonly #toRecord: (rows: PlainRows) => Row;
  /** Where the text of each field of the present row starts and ends, and whether it has escapes. */
  readonly #starts: Int32Array;
  readonly #ends: Int32Array;
  readonly #hasEscapes: Uint8Array;
  #bytes: Buffer = Buffer.alloc(0);
  #view: DataView = new DataView(this.#bytes.buffer);
  #text = new BlockText(this.#bytes);
  /** The line breaks inside the quoted fields of the present row. */
  #breaks = 0;
  /** Rows are read up to here. An LF and the rest of a word come before the end, so no scan has to look out for that. */
  #limit = 0;

  /** `wanted` are the indexes of the columns that records have. */
  constructor(head: Head, wanted: readonly number[]) {
    this.#head = head;
    const names = wanted.map((index) => head.names[index]!);
    const code = recordCode(names, (at) => `rows.field(${wanted[at]})`);
    this.#toRecord = new Function('rows', `return ${code};`) as (rows: PlainRows) => Row;
    this.#starts = new Int32Array(head.width);
    this.#ends = new Int32Array(head.width);
    this.#hasEscapes = new Uint8Array(head.width);
  }

  /** Moves on to some whole lines. */
  open(bytes: Buffer): void {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#text = new BlockText(bytes);
    this.#limit = isUtf8(bytes) ? bytes.subarray(0, 1 - WORD_BYTES).lastIndexOf(LF) + 1 : 0;
  }

  /**
   * Adds a record for each row from `start` on, and gives the position of the first that is not plain. `onLongRow` hears
   * of the further lines that the last record took up.
   */
  read(start: number, records: unknown[], onLongRow: (lines: number) => void): number {
    const toRecord = this.#toRecord;
    while (start < this.#limit) {
      this.#breaks = 0;
      const next = this.#scan(start);
      if (next < 0 || !this.#isRecord()) break;
      records.push(toRecord(this));
      if (this.#breaks > 0) onLongRow(this.#breaks);
      start = next;
    }
    return start;
  }

  /** The text of a field of the present row. */
  field(index: number): string {
    const text = this.#text.slice(this.#starts[index]!, this.#ends[index]!);
    return this.#hasEscapes[index] === 1 ? unescaped(text, this.#head.dialect.escape) : text;
  }

  /** Notes where the fields of a row are, and gives the start of the next, or -1 if they do not make a row. */
  #scan(at: number): number {
    const { width, dialect } = this.#head;
    const delimiter = dialect.delimiter.charCodeAt(0);
    const delimiters = delimiter * EACH_BYTE;
    const view = this.#view;
    const quote = dialect.quote ? QUOTE : -1;
    const bytes = this.#bytes;
    const starts = this.#starts;
    const ends = this.#ends;
    for (let index = 0; index < width; index++) {
      let byte = bytes[at]!;
      if (byte === quote) {
        starts[index] = at + 1;
        at = this.#closingQuote(at + 1, index);
        if (at < 0) return -1;
        ends[index] = at++;
        byte = bytes[at]!;
      } else {
        starts[index] = at;
        this.#hasEscapes[index] = 0;
        for (; ; at++) {
          at = nextMark(view, at, delimiters);
          byte = bytes[at]!;
          if (byte === delimiter || byte === LF || byte === CR) break;
        }
        ends[index] = at;
      }
      at++;
      if (byte !== delimiter) {
        if (index < width - 1) return -1;
        return byte === LF ? at : byte === CR && bytes[at] === LF ? at + 1 : -1;
      }
      if (dialect.isPadded) while (bytes[at] === SPACE) at++;
    }
    return -1;
  }

  /** The position of the quote that closes a field, or -1 if the lines end first. */
  #closingQuote(at: number, index: number): number {
    const bytes = this.#bytes;
    const escape = this.#head.dialect.escape === '\\' ? BACKSLASH : -1;
    this.#hasEscapes[index] = 0;
    for (; at < this.#limit; at++) {
      if (escape < 0) at = nextMark(this.#view, at, QUOTE * EACH_BYTE);
      const byte = bytes[at];
      const next = bytes[at + 1];
      if (byte === LF || (byte === CR && next !== LF)) this.#breaks++;
      if (byte !== QUOTE && byte !== escape) continue;
      if (next === QUOTE || (byte === escape && next === escape)) {
        this.#hasEscapes[index] = 1;
        at++;
      } else if (byte === QUOTE) return at;
    }
    return -1;
  }

  /** Whether the row certainly is not empty, and has nothing in the fields that the header leaves unnamed. */
  #isRecord(): boolean {
    const { named, width } = this.#head;
    const starts = this.#starts;
    const ends = this.#ends;
    for (let index = named; index < width; index++) if (ends[index] !== starts[index]) return false;
    for (let index = 0; index < named; index++) {
      const first = this.#bytes[starts[index]!]!;
      // Beyond ASCII there are other spaces, which make a row empty anywhere but at its start.
      if (ends[index] !== starts[index] && first > SPACE && (first < 128 || index === 0)) return true;
    }
    return false;
  }
}
