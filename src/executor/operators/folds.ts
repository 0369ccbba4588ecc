import { type Columns, drain, type Flow } from '../../pipeline/flow.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import type { Folding } from '../../plan/operators/partitions.ts';
import type { OperatorInput } from './input.ts';

/** A partition's total, as a list of one. Without a zero, an empty partition has none. */
export async function fold(
  { zero, fn }: Folding,
  method: string,
  { attempt, unpack }: Pick<OperatorInput, 'attempt' | 'unpack'>,
  flow: Flow,
): Promise<unknown[]> {
  const state = { total: zero && unpack(zero), empty: !zero };
  await drain(attempt, flow, { kind: zero ? 'fold' : 'reduce', method, state, fns: [unpack(fn)] });
  return state.empty ? [] : [state.total];
}

export async function* partial(operator: TaskOperator<'partial'>, input: OperatorInput): AsyncGenerator<Columns> {
  const values = await fold(operator, input.spec.method, input, await input.parent());
  yield { keys: values.map(() => input.partition), values };
}
