import type { Database } from './database.ts';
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
  /** Where it stands in the text, in bytes of UTF-8. */
  readonly query_location?: number;
  readonly query_location_length?: number;
  readonly column_names?: readonly string[];
  readonly qualified_name?: { readonly path: readonly string[] };
  readonly identifier?: string;
  readonly literal?: { readonly kind: string; readonly text: string };
  readonly cte_map?: {
    readonly map?: readonly { readonly key: string; readonly value: { readonly query_node?: SyntaxNode } }[];
  };
  readonly select_list?: readonly SyntaxNode[];
  readonly from_table?: SyntaxNode;
  readonly where_clause?: SyntaxNode;
  readonly group_expressions?: readonly SyntaxNode[];
  readonly having?: SyntaxNode;
  readonly subquery?: { readonly node: SyntaxNode };
  readonly table_name?: string;
  readonly join_type?: string;
  /** The sides of a `union` or its like. */
  readonly children?: readonly SyntaxNode[];
  readonly left?: SyntaxNode;
  readonly right?: SyntaxNode;
}

/** The tree of a query. It has `error` set if DuckDB can give none, as for a pivot without `in`. */
export async function parse(database: Database, text: string): Promise<SyntaxNode> {
  const serialize = 'select json_serialize_sql($1, skip_null := true, skip_empty := true)::varchar as tree';
  const [parsed] = await database.all<{ tree: string }>(serialize, [encode([text])]);
  return JSON.parse(parsed!.tree) as SyntaxNode;
}

/** Every node of a tree, parents first, without what lies below those that `isLeaf` picks. */
export function* nodesIn(tree: unknown, isLeaf?: (node: SyntaxNode) => boolean): Generator<SyntaxNode> {
  if (typeof tree !== 'object' || tree === null) return;
  yield tree;
  if (!isLeaf?.(tree)) for (const part of Object.values(tree)) yield* nodesIn(part, isLeaf);
}
