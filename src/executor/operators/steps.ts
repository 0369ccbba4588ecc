import { show } from '../../check/index.ts';
import { hashKey, ValueMap } from '../../codec/index.ts';
import { folderOfRecord } from '../../io/index.ts';
import type { Step } from '../../pipeline/loop.ts';
import { refuseNonPair } from '../../pipeline/misuse.ts';
import type { UserFunction } from '../../plan/operators/declaration.ts';
import type { StepKind, TaskOperator } from '../../plan/operators/index.ts';
import type { OperatorInput } from './input.ts';
import { poisson, seededRandom } from './random.ts';

/** One of the templates of the fused loop, and the function that it calls. */
type FusedStep = Omit<Step, 'method'>;
type StepBuilders = { [Kind in StepKind]: (operator: TaskOperator<Kind>, input: OperatorInput) => FusedStep };

const userStep = ({ kind, fn }: { kind: Step['kind']; fn: UserFunction }, { unpack }: OperatorInput): FusedStep => ({
  kind,
  fn: unpack(fn),
});

/** What an outer join pairs with a value that has no match. */
const NO_MATCH = [undefined];

/** Up to this many matches of one key are made at once, which is much faster than a generator. */
const MAX_LISTED_MATCHES = 256;

function listProduct(left: readonly unknown[], right: readonly unknown[]): unknown[] {
  const matches = new Array<unknown>(left.length * right.length);
  let count = 0;
  for (let a = 0; a < left.length; a++) for (let b = 0; b < right.length; b++) matches[count++] = [left[a], right[b]];
  return matches;
}

function* crossProduct(left: readonly unknown[], right: readonly unknown[]): Generator<unknown> {
  for (const a of left) for (const b of right) yield [a, b];
}

const NONE: readonly unknown[] = [];

function* repeating(record: unknown, times: number): Generator<unknown> {
  for (let time = 0; time < times; time++) yield record;
}

const repeated = (record: unknown, times: number): Iterable<unknown> =>
  times <= 0 ? NONE : times === 1 ? [record] : repeating(record, times);

function fractionsByKey(entries: [key: unknown, fraction: number][]): (record: unknown) => number {
  const fractions = new ValueMap(entries);
  return (record) => {
    if (!Array.isArray(record) || record.length !== 2) refuseNonPair(record, 'sampleByKey');
    const fraction = fractions.get(record[0]);
    if (fraction !== undefined) return fraction;
    throw new RangeError(
      `sampleByKey() has no fraction for the key ${show(record[0])}. ` +
        'Give every key one, in a Map if the keys are not strings.',
    );
  };
}

const BUILDERS: StepBuilders = {
  map: userStep,
  filter: userStep,
  flatMap: userStep,
  mapValues: userStep,
  flatMapValues: userStep,
  keyBy: userStep,
  keys: () => ({ kind: 'keys' }),
  values: () => ({ kind: 'values' }),
  roundRobin({ partitionCount }, { partition }) {
    // Partitions start at different places, or many short ones would all fill the first targets.
    let next = (hashKey(partition) >>> 0) % partitionCount;
    return { kind: 'keyBy', fn: () => next++ % partitionCount };
  },
  keyByFolder: ({ partitionBy }) => ({ kind: 'keyBy', fn: (record: unknown) => folderOfRecord(record, partitionBy) }),
  keyByPartition: (_, { partition }) => ({ kind: 'keyBy', fn: () => partition }),
  joinGroups({ keepLeft, keepRight }) {
    const fn = (groups: [unknown[], unknown[]]): Iterable<unknown> => {
      const left = groups[0].length === 0 && keepRight ? NO_MATCH : groups[0];
      const right = groups[1].length === 0 && keepLeft ? NO_MATCH : groups[1];
      return left.length * right.length <= MAX_LISTED_MATCHES ? listProduct(left, right) : crossProduct(left, right);
    };
    return { kind: 'flatMapValues', fn };
  },
  unmatched: () => ({
    kind: 'flatMapValues',
    fn: (groups: [unknown[], unknown[]]) => (groups[1].length === 0 ? groups[0] : NONE),
  }),
  mark: ({ of, mark }) =>
    of === 'key' ? { kind: 'mapValues', fn: () => mark } : { kind: 'map', fn: (record: unknown) => [record, mark] },
  markInPlace: ({ mark }) => ({ kind: 'map', fn: (record: unknown) => [record, mark] }),
  havingMark: ({ mark }) => ({ kind: 'filter', fn: (pair: unknown[]) => pair[1] === mark }),
  repeatByMark: () => ({ kind: 'flatMapValues', fn: (mark: number) => repeated(mark, mark) }),
  sampleRange({ seed, from, to }, { partition }) {
    const random = seededRandom(seed, partition);
    const fn = (): boolean => {
      const draw = random();
      return draw >= from && draw < to;
    };
    return { kind: 'filter', fn };
  },
  sample({ seed, withReplacement, fraction }, { partition, unpack }) {
    const random = seededRandom(seed, partition);
    const fractionOf = typeof fraction === 'number' ? (): number => fraction : fractionsByKey(unpack(fraction));
    return withReplacement
      ? { kind: 'flatMap', fn: (record: unknown) => repeated(record, poisson(random, fractionOf(record))) }
      : { kind: 'filter', fn: (record: unknown) => random() < fractionOf(record) };
  },
};

export const isStep = (operator: TaskOperator): operator is TaskOperator<StepKind> => operator.kind in BUILDERS;

export function stepOf(operator: TaskOperator<StepKind>, input: OperatorInput): Step {
  const { kind, fn } = (BUILDERS[operator.kind] as (operator: object, input: OperatorInput) => FusedStep)(
    operator,
    input,
  );
  return { kind, fn, method: input.spec.method };
}
