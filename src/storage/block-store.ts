import { blockInfoMachine } from '../../machines/block-info.ts';
import type { ActorHost } from '../actors/actor-host.ts';
import type { Lock } from '../glue/claimant.ts';
import { type BlockActor, type SystemLock, SystemLocks } from '../glue/system-locks.ts';
import { messageOf } from '../protocol/errors.ts';
import type { ScopeUpdates } from '../protocol/messages.ts';
import type { Settings } from '../protocol/settings.ts';
import { blockIdOf, type BlockStatus, type CacheSpec, tiersOf } from '../protocol/storage-level.ts';
import { readDiskCopy, sampleOf, toRecords, unroll, writeDiskCopy } from './contents.ts';
import type { Contents, MemoryCopy, Uncached, Piece } from './contents.ts';
import { type Evictor, MemoryPool, type Reservation, type Victim } from './memory-pool.ts';
import { OpenFiles, type Scratch } from './scratch.ts';
import type { MemoryPools } from './task-memory.ts';

/** A block of this executor. Its contents are touched only under its actor's lock. */
export interface Block {
  readonly blockId: string;
  readonly cache: CacheSpec;
  readonly partition: number;
  readonly actor: BlockActor;
  contents?: Contents;
  /** Changes each time that the block is written, so that a peer reading it in chunks can tell. */
  token: string;
  /** What computing it added to accumulators, for attempts that read it instead. */
  updates: readonly ScopeUpdates[];
}

export interface StoreEnvironment {
  readonly executorId: string;
  readonly settings: Settings;
  readonly actors: ActorHost;
  readonly scratch: Scratch;
  /** Tells the driver a block's new status. */
  report(cacheId: string, status: BlockStatus): void;
  warn(message: string): void;
}

/** Whoever is reading or writing a block: an attempt, or work for a peer. */
export interface BlockUser {
  readonly files: OpenFiles;
  readonly updatedBlocks: BlockStatus[];
  openUnroll(pool: MemoryPool): Reservation;
  pace(): Promise<void>;
}

/** The blocks of one executor, and their eviction, promotion from disk and removal. */
export class BlockStore implements Evictor {
  readonly pools: MemoryPools;
  readonly systemLocks: SystemLocks;
  readonly blocks = new Map<string, Block>();
  readonly #environment: StoreEnvironment;
  /** Least recently used first. */
  readonly #inMemory = new Set<Block>();
  #serial = 0;

  constructor(environment: StoreEnvironment) {
    const { memoryBytes, heapFraction, offHeapFraction } = environment.settings;
    this.#environment = environment;
    this.systemLocks = new SystemLocks(environment.executorId);
    this.pools = {
      heap: new MemoryPool(Math.floor(memoryBytes * heapFraction), this),
      offHeap: new MemoryPool(Math.floor(memoryBytes * offHeapFraction), this),
    };
  }

  /** A name that no earlier block or gate with this id has had, on this executor or another. */
  uniqueName(blockId: string): string {
    return `${blockId}@${this.#environment.executorId}#${this.#serial++}`;
  }

  /** The block, with a new actor if it had none. The caller must ask for its lock at once. */
  entry(cache: CacheSpec, partition: number): Block {
    const blockId = blockIdOf(cache, partition);
    const known = this.blocks.get(blockId);
    if (known) return known;
    const input = { blockId, level: cache.level };
    const actor = this.#environment.actors.start(blockInfoMachine, this.uniqueName(blockId), input);
    const block = { blockId, cache, partition, actor, token: '', updates: [] };
    this.blocks.set(blockId, block);
    actor.subscribe({ complete: () => this.blocks.delete(blockId) });
    return block;
  }

  /** Unrolls a partition at its level. The result is `user`'s own until it is installed. */
  async unroll(
    cache: CacheSpec,
    partition: number,
    batches: AsyncGenerator<unknown[]>,
    user: BlockUser,
  ): Promise<Contents | Uncached> {
    const tiers = tiersOf(cache.level);
    const target = { blockId: blockIdOf(cache, partition), tiers, files: user.files };
    if (!tiers.memory) return unroll(batches, target);
    const pool = this.pools[tiers.memory];
    const reservation = user.openUnroll(pool);
    const growth = { sparedRddId: cache.rddId, updatedBlocks: user.updatedBlocks };
    const grow = (toBytes: number): Promise<boolean> => pool.growStorage(reservation, toBytes, growth);
    const startBytes = this.#environment.settings.unrollStartBytes;
    try {
      return await unroll(batches, { ...target, memory: { pool, reservation, startBytes, grow } });
    } catch (error) {
      pool.release(reservation);
      await batches.return(undefined);
      throw error;
    }
  }

