export interface Dialect {
  readonly delimiter: string;
  readonly quote: '"' | false;
  readonly escape: '"' | '\\';
}

/**
 * Follows the quotes of CSV text to find where records end. A quote opens a field only at its start, so the one in
 * `5" pipe` is text. The planner and the reader both go by this, and so agree even on a malformed file.
 */
export class QuoteScanner {
  /** Whether the text so far ends inside a quoted field. */
  inQuotes: boolean;
  /** Set once a closing quote is followed by more text in the same field. */
  isMalformed = false;
  readonly #delimiter: number;
  readonly #usesBackslash: boolean;

  constructor({ delimiter, escape }: Dialect, inQuotes: boolean) {
    this.inQuotes = inQuotes;
    this.#delimiter = delimiter.charCodeAt(0);
    this.#usesBackslash = escape === '\\';
  }

  /** Takes one or more whole lines. */
  scan(text: string): void {
    for (let at = text.indexOf('"'); at >= 0; at = text.indexOf('"', at + 1)) {
      if (!this.inQuotes) {
        this.inQuotes = at === 0 || this.#endsField(text.charCodeAt(at - 1));
      } else if (this.#usesBackslash && isAfterBackslash(text, at)) {
        continue;
      } else if (at + 1 === text.length || this.#endsField(text.charCodeAt(at + 1))) {
        this.inQuotes = false;
      } else if (text[at + 1] === '"') {
        at++;
      } else {
        this.inQuotes = false;
        this.isMalformed = true;
      }
    }
  }

  #endsField(code: number): boolean {
    return code === this.#delimiter || code === 10 || code === 13;
  }
}

/** Whether an odd number of backslashes comes before a position. */
function isAfterBackslash(text: string, position: number): boolean {
  let start = position;
  while (text[start - 1] === '\\') start--;
  return (position - start) % 2 === 1;
}

/** Matches each quoted field that follows one of the delimiters or starts a line, even one left open. */
export function quotedFields(delimiters: readonly string[], escape: Dialect['escape']): RegExp {
  const before = delimiters.map((delimiter) => `\\u{${delimiter.charCodeAt(0).toString(16)}}`).join('');
  const content = escape === '"' ? '[^"]*(?:""[^"]*)*' : '[^"\\\\]*(?:(?:\\\\[^]|"")[^"\\\\]*)*';
  return new RegExp(`"(?<=(?:^|[\\r\\n${before}])")(${content})"?`, 'gu');
}
