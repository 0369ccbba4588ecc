import { fromBytes, type Tokens } from '../serializer/format.ts';
import { type Bulk, CellReader } from './bulk.ts';

/** A slot has three words: a key's hash, where its value starts among the cells or 0 for none, and the key's number. */
const SLOT_WORDS = 3;
const PAGE_BITS = 8;

function hashOf(key: string | number): number {
  if (typeof key === 'number') return Math.imul(key, 0x9e3779b1);
  let hash = 0x2f0b4c47;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return Math.imul(hash ^ (hash >>> 15), 0x9e3779b1);
}

const isHashed = (key: unknown): key is string | number =>
  typeof key === 'string' || (typeof key === 'number' && (key | 0) === key);

/**
 * Finds keys among the cells of a collection. A Map from keys to positions would do, but a look-up in it waits for
 * memory more often: here a key lies beside its value, and only a key with the right hash is read.
 */
class Index {
  readonly reader: CellReader;
  readonly size: number;
  /** Slots that a hash chooses, and after them one for each key that is neither a string nor a 32-bit integer. */
  readonly slots: Int32Array;
  readonly #otherSlots = new Map<unknown, number>();
  readonly #hashedWords: number;
  readonly #shift: number;

  constructor(bulk: Bulk, bytes: Uint8Array) {
    const reader = new CellReader(bulk, true);
    reader.cells = fromBytes<Tokens>(bytes);
    this.reader = reader;
    const eachKey = (visit: (key: unknown, start: number) => void): void => {
      for (reader.position = 0; reader.position < reader.cells.length;) {
        visit(reader.read(), reader.position);
        if (bulk.kind === 'Map') reader.skip();
      }
    };
    let [hashedCount, otherCount] = [0, 0];
    eachKey((key) => (isHashed(key) ? hashedCount++ : otherCount++));
    this.size = hashedCount + otherCount;
    const bits = 33 - Math.clz32(hashedCount);
    this.#shift = 32 - bits;
    this.#hashedWords = SLOT_WORDS * 2 ** bits;
    const slots = new Int32Array(this.#hashedWords + SLOT_WORDS * otherCount);
    this.slots = slots;
    let number = 0;
    eachKey((key, start) => {
      let slot = this.#hashedWords + SLOT_WORDS * this.#otherSlots.size;
      if (isHashed(key)) {
        const hash = hashOf(key);
        slot = this.#probe(key, hash);
        slots[slot] = hash;
      } else this.#otherSlots.set(key, slot);
      slots[slot + 1] = start;
      slots[slot + 2] = number++;
    });
  }

  /** The key's slot, or -1. */
  find(key: unknown): number {
    if (!isHashed(key)) return this.#otherSlots.get(key) ?? -1;
    const slot = this.#probe(key, hashOf(key));
    return this.slots[slot + 1] === 0 ? -1 : slot;
  }

  /** In the order of the collection. */
  keys(): unknown[] {
    const keys = new Array<unknown>(this.size);
    for (const [key, slot] of this.#otherSlots) keys[this.slots[slot + 2]!] = key;
    for (let slot = 0; slot < this.#hashedWords; slot += SLOT_WORDS) {
      const start = this.slots[slot + 1]!;
      if (start > 0) keys[this.slots[slot + 2]!] = this.reader.cells[start - 1];
    }
    return keys;
  }

  /** The key's slot, or the empty one where it belongs. */
  #probe(key: string | number, hash: number): number {
    const { slots } = this;
    for (let slot = SLOT_WORDS * (hash >>> this.#shift); ; slot = (slot + SLOT_WORDS) % this.#hashedWords) {
      const start = slots[slot + 1]!;
      if (start === 0 || (slots[slot] === hash && this.reader.cells[start - 1] === key)) return slot;
    }
  }
}

/** By a part's bytes, so that an index lasts from stage to stage, and goes when the driver takes the part back. */
const indexes = new WeakMap<Uint8Array, Map<string, Index>>();

function indexOf(bulk: Bulk, bytes: Uint8Array): Index {
  // Collections with the same cells may still differ in the names of their fields.
  const layout = JSON.stringify([bulk.kind, bulk.shapes]);
  const known = indexes.get(bytes) ?? new Map<string, Index>();
  indexes.set(bytes, known);
  if (!known.has(layout)) known.set(layout, new Index(bulk, bytes));
  return known.get(layout)!;
}

/**
 * One attempt's stand-in for a large Map or Set of which its code uses only `get`, `has` and `size`. It builds a value
 * when that is first asked for, so the attempt has copies of its own, and pays for no more than it reads.
 */
export class Lookup {
  readonly #kind: Bulk['kind'];
  readonly #index: Index;
  /** The objects built so far, in pages by their keys' numbers. */
  readonly #pages: (unknown[] | undefined)[];
  #whole: object | undefined;

  constructor(bulk: Bulk, bytes: Uint8Array) {
    this.#kind = bulk.kind;
    this.#index = indexOf(bulk, bytes);
    this.#pages = new Array<undefined>((this.#index.size >> PAGE_BITS) + 1);
  }

  get size(): number {
    return this.#index.size;
  }

  has(key: unknown): boolean {
    return this.#index.find(key) >= 0;
  }

  get(key: unknown): unknown {
    const slot = this.#index.find(key);
    if (slot < 0) return undefined;
    const { slots, reader } = this.#index;
    const start = slots[slot + 1]!;
    if (reader.cells[start] !== null) return reader.cells[start];
    const number = slots[slot + 2]!;
    const page = (this.#pages[number >> PAGE_BITS] ??= new Array<unknown>(1 << PAGE_BITS));
    const place = number & ((1 << PAGE_BITS) - 1);
    if (page[place] === undefined) {
      reader.position = start;
      page[place] = reader.read();
    }
    return page[place];
  }

  /** The collection that it stands for, for a task that sends on a class whose methods use it. */
  static wholeOf(lookup: Lookup): object {
    const keys = lookup.#whole ? [] : lookup.#index.keys();
    lookup.#whole ??= lookup.#kind === 'Set' ? new Set(keys) : new Map(keys.map((key) => [key, lookup.get(key)]));
    return lookup.#whole;
  }
}
