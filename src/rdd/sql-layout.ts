import { reachableFrom } from '../plan/index.ts';
import type { InputPartition, Layout } from '../plan/layout.ts';
import type { QuerySplit, Slot } from '../plan/operators/sql.ts';
import { getOrInsert } from '../scheduler/get-or-insert.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import { loadDuckDb } from '../sql/bindings.ts';
import type { Chunk } from '../sql/chunk.ts';
import type { NamedQuery } from '../sql/statement.ts';
import type { Dataset } from './dataset.ts';
import { defaultPartitions } from './sources.ts';
import { planningOf, takesIn } from './sql-statements.ts';

/**
 * Makes one statement of a query and the queries that it reads. One whose rows are kept, or are used by the same action
 * in another way, is read as a table instead, so that both uses see one run of it.
 */
function compose(
  node: RddState,
  used: ReadonlySet<RddState>,
): Omit<QuerySplit, 'partitionCount' | 'files' | 'duckDbVersion'> {
  const queries: Omit<NamedQuery, 'isShared'>[] = [];
  const shared = new Set<string | undefined>();
  const parameters: Chunk[] = [];
  const marks = new Map<Slot, string>();
  const inlined: number[] = [];
  const tables: QuerySplit['tables'][number][] = [];
  const names = new Map<RddState, string>();

  function define(source: RddState): string {
    const input = node.inputs.indexOf(source);
    if (!takesIn(node, source, used)) {
      const name = `stagelet_table_${tables.length + 1}`;
      tables.push({ name, input, partitionCount: source.layout.partitionCount });
      return name;
    }
    const name = add(source.inputs[0]!);
    inlined.push(input);
    return name;
  }

  function add(query: RddState): string {
    const { fragments, slots } = planningOf(query);
    const filled = slots.map((slot) => {
      if ('parameter' in slot) return getOrInsert(marks, slot, () => `$${parameters.push(slot.parameter)}`);
      const source = query.inputs[slot.input]!;
      shared.add(names.get(source));
      return getOrInsert(names, source, () => define(source));
    });
    // A space keeps a value apart from a word or a number that touches it.
    const text = fragments.reduce((before, after, at) =>
      [before, filled[at - 1], after].join(/[\w$]$/.test(before) || /^[\w$]/.test(after) ? ' ' : ''),
    );
    const name = `stagelet_query_${queries.length + 1}`;
    queries.push({ name, text });
    return name;
  }

  add(node);
  const marked = queries.map((query) => ({ ...query, isShared: shared.has(query.name) }));
  return { statement: { queries: marked, parameters, folder: process.cwd() }, inlined, tables };
}

/** Lays out the RDD that runs a query, for the sake of `root`. */
export async function layOutQuery({ scheduler, node }: Dataset, root: RddState): Promise<Layout<QuerySplit>> {
  const waiting = reachableFrom(root, ({ isLaidOut, inputs }) => (isLaidOut ? [] : inputs));
  const composed = compose(node, new Set(waiting));
  const isDurable = waiting.some(({ plan }) => plan.operator.kind === 'durable');
  const { statement } = composed;
  const duckDbVersion = isDurable ? loadDuckDb().library_version() : undefined;
  const files = isDurable ? await (await import('../sql/index.ts')).filesReadBy(statement) : undefined;
  const split: QuerySplit = {
    ...composed,
    statement: files?.length === 0 ? { ...statement, folder: undefined } : statement,
    partitionCount: planningOf(node).partitionCount ?? defaultPartitions(scheduler),
    duckDbVersion,
    files: files ?? scheduler.ports.chance.id(),
  };
  return queryLayout(split, node.inputs.length);
}

function queryLayout(split: QuerySplit, inputCount: number): Layout<QuerySplit> {
  const reads = split.tables.flatMap(({ input, partitionCount }) =>
    Array.from({ length: partitionCount }, (_, at): InputPartition => [input, at]),
  );
  const dependencies = Array.from({ length: inputCount }, (_, at) =>
    split.tables.some(({ input }) => input === at) ? 'narrow' : 'unused',
  );
  return { partitionCount: 1, dependencies, readsOf: () => reads, splitOf: () => split };
}
