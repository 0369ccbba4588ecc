// What the formats of text share: one record a line here, on top of `line-reader.ts`, which gives the lines of a split
// once they are decompressed and decoded.

import { writeText } from '../bytes.ts';
import type { Excerpting, ReadEnvironment, SinkFormat, SourceFormat } from '../contract.ts';
import { isSplittable } from './breaks.ts';
import { NOT_UTF8 } from './encoding.ts';
import { carriesOn, LineReader, type LineSplit, placeOfLine, planLines, withFindings } from './line-reader.ts';
import type { SaveTextOptions, TextFileOptions } from './options.ts';

export type LineFormat = SourceFormat<TextFileOptions, LineSplit, LineSplit, number>;

/** With fewer splits than this, counting lines again costs less than a job that counts them once. */
const MIN_PROBED_SPLITS = 8;

/** Planning for any format with one record a line. */
export const linePlanning: Pick<LineFormat, 'plan' | 'probe' | 'placeOf'> & Excerpting<TextFileOptions, LineSplit> = {
  placeOf: placeOfLine,
  // Carrying on past bad records takes the count of the lines before each split.
  canCut: ({ path }, options) => isSplittable(path, options.encoding) && !carriesOn(options),
  async plan(patterns, options, environment) {
    const { plan, leading } = await planLines(patterns, options, environment);
    // To number a bad line, a task counts all the lines before its split. That is cheap if the first bad line ends the
    // job, but grows with the square of a file's size if every task goes on, so then they are counted once, here.
    if (!carriesOn(options) || leading.length < MIN_PROBED_SPLITS) return plan;
    return withFindings(plan, leading, await environment.probe(leading), (previous, lines) => ({
      linesBefore: (previous.linesBefore ?? 0) + lines,
    }));
  },
  async probe(split, options, environment) {
    const reader = await LineReader.open(split, options, environment);
    return reader.count().finally(reader.close);
  },
};

export interface LineBatch {
  readonly lines: string[];
  /** The index in the split of the first line. */
  readonly first: number;
  /** Reports the line at an index as a bad record. */
  reject(index: number, message: string): Promise<void>;
}

/** The lines that start in a split, less those that are skipped or cannot be decoded. */
export async function* readLines(
  split: LineSplit,
  options: TextFileOptions,
  environment: ReadEnvironment,
): AsyncGenerator<LineBatch> {
  const reader = await LineReader.open(split, options, environment);
  try {
    for await (const { lines, first, invalid } of reader.chunks(options.skipRows)) {
      const part = (from: number, to: number): LineBatch => ({
        lines: to - from === lines.length ? lines : lines.slice(from, to),
        first: first + from,
        reject: (index, message) => reader.reject(first + from + index, lines[from + index]!, message),
      });
      let from = 0;
      for (const index of invalid) {
        yield part(from, index);
        await reader.reject(first + index, lines[index]!, NOT_UTF8);
        from = index + 1;
      }
      yield part(from, lines.length);
    }
  } finally {
    reader.close();
  }
}

export function lineSink<Options extends SaveTextOptions>(
  extension: string,
  toLine: (record: unknown, options: Options) => string,
): SinkFormat<Options> {
  async function* pieces(batches: AsyncIterable<readonly unknown[]>, options: Options): AsyncGenerator<string> {
    for await (const batch of batches)
      if (batch.length > 0) yield `${batch.map((record) => toLine(record, options)).join('\n')}\n`;
  }
  return {
    extension: ({ gzip }) => (gzip ? `${extension}.gz` : extension),
    write: (batches, options, file) => writeText(pieces(batches, options), options, file),
  };
}
