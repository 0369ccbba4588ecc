import { drain } from '../../pipeline/flow.ts';
import type { Columns, Flow } from '../../pipeline/flow.ts';
import type { Folding, OperatorOf } from '../../protocol/plan.ts';
import type { Attempt } from '../attempt.ts';
import type { OperatorInput, Parcel } from './input.ts';

/** A partition's total, as a list of one. Without a zero, an empty partition has none. */
export async function fold(
  { hasZero, method }: Folding,
  attempt: Attempt,
  flow: Flow,
  parcel: Parcel,
): Promise<unknown[]> {
  const state = { total: parcel('zero'), empty: !hasZero };
  await drain(attempt, flow, { kind: hasZero ? 'fold' : 'reduce', method, state, fns: [parcel('fn')] });
  return state.empty ? [] : [state.total];
}

export async function* partial(operator: OperatorOf<'partial'>, input: OperatorInput): AsyncGenerator<Columns> {
  const values = await fold(operator, input.attempt, await input.parent(), input.parcel);
  yield { keys: values.map(() => input.partition), values };
}
