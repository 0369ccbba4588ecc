// The engine's plans have no circles, but a runner's users write their own loads. This file turns the two ways in which
// they can wait for themselves into errors. It changes nothing else, so skip it at a first reading.
import { show } from './errors.ts';
import { currentFrame, runInFrame } from './frames.ts';

/** A `compute` that is running, and the blocks that it waits for. */
interface Load {
  readonly blockId: string;
  readonly needs: Set<Need>;
}

interface Need {
  readonly blockId: string;
  /** False if all that is known is that the load's attempt has asked, which it may have done beside the load. */
  readonly isCertain: boolean;
}

const EVICTION_BY_READER_MS = 2000;

export class Deadlocks {
  readonly #timeoutMs: number;
  readonly #loads = new Map<string, Load>();
  /** The attempts that have asked for a block, by their actors' ids, each with its loads by their frames. */
  readonly #attempts = new Map<string, Map<string, Load>>();
  #serial = 0;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** Makes an attempt's request for a block, unless a load asks for what cannot be had before that load is done. */
  watchRequest(attemptId: string, blockId: string, request: () => Promise<unknown>): Promise<unknown> {
    const own = this.#attempts.get(attemptId) ?? new Map<string, Load>();
    this.#attempts.set(attemptId, own);
    const frame = own.size > 0 ? currentFrame() : attemptId;
    if (frame === attemptId) return request();

    const caller = own.get(frame ?? '');
    const askers = caller ? [caller] : [...own.values()];
    const circle = caller && this.#findCircle(blockId, askers, (need) => need.isCertain);
    if (circle) throw new Error(`The load of a block needs that same block: ${circle}.`);

    const need = { blockId, isCertain: caller !== undefined };
    for (const { needs } of askers) needs.add(need);
    let timer: ReturnType<typeof setInterval> | undefined;
    return new Promise((resolve, reject) => {
      request().then(resolve, reject);
      if (caller) return;
      timer = setInterval(() => {
        const suspected = this.#findCircle(blockId, askers, () => true);
        if (suspected) reject(this.#timedOut(suspected));
      }, this.#timeoutMs);
    }).finally(() => {
      clearInterval(timer);
      for (const { needs } of askers) needs.delete(need);
    });
  }

  async runLoad(attemptId: string, blockId: string, compute: () => unknown): Promise<unknown> {
    const own = this.#attempts.get(attemptId)!;
    const [frame, load] = [`${attemptId}#${this.#serial++}`, { blockId, needs: new Set<Need>() }];
    own.set(frame, load);
    this.#loads.set(blockId, load);
    try {
      return await runInFrame(frame, compute);
    } finally {
      own.delete(frame);
      this.#end(load);
    }
  }

  /** An attempt that reads blocks may be what an eviction waits for, so its own wait for one has a limit. */
  watchEviction(blockId: string, removed: Promise<void>): Promise<void> {
    if (!this.#attempts.has(currentFrame()?.split('#')[0] ?? '')) return removed;
    const error = new Error(
      `runner.evict(${show(blockId)}) was called by an attempt that reads blocks, and has waited ` +
        `${EVICTION_BY_READER_MS} ms, perhaps for that attempt. Call attempt.evict(), which does not wait.`,
    );
    const limited = new Promise<void>((resolve, reject) => {
      const timer = setTimeout(reject, EVICTION_BY_READER_MS, error);
      void removed.then(resolve).then(() => clearTimeout(timer));
    });
    // A caller that does not await it is in no danger, and the block still goes.
    limited.catch(() => {});
    return limited;
  }

  /** An attempt has ended, perhaps with loads that never will. */
  forget(attemptId: string): void {
    for (const load of this.#attempts.get(attemptId)?.values() ?? []) this.#end(load);
    this.#attempts.delete(attemptId);
  }

  #end(load: Load): void {
    if (this.#loads.get(load.blockId) === load) this.#loads.delete(load.blockId);
  }

  /** The shortest chain of loads from a block to one of those that ask for it, as in `'a' needs 'b' needs 'a'`. */
  #findCircle(blockId: string, askers: readonly Load[], counts: (need: Need) => boolean): string | undefined {
    const chains = new Map([[blockId, show(blockId)]]);
    for (const [reached, chain] of chains) {
      const load = this.#loads.get(reached);
      if (!load) continue;
      if (askers.includes(load)) return `${chain} needs ${show(blockId)}`;
      for (const need of load.needs) {
        if (counts(need) && !chains.has(need.blockId)) chains.set(need.blockId, `${chain} needs ${show(need.blockId)}`);
      }
    }
    return undefined;
  }

  #timedOut(circle: string): Error {
    return new Error(
      `The load of a block seems to need that same block: ${circle}. ` +
        `If it is only slow, raise the option 'deadlockTimeout', which is ${this.#timeoutMs} ms.`,
    );
  }
}
