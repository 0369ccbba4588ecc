import { excerpt } from '../../errors.ts';
import type { LineChunk } from '../../lines/line-reader.ts';
import { splitLines } from '../../lines/breaks.ts';
import type { CsvFileOptions } from './options.ts';
import type { Dialect } from './quotes.ts';

const DELIMITERS = [',', ';', '\t', '|'];
export const SAMPLE_ROWS = 50;
/** The expression for a quoted field overflows the stack on a few million quotes. */
const SAMPLE_CHARACTERS = 1 << 20;
/** Excel's way to name the delimiter, on a line above the header. */
export const SEPARATOR_LINE = /^sep=([,;\t|])$/;
export const TITLE_ADVICE = 'If there are lines above the header, set skipRows to their number.';

export const countOf = <Item>(items: readonly Item[], test: (item: Item) => boolean): number =>
  items.filter(test).length;

/** Matches a quoted field, even one left open, while the delimiter is known only to be one of several. */
function quotedField(delimiters: readonly string[], escape: Dialect['escape']): RegExp {
  const anyDelimiter = delimiters.map((character) => `\\x${Buffer.from(character).toString('hex')}`).join('');
  const content = escape === '"' ? '[^"]*(?:""[^"]*)*' : '[^"\\\\]*(?:(?:\\\\[^]|"")[^"\\\\]*)*';
  return new RegExp(`"(?<=(?:^|[\\r\\n]|[${anyDelimiter}] *)")${content}"?`, 'g');
}

/** The first rows that hold anything, with each quoted field reduced to a letter. */
function outlines(chunks: readonly LineChunk[], { delimiter, quote = '"', escape = '"' }: CsvFileOptions): string[] {
  const delimiters = delimiter === undefined ? DELIMITERS : [delimiter];
  const text = chunks
    .map((chunk) => chunk.text)
    .join('')
    .slice(0, SAMPLE_CHARACTERS);
  const bare = quote ? text.replace(quotedField(delimiters, escape), 'q') : text;
  return splitLines(bare)
    .filter((line) => /[^\s,;|]/.test(line) && !SEPARATOR_LINE.test(line))
    .slice(0, SAMPLE_ROWS);
}

function dividesAlike(rows: readonly string[], delimiter: string): boolean {
  const widths = new Set(rows.map((row) => row.split(delimiter).length));
  return rows.length > 1 && widths.size === 1 && !widths.has(1);
}

/** The delimiter that divides the first row and the most rows after it alike, or the reason why there is no telling. */
function chooseDelimiter([first = '', ...rows]: readonly string[]): { delimiter: string } | { problem: string } {
  const dividing = DELIMITERS.filter((delimiter) => first.includes(delimiter));
  if (dividing.length === 0) {
    const usual = DELIMITERS.find((delimiter) => countOf(rows, (row) => row.includes(delimiter)) > rows.length / 2);
    if (usual === undefined) return { delimiter: ',' };
    const advice = `${TITLE_ADVICE} If the file has one column, set delimiter to a character that it does not use.`;
    return { problem: `it is one field, but the rows below it are divided by ${excerpt(usual)}. ${advice}` };
  }
  // A title with a comma in it, above a table of semicolons and decimal commas.
  const below = DELIMITERS.find((delimiter) => !dividing.includes(delimiter) && dividesAlike(rows, delimiter));
  if (below !== undefined && !dividing.some((delimiter) => dividesAlike([first, rows[0]!], delimiter))) {
    const advice = `${TITLE_ADVICE} Otherwise, set the delimiter option.`;
    return { problem: `it has no ${excerpt(below)}, which divides the rows below it. ${advice}` };
  }
  const scores = dividing.map((delimiter) => {
    const width = first.split(delimiter).length;
    return countOf(rows, (row) => row.split(delimiter).length === width);
  });
  const best = dividing.filter((_, index) => scores[index] === Math.max(...scores));
  if (best.length === 1 || (rows.length === 0 && best[0] === ',')) return { delimiter: best[0]! };
  return { problem: `its fields could be divided by ${best.map(excerpt).join(' or ')}. Set the delimiter option.` };
}

/** The dialect of a file, from the options and its first chunks, or the reason why there is no telling. */
export function findDialect(chunks: readonly LineChunk[], options: CsvFileOptions): Dialect | { problem: string } {
  const { header = true, quote = '"', escape = '"' } = options;
  const rows = outlines(chunks, options);
  const given = options.delimiter ?? SEPARATOR_LINE.exec(chunks[0]?.lines[0] ?? '')?.[1];
  const choice = given === undefined ? chooseDelimiter(rows) : { delimiter: given };
  if ('problem' in choice) return choice;
  const { delimiter } = choice;
  const laterFields = (header ? rows.slice(0, 1) : rows).flatMap((row) => row.split(delimiter).slice(1));
  const isPadded = laterFields.some((field) => field !== '') && laterFields.every((field) => /^( |$)/.test(field));
  return { delimiter, quote, escape, isPadded };
}
