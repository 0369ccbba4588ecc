// This folder holds an executor's cached blocks, its memory budget and its temporary files. Start here for the cache,
// whose blocks are kept by block-store.ts, and at memory-pool.ts for the budget.
import { loadingGateMachine } from '../../machines/loading-gate.ts';
import type { ContentSample } from '../codec/index.ts';
import type { Lock } from '../glue/claimant.ts';
import { Gates } from '../glue/gates.ts';
import type { Chance } from '../ports/index.ts';
import type { ScopeUpdates } from '../protocol/messages.ts';
import { blockIdOf, type CacheSpec } from '../protocol/storage-level.ts';
import { type Block, BlockStore, type BlockUser, type StoreEnvironment } from './block-store.ts';
import { type Contents, DamagedBlockError, type Piece, readDiskCopy, readPieces, toRecords } from './contents.ts';
import { type DriverClient, Peers } from './peers.ts';
import type { RunningTask } from './running-task.ts';

type Batches = AsyncGenerator<unknown[]>;

/** One attempt's request for one partition of a persisted RDD. */
export interface PartitionRequest {
  readonly task: RunningTask;
  readonly cache: CacheSpec;
  readonly partition: number;
  /** False in a local run, which reads the cache but leaves nothing in it. */
  readonly mayStore: boolean;
  readonly determinate: boolean;
  /** `updates` gives what computing it added to accumulators, once the batches are exhausted. */
  compute(): { batches: Batches; updates(): readonly ScopeUpdates[] };
  /** Takes the updates of the attempt that computed a block which this one only read. */
  replay(updates: readonly ScopeUpdates[]): void;
}

const READ_METHODS = { memory: 'inputMemoryBytes', disk: 'inputDiskBytes', network: 'inputNetworkBytes' } as const;

/** Gives attempts the partitions of persisted RDDs: from the cache, or by computing them once behind a gate. */
export class BlockManager {
  readonly store: BlockStore;
  readonly peers: Peers;
  readonly gates: Gates;
  readonly #environment: StoreEnvironment;
  /** The RDDs whose cached records have been seen to change. One warning for each is enough. */
  readonly #changedRdds = new Set<number>();

  constructor(environment: StoreEnvironment, driver: DriverClient, chance: Chance) {
    this.#environment = environment;
    this.store = new BlockStore(environment);
    this.peers = new Peers(environment, this.store, driver, chance);
    this.gates = new Gates((blockId) =>
      environment.actors.start(loadingGateMachine, this.store.uniqueName(blockId), { blockId }),
    );
  }

  async *getOrCompute(request: PartitionRequest): Batches {
    let delivered = 0;
    try {
      for await (const batch of await this.#obtain(request)) {
        delivered += batch.length;
        yield batch;
      }
      return;
    } catch (error) {
      // A file can go bad after it was checked. If the order repeats, the read can go on from where it stopped.
      if (!(error instanceof DamagedBlockError) || (delivered > 0 && !request.determinate)) throw error;
    }
    for await (const batch of request.compute().batches) {
      if (delivered < batch.length) yield batch.slice(Math.max(0, delivered));
      delivered -= batch.length;
    }
  }

