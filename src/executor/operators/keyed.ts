import { cloneRecord } from '../../codec/index.ts';
import { type Columns, columnsOf } from '../../pipeline/flow.ts';
import type { RecordFunction } from '../../pipeline/loop.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import type { Combining } from '../../plan/operators/keyed.ts';
import type { Unpack } from '../../plan/packed.ts';
import { aggregate, group } from '../../shuffle/aggregate.ts';
import type { Filling } from '../../shuffle/combining-buffer.ts';
import { sortByKey } from '../../shuffle/sort.ts';
import type { OperatorInput } from './input.ts';

const MARK_MERGES = { addMarks: (a: number, b: number) => a + b, joinMarks: (a: number, b: number) => a | b };

const mergeOf = (combining: Combining, unpack: Unpack): RecordFunction =>
  'merge' in combining ? unpack(combining.merge) : MARK_MERGES[combining.kind];

/** How values, rather than combiners, go into a table. */
export function fillingOf(combining: Combining, method: string, unpack: Unpack): Filling {
  if (!('add' in combining))
    return { kind: 'combine', method, fns: [(value: unknown) => value, mergeOf(combining, unpack)] };
  const add = unpack(combining.add);
  if (combining.kind === 'combine') return { kind: 'combine', method, fns: [unpack(combining.create), add] };
  const zero = unpack(combining.zero);
  return { kind: 'combine', method, fns: [(value: unknown) => add(cloneRecord(zero), value), add] };
}

export async function* shuffled({ sort }: TaskOperator<'shuffled'>, input: OperatorInput): AsyncGenerator<Columns> {
  const columns = columnsOf(input.attempt, await input.parent(), input.spec.method);
  yield* sort ? sortByKey(input.attempt, columns, sort.ascending) : columns;
}

export async function* combine({ combining }: TaskOperator<'combine'>, input: OperatorInput): AsyncGenerator<Columns> {
  const { method, inputs } = input.spec;
  const merge = mergeOf(combining, input.unpack);
  // What comes through a shuffle was combined on the map side.
  const filling: Filling =
    'shuffleId' in inputs[0]! ? { kind: 'merge', method, fns: [merge] } : fillingOf(combining, method, input.unpack);
  yield* aggregate(input.attempt, { flow: await input.parent(), filling, merge });
}

export async function* groupInputs({ tuning }: TaskOperator<'group'>, input: OperatorInput): AsyncGenerator<Columns> {
  const flows = [];
  for (const index of input.spec.inputs.keys()) flows.push(await input.parent(index));
  yield* group(input.attempt, flows, input.spec.method, tuning?.matching);
}
