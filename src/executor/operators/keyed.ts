import { cloneRecord } from '../../codec/index.ts';
import { columnsOf, pairFlow } from '../../pipeline/flow.ts';
import type { Columns, Flow } from '../../pipeline/flow.ts';
import type { RecordFunction } from '../../pipeline/loop.ts';
import type { Combining, KeyedInput, OperatorOf } from '../../protocol/plan.ts';
import { aggregate, group } from '../../shuffle/aggregate.ts';
import type { Filling } from '../../shuffle/combining-buffer.ts';
import { sortByKey } from '../../shuffle/sort.ts';
import type { OperatorInput, ClosureLookup } from './input.ts';

type Fold = (total: unknown, value: unknown) => unknown;

async function open(keyed: KeyedInput, { attempt, partition, parent }: OperatorInput): Promise<Flow> {
  return 'parent' in keyed
    ? parent(keyed.parent)
    : pairFlow(attempt.services.mapOutputs.read(attempt, keyed.shuffleId, partition));
}

const MARK_MERGES: Partial<Record<Combining, (a: number, b: number) => number>> = {
  addMarks: (a, b) => a + b,
  joinMarks: (a, b) => a | b,
};

const mergeOf = (combining: Combining, closure: ClosureLookup): RecordFunction =>
  MARK_MERGES[combining] ?? closure('merge');

/** How values, rather than combiners, go into a table. */
export function fillingOf(combining: Combining, method: string, closure: ClosureLookup): Filling {
  if (combining !== 'combine' && combining !== 'aggregate')
    return { kind: 'combine', method, fns: [(value: unknown) => value, mergeOf(combining, closure)] };
  const add = closure<Fold>('add');
  if (combining === 'combine') return { kind: 'combine', method, fns: [closure<Fold>('create'), add] };
  const zero = closure('zero');
  return { kind: 'combine', method, fns: [(value: unknown) => add(cloneRecord(zero), value), add] };
}

export async function* shuffled(
  { input: keyed, method, sort }: OperatorOf<'shuffled'>,
  input: OperatorInput,
): AsyncGenerator<Columns> {
  const columns = columnsOf(input.attempt, await open(keyed, input), method);
  yield* sort ? sortByKey(input.attempt, columns, sort === 'ascending') : columns;
}

export async function* combine(
  { input: keyed, method, combining }: OperatorOf<'combine'>,
  input: OperatorInput,
): AsyncGenerator<Columns> {
  const merge = mergeOf(combining, input.closure);
  // What comes through a shuffle was combined on the map side.
  const filling: Filling =
    'parent' in keyed ? fillingOf(combining, method, input.closure) : { kind: 'merge', method, fns: [merge] };
  yield* aggregate(input.attempt, { flow: await open(keyed, input), filling, merge });
}

export async function* groupInputs(
  { inputs, method }: OperatorOf<'group'>,
  input: OperatorInput,
): AsyncGenerator<Columns> {
  const flows = [];
  for (const keyed of inputs) flows.push(await open(keyed, input));
  yield* group(input.attempt, flows, method);
}
