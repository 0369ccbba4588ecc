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
  /** Set once a closing quote is followed by more text in the same field. */
  isMalformed = false;
  readonly #delimiter: number;
  readonly #usesBackslash: boolean;
  readonly #isPadded: boolean;

  constructor({ delimiter, escape, isPadded }: Dialect, inQuotes: boolean) {
    this.#isPadded = isPadded;
    this.inQuotes = inQuotes;
    this.#delimiter = delimiter.charCodeAt(0);
    this.#usesBackslash = escape === '\\';
  }

  /** Takes one or more whole lines. */
  scan(text: string): void {
    for (let at = text.indexOf('"'); at >= 0; at = text.indexOf('"', at + 1)) {
      if (!this.inQuotes) {
        this.inQuotes = this.#startsField(text, at);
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

  #startsField(text: string, position: number): boolean {
    if (position === 0 || this.#endsField(text.charCodeAt(position - 1))) return true;
    let start = position;
    while (this.#isPadded && text[start - 1] === ' ') start--;
    return text.charCodeAt(start - 1) === this.#delimiter;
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

/** The source of a regular expression for any one of some characters. */
export function anyOf(characters: readonly string[]): string {
  return `[${characters.map((character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`).join('')}]`;
}

/** The source of a regular expression for a quoted field, even one left open. */
export function quotedField(
  delimiters: readonly string[],
  { escape, isPadded }: Pick<Dialect, 'escape' | 'isPadded'>,
): string {
  const content = escape === '"' ? '[^"]*(?:""[^"]*)*' : '[^"\\\\]*(?:(?:\\\\[^]|"")[^"\\\\]*)*';
  return `"(?<=(?:^|[\\r\\n]|${anyOf(delimiters)}${isPadded ? ' *' : ''})")${content}"?`;
}
