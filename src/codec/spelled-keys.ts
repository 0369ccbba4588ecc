import { hashInt } from './hash.ts';
import { words } from './key-words.ts';

const HEADER_WORDS = 2;
const INITIAL_BITS = 1;

/** The words in a slot for a spelling of `count` words. The smallest is half a cache line. */
export const slotWidthFor = (count: number): number => Math.max(8, (HEADER_WORDS + count + 3) & ~3);

/**
 * Numbers for the spellings of key-words.ts that need slots of one width. A slot is one more than the number, the hash,
 * and the whole spelling. So finding a key misses the CPU's caches once, and never touches a stored key.
 */
export class SpelledKeys {
  private readonly width: number;
  private slots: Int32Array;
  /** The top bits of a hash choose the slot. */
  private shift = 32 - INITIAL_BITS;
  private size = 0;

  constructor(width: number) {
    this.width = width;
    this.slots = new Int32Array(width << INITIAL_BITS);
  }

  get byteSize(): number {
    return this.slots.byteLength;
  }

  /** The number of the key that was spelled last, in `count` words. A new key gets `next`, and is kept unless that is -1. */
  find(count: number, next: number): number {
    let hash = 0;
    for (let i = 0; i < count; i++) {
      hash = Math.imul(hash ^ words[i]!, 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    hash = hashInt(hash);
    const { slots, width } = this;
    let at = (hash >>> this.shift) * width;
    for (; slots[at] !== 0; at = at + width === slots.length ? 0 : at + width) {
      if (slots[at + 1] !== hash) continue;
      // No spelling is the start of another, so the lengths need no comparing.
      let differences = 0;
      for (let i = 0; i < count; i++) differences |= slots[at + HEADER_WORDS + i]! ^ words[i]!;
      if (differences === 0) return slots[at]! - 1;
    }
    if (next < 0) return next;
    slots[at] = next + 1;
    slots[at + 1] = hash;
    for (let i = 0; i < count; i++) slots[at + HEADER_WORDS + i] = words[i]!;
    if (4 * ++this.size * width >= 3 * slots.length) this.grow();
    return next;
  }

  private grow(): void {
    const { slots: old, width } = this;
    const slots = new Int32Array(2 * old.length);
    this.slots = slots;
    const shift = --this.shift;
    for (let from = 0; from < old.length; from += width) {
      if (old[from] === 0) continue;
      let at = (old[from + 1]! >>> shift) * width;
      while (slots[at] !== 0) at = at + width === slots.length ? 0 : at + width;
      for (let i = 0; i < width; i++) slots[at + i] = old[from + i]!;
    }
  }
}
