import { drain } from '../../pipeline/flow.ts';
import type { Columns, Flow } from '../../pipeline/flow.ts';
import type { Folding, OperatorOf } from '../../protocol/plan.ts';
import type { Attempt } from '../attempt.ts';
import type { OperatorInput, ClosureLookup } from './input.ts';

/** A partition's total, as a list of one. Without a zero, an empty partition has none. */
export async function fold(
  { hasZero, method }: Folding,
  attempt: Attempt,
  flow: Flow,
  closure: ClosureLookup,
): Promise<unknown[]> {
  const state = { total: closure('zero'), empty: !hasZero };
  await drain(attempt, flow, { kind: hasZero ? 'fold' : 'reduce', method, state, fns: [closure('fn')] });
  return state.empty ? [] : [state.total];
}

export async function* partial(operator: OperatorOf<'partial'>, input: OperatorInput): AsyncGenerator<Columns> {
  const values = await fold(operator, input.attempt, await input.parent(), input.closure);
  yield { keys: values.map(() => input.partition), values };
}
