import type { Layout, LayoutContext } from '../layout.ts';
import type { Packed } from '../packed.ts';
import { directPartitioning } from '../partitioning.ts';
import { operator, type UserFunction } from './declaration.ts';

const PER_RECORD = { isPerRecord: true };
const KEYS_UNCHANGED = { isPerRecord: true, keepsPartitioner: true };
const SAMPLING = { dependsOnOrder: true, keepsPartitioner: true };

/** For a step that gives records internal keys. Equal keys are together already, so a keyed operator needs no shuffle. */
function keyedInPlace({ inputs }: LayoutContext): Layout<undefined> {
  const { partitionCount, partitioning } = inputs[0]!.layout;
  return { partitionCount, partitioning: directPartitioning(partitionCount, partitioning) };
}

/** Taking pairs apart loses their partitioning, unless their keys were internal ones. */
const half = operator(PER_RECORD, (_, { inputs }) => {
  const { partitionCount, partitioning } = inputs[0]!.layout;
  return { partitionCount, partitioning: partitioning?.unkeyed };
});

/** Operators that are called for each record, synchronously. An executor fuses a chain of them into one loop. */
export const STEPS = {
  map: operator<{ fn: UserFunction }>(PER_RECORD),
  flatMap: operator<{ fn: UserFunction }>(PER_RECORD),
  keyBy: operator<{ fn: UserFunction }>(PER_RECORD),
  filter: operator<{ fn: UserFunction }>(KEYS_UNCHANGED),
  mapValues: operator<{ fn: UserFunction }>(KEYS_UNCHANGED),
  flatMapValues: operator<{ fn: UserFunction }>(KEYS_UNCHANGED),
  keys: half,
  values: half,

  /** Gives each record a target partition as its key, in turn. */
  roundRobin: operator<{ partitionCount: number }>({ dependsOnOrder: true }),
  /** Gives each record the folder in which a save puts it, such as `day=1/`, as its key. */
  keyByFolder: operator<{ partitionBy: readonly string[] }>(PER_RECORD),
  /** Gives each record its own partition as its key. */
  keyByPartition: operator({}, (_, context) => keyedInPlace(context)),

  /** Turns the two groups of a cogroup into joined pairs. A side that is kept needs no match. */
  joinGroups: operator<{ keepLeft: boolean; keepRight: boolean }>(KEYS_UNCHANGED),
  /** Gives the left values of a cogroup that have no match on the right. */
  unmatched: operator(KEYS_UNCHANGED),

  /** Makes a pair whose value is the number `mark`, and whose key is the whole record or the record's own key. */
  mark: operator<{ of: 'record' | 'key'; mark: number }>(({ of }) => (of === 'key' ? KEYS_UNCHANGED : PER_RECORD)),
  /** Marks whole records. Under a partitioner equal records are together, so they stay unless the count is to change. */
  markInPlace: operator<{ mark: number; planning: { partitionCount?: number } }>(
    PER_RECORD,
    ({ planning }, context) => {
      const { partitionCount, partitioning } = context.inputs[0]!.layout;
      const stays = partitioning && (planning.partitionCount ?? partitionCount) === partitionCount;
      return stays ? keyedInPlace(context) : { partitionCount };
    },
  ),
  /** Of marked pairs, keeps those with this mark. */
  havingMark: operator<{ mark: number }>(PER_RECORD),
  /** Gives each pair as many times as its mark says. */
  repeatByMark: operator(PER_RECORD),

  /** `fraction` is one for all records, or one for each key. */
  sample: operator<{
    seed: number;
    withReplacement: boolean;
    fraction: number | Packed<[key: unknown, fraction: number][]>;
  }>(SAMPLING),
  /** Keeps a record if its random number is at least `from` and less than `to`. */
  sampleRange: operator<{ seed: number; from: number; to: number }>(SAMPLING),
};
