import type { Chance } from '../ports/index.ts';
import type {
  BlockChunk,
  DriverService,
  ExecutorService,
  PeerMethod,
  ScopeUpdates,
  WorkerService,
} from '../protocol/messages.ts';
import type { ReplyOf, RequestOf, Rpc } from '../protocol/rpc.ts';
import { blockIdOf, type CacheSpec, tiersOf } from '../protocol/storage-level.ts';
import type { BlockStore, BlockUser, StoreEnvironment } from './block-store.ts';
import { DamagedBlockError, type DiskCopy, readPieces, toBytes, toRecords, writeDiskCopy } from './contents.ts';
import type { MemoryPool, Reservation } from './memory-pool.ts';
import type { RunningTask } from './running-task.ts';
import { OpenFiles } from './scratch.ts';

export type DriverClient = Pick<Rpc<DriverService & WorkerService, ExecutorService>, 'ask'>;

/** All of a peer's block. One too large for a single chunk is in a temporary file of the attempt's. */
export interface FetchedBlock {
  readonly source: readonly Uint8Array[] | DiskCopy;
  readonly bytes: number;
  readonly updates: readonly ScopeUpdates[];
}

/** Blocks between executors: reading a peer's, serving our own, and keeping copies. */
export class Peers {
  readonly #environment: StoreEnvironment;
  readonly #store: BlockStore;
  readonly #driver: DriverClient;
  readonly #chance: Chance;

  constructor(environment: StoreEnvironment, store: BlockStore, driver: DriverClient, chance: Chance) {
    this.#environment = environment;
    this.#store = store;
    this.#driver = driver;
    this.#chance = chance;
  }

