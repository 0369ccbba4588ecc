// A table takes its columns from its records. With no records it has none, and a column of nulls has no type. A query should
// not fail because a filter happened to leave nothing, so what DuckDB then finds missing is supplied.

import { type Chunk, NULL_TYPE, quoteName, type SqlType } from './chunk.ts';
import { type Database, DuckDbError } from './database.ts';
import { findStrayNames, type Guess, withOwnColumn } from './stray-names.ts';

/** The column of a table whose records have no keys, as a table needs one. Results leave it out. */
export const PLACEHOLDER = 'stagelet_no_column';

/** Each finds a name that DuckDB misses in a table that the query has singled out. */
const MISSING_IN_TABLE = [
  /^Binder Error: .* does not have a column named "(.+)"/,
  /^Binder Error: Column "(.+?)" (?:does not exist|was selected but|in \w+ list not found)/,
];
/** Each finds a name that DuckDB misses in all the tables. What it takes for a table may be a struct. */
const MISSING_ANYWHERE = [
  /^Binder Error: Referenced (?:column|table) "?(.+?)"? (?:was )?not found/,
  /^Binder Error: Column "(.+?)" referenced that exists/,
];
const NOT_SELECTABLE = /^Binder Error: Column "(.+?)" was selected but/;
const AMBIGUOUS = /^Binder Error: (?:Ambiguous reference to column name|Column name) "(.+?)"/;
/** Functions of times have so many forms that DuckDB cannot choose one for a null. */
const UNDECIDED = /^Binder Error: Could not choose a best candidate function.*"NULL"/;

const takenForColumn = (name: string): string =>
  `takes '${name}' for a column of an RDD that has no records, since no other table has it. Check the spelling, or qualify it with an alias.`;
const mayStray = (name: string): string =>
  `reads '${name}' from a subquery that joins an RDD without records. If it is a column of that RDD, it may be taken for something else. Qualify it with an alias.`;
const UNCHECKED =
  'has a pivot without `in`, and reads an RDD that has no records. A name of that RDD could be taken for a column of an ' +
  "outer query, or for a function such as `user`. List the pivot's values with `in`, or qualify such names with an alias.";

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
  readonly #warn: (doubt: string) => void;
  /** The tables without records, and the columns that each has been given. */
  readonly #empty = new Map<string, Set<string>>();
  readonly #untyped = new Set<{ readonly table: string; readonly name: string }>();
  /** Columns that were supplied before any error asked for them. */
  #guesses: Guess[] | undefined;
  #emptyAliases: readonly string[] = [];

  /** `warn` hears of a name that may have been taken for the wrong thing, in words that follow "The query". */
  constructor(database: Database, warn: (doubt: string) => void) {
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

  /** Supplies the columns that DuckDB would not miss, since it would take their names for something else. It does so once. */
  async anticipate(text: string, parameters: readonly Chunk[]): Promise<void> {
    if (this.#guesses || !this.hasEmptyTable) return;
    const { guesses, emptyAliases = [] } = (await findStrayNames(this.#database, text, [...this.#empty.keys()])) ?? {};
    this.#emptyAliases = emptyAliases;
    this.#guesses = guesses?.filter(({ isBehindJoin }) => !isBehindJoin) ?? [];
    if (!guesses && /\bpivot\b/i.test(text)) this.#warn(UNCHECKED);
    for (const { table, name } of this.#guesses) await this.#add(table, name);
    for (const guess of guesses ?? []) if (guess.isBehindJoin) await this.#supplyBehindJoin(guess, text, parameters);
  }

  /** To be called once DuckDB has accepted the query. It warns of the guesses that a join leaves in doubt. */
  confirm(): void {
    const doubtful = this.#guesses?.splice(0).filter(({ joinedAs }) => joinedAs !== undefined) ?? [];
    for (const name of new Set(doubtful.map((guess) => guess.name))) this.#warn(takenForColumn(name));
  }

  /** Says whether it has changed a table in a way that may mend the error. */
  async supply({ message, text }: DuckDbError): Promise<boolean> {
    if (UNDECIDED.test(message)) return this.#makeTimestamp(message);
    const ambiguous = nameIn(message, [AMBIGUOUS]);
    if (ambiguous) return this.#withdraw(ambiguous.toLowerCase(), message.toLowerCase());
    const loose = nameIn(message, MISSING_ANYWHERE);
    const name = loose ?? nameIn(message, MISSING_IN_TABLE);
    const [table] = (name && [...this.#empty].find(([, has]) => !has.has(name.toLowerCase()))) || [];
    if (!table) return false;
    // For `r.id` in a correlated subquery DuckDB misses `r`, not `id`. A null column `r` then has every field.
    const isAlias = message.includes('Referenced table') && this.#emptyAliases.includes(name!.toLowerCase());
    if (loose && !isAlias && /\bjoin\b/i.test(text)) this.#warn(takenForColumn(loose));
    await this.#add(table, name!);
    return true;
  }

  /** Asks DuckDB whether another table of the join has the name, and supplies it only if none has. */
  async #supplyBehindJoin(guess: Guess, text: string, parameters: readonly Chunk[]): Promise<void> {
    const { table, name } = guess;
    for (;;) {
      try {
        return void (await this.#database.all(`describe ${withOwnColumn(text, guess)}`, parameters));
      } catch (error) {
        if (!(error instanceof DuckDbError)) throw error;
        if (nameIn(error.message, [NOT_SELECTABLE]) === name) break;
        if (!(await this.supply(error))) return this.#warn(mayStray(name));
      }
    }
    this.#warn(takenForColumn(name));
    await this.#add(table, name);
  }

  async #add(table: string, name: string): Promise<void> {
    const columns = this.#empty.get(table)!;
    if (columns.has(name.toLowerCase())) return;
    columns.add(name.toLowerCase());
    this.#untyped.add({ table, name });
    await this.#database.command(`alter table ${table} add column ${quoteName(name)} "NULL"`);
  }

  /** Takes back a guess if a table that is joined to its own turns out to have the name. */
  async #withdraw(name: string, message: string): Promise<boolean> {
    const isNamed = (column: { name: string }): boolean => column.name.toLowerCase() === name;
    const joined = this.#guesses?.filter((guess) => guess.joinedAs !== undefined && isNamed(guess)) ?? [];
    const { table } = joined.find(({ joinedAs }) => message.includes(`${joinedAs}.${name}`)) ?? joined[0] ?? {};
    if (!table) return false;
    const isWrong = (column: { table: string; name: string }): boolean => column.table === table && isNamed(column);
    this.#guesses = this.#guesses!.filter((guess) => !isWrong(guess));
    for (const column of [...this.#untyped].filter(isWrong)) this.#untyped.delete(column);
    this.#empty.get(table)!.delete(name);
    await this.#database.command(`alter table ${table} drop column ${quoteName(name)}`);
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
