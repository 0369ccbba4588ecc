import { openSegment, parseSegment } from '../durable/segments.ts';
import type { StoredFiles } from '../durable/units.ts';
import { reachableFrom } from '../plan/index.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

/**
 * Keeps apart the partitions of a durable RDD that must not be mixed. After an indeterminate shuffle, each run of that
 * shuffle deals the records out differently, and the tasks of a barrier stage can only run all together. The keys of
 * such units end in the id of their generation, and an earlier program's generation is reused only if it is whole.
 */
export class Generation {
  readonly isAllOrNothing: boolean;
  readonly #scheduler: Scheduler;
  readonly #unitKeys: readonly string[];
  readonly #stored: StoredFiles;
  readonly #taints: ReadonlySet<number>;
  readonly #isBarrier: boolean;
  #id: string;
  #isReused = false;
  /** Whether a barrier stage last started with nothing to compute. */
  #isBarrierSkipped = false;

  static async of(
    scheduler: Scheduler,
    base: RddState,
    unitKeys: readonly string[],
    stored: StoredFiles,
  ): Promise<Generation> {
    const generation = new Generation(scheduler, base, unitKeys, stored);
    if (generation.isAllOrNothing) await generation.#adoptEarlier();
    return generation;
  }

  private constructor(scheduler: Scheduler, base: RddState, unitKeys: readonly string[], stored: StoredFiles) {
    this.#scheduler = scheduler;
    this.#unitKeys = unitKeys;
    this.#stored = stored;
    this.#taints = base.taints;
    this.#isBarrier = reachableFrom(base, ({ parents }) => parents).some(({ isBarrier }) => isBarrier);
    this.isAllOrNothing = this.#isBarrier || this.#taints.size > 0;
    this.#id = scheduler.ports.chance.id();
  }

  /** Whether one partition could not be computed again to fit with the others. */
  get isIrreplaceable(): boolean {
    return this.#isReused || this.#isBarrierSkipped;
  }

  keyOf(unitKey: string): string {
    if (!this.isAllOrNothing) return unitKey;
    const id = this.#isReused ? this.#id : `${this.#id}-${this.#scheduler.generationOf(this.#taints)}`;
    return `${unitKey}_${id}`;
  }

  onStageStart(): void {
    if (!this.#isBarrier || this.#isReused) return;
    this.#isBarrierSkipped = this.#unitKeys.every((key) => this.#stored.index.isFinished(this.keyOf(key)));
    if (!this.#isBarrierSkipped) this.#id = this.#scheduler.ports.chance.id();
  }

  /** Damage has to be found now, since no task could mend it later. */
  async #adoptEarlier(): Promise<void> {
    const { folder, names, index } = this.#stored;
    const prefix = `${this.#unitKeys[0]}_`;
    const ids = names.flatMap(
      (name) => (name.startsWith(prefix) && parseSegment(name)?.unitKey.slice(prefix.length)) || [],
    );
    const isSound = async (keys: readonly string[]): Promise<boolean> => {
      for (const segment of keys.flatMap((key) => index.rowOf(key)))
        if (!(await openSegment(folder, segment))) return false;
      return true;
    };
    for (const id of new Set(ids)) {
      const keys = this.#unitKeys.map((key) => `${key}_${id}`);
      if (!keys.every((key) => index.isFinished(key)) || !(await isSound(keys))) continue;
      [this.#id, this.#isReused] = [id, true];
      return;
    }
  }
}
