const BASE_LEVELS = {
  MEMORY_ONLY: { memory: 'heap', objects: true, disk: false },
  MEMORY_ONLY_SER: { memory: 'heap', objects: false, disk: false },
  MEMORY_AND_DISK: { memory: 'heap', objects: true, disk: true },
  MEMORY_AND_DISK_SER: { memory: 'heap', objects: false, disk: true },
  DISK_ONLY: { memory: null, objects: false, disk: true },
  OFF_HEAP: { memory: 'offHeap', objects: false, disk: true },
} as const;

type BaseLevel = keyof typeof BASE_LEVELS;

/** Where a persisted RDD is kept. `_SER` holds bytes rather than objects, and `_2` keeps a copy on a second executor. */
export type StorageLevel = BaseLevel | `${BaseLevel}_2`;

export const STORAGE_LEVELS = Object.keys(BASE_LEVELS).flatMap((name) => [name, `${name}_2`]) as StorageLevel[];

export type MemoryKind = 'heap' | 'offHeap';

export interface Tiers {
  readonly memory: MemoryKind | null;
  /** Whether memory holds the records themselves, rather than bytes. */
  readonly objects: boolean;
  readonly disk: boolean;
  readonly copies: number;
}

export function tiersOf(level: StorageLevel): Tiers {
  const base = level.replace(/_2$/, '') as BaseLevel;
  return { ...BASE_LEVELS[base], copies: base === level ? 1 : 2 };
}

/** A persisted RDD. It gets a new `cacheId` each time that it is persisted, so old blocks are never taken for new. */
export interface CacheSpec {
  readonly cacheId: string;
  readonly rddId: number;
  readonly level: StorageLevel;
}

export function blockIdOf({ cacheId }: CacheSpec, partition: number): string {
  return `${cacheId}_${partition}`;
}

/** What one executor holds of a block. */
export interface BlockStatus {
  readonly blockId: string;
  readonly rddId: number;
  readonly partitionId: number;
  readonly level: StorageLevel;
  /** False once the block is in no tier. */
  readonly stored: boolean;
  readonly memoryBytes: number;
  readonly offHeapBytes: number;
  readonly diskBytes: number;
}
