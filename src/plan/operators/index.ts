import { COMBINATIONS } from './combinations.ts';
import type { Declaration } from './declaration.ts';
import { HASH_JOIN_OPERATORS } from './hash-join.ts';
import { KEYED_OPERATORS } from './keyed.ts';
import { PARTITION_OPERATORS } from './partitions.ts';
import { SOURCES } from './sources.ts';
import { SQL_OPERATORS } from './sql.ts';
import { STEPS } from './steps.ts';

const OPERATORS = {
  ...SOURCES,
  ...STEPS,
  ...PARTITION_OPERATORS,
  ...COMBINATIONS,
  ...KEYED_OPERATORS,
  ...SQL_OPERATORS,
  ...HASH_JOIN_OPERATORS,
};

export type OperatorKind = keyof typeof OPERATORS;
export type StepKind = keyof typeof STEPS;

type ParametersOf<Kind extends OperatorKind> = Parameters<(typeof OPERATORS)[Kind]['properties']>[0];

/** An operator in a plan: its kind, and the parameters that its declaration gives. */
export type Operator<Kind extends OperatorKind = OperatorKind> = {
  [Each in Kind]: { readonly kind: Each } & Readonly<ParametersOf<Each>>;
}[Kind];

/** An operator as executors get it. */
export type TaskOperator<Kind extends OperatorKind = OperatorKind> = {
  [Each in Kind]: Omit<Operator<Each>, 'planning'>;
}[Kind];

export type SplitOf<Kind extends OperatorKind> =
  (typeof OPERATORS)[Kind] extends Declaration<never, infer Split> ? Split : never;

export const declarationOf = ({ kind }: Operator): Declaration<object, unknown> => OPERATORS[kind];

export function withoutPlanning(operator: Operator): TaskOperator {
  const { planning: _, ...sent } = operator as Operator & { planning?: unknown };
  return sent as TaskOperator;
}
