import { estimateBatchSize, KeyTable } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import { heapBytesOf } from '../storage/heap-size.ts';
import type { RunningTask } from '../storage/running-task.ts';

/** What a pair costs beyond its key and value: its slot, its key's spelling, and room for both to grow. */
const BYTES_PER_PAIR = 80;
/** This keeps a table's arrays far below the longest that V8 has. */
const MAX_TABLE_BYTES = 2 ** 31;
const NONE: readonly unknown[] = [];

/** The memory that some pairs will take in a table. */
export const tableBytesOf = ({ keys, values }: Columns): number =>
  estimateBatchSize(keys) + estimateBatchSize(values) + BYTES_PER_PAIR * keys.length;

/** The most that the tables of one attempt may take. Caches can hold half the budget against it, but not the other. */
export const roomForTablesOf = ({ memory, settings }: RunningTask): number =>
  Math.min(memory.budgetBytes / 2, heapBytesOf(settings) / 3, MAX_TABLE_BYTES) / settings.slots;

/** All the values of a join's small side, by key. */
export class JoinTable {
  bytes = 0;
  readonly #keys = new KeyTable();
  readonly #firsts: unknown[] = [];
  /** The values of each key that has several. Most tables have none, and are then spared a look here. */
  #several: (unknown[] | undefined)[] | undefined;

  add(columns: Columns): void {
    const { keys, values } = columns;
    const firsts = this.#firsts;
    for (let at = 0; at < keys.length; at++) {
      const index = this.#keys.add(keys.at(at));
      if (index === firsts.length) {
        firsts.push(values.at(at));
        this.#several?.push(undefined);
      } else {
        this.#several ??= firsts.map(() => undefined);
        (this.#several[index] ??= [firsts[index]]).push(values.at(at));
      }
    }
    this.bytes += tableBytesOf(columns);
  }

  /** Gives each pair as two groups: its own value, and the table's values for its key, which are on `tableSide`. */
  match({ keys, values }: Columns, tableSide: number): Columns {
    const groups = new Array<unknown>(keys.length);
    const indexes = new Int32Array(keys.length);
    // In a loop with nothing else to do, the processor waits for several keys' memory at once.
    for (let at = 0; at < keys.length; at++) indexes[at] = this.#keys.indexOf(keys.at(at));
    for (let at = 0; at < keys.length; at++) {
      const index = indexes[at]!;
      const found = index < 0 ? NONE : (this.#several?.[index] ?? [this.#firsts[index]]);
      groups[at] = tableSide === 0 ? [found, [values.at(at)]] : [[values.at(at)], found];
    }
    return { keys, values: groups };
  }
}
