import type { TaskSet } from '../tasks/task-set.ts';

/**
 * The stage attempts that may launch tasks, in the order of their turns, so that a free slot need not be offered to
 * thousands. Those of jobs that have never had a slot come first. Each goes to the back when it launches a task.
 */
export class SetQueue implements Iterable<TaskSet> {
  /** Those of barrier stages and local jobs. They do not take turns, since it is not just any slot that they wait for. */
  readonly unqueued = new Set<TaskSet>();
  readonly #newcomers = new Set<TaskSet>();
  readonly #others = new Set<TaskSet>();
  /** All of them, numbered as they were added. */
  readonly #serials = new Map<TaskSet, number>();
  #nextSerial = 0;

  get size(): number {
    return this.#serials.size;
  }

  [Symbol.iterator](): Iterator<TaskSet> {
    return this.#serials.keys();
  }

  add(set: TaskSet): void {
    this.#serials.set(set, this.#nextSerial++);
    if (set.barrier || set.job.local) this.unqueued.add(set);
    else (set.job.servedAt === 0 ? this.#newcomers : this.#others).add(set);
  }

  delete(set: TaskSet): void {
    for (const each of [this.#serials, this.unqueued, this.#newcomers, this.#others]) each.delete(set);
  }

  moveToBack(set: TaskSet): void {
    if (this.#newcomers.delete(set) || this.#others.delete(set)) this.#others.add(set);
  }

  /** Those that want slots, `size` at a time from the front, with the oldest of each group first. The first has `unqueued`. */
  *groups(size: number): Generator<TaskSet[], void> {
    const byAge = (a: TaskSet, b: TaskSet): number => this.#serials.get(a)! - this.#serials.get(b)!;
    let group: TaskSet[] = [];
    for (const line of [this.unqueued, this.#newcomers, this.#others]) {
      for (const set of line) {
        if (set.wantsSlots) group.push(set);
        if (group.length < this.unqueued.size + size) continue;
        yield group.sort(byAge);
        group = [];
      }
    }
    yield group.sort(byAge);
  }
}
