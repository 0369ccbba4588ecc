// A table takes its columns from its records. With no records it has none, and a column of nulls has no type. A query should
// not fail because a filter happened to leave nothing, so what DuckDB then finds missing is supplied.

import { NULL_TYPE, quoteName, type SqlType } from './chunk.ts';
import type { Database, DuckDbError } from './database.ts';

/** The column of a table whose records have no keys, as a table needs one. Results leave it out. */
export const PLACEHOLDER = 'stagelet_no_column';

/** Each finds a name that DuckDB misses in a table that the query has singled out. */
const MISSING_IN_TABLE = [
  /^Binder Error: .* does not have a column named "(.+)"/,
  /^Binder Error: Column "(.+?)" (?:does not exist|in \w+ list not found)/,
];
/** Each finds a name that DuckDB misses in all the tables. What it takes for a table may be a struct. */
const MISSING_ANYWHERE = [
  /^Binder Error: Referenced (?:column|table) "?(.+?)"? (?:was )?not found/,
  /^Binder Error: Column "(.+?)" referenced that exists/,
];
/** Functions of times have so many forms that DuckDB cannot choose one for a null. */
const UNDECIDED = /^Binder Error: Could not choose a best candidate function.*"NULL"/;

const nameIn = (message: string, patterns: readonly RegExp[]): string | undefined =>
  patterns.map((pattern) => pattern.exec(message)?.[1]).find((name) => name !== undefined);

/** How far a name stands from the place that a message marks. A function's arguments follow its mark. */
function distanceIn(message: string, name: string): number {
  const [, line = '', indent = '', mark = ''] = /^(LINE \d+:.*)\n( *)(\^+)/m.exec(message) ?? [];
  const places = [...line.matchAll(/"[^"]+"|[\p{L}\p{N}_]+/gu)]
    .filter(([word]) => word.replaceAll('"', '').toLowerCase() === name.toLowerCase())
    .map(({ index }) => Math.max(indent.length - index, index - indent.length - mark.length, 0));
  return Math.min(...places);
}

export class UnknownColumns {
  readonly #database: Database;
  readonly #warn: (name: string) => void;
  /** The tables without records, and the columns that each has been given. */
  readonly #empty = new Map<string, Set<string>>();
  readonly #untyped = new Set<{ readonly table: string; readonly name: string }>();

  /** `warn` hears of a name that was taken for a column of an empty table, and may be a slip for one of another. */
  constructor(database: Database, warn: (name: string) => void) {
    this.#database = database;
    this.#warn = warn;
  }

  get hasEmptyTable(): boolean {
    return this.#empty.size > 0;
  }

  addTable(table: string, { names, children }: SqlType): void {
    if (names![0] === PLACEHOLDER) this.#empty.set(table, new Set());
    for (const [at, name] of names!.entries())
      if (children![at]!.id === NULL_TYPE.id) this.#untyped.add({ table, name });
  }

  /** Says whether it has changed a table in a way that may mend the error. */
  async supply({ message, text }: DuckDbError): Promise<boolean> {
    if (UNDECIDED.test(message)) return this.#makeTimestamp(message);
    const loose = nameIn(message, MISSING_ANYWHERE);
    const name = loose ?? nameIn(message, MISSING_IN_TABLE);
    const [table, columns] = (name && [...this.#empty].find(([, has]) => !has.has(name.toLowerCase()))) || [];
    if (!table) return false;
    if (loose && /\bjoin\b/i.test(text)) this.#warn(loose);
    columns!.add(name!.toLowerCase());
    this.#untyped.add({ table, name: name! });
    await this.#database.command(`alter table ${table} add column ${quoteName(name!)} "NULL"`);
    return true;
  }

  async #makeTimestamp(message: string): Promise<boolean> {
    const [nearest] = [...this.#untyped]
      .filter(({ name }) => distanceIn(message, name) < Infinity)
      .sort((a, b) => distanceIn(message, a.name) - distanceIn(message, b.name));
    if (!nearest) return false;
    this.#untyped.delete(nearest);
    await this.#database.command(
      `alter table ${nearest.table} alter ${quoteName(nearest.name)} type timestamp using null`,
    );
    return true;
  }
}
