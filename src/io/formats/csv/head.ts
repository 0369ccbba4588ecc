import type { ReadEnvironment } from '../../contract.ts';
import { excerpt } from '../../errors.ts';
import { type LineChunk, LineReader } from '../../lines/line-reader.ts';
import type { CsvFileOptions } from './options.ts';
import { columnName } from '../../rows.ts';
import type { SizedSplit } from '../../splits.ts';
import { countOf, findDialect, SAMPLE_ROWS, SEPARATOR_LINE, TITLE_ADVICE } from './dialect.ts';
import type { Dialect } from './quotes.ts';
import { RowParser } from './rows.ts';

interface Columns {
  readonly names: readonly string[];
  /** How many fields a row has. Any that have no name must be empty. */
  readonly width: number;
  /** How many columns the header names before any delimiters that end it. A record has the rest only if one is filled. */
  readonly named: number;
}

const allOf = (names: readonly string[]): Columns => ({ names, width: names.length, named: names.length });

/** What the top of a file says about the rest. */
export interface Head extends Columns {
  readonly dialect: Dialect;
  /** The lines before the first record. */
  readonly lines: number;
}

interface SampleRow {
  /** Undefined for a malformed row, which has a `problem`. */
  readonly fields?: string[];
  readonly problem?: string;
  readonly text: string;
  readonly index: number;
  readonly end: number;
}

const isFilled = (field: string): boolean => field.trim() !== '';

const isNumeric = (field: string): boolean => /^[\s+-]*\d[\d\s.,:/-]*$/.test(field);

/** Whether the first row is all words, above rows that have numbers or dates. */
const startsWithNames = ([first = [], ...rest]: readonly string[][]): boolean =>
  first.every((field) => isFilled(field) && !isNumeric(field)) && rest.some((row) => row.some(isNumeric));

/** Why the first row seems to be a title and not the header, if it does. */
function titleProblem(header: readonly string[], rows: readonly string[][]): string | undefined {
  const wider = countOf(rows, (row) => row.length > header.length);
  const alike = countOf(rows, (row) => row.length === header.length);
  if (wider > 1 && wider > rows.length / 2 && (header.length === 1 || alike === 0)) {
    return `it has fewer fields than the rows below it. ${TITLE_ADVICE}`;
  }
  if (rows.length > 1 && rows.every((row) => row.length === rows[0]!.length && row.length < header.length)) {
    return `it has more fields than the rows below it. ${TITLE_ADVICE}`;
  }
  // A spreadsheet pads a title with delimiters to the width of the table.
  const named = countOf(header, isFilled);
  const filled = Math.max(0, ...rows.map((row) => countOf(row, isFilled)));
  const isLone = filled > 1 && named === 1 && isFilled(header[0]!);
  if (
    filled > named * 2 ||
    isLone ||
    (!isFilled(header.at(-1)!) && rows[0]?.length === header.length && startsWithNames(rows))
  ) {
    return `it names only ${named} of ${header.length} columns. ${TITLE_ADVICE} Otherwise, give the columns option.`;
  }
  return undefined;
}

