import type { FileReader } from '../../ports/index.ts';
import { readRange } from '../bytes.ts';
import type { Place, PlanEnvironment, ReadEnvironment } from '../contract.ts';
import { decodeUtf8, MARK_BYTES, readMark } from './encoding.ts';
import { type DataError, excerpt, unreadableLine } from '../errors.ts';
import {
  afterBreak,
  countLines,
  invalidLines,
  isSplittable,
  nextLineStart,
  readUtf8,
  splitLines,
  wholeLines,
} from './breaks.ts';
import type { TextFileOptions } from './options.ts';
import { openSplit, planSplits, type SizedSplit } from '../splits.ts';

const DEFAULT_MAX_LINE_BYTES = 64 << 20;

export interface LineSplit extends SizedSplit {
  /** How many lines come before the split's first, where the plan has counted them. */
  readonly linesBefore?: number;
}

/** Some consecutive lines of a split, about 64 KB of them. */
export interface LineChunk {
  /** Whole lines, with their line breaks. */
  readonly text: string;
  /** The same lines, without their line breaks. */
  readonly lines: string[];
  /** The index in the split of the first line. */
  readonly first: number;
  /** The indexes in the chunk of lines that are not UTF-8. They hold replacement characters. */
  readonly invalid: readonly number[];
}

/** Whether the job goes on after a bad record. */
export const carriesOn = ({ onBadRecord = 'fail' }: TextFileOptions): boolean => onBadRecord !== 'fail';

/** The partitions of some text files, and those of their splits that another split of the same file follows. */
export async function planLines(
  patterns: readonly string[],
  { partitions, encoding }: TextFileOptions,
  { input, defaultPartitions }: Omit<PlanEnvironment, 'probe'>,
): Promise<{ plan: LineSplit[][]; leading: LineSplit[] }> {
  const files = await input.list(patterns);
  const plan = planSplits(files, ({ path }) => isSplittable(path, encoding), { partitions, defaultPartitions });
  return { plan, leading: plan.flat().filter(({ offset, length, fileSize }) => offset + length !== fileSize) };
}

/** Gives each split what a probe found before it. `leading` are the splits that do not end their file. */
export function withFindings<Split extends LineSplit, Finding>(
  plan: readonly Split[][],
  leading: readonly Split[],
  findings: readonly Finding[],
  advance: (previous: Split, finding: Finding) => Partial<Split>,
): Split[][] {
  const findingOf = new Map(leading.map((split, index) => [split, findings[index]!]));
  let carried: Partial<Split> = {};
  return plan.map((partition) =>
    partition.map((split) => {
      const complete = { ...split, ...carried };
      carried = findingOf.has(split) ? advance(complete, findingOf.get(split)!) : {};
      return complete;
    }),
  );
}

/** The lines that start in one split of a text file. Indexes count from the first of them. */
export class LineReader {
  readonly maxLineBytes: number;
  readonly #file: FileReader;
  readonly #path: string;
  readonly #encoding: string | undefined;
  readonly #environment: ReadEnvironment;
  /** The last line starts before this position, and may end after it. */
  readonly #limit: number;
  #start = 0;
  #position = 0;
  #linesBefore: number | undefined;
  #linesRead = 0;

  private constructor(file: FileReader, split: LineSplit, options: TextFileOptions, environment: ReadEnvironment) {
    this.maxLineBytes = options.maxLineBytes ?? DEFAULT_MAX_LINE_BYTES;
    this.#file = file;
    this.#path = split.path;
    this.#encoding = options.encoding;
    this.#environment = environment;
    this.#limit = split.offset + split.length;
    this.#linesBefore = split.linesBefore;
  }

  static async open(split: LineSplit, options: TextFileOptions, environment: ReadEnvironment): Promise<LineReader> {
    const file = await openSplit(split, environment);
    const reader = new LineReader(file, split, options, environment);
    reader.#start = await nextLineStart(file, split.offset, reader.#limit);
    return reader;
  }

  readonly close = (): void => this.#file.close();

  /** How many lines have been passed so far, those skipped included. */
  get linesRead(): number {
    return this.#linesRead;
  }

