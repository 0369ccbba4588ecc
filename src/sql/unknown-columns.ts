// A table takes its columns from its records. With no records it has none, and a column of nulls has no type. A query should
// not fail because a filter happened to leave nothing, so what DuckDB then finds missing is supplied.

import { NULL_TYPE, quoteName, type SqlType } from './chunk.ts';
import { type Database, DuckDbError } from './database.ts';
import { type Statement, textOf } from './statement.ts';
import { type StrayName, StrayNames } from './stray-names.ts';
import { parse } from './syntax.ts';

/** The column of a table whose records have no keys, as a table needs one. Results leave it out. */
export const PLACEHOLDER = 'stagelet_no_column';

/** Each finds a name that DuckDB misses in a table that the query has singled out. */
const MISSING_IN_TABLE = [
  /^Binder Error: .* does not have a column named "(.+)"/,
  /^Binder Error: Column "(.+?)" (?:does not exist|was selected but|in \w+ list not found)/,
  /^Binder Error: Column "+(.+?)"+ referenced in UNPIVOT/,
];
const HIDDEN_FUNCTION = /^Catalog Error: Scalar Function with name stagelet_missing_column_(\w+)/;
/** Each finds a name that DuckDB misses in all the tables. What it takes for a table may be a struct. */
const MISSING_ANYWHERE = [
  /^Binder Error: Referenced (?:column|table) "?(.+?)"? (?:was )?not found/,
  /^Binder Error: Column "(.+?)" referenced that exists/,
  HIDDEN_FUNCTION,
];
/** Errors about a column without a type, and the type that mends each. Functions of times have too many forms for a null. */
const NEEDED_TYPES: readonly (readonly [RegExp, string])[] = [
  [/^Binder Error: Could not choose a best candidate function.*"NULL"/, 'timestamp'],
  [/^Binder Error: UNNEST requires a single list/, '"NULL"[]'],
];

/**
 * DuckDB takes these names for functions where no table has them. They are made to fail instead, by a call to a macro that
 * is then dropped.
 */
const HIDE_BARE_FUNCTIONS = ['user', 'current_user', 'current_role', 'session_user']
  .map((name) => {
    const missing = `stagelet_missing_column_${name}`;
    return `create macro ${missing}() as 1; create macro "${name}"() as ${missing}(); drop macro ${missing}`;
  })
  .join(';');