/** What programs and people write where a number is missing, or is not finite. */
const MISSING_NUMBER =
  /^(?:#?n\/?a|nan|null|nil|none|unknown|missing|undefined|tbd|[+-]?inf(?:inity)?|\\N|[-–—.?*]+)$/i;

/** A title as wide as the table is taken for the header. The real header then shows as a record of words above numbers. */
function mayHideHeader(rows: readonly string[][]): boolean {
  const [first = [], ...rest] = rows;
  const isNumberColumn = (name: string, index: number): boolean =>
    !MISSING_NUMBER.test(name.trim()) && rest.every((row) => isNumeric(row[index] ?? ''));
  return first.length > 1 && rest.length > 1 && startsWithNames(rows) && first.some(isNumberColumn);
}

/** A name for every column: `_c2` where there is none, and `id_2` for a second `id`. */
function uniqueNames(header: readonly string[]): string[] {
  const written = new Set(header);
  const used = new Set<string>();
  return header.map((field, index) => {
    const base = isFilled(field) ? field : columnName(index);
    let name = base;
    for (let copy = 2; used.has(name) || (name !== field && written.has(name)); copy++) name = `${base}_${copy}`;
    used.add(name);
    return name;
  });
}

/** Enough chunks to tell the dialect by. */
async function firstChunks(source: AsyncIterator<LineChunk>): Promise<LineChunk[]> {
  const chunks: LineChunk[] = [];
  for (let lines = 0; lines < SAMPLE_ROWS && chunks.length < 4;) {
    const { done, value } = await source.next();
    if (done) break;
    chunks.push(value);
    lines += countOf(value.lines, isFilled);
  }
  return chunks;
}

async function sample(reader: LineReader, options: CsvFileOptions): Promise<{ dialect: Dialect; rows: SampleRow[] }> {
  const source = reader.chunks(options.skipRows);
  try {
    const chunks = await firstChunks(source);
    const dialect = findDialect(chunks, options);
    if ('problem' in dialect) {
      const chunk = chunks.find(({ lines }) => lines.some(isFilled))!;
      throw await reader.failure(chunk.first + chunk.lines.findIndex(isFilled), dialect.problem);
    }

    const rows: SampleRow[] = [];
    const parser = new RowParser(dialect, {
      row: (fields, text, index, end) => rows.push({ fields, text, index, end }),
      malformed: (problem, text, index) => rows.push({ problem, text, index, end: index + 1 }),
      // Without a header, an empty row may be the first record.
      wantsEmpty: (width) => options.keepEmptyRows === true && options.header === false && width > 1,
    });
    for (const chunk of chunks) parser.push(chunk, () => rows.length > SAMPLE_ROWS);
    const above = SEPARATOR_LINE.test(chunks[0]?.lines[0] ?? '') ? 1 : 0;
    if (rows.length > above) return { dialect, rows: rows.slice(above) };
    for await (const chunk of source) {
      parser.push(chunk, () => rows.length > SAMPLE_ROWS);
      if (rows.length > above) return { dialect, rows: rows.slice(above) };
      await parser.checkLength(reader);
    }
    await parser.finish(reader);
    return { dialect, rows: rows.slice(above) };
  } finally {
    await source.return(undefined);
  }
}

/** The columns that a header names, or what is wrong with it. */
function headerColumns(
  { fields = [], text, problem }: SampleRow,
  rows: readonly string[][],
  { columns }: CsvFileOptions,
): Columns | string {
  if (problem) return problem;
  if (columns) {
    if (columns.length === fields.length) return allOf(columns);
    return `the header has ${fields.length} fields, but the columns option has ${columns.length} names for them.`;
  }
  const names = uniqueNames(fields.map((field) => (text.includes(`"${field}"`) ? field : field.trim())));
  // Some programs end each row with a delimiter, but not the header.
  const isTerminated = rows.length > 0 && rows.every((row) => row.length === fields.length + 1 && row.at(-1) === '');
  if (isTerminated && fields.length > 1 && fields.every(isFilled)) return { ...allOf(names), width: names.length + 1 };
  return titleProblem(fields, rows) ?? { ...allOf(names), named: fields.findLastIndex(isFilled) + 1 };
}

/** Each task reads the head of its file for itself, so that the driver need not open every file in order to plan. */
export async function readHead(
  split: SizedSplit,
  options: CsvFileOptions,
  environment: ReadEnvironment,
): Promise<Head> {
  const wholeFile = { ...split, offset: 0, length: split.fileSize ?? split.length, linesBefore: 0 };
  const reader = await LineReader.open(wholeFile, options, environment);
  try {
    const { dialect, rows } = await sample(reader, options);
    const [first] = rows;
    if (!first) return { dialect, ...allOf([]), lines: Infinity };
    const sound = rows.flatMap(({ fields }) => (fields ? [fields] : []));
    if (options.header === false) {
      const names = options.columns ?? (sound[0] ?? []).map((_, index) => columnName(index));
      // In a table of one column, the blank lines at the top are rows too.
      const startsAtTop = options.keepEmptyRows && names.length === 1;
      return { dialect, ...allOf(names), lines: startsAtTop ? (options.skipRows ?? 0) : first.index };
    }
    const columns = headerColumns(first, sound.slice(1), options);
    if (typeof columns === 'string')
      throw await reader.failure(first.index, `${columns} The text is ${excerpt(first.text)}.`);
    if (mayHideHeader(sound.slice(1)))
      environment.warn?.(
        `The first record of ${split.path} looks like a header, above rows of numbers. ${TITLE_ADVICE}`,
      );
    return { dialect, ...columns, lines: first.end };
  } finally {
    reader.close();
  }
}
