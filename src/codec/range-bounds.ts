import { hashKey } from './hash.ts';
import { KeyShape } from './key-shape.ts';
import { compareKeys } from './order.ts';

/** Three code units as one number that sorts as they do. */
function prefixOf(text: string): number {
  let prefix = 0;
  for (let i = 0; i < 3; i++) prefix = prefix * 0x10000 + (i < text.length ? text.charCodeAt(i) : 0);
  return prefix;
}

const isSimple = (part: unknown): boolean => typeof part === 'string' || typeof part === 'number';

/** Ascending keys that cut all keys into ranges. */
export class RangeBounds {
  private readonly bounds: readonly unknown[];
  /** Set when every bound is a string. */
  private readonly prefixes: Float64Array | undefined;
  /** Set when every bound is a number other than NaN. */
  private readonly numbers: Float64Array | undefined;
  /** Set when the bounds are compound keys of one shape: the first part of each, which mostly decides. */
  private readonly leading: { shape: KeyShape; bounds: RangeBounds } | undefined;

  constructor(bounds: readonly unknown[]) {
    this.bounds = [...bounds];
    // A bound that is not allowed as a key is refused with the same words as any other.
    for (const bound of bounds) hashKey(bound);
    if (bounds.every((bound) => typeof bound === 'string')) this.prefixes = Float64Array.from(bounds, prefixOf);
    if (bounds.every((bound) => typeof bound === 'number' && bound === bound)) {
      this.numbers = Float64Array.from(bounds as number[]);
    }
    const shape = KeyShape.of(bounds);
    const firsts = shape && bounds.map((bound) => shape.firstPartOf(bound));
    if (firsts?.every(isSimple)) this.leading = { shape: shape!, bounds: new RangeBounds(firsts) };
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
    const first = this.leading?.shape.firstPartOf(key);
    if (isSimple(first)) {
      const firsts = this.leading!.bounds;
      low = firsts.indexOf(first);
      if (low === this.bounds.length || compareKeys(firsts.bounds[low], first) > 0) return low;
    }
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
