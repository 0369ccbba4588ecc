import { countOf, type InputPartition, type Layout, type LayoutContext, sliceOf } from '../layout.ts';
import { MAX_PARTITIONS } from '../partitioner.ts';
import { isSamePartitioning, type Partitioning } from '../partitioning.ts';
import { operator, type UserFunction } from './declaration.ts';

/** The split of each of these operators: the partitions to read. */
export type Reads = readonly InputPartition[];

function reading(partitionCount: number, readsOf: (partition: number) => Reads): Layout<Reads> {
  if (partitionCount > MAX_PARTITIONS) {
    throw new RangeError(
      `An RDD would have ${partitionCount} partitions, and the limit is ${MAX_PARTITIONS}. Coalesce its inputs first.`,
    );
  }
  return { partitionCount, readsOf, splitOf: readsOf };
}

function zipped(_: object, { inputs, method }: LayoutContext): Layout<Reads> {
  const counts = inputs.map(countOf);
  if (new Set(counts).size > 1)
    throw new Error(
      `${method}() needs RDDs with the same number of partitions, but these have ${counts.join(' and ')}.`,
    );
  return reading(counts[0]!, (at) => counts.map((_, index) => [index, at]));
}

/** The union of inputs with these partition counts: one after another, or side by side if they share a partitioning. */
export function united(counts: readonly number[], partitioning: Partitioning | undefined): Layout<Reads> {
  const dependencies = counts.map((count) => (count > 0 ? 'narrow' : 'unused'));
  if (partitioning) {
    const used = [...counts.keys()].filter((index) => counts[index]! > 0);
    const readsOf = (at: number): Reads => used.map((index) => [index, at]);
    return { ...reading(partitioning.partitionCount, readsOf), dependencies, partitioning };
  }
  const starts = [0];
  for (const count of counts) starts.push(starts.at(-1)! + count);
  const readsOf = (at: number): Reads => {
    // A binary search for the last input that starts at or before the partition.
    let [low, high] = [0, counts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (starts[middle]! <= at) low = middle;
      else high = middle;
    }
    return [[low, at - starts[low]!]];
  };
  return { ...reading(starts.at(-1)!, readsOf), dependencies };
}

/** Operators that read other partitions than their own, or those of several inputs, without a shuffle. */
export const COMBINATIONS = {
  /** Inputs that are partitioned alike stay so: each partition is theirs put together. */
  union: operator<object, Reads>({}, (_, { inputs }) => {
    const [partitioning, ...others] = inputs.filter(countOf).map(({ layout }) => layout.partitioning);
    const isShared = partitioning && others.every((other) => isSamePartitioning(other, partitioning));
    return united(inputs.map(countOf), isShared ? partitioning : undefined);
  }),

  /** Each partition is a run of neighbouring partitions, so the order of the records is kept. */
  coalesce: operator<{ planning: { maxPartitions: number } }, Reads>({}, ({ planning }, { inputs }) => {
    const before = countOf(inputs[0]!);
    const count = Math.min(planning.maxPartitions, before);
    return reading(count, (at) => {
      const [start, end] = sliceOf(before, count, at);
      return Array.from({ length: end - start }, (_, index) => [0, start + index]);
    });
  }),

  zip: operator({ dependsOnOrder: true }, zipped),
  zipPartitions: operator<{ fn: UserFunction<unknown[]>; planning: { keepsPartitioner?: boolean } }, Reads>(
    ({ planning }) => ({ ...planning, dependsOnOrder: true }),
    zipped,
  ),

  cartesian: operator<object, Reads>({}, (_, { inputs }) => {
    const [height, width] = inputs.map(countOf) as [number, number];
    return reading(height * width, (at) => [
      [0, Math.floor(at / width)],
      [1, at % width],
    ]);
  }),
};
