import { isUtf8 } from 'node:buffer';
import type { FileReader } from '../../ports/index.ts';
import { readRange } from '../bytes.ts';
import { keepsLineBreaks, type TextFile, toUtf8 } from './encoding.ts';
import { gunzip, isGzip } from './gzip.ts';

// As in Spark, a line ends at LF, CRLF or a lone CR. Splits are cut only after an LF, so never inside a CRLF.
export const LF = 10;
export const CR = 13;
const LINE_BREAK = /\r\n?|\n/;

export const isSplittable = (path: string, encoding?: string): boolean => !isGzip(path) && keepsLineBreaks(encoding);

/** Bytes of a text file, from the start of a line, as UTF-8. A file that cannot be split must be given whole. */
export function readUtf8(chunks: AsyncIterable<Buffer>, file: TextFile, atStart: boolean): AsyncIterable<Buffer> {
  return toUtf8(isGzip(file.path) ? gunzip(chunks, file.path, file.onProgress) : chunks, file, atStart);
}

/** The first position in [from, limit) that starts the file or follows an LF, or else `limit`. */
export async function nextLineStart(file: FileReader, from: number, limit: number): Promise<number> {
  if (from === 0 || from >= limit) return Math.min(from, limit);
  let position = from - 1;
  for await (const chunk of readRange(file, position, limit)) {
    const index = chunk.indexOf(LF);
    if (index >= 0) return position + index + 1;
    position += chunk.length;
  }
  return limit;
}

/** How many lines end in a range that starts a line. Stops early once there are `enough`. */
export async function countLines(file: FileReader, start: number, end: number, enough = Infinity): Promise<number> {
  let count = 0;
  let previous: number | undefined;
  for await (const chunk of readRange(file, start, end)) {
    count += countBreaks(chunk, previous === CR);
    if (count >= enough) break;
    previous = chunk.at(-1);
  }
  return count;
}

/** How many line breaks start in some bytes. An LF after a CR is the second half of one. */
export function countBreaks(bytes: Buffer, isAfterCr = false): number {
  // A string is searched without a call into Node for each match.
  const text = bytes.toString('latin1');
  let count = 0;
  for (let at = text.indexOf('\r'); at >= 0; at = text.indexOf('\r', at + 1)) count++;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1))
    if (!(at === 0 ? isAfterCr : bytes[at - 1] === CR)) count++;
  return count;
}

function firstBreak(bytes: Buffer, from: number): number {
  const feed = bytes.indexOf(LF, from);
  const end = feed < 0 ? bytes.length : feed;
  const carriage = bytes.subarray(from, end).indexOf(CR);
  return carriage < 0 ? end : from + carriage;
}

/** The position after the next line break, or past the end. */
export function afterBreak(bytes: Buffer, from: number): number {
  let at = from;
  while (at < bytes.length && bytes[at] !== LF && bytes[at] !== CR) at++;
  return at + (bytes[at] === CR && bytes[at + 1] === LF ? 2 : 1);
}

/** Regroups chunks into buffers of whole lines. Gives `undefined`, and stops, on reaching a line past the limit. */
export async function* wholeLines(
  chunks: AsyncIterable<Buffer>,
  maxLineBytes: number,
): AsyncGenerator<Buffer | undefined> {
  let pending: Buffer[] = [];
  let pendingBytes = 0;
  let afterCr = false;
  for await (const whole of chunks) {
    // No chunk is longer than the limit, so only a line that spans chunks can be.
    for (let at = 0; at < whole.length; at += maxLineBytes) {
      const chunk = whole.subarray(at, at + maxLineBytes);
      const lineEnded: boolean = afterCr;
      if (!lineEnded && pendingBytes + firstBreak(chunk, 0) > maxLineBytes) return yield undefined;
      afterCr = chunk.at(-1) === CR;
      // A CR that ends the chunk may be half of a CRLF, so its line waits for the next one.
      const afterFeed = chunk.lastIndexOf(LF) + 1;
      const cut = afterFeed + chunk.subarray(afterFeed, -1).lastIndexOf(CR) + 1;
      if (cut > 0 || lineEnded) {
        yield Buffer.concat([...pending, chunk.subarray(0, cut)]);
        pending = [];
        pendingBytes = 0;
      }
      pending.push(chunk.subarray(cut));
      pendingBytes += chunk.length - cut;
    }
  }
  if (pendingBytes > 0) yield Buffer.concat(pending);
}

export function splitLines(text: string): string[] {
  const lines = text.includes('\r') ? (splitCrlf(text) ?? text.split(LINE_BREAK)) : text.split('\n');
  if (lines.at(-1) === '') lines.pop();
  return lines;
}

/** Much faster than the regular expression, for text in which every line break is a CRLF. */
function splitCrlf(text: string): string[] | undefined {
  const lines: string[] = [];
  for (let start = 0; start < text.length;) {
    const end = text.indexOf('\r', start);
    if (end < 0 || text.indexOf('\n', start) !== end + 1) return undefined;
    lines.push(text.slice(start, end));
    start = end + 2;
  }
  lines.push('');
  return lines;
}

/** The indexes of the lines that are not UTF-8. */
export function invalidLines(bytes: Buffer): number[] {
  const lines = splitLines(bytes.toString('latin1'));
  return lines.flatMap((line, index) => (isUtf8(Buffer.from(line, 'latin1')) ? [] : [index]));
}
