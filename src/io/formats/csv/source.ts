import type { ReadEnvironment, SourceFormat } from '../../contract.ts';
import {
  carriesOn,
  LineReader,
  type LineSplit,
  placeOfLine,
  planLines,
  withFindings,
} from '../../lines/line-reader.ts';
import { countBreaks, LF } from '../../lines/breaks.ts';
import type { CsvFileOptions } from './options.ts';
import { Positions } from '../../positions.ts';
import { recordMaker, type Row } from '../../rows.ts';
import { TITLE_ADVICE } from './dialect.ts';
import { type Head, readHead } from './head.ts';
import { PlainRows } from './plain-rows.ts';
import { QuoteScanner } from './quotes.ts';
import { RowParser } from './rows.ts';

/** The driver scans fewer bytes than this by itself, which is quicker than starting a job. */
const SMALL_BYTES = 2 << 20;
/** So much of the end of a split is scanned first. */
const TAIL_BYTES = 128 << 10;
/** With fewer plain rows than this between the others, it does not pay to tell them apart. */
const MIN_PLAIN_RUN = 4;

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
  /** Given where the job goes on after a bad record. Otherwise lines are counted only to explain a failure. */
  readonly lines: number | undefined;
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
      linesBefore: lines === undefined ? undefined : (previous.linesBefore ?? 0) + lines,
    }));
  },

  async probe(split, options, environment) {
    const head = await readHead(split, options, environment);
    // A few quoted fields make both cases end alike, and then what comes before them does not matter.
    if (!carriesOn(options) && split.length > 2 * TAIL_BYTES) {
      const tail = { ...split, offset: split.offset + split.length - TAIL_BYTES, length: TAIL_BYTES };
      const finding = await scan(tail, head, options, environment);
      if (finding.endsInQuotes.fromInside === finding.endsInQuotes.fromOutside) return finding;
    }
    return scan(split, head, options, environment);
  },

  placeOf: placeOfLine,

  async *read(split, options, environment) {
    const head = await readHead(split, options, environment);
    const reader = await LineReader.open(split, options, environment);
    const { fields, isSurvey } = environment.pruning ?? {};
    const wanted = [...head.names.keys()].filter((index) => fields?.includes(head.names[index]!) ?? true);
    const plainRows = new PlainRows(
      head,
      wanted.filter((index) => index < head.named),
    );
    const toRecord = recordsOf(head, wanted);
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
    /** Plain rows are read as they come. At any other, the parser takes over for at least a line. */
    function parse(bytes: Buffer): void {
      plainRows.open(bytes);
      for (let start = 0, stretch = 0; start < bytes.length;) {
        const before = records.length;
        let placed = before;
        /** Notes the lines of the records that were just added. Only the last may have further lines. */
        const place = (further: number): void => {
          positions.mark(placed, reader.pass(records.length - placed + further));
          placed = records.length;
        };
        if (parser.isBetweenRows) start = plainRows.read(start, records, place);
        place(0);
        // Where plain rows are rare the parser takes more and more at once, since each change costs time.
        stretch = records.length - before >= MIN_PLAIN_RUN ? 0 : 2 * stretch + 1;
        const end = bytes.indexOf(LF, start + stretch) + 1 || bytes.length;
        if (end > start) parser.push(reader.decode(bytes.subarray(start, end)));
        start = end;
      }
    }
    const batchOf = async (fill: () => void): Promise<unknown[]> => {
      records = [];
      positions = new Positions();
      fill();
      await reportBad();
      await parser.checkLength(reader);
      environment.onPositions?.(positions);
      return records;
    };

    try {
      for await (const bytes of reader.blocks(head.lines)) {
        yield batchOf(() => parse(bytes));
        // Records differ in their keys only if a column has no name.
        if (isSurvey && records.length > 0 && head.named === head.names.length) return;
      }
      if (!parser.isOpen) return;
      for await (const chunk of reader.chunksBeyond()) {
        yield batchOf(() => parser.push(chunk, () => true));
        if (!parser.isOpen) return;
      }
      await parser.finish(reader);
      await reportBad();
    } finally {
      reader.close();
    }
  },
};

async function scan(
  split: CsvSplit,
  head: Head,
  options: CsvFileOptions,
  environment: ReadEnvironment,
): Promise<Finding> {
  const reader = await LineReader.open(split, options, environment);
  try {
    const outside = new QuoteScanner(head.dialect, false);
    let inside = new QuoteScanner(head.dialect, true);
    for await (const bytes of reader.blocks(head.lines)) {
      reader.pass(countBreaks(bytes));
      if (head.dialect.quote === false || !bytes.includes('"')) continue;
      // All that the scan looks for is ASCII.
      const text = bytes.toString('latin1');
      outside.scan(text);
      if (inside !== outside) inside.scan(text);
      // Once the two scans are in the same state they stay so, and one is enough.
      if (inside.inQuotes === outside.inQuotes) inside = outside;
    }
    const endsInQuotes = { fromOutside: outside.inQuotes, fromInside: inside.inQuotes };
    return { endsInQuotes, lines: carriesOn(options) ? reader.linesRead : undefined };
  } finally {
    reader.close();
  }
}

/** Gives undefined for a row that does not fit the header. */
function recordsOf(
  { names, width, named }: Head,
  wanted: readonly number[],
): (fields: readonly string[]) => Row | undefined {
  const toRecord = recordMaker(
    names,
    wanted.filter((index) => index < named),
  );
  const toLongRecord = width === names.length ? recordMaker(names, wanted) : () => undefined;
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