  async #obtain(request: PartitionRequest): Promise<Batches> {
    const { task, cache, partition } = request;
    const blockId = blockIdOf(cache, partition);
    let stored = false;
    const found = request.mayStore
      ? await this.gates.getOrLoad<Batches | 'removing'>(task, blockId, {
          lookUp: () => this.#lookUp(request),
          load: async () => {
            const loaded = await this.#load(request);
            stored = loaded.stored;
            return loaded.batches;
          },
          isStored: () => this.store.blocks.get(blockId)?.contents !== undefined,
        })
      : await this.#lookUp(request);
    if (stored) await this.peers.replicate(task, cache, partition);
    return typeof found === 'string' ? request.compute().batches : found;
  }

  /** `removing` is a miss after which the partition must not be stored, since the old block is still in the way. */
  async #lookUp(request: PartitionRequest): Promise<Batches | 'missing' | 'removing'> {
    const { task, cache, partition } = request;
    const local = await this.#lookUpLocally(request);
    if (typeof local !== 'string') return local;
    const fetched = await this.peers.fetch(task, cache, partition);
    if (!fetched) return local;
    const { source } = fetched;
    const pieces = 'path' in source ? readDiskCopy(task.files, source) : source;
    const batches = decode(task, pieces, async () => ('path' in source ? task.files.remove(source.path) : undefined));
    return hit(request, 'network', fetched.bytes, fetched.updates, batches);
  }

  async #lookUpLocally(request: PartitionRequest): Promise<Batches | 'missing' | 'removing'> {
    const { task, cache, partition } = request;
    const block = this.store.blocks.get(blockIdOf(cache, partition));
    if (!block) return 'missing';
    const lock = await task.lock(block.blockId, () => block.actor, 'read');
    if (lock === 'missing' || lock === 'removing') return lock;
    if (typeof lock === 'string') throw new Error(`Cannot lock block ${block.blockId}: ${lock}.`);
    const { memory, disk } = block.contents!;
    try {
      // The whole file is checked before any record is handed out, so damage means a clean miss.
      if (!memory && !(await this.store.promote(block, 'records', userOf(task)))) {
        const frames = readDiskCopy(task.files, disk!);
        while (!(await frames.next()).done) await task.pace();
      }
    } catch (error) {
      lock.release();
      if (!(error instanceof DamagedBlockError)) throw error;
      return (await this.store.discard(block)) ? 'missing' : 'removing';
    }
    const batches = this.#read(task, block, lock);
    return hit(request, memory ? 'memory' : 'disk', (memory ?? disk)!.bytes, block.updates, batches);
  }

  /** The lock is taken only when the contents are complete, so that attempts wait for a computation at the gate. */
  async #load({ task, cache, partition, compute }: PartitionRequest): Promise<{ batches: Batches; stored: boolean }> {
    const computation = compute();
    const user = userOf(task);
    const contents = await this.store.unroll(cache, partition, computation.batches, user);
    if ('uncached' in contents) return { batches: contents.uncached, stored: false };

    let block!: Block;
    const actorOfBlock = (): Block['actor'] => {
      block = this.store.entry(cache, partition);
      return block.actor;
    };
    const lock = await task.lock(blockIdOf(cache, partition), actorOfBlock, 'create');
    // An attempt that ended just now has lost the lock, and the contents with it.
    task.check();
    if (typeof lock !== 'string' && lock.access === 'write') {
      this.store.install(block, lock, contents, computation.updates(), user);
      return { batches: this.#read(task, block, lock), stored: true };
    }
    // A peer's copy got there first and is kept, or the old block is still on its way out.
    if (typeof lock !== 'string') lock.release();
    const batches = decode(task, readPieces(task.files, contents), () => discardContents(task, contents));
    return { batches, stored: false };
  }

  async *#read(task: RunningTask, block: Block, lock: Lock): Batches {
    const sample = block.contents?.memory?.sample;
    try {
      task.check();
      this.store.touch(block);
      yield* decode(task, readPieces(task.files, block.contents!));
    } catch (error) {
      lock.release();
      if (error instanceof DamagedBlockError) await this.store.discard(block);
      throw error;
    } finally {
      lock.release();
      if (sample) this.#warnIfChanged(block, sample);
    }
  }

  #warnIfChanged({ cache: { rddId } }: Block, sample: ContentSample): void {
    const change = this.#changedRdds.has(rddId) ? undefined : sample.findChange();
    if (change === undefined) return;
    this.#changedRdds.add(rddId);
    this.#environment.warn(
      `A task changed a cached record of RDD ${rddId}: ${change}. Later jobs will see that, until the partition is ` +
        "computed again. Change a copy, as with { ...row } or toSorted(), or persist the RDD at 'MEMORY_ONLY_SER'.",
    );
  }
}

function userOf(task: RunningTask): BlockUser {
  return {
    files: task.files,
    updatedBlocks: task.metrics.updatedBlocks,
    openUnroll: (pool) => task.memory.openUnroll(pool),
    pace: () => task.pace(),
  };
}

async function discardContents(task: RunningTask, { memory, disk }: Contents): Promise<void> {
  memory?.pool.release(memory.reservation);
  if (disk) await task.files.remove(disk.path);
}

async function* decode(
  task: RunningTask,
  pieces: Iterable<Piece> | AsyncIterable<Piece>,
  end?: () => Promise<void>,
): Batches {
  try {
    for await (const piece of pieces) {
      task.check();
      yield toRecords(piece);
    }
  } finally {
    await end?.();
  }
}

/** Counts a cache hit: its bytes at once, and its records as they are consumed. */
function hit(
  { task: { metrics }, replay }: PartitionRequest,
  method: keyof typeof READ_METHODS,
  bytes: number,
  updates: readonly ScopeUpdates[],
  batches: Batches,
): Batches {
  metrics.inputBytes += bytes;
  metrics[READ_METHODS[method]] += bytes;
  replay(updates);
  return (async function* () {
    for await (const batch of batches) {
      metrics.inputRecords += batch.length;
      yield batch;
    }
  })();
}
