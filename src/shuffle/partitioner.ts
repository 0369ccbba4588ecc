import { checkValue, isIntegerBetween, show } from '../check/index.ts';
import { hashKey, RangeBounds } from '../codec/index.ts';
import type { ShuffleWrite } from '../protocol/plan.ts';

export const MAX_PARTITIONS = 1_000_000;
export const isPartitionCount = isIntegerBetween(1, MAX_PARTITIONS);

/** Decides which partition each key belongs to. It travels to the executors like a function. */
export interface Partitioner<K = unknown> {
  readonly numPartitions: number;
  /** A whole number from 0 to `numPartitions - 1`, the same for keys that are equal. */
  getPartition(key: K): number;
  /** Whether the other sends every key to the same partition. Without it, only the same object counts as equal. */
  equals?(other: Partitioner<K>): boolean;
}

/** Spreads keys by the hash of their value. A partition count given to a shuffle stands for one of these. */
export class HashPartitioner implements Partitioner {
  readonly numPartitions: number;

  constructor(numPartitions: number) {
    checkValue('The partition count of a HashPartitioner', numPartitions, isPartitionCount);
    this.numPartitions = numPartitions;
  }

  getPartition(key: unknown): number {
    return (hashKey(key) >>> 0) % this.numPartitions;
  }
}

/** The function from a key to its bucket. `closure` gives the shuffle's values by name. */
export function routerOf(
  { routing, partitionCount }: ShuffleWrite,
  closure: (name: string) => unknown,
): (key: unknown) => number {
  switch (routing.kind) {
    case 'hash':
      return (key) => (hashKey(key) >>> 0) % partitionCount;
    case 'direct':
      return (key) => key as number;
    case 'range': {
      const bounds = new RangeBounds(closure('bounds') as unknown[]);
      return routing.ascending ? (key) => bounds.indexOf(key) : (key) => partitionCount - 1 - bounds.indexOf(key);
    }
    case 'custom': {
      const partitioner = closure('partitioner') as Partitioner;
      return (key) => {
        const partition = partitioner.getPartition(key);
        if (Number.isInteger(partition) && partition >= 0 && partition < partitionCount) return partition;
        throw new RangeError(
          `getPartition() must give a whole number from 0 to ${partitionCount - 1}, ` +
            `but for the key ${show(key)} it gave ${show(partition)}.`,
        );
      };
    }
  }
}
