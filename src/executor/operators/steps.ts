import { hashKey } from '../../codec/index.ts';
import type { RecordFunction, Step } from '../../pipeline/loop.ts';
import type { Operator, StepOperator } from '../../protocol/plan.ts';
import type { OperatorInput } from './input.ts';

type StepBuilders = {
  [Kind in StepOperator['kind']]: (operator: StepOperator & { kind: Kind }, input: OperatorInput) => Step;
};

const userStep = ({ kind, method }: Pick<Step, 'kind' | 'method'>, { parcel }: OperatorInput): Step => ({
  kind,
  method,
  fn: parcel<RecordFunction | undefined>('fn'),
});

const NO_MATCH = [undefined];

function* crossProduct(left: readonly unknown[], right: readonly unknown[]): Generator<unknown> {
  for (const a of left) for (const b of right) yield [a, b];
}

const BUILDERS: StepBuilders = {
  map: userStep,
  filter: userStep,
  flatMap: userStep,
  mapValues: userStep,
  flatMapValues: userStep,
  keyBy: userStep,
  keys: userStep,
  values: userStep,
  roundRobin({ partitionCount }, { partition }) {
    // Partitions start at different places, or many short ones would all fill the first targets.
    let next = (hashKey(partition) >>> 0) % partitionCount;
    return { kind: 'keyBy', method: 'repartition', fn: () => next++ % partitionCount };
  },
  joinGroups({ keepLeft, keepRight }) {
    const fn = (groups: [unknown[], unknown[]]): Iterable<unknown> => {
      const left = groups[0].length === 0 && keepRight ? NO_MATCH : groups[0];
      const right = groups[1].length === 0 && keepLeft ? NO_MATCH : groups[1];
      const count = left.length * right.length;
      return count === 0 ? [] : count === 1 ? [[left[0], right[0]]] : crossProduct(left, right);
    };
    return { kind: 'flatMapValues', method: 'join', fn };
  },
};

export const isStepOperator = (operator: Operator): operator is StepOperator => operator.kind in BUILDERS;

export const stepOf = (operator: StepOperator, input: OperatorInput): Step =>
  BUILDERS[operator.kind](operator as never, input);
