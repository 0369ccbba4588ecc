import { blockInfoMachine, loadingGateMachine } from '../../machines/index.ts';
import type { Claimant, Lock } from '../glue/claimant.ts';
import { Gates, type GateActor } from '../glue/gates.ts';
import { SystemLocks, type BlockActor } from '../glue/system-locks.ts';
import type { Actors } from './actors.ts';

/** A lock's actor looks through all its readers at each request, so a block with more has several, and is striped. */
const MAX_READERS_OF_LOCK = 64;

interface Block {
  /** A reader needs one of these locks, and an eviction all of them. */
  readonly locks: BlockActor[];
  readonly value: unknown;
}

/** The cache of one runner. An attempt keeps its read lock on a block until it ends, and an eviction waits for that. */
export class Blocks {
  readonly #actors: Actors;
  readonly #gates: Gates;
  readonly #systemLocks = new SystemLocks('runner');
  readonly #stored = new Map<string, Block>();
  /** The gates whose block was evicted after their present load began. Its value may be stale, and is not stored. */
  readonly #outdated = new WeakSet<GateActor>();
  /** Blocks that have been evicted, and wait for their last readers. */
  readonly #removals = new Map<string, Promise<void>>();
  #serial = 0;

  constructor(actors: Actors) {
    this.#actors = actors;
    this.#gates = new Gates((blockId) => actors.start(loadingGateMachine, this.#uniqueName(blockId), { blockId }));
  }

  async getOrCompute(attempt: Claimant, blockId: string, compute: () => Promise<unknown>): Promise<unknown> {
    const { value } = await this.#gates.getOrLoad(attempt, blockId, {
      lookUp: () => this.#lookUp(attempt, blockId),
      load: () => this.#load(attempt, blockId, compute),
      isStored: () => this.#stored.has(blockId),
    });
    return value;
  }

  /** The block is out of reach at once, so later attempts load a new one while the old one waits for its readers. */
  evict(blockId: string): Promise<void> {
    const gate = this.#gates.open.get(blockId);
    if (gate) this.#outdated.add(gate);
    const block = this.#stored.get(blockId);
    const earlier = this.#removals.get(blockId);
    if (!block) return earlier ?? Promise.resolve();
    this.#stored.delete(blockId);
    const removed = block.locks.map(async (actor) =>
      (await this.#systemLocks.lock(actor, 'eviction', 'remove'))?.remove(),
    );
    const removal = Promise.all([...removed, earlier]).then(() => {
      if (this.#removals.get(blockId) === removal) this.#removals.delete(blockId);
    });
    this.#removals.set(blockId, removal);
    return removal;
  }

  async #lookUp(attempt: Claimant, blockId: string): Promise<Pick<Block, 'value'> | 'missing'> {
    const block = this.#stored.get(blockId);
    if (!block) return 'missing';
    const lock = await attempt.lock(blockId, () => this.#lockWithRoom(blockId, block), 'read');
    return typeof lock === 'string' ? 'missing' : block;
  }

  async #load(attempt: Claimant, blockId: string, compute: () => Promise<unknown>): Promise<Pick<Block, 'value'>> {
    attempt.check();
    const gate = this.#gates.open.get(blockId)!;
    this.#outdated.delete(gate);
    const value = await compute();
    let actor!: BlockActor;
    const start = (): BlockActor => (actor = this.#startLock(blockId));
    // This throws if the attempt was killed, whose value may be incomplete. Nobody else has the actor, so it is not denied.
    const lock = (await attempt.lock(blockId, start, 'create')) as Lock;
    // An attempt that ended just now has lost the lock.
    attempt.check();
    if (this.#outdated.has(gate)) lock.release();
    else {
      this.#stored.set(blockId, { locks: [actor], value });
      lock.downgrade(0);
    }
    return { value };
  }

  #lockWithRoom(blockId: string, { locks }: Block): BlockActor {
    const known = locks.findLast((actor) => actor.getSnapshot().context.readers.length < MAX_READERS_OF_LOCK);
    if (known) return known;
    const actor = this.#startLock(blockId);
    const creation = this.#systemLocks.tryLock(actor, 'stripe', 'create')!;
    creation.downgrade(0);
    creation.release();
    locks.push(actor);
    return actor;
  }

  #startLock(blockId: string): BlockActor {
    return this.#actors.start(blockInfoMachine, this.#uniqueName(blockId), { blockId, level: 'MEMORY_ONLY' });
  }

  #uniqueName(blockId: string): string {
    return `${blockId}@runner#${this.#serial++}`;
  }
}
