import { compareKeys, sortedOrder } from '../codec/index.ts';
import type { Columns } from './flow.ts';

const MIN_SLACK = 256;

/** Keeps the first `count` values in the order of their keys. Of equal keys, the earliest offered wins. */
export class BestRecords {
  readonly #count: number;
  readonly #ascending: boolean;
  #kept: Columns = { keys: [], values: [] };
  /** The worst key kept at the last trimming. A record whose key does not beat it cannot be among the first. */
  #bar: { key: unknown } | undefined;

  constructor(count: number, ascending: boolean) {
    this.#count = count;
    this.#ascending = ascending;
  }

  offer(keys: readonly unknown[], values: readonly unknown[]): void {
    const direction = this.#ascending ? 1 : -1;
    for (let index = 0; index < keys.length; index++) {
      if (this.#bar && direction * compareKeys(keys[index], this.#bar.key) >= 0) continue;
      this.#kept.keys.push(keys[index]);
      this.#kept.values.push(values[index]);
      if (this.#kept.values.length >= 2 * this.#count + MIN_SLACK) {
        this.#kept = this.sorted();
        this.#bar = { key: this.#kept.keys.at(-1) };
      }
    }
  }

  sorted(): Columns {
    const { keys, values } = this.#kept;
    const order = [...sortedOrder(keys, this.#ascending).subarray(0, this.#count)];
    return { keys: order.map((index) => keys[index]), values: order.map((index) => values[index]) };
  }
}
