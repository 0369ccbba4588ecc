import type { Reading } from '../../io/formats/parquet/leaf-type.ts';
import type { Chunk } from '../../sql/chunk.ts';
import type { Saving } from '../../sql/saving.ts';
import type { FileIdentity } from '../../sql/sources.ts';
import type { Statement } from '../../sql/statement.ts';
import type { Layout } from '../layout.ts';
import { directPartitioning } from '../partitioning.ts';
import { operator } from './declaration.ts';

/** What stands in a template: a table, by its position among the inputs, or a parameter. */
export type Slot = { readonly input: number } | { readonly parameter: Chunk };

/** What a query is asked for: pairs of a partition and a slice of rows, their number, or the bytes of part files. */
export type QueryOutput =
  | { readonly kind: 'rows'; readonly limit?: number }
  | { readonly kind: 'count' }
  | { readonly kind: 'files'; readonly saving: Saving };

/** How the values of a result are read. */
export type ValueOptions = Pick<Reading['options'], 'decimals' | 'timestamps'>;

/** All that the one task of a query is told. Durable work is keyed by it. */
export interface QuerySplit {
  readonly statement: Statement;
  /** For each query of the statement but the last, the input that it stands in for. */
  readonly inlined: readonly number[];
  readonly tables: readonly { readonly name: string; readonly input: number; readonly partitionCount: number }[];
  /** How many partitions the rows are cut into. */
  readonly partitionCount: number;
  /** The files that it reads, where they are needed and known. Otherwise an id, which no other program will have. */
  readonly files: readonly FileIdentity[] | string;
  readonly duckDbVersion: string | undefined;
}

/**
 * A query is four RDDs, of which the user holds the last: `sqlChunks` for each table, through an `sqlExchange` into one
 * `sqlQuery`, and through another `sqlExchange` into `sqlRows`. All but the last hold chunks of columns.
 */
export const SQL_OPERATORS = {
  sqlChunks: operator<{ tuning: { callSite: string } }>(),

  /** The chunks on the far side of a shuffle: all in one partition, or else where the query has sent them. */
  sqlExchange: operator<{ planning: { isResult: boolean } }>({ mayShuffle: true }, ({ planning }, { inputs }) => {
    const partitionCount = planning.isResult ? (inputs[0]!.layout.splitOf!(0) as QuerySplit).partitionCount : 1;
    return { partitionCount, partitioning: directPartitioning(partitionCount), dependencies: ['shuffle'] };
  }),

  /** Few queries fix the order of all their rows, so none is trusted to give each partition the same rows twice. */
  sqlQuery: operator<
    {
      output: QueryOutput;
      /** Where it was written, and then where each of its inputs was. */
      tuning: { callSites: readonly string[] };
      planning: { fragments: readonly string[]; slots: readonly Slot[]; partitionCount: number | undefined };
    },
    QuerySplit
  >({ mayVary: true, usesMachine: true }, (_, context) => context.composeQuery() as Promise<Layout<QuerySplit>>),

  /** With `isCounted`, it gives the number of rows in each slice in their place. */
  sqlRows: operator<{ options: ValueOptions; isCounted?: boolean; tuning: { callSite: string } }>(),
};