  /** Makes complete contents the block's own, and turns its creator into its first reader. */
  install(block: Block, lock: Lock, contents: Contents, updates: readonly ScopeUpdates[], user: BlockUser): void {
    block.contents = contents;
    block.token = this.uniqueName(block.blockId);
    block.updates = updates;
    if (contents.memory) this.#adopt(block, contents.memory);
    if (contents.disk) user.files.keep(contents.disk.path);
    lock.downgrade((contents.memory ?? contents.disk)!.bytes);
    user.updatedBlocks.push(this.#report(block));
  }

  touch(block: Block): void {
    if (this.#inMemory.delete(block)) this.#inMemory.add(block);
  }

  /**
   * Copies a block from disk to memory, if its level has memory and there is room. The caller holds a read lock. Says
   * whether it read the whole file, and so found it sound.
   */
  async promote(block: Block, asked: 'records' | 'bytes', user: BlockUser): Promise<boolean> {
    const contents = block.contents!;
    const tiers = tiersOf(block.cache.level);
    if (!tiers.memory) return false;
    const asObjects = tiers.objects && asked === 'records';
    const bytes = asObjects ? contents.objectBytes : contents.disk!.bytes;
    const pool = this.pools[tiers.memory];
    const reservation = user.openUnroll(pool);
    try {
      const growth = { sparedRddId: block.cache.rddId, updatedBlocks: user.updatedBlocks };
      if (!(await pool.growStorage(reservation, bytes, growth))) return false;
      const pieces: Piece[] = [];
      for await (const frame of readDiskCopy(user.files, contents.disk!)) {
        pieces.push(asObjects ? await toRecords(frame) : frame);
        await user.pace();
      }
      // Another reader may have promoted it meanwhile, or this one's attempt may have ended and lost its lock.
      if (!contents.memory && pool.reservations.has(reservation)) {
        contents.memory = { pieces, pool, reservation, bytes, sample: sampleOf(pieces) };
        this.#adopt(block, contents.memory);
        user.updatedBlocks.push(this.#report(block));
      }
      return true;
    } finally {
      if (reservation.kind === 'unroll') pool.release(reservation);
    }
  }

  /** Removes a block once its readers have finished. */
  async remove(block: Block): Promise<void> {
    const lock = await this.systemLocks.lock(block.actor, 'removal', 'remove');
    if (lock) await this.#destroy(block, lock);
  }

  async removeCache(cacheId: string): Promise<void> {
    await Promise.all(
      [...this.blocks.values()].filter(({ cache }) => cache.cacheId === cacheId).map((block) => this.remove(block)),
    );
  }

  /** Drops a block whose file is damaged. Says whether it is gone already, rather than waiting for other readers. */
  async discard(block: Block): Promise<boolean> {
    if (this.blocks.get(block.blockId) !== block) return true;
    const lock = this.systemLocks.tryLock(block.actor, 'removal', 'remove');
    if (lock) await this.#destroy(block, lock);
    else {
      this.#environment.report(block.cache.cacheId, statusOf({ ...block, contents: undefined }));
      void this.remove(block);
    }
    return lock !== undefined;
  }

  chooseVictims(pool: MemoryPool, bytes: number, sparedRddId: number | undefined): Victim[] {
    const victims: Victim[] = [];
    let freed = 0;
    for (const block of this.#inMemory) {
      if (freed >= bytes) break;
      const memory = block.contents!.memory!;
      if (memory.pool !== pool || block.cache.rddId === sparedRddId) continue;
      const lock = this.systemLocks.tryLock(block.actor, 'eviction', 'write');
      if (!lock) continue;
      victims.push({ reservation: memory.reservation, evict: () => this.#evict(block, lock), spare: lock.release });
      freed += memory.bytes;
    }
    if (freed >= bytes) return victims;
    for (const victim of victims) victim.spare();
    return [];
  }

  evictionFailed(error: unknown): void {
    this.#environment.warn(`A cached block stays in memory, because it cannot be moved to disk. ${messageOf(error)}`);
  }

  async #evict(block: Block, lock: SystemLock): Promise<BlockStatus> {
    const contents = block.contents!;
    if (tiersOf(block.cache.level).disk && !contents.disk) {
      const files = new OpenFiles(this.#environment.scratch);
      // If this fails, the next eviction should try the other blocks first.
      this.touch(block);
      contents.disk = await writeDiskCopy(files, block.blockId, contents.memory!.pieces);
    }
    this.#inMemory.delete(block);
    contents.memory = undefined;
    if (!contents.disk) block.contents = undefined;
    const status = this.#report(block);
    if (contents.disk) lock.release();
    else lock.remove();
    return status;
  }

  async #destroy(block: Block, lock: SystemLock): Promise<void> {
    const { memory, disk } = block.contents!;
    block.contents = undefined;
    this.#inMemory.delete(block);
    memory?.pool.release(memory.reservation);
    this.#report(block);
    lock.remove();
    if (disk) await this.#environment.scratch.remove(disk.path);
  }

  #adopt(block: Block, { pool, reservation, bytes }: MemoryCopy): void {
    pool.handToBlock(reservation, block.blockId, bytes);
    this.#inMemory.add(block);
  }

  #report(block: Block): BlockStatus {
    const status = statusOf(block);
    this.#environment.report(block.cache.cacheId, status);
    return status;
  }
}

function statusOf({ blockId, cache: { rddId, level }, partition, contents }: Block): BlockStatus {
  const inMemory = contents?.memory?.bytes ?? 0;
  const isOffHeap = tiersOf(level).memory === 'offHeap';
  return {
    blockId,
    rddId,
    partitionId: partition,
    level,
    stored: contents !== undefined,
    memoryBytes: isOffHeap ? 0 : inMemory,
    offHeapBytes: isOffHeap ? inMemory : 0,
    diskBytes: contents?.disk?.bytes ?? 0,
  };
}
