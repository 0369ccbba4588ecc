import { NOT_UTF8 } from '../../lines/encoding.ts';
import { afterLine, type LineChunk, type LineReader } from '../../lines/line-reader.ts';
import { splitLines } from '../../lines/breaks.ts';
import { closingQuote, type Dialect, QUOTE, QuoteScanner } from './quotes.ts';

const SPACE = 32;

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
  /** Whether the row that is open began in an earlier split, which reads it. */
  #isForeign: boolean;
  #open = { text: '', index: 0, end: 0, isInvalid: false };

  constructor(dialect: Dialect, handler: RowHandler, inQuotes = false) {
    this.#dialect = dialect;
    this.#handler = handler;
    this.#scanner = new QuoteScanner(dialect, inQuotes);
    this.#isForeign = inQuotes;
  }

  /** Whether the next line starts a row. */
  get isBetweenRows(): boolean {
    return !this.#scanner.inQuotes;
  }

  /** Whether a row of this split is waiting for more lines. */
  get isOpen(): boolean {
    return this.#scanner.inQuotes && !this.#isForeign;
  }

  /** `isEnough` is asked before each row, and leaves the rest of the chunk unread. */
  push({ text, lines, first, invalid }: LineChunk, isEnough?: () => boolean): void {
    const scanner = this.#scanner;
    let nextInvalid = 0;
    for (let index = 0, start = 0; index < lines.length && (scanner.inQuotes || !isEnough?.()); index++) {
      const line = lines[index]!;
      const next = afterLine(text, start, line.length);
      const isInvalid = nextInvalid < invalid.length && invalid[nextInvalid] === index;
      if (isInvalid) nextInvalid++;
      const fields = scanner.inQuotes ? undefined : splitRow(line, this.#dialect);
      if (!fields) {
        // The line is a part of a longer row, or is malformed. The scanner tells where the row ends.
        if (!scanner.inQuotes) this.#open = { text: '', index: first + index, end: 0, isInvalid };
        scanner.scan(line);
        if (!this.#isForeign) this.#open.text += scanner.inQuotes ? text.slice(start, next) : line;
        this.#open.end = first + index + 1;
        this.#open.isInvalid ||= isInvalid;
        if (!scanner.inQuotes) this.#closeRow();
      } else if (isInvalid) {
        this.#handler.malformed(NOT_UTF8, line, first + index);
      } else if (!isEmpty(fields, line) || this.#handler.wantsEmpty?.(fields.length)) {
        this.#handler.row(fields, line, first + index, first + index + 1);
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

  #closeRow(): void {
    const { text, index, end, isInvalid } = this.#open;
    const fields = splitRow(text, this.#dialect);
    if (this.#isForeign) {
      this.#isForeign = false;
    } else if (isInvalid) {
      this.#handler.malformed(NOT_UTF8, text, index);
    } else if (!fields) {
      const where = end - index > 1 ? ` that runs over ${end - index} lines` : '';
      const [first, ...swallowed] = splitLines(text);
      const problem = `text follows the closing quote of a field${where}.`;
      this.#handler.malformed(`${problem} ${this.#quoteAdvice(text)}`, first!, index);
      swallowed.forEach((line, offset) => this.#pushAlone(line, index + 1 + offset));
    } else {
      this.#handler.row(fields, text, index, end);
    }
  }

  /** A stray quote takes in every row up to the next quote. Each must be read, or else counted as bad by itself. */
  #pushAlone(line: string, index: number): void {
    this.push({ text: line, lines: [line], first: index, invalid: [] });
    if (!this.#scanner.inQuotes) return;
    this.#scanner.inQuotes = false;
    this.#handler.malformed(`a quote opens a field and is not closed. ${this.#quoteAdvice(line)}`, line, index);
  }

  #quoteAdvice(text: string): string {
    return this.#dialect.escape === '"' && text.includes('\\"')
      ? "If a backslash escapes quotes here, as in Spark's files, set escape: '\\\\'."
      : 'If quotes are ordinary text in this file, set quote: false.';
  }
}

function isEmpty(fields: readonly string[], line: string): boolean {
  // Most rows are settled by their first character.
  return !(fields[0]!.charCodeAt(0) > SPACE) && fields.every((field) => field.trim() === '') && !line.includes('"');
}

/** The fields of a row, or undefined if a quoted field is not closed, or has text after its closing quote. */
function splitRow(row: string, { delimiter, quote, escape, isPadded }: Dialect): string[] | undefined {
  const fields: string[] = [];
  for (let start = 0; ;) {
    let end: number;
    if (quote && start < row.length && row.charCodeAt(start) === QUOTE) {
      end = closingQuote(row, start + 1, escape) + 1;
      if (end === 0 || (end < row.length && row[end] !== delimiter)) return undefined;
      fields.push(unescaped(row.slice(start + 1, end - 1), escape));
    } else {
      end = row.indexOf(delimiter, start);
      if (end < 0) end = row.length;
      fields.push(row.slice(start, end));
    }
    if (end === row.length) return fields;
    start = end + 1;
    while (isPadded && row[start] === ' ') start++;
  }
}

export function unescaped(content: string, escape: Dialect['escape']): string {
  if (escape === '\\') return content.replace(/\\(["\\])|"(")/g, '$1$2');
  return content.includes('"') ? content.replaceAll('""', '"') : content;
}
