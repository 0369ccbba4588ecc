import type { FileReader } from '../ports/index.ts';
import { gunzip, isGzip, readRange } from './bytes.ts';
import type { ReadEnvironment } from './contract.ts';
import { decodeUtf8, keepsLineBreaks, NOT_UTF8, toUtf8 } from './encoding.ts';
import { reportBadRecord, unreadableLine } from './errors.ts';
import type { TextFileOptions } from './options.ts';
import { openSplit, type SizedSplit } from './splits.ts';

// As in Spark, a line ends at LF, CRLF or a lone CR. Splits are cut only after an LF, so never inside a CRLF.
export const LF = 10;
export const CR = 13;
export const LINE_BREAK = /\r\n?|\n/;
export const DEFAULT_MAX_LINE_BYTES = 64 << 20;

export const isSplittable = (path: string, encoding?: string): boolean => !isGzip(path) && keepsLineBreaks(encoding);

/** A range of a text file as UTF-8. A file that cannot be split must be given whole. */
export function readUtf8(
  file: FileReader,
  path: string,
  start: number,
  end: number,
  encoding: string | undefined,
): AsyncIterable<Buffer> {
  const chunks = readRange(file, start, end);
  return toUtf8(isGzip(path) ? gunzip(chunks, path) : chunks, path, encoding, start === 0);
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
    for (let at = chunk.indexOf(CR); at >= 0; at = chunk.indexOf(CR, at + 1)) count++;
    for (let at = chunk.indexOf(LF); at >= 0; at = chunk.indexOf(LF, at + 1)) {
      if ((at === 0 ? previous : chunk[at - 1]) !== CR) count++;
    }
    if (count >= enough) break;
    previous = chunk.at(-1);
  }
  return count;
}

function firstBreak(bytes: Buffer, from: number): number {
  const feed = bytes.indexOf(LF, from);
  const end = feed < 0 ? bytes.length : feed;
  const carriage = bytes.subarray(from, end).indexOf(CR);
  return carriage < 0 ? end : from + carriage;
}

/** Regroups chunks into blocks of whole lines. Gives `undefined`, and stops, on reaching a line past the limit. */
export async function* wholeLines(chunks: AsyncIterable<Buffer>, maxLineBytes: number): AsyncGenerator<Buffer | undefined> {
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

export function tooLong(maxLineBytes: number): string {
  return `it is longer than ${maxLineBytes} bytes. If that is right, raise the maxLineBytes option.`;
}

export function splitLines(text: string): string[] {
  const lines = text.split(text.includes('\r') ? LINE_BREAK : '\n');
  if (lines.at(-1) === '') lines.pop();
  return lines;
}

/** The bytes of each line of a block. */
export function splitLineBytes(block: Buffer): Buffer[] {
  return splitLines(block.toString('latin1')).map((line) => Buffer.from(line, 'latin1'));
}

export interface LineSplit extends SizedSplit {
  /** How many lines come before the split's first, where the plan has counted them. */
  readonly linesBefore?: number;
}

export interface LineBatch {
  readonly lines: string[];
  /** Tells the user that the line at an index is a bad record, by throwing unless they asked otherwise. */
  reject(index: number, message: string): Promise<void>;
}

/** The byte range of the lines that start in a split. */
export async function lineRange(file: FileReader, { offset, length }: SizedSplit): Promise<[number, number]> {
  const start = await nextLineStart(file, offset, offset + length);
  return [start, start === offset + length ? start : await nextLineStart(file, offset + length, file.size)];
}

/** The lines that start in a split. */
export async function* readLines(
  split: LineSplit,
  { encoding, skipRows = 0, maxLineBytes = DEFAULT_MAX_LINE_BYTES }: TextFileOptions,
  environment: ReadEnvironment,
): AsyncGenerator<LineBatch> {
  const file = await openSplit(split, environment);
  try {
    const [start, end] = await lineRange(file, split);
    let { linesBefore } = split;
    const lineNumber = async (index: number): Promise<number> =>
      (linesBefore ??= await countLines(file, 0, start)) + index + 1;
    const reject = async (index: number, text: string, message: string): Promise<void> =>
      reportBadRecord({ file: split.path, line: await lineNumber(index), text, message }, environment);
    const batch = (lines: string[], first: number): LineBatch => ({
      lines,
      reject: (index, message) => reject(first + index, lines[index]!, message),
    });
    const skipped = skipRows && skipRows - (await countLines(file, 0, start, skipRows));

    let count = 0;
    for await (const block of wholeLines(readUtf8(file, split.path, start, end, encoding), maxLineBytes)) {
      if (!block) throw unreadableLine(split.path, await lineNumber(count), tooLong(maxLineBytes));
      const text = count < skipped ? undefined : decodeUtf8(block);
      if (text !== undefined) {
        const lines = splitLines(text);
        const first = count;
        count += lines.length;
        yield batch(lines, first);
        continue;
      }
      for (const bytes of splitLineBytes(block)) {
        const index = count++;
        if (index < skipped) continue;
        const line = decodeUtf8(bytes);
        if (line === undefined) await reject(index, bytes.toString(), NOT_UTF8);
        else yield batch([line], index);
      }
    }
  } finally {
    file.close();
  }
}