  /** Takes the whole block before any of it is used, so that a peer that fails midway can be passed over. */
  async fetch(task: RunningTask, cache: CacheSpec, partition: number): Promise<FetchedBlock | undefined> {
    const blockId = blockIdOf(cache, partition);
    const wait = <T>(reply: Promise<T>): Promise<T> => task.wait('fetch', blockId, reply);
    const locations = await wait(this.#driver.ask('blockLocations', { cacheId: cache.cacheId, partition }));
    for (const executorId of this.#shuffled(locations)) {
      try {
        const first = await wait(this.#ask(executorId, 'fetchBlock', { blockId, from: 0 }));
        if (!first) continue;
        const { frames, updates } = first;
        if (first.last) return { source: frames, bytes: frames.reduce((sum, { length }) => sum + length, 0), updates };
        const source = await writeDiskCopy(task.files, blockId, this.#frames(executorId, blockId, first, wait));
        return { source, bytes: source.bytes, updates };
      } catch {
        task.check();
      }
    }
    return undefined;
  }

  /** Has peers copy a block on which the caller holds a read lock, and warns if too few do. */
  async replicate(task: RunningTask, cache: CacheSpec, partition: number): Promise<void> {
    const wanted = tiersOf(cache.level).copies - 1;
    if (wanted === 0) return;
    const blockId = blockIdOf(cache, partition);
    const request = { cache, partition, source: this.#environment.executorId };
    const peers = this.#shuffled(await task.wait('driver', 'peers', this.#driver.ask('peers', null)));
    let copies = 0;
    // One more peer than needed, to stand in for one that fails.
    for (const executorId of peers.slice(0, wanted + 1)) {
      const copied = this.#ask(executorId, 'replicate', request).catch(() => false);
      if (await task.wait('fetch', blockId, copied)) copies++;
      if (copies === wanted) return;
    }
    this.#environment.warn(
      `Some blocks of RDD ${cache.rddId} have fewer copies than ${cache.level} asks for: no other executor took one.`,
    );
  }

  /** Serves the next chunk of a block. No lock is held between chunks, so a reader that dies leaves nothing behind. */
  async serve({ blockId, from }: RequestOf<ExecutorService, 'fetchBlock'>): Promise<BlockChunk | null> {
    const block = this.#store.blocks.get(blockId);
    const lock = block && (await this.#store.systemLocks.lock(block.actor, 'serving', 'read'));
    if (!block || !lock) return null;
    try {
      return await this.#asUser(blockId, async (user) => {
        const contents = block.contents!;
        if (from === 0 && !contents.memory) await this.#store.promote(block, 'bytes', user);
        this.#store.touch(block);
        const chunk = { token: block.token, frames: [] as Uint8Array[], last: true, updates: block.updates };
        let bytes = 0;
        for await (const piece of readPieces(user.files, contents, from)) {
          if (bytes >= this.#environment.settings.blockChunkBytes) return { ...chunk, last: false };
          const frame = toBytes(piece);
          chunk.frames.push(frame);
          bytes += frame.length;
        }
        return chunk;
      });
    } catch (error) {
      lock.release();
      if (error instanceof DamagedBlockError) await this.#store.discard(block);
      throw error;
    } finally {
      lock.release();
    }
  }

  /** Stores a replica of a peer's block. A replica is not replicated further. */
  async receive({ cache, partition, source }: RequestOf<ExecutorService, 'replicate'>): Promise<boolean> {
    const block = this.#store.entry(cache, partition);
    const { blockId } = block;
    // Waiting for another writer could deadlock two executors that are sending each other the same block.
    const lock = this.#store.systemLocks.tryLock(block.actor, 'replica', 'create');
    try {
      if (lock?.access !== 'write') return true;
      const first = await this.#ask(source, 'fetchBlock', { blockId, from: 0 });
      if (!first) return false;
      return await this.#asUser(blockId, async (user) => {
        const batches = decoded(this.#frames(source, blockId, first));
        const contents = await this.#store.unroll(cache, partition, batches, user);
        if ('uncached' in contents) return false;
        this.#store.install(block, lock, contents, first.updates, user);
        return true;
      });
    } finally {
      lock?.release();
    }
  }

  async *#frames(
    executorId: string,
    blockId: string,
    first: BlockChunk,
    wait = <T>(reply: Promise<T>): Promise<T> => reply,
  ): AsyncGenerator<Uint8Array> {
    for (let chunk: BlockChunk | null = first, from = 0; ;) {
      yield* chunk.frames;
      if (chunk.last) return;
      from += chunk.frames.length;
      chunk = await wait<BlockChunk | null>(this.#ask(executorId, 'fetchBlock', { blockId, from }));
      if (chunk?.token !== first.token)
        throw new Error(`Block ${blockId} left executor ${executorId} during the read.`);
    }
  }

  async #asUser<T>(blockId: string, work: (user: BlockUser) => Promise<T>): Promise<T> {
    const files = new OpenFiles(this.#environment.scratch);
    const unrolls: [MemoryPool, Reservation][] = [];
    const openUnroll = (pool: MemoryPool): Reservation => {
      const reservation = pool.open('unroll', `peer:${blockId}`);
      unrolls.push([pool, reservation]);
      return reservation;
    };
    try {
      return await work({ files, updatedBlocks: [], openUnroll, pace: async () => {} });
    } finally {
      for (const [pool, reservation] of unrolls) if (reservation.kind === 'unroll') pool.release(reservation);
      await files.dispose();
    }
  }

  #ask<Method extends PeerMethod>(
    executorId: string,
    method: Method,
    request: RequestOf<ExecutorService, Method>,
  ): Promise<ReplyOf<ExecutorService, Method>> {
    return this.#driver.ask('askPeer', { executorId, method, request }) as Promise<ReplyOf<ExecutorService, Method>>;
  }

  #shuffled(executorIds: readonly string[]): string[] {
    return executorIds
      .filter((executorId) => executorId !== this.#environment.executorId)
      .map((executorId) => ({ executorId, rank: this.#chance.random() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ executorId }) => executorId);
  }
}

async function* decoded(frames: AsyncIterable<Uint8Array>): AsyncGenerator<unknown[]> {
  for await (const frame of frames) yield toRecords(frame);
}
