import type { Collector } from '../../ports/index.ts';
import type { BlockStatus, CacheSpec, StorageLevel } from '../../protocol/storage-level.ts';
import type { Emit } from '../events.ts';
import type { ExecutorHandle, ExecutorPool } from '../executors/executor-pool.ts';

/** A persisted RDD's blocks. It does not refer to the RDD, which must be free to become unreachable. */
export interface CacheEntry {
  spec: CacheSpec;
  /** By partition, what each executor holds. */
  locations: Map<number, Map<string, BlockStatus>>;
  /** By partition, the executor of each running attempt that is expected to load the block. */
  loaders: Map<number, Map<string, string>>;
  taints: ReadonlySet<number>;
}

/** Where the cached blocks are, and where they are about to be. */
export class Caches {
  readonly #pool: ExecutorPool;
  readonly #collector: Collector;
  readonly #emit: Emit;
  readonly #entries = new Map<string, CacheEntry>();
  #serial = 0;

  constructor(pool: ExecutorPool, collector: Collector, emit: Emit) {
    this.#pool = pool;
    this.#collector = collector;
    this.#emit = emit;
  }

  /** The blocks are removed once `owner` is unreachable. */
  open(owner: object, rddId: number, level: StorageLevel, isRepeat: boolean): CacheEntry {
    const spec = this.#specOf(rddId, level, isRepeat);
    const entry: CacheEntry = { spec, locations: new Map(), loaders: new Map(), taints: new Set() };
    this.#entries.set(entry.spec.cacheId, entry);
    this.#collector.whenUnreachable(owner, this.close.bind(this, entry));
    return entry;
  }

  /** Resolves when every executor has removed its blocks, or gone. */
  async close(entry: CacheEntry): Promise<void> {
    const { cacheId } = entry.spec;
    if (!this.#entries.delete(cacheId)) return;
    [entry.locations, entry.loaders] = [new Map(), new Map()];
    await Promise.all(this.#pool.ready.map((executor) => remove(executor, cacheId)));
  }

  /** Drops an RDD's blocks, and leaves it persisted. New ones get new ids, so that the two can never be mixed. */
  empty(entry: CacheEntry): void {
    void this.close(entry);
    entry.spec = this.#specOf(entry.spec.rddId, entry.spec.level, true);
    this.#entries.set(entry.spec.cacheId, entry);
  }

  /** Drops the blocks that came from a shuffle's last run. */
  rollBack(shuffleId: number): void {
    for (const entry of [...this.#entries.values()]) if (entry.taints.has(shuffleId)) this.empty(entry);
  }

  holdersOf(cacheId: string, partition: number): string[] {
    return [...(this.#entries.get(cacheId)?.locations.get(partition)?.keys() ?? [])];
  }

  loadersOf(cacheId: string, partition: number): string[] {
    return [...(this.#entries.get(cacheId)?.loaders.get(partition)?.values() ?? [])];
  }

  /** Notes that an attempt is about to load a block, until the function that it returns is called. */
  expectLoad(cacheId: string, partition: number, attemptId: string, executorId: string): () => void {
    const all = this.#entries.get(cacheId)?.loaders;
    const loaders = all?.get(partition) ?? new Map<string, string>();
    loaders.set(attemptId, executorId);
    all?.set(partition, loaders);
    return () => {
      loaders.delete(attemptId);
      if (loaders.size === 0) all?.delete(partition);
    };
  }

  update(executor: ExecutorHandle, cacheId: string, status: BlockStatus): void {
    const { executorId } = executor;
    this.#emit('blockUpdated', { ...status, executorId });
    const locations = this.#entries.get(cacheId)?.locations;
    // An attempt that was already running may store a block after its RDD was unpersisted.
    if (!locations && status.stored) void remove(executor, cacheId);
    if (!locations) return;
    const holders = locations.get(status.partitionId) ?? new Map<string, BlockStatus>();
    if (status.stored) holders.set(executorId, status);
    else holders.delete(executorId);
    if (holders.size > 0) locations.set(status.partitionId, holders);
    else locations.delete(status.partitionId);
  }

  dropExecutor(executor: ExecutorHandle): void {
    for (const [cacheId, { locations }] of this.#entries) {
      for (const holders of [...locations.values()]) {
        const status = holders.get(executor.executorId);
        if (status)
          this.update(executor, cacheId, { ...status, stored: false, memoryBytes: 0, offHeapBytes: 0, diskBytes: 0 });
      }
    }
  }

  #specOf(rddId: number, level: StorageLevel, isRepeat: boolean): CacheSpec {
    return { cacheId: isRepeat ? `rdd_${rddId}v${++this.#serial}` : `rdd_${rddId}`, rddId, level };
  }
}

/** A request fails only if the executor has gone, and its blocks with it. */
const remove = ({ rpc }: ExecutorHandle, cacheId: string): Promise<void> =>
  rpc.ask('removeCache', { cacheId }).catch(() => {});
