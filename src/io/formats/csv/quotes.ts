import { CR, LF } from '../../lines/breaks.ts';

export const QUOTE = 34;

export interface Dialect {
  readonly delimiter: string;
  readonly quote: '"' | false;
  readonly escape: '"' | '\\';
  /** Whether spaces after a delimiter are layout, as in `name, city`. */
  readonly isPadded: boolean;
}

/**
 * Follows the quotes of CSV text to find where records end. A quote opens a field only at its start, so the one in
 * `5" pipe` is text. The planner and the reader both go by this, and so agree even on a malformed file.
 */
export class QuoteScanner {
  /** Whether the text so far ends inside a quoted field. */
  inQuotes: boolean;
  readonly #delimiter: number;
  readonly #escape: Dialect['escape'];
  readonly #isPadded: boolean;

  constructor({ delimiter, escape, isPadded }: Dialect, inQuotes: boolean) {
    this.#isPadded = isPadded;
    this.inQuotes = inQuotes;
    this.#delimiter = delimiter.charCodeAt(0);
    this.#escape = escape;
  }

  /** Takes one or more whole lines. */
  scan(text: string): void {
    for (let from = 0; ;) {
      const at = this.inQuotes ? closingQuote(text, from, this.#escape) : text.indexOf('"', from);
      if (at < 0) return;
      from = at + 1;
      this.inQuotes = !this.inQuotes && this.#startsField(text, at);
    }
  }

  #startsField(text: string, position: number): boolean {
    const before = position === 0 ? LF : text.charCodeAt(position - 1);
    if (before === this.#delimiter || before === LF || before === CR) return true;
    let start = position;
    while (this.#isPadded && text[start - 1] === ' ') start--;
    return text.charCodeAt(start - 1) === this.#delimiter;
  }
}

/** The position of the first quote from `from` on that is neither doubled nor escaped, or -1. */
export function closingQuote(text: string, from: number, escape: Dialect['escape']): number {
  for (let at = text.indexOf('"', from); at >= 0; at = text.indexOf('"', at + 1)) {
    if (escape === '\\' && isAfterBackslash(text, at)) continue;
    if (at + 1 === text.length || text.charCodeAt(at + 1) !== QUOTE) return at;
    at++;
  }
  return -1;
}

/** Whether an odd number of backslashes comes before a position. */
function isAfterBackslash(text: string, position: number): boolean {
  let start = position;
  while (text[start - 1] === '\\') start--;
  return (position - start) % 2 === 1;
}
