import { type Condition, conditionOf, fieldsRead, leavesOf, type SerializedClosure } from '../closure/index.ts';
import { pruningOf } from '../io/index.ts';
import type { TaskOperator } from '../plan/operators/index.ts';
import type { Packed } from '../plan/packed.ts';
import type { NodeSpec, TaskBinary } from '../protocol/plan.ts';

// Works out what a stage can do without of the tables that it reads, from its last RDD back to its files. The plan is
// left as it is, since another stage, a cache or a durable RDD may need the same files whole.

/** Undefined stands for all the fields. */
type Fields = ReadonlySet<string> | undefined;

/** What the rest of a stage needs of an RDD's records. */
interface Need {
  /** The fields that are read, if a record is a row. */
  readonly ofRow?: Fields;
  /** The fields that are read, if a record is a pair whose value is a row. */
  readonly ofValue?: Fields;
  /** The filters that a record meets before anything else sees it, in order. */
  readonly filters?: readonly Packed[];
  readonly isSurvey?: boolean;
}

const WHOLE: Need = {};
const NO_FIELDS: Fields = new Set();
/** Filters further down a chain than this are not looked at. */
const MAX_FILTERS = 16;

const together = (a: Fields, b: Fields): Fields => a && b && new Set([...a, ...b]);
const readBy = (fn: Packed, parameter = 0): Fields => fieldsRead(fn.closure.outline, parameter);

/** What an operator needs of its input, given what is needed of its output. One that is not named here needs it whole. */
function needOf(operator: TaskOperator | TaskBinary['body'], after: Need): Need {
  switch (operator.kind) {
    case 'map':
    case 'flatMap':
    case 'forEach':
      return { ofRow: readBy(operator.fn) };
    case 'mapAsync':
      return typeof operator.onError === 'object'
        ? { ofRow: together(readBy(operator.fn), readBy(operator.onError, 1)) }
        : { ofRow: readBy(operator.fn) };
    case 'filter':
      return {
        ofRow: together(readBy(operator.fn), after.ofRow),
        filters: [operator.fn, ...(after.filters ?? [])].slice(0, MAX_FILTERS),
      };
    case 'keyBy':
      return { ofRow: together(readBy(operator.fn), after.ofValue) };
    case 'mapValues':
    case 'flatMapValues':
      return { ofValue: readBy(operator.fn) };
    case 'keys':
      return { ofValue: NO_FIELDS };
    case 'values':
      return { ofValue: after.ofRow };
    case 'mark':
      return operator.of === 'key' ? { ofValue: NO_FIELDS } : WHOLE;
    // A sample draws a number for each record, so no record may be skipped above it.
    case 'sample':
      return typeof operator.fraction === 'number' ? { ofRow: after.ofRow } : WHOLE;
    case 'sampleRange':
      return { ofRow: after.ofRow };
    case 'union':
    case 'coalesce':
      return after;
    // Without a zero, the first record is the first total.
    case 'partial':
    case 'fold':
      return operator.zero ? { ofRow: readBy(operator.fn, 1) } : WHOLE;
    case 'count':
      return { ofRow: NO_FIELDS, ofValue: NO_FIELDS };
    case 'survey':
      return { isSurvey: true };
    default:
      return WHOLE;
  }
}

const isPrunable = ({ operator }: NodeSpec): boolean =>
  operator.kind === 'files' && pruningOf(operator.reading.format) !== undefined;

/** Whether another function of the stage has the very same copy of some object that this one captured. */
type SharesObjects = (closure: SerializedClosure) => unknown;

/** What a row must meet to pass some filters, unless the first thing that they do with it is not understood. */
function conditionOfAll(filters: readonly Packed[], sharesObjects: SharesObjects): Condition | undefined {
  const conditions = filters.map(({ closure }): Condition => {
    const condition = conditionOf(closure.outline);
    // The other function might change a date while the task runs.
    const hasDate = leavesOf(condition).some((leaf) => leaf.kind === 'field' && leaf.against?.constant instanceof Date);
    return hasDate && sharesObjects(closure) ? { kind: 'opaque' } : condition;
  });
  if (!conditions[0] || leavesOf(conditions[0])[0]!.kind === 'opaque') return undefined;
  return conditions.reduce((left, right) => ({ kind: '&&', left, right }));
}

/**
 * The RDDs of a stage, with its readers told what they may leave out. Each RDD must come after those that it reads.
 * Without a `body`, the records of the last are needed whole.
 */
export function pruned(
  specs: readonly NodeSpec[],
  body: TaskBinary['body'] | undefined,
  sharesObjects: SharesObjects,
): readonly NodeSpec[] {
  if (!specs.some(isPrunable)) return specs;
  const needs = new Map([[specs.at(-1)!.rddId, body ? needOf(body, WHOLE) : WHOLE]]);

  function visit(spec: NodeSpec): NodeSpec {
    const { rddId, operator, inputs, cache } = spec;
    const need = cache ? WHOLE : (needs.get(rddId) ?? WHOLE);
    const own = needOf(operator, need);
    for (const input of inputs.filter((each) => 'rddId' in each)) {
      const other = needs.get(input.rddId);
      const both = other && { ofRow: together(own.ofRow, other.ofRow), ofValue: together(own.ofValue, other.ofValue) };
      needs.set(input.rddId, both ?? own);
    }
    if (operator.kind !== 'files' || !isPrunable(spec)) return spec;
    const skipsRows = pruningOf(operator.reading.format) === 'fieldsAndRows';
    const condition = skipsRows ? conditionOfAll(need.filters ?? [], sharesObjects) : undefined;
    const fields = need.ofRow && [...need.ofRow];
    return { ...spec, operator: { ...operator, tuning: { pruning: { fields, condition, isSurvey: need.isSurvey } } } };
  }
  return specs.toReversed().map(visit).reverse();
}
