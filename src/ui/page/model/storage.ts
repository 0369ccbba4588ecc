import type { LineOf, LoggedRdd } from '../../log.ts';

export interface TrackedBlock {
  readonly blockId: string;
  readonly executorId: string;
  readonly cache: Cache;
  status?: LineOf<'blockUpdated'>;
  hits: number;
  evictions: number;
  /**
   * Why it has gone. The log says that a block was evicted only when the attempt that did it ends,
   * and until then it counts as removed.
   */
  fate?: 'removed' | 'evicted' | 'lost';
  /** It has left memory, and no attempt has yet reported evicting it. */
  hasLeftMemory: boolean;
}

/** One spell of an RDD being persisted. After `unpersist()`, `persist()` begins another. */
export interface Cache {
  /** Such as `rdd_4` or `rdd_4v1`. */
  readonly cacheId: string;
  readonly rddId: number;
  level: string | undefined;
  readonly blocks: Set<TrackedBlock>;
  /** By partition, how many executors hold it now. It has no entry for one that none holds. */
  readonly copies: Map<number, number>;
  /** The partitions that an attempt has computed to the end, whether or not they found room. */
  readonly computed: Set<number>;
  misses: number;
}

/** Beyond this, blocks that have gone are no longer listed. */
const MAX_BLOCKS = 50_000;

function parseBlockId(blockId: string): { cacheId: string; rddId: number; partitionId: number } {
  const [, cacheId = blockId, rddId, partitionId] = /^(rdd_(\d+)(?:v\d+)?)_(\d+)$/.exec(blockId) ?? [];
  return { cacheId, rddId: Number(rddId), partitionId: Number(partitionId) };
}

/** Of the partitions that were computed and are not held, how many met each fate. */
export function absencesOf({ blocks, copies, computed }: Cache): Map<string, number> {
  const fates = new Map<number, string>([...computed].map((partitionId) => [partitionId, 'did not fit']));
  for (const { status, fate } of blocks) if (status && fate) fates.set(status.partitionId, fate);
  const counts = new Map<string, number>();
  for (const [partitionId, fate] of fates) if (!copies.has(partitionId)) counts.set(fate, (counts.get(fate) ?? 0) + 1);
  return counts;
}

/** The persisted RDDs, and their blocks on every executor. */
export class Storage {
  readonly blocks = new Map<string, TrackedBlock>();
  /** In the order in which they were first used. */
  readonly caches = new Map<string, Cache>();
  /** By id, each persisted RDD as the latest job saw it. */
  readonly rdds = new Map<number, LoggedRdd>();
  readonly #latestCaches = new Map<number, Cache>();

  /** How many of an RDD's partitions are held now. */
  cachedCountOf(rddId: number): number {
    return this.#latestCaches.get(rddId)?.copies.size ?? 0;
  }

  update(status: LineOf<'blockUpdated'>, isExecutorLost: boolean): void {
    const block = this.#blockOf(status.blockId, status.executorId);
    const { cache, status: before } = block;
    const isInMemory = (at: TrackedBlock['status']): boolean =>
      at !== undefined && at.memoryBytes + at.offHeapBytes > 0;
    if (isInMemory(before) && !isInMemory(status)) block.hasLeftMemory = true;
    const copies = (cache.copies.get(status.partitionId) ?? 0) + Number(status.stored) - Number(before?.stored ?? 0);
    if (copies > 0) cache.copies.set(status.partitionId, copies);
    else cache.copies.delete(status.partitionId);
    cache.level = status.level;
    block.status = status;
    block.fate = status.stored ? undefined : isExecutorLost ? 'lost' : 'removed';
    if (!status.stored && this.blocks.size > MAX_BLOCKS) this.#forget(block);
  }

  /** An attempt has reported leaving a block outside memory. Says whether that was an eviction. */
  displace(blockId: string, executorId: string): boolean {
    const block = this.blocks.get(`${blockId}@${executorId}`);
    if (!block?.hasLeftMemory) return false;
    block.hasLeftMemory = false;
    block.evictions++;
    if (!block.status!.stored) block.fate = 'evicted';
    return true;
  }

  hit(blockId: string, executorId: string): void {
    this.#blockOf(blockId, executorId).hits++;
  }

  miss(blockId: string): void {
    this.#cacheOf(blockId).misses++;
  }

  noteComputed(blockId: string): void {
    this.#cacheOf(blockId).computed.add(parseBlockId(blockId).partitionId);
  }

  #forget(block: TrackedBlock): void {
    const { blockId, executorId, cache } = block;
    this.blocks.delete(`${blockId}@${executorId}`);
    cache.blocks.delete(block);
    cache.computed.delete(block.status!.partitionId);
    if (cache.blocks.size === 0) this.caches.delete(cache.cacheId);
  }

  #cacheOf(blockId: string): Cache {
    const { cacheId, rddId } = parseBlockId(blockId);
    let cache = this.caches.get(cacheId);
    if (!cache) {
      const level = this.rdds.get(rddId)?.level;
      cache = { cacheId, rddId, level, blocks: new Set(), copies: new Map(), computed: new Set(), misses: 0 };
      this.caches.set(cacheId, cache);
      this.#latestCaches.set(rddId, cache);
    }
    return cache;
  }

  #blockOf(blockId: string, executorId: string): TrackedBlock {
    const key = `${blockId}@${executorId}`;
    let block = this.blocks.get(key);
    if (!block) {
      block = { blockId, executorId, cache: this.#cacheOf(blockId), hits: 0, evictions: 0, hasLeftMemory: false };
      this.blocks.set(key, block);
      block.cache.blocks.add(block);
    }
    return block;
  }
}
