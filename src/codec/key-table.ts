import { detached } from './detach.ts';
import { hashInt, hashKey, hashString } from './hash.ts';
import { KeyGrid } from './key-grid.ts';
import { spellCompound, spellString } from './key-words.ts';
import { keysEqual } from './order.ts';
import { estimateSize } from './size.ts';
import { slotWidthFor, SpelledKeys } from './spelled-keys.ts';

/*
 * A slot is four words: three that describe a key, then its index. Integers and short Latin-1 strings fit in the three
 * whole, so finding one touches a single cache line and never the stored key. For other keys the first is their hash.
 * The third word is a marker below, or has a short string's length plus one in its top byte. Longer strings and small compound
 * keys are spelled out in the wider slots of `SpelledKeys`.
 */
const EMPTY = 0;
const INT = 1;
const TEXT = 2;
const OTHER = 3;
const MAX_SHORT_LENGTH = 11;
const SHORT_STRING_BYTES = 28;
/** Four slots fit in the 64 bytes that V8 gives a typed array without a call to malloc. */
const INITIAL_BITS = 2;
const MIN_DIRECT_KEYS = 256;
const MIN_GRID_KEYS = 512;
const NO_WORDS = new Int32Array(0);

/** Integers below this may be looked up by position. Up to a few megabytes, even a sparse array beats the slots. */
const directLimit = (keyCount: number): number => 8 * keyCount + Math.min(32 * keyCount, 1 << 20);

/** Unrelated to `hashKey`, in which the keys of one partition or one spilled bucket all have something in common. */
const mix = (low: number, middle: number, high: number): number =>
  hashInt(Math.imul(low, 0x2c1b3c6d) ^ hashInt(Math.imul(middle, 0x297a2d39) + high));

/** Near enough, and much cheaper than `estimateSize`. An object's spelling holds its names too, which cover its fields. */
const sizeOfSpelled = (key: unknown, count: number): number =>
  4 * count + (typeof key === 'string' ? 20 : Array.isArray(key) ? 48 + 24 * key.length : 48 + 4 * count);

/**
 * A set of keys, equal by value, that numbers them in order of arrival. A compound key is kept as given, not copied,
 * so it must not change afterwards.
 */
export class KeyTable {
  readonly keys: unknown[] = [];
  private slots = new Int32Array(4 << INITIAL_BITS);
  /** The top bits of a hash choose the slot. */
  private shift = 32 - INITIAL_BITS;
  private usedSlots = 0;
  /** One more than the index of each integer below its length, or 0. Those integers are never in a slot. */
  private direct = NO_WORDS;
  /** By a quarter of the width of their slots. */
  private readonly spelled: (SpelledKeys | undefined)[] = [];
  /** Stands in front of the slots, and is made anew each time that the keys have doubled. */
  private grid: KeyGrid | undefined;
  private nextGridAt = MIN_GRID_KEYS;
  private keyBytes = 0;

  get size(): number {
    return this.keys.length;
  }

  /** An estimate of all the memory held, keys included. */
  get byteSize(): number {
    return (
      500 +
      this.slots.byteLength +
      this.direct.byteLength +
      this.spelled.reduce((sum, table) => sum + table!.byteSize, 0) +
      (this.grid?.byteSize ?? 0) +
      10 * this.keys.length +
      this.keyBytes
    );
  }

  /** The index of the key, which is the previous `size` if it is new. */
  add(key: unknown): number {
    if (typeof key === 'string') return this.findString(key, true);
    if (typeof key !== 'number' || (key | 0) !== key) return this.findOther(key, true);
    const { direct } = this;
    const int = key | 0;
    if (int < 0 || int >= direct.length) return this.findInt(int, true);
    return (direct[int] ||= this.keys.push(int)) - 1;
  }

  /** The index of the key, or -1. */
  indexOf(key: unknown): number {
    if (typeof key === 'string') return this.findString(key, false);
    if (typeof key !== 'number' || (key | 0) !== key) return this.findOther(key, false);
    return key >= 0 && key < this.direct.length ? this.direct[key | 0]! - 1 : this.findInt(key | 0, false);
  }

  // Each type of key has a loop of its own, so that V8 specialises it whatever else the process has seen.
  private findString(key: string, adding: boolean): number {
    const { length } = key;
    if (length > MAX_SHORT_LENGTH) {
      const count = spellString(key);
      return count > 0 ? this.findSpelled(key, count, adding) : this.findText(key, adding);
    }
    let low = 0;
    let middle = 0;
    let high = 0;
    let seen = 0;
    for (let i = 0; i < length; i++) {
      const unit = key.charCodeAt(i);
      seen |= unit;
      high = (high << 8) | (middle >>> 24);
      middle = (middle << 8) | (low >>> 24);
      low = (low << 8) | unit;
    }
    if (seen > 255) return this.findText(key, adding);
    high |= (length + 1) << 24;
    const { slots } = this;
    for (let at = (mix(low, middle, high) >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2]!;
      if (((slots[at]! ^ low) | (slots[at + 1]! ^ middle) | (marker ^ high)) === 0) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(key, SHORT_STRING_BYTES, at, low, middle, high) : -1;
    }
  }

