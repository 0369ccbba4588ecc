import type { Chunk } from './chunk.ts';
import { type Database, DuckDbError } from './database.ts';
import { encode } from './encode.ts';

/** A node of DuckDB's syntax tree, with the parts that stagelet looks at. */
export interface SyntaxNode {
  readonly type?: string;
  readonly class?: string;
  readonly error?: boolean;
  readonly alias?: string;
  readonly function?: SyntaxNode;
  readonly function_name?: string;
  readonly arguments?: readonly { readonly name?: string; readonly expression: SyntaxNode }[];
  readonly column_names?: readonly string[];
  readonly qualified_name?: { readonly path: readonly string[] };
  readonly identifier?: string;
  readonly literal?: { readonly kind: string; readonly text: string };
  readonly cte_map?: { readonly map?: readonly Definition[] };
  readonly select_list?: readonly SyntaxNode[];
  readonly from_table?: SyntaxNode;
  /** The parameters of a lambda. */
  readonly lhs?: SyntaxNode;
  /** The table of a pivot. */
  readonly source?: SyntaxNode;
  readonly subquery?: { readonly node: SyntaxNode };
  readonly table_name?: string;
  readonly join_type?: string;
  readonly ref_type?: string;
  /** The table of a `t.*`. */
  readonly relation_name?: string;
  readonly setop_type?: string;
  /** The sides of a `union` or its like. */
  readonly children?: readonly SyntaxNode[];
  readonly left?: SyntaxNode;
  readonly right?: SyntaxNode;
}

/** A query that `with` names. */
export interface Definition {
  readonly key: string;
  readonly value: { readonly query_node?: SyntaxNode };
}

/** The tree of a query. It has `error` set if DuckDB can give none, as for a pivot without `in`. */
export async function parse(database: Database, text: string): Promise<SyntaxNode> {
  const serialize = 'select json_serialize_sql($1, skip_null := true, skip_empty := true)::varchar as tree';
  const [parsed] = await database.all<{ tree: string }>(serialize, [encode([text])]);
  return JSON.parse(parsed!.tree) as SyntaxNode;
}

const TRUE = { class: 'CONSTANT', type: 'VALUE_CONSTANT', literal: { kind: 'BOOLEAN', text: 'true' } };

/** Leaves out the filters, which add no column and may need those of an outer query, and positions, which lose digits in JSON. */
function unfiltered(this: SyntaxNode, key: string, value: unknown): unknown {
  if (key === 'condition' && this.ref_type === 'REGULAR') return TRUE;
  return /^(?:where_clause|having|query_location.*)$/.test(key) ? undefined : value;
}

/** The names of the columns of a `from` clause, unless DuckDB refuses it outside its query. */
export async function columnsOf(
  database: Database,
  from: SyntaxNode,
  scope: readonly Definition[],
  parameters: readonly Chunk[],
): Promise<string[] | undefined> {
  const star = { class: 'STAR', type: 'STAR', columns: false };
  const node = {
    type: 'SELECT_NODE',
    cte_map: { map: scope },
    select_list: [star],
    from_table: from,
    aggregate_handling: 'STANDARD_HANDLING',
  };
  const tree = JSON.stringify({ error: false, statements: [{ node }] }, unfiltered);
  try {
    const [query] = await database.all<{ text: string }>('select json_deserialize_sql($1) as text', [encode([tree])]);
    const columns = await database.all<{ column_name: string }>(`describe ${query!.text}`, parameters);
    return columns.map((column) => column.column_name);
  } catch (error) {
    if (error instanceof DuckDbError) return undefined;
    throw error;
  }
}

/** Every node of a tree, parents first, without what lies below those that `isLeaf` picks. */
export function* nodesIn(tree: unknown, isLeaf?: (node: SyntaxNode) => boolean): Generator<SyntaxNode> {
  if (typeof tree !== 'object' || tree === null) return;
  yield tree;
  if (!isLeaf?.(tree)) for (const part of Object.values(tree)) yield* nodesIn(part, isLeaf);
}
