// DuckDB reports no error for a name that a table lacks if it finds the name elsewhere. In `(select sum(cents) from refunds)`
// it would add up the `cents` of the query around it, and it takes `user` for a function. So for a table without records,
// whose columns are unknown, such names are looked for in the syntax tree.

import { quoteName, quoteText } from './chunk.ts';
import type { Database } from './database.ts';
import { nodesIn, parse, type SyntaxNode } from './syntax.ts';

/** A name that is a column of a table without records, unless a table that is joined to it has the name. */
export interface Guess {
  readonly table: string;
  readonly name: string;
  /** What the query calls the table in that join. Absent if it is not joined. */
  readonly joinedAs: string | undefined;
  /** The join is inside a subquery, where DuckDB would let this name hide another table's rather than report both. */
  readonly isBehindJoin: boolean;
  /** Where the query uses the name. */
  readonly reference: SyntaxNode;
}

export interface Findings {
  readonly guesses: readonly Guess[];
  /** What the query calls the tables without records, and subqueries that pass on their columns, and no other table. */
  readonly emptyAliases: readonly string[];
}

/** A table without records, and the names that subqueries add to its columns. */
interface Origin extends Omit<Guess, 'name' | 'reference'> {
  readonly aliases: readonly string[];
}

/** Functions that are written without parentheses, and whose names a column may well have. */
const BARE_FUNCTIONS = ['user', 'current_user', 'current_role', 'session_user'];
/** DuckDB lists these as macros. */
const AGGREGATE_MACROS = /^(?:wavg|weighted_avg|geomean|geometric_mean|json_group_\w+)$/;

const fold = (name = ''): string => name.toLowerCase();
const isSubquery = ({ type }: SyntaxNode): boolean => type === 'SUBQUERY';
/** The nodes of an expression that belong to its own query. */
const partsOf = (expression: unknown): SyntaxNode[] => [...nodesIn(expression, isSubquery)];
const referencesIn = (expression: unknown): SyntaxNode[] => partsOf(expression).filter((node) => node.column_names);
const firstNameOf = ({ column_names: path }: SyntaxNode): string => path![0]!;
const nameOfTable = ({ alias, table_name: name }: SyntaxNode): string => fold(alias ?? name);
const tablesIn = (from: SyntaxNode): SyntaxNode[] =>
  from.type === 'JOIN' ? [...tablesIn(from.left!), ...tablesIn(from.right!)] : [from];

const selectsIn = (query: SyntaxNode): SyntaxNode[] => query.children?.flatMap(selectsIn) ?? [query];

/** The query with `columns()` in place of one use of a name. DuckDB looks for those only in the tables of their own `from`. */
export function withOwnColumn(text: string, { reference }: Guess): string {
  const { query_location: start, query_location_length: length, column_names: path } = reference;
  const [name, ...fields] = path!;
  const column = [`columns([${quoteText(name!)}])`, ...fields.map(quoteName)].join('.');
  const bytes = Buffer.from(text);
  return `${bytes.toString('utf8', 0, start)} ${column} ${bytes.toString('utf8', start! + length!)}`;
}

/** Gives nothing if DuckDB has no syntax tree for the query. */
export async function findStrayNames(
  database: Database,
  text: string,
  empty: readonly string[],
): Promise<Findings | undefined> {
  const tree = await parse(database, text);
  if (tree.error) return undefined;
  const nodes = [...nodesIn(tree)];
  const selects = nodes.filter(({ from_table: from }) => from);
  const definitions = nodes.flatMap(({ cte_map: ctes }) => ctes?.map ?? []);
  const allTables = selects.flatMap(({ from_table: from }) => tablesIn(from!));
  const tableNames = allTables.map(nameOfTable);
  const nested = new Set(nodes.flatMap(({ subquery }) => (subquery ? [...nodesIn(subquery)] : [])));
  // A subquery on the right of these joins may not use the columns of the left, so DuckDB would refuse it.
  const outerJoins = nodes.filter(({ join_type: type = '' }) => ['RIGHT', 'FULL', 'OUTER'].includes(type));
  const selfContained = new Set(outerJoins.flatMap(({ right }) => [...nodesIn(right)]));

  /** The first empty table that a query reads, itself or by way of `select *`. */
  function originOf(select: SyntaxNode, passed: readonly SyntaxNode[] = []): Origin | undefined {
    const aliases = passed.flatMap(({ select_list: items }) => items!.map(({ alias }) => fold(alias)));
    const tables = tablesIn(select.from_table!);
    for (const table of tables) {
      const name = fold(table.table_name);
      const joinedAs = tables.length > 1 ? nameOfTable(table) : undefined;
      if (empty.includes(name)) return { table: name, aliases, joinedAs, isBehindJoin: false };
      const query = table.subquery?.node ?? definitions.find(({ key }) => fold(key) === name)?.value.query_node;
      for (const inner of query ? selectsIn(query) : []) {
        if (!inner.select_list?.some(({ type }) => type === 'STAR') || passed.includes(inner)) continue;
        const origin = originOf(inner, [...passed, inner]);
        if (origin) return { ...origin, joinedAs, isBehindJoin: origin.isBehindJoin || origin.joinedAs !== undefined };
      }
    }
    return undefined;
  }

  let aggregates: Set<string> | undefined;
  async function isAggregate(name: string): Promise<boolean> {
    const listing = "select function_name from duckdb_functions() where function_type = 'aggregate'";
    aggregates ??= new Set((await database.all<SyntaxNode>(listing)).map((row) => row.function_name!));
    return aggregates.has(name) || AGGREGATE_MACROS.test(name);
  }

  /** The names in an expression that could stray. An aggregate belongs to the query around its own if all its columns do. */
  async function namesIn(expression: unknown, select: SyntaxNode): Promise<SyntaxNode[]> {
    const own = tablesIn(select.from_table!).map(nameOfTable);
    const isQualified = (reference: SyntaxNode, by: readonly string[]): boolean =>
      reference.column_names!.length > 1 && by.includes(fold(firstNameOf(reference)));
    const isOwn = selfContained.has(select) && own.length === 1;
    const found = referencesIn(expression).filter((each) => isOwn || BARE_FUNCTIONS.includes(fold(firstNameOf(each))));
    for (const call of nested.has(select) ? partsOf(expression).filter((node) => node.class === 'FUNCTION') : []) {
      const references = referencesIn(call);
      if (references.length === 0 || references.some((each) => isQualified(each, own))) continue;
      if (await isAggregate(fold(call.function_name))) found.push(...references);
    }
    return found.filter((each) => !isQualified(each, tableNames));
  }

  const guesses: Guess[] = [];
  for (const select of selects) {
    const origin = originOf(select);
    if (!origin) continue;
    const { aliases, ...place } = origin;
    const items = [...select.select_list!, select.where_clause, ...(select.group_expressions ?? []), select.having];
    for (const item of items) {
      const defined = [...aliases, ...items.filter((other) => other !== item).map((other) => fold(other?.alias))];
      for (const reference of await namesIn(item, select)) {
        const name = firstNameOf(reference);
        if (!defined.includes(fold(name))) guesses.push({ ...place, name, reference });
      }
    }
  }
  const otherNames = allTables.filter((table) => !originOf({ from_table: table })).map(nameOfTable);
  return { guesses, emptyAliases: tableNames.filter((name) => !otherNames.includes(name)) };
}