  private findText(key: string, adding: boolean): number {
    const hash = hashString(key);
    const { slots } = this;
    for (let at = (mix(hash, 0, TEXT) >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2];
      if (slots[at] === hash && marker === TEXT && this.keys[slots[at + 3]!] === key) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(detached(key), estimateSize(key), at, hash, 0, TEXT) : -1;
    }
  }

  private findInt(key: number, adding: boolean): number {
    const { slots } = this;
    for (let at = (mix(key, 0, INT) >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2];
      if (slots[at] === key && marker === INT) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(key, 0, at, key, 0, INT) : -1;
    }
  }

  private findOther(key: unknown, adding: boolean): number {
    if (this.keys.length >= this.nextGridAt) {
      this.nextGridAt = 2 * this.keys.length;
      this.grid = KeyGrid.of(this.keys);
    }
    const { grid } = this;
    const cell = grid === undefined ? -1 : grid.cellOf(key);
    if (cell < 0) return this.findInSlots(key, adding);
    return (grid!.cells[cell] ||= this.findInSlots(key, adding) + 1) - 1;
  }

  private findInSlots(key: unknown, adding: boolean): number {
    const count = typeof key === 'object' && key !== null ? spellCompound(key) : -1;
    if (count > 0) return this.findSpelled(key, count, adding);
    const hash = hashKey(key);
    const { slots } = this;
    for (let at = (mix(hash, 0, OTHER) >>> this.shift) << 2; ; at = (at + 4) & (slots.length - 1)) {
      const marker = slots[at + 2];
      if (slots[at] === hash && marker === OTHER && keysEqual(this.keys[slots[at + 3]!], key)) return slots[at + 3]!;
      if (marker === EMPTY) return adding ? this.insert(detached(key), estimateSize(key), at, hash, 0, OTHER) : -1;
    }
  }

  private findSpelled(key: unknown, count: number, adding: boolean): number {
    const width = slotWidthFor(count);
    const table = (this.spelled[width >> 2] ??= new SpelledKeys(width));
    const index = table.find(count, adding ? this.keys.length : -1);
    if (index === this.keys.length) {
      this.keys.push(detached(key));
      this.keyBytes += sizeOfSpelled(key, count);
    }
    return index;
  }

  private insert(key: unknown, bytes: number, at: number, low: number, middle: number, marker: number): number {
    const index = this.keys.push(key) - 1;
    this.keyBytes += bytes;
    const { slots } = this;
    slots[at] = low;
    slots[at + 1] = middle;
    slots[at + 2] = marker;
    slots[at + 3] = index;
    if (16 * ++this.usedSlots >= 3 * slots.length) this.grow();
    return index;
  }

  /** Called when three slots in four are taken. Moves dense integers out, and doubles the slots if that does not free enough. */
  private grow(): void {
    const old = this.slots;
    if (this.keys.length >= MIN_DIRECT_KEYS) this.moveDenseIntegers();
    const doubles = 8 * this.usedSlots > old.length;
    const slots = new Int32Array(doubles ? 2 * old.length : old.length);
    this.slots = slots;
    const shift = doubles ? --this.shift : this.shift;
    for (let from = 0; from < old.length; from += 4) {
      const marker = old[from + 2]!;
      if (marker === EMPTY) continue;
      let at = (mix(old[from]!, old[from + 1]!, marker) >>> shift) << 2;
      while (slots[at + 2] !== EMPTY) at = (at + 4) & (slots.length - 1);
      slots[at] = old[from]!;
      slots[at + 1] = old[from + 1]!;
      slots[at + 2] = marker;
      slots[at + 3] = old[from + 3]!;
    }
  }

  private moveDenseIntegers(): void {
    const { slots } = this;
    const limit = directLimit(this.keys.length);
    let count = 0;
    let largest = 0;
    for (let at = 0; at < slots.length; at += 4) {
      if (slots[at + 2] !== INT || slots[at]! >>> 0 >= limit) continue;
      count++;
      largest = Math.max(largest, slots[at]!);
    }
    if (2 * count < this.usedSlots) return;
    // Keys that arrive in ascending order must not cost a copy for every few.
    const direct = new Int32Array(Math.max(largest + 1 + (largest >> 4), Math.min(limit, 2 * this.direct.length)));
    direct.set(this.direct);
    this.direct = direct;
    for (let at = 0; at < slots.length; at += 4) {
      if (slots[at + 2] !== INT || slots[at]! >>> 0 >= direct.length) continue;
      direct[slots[at]!] = slots[at + 3]! + 1;
      slots[at + 2] = EMPTY;
      this.usedSlots--;
    }
  }
}
