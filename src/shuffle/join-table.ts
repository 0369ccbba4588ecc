import { BINARY_TYPES, estimateBatchSize, hashKey, keysEqual } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import { heapBytesOf } from '../storage/heap-size.ts';
import type { RunningTask } from '../storage/running-task.ts';

/** What a pair costs beyond its key and value: its slots, and room to grow. */
const BYTES_PER_PAIR = 80;
/** This keeps a table's arrays far below the longest that V8 has. */
const MAX_TABLE_BYTES = 2 ** 31;
/**
 * A slot's first word is the place of its value, or 0 if it is empty. The second is the length of a Latin-1 string, whose
 * characters fill the rest, or one of the two marks below, which the integer or the key's hash follows.
 */
const SLOT_WORDS = 8;
const [INTEGER, OTHER] = [-1, -2];
const MAX_SPELLED_LENGTH = 4 * (SLOT_WORDS - 2);
/** The words in one line of the processor's cache. */
const LINE_WORDS = 16;
const MAX_LOAD = 2 / 3;
const INITIAL_BITS = 4;
/** So many keys are looked up together. All that they touch stays in the processor's nearest caches. */
const KEYS_PER_ROUND = 128;

/** The memory that some pairs will take in a table. */
export const tableBytesOf = ({ keys, values }: Columns): number =>
  estimateBatchSize(keys) + estimateBatchSize(values) + BYTES_PER_PAIR * keys.length;

/** The most that the tables of one attempt may take. Caches can hold half the budget against it, but not the other. */
export const roomForTablesOf = ({ memory, settings }: RunningTask): number =>
  Math.min(memory.budgetBytes / 2, heapBytesOf(settings) / 3, MAX_TABLE_BYTES) / settings.slots;

const LEAVES = new Set<unknown>([Date, ...BINARY_TYPES].map(({ prototype }) => prototype as unknown));
const HOLDERS = new Set<unknown>([null, Object.prototype, Array.prototype, Map.prototype, Set.prototype]);

/**
 * Whether values are plain data throughout. A pure function could still change any other, by a method of its class or by
 * matching a regular expression, and a table's values meet their matches in another order than a shuffle would give.
 */
export function arePlain(values: readonly unknown[]): boolean {
  const nested = new Set<object>();
  for (const each of [values, nested]) {
    for (const value of each) {
      if (typeof value !== 'object' || value === null) continue;
      const prototype: unknown = Object.getPrototypeOf(value);
      if (LEAVES.has(prototype)) continue;
      if (!HOLDERS.has(prototype)) return false;
      const parts: Iterable<unknown> = value instanceof Map || value instanceof Set ? value : Object.values(value);
      for (const part of parts) if (typeof part === 'object' && part !== null) nested.add(part);
    }
  }
  return true;
}

export const NO_MATCH = Symbol('no match');

/** The values of a key that has more than one. */
export class Several {
  readonly values: unknown[];

  constructor(values: unknown[]) {
    this.values = values;
  }
}

/** Describes a key in a slot's words. Equal keys get equal words, and but for `OTHER`, different keys different ones. */
function describe(key: unknown, words: Int32Array, from: number): void {
  for (let word = 2; word < SLOT_WORDS; word++) words[from + word] = 0;
  if (typeof key === 'string' && key.length <= MAX_SPELLED_LENGTH) {
    let seen = 0;
    for (let at = 0; at < key.length; at++) {
      const unit = key.charCodeAt(at);
      seen |= unit;
      words[from + 2 + (at >> 2)]! |= unit << (8 * (at & 3));
    }
    words[from + 1] = key.length;
    if (seen < 256) return;
  }
  const isInteger = typeof key === 'number' && (key | 0) === key;
  words[from + 1] = isInteger ? INTEGER : OTHER;
  words[from + 2] = isInteger ? key : hashKey(key);
}

