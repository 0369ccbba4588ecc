// DuckDB reports no error for a name that a table lacks if an outer query has it. In `(select sum(cents) from refunds)` it
// would add up the `cents` of the query around it. So for a table without records, whose columns are unknown, such names
// are looked for in the syntax tree.

import type { Chunk } from './chunk.ts';
import type { Database } from './database.ts';
import { columnsOf, type Definition, nodesIn, type SyntaxNode } from './syntax.ts';

/** A name in a subquery that none of its tables is known to have, though one without records may. */
export interface StrayName {
  readonly name: string;
  readonly table: string;
  /** It is surely that table's, or the answer is the same whoever's it is, or the answer depends on that. */
  readonly kind: 'own' | 'harmless' | 'doubtful';
}

/** The first table without records whose columns a `from` clause has, and whether that leaves the clause without rows. */
type Origin = { readonly table: string; readonly isRowless: boolean } | undefined;

/** DuckDB lists these as macros. */
const AGGREGATE_MACROS = /^(?:wavg|weighted_avg|geomean|geometric_mean|json_group_\w+)$/;
const CLOCK_WORDS = /^(?:current_(?:date|time|timestamp)|localtime(?:stamp)?)$/;

const fold = (name = ''): string => name.toLowerCase();
const isSelect = (node: SyntaxNode): boolean => node.from_table !== undefined;
/** The nodes of an expression or a select, down to the selects inside it. */
const partsOf = (node: object): SyntaxNode[] => [...nodesIn(Object.values(node), isSelect)];
const isReference = (node: SyntaxNode): boolean => node.column_names !== undefined;
const nameOf = ({ column_names: path }: SyntaxNode): string => fold(path![0]);
const nameOfTable = ({ alias, table_name: name }: SyntaxNode): string => fold(alias ?? name);
const tablesIn = (from: SyntaxNode): SyntaxNode[] =>
  from.type === 'JOIN' ? [...tablesIn(from.left!), ...tablesIn(from.right!)] : [from];
/** A query itself, or the sides of its `union` or the like. */
const selectsIn = (query: SyntaxNode): SyntaxNode[] =>
  isSelect(query) ? [query] : (query.children ?? [query.left ?? [], query.right ?? []].flat()).flatMap(selectsIn);

/** Each select of a tree, with the `with` queries that it can read. */
function* scopesIn(tree: unknown, outer: readonly Definition[] = []): Generator<[SyntaxNode, readonly Definition[]]> {
  if (typeof tree !== 'object' || tree === null) return;
  const { cte_map: ctes, ...rest }: SyntaxNode = tree;
  let scope = outer;
  for (const definition of ctes?.map ?? []) {
    yield* scopesIn(definition.value, scope);
    scope = [...scope.filter(({ key }) => fold(key) !== fold(definition.key)), definition];
  }
  if (isSelect(tree)) yield [tree, scope];
  for (const part of Object.values(rest)) yield* scopesIn(part, scope);
}

export class StrayNames {
  readonly #database: Database;
  readonly #parameters: readonly Chunk[];
  readonly #empty: readonly string[];
  readonly #scopes: ReadonlyMap<SyntaxNode, readonly Definition[]>;
  /** The selects that can see an outer query's columns: those in an expression, or on the right of a join. */
  readonly #nested: readonly SyntaxNode[];
  readonly #tableNames: readonly string[];
  /** The sides of each `union` or the like that matches columns by position. */
  readonly #unions: readonly SyntaxNode[][];
  #aggregates: Set<string> | undefined;

  constructor(database: Database, tree: SyntaxNode, parameters: readonly Chunk[], empty: readonly string[]) {
    this.#database = database;
    this.#parameters = parameters;
    this.#empty = empty;
    this.#scopes = new Map(scopesIn(tree));
    const inner = [...nodesIn(tree)].map((node) => (node.class === 'SUBQUERY' ? node : node.join_type && node.right));
    this.#nested = [...new Set(nodesIn(inner))].filter(isSelect);
    this.#tableNames = [...this.#scopes.keys()].flatMap((select) => tablesIn(select.from_table!).map(nameOfTable));
    this.#unions = [...nodesIn(tree)].filter(({ setop_type: type }) => type && type !== 'UNION_BY_NAME').map(selectsIn);
  }

