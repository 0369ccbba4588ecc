// Which of an action's queries run as statements of their own, and which are taken into those of the queries that read them.

import { reachableFrom } from '../plan/index.ts';
import type { Operator } from '../plan/operators/index.ts';
import { getOrInsert } from '../scheduler/get-or-insert.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import { mayPivot } from '../sql/statement.ts';
import { isKept, rowsOf, sharedRows } from './sql.ts';

export const planningOf = ({ plan }: RddState): Operator<'sqlQuery'>['planning'] =>
  (plan.operator as Operator<'sqlQuery'>).planning;

/** Signs that two runs of a query may give different rows: a call of anything but a file reader, a clock, or a choice of rows. */
const MAY_VARY =
  /(?<!\b(?:read_\w+|using|in)\s*)\(|\b(?:limit|fetch|offset|sample|tablesample|asof|positional|current_|localtime)/i;

/** Whether a statement takes in the query behind one of its inputs, rather than reading that input as a table. */
export function takesIn(statement: RddState, source: RddState, used: ReadonlySet<RddState>): boolean {
  const rows = rowsOf.get(source);
  if (!rows || isKept(rows) || used.has(rows)) return false;
  const query = source.inputs[0]!;
  return (
    query.inputs.every((each) => statement.inputs.includes(each)) &&
    ![statement, query].some((each) => planningOf(each).fragments.some(mayPivot))
  );
}

/** The results of other queries that a query names. */
const resultsIn = (query: RddState): RddState[] =>
  planningOf(query)
    .slots.flatMap((slot) => ('input' in slot ? [query.inputs[slot.input]!] : []))
    .filter((source) => rowsOf.has(source));

/** The results that some action reads, or has read. Any other has only been taken into statements, and has never run. */
const everRead = new WeakSet<RddState>();

/**
 * The RDDs that an action is about to lay out. They include each query that has never run, since what it should take in
 * may have changed: a query that it reads may since have been cached, read or shared.
 */
function waitingFor(root: RddState): Set<RddState> {
  const waiting = reachableFrom(root, (node) => {
    if (node.isLaidOut && rowsOf.has(node) && !everRead.has(node))
      for (const each of [node, node.inputs[0]!]) each.discardLayout();
    return node.isLaidOut ? [] : node.inputs;
  });
  return new Set(waiting);
}

/** Keeps the rows of each query that may vary and that two statements read, as each would otherwise run it anew. */
export function chooseStatements(root: RddState): void {
  const used = waitingFor(root);
  const statements = new Set([...used].filter(({ plan }) => plan.operator.kind === 'sqlQuery'));
  for (const node of used) if (rowsOf.has(node)) statements.delete(node.inputs[0]!);
  function read(result: RddState): void {
    everRead.add(result);
    if (used.has(result.inputs[0]!)) statements.add(result.inputs[0]!);
  }
  for (const { plan, inputs } of used) if (plan.operator.kind === 'sqlRows' && rowsOf.has(inputs[0]!)) read(inputs[0]!);

  const readers = new Map<RddState, RddState>();
  for (const statement of statements) {
    const results = new Set(resultsIn(statement));
    for (const result of results) {
      const query = result.inputs[0]!;
      const isShared = getOrInsert(readers, result, () => statement) !== statement;
      if (isShared && planningOf(query).fragments.some((text) => MAY_VARY.test(text)))
        sharedRows.add(rowsOf.get(result)!);
      if (takesIn(statement, result, used)) for (const inner of resultsIn(query)) results.add(inner);
      else read(result);
    }
  }
}
