import type { ReadEnvironment } from '../contract.ts';
import { excerpt } from '../errors.ts';
import { type Block, LineReader } from '../line-reader.ts';
import { splitLines } from '../lines.ts';
import type { CsvFileOptions } from '../options.ts';
import { columnName } from '../rows.ts';
import type { SizedSplit } from '../splits.ts';
import { type Dialect, quotedFields } from './quotes.ts';
import { RowParser } from './rows.ts';

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_ROWS = 50;
/** Excel's way to name the delimiter, on a line above the header. */
const SEPARATOR_LINE = /^sep=([,;\t|])$/;
export const TITLE_ADVICE = 'If there are lines above the header, set skipRows to their number.';

/** What the top of a file says about the rest. */
export interface Head {
  readonly dialect: Dialect;
  readonly names: readonly string[];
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

const countOf = <Item>(items: readonly Item[], test: (item: Item) => boolean): number => items.filter(test).length;
const isFilled = (field: string): boolean => field.trim() !== '';

/** The first rows that hold anything, with each quoted field reduced to a letter. */
function outlines(blocks: readonly Block[], { quote = '"', escape = '"' }: CsvFileOptions): string[] {
  const text = blocks.map((block) => block.text).join('');
  const bare = quote ? text.replace(quotedFields(DELIMITERS, escape), 'q') : text;
  return splitLines(bare).filter((line) => /[^\s,;|]/.test(line));
}

/** The delimiter that divides the first row and the most rows after it alike, or the reason why there is no telling. */
function chooseDelimiter([first = '', ...others]: readonly string[]): { delimiter: string } | { problem: string } {
  const rows = others.slice(0, SAMPLE_ROWS);
  const dividing = DELIMITERS.filter((delimiter) => first.includes(delimiter));
  if (dividing.length === 0) {
    const usual = DELIMITERS.find((delimiter) => countOf(rows, (row) => row.includes(delimiter)) > rows.length / 2);
    if (usual === undefined) return { delimiter: ',' };
    const advice = `${TITLE_ADVICE} If the file has one column, set delimiter to a character that it does not use.`;
    return { problem: `it is one field, but the rows below it are divided by ${excerpt(usual)}. ${advice}` };
  }
  const scores = dividing.map((delimiter) => {
    const width = first.split(delimiter).length;
    return countOf(rows, (row) => row.split(delimiter).length === width);
  });
  const best = dividing.filter((_, index) => scores[index] === Math.max(...scores));
  if (best.length === 1 || (rows.length === 0 && best[0] === ',')) return { delimiter: best[0]! };
  return { problem: `its fields could be divided by ${best.map(excerpt).join(' or ')}. Set the delimiter option.` };
}

/** Why the first row seems to be a title and not the header, if it does. */
function titleProblem(header: readonly string[], rows: readonly string[][]): string | undefined {
  const wider = countOf(rows, (row) => row.length > header.length);
  const alike = countOf(rows, (row) => row.length === header.length);
  if (wider > 1 && wider > rows.length / 2 && (header.length === 1 || alike === 0)) {
    return `it has fewer fields than the rows below it. ${TITLE_ADVICE}`;
  }
  // A spreadsheet pads a title with delimiters to the width of the table.
  const named = countOf(header, isFilled);
  const filled = Math.max(0, ...rows.map((row) => countOf(row, isFilled)));
  if (filled > named * 2 || (filled > 1 && named === 1 && isFilled(header[0]!))) {
    return `it names only ${named} of ${header.length} columns. ${TITLE_ADVICE} Otherwise, give the columns option.`;
  }
  return undefined;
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

async function sample(reader: LineReader, options: CsvFileOptions): Promise<{ dialect: Dialect; rows: SampleRow[] }> {
  const { quote = '"', escape = '"' } = options;
  const source = reader.blocks(options.skipRows);
  try {
    const blocks: Block[] = [];
    let isDone = false;
    const readBlock = async (): Promise<Block | undefined> => {
      const { done, value } = await source.next();
      isDone = done === true;
      return done ? undefined : value;
    };
    for (let lines = 0; !isDone && lines <= SAMPLE_ROWS && blocks.length < 4; ) {
      const block = await readBlock();
      if (block) blocks.push(block);
      lines += block ? countOf(block.lines, isFilled) : 0;
    }

    const named = SEPARATOR_LINE.exec(blocks[0]?.lines[0] ?? '')?.[1];
    const given = options.delimiter ?? named;
    const choice = given === undefined ? chooseDelimiter(outlines(blocks, options)) : { delimiter: given };
    if ('problem' in choice) {
      const block = blocks.find(({ lines }) => lines.some(isFilled))!;
      throw await reader.failure(block.first + block.lines.findIndex(isFilled), choice.problem);
    }

    const dialect = { delimiter: choice.delimiter, quote, escape };
    const rows: SampleRow[] = [];
    const parser = new RowParser(dialect, {
      row: (fields, text, index, end) => rows.push({ fields, text, index, end }),
      malformed: (problem, text, index) => rows.push({ problem, text, index, end: index + 1 }),
    });
    for (const block of blocks) parser.push(block);
    const above = named ? 1 : 0;
    while (!isDone && rows.length < above + 2) {
      await parser.checkLength(reader);
      const block = await readBlock();
      if (block) parser.push(block);
    }
    if (rows.length === above) await parser.finish(reader);
    return { dialect, rows: rows.slice(above, SAMPLE_ROWS) };
  } finally {
    await source.return(undefined);
  }
}

/** Every task of a file reads its head anew, so planning costs nothing for a great many files. */
export async function readHead(split: SizedSplit, options: CsvFileOptions, environment: ReadEnvironment): Promise<Head> {
  const reader = await LineReader.open({ ...split, offset: 0, length: split.fileSize ?? split.length, linesBefore: 0 }, options, environment);
  try {
    const { header = true, columns, skipRows = 0 } = options;
    const { dialect, rows } = await sample(reader, options);
    const [first, ...others] = rows;
    if (!first) return { dialect, names: [], lines: Infinity };
    if (!header) {
      const width = rows.find(({ fields }) => fields)?.fields!.length ?? 0;
      const names = columns ?? Array.from({ length: width }, (_, index) => columnName(index));
      return { dialect, names, lines: Math.max(skipRows, first.index) };
    }
    const { fields = [] } = first;
    let { problem } = first;
    if (!columns) {
      problem ??= titleProblem(fields, others.flatMap((row) => (row.fields ? [row.fields] : [])));
    } else if (columns.length !== fields.length) {
      problem ??= `the header has ${fields.length} fields, but the columns option has ${columns.length} names for them.`;
    }
    if (problem) throw await reader.failure(first.index, `${problem} The text is ${excerpt(first.text)}.`);
    return { dialect, names: columns ?? uniqueNames(fields), lines: first.end };
  } finally {
    reader.close();
  }
}
