import { estimateBatchSize, hashKey, keysEqual } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import { heapBytesOf } from '../storage/heap-size.ts';
import type { RunningTask } from '../storage/running-task.ts';

/** What a pair costs beyond its key and value: its slots, and room to grow. */
const BYTES_PER_PAIR = 64;
/** This keeps a table's arrays far below the longest that V8 has. */
const MAX_TABLE_BYTES = 2 ** 31;
const INITIAL_BITS = 4;
/** So many keys are looked up together. All that they touch stays in the processor's nearest caches. */
const KEYS_PER_ROUND = 256;

/** The memory that some pairs will take in a table. */
export const tableBytesOf = ({ keys, values }: Columns): number =>
  estimateBatchSize(keys) + estimateBatchSize(values) + BYTES_PER_PAIR * keys.length;

/** The most that the tables of one attempt may take. Caches can hold half the budget against it, but not the other. */
export const roomForTablesOf = ({ memory, settings }: RunningTask): number =>
  Math.min(memory.budgetBytes / 2, heapBytesOf(settings) / 3, MAX_TABLE_BYTES) / settings.slots;

export const NO_MATCH = Symbol('no match');

/** The values of a key that has more than one. */
export class Several {
  readonly values: unknown[];

  constructor(values: unknown[]) {
    this.values = values;
  }
}

/**
 * All the values of a join's small side, by key. It is far larger than the processor's caches, and a look-up waits for
 * memory four times: for the slot, the entry, the key and the value. So each of those is first read for many keys in a
 * loop of its own, where the waits overlap. A `KeyTable` would take the keys one by one.
 */
export class JoinTable {
  bytes = 0;
  /** What the early reads add up to. It is kept only so that the compiler cannot leave them out. */
  touched = 0;
  /** Each key, followed by its value or its `Several`. */
  readonly #entries: unknown[] = [];
  /** Two words a slot: a key's hash, and where its value is among the entries, or 0 if the slot is empty. */
  #slots = new Int32Array(2 << INITIAL_BITS);
  #shift = 32 - INITIAL_BITS;
  readonly #hashes = new Int32Array(KEYS_PER_ROUND);
  readonly #places = new Int32Array(KEYS_PER_ROUND);

  add(columns: Columns): void {
    const { keys, values } = columns;
    const entries = this.#entries;
    while (2 * (entries.length + 2 * keys.length) > this.#slots.length) this.#grow();
    for (let start = 0; start < keys.length; start += KEYS_PER_ROUND) {
      const count = this.#touchSlots(keys, start);
      for (let at = 0; at < count; at++) {
        const [key, value] = [keys.at(start + at), values.at(start + at)];
        const slot = this.#slotOf(key, this.#hashes[at]!);
        const place = this.#slots[slot + 1]!;
        if (place === 0) {
          this.#slots[slot] = this.#hashes[at]!;
          this.#slots[slot + 1] = entries.push(key, value) - 1;
        } else if (entries[place] instanceof Several) entries[place].values.push(value);
        else entries[place] = new Several([entries[place], value]);
      }
    }
    this.bytes += tableBytesOf(columns);
  }

  /** For each key, what the table holds: its one value, its `Several` values, or `NO_MATCH`. */
  findAll(keys: readonly unknown[]): unknown[] {
    const found = new Array<unknown>(keys.length);
    for (let start = 0; start < keys.length; start += KEYS_PER_ROUND) {
      const count = this.#touchSlots(keys, start);
      this.#touchEntries(count);
      for (let at = 0; at < count; at++) {
        const place = this.#slots[this.#slotOf(keys.at(start + at), this.#hashes[at]!) + 1]!;
        found[start + at] = place === 0 ? NO_MATCH : this.#entries[place];
      }
    }
    return found;
  }

  /** The keys of one partition agree in the low bits of their hashes, so the hash is mixed again. */
  #homeOf(hash: number): number {
    return (Math.imul(hash, 0x9e3779b1) >>> this.#shift) << 1;
  }

  /** The key's slot, or the empty one where it belongs. */
  #slotOf(key: unknown, hash: number): number {
    const slots = this.#slots;
    for (let slot = this.#homeOf(hash); ; slot = (slot + 2) & (slots.length - 1)) {
      const place = slots[slot + 1]!;
      if (place === 0) return slot;
      if (slots[slot] !== hash) continue;
      const stored = this.#entries[place - 1];
      if (stored === key || keysEqual(stored, key)) return slot;
    }
  }

  /** Hashes a round of keys and reads their slots. Gives the number of keys. */
  #touchSlots(keys: readonly unknown[], start: number): number {
    const [slots, hashes] = [this.#slots, this.#hashes];
    const count = Math.min(KEYS_PER_ROUND, keys.length - start);
    for (let at = 0; at < count; at++) hashes[at] = hashKey(keys.at(start + at));
    let touched = 0;
    for (let at = 0; at < count; at++) touched ^= slots[this.#homeOf(hashes[at]!)]!;
    this.touched = touched & 1;
    return count;
  }

  /** Reads the entry, key and value of the first slot that has each hash of the round. */
  #touchEntries(count: number): void {
    const [slots, hashes, places, entries] = [this.#slots, this.#hashes, this.#places, this.#entries];
    let found = 0;
    for (let at = 0; at < count; at++) {
      let slot = this.#homeOf(hashes[at]!);
      while (slots[slot] !== hashes[at] && slots[slot + 1] !== 0) slot = (slot + 2) & (slots.length - 1);
      if (slots[slot + 1] !== 0) places[found++] = slots[slot + 1]!;
    }
    let touched = 0;
    for (let at = 0; at < found; at++) if (entries[places[at]!] === null) touched++;
    for (let at = 0; at < found; at++) {
      if (typeof entries[places[at]!] === 'string') touched++;
      if (typeof entries[places[at]! - 1] === 'string') touched++;
    }
    for (let at = 0; at < found; at++) {
      const key = entries[places[at]! - 1];
      if (typeof key === 'string' && key !== '') touched += key.charCodeAt(0);
    }
    this.touched = touched;
  }

  #grow(): void {
    const old = this.#slots;
    const slots = new Int32Array(2 * old.length);
    this.#slots = slots;
    this.#shift--;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let slot = this.#homeOf(old[from]!);
      while (slots[slot + 1] !== 0) slot = (slot + 2) & (slots.length - 1);
      slots[slot] = old[from]!;
      slots[slot + 1] = old[from + 1]!;
    }
  }
}
