import { getOrInsert } from '../get-or-insert.ts';

/**
 * The stages that one job has yet to see finished, and which waits for which. It holds for as long as stages only
 * succeed, so that a job of thousands does not go through all of them after each. After any loss the job makes another.
 */
export class Agenda<Stage> {
  /** The stages that have succeeded since the caller last emptied this. */
  readonly finished: Stage[] = [];
  readonly #parentsLeft = new Map<Stage, number>();
  readonly #children = new Map<Stage, Stage[]>();
  readonly #ready: Stage[] = [];
  #takenCount = 0;
  readonly #running = new Set<Stage>();

  addRunning(stage: Stage): void {
    this.#running.add(stage);
  }

  addWaiting(stage: Stage, parents: readonly Stage[]): void {
    if (parents.length === 0) this.#ready.push(stage);
    this.#parentsLeft.set(stage, parents.length);
    for (const parent of parents) getOrInsert(this.#children, parent, () => []).push(stage);
  }

  /** The next stage whose parents have finished, unless `limit` are running. From now on it counts as running. */
  take(limit: number): Stage | undefined {
    if (this.#running.size >= limit || this.#takenCount === this.#ready.length) return undefined;
    const stage = this.#ready[this.#takenCount++]!;
    this.#running.add(stage);
    return stage;
  }

  /** Says whether the stage was running. If it was not, the agenda is out of date. */
  finish(stage: Stage): boolean {
    if (!this.#running.delete(stage)) return false;
    this.finished.push(stage);
    for (const child of this.#children.get(stage) ?? []) {
      const left = this.#parentsLeft.get(child)! - 1;
      this.#parentsLeft.set(child, left);
      if (left === 0) this.#ready.push(child);
    }
    return true;
  }
}
