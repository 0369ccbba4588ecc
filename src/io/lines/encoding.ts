import { isAscii, isUtf8 } from 'node:buffer';
import type { ReadEnvironment } from '../contract.ts';
import { unreadable } from '../errors.ts';

const MARKS = [
  { name: 'utf-8', bytes: Buffer.from([0xef, 0xbb, 0xbf]) },
  { name: 'utf-32', bytes: Buffer.from([0xff, 0xfe, 0, 0]) },
  { name: 'utf-16le', bytes: Buffer.from([0xff, 0xfe]) },
  { name: 'utf-16be', bytes: Buffer.from([0xfe, 0xff]) },
];

const ONLY_GZIP = 'and gzip is the only compression for text. Unpack it.';

/** The first bytes of binary files that often lie among text exports. In a code page, any bytes would pass for text. */
const PACKED = [
  { bytes: Buffer.from([0x1f, 0x8b]), problem: 'it is gzip. Give it a name that ends in .gz.' },
  {
    bytes: Buffer.from('PK\x03\x04'),
    problem: 'it is a zip archive or a workbook. Unpack or export it, or leave it out with a glob such as *.csv.',
  },
  { bytes: Buffer.from([0x28, 0xb5, 0x2f, 0xfd]), problem: `it is Zstandard, ${ONLY_GZIP}` },
  { bytes: Buffer.from('\xfd7zX', 'latin1'), problem: `it is xz, ${ONLY_GZIP}` },
  { bytes: Buffer.from('BZh91AY&SY'), problem: `it is bzip2, ${ONLY_GZIP}` },
  { bytes: Buffer.from('PAR1\x15'), problem: 'it is Parquet. Read it with parquetFile.' },
];

export const MARK_BYTES = 10;

export const NOT_UTF8 = "it is not valid UTF-8. Set the encoding option to the file's, such as 'windows-1252'.";

/** The standard name for a label. Throws for one that Node does not know. */
export const encodingName = (label = 'utf-8'): string => (label === 'utf-8' ? label : new TextDecoder(label).encoding);

/** Whether line breaks can be found in the bytes, and decoding can start after any of them. */
export const keepsLineBreaks = (label?: string): boolean => !/^(utf-16|iso-2022)/.test(encodingName(label));

/** The text, or undefined for bytes that are not UTF-8. */
export function decodeUtf8(bytes: Buffer): string | undefined {
  if (isAscii(bytes)) return bytes.toString('latin1');
  return isUtf8(bytes) ? bytes.toString() : undefined;
}

/** The encoding, and the length of its byte order mark. Refuses a file whose first bytes contradict `label`. */
export function readMark(head: Buffer, path: string, label: string | undefined): { encoding: string; length: number } {
  const encoding = encodingName(label);
  const startsHead = ({ bytes }: { bytes: Buffer }): boolean => bytes.equals(head.subarray(0, bytes.length));
  const packed = PACKED.find(startsHead);
  if (packed) throw unreadable(path, packed.problem);
  const mark = MARKS.find(startsHead);
  if (mark?.name === 'utf-32') throw unreadable(path, 'its encoding is UTF-32. Save it as UTF-8.');
  if (mark) {
    // 'utf-16' leaves the byte order to the mark.
    if (mark.name.slice(0, 6) === encoding.slice(0, 6)) return { encoding: mark.name, length: mark.bytes.length };
    throw unreadable(path, `it starts with the mark of ${mark.name.toUpperCase()}. Set encoding: '${mark.name}'.`);
  }
  // Without its mark, UTF-16 of plain letters is valid UTF-8 with a zero between each.
  const zero = head.subarray(0, 2).indexOf(0);
  if (label === undefined && zero >= 0 && head[zero + 2] === 0) {
    const advice = `Set encoding: '${zero === 0 ? 'utf-16be' : 'utf-16le'}', or 'utf-8' to read the zeros as they are.`;
    throw unreadable(path, `its zero bytes suggest UTF-16. ${advice}`);
  }
  // Almost any even number of bytes is valid UTF-16, but a line break in it has a zero.
  if (encoding.startsWith('utf-16') && head.includes('\n') && !head.includes(0)) {
    throw unreadable(path, 'it has neither the mark nor the zero bytes of UTF-16. Read it with another encoding.');
  }
  return { encoding, length: 0 };
}

/** A file to read as text. */
export interface TextFile extends Pick<ReadEnvironment, 'warn' | 'onProgress'> {
  readonly path: string;
  /** The encoding option. */
  readonly label: string | undefined;
}

/** Any bytes are valid in most code pages, but real text in one is hardly ever valid UTF-8 unless it is ASCII. */
function warnIfUtf8(chunk: Buffer, encoding: string, { path, warn }: TextFile): void {
  // A chunk may end inside a character.
  const whole = isUtf8(chunk) ? chunk : chunk.subarray(0, chunk.findLastIndex((byte) => byte < 0x80) + 1);
  if (isAscii(whole) || !isUtf8(whole)) return;
  warn?.(`${path} looks like UTF-8, which comes out garbled as ${encoding}. Read it without the encoding option.`);
}

/** Turns a file, or a part that starts a line, into UTF-8 with no mark. UTF-8 itself passes unchecked. */
export async function* toUtf8(chunks: AsyncIterable<Buffer>, file: TextFile, atStart: boolean): AsyncGenerator<Buffer> {
  let convert: ((bytes?: Buffer) => Buffer) | undefined;
  let isFirst = true;
  for await (let chunk of chunks) {
    if (isFirst) {
      isFirst = false;
      const { encoding, length } = atStart
        ? readMark(chunk, file.path, file.label)
        : { encoding: encodingName(file.label), length: 0 };
      chunk = chunk.subarray(length);
      if (encoding !== 'utf-8') convert = converter(encoding, file);
    }
    yield convert ? convert(chunk) : chunk;
  }
  if (convert) yield convert();
}

function converter(encoding: string, file: TextFile): (bytes?: Buffer) => Buffer {
  const decoder = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  // The first bytes that are not ASCII settle the matter.
  let mayBeUtf8 = !encoding.startsWith('utf-16');
  return (bytes) => {
    if (mayBeUtf8 && bytes && !isAscii(bytes)) {
      mayBeUtf8 = false;
      warnIfUtf8(bytes, encoding, file);
    }
    try {
      return Buffer.from(decoder.decode(bytes, { stream: bytes !== undefined }));
    } catch (error) {
      throw unreadable(file.path, `it is not valid ${encoding}. Check the encoding option.`, error);
    }
  };
}
