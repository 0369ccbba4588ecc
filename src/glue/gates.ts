import type { Actor } from 'xstate';
import type { loadingGateMachine } from '../../machines/index.ts';
import type { Claimant } from './claimant.ts';

export type GateActor = Actor<typeof loadingGateMachine>;

/** How one attempt gets one block from a cache. */
export interface CacheAccess<Found> {
  lookUp(): Promise<Found | 'missing'>;
  /** Computes the block, and stores it if it can. */
  load(): Promise<Found>;
  isStored(): boolean;
}

/** The loading gates of one cache. A block has one only while some attempt loads it. */
export class Gates {
  readonly open = new Map<string, GateActor>();
  readonly #start: (blockId: string) => GateActor;

  constructor(start: (blockId: string) => GateActor) {
    this.#start = start;
  }

  /** Finds a block in the cache. On a miss one attempt loads it, while the others wait at its gate and then look again. */
  async getOrLoad<Found>(attempt: Claimant, blockId: string, cache: CacheAccess<Found>): Promise<Found> {
    for (;;) {
      const found = await cache.lookUp();
      if (found !== 'missing') return found;
      const pass = await attempt.enterGate(blockId, () => this.#gateOf(blockId));
      if (pass === 'loaded') continue;
      try {
        // The last loader may have finished between the miss and the gate.
        const late = await cache.lookUp();
        return late === 'missing' ? await cache.load() : late;
      } finally {
        pass.leave(cache.isStored());
      }
    }
  }

  #gateOf(blockId: string): GateActor {
    const known = this.open.get(blockId);
    if (known) return known;
    const gate = this.#start(blockId);
    this.open.set(blockId, gate);
    gate.subscribe({ complete: () => this.open.delete(blockId) });
    return gate;
  }
}
