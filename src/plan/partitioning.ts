import type { Packed } from './packed.ts';
import type { Partitioner } from './partitioner.ts';
import type { RangePartitioner } from './range-partitioner.ts';

/** How an executor finds a key's partition. With `direct`, the key is the partition's number. */
export type Routing =
  | { readonly kind: 'hash' | 'direct' }
  | { readonly kind: 'range'; readonly ascending: boolean; readonly bounds: Packed<readonly unknown[]> }
  | { readonly kind: 'custom'; readonly partitioner: Packed<Partitioner> };

/** How keys are spread over partitions. */
export interface Partitioning {
  readonly partitionCount: number;
  readonly routing: Routing;
  /** The object that a `range` or `custom` routing was packed from. It decides equality, and the user gets it back. */
  readonly original?: Partitioner;
  /** While records carry internal keys: the partitioning that they have again once those keys are removed. */
  readonly unkeyed?: Partitioning;
}

export function isSamePartitioning(a: Partitioning | undefined, b: Partitioning | undefined): boolean {
  if (!a || !b || a.partitionCount !== b.partitionCount) return false;
  if (a === b || (a.routing.kind === 'hash' && b.routing.kind === 'hash')) return true;
  if (!a.original || !b.original) return false;
  return a.original === b.original || a.original.equals?.(b.original) === true;
}

export const byHash = (partitionCount: number): Partitioning => ({
  partitionCount: Math.max(1, partitionCount),
  routing: { kind: 'hash' },
});

export function byRange(original: RangePartitioner, packKeys: <T>(keys: T) => Packed<T>): Partitioning {
  const { numPartitions, ascending, bounds } = original;
  return { partitionCount: numPartitions, routing: { kind: 'range', ascending, bounds: packKeys(bounds) }, original };
}

/** Says that keys belong where they are, without a partitioner. It equals only itself, and the user never sees it. */
export const directPartitioning = (partitionCount: number, unkeyed?: Partitioning): Partitioning => ({
  partitionCount,
  routing: { kind: 'direct' },
  unkeyed,
});