  async count(): Promise<number> {
    if (this.#start === this.#limit) return 0;
    return countLines(this.#file, this.#start, await nextLineStart(this.#file, this.#limit, this.#file.size));
  }

  /** The split's lines, less any that are among the first `headLines` of the file. */
  async *chunks(headLines = 0): AsyncGenerator<LineChunk> {
    for await (const bytes of this.blocks(headLines)) yield this.decode(bytes);
  }

  /** The same as bytes, which may not be valid UTF-8. The caller gives all of them, in order, to `decode` or `pass`. */
  async *blocks(headLines = 0): AsyncGenerator<Buffer> {
    if (this.#start === this.#limit) return;
    // Every split checks the byte order mark, or it would hand out garbled lines while the first split is failing.
    if (this.#start > 0) readMark(await this.#file.read(0, MARK_BYTES), this.#path, this.#encoding);
    const skipped = headLines === 0 ? 0 : headLines - (await countLines(this.#file, 0, this.#start, headLines));
    for await (const bytes of this.#read(this.#ownBytes(), this.#start === 0)) {
      let start = 0;
      for (; this.#linesRead < skipped && start < bytes.length; this.#linesRead++) start = afterBreak(bytes, start);
      if (start < bytes.length) yield bytes.subarray(start);
    }
  }

  /** The rest of the file, once `chunks` or `blocks` has ended. */
  async *chunksBeyond(): AsyncGenerator<LineChunk> {
    for await (const bytes of this.#read(readRange(this.#file, this.#position, this.#file.size), false))
      yield this.decode(bytes);
  }

  /** Passes the next lines, which are given as bytes. */
  decode(bytes: Buffer): LineChunk {
    const valid = decodeUtf8(bytes);
    const text = valid ?? bytes.toString();
    const lines = splitLines(text);
    return { text, lines, first: this.pass(lines.length), invalid: valid ? [] : invalidLines(bytes) };
  }

  /** Passes a number of lines, and gives the index of the first. */
  pass(count: number): number {
    this.#linesRead += count;
    return this.#linesRead - count;
  }

  /** Reports a bad record, which throws unless the user asked to carry on. */
  async reject(index: number, text: string, message: string): Promise<void> {
    const { onBadRecord } = this.#environment;
    if (onBadRecord) return onBadRecord({ file: this.#path, line: await this.lineNumber(index), text, message });
    const advice = "To carry on past bad records, set onBadRecord to 'skip' or a function.";
    throw await this.failure(index, `${message} The text is ${excerpt(text)}. ${advice}`);
  }

  /** An error for a fault that cannot be skipped. */
  async failure(index: number, message: string): Promise<DataError> {
    return unreadableLine(this.#path, await this.lineNumber(index), message);
  }

  /** The number of the line at an index, counted from 1 in the whole file. */
  async lineNumber(index: number): Promise<number> {
    this.#linesBefore ??= await countLines(this.#file, 0, this.#start);
    return this.#linesBefore + index + 1;
  }

  /** Finds the end of the last line only on reaching it, so that an endless line is refused without being read. */
  async *#ownBytes(): AsyncGenerator<Buffer> {
    this.#position = this.#start;
    for await (const chunk of readRange(this.#file, this.#start, this.#file.size)) {
      const end = chunk.indexOf('\n', Math.max(0, this.#limit - 1 - this.#position)) + 1;
      this.#position += end || chunk.length;
      if (end > 0) return yield chunk.subarray(0, end);
      yield chunk;
    }
  }

  async *#read(buffers: AsyncIterable<Buffer>, atStart: boolean): AsyncGenerator<Buffer> {
    const { warn, onProgress } = this.#environment;
    const file = { path: this.#path, label: this.#encoding, warn, onProgress };
    for await (const bytes of wholeLines(readUtf8(buffers, file, atStart), this.maxLineBytes)) {
      if (!bytes) {
        const message = `it is longer than ${this.maxLineBytes} bytes. If that is right, raise maxLineBytes.`;
        throw await this.failure(this.#linesRead, message);
      }
      yield bytes;
    }
  }
}

/** `placeOf` for a format whose positions are indexes of a split's lines. */
export async function placeOfLine(
  index: number,
  split: LineSplit,
  options: TextFileOptions,
  environment: ReadEnvironment,
): Promise<Place> {
  const reader = await LineReader.open(split, options, environment);
  return { line: await reader.lineNumber(index).finally(reader.close) };
}

/** The position after a line of the given length, and its line break. */
export function afterLine(text: string, start: number, length: number): number {
  const end = start + length;
  return end + (text.charCodeAt(end) === 13 && text.charCodeAt(end + 1) === 10 ? 2 : 1);
}
