// Builds the plan of `sc.sql`. `plan/operators/sql.ts` says what its RDDs are.

import { checkOptions, oneOf } from '../check/index.ts';
import type { Operator } from '../plan/operators/index.ts';
import type { QueryOutput, Slot } from '../plan/operators/sql.ts';
import { isPartitionCount } from '../plan/partitioner.ts';
import { AccumulatorHandle, BroadcastHandle } from '../scheduler/data/shared-values.ts';
import { getOrInsert } from '../scheduler/get-or-insert.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { locateDuckDb } from '../sql/bindings.ts';
import { ValueError } from '../sql/chunk.ts';
import { checkFields, encode } from '../sql/encode.ts';
import { watchExit } from '../sql/exit.ts';
import { fragmentsOf } from '../sql/template.ts';
import { callSite, chain, type Dataset, derive } from './dataset.ts';

export interface SqlOptions {
  /** How many partitions the rows are cut into. Default: one for each slot. */
  readonly partitions?: number;
  /** What a decimal becomes. With `'number'`, the default, one that a number would round is an error. */
  readonly decimals?: 'number' | 'string';
  /**
   * What a date, time or timestamp becomes. `'string'` gives exact ISO 8601 text. `'date'` gives a `Date`, cut to the
   * millisecond. By default a `Date`, with a warning if it loses digits.
   */
  readonly timestamps?: 'date' | 'string';
}

/** A query takes in those that it reads only while it has at most this many inputs, since DuckDB limits nesting. */
const MAX_INLINED_INPUTS = 64;

const METHOD = 'sql';

/** The RDD that the user holds, by the exchange that holds its chunks. */
export const rowsOf = new WeakMap<RddState, RddState>();

export const isTemplate = (value: unknown): value is TemplateStringsArray =>
  Array.isArray(value) && Array.isArray((value as Partial<TemplateStringsArray>).raw);

function refuseCall(): never {
  throw new TypeError(
    'sc.sql is a tag for templates, and takes no string. Write sc.sql`select …`, without parentheses.',
  );
}

export function checkSqlOptions(options: unknown): SqlOptions {
  if (typeof options === 'string' || Array.isArray(options)) refuseCall();
  const checks = {
    partitions: isPartitionCount,
    decimals: oneOf('number', 'string'),
    timestamps: oneOf('date', 'string'),
  };
  checkOptions('sql()', options, checks);
  return { ...(options as SqlOptions) };
}

/** The exchange that holds the chunks of a query's result, unless the RDD is anything else or is to be checkpointed. */
const resultOf = (node: RddState): RddState | undefined =>
  node.plan.operator.kind === 'sqlRows' && !node.pendingCheckpoint ? node.inputs[0] : undefined;

/** The queries that several statements of one action read, which must all see one run. */
export const sharedRows = new WeakSet<RddState>();

/** Whether a query's rows have been or will be kept, so that running it again could disagree with them. */
export const isKept = (rows: RddState): boolean =>
  rows.isLaidOut || rows.cache !== undefined || rows.pendingCheckpoint !== undefined || sharedRows.has(rows);

function parameterOf(value: unknown, position: number, isRdd: (value: unknown) => unknown): Slot {
  try {
    if (value === undefined) throw new ValueError('', 'it is undefined. Pass null for NULL.');
    if ([value].flat().some((each) => each instanceof BroadcastHandle || each instanceof AccumulatorHandle))
      throw new ValueError('', 'it is a broadcast or an accumulator. Pass its .value.');
    if (Array.isArray(value) && value.some(isRdd))
      throw new ValueError('', 'it is an array of RDDs. For one table of them all, pass sc.union(rdds).');
    const parameter = encode([value]);
    checkFields(parameter.type);
    return { parameter };
  } catch (error) {
    if (!(error instanceof ValueError)) throw error;
    throw new TypeError(`Value ${position + 1} of the template of sc.sql cannot be a parameter: ${error.message}`, {
      cause: error,
    });
  }
}

function tableOf(records: Dataset, tuning: Operator<'sqlChunks'>['tuning']): RddState {
  const chunks = chain(records, METHOD, { kind: 'sqlChunks', tuning });
  return chain(chunks, METHOD, { kind: 'sqlExchange', planning: { isResult: false } }).node;
}

function deriveQuery(
  scheduler: Scheduler,
  query: Pick<Operator<'sqlQuery'>, 'planning' | 'output'>,
  inputs: readonly RddState[],
  site: string,
): Dataset {
  const tuning = { callSites: [site, ...inputs.map(({ plan }) => plan.callSite)] };
  const datasets = inputs.map((node) => ({ scheduler, node }));
  return derive(scheduler, METHOD, { ...query, kind: 'sqlQuery', tuning }, datasets);
}

