import { dsvFormat } from 'd3-dsv';
import { NOT_UTF8 } from '../../lines/encoding.ts';
import { afterLine, type LineChunk, type LineReader } from '../../lines/line-reader.ts';
import { splitLines } from '../../lines/breaks.ts';
import { anyOf, type Dialect, quotedField, QuoteScanner } from './quotes.ts';

export interface RowHandler {
  /** `index` is the row's first line in the split and `end` the line after its last. */
  row(fields: string[], text: string, index: number, end: number): void;
  malformed(message: string, text: string, index: number): void;
  /** Whether a row with nothing in its fields, not even quotes, is wanted. By default none is. */
  wantsEmpty?(width: number): boolean;
}

/** Joins lines into rows, and hands over the fields of each. */
export class RowParser {
  readonly #dialect: Dialect;
  readonly #handler: RowHandler;
  readonly #scanner: QuoteScanner;
  readonly #quotedDelimiter: string;
  readonly #parseQuoted: (text: string) => string[];
  /** The row that is open began in an earlier split, which reads it. */
  #isForeign: boolean;
  #open = { text: '', index: 0, end: 0, isInvalid: false };

  constructor(dialect: Dialect, handler: RowHandler, inQuotes = false) {
    this.#dialect = dialect;
    this.#handler = handler;
    this.#scanner = new QuoteScanner(dialect, inQuotes);
    this.#quotedDelimiter = `"${dialect.delimiter}"`;
    this.#parseQuoted = quotedRowParser(dialect);
    this.#isForeign = inQuotes;
  }

  /** Whether a row of this split is waiting for more lines. */
  get isOpen(): boolean {
    return this.#scanner.inQuotes && !this.#isForeign;
  }

  /** `isEnough` is asked before each row, and leaves the rest of the chunk unread. */
  push({ text, lines, first, invalid }: LineChunk, isEnough?: () => boolean): void {
    const { delimiter, quote, isPadded } = this.#dialect;
    const separator = isPadded ? new RegExp(`${anyOf([delimiter])} *`) : delimiter;
    const scanner = this.#scanner;
    const hasQuotes = quote !== false && text.includes('"');
    let nextInvalid = 0;
    for (let index = 0, start = 0; index < lines.length && (scanner.inQuotes || !isEnough?.()); index++) {
      const line = lines[index]!;
      const next = afterLine(text, start, line.length);
      const isInvalid = nextInvalid < invalid.length && invalid[nextInvalid] === index;
      if (isInvalid) nextInvalid++;
      const plain = hasQuotes && !scanner.inQuotes && !isInvalid ? this.#splitAllQuoted(line) : undefined;
      if (plain) {
        this.#handler.row(plain, line, first + index, first + index + 1);
      } else if (scanner.inQuotes || (hasQuotes && line.includes('"'))) {
        if (!scanner.inQuotes) this.#open = { text: '', index: first + index, end: 0, isInvalid };
        scanner.scan(line);
        if (!this.#isForeign) this.#open.text += scanner.inQuotes ? text.slice(start, next) : line;
        this.#open.end = first + index + 1;
        this.#open.isInvalid ||= isInvalid;
        if (!scanner.inQuotes) this.#closeRow();
      } else if (isInvalid) {
        this.#handler.malformed(NOT_UTF8, line, first + index);
      } else {
        const fields = line.split(separator);
        const isWanted = !isEmpty(fields) || this.#handler.wantsEmpty?.(fields.length);
        if (isWanted) this.#handler.row(fields, line, first + index, first + index + 1);
      }
      start = next;
    }
  }

  /** Refuses an open row that has outgrown the limit. */
  async checkLength(reader: LineReader): Promise<void> {
    if (!this.isOpen || this.#open.text.length <= reader.maxLineBytes) return;
    const problem = `a quote opens a field that is still open after ${reader.maxLineBytes} bytes.`;
    throw await reader.failure(this.#open.index, `${problem} Close it, or raise the maxLineBytes option.`);
  }

  /** At the end of the file. A quote left open has swallowed every later row, which is too much to skip as one. */
  async finish(reader: LineReader): Promise<void> {
    if (!this.isOpen) return;
    const { text, index, end } = this.#open;
    const message = `a quote opens a field and is never closed. ${this.#quoteAdvice(text)}`;
    if (end - index > 1) throw await reader.failure(index, message);
    this.#handler.malformed(message, text.trimEnd(), index);
  }

  /** Many programs quote every field. Such a line, if it has no other quotes, needs neither scanning nor parsing. */
  #splitAllQuoted(line: string): string[] | undefined {
    if (line[0] !== '"' || line.length < 2 || line.at(-1) !== '"' || this.#dialect.escape !== '"') return undefined;
    const fields = line.slice(1, -1).split(this.#quotedDelimiter);
    return fields.some((field) => field.includes('"')) ? undefined : fields;
  }

  #closeRow(): void {
    const { text, index, end, isInvalid } = this.#open;
    const { isMalformed } = this.#scanner;
    this.#scanner.isMalformed = false;
    if (this.#isForeign) {
      this.#isForeign = false;
    } else if (isInvalid) {
      this.#handler.malformed(NOT_UTF8, text, index);
    } else if (isMalformed) {
      const where = end - index > 1 ? ` that runs over ${end - index} lines` : '';
      const [first, ...swallowed] = splitLines(text);
      const problem = `text follows the closing quote of a field${where}.`;
      this.#handler.malformed(`${problem} ${this.#quoteAdvice(text)}`, first!, index);
      swallowed.forEach((line, offset) => this.#pushAlone(line, index + 1 + offset));
    } else {
      this.#handler.row(this.#parseQuoted(text), text, index, end);
    }
  }

  /** A stray quote takes in every row up to the next quote. Each must be read, or else counted as bad by itself. */
  #pushAlone(line: string, index: number): void {
    this.push({ text: line, lines: [line], first: index, invalid: [] });
    if (!this.#scanner.inQuotes) return;
    this.#scanner.inQuotes = this.#scanner.isMalformed = false;
    this.#handler.malformed(`a quote opens a field and is not closed. ${this.#quoteAdvice(line)}`, line, index);
  }

  #quoteAdvice(text: string): string {
    return this.#dialect.escape === '"' && text.includes('\\"')
      ? "If a backslash escapes quotes here, as in Spark's files, set escape: '\\\\'."
      : 'If quotes are ordinary text in this file, set quote: false.';
  }
}

function isEmpty(fields: readonly string[]): boolean {
  // Most rows are settled by their first character.
  return !(fields[0]!.charCodeAt(0) > 32) && fields.every((field) => field.trim() === '');
}

/** Parses one row whose quotes are known to be sound. */
function quotedRowParser(dialect: Dialect): (text: string) => string[] {
  const { delimiter, escape, isPadded } = dialect;
  const { parseRows } = dsvFormat(delimiter);
  // d3-dsv reads only standard CSV, so other dialects are first rewritten as that.
  const tokens = new RegExp(`${quotedField([delimiter], dialect)}${isPadded ? `|${anyOf([delimiter])} +` : ''}`, 'g');
  const standard = (token: string): string => {
    if (!token.startsWith('"')) return delimiter;
    return escape === '"' ? token : token.replace(/\\["\\]/g, (pair) => (pair === '\\"' ? '""' : '\\'));
  };
  return (text) =>
    parseRows(isPadded || (escape === '\\' && text.includes('\\')) ? text.replace(tokens, standard) : text)[0]!;
}
