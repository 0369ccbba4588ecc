import { hashKey } from './hash.ts';
import { compareKeys } from './order.ts';

/** Three code units as one number that sorts as they do. */
function prefixOf(text: string): number {
  let prefix = 0;
  for (let i = 0; i < 3; i++) prefix = prefix * 0x10000 + (i < text.length ? text.charCodeAt(i) : 0);
  return prefix;
}

/** Ascending keys that cut all keys into ranges. */
export class RangeBounds {
  private readonly bounds: readonly unknown[];
  /** Set when every bound is a string. */
  private readonly prefixes: Float64Array | undefined;
  /** Set when every bound is a number other than NaN. */
  private readonly numbers: Float64Array | undefined;

  constructor(bounds: readonly unknown[]) {
    this.bounds = [...bounds];
    if (bounds.every((bound) => typeof bound === 'string')) this.prefixes = Float64Array.from(bounds, prefixOf);
    if (bounds.every((bound) => typeof bound === 'number' && bound === bound)) {
      this.numbers = Float64Array.from(bounds as number[]);
    }
  }

  /** How many bounds are less than the key. */
  indexOf(key: unknown): number {
    if (typeof key === 'string' && this.prefixes !== undefined) return this.indexOfString(key, this.prefixes);
    if (typeof key === 'number' && this.numbers !== undefined) return indexOfNumber(key, this.numbers);
    return this.indexOfOther(key);
  }

  private indexOfString(key: string, prefixes: Float64Array): number {
    const prefix = prefixOf(key);
    let low = indexOfNumber(prefix, prefixes);
    if (low === prefixes.length || prefixes[low] !== prefix) return low;
    for (let high = prefixes.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (prefixes[middle] === prefix && (this.bounds[middle] as string) < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private indexOfOther(key: unknown): number {
    // With nothing to compare it to, a key that is not allowed would pass.
    if (this.bounds.length === 0) hashKey(key);
    let low = 0;
    for (let high = this.bounds.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (compareKeys(this.bounds[middle], key) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** A binary search by arithmetic, since a branch here would be mispredicted half the time. NaN goes last. */
function indexOfNumber(key: number, bounds: Float64Array): number {
  let low = 0;
  for (let size = bounds.length; size > 0; size >>>= 1) {
    low += ((size + 1) >>> 1) & (Number(bounds[low + (size >>> 1)]! >= key) - 1);
  }
  return low;
}