/** `datasetOf` tells the RDDs among the values from the parameters. */
export function sql(
  scheduler: Scheduler,
  { partitions, ...options }: SqlOptions,
  strings: TemplateStringsArray,
  values: readonly unknown[],
  datasetOf: (value: unknown) => Dataset | undefined,
): Dataset {
  if (!scheduler.ports.allowsNativeCode) {
    throw new Error(
      "sc.sql cannot run in the simulator, which cannot control DuckDB's threads and files. Test the query with " +
        "createContext({ backend: 'inline' }), and give the simulated job its rows through parallelize().",
    );
  }
  if (!isTemplate(strings) || strings.raw.length !== values.length + 1) refuseCall();
  locateDuckDb();
  watchExit();
  const fragments = fragmentsOf(strings);
  const tuning = { callSite: callSite() };
  const places = new Map<RddState, number>();
  const placeOf = (input: RddState): number => getOrInsert(places, input, () => places.size);
  const tables = new Map<RddState, RddState>();
  // A value that is given twice is one parameter, so that DuckDB can match an expression with its copy in `group by`.
  // A map cannot tell -0 from 0.
  const parameters = new Map<unknown, Slot>();
  const slots: Slot[] = [];
  for (const [position, value] of values.entries()) {
    const dataset = datasetOf(value);
    if (dataset && dataset.scheduler !== scheduler)
      throw new TypeError('sc.sql cannot read an RDD of another context.');
    if (dataset && !tables.has(dataset.node))
      tables.set(dataset.node, resultOf(dataset.node) ?? tableOf(dataset, tuning));
    if (dataset) slots.push({ input: placeOf(tables.get(dataset.node)!) });
    else if (Object.is(value, -0)) slots.push(parameterOf(value, position, datasetOf));
    else slots.push(getOrInsert(parameters, value, () => parameterOf(value, position, datasetOf)));
  }
  // To take another query in, this one must be able to read that one's inputs.
  for (const input of [...places.keys()].filter((each) => rowsOf.has(each))) {
    const theirs = input.inputs[0]!.inputs;
    if (new Set([...places.keys(), ...theirs]).size <= MAX_INLINED_INPUTS) theirs.forEach(placeOf);
  }
  const planning = { fragments, slots, partitionCount: partitions };
  const query = deriveQuery(scheduler, { planning, output: { kind: 'rows' } }, [...places.keys()], tuning.callSite);
  const result = chain(query, METHOD, { kind: 'sqlExchange', planning: { isResult: true } });
  const rows = chain(result, METHOD, { kind: 'sqlRows', options, tuning });
  rowsOf.set(result.node, rows.node);
  return rows;
}

/** The same query, asked for something else than all its rows. It reads the rows instead if they are kept. */
export function askedFor({ scheduler, node }: Dataset, output: QueryOutput): Dataset | undefined {
  const result = resultOf(node);
  if (!result) return undefined;
  const query = result.inputs[0]!;
  const { planning } = query.plan.operator as Operator<'sqlQuery'>;
  const [template, inputs] = isKept(node)
    ? [{ fragments: ['select * from ', ''], slots: [{ input: 0 }] }, [result]]
    : [planning, query.inputs];
  return deriveQuery(scheduler, { planning: { ...template, partitionCount: 1 }, output }, inputs, query.plan.callSite);
}

/** For a query that is not cached: an RDD of numbers that add up to its count. */
export function countsOf(dataset: Dataset): Dataset | undefined {
  const { scheduler, node } = dataset;
  const result = node.cache ? undefined : resultOf(node);
  if (!result) return undefined;
  if (!isKept(node)) return askedFor(dataset, { kind: 'count' });
  return chain({ scheduler, node: result }, METHOD, {
    ...(node.plan.operator as Operator<'sqlRows'>),
    isCounted: true,
  });
}

/** An RDD that begins with the same `limit` records. For a query whose rows are not kept, DuckDB computes no others. */
export function headOf(dataset: Dataset, limit: number): Dataset {
  const query = isKept(dataset.node) ? undefined : askedFor(dataset, { kind: 'rows', limit });
  return query ? chain(query, METHOD, dataset.node.plan.operator) : dataset;
}

/** What one of a query's RDDs does, for `toDebugString`. */
export function describeSql({ plan: { operator }, inputs }: RddState): string | undefined {
  if (operator.kind === 'sqlChunks') return 'records to columns';
  if (operator.kind === 'sqlExchange') return operator.planning.isResult ? 'the result' : 'a table';
  if (operator.kind === 'sqlRows') return 'columns to records';
  if (operator.kind !== 'sqlQuery') return undefined;
  const { fragments, slots } = operator.planning;
  const filled = slots.map((slot) => ('input' in slot ? `#${inputs[slot.input]!.rddId}` : '?'));
  const text = fragments.map((fragment, at) => fragment + (filled[at] ?? '')).join('');
  return `\`${text.replace(/\s+/g, ' ').trim()}\``;
}