function hashOfWords(words: Int32Array, from: number): number {
  let hash = 0;
  for (let word = 1; word < SLOT_WORDS; word++) {
    hash = Math.imul(hash ^ words[from + word]!, 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash;
}

/**
 * All the values of a join's small side, by key. It is far larger than the processor's caches, so its time goes to
 * waiting for memory. Most keys are therefore spelled out in their slots, and the slots and values of many keys are first
 * read in loops of their own, where the waits overlap. A `KeyTable` would take the keys one by one.
 */
export class JoinTable {
  bytes = 0;
  /** What the early reads add up to. It is kept only so that the compiler cannot leave them out. */
  touched = 0;
  /** From place 1 on, each key's value or its `Several`. */
  readonly #values: unknown[] = [NO_MATCH];
  /** By place, the keys that their slots do not spell out. */
  readonly #keys: unknown[] = [undefined];
  #slots = new Int32Array(SLOT_WORDS << INITIAL_BITS);
  #shift = 32 - INITIAL_BITS;
  /** For each key of a round: the words that its slot would have, and the first slot to try. */
  readonly #sought = new Int32Array(SLOT_WORDS * KEYS_PER_ROUND);
  readonly #homes = new Int32Array(KEYS_PER_ROUND);

  add(columns: Columns): void {
    const { keys, values } = columns;
    const held = this.#values;
    while (SLOT_WORDS * (held.length + keys.length) > MAX_LOAD * this.#slots.length) this.#grow();
    const [slots, sought] = [this.#slots, this.#sought];
    for (let start = 0; start < keys.length; start += KEYS_PER_ROUND) {
      const count = this.#beginRound(keys, start);
      for (let at = 0; at < count; at++) {
        const [key, value] = [keys.at(start + at), values.at(start + at)];
        const slot = this.#slotOf(key, at);
        const place = slots[slot]!;
        if (place === 0) {
          for (let word = 1; word < SLOT_WORDS; word++) slots[slot + word] = sought[SLOT_WORDS * at + word]!;
          slots[slot] = held.push(value) - 1;
          this.#keys.push(slots[slot + 1] === OTHER ? key : undefined);
        } else if (held[place] instanceof Several) held[place].values.push(value);
        else held[place] = new Several([held[place], value]);
      }
    }
    this.bytes += tableBytesOf(columns);
  }

  /**
   * For each key, what the table holds: its one value, its `Several` values, or `NO_MATCH`. `firstKeys` gets each key as
   * the table first met it, since equal objects may list their fields in different orders.
   */
  findAll(keys: readonly unknown[], firstKeys?: unknown[]): unknown[] {
    const found = new Array<unknown>(keys.length);
    const [slots, values, places] = [this.#slots, this.#values, this.#homes];
    for (let start = 0; start < keys.length; start += KEYS_PER_ROUND) {
      const count = this.#beginRound(keys, start);
      for (let at = 0; at < count; at++) places[at] = slots[this.#slotOf(keys.at(start + at), at)]!;
      let touched = 0;
      // The first loop reads where the values are, and the second the values themselves.
      for (let at = 0; at < count; at++) if (values[places[at]!] === null) touched++;
      for (let at = 0; at < count; at++) if (typeof values[places[at]!] === 'string') touched++;
      for (let at = 0; at < count; at++) found[start + at] = values[places[at]!];
      for (let at = 0; firstKeys && at < count; at++) firstKeys.push(this.#keys[places[at]!] ?? keys.at(start + at));
      this.touched = touched;
    }
    return found;
  }

  /** Describes the keys of a round and reads their first slots. Gives the number of keys. */
  #beginRound(keys: readonly unknown[], start: number): number {
    const [slots, sought, homes] = [this.#slots, this.#sought, this.#homes];
    const count = Math.min(KEYS_PER_ROUND, keys.length - start);
    for (let at = 0; at < count; at++) {
      describe(keys.at(start + at), sought, SLOT_WORDS * at);
      homes[at] = SLOT_WORDS * (hashOfWords(sought, SLOT_WORDS * at) >>> this.#shift);
    }
    let touched = 0;
    for (let at = 0; at < count; at++)
      touched ^= slots[homes[at]!]! ^ slots[(homes[at]! + LINE_WORDS) & (slots.length - 1)]!;
    this.touched = touched & 1;
    return count;
  }

  /** The slot of the round's key at a position, or the empty one where it belongs. */
  #slotOf(key: unknown, at: number): number {
    const [slots, sought, from] = [this.#slots, this.#sought, SLOT_WORDS * at];
    for (let slot = this.#homes[at]!; ; slot = (slot + SLOT_WORDS) & (slots.length - 1)) {
      if (slots[slot] === 0) return slot;
      let difference = 0;
      for (let word = 1; word < SLOT_WORDS; word++) difference |= slots[slot + word]! ^ sought[from + word]!;
      if (difference === 0 && (slots[slot + 1] !== OTHER || keysEqual(this.#keys[slots[slot]!], key))) return slot;
    }
  }

  #grow(): void {
    const old = this.#slots;
    const slots = new Int32Array(2 * old.length);
    this.#slots = slots;
    this.#shift--;
    for (let from = 0; from < old.length; from += SLOT_WORDS) {
      if (old[from] === 0) continue;
      let slot = SLOT_WORDS * (hashOfWords(old, from) >>> this.#shift);
      while (slots[slot] !== 0) slot = (slot + SLOT_WORDS) & (slots.length - 1);
      for (let word = 0; word < SLOT_WORDS; word++) slots[slot + word] = old[from + word]!;
    }
  }
}
