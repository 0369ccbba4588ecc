import { checkOptions, checkValue, isBoolean, isIntegerBetween } from '../check/index.ts';
import { cloneRecord, compareKeys, keysEqual, RangeBounds } from '../codec/index.ts';
import { MAX_PARTITIONS, type Partitioner } from './partitioner.ts';

export interface RangePartitionerOptions {
  /** With false, the first partition has the largest keys. Default true. */
  readonly ascending?: boolean;
  /** Any beyond the default stay empty. Default: one more than there are bounds. */
  readonly numPartitions?: number;
}

/** Kept outside the partitioner, so that it travels as its public fields. */
const searches = new WeakMap<object, RangeBounds>();

/** Spreads keys by their order: each range ends at its bound, which it includes. Sorting makes one from a sample. */
export class RangePartitioner<K = unknown> implements Partitioner {
  readonly numPartitions: number;
  /** Smallest first, whatever `ascending` is. */
  readonly bounds: readonly K[];
  readonly ascending: boolean;

  constructor(bounds: readonly K[], options?: RangePartitionerOptions) {
    checkValue('The bounds of a RangePartitioner', bounds, {
      expected: `an array of fewer than ${MAX_PARTITIONS} keys, each larger than the one before`,
      test: (value) =>
        Array.isArray(value) &&
        value.length < MAX_PARTITIONS &&
        value.every((bound, index) => index === 0 || compareKeys(value[index - 1], bound) < 0),
    });
    checkOptions('a RangePartitioner', options, {
      ascending: isBoolean,
      numPartitions: isIntegerBetween(bounds.length + 1, MAX_PARTITIONS),
    });
    this.numPartitions = options?.numPartitions ?? bounds.length + 1;
    this.bounds = Object.freeze(bounds.map(cloneRecord));
    this.ascending = options?.ascending ?? true;
  }

  getPartition(key: unknown): number {
    if (!searches.has(this)) searches.set(this, new RangeBounds(this.bounds));
    const range = searches.get(this)!.indexOf(key);
    return this.ascending ? range : this.numPartitions - 1 - range;
  }

  equals(other: Partitioner): boolean {
    return (
      other instanceof RangePartitioner &&
      other.getPartition === this.getPartition &&
      other.numPartitions === this.numPartitions &&
      other.ascending === this.ascending &&
      keysEqual(other.bounds, this.bounds)
    );
  }
}
