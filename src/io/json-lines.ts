import { toJson } from './json.ts';
import { type LineFormat, linePlanning, lineSink, readLines } from './text.ts';

const MAY_HOLD_LONG_INTEGER = /(?:^|[\s:,[-])\d{16}/;
/** One match for a whole string would overflow the stack on a few million escapes. */
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** Puts into `value` the bigints that `exact`, the same JSON with its long integers quoted, holds as strings. */
function withBigints(value: unknown, exact: unknown): unknown {
  if (typeof value === 'number' && typeof exact === 'string') return BigInt(exact);
  if (typeof value !== 'object' || value === null) return value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = withBigints(members[key], (exact as typeof members)[key]);
  return value;
}

/** JSON.parse, except that an integer which a number would round, such as a 64-bit id, becomes a bigint. */
function parse(line: string): unknown {
  const value: unknown = JSON.parse(line);
  if (!MAY_HOLD_LONG_INTEGER.test(line)) return value;
  const isLong = (token: string): boolean => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  let inString = false;
  const quoted = line.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return !inString && isLong(token) ? `"${token}"` : token;
  });
  return quoted.length === line.length ? value : withBigints(value, JSON.parse(quoted));
}

export const jsonLinesSource: LineFormat = {
  ...linePlanning,
  async *read(split, options, environment) {
    for await (const { lines, reject } of readLines(split, options, environment)) {
      const records: unknown[] = [];
      for (let index = 0; index < lines.length; index++) {
        const line = lines[index]!;
        if (line.trim() === '') continue;
        try {
          records.push(parse(line));
        } catch (error) {
          const advice = /^[[{]$/.test(line) ? ' For JSON that spans lines, use wholeTextFiles and JSON.parse.' : '';
          await reject(index, `it is not one whole JSON value (${(error as Error).message}).${advice}`);
        }
      }
      yield records;
    }
  },
};

export const jsonLinesSink = lineSink('.jsonl', toJson);
