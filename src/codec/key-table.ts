import { detached } from './detach.ts';
import { hashInt, hashKey, hashString } from './hash.ts';
import { keysEqual } from './order.ts';
import { estimateSize } from './size.ts';

/** Eight slots fit in the 64 bytes that V8 gives a typed array without a call to malloc. */
const INITIAL_BITS = 3;

/**
 * A set of keys, equal by value, that numbers them in order of arrival. A compound key is kept as given, not copied,
 * so it must not change afterwards.
 */
export class KeyTable {
  readonly keys: unknown[] = [];
  /** Pairs of a hash and its key's index plus one, probed linearly and at most half full. */
  private slots = new Int32Array(2 << INITIAL_BITS);
  /** The top bits of a hash choose the slot, since the keys of one partition all share their remainder. */
  private shift = 32 - INITIAL_BITS;
  private hashes = new Int32Array(1 << (INITIAL_BITS - 1));
  private keyBytes = 0;

  get size(): number {
    return this.keys.length;
  }

  /** An estimate of all the memory held, keys included. */
  get byteSize(): number {
    return 500 + this.slots.byteLength + this.hashes.byteLength + 10 * this.keys.length + this.keyBytes;
  }

  /** The index of the key, which is the previous `size` if it is new. */
  add(key: unknown): number {
    if (typeof key === 'string') return this.addString(key);
    return typeof key === 'number' && (key | 0) === key ? this.addInt(key | 0) : this.addOther(key);
  }

  /** The index of the key, or -1. */
  indexOf(key: unknown): number {
    return this.slots[this.find(key, hashKey(key)) + 1]! - 1;
  }

  hashAt(index: number): number {
    return this.hashes[index]!;
  }

  // Each type of key has a loop of its own, so that V8 specialises its comparison whatever else the process has seen.
  private addString(key: string): number {
    const hash = hashString(key);
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 1; ; at = (at + 2) & (slots.length - 1)) {
      const index = slots[at + 1]! - 1;
      if (index < 0) return this.insert(key, hash, at);
      if (slots[at] === hash) {
        const stored = this.keys[index];
        if (typeof stored === 'string' && stored === key) return index;
      }
    }
  }

  private addInt(key: number): number {
    const hash = hashInt(key);
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 1; ; at = (at + 2) & (slots.length - 1)) {
      const index = slots[at + 1]! - 1;
      if (index < 0) return this.insert(key, hash, at);
      if (slots[at] === hash && this.keys[index] === key) return index;
    }
  }

  private addOther(key: unknown): number {
    const hash = hashKey(key);
    const at = this.find(key, hash);
    const index = this.slots[at + 1]! - 1;
    return index < 0 ? this.insert(key, hash, at) : index;
  }

  /** The slot that holds the key, or the empty one where it belongs. */
  private find(key: unknown, hash: number): number {
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 1; ; at = (at + 2) & (slots.length - 1)) {
      const index = slots[at + 1]! - 1;
      if (index < 0 || (slots[at] === hash && keysEqual(this.keys[index], key))) return at;
    }
  }

  private insert(key: unknown, hash: number, at: number): number {
    const index = this.keys.push(detached(key)) - 1;
    this.keyBytes += estimateSize(key);
    this.slots[at] = hash;
    this.slots[at + 1] = index + 1;
    this.hashes[index] = hash;
    if (index + 1 === this.hashes.length) this.grow();
    return index;
  }

  private grow(): void {
    const old = this.slots;
    const slots = (this.slots = new Int32Array(2 * old.length));
    const shift = --this.shift;
    // Slots are in order of hash, so both tables are walked from front to back.
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let at = (old[from]! >>> shift) << 1;
      while (slots[at + 1] !== 0) at = (at + 2) & (slots.length - 1);
      slots[at] = old[from]!;
      slots[at + 1] = old[from + 1]!;
    }
    const hashes = new Int32Array(2 * this.hashes.length);
    hashes.set(this.hashes);
    this.hashes = hashes;
  }
}
