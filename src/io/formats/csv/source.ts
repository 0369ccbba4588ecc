import type { SourceFormat } from '../../contract.ts';
import {
  type LineChunk,
  carriesOn,
  LineReader,
  type LineSplit,
  placeOfLine,
  planLines,
  withFindings,
} from '../../lines/line-reader.ts';
import type { CsvFileOptions } from './options.ts';
import { Positions } from '../../positions.ts';
import { recordMaker, type Row } from '../../rows.ts';
import { TITLE_ADVICE } from './dialect.ts';
import { type Head, readHead } from './head.ts';
import { QuoteScanner } from './quotes.ts';
import { RowParser } from './rows.ts';

/** The driver scans fewer bytes than this by itself, which is quicker than starting a job. */
const SMALL_BYTES = 2 << 20;

interface CsvSplit extends LineSplit {
  /** Whether the split's first line continues a quoted field. */
  readonly inQuotes?: boolean;
}

/**
 * Whether a line break is inside a quoted field depends on all that comes before it. So each split is scanned for both
 * cases at once, in parallel, and the plan then follows the one chain that starts at the top of the file.
 */
interface Finding {
  readonly endsInQuotes: { readonly fromOutside: boolean; readonly fromInside: boolean };
  readonly lines: number;
}

type CsvFormat = Required<SourceFormat<CsvFileOptions, CsvSplit, CsvSplit, Finding>>;

export const csvSource: CsvFormat = {
  async plan(patterns, options, environment) {
    const { plan, leading } = await planLines(patterns, options, environment);
    if (options.quote === false && !carriesOn(options)) return plan;
    const findings: Finding[] = [];
    if (leading.reduce((bytes, split) => bytes + split.length, 0) < SMALL_BYTES) {
      for (const split of leading) findings.push(await csvSource.probe(split, options, { input: environment.input }));
    }
    const found = findings.length === leading.length ? findings : await environment.probe(leading);
    return withFindings<CsvSplit, Finding>(plan, leading, found, (previous, { endsInQuotes, lines }) => ({
      inQuotes: previous.inQuotes ? endsInQuotes.fromInside : endsInQuotes.fromOutside,
      linesBefore: (previous.linesBefore ?? 0) + lines,
    }));
  },

  async probe(split, options, environment) {
    const head = await readHead(split, options, environment);
    const reader = await LineReader.open(split, options, environment);
    try {
      const outside = new QuoteScanner(head.dialect, false);
      let inside = new QuoteScanner(head.dialect, true);
      for await (const { text } of reader.chunks(head.lines)) {
        if (head.dialect.quote === false) continue;
        outside.scan(text);
        if (inside !== outside) inside.scan(text);
        // Once the two scans are in the same state they stay so, and one is enough.
        if (inside.inQuotes === outside.inQuotes) inside = outside;
      }
      return { endsInQuotes: { fromOutside: outside.inQuotes, fromInside: inside.inQuotes }, lines: reader.linesRead };
    } finally {
      reader.close();
    }
  },

  placeOf: placeOfLine,

  async *read(split, options, environment) {
    const head = await readHead(split, options, environment);
    const reader = await LineReader.open(split, options, environment);
    const toRecord = recordsOf(head);
    let records: unknown[] = [];
    let positions = new Positions();
    const bad: { message: string; text: string; index: number }[] = [];
    const parser = new RowParser(
      head.dialect,
      {
        row(fields, text, index) {
          const record = toRecord(fields);
          positions.mark(records.length, index);
          if (record) records.push(record);
          else bad.push({ message: wrongWidth(fields.length, head, text), text, index });
        },
        malformed: (message, text, index) => bad.push({ message, text, index }),
        // A blank line is a row only in a table of one column.
        wantsEmpty: (width) => options.keepEmptyRows === true && (width > 1 || head.width === 1),
      },
      split.inQuotes,
    );
    const reportBad = async (): Promise<void> => {
      for (const { index, text, message } of bad.splice(0)) await reader.reject(index, text, message);
    };
    const parse = async (chunk: LineChunk, isEnough?: () => boolean): Promise<unknown[]> => {
      records = [];
      positions = new Positions();
      parser.push(chunk, isEnough);
      await reportBad();
      await parser.checkLength(reader);
      environment.onPositions?.(positions);
      return records;
    };

    try {
      for await (const chunk of reader.chunks(head.lines)) yield parse(chunk);
      if (!parser.isOpen) return;
      for await (const chunk of reader.chunksBeyond()) {
        yield parse(chunk, () => true);
        if (!parser.isOpen) return;
      }
      await parser.finish(reader);
      await reportBad();
    } finally {
      reader.close();
    }
  },
};

/** Gives undefined for a row that does not fit the header. */
function recordsOf({ names, width, named }: Head): (fields: readonly string[]) => Row | undefined {
  const toRecord = recordMaker(names.slice(0, named));
  const toLongRecord = width === names.length ? recordMaker(names) : () => undefined;
  return (fields) => {
    if (fields.length !== width) return undefined;
    for (let index = named; index < width; index++) if (fields[index] !== '') return toLongRecord(fields);
    return toRecord(fields);
  };
}

function wrongWidth(found: number, { names, width }: Head, text: string): string {
  const expected = found === width ? names.length : width;
  const problem = `it has ${found} ${found === 1 ? 'field' : 'fields'} instead of ${expected}.`;
  if (text.includes('\\"')) return `${problem} If a backslash escapes quotes here, set escape: '\\\\'.`;
  return found > expected ? `${problem} ${TITLE_ADVICE}` : problem;
}
