import { writeText } from './bytes.ts';
import type { SinkFormat, SourceFormat } from './contract.ts';
import { toText } from './json.ts';
import { countLines, isSplittable, lineRange, type LineSplit, readLines } from './lines.ts';
import type { SaveTextOptions, TextFileOptions } from './options.ts';
import { openSplit, planSplits } from './splits.ts';

type LineFormat = SourceFormat<TextFileOptions, LineSplit, LineSplit, number>;

/** Planning for any format with one record a line. */
export const linePlanning: Pick<LineFormat, 'plan' | 'probe'> = {
  async plan(patterns, { partitions, encoding, onBadRecord }, { input, defaultPartitions, probe }) {
    const files = await input.list(patterns);
    const plan = planSplits(files, ({ path }) => isSplittable(path, encoding), { partitions, defaultPartitions });
    // To number a bad line, a task counts all the lines before its split. That is cheap if the first bad line ends the
    // job, but grows with the square of a file's size if every task goes on, so then they are counted once, here.
    const splits = onBadRecord === undefined || onBadRecord === 'fail' ? [] : plan.flat();
    const leading = splits.filter(({ offset, length, fileSize }) => offset + length !== fileSize);
    if (leading.length < 8) return plan;
    const counts = await probe(leading);
    const countOf = new Map(leading.map((split, index) => [split, counts[index]!]));
    let lines = 0;
    return plan.map((partition) =>
      partition.map((split) => {
        const linesBefore = split.offset === 0 ? 0 : lines;
        lines = linesBefore + (countOf.get(split) ?? 0);
        return { ...split, linesBefore };
      }),
    );
  },
  async probe(split, _options, environment) {
    const file = await openSplit(split, environment);
    try {
      return await countLines(file, ...(await lineRange(file, split)));
    } finally {
      file.close();
    }
  },
};

export const textSource: LineFormat = {
  ...linePlanning,
  async *read(split, options, environment) {
    for await (const { lines } of readLines(split, options, environment)) yield lines;
  },
};

export function lineSink(extension: string, toLine: (record: unknown) => string): SinkFormat<SaveTextOptions> {
  async function* pieces(batches: AsyncIterable<readonly unknown[]>): AsyncGenerator<string> {
    for await (const batch of batches) if (batch.length > 0) yield `${batch.map(toLine).join('\n')}\n`;
  }
  return {
    extension: ({ gzip }) => (gzip ? `${extension}.gz` : extension),
    write: (batches, options, file) => writeText(pieces(batches), options, file),
  };
}

export const textSink = lineSink('', toText);
