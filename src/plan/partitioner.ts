import { checkValue, isIntegerBetween } from '../check/index.ts';
import { hashKey } from '../codec/index.ts';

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
