// Finds the files that a statement reads by itself, from DuckDB's syntax tree, so that durable work can be keyed by them.

import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Chunk } from './chunk.ts';
import { Database, DuckDbError } from './database.ts';
import { Decoder } from './decode.ts';
import { encode } from './encode.ts';
import { type Statement, textOf } from './statement.ts';
import { nodesIn, parse, type SyntaxNode } from './syntax.ts';

export interface FileIdentity {
  readonly path: string;
  readonly size: number;
  readonly modifiedMs: number;
}

/** Table functions that read the files named by their first argument, and nothing else. */
const FILE_READERS = /^(?:read_(?:parquet|csv|(?:nd)?json(?:_objects)?|text|blob)(?:_auto)?|parquet_scan|glob)$/i;
const FILE_NAME = /\.(?:[ct]sv|parquet|(?:nd)?json|jsonl)(?:\.gz|\.zst)?$/i;
/** Table functions that read nothing. */
const GENERATORS = /^(?:range|generate_series|unnest|repeat|repeat_row|json_each|json_tree)$/i;
/** Whatever tells the time, or something else about the run. Some are written without parentheses. */
const CLOCKS = /^(?:now|today|ago|age|(?:get_)?current_\w+|localtime(?:stamp)?|transaction_timestamp|getenv)$/i;
const CLOCK_WORDS = /^(?:current_(?:date|time|timestamp)|localtime(?:stamp)?)$/i;

const RESOURCES = { threads: 1, memoryBytes: 256 << 20, spillFolder: '' };

class Doubt extends Error {}

/** The strings that an argument stands for, if it is a string, a parameter or a list of them. */
function stringsOf(node: SyntaxNode | undefined, parameters: readonly Chunk[]): string[] {
  if (node?.literal?.kind === 'STRING') return [node.literal.text];
  if (node?.function_name === 'list_value')
    return (node.arguments ?? []).flatMap(({ expression }) => stringsOf(expression, parameters));
  const parameter = node?.class === 'PARAMETER' && parameters[Number(node.identifier) - 1];
  const values = parameter ? new Decoder().values(parameter).flat() : [undefined];
  if (values.every((value) => typeof value === 'string')) return values;
  throw new Doubt();
}

function* patternsIn(node: SyntaxNode, parameters: readonly Chunk[]): Generator<string> {
  if (node.error || (node.type === 'SHOW_REF' && !('query' in node))) throw new Doubt();
  if (CLOCKS.test(node.function_name ?? '') || CLOCK_WORDS.test(node.column_names?.at(-1) ?? '')) throw new Doubt();
  if (node.type === 'TABLE_FUNCTION') {
    const { function_name: name = '', arguments: [first] = [] } = node.function!;
    if (FILE_READERS.test(name) && !first?.name) yield* stringsOf(first?.expression, parameters);
    else if (!GENERATORS.test(name)) throw new Doubt();
  }
  // DuckDB takes the name of a table that it does not have for that of a file, if it has an extension.
  const name = node.type === 'BASE_TABLE' ? node.qualified_name!.path.join('.') : '';
  if (FILE_NAME.test(name)) yield name;
  else if (/[./\\]/.test(name)) throw new Doubt();
}

function identityOf(path: string): FileIdentity {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new Doubt();
  return { path, size: stats.size, modifiedMs: stats.mtimeMs };
}

/** The files as they are now, or undefined if the result may depend on anything else, or there is any doubt. */
export async function filesReadBy(statement: Statement): Promise<FileIdentity[] | undefined> {
  const database = await Database.open(RESOURCES, statement.folder);
  try {
    const nodes = [...nodesIn(await parse(database, textOf(statement)))];
    const files: FileIdentity[] = [];
    for (const pattern of nodes.flatMap((node) => [...patternsIn(node, statement.parameters)])) {
      const matching = (glob: string): Promise<{ file: string }[]> => database.all('from glob($1)', [encode([glob])]);
      // A folder stands for the files in it.
      const found = [...(await matching(pattern)), ...(await matching(`${pattern}/**`).catch(() => []))];
      if (found.length === 0) return undefined;
      for (const { file } of found) files.push(identityOf(resolve(statement.folder ?? '', file)));
    }
    return files;
  } catch (error) {
    // If the query is wrong, running it will say so.
    if (error instanceof Doubt || error instanceof DuckDbError) return undefined;
    throw error;
  } finally {
    database.close();
  }
}
