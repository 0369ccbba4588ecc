import type { Chunk } from './chunk.ts';

export interface NamedQuery {
  /** What the queries after it call it. */
  readonly name: string;
  /** With `$1` and so on for its parameters. */
  readonly text: string;
  /** Whether it is read in several places, which must all see one run of it. */
  readonly isShared: boolean;
}

/** A query together with the queries that it reads, which DuckDB plans as one. Plain data. */
export interface Statement {
  /** Each may read those before it. The last gives the result. */
  readonly queries: readonly NamedQuery[];
  /** One value each. */
  readonly parameters: readonly Chunk[];
  /** The driver's working folder, where relative paths start. Absent if the statement is known to read no file. */
  readonly folder: string | undefined;
}

/** DuckDB runs a query with a pivot as several statements, which can have no parameters, and whose kind it does not tell. */
export const mayPivot = (text: string): boolean => /\bpivot(?:_wider)?\b/i.test(text);

const withEarlier = (queries: readonly NamedQuery[], last: string): string =>
  `with ${queries.map(({ name, text, isShared }) => `${name} as ${isShared ? 'materialized ' : ''}(\n${text}\n)`).join(', ')} ${last}`;

/**
 * The text of a statement, or with `around` that of a query over its result. Each of the user's queries has lines of its
 * own, and a lone one is left as it is where DuckDB can tell that it is a query.
 */
export function textOf({ queries }: Statement, around?: (result: string) => string): string {
  const { text } = queries.at(-1)!;
  if (queries.length === 1 && !around && !mayPivot(text)) return text;
  const last = (around ?? ((result) => `select * from ${result}`))(`(\n${text}\n)`);
  return queries.length === 1 ? last : withEarlier(queries.slice(0, -1), last);
}

/** Finds the query that DuckDB's message about some text points into, and counts the message's line from its start. */
export function blame({ queries }: Statement, text: string, message: string): { query?: number; message: string } {
  const alone = queries.findLastIndex((own) => own.text === text);
  if (alone >= 0) return { query: alone, message };
  const [mention, number] = /^LINE (\d+):/m.exec(message) ?? [];
  const linesIn = (part: string): number => part.split('\n').length;
  let position = 0;
  for (const [query, own] of mention ? queries.entries() : []) {
    position = text.indexOf(`(\n${own.text}\n)`, position) + 2;
    // The line after the query has the parenthesis at which an unfinished one is found out.
    const line = Number(number) - linesIn(text.slice(0, position)) + 1;
    if (line < 1 || line > linesIn(own.text) + 1) continue;
    return { query, message: message.replace(mention!, `LINE ${line}:`.padEnd(mention!.length)) };
  }
  return { message };
}
