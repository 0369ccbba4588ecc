const MAY_HOLD_LONG_INTEGER = /(?:^|[\s:,[-])\d{16}/;
/** Written out, the digits let V8 skip ahead through the text, which it does not do for `\d{16}`. */
const SIXTEEN_DIGITS = new RegExp('\\d'.repeat(16));
/** One match for a whole string would overflow the stack on a few million escapes. */
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|NaN|-?Infinity|-?\d[\d.eE+-]*/g;

/** Python writes these bare, though JSON has no such numbers. */
const isNonFinite = (token: string): boolean => token === 'NaN' || token.endsWith('Infinity');
const isLong = (token: string): boolean => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));

/** Replaces each number that JSON.parse would refuse or round. */
function replaceInexact(text: string, replacement: (token: string) => string): string {
  let inString = false;
  return text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return !inString && (isNonFinite(token) || isLong(token)) ? replacement(token) : token;
  });
}

/** Puts into `value` the numbers that `quoted`, the same JSON with its inexact numbers in quotes, holds as strings. */
function restore(value: unknown, quoted: unknown): unknown {
  if (typeof value === 'number' && typeof quoted === 'string')
    return isNonFinite(quoted) ? Number(quoted) : BigInt(quoted);
  if (typeof value !== 'object' || value === null) return value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = restore(members[key], (quoted as typeof members)[key]);
  return value;
}

function withExactNumbers(value: unknown, text: string): unknown {
  const quoted = replaceInexact(text, (token) => `"${token}"`);
  return quoted.length === text.length ? value : restore(value, JSON.parse(quoted));
}

/**
 * JSON.parse, except that it takes `NaN` and `Infinity`, and that an integer which a number would round, such as a
 * 64-bit id, becomes a bigint.
 */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    if (!/NaN|Infinity/.test(text)) throw error;
    // The padding keeps the positions in the message about any other fault.
    const finite = replaceInexact(text, (token) => (isNonFinite(token) ? ' 0'.padEnd(token.length) : token));
    return withExactNumbers(JSON.parse(finite), text);
  }
  return SIXTEEN_DIGITS.test(text) && MAY_HOLD_LONG_INTEGER.test(text) ? withExactNumbers(value, text) : value;
}

/**
 * Parses lines that each hold an object in one call, which takes a third less time. Gives nothing if any line needs a
 * closer look. No value can run on into the next line: a string cannot hold the line break, an object cannot hold `,{`,
 * and there are no arrays. So if the values are as many as the lines, each line has one.
 */
export function parseObjectLines(lines: readonly string[]): unknown[] | undefined {
  if (!lines.every((line) => line.startsWith('{') && !line.includes('['))) return undefined;
  const text = `[${lines.join('\n,')}]`;
  if (SIXTEEN_DIGITS.test(text)) return undefined;
  try {
    const values = JSON.parse(text) as unknown[];
    return values.length === lines.length ? values : undefined;
  } catch {
    return undefined;
  }
}
