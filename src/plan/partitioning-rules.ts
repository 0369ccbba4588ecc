import { keysEqual, sortedOrder } from '../codec/index.ts';
import { countOf, type LaidOut, type LayoutContext } from './layout.ts';
import { byHash, byRange, type Partitioning } from './partitioning.ts';
import { RangePartitioner } from './range-partitioner.ts';

/** How a keyed operator gets its partitioning: as given, or by a rule that is applied once its inputs are laid out. */
export type PartitioningRule =
  | Partitioning
  | { readonly rule: 'default' }
  /** That of the first input. If it has none, then `otherwise`, or a hash over as many partitions. */
  | { readonly rule: 'likeInput'; readonly otherwise?: Partitioning }
  /** For a union as input: a hash over as many partitions as the largest of its first `sides` inputs has. */
  | { readonly rule: 'likeUnited'; readonly sides: number }
  /** The places that the input's records have already, reached through a shuffle unless their order is certain. */
  | { readonly rule: 'fixedOrder' }
  /** Ranges of neighbouring partitions, for one level of a tree of merges. */
  | { readonly rule: 'tree'; readonly levelsLeft: number }
  | { readonly rule: 'sampledRanges'; readonly ascending: boolean; readonly partitionCount?: number };

export async function applyRule(given: PartitioningRule, context: LayoutContext): Promise<Partitioning> {
  if (!('rule' in given)) return given;
  const input = context.inputs[0]!;
  const { partitioning, partitionCount } = input.layout;
  switch (given.rule) {
    case 'default':
      return defaultPartitioning(context.inputs);
    case 'likeInput':
      return partitioning ?? given.otherwise ?? byHash(partitionCount);
    case 'likeUnited':
      return byHash(mostPartitionsOf(input.inputs.slice(0, given.sides)));
    case 'fixedOrder':
      // A copy does not equal the original, and so causes a shuffle.
      return input.determinism === 'determinate' ? partitioning! : { ...partitioning! };
    case 'tree': {
      const width = Math.max(2, Math.ceil(partitionCount ** (1 / given.levelsLeft)));
      const fewer = Math.ceil(partitionCount / width);
      // With so few partitions, a shuffle would cost more than the merges that it saves.
      if (partitionCount <= width + fewer) return partitioning!;
      const bounds = Array.from({ length: fewer - 1 }, (_, index) => (index + 1) * width - 1);
      return byRange(new RangePartitioner(bounds), context.packKeys);
    }
    case 'sampledRanges':
      return sampledRanges(context, given.partitionCount ?? Math.max(1, partitionCount), given.ascending);
  }
}

const mostPartitionsOf = (inputs: readonly LaidOut[]): number => Math.max(1, ...inputs.map(countOf));

/** As in Spark: an input's own partitioning, unless it has less than a tenth of the partitions of the largest input. */
function defaultPartitioning(inputs: readonly LaidOut[]): Partitioning {
  const most = mostPartitionsOf(inputs);
  const [largest] = inputs
    .flatMap(({ layout }) => layout.partitioning ?? [])
    .sort((a, b) => b.partitionCount - a.partitionCount);
  return largest && largest.partitionCount * 10 > most ? largest : byHash(most);
}

const SAMPLES_PER_PARTITION = 100;
const MAX_SAMPLES = 1_000_000;

/** Ranges of about equal size, from a job that samples the keys. Where there are few keys, the last ranges are empty. */
async function sampledRanges(context: LayoutContext, numPartitions: number, ascending: boolean): Promise<Partitioning> {
  const wanted = Math.min(SAMPLES_PER_PARTITION * numPartitions, MAX_SAMPLES);
  const samples =
    numPartitions === 1 ? [] : await context.sampleKeys(Math.ceil(wanted / mostPartitionsOf(context.inputs)));
  const keys = samples.flatMap((sample) => sample.slice(1));
  const weights = samples.flatMap(([seen, ...sampled]) => sampled.map(() => (seen as number) / sampled.length));
  const share = weights.reduce((sum, weight) => sum + weight, 0) / numPartitions;
  const bounds: unknown[] = [];
  let passed = 0;
  for (const index of sortedOrder(keys, true)) {
    passed += weights[index]!;
    const isNew = bounds.length === 0 || !keysEqual(bounds.at(-1), keys[index]);
    if (isNew && bounds.length < numPartitions - 1 && passed >= share * (bounds.length + 1)) bounds.push(keys[index]);
  }
  return byRange(new RangePartitioner(bounds, { ascending, numPartitions }), context.packKeys);
}
