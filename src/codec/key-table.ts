import { detached } from './detach.ts';
import { addUnit, hashInt, hashKey, hashString, TEXT_SEED } from './hash.ts';
import { keysEqual } from './order.ts';
import { estimateSize } from './size.ts';

/*
 * A slot is four words: three that describe a key, then its index. Integers and short Latin-1 strings fit in the three
 * whole, so finding one touches a single cache line and never the stored key. For other keys the first is their hash.
 * The third word is a marker below, or has a short string's length plus one in its top byte.
 */
const EMPTY = 0;
const INT = 1;
const TEXT = 2;
const OTHER = 3;
const MAX_SHORT_LENGTH = 11;
/** Four slots fit in the 64 bytes that V8 gives a typed array without a call to malloc. */
const INITIAL_BITS = 2;

/**
 * A set of keys, equal by value, that numbers them in order of arrival. A compound key is kept as given, not copied,
 * so it must not change afterwards.
 */
export class KeyTable {
  readonly keys: unknown[] = [];
  private slots = new Int32Array(4 << INITIAL_BITS);
  /** The top bits of a hash choose the slot, since the keys of one partition all share their remainder. */
  private shift = 32 - INITIAL_BITS;
  /** By index. The table grows when this is full, which is when three slots in four are taken. */
  private hashes = new Int32Array(3 << (INITIAL_BITS - 2));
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
    if (typeof key === 'string') return this.findString(key, true);
    return typeof key === 'number' && (key | 0) === key ? this.findInt(key | 0, true) : this.findOther(key, true);
  }

  /** The index of the key, or -1. */
  indexOf(key: unknown): number {
    if (typeof key === 'string') return this.findString(key, false);
    return typeof key === 'number' && (key | 0) === key ? this.findInt(key | 0, false) : this.findOther(key, false);
  }

  hashAt(index: number): number {
    return this.hashes[index]!;
  }

  // Each type of key has a loop of its own, so that V8 specialises it whatever else the process has seen.
  private findString(key: string, adding: boolean): number {
    const { length } = key;
    if (length > MAX_SHORT_LENGTH) return this.findText(key, adding);
    let low = 0;
    let middle = 0;
    let high = 0;
    let seen = 0;
    let hash = TEXT_SEED;
    for (let i = 0; i < length; i++) {
      const unit = key.charCodeAt(i);
      seen |= unit;
      hash = addUnit(hash, unit);
      high = (high << 8) | (middle >>> 24);
      middle = (middle << 8) | (low >>> 24);
      low = (low << 8) | unit;
    }
    if (seen > 255) return this.findText(key, adding);
    hash = hashInt(hash);
    high |= (length + 1) << 24;
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2]!;
      if (((slots[at]! ^ low) | (slots[at + 1]! ^ middle) | (marker ^ high)) === 0) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(key, hash, at, low, middle, high) : -1;
    }
  }

  private findText(key: string, adding: boolean): number {
    const hash = hashString(key);
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2];
      if (slots[at] === hash && marker === TEXT && this.keys[slots[at + 3]!] === key) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(key, hash, at, hash, 0, TEXT) : -1;
    }
  }

  private findInt(key: number, adding: boolean): number {
    const hash = hashInt(key);
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2];
      if (slots[at] === key && marker === INT) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(key, hash, at, key, 0, INT) : -1;
    }
  }

  private findOther(key: unknown, adding: boolean): number {
    const hash = hashKey(key);
    const { slots } = this;
    for (let at = (hash >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2];
      if (slots[at] === hash && marker === OTHER && keysEqual(this.keys[slots[at + 3]!], key)) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(key, hash, at, hash, 0, OTHER) : -1;
    }
  }

  private insert(key: unknown, hash: number, at: number, low: number, middle: number, marker: number): number {
    const index = this.keys.push(detached(key)) - 1;
    this.keyBytes += estimateSize(key);
    const { slots } = this;
    slots[at] = low;
    slots[at + 1] = middle;
    slots[at + 2] = marker;
    slots[at + 3] = index;
    this.hashes[index] = hash;
    if (index + 1 === this.hashes.length) this.grow();
    return index;
  }

  private grow(): void {
    const old = this.slots;
    const slots = (this.slots = new Int32Array(2 * old.length));
    const shift = --this.shift;
    const hashes = new Int32Array(2 * this.hashes.length);
    hashes.set(this.hashes);
    this.hashes = hashes;
    for (let from = 0; from < old.length; from += 4) {
      if (old[from + 2] === EMPTY) continue;
      let at = (hashes[old[from + 3]!]! >>> shift) << 2;
      while (slots[at + 2] !== EMPTY) at = (at + 4) & (slots.length - 1);
      for (let word = 0; word < 4; word++) slots[at + word] = old[from + word]!;
    }
  }
}