/** A query in parentheses that is neither the table of a pivot nor named by `with`, so that it may see an outer one's columns. */
const SUBQUERY = /(?<!\b(?:pivot|pivot_wider|as|materialized)\s*)\((?:\s|--.*\n|\/\*[^]*?\*\/)*(?:select|from|with)\b/i;
/** A text that has both a `union` or the like by position, and a select of all columns. */
const UNION_OF_ALL =
  /^(?=[^]*\b(?:union|except|intersect)\b(?!\s+(?:all\s+)?by\s+name))[^]*(?:(?:select|distinct|[,.])\s*\*|(?:\(|all|union|except|intersect)\s*from\b)/i;

const takenForColumn = (name: string): string =>
  `takes '${name}' for a column of an RDD that has no records, since no other table has it. Check the spelling, or qualify it with an alias.`;
const inDoubt = (name: string): string =>
  `a subquery reads an RDD that has no records, and so no known columns. '${name}' could be one of them, or belong to ` +
  `another table. Qualify it with its table's alias, as in t.${name}.`;
const BY_POSITION =
  'it matches columns by position, and one of its RDDs has no records, and so no known columns. Name them, or use UNION ALL BY NAME.';
const UNCHECKED =
  'it has a subquery and a pivot without IN, and reads an RDD that has no records, and so no known columns. One of them ' +
  "could be taken for an outer query's. List the pivot's values with IN, or put the pivot in a query of its own.";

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
  readonly #statement: Statement;
  readonly #warn: (doubt: string) => void;
  /** The tables without records, and the columns that each has been given. */
  readonly #empty = new Map<string, Set<string>>();
  readonly #untyped = new Set<{ readonly table: string; readonly name: string }>();
  /** Absent until `settle` has begun, or if DuckDB has no syntax tree for the query. */
  #strays: StrayNames | undefined;
  #progress: 'new' | 'settling' | 'settled' = 'new';

  /** `warn` hears of a name that may be misspelt, in words that follow "The query". */
  constructor(database: Database, statement: Statement, warn: (doubt: string) => void) {
    this.#database = database;
    this.#statement = statement;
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

  /**
   * Supplies the columns that DuckDB would not miss, since it would take their names for something else, or refuses the
   * query if its answer depends on whose they are. It throws DuckDB's errors, and is to be called again after `supply`.
   */
  async settle(): Promise<void> {
    if (!this.hasEmptyTable || this.#progress === 'settled') return;
    const { parameters, queries } = this.#statement;
    const text = textOf(this.#statement);
    if (this.#progress === 'new') {
      this.#progress = 'settling';
      await this.#database.command(HIDE_BARE_FUNCTIONS);
      const tree = await parse(this.#database, text);
      if (!tree.error) this.#strays = new StrayNames(this.#database, tree, parameters, [...this.#empty.keys()]);
    }
    // Once DuckDB accepts the query, a name that is still stray is one that it has found outside its subquery.
    await this.#database.all(
      textOf(this.#statement, (result) => `select 1 from ${result} limit 0`),
      parameters,
    );
    const own = queries.at(-1)!.text;
    if (this.#strays?.dependsOnColumnOrder ?? UNION_OF_ALL.test(own)) throw new DuckDbError(BY_POSITION, text);
    if (!this.#strays && SUBQUERY.test(own)) throw new DuckDbError(UNCHECKED, text);
    const strays = await this.#findStrays();
    if (await this.#addAll(strays, 'own')) return this.settle();
    const doubtful = strays.find(({ kind }) => kind === 'doubtful');
    if (doubtful) throw new DuckDbError(inDoubt(doubtful.name), text);
    this.#progress = 'settled';
  }

  /** Says whether it has changed a table in a way that may mend the error. */
  async supply({ message, text }: DuckDbError): Promise<boolean> {
    const type = NEEDED_TYPES.find(([pattern]) => pattern.test(message))?.[1];
    if (type) return this.#giveType(message, type);
    const loose = nameIn(message, MISSING_ANYWHERE);
    const name = loose ?? nameIn(message, MISSING_IN_TABLE);
    const [table] = (name && [...this.#empty].find(([, has]) => !has.has(name.toLowerCase()))) || [];
    if (!table && HIDDEN_FUNCTION.test(message)) {
      // Every table without records has the name by now, so the query means the function.
      await this.#database.command(`drop macro "${name}"`);
      return true;
    }
    if (!table) {
      // DuckDB may object to what it has taken a stray name for.
      const strays = message.startsWith('Binder Error') ? await this.#findStrays() : [];
      return (await this.#addAll(strays, 'own')) || this.#addAll(strays, 'harmless');
    }
    // For `r.id` in a correlated subquery DuckDB misses `r`, not `id`. A null column `r` then has every field.
    const isAlias = message.includes('Referenced table') && this.#strays?.isEmptyAlias(name!);
    if (loose && !isAlias && /\bjoin\b/i.test(text)) this.#warn(takenForColumn(loose));
    await this.#add(table, name!);
    return true;
  }

  async #findStrays(): Promise<StrayName[]> {
    const strays = (await this.#strays?.find()) ?? [];
    return strays.filter(({ table, name }) => !this.#empty.get(table)!.has(name.toLowerCase()));
  }

  /** Says whether there were any of that kind. */
  async #addAll(strays: readonly StrayName[], kind: StrayName['kind']): Promise<boolean> {
    const chosen = strays.filter((stray) => stray.kind === kind);
    for (const { table, name } of chosen) await this.#add(table, name);
    return chosen.length > 0;
  }

  async #add(table: string, name: string): Promise<void> {
    const columns = this.#empty.get(table)!;
    if (columns.has(name.toLowerCase())) return;
    columns.add(name.toLowerCase());
    this.#untyped.add({ table, name });
    await this.#database.command(`alter table ${table} add column ${quoteName(name)} "NULL"`);
  }

  async #giveType(message: string, type: string): Promise<boolean> {
    const [nearest] = [...this.#untyped]
      .filter(({ name }) => distanceIn(message, name) < Infinity)
      .sort((a, b) => distanceIn(message, a.name) - distanceIn(message, b.name));
    if (!nearest) return false;
    this.#untyped.delete(nearest);
    await this.#database.command(
      `alter table ${nearest.table} alter ${quoteName(nearest.name)} type ${type} using null`,
    );
    return true;
  }
}