  /** Whether a `union` would name or place other rows' values by the columns of a table without records, whose order is unknown. */
  get dependsOnColumnOrder(): boolean {
    return this.#unions.some((sides) => {
      const origins = sides.map((side) => this.#passedOnBy(side));
      if (origins.every((origin) => origin?.isRowless)) return false;
      return origins.some((origin, at) => origin && (at === 0 || !origin.isRowless));
    });
  }

  /** Whether the query gives this name only to tables that have the columns of one without records. */
  isEmptyAlias(name: string): boolean {
    const origins = [...this.#scopes.keys()].flatMap((select) =>
      tablesIn(select.from_table!)
        .filter((table) => nameOfTable(table) === fold(name))
        .map((table) => this.#originOf(select, table)),
    );
    return origins.length > 0 && origins.every(Boolean);
  }

  /** Those that there are with the columns that the tables have now. */
  async find(): Promise<StrayName[]> {
    const strays: StrayName[] = [];
    for (const select of this.#nested) {
      const origin = this.#originOf(select);
      if (!origin) continue;
      const { free, isExact } = await this.#freeIn(select);
      const kinds = new Map<SyntaxNode, StrayName['kind']>();
      // An aggregate of nothing but an outer query's columns would be that query's, which nobody means.
      for (const call of partsOf(select).filter((node) => node.class === 'FUNCTION')) {
        const references = partsOf(call).filter(isReference);
        const isOuter = (each: SyntaxNode): boolean => free.includes(each) || this.#isQualified(each, select);
        if (references.length === 0 || !references.every(isOuter)) continue;
        if (!(await this.#isAggregate(fold(call.function_name)))) continue;
        const isSure = isExact && (origin.isRowless || new Set(references.map(nameOf)).size === 1);
        for (const reference of references) kinds.set(reference, isSure ? 'own' : 'doubtful');
      }
      for (const reference of free) {
        const kind = kinds.get(reference) ?? (origin.isRowless ? 'harmless' : 'doubtful');
        strays.push({ name: reference.column_names![0]!, table: origin.table, kind });
      }
    }
    return strays;
  }

  /** Whether a name begins with that of a table, other than those of `select`. */
  #isQualified(reference: SyntaxNode, select?: SyntaxNode): boolean {
    const own = select ? tablesIn(select.from_table!).map(nameOfTable) : [];
    const name = nameOf(reference);
    return reference.column_names!.length > 1 && this.#tableNames.includes(name) && !own.includes(name);
  }

  /** The unqualified names that a select takes from outside. They are not exact if its tables' columns cannot be told. */
  async #freeIn(select: SyntaxNode): Promise<{ free: SyntaxNode[]; isExact: boolean }> {
    const parts = partsOf(select);
    const references = parts.filter((node) => isReference(node) && !this.#isQualified(node));
    for (const inner of parts.filter(isSelect)) references.push(...(await this.#freeIn(inner)).free);
    if (references.length === 0) return { free: [], isExact: true };
    const columns = await columnsOf(this.#database, select.from_table!, this.#scopes.get(select)!, this.#parameters);
    const lambdaParameters = [...nodesIn(parts.map(({ lhs }) => lhs))].filter(isReference).map(nameOf);
    const known = new Set([...(columns ?? []).map(fold), ...lambdaParameters]);
    const isAlias = (reference: SyntaxNode): boolean =>
      select.select_list!.some(
        (item) => fold(item.alias) === nameOf(reference) && ![...nodesIn(item)].includes(reference),
      );
    const free = references.filter(
      (each) => !known.has(nameOf(each)) && !CLOCK_WORDS.test(nameOf(each)) && !isAlias(each),
    );
    return { free, isExact: columns !== undefined };
  }

  #originOf(select: SyntaxNode, from = select.from_table!): Origin {
    if (from.source) return this.#originOf(select, from.source);
    if (from.type === 'JOIN') {
      const [left, right] = [from.left, from.right].map((side) => this.#originOf(select, side));
      const type = from.ref_type === 'POSITIONAL' ? 'FULL' : from.join_type!;
      const isRowless =
        (left?.isRowless === true && (right?.isRowless === true || !/RIGHT|FULL|OUTER/.test(type))) ||
        (right?.isRowless === true && !/LEFT|FULL|OUTER|ANTI/.test(type));
      const origin = left ?? right;
      return origin && { ...origin, isRowless };
    }
    const name = fold(from.table_name);
    if (this.#empty.includes(name)) return { table: name, isRowless: true };
    const query =
      from.subquery?.node ?? this.#scopes.get(select)!.find(({ key }) => fold(key) === name)?.value.query_node;
    const origins = (query ? selectsIn(query) : []).map((inner) => this.#passedOnBy(inner));
    const origin = origins.find(Boolean);
    return origin && { ...origin, isRowless: origins.every((each) => each?.isRowless) };
  }

  #passedOnBy(select: SyntaxNode): Origin {
    const tables = tablesIn(select.from_table!);
    const stars = select.select_list!.filter(({ type }) => type === 'STAR');
    // `t.*` passes on only that table's columns.
    const passes = ({ relation_name: name }: SyntaxNode): boolean =>
      !name || tables.some((table) => nameOfTable(table) === fold(name) && this.#originOf(select, table));
    return stars.some(passes) ? this.#originOf(select) : undefined;
  }

  async #isAggregate(name: string): Promise<boolean> {
    const listing = "select function_name from duckdb_functions() where function_type = 'aggregate'";
    this.#aggregates ??= new Set((await this.#database.all<SyntaxNode>(listing)).map((row) => row.function_name!));
    return this.#aggregates.has(name) || AGGREGATE_MACROS.test(name);
  }
}
