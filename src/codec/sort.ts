import { hashKey } from './hash.ts';
import * as kinds from './key-kind.ts';
import { KeyShape } from './key-shape.ts';
import { compareKeys } from './order.ts';
import type { Fields } from './plain.ts';

/** Ranges up to this long are sorted by insertion. */
const SHORT_RANGE = 32;
/** From this length on, three passes with more buckets beat four with fewer. */
const LONG_RANGE = 4096;
/** Parts that lie deeper than this are compared whole. A key that contains itself ends there too. */
const MAX_PART_DEPTH = 4;
const bits = new DataView(new ArrayBuffer(8));
const buckets = new Uint32Array(1 << 11);

/** The positions of the keys in the order of `compareKeys`. Equal keys keep their order, in either direction. */
export function sortedOrder(keys: readonly unknown[], ascending: boolean): Uint32Array {
  const sorter = new Sorter(keys.length, ascending);
  try {
    sorter.sort(keys, 0);
  } catch (error) {
    // The sorter met only a part of the key that is at fault. Hashing names all of it.
    for (const key of keys) hashKey(key);
    throw error;
  }
  return sorter.order;
}

/** Sorts ranges of a permutation by one 32-bit word of each key at a time, going on to the next word only for ties. */
class Sorter {
  readonly order: Uint32Array;
  /** The current word of the key at each place in `order`. */
  private readonly words: Int32Array;
  private readonly spareOrder: Uint32Array;
  private readonly spareWords: Int32Array;
  /** All ones when descending, to turn each word round. */
  private readonly flip: number;

  constructor(count: number, ascending: boolean) {
    this.order = new Uint32Array(count);
    for (let i = 0; i < count; i++) this.order[i] = i;
    this.words = new Int32Array(count);
    this.spareOrder = new Uint32Array(count);
    this.spareWords = new Int32Array(count);
    this.flip = ascending ? 0 : -1;
  }

  /** A stable sort of `order` by the keys, which are whole at depth 0, and otherwise the same part of each. */
  sort(keys: readonly unknown[], depth: number): void {
    const count = keys.length;
    let strings = 0;
    let numbers = 0;
    for (let i = 0; i < count; i++) {
      const key = keys[i];
      if (typeof key === 'string') strings++;
      else if (typeof key === 'number') numbers++;
    }
    if (strings === count) return this.sortStrings(keys as string[]);
    if (numbers === count) return this.sortNumbers(keys as number[], 0, count);
    const shape = depth < MAX_PART_DEPTH && KeyShape.of(keys);
    if (shape) {
      // Each pass is stable, so sorting by the last part first leaves the first in charge.
      for (const part of shape.parts.toReversed()) {
        const parts = (keys as Fields[]).map((key) => key[part]);
        this.sort(parts, depth + 1);
      }
      return;
    }
    const kind = kinds.kindOf(keys[0], 0);
    if (keys.some((key) => kinds.kindOf(key, 0) !== kind)) return this.sortKinds(keys, depth);
    if (kind === kinds.UNDEFINED || kind === kinds.NULL) return;
    if (kind === kinds.BOOLEAN) return this.sortNumbers(keys.map(Number), 0, count);
    if (kind === kinds.DATE) {
      const times = (keys as Date[]).map((date) => date.getTime());
      return this.sortNumbers(times, 0, count);
    }
    // A comparison may be settled before it reaches the part of a key that is not allowed.
    for (const key of keys) hashKey(key);
    const sign = this.flip | 1;
    this.order.set(Array.from(this.order).sort((a, b) => sign * compareKeys(keys[a], keys[b])));
  }

  /** Sorts by kind and then each kind by itself, so that a few nulls do not cost the other keys their fast path. */
  private sortKinds(keys: readonly unknown[], depth: number): void {
    const { order, words, flip } = this;
    for (let i = 0; i < keys.length; i++) words[i] = kinds.kindOf(keys[order[i]!], 0) ^ flip;
    this.sortWords(0, keys.length);
    for (let from = 0, to; from < keys.length; from = to) {
      to = this.endOfTie(from, keys.length);
      const positions = order.slice(from, to);
      const alike: unknown[] = [];
      for (let i = 0; i < positions.length; i++) alike.push(keys[positions[i]!]);
      const sorter = new Sorter(alike.length, flip === 0);
      sorter.sort(alike, depth);
      for (let i = 0; i < alike.length; i++) order[from + i] = positions[sorter.order[i]!]!;
    }
  }

  private sortNumbers(keys: readonly number[], start: number, end: number): void {
    const { order, words, flip } = this;
    let i = start;
    for (; i < end; i++) {
      const key = keys[order[i]!]!;
      if ((key | 0) !== key) break;
      words[i] = key ^ 0x80000000 ^ flip;
    }
    if (i === end) return this.sortWords(start, end);
    for (i = start; i < end; i++) words[i] = wordOfNumber(keys[order[i]!]!, 0) ^ flip;
    this.sortWords(start, end);
    for (let from = start, to; from < end; from = to) {
      to = this.endOfTie(from, end);
      if (to - from === 1) continue;
      for (i = from; i < to; i++) words[i] = wordOfNumber(keys[order[i]!]!, 4) ^ flip;
      this.sortWords(from, to);
    }
  }

  private sortStrings(keys: readonly string[]): void {
    // Ranges whose keys agree up to an offset. A list, since long keys would overflow the call stack.
    const pending = this.sortByLeadingText(keys) ?? [0, keys.length, 0];
    while (pending.length > 0) {
      const agreed = pending.pop()!;
      const end = pending.pop()!;
      const start = pending.pop()!;
      const offset = this.endOfCommonPrefix(keys, start, end, agreed);
      const units = this.loadText(keys, start, end, offset);
      this.sortWords(start, end);
      if (units === 0) continue;
      for (let from = start, to; from < end; from = to) {
        to = this.endOfTie(from, end);
        if (to - from > 1) pending.push(from, to, offset + units);
      }
    }
  }

  /**
   * Sorts by the first eight code units in which the keys differ, and gives the ranges that are still tied. It reads the
   * keys in the order in which they lie in memory, as later rounds cannot. Gives undefined if those units are not narrow.
   */
  private sortByLeadingText(keys: readonly string[]): number[] | undefined {
    const { order, words, flip } = this;
    const count = keys.length;
    const offset = commonPrefixLength(keys);
    const leading = new Int32Array(2 * count);
    if (!loadLeadingWords(keys, offset, leading)) return undefined;
    for (let i = 0; i < count; i++) words[i] = leading[2 * order[i]!]! ^ flip;
    this.sortWords(0, count);
    // A loop without branches lets the CPU wait for many of these reads at once.
    const seconds = new Int32Array(count);
    for (let i = 0; i < count; i++) seconds[i] = leading[2 * order[i]! + 1]! ^ flip;
    const length = keys[0]?.length ?? 0;
    const areTiesEqual = length <= offset + 8 && keys.every((key) => key.length === length);
    const tied: number[] = [];
    for (let start = 0, end; start < count; start = end) {
      end = this.endOfTie(start, count);
      if (end - start === 1) continue;
      for (let i = start; i < end; i++) words[i] = seconds[i]!;
      this.sortWords(start, end);
      for (let from = start, to; from < end && !areTiesEqual; from = to) {
        to = this.endOfTie(from, end);
        if (to - from > 1) tied.push(from, to, offset + 8);
      }
    }
    return tied;
  }

  private endOfCommonPrefix(keys: readonly string[], start: number, end: number, agreed: number): number {
    const { order } = this;
    const first = keys[order[start]!] ?? '';
    let limit = first.length;
    for (let i = start + 1; i < end && limit > agreed; i++) {
      const key = keys[order[i]!]!;
      if (key.length < limit) limit = key.length;
      let at = agreed;
      while (at < limit && key.charCodeAt(at) === first.charCodeAt(at)) at++;
      limit = at;
    }
    return Math.max(limit, agreed);
  }

  /**
   * Fills the words with four narrow or two wide code units from `offset`, padded with zeros, and says how many. When
   * no key has any left, only length can tell padding from real zeros: it loads the lengths and gives 0.
   */
  private loadText(keys: readonly string[], start: number, end: number, offset: number): number {
    const { order, words, flip } = this;
    let seen = 0;
    let longest = 0;
    for (let i = start; i < end && seen < 256; i++) {
      const key = keys[order[i]!]!;
      if (key.length > longest) longest = key.length;
      let word = 0;
      for (let at = offset; at < offset + 4; at++) {
        const unit = at < key.length ? key.charCodeAt(at) : 0;
        seen |= unit;
        word = (word << 8) | unit;
      }
      words[i] = word ^ flip;
    }
    if (longest <= offset) {
      for (let i = start; i < end; i++) words[i] = keys[order[i]!]!.length ^ flip;
      return 0;
    }
    if (seen < 256) return 4;
    for (let i = start; i < end; i++) {
      const key = keys[order[i]!]!;
      const high = offset < key.length ? key.charCodeAt(offset) : 0;
      words[i] = ((high << 16) | (offset + 1 < key.length ? key.charCodeAt(offset + 1) : 0)) ^ flip;
    }
    return 2;
  }

  private endOfTie(from: number, end: number): number {
    const { words } = this;
    let to = from + 1;
    while (to < end && words[to] === words[from]) to++;
    return to;
  }

  /** A stable sort of a range by its words, taken as unsigned. */
  private sortWords(start: number, end: number): void {
    if (end - start <= SHORT_RANGE) return this.insertWords(start, end);
    let { order, words, spareOrder, spareWords } = this;
    let varying = 0;
    for (let i = start; i < end; i++) varying |= words[i]! ^ words[start]!;
    const width = end - start < LONG_RANGE ? 8 : 11;
    const mask = (1 << width) - 1;
    for (let shift = 0; shift < 32; shift += width) {
      if (((varying >>> shift) & mask) === 0) continue;
      distribute(words, order, spareWords, spareOrder, start, end, shift, mask);
      [order, spareOrder, words, spareWords] = [spareOrder, order, spareWords, words];
    }
    if (order === this.order) return;
    this.order.set(order.subarray(start, end), start);
    this.words.set(words.subarray(start, end), start);
  }

  private insertWords(start: number, end: number): void {
    const { order, words } = this;
    for (let i = start + 1; i < end; i++) {
      const word = words[i]!;
      const position = order[i]!;
      let at = i;
      for (; at > start && words[at - 1]! >>> 0 > word >>> 0; at--) {
        words[at] = words[at - 1]!;
        order[at] = order[at - 1]!;
      }
      words[at] = word;
      order[at] = position;
    }
  }
}

function commonPrefixLength(keys: readonly string[]): number {
  const first = keys[0] ?? '';
  let limit = first.length;
  for (let i = 1; i < keys.length && limit > 0; i++) {
    const key = keys[i]!;
    if (key.length < limit) limit = key.length;
    let at = 0;
    while (at < limit && key.charCodeAt(at) === first.charCodeAt(at)) at++;
    limit = at;
  }
  return limit;
}

/** Fills two words for each key with its eight code units from `offset`, padded with zeros. Says whether all are narrow. */
function loadLeadingWords(keys: readonly string[], offset: number, words: Int32Array): boolean {
  let seen = 0;
  for (let i = 0; i < keys.length && seen < 256; i++) {
    const key = keys[i]!;
    let high = 0;
    let low = 0;
    for (let at = offset; at < offset + 8; at++) {
      const unit = at < key.length ? key.charCodeAt(at) : 0;
      seen |= unit;
      high = (high << 8) | (low >>> 24);
      low = (low << 8) | unit;
    }
    words[2 * i] = high;
    words[2 * i + 1] = low;
  }
  return seen < 256;
}

/** One pass of a radix sort. */
function distribute(
  words: Int32Array,
  order: Uint32Array,
  toWords: Int32Array,
  toOrder: Uint32Array,
  start: number,
  end: number,
  shift: number,
  mask: number,
): void {
  buckets.fill(0, 0, mask + 1);
  for (let i = start; i < end; i++) buckets[(words[i]! >>> shift) & mask]!++;
  for (let bucket = 0, next = start; bucket <= mask; bucket++) {
    const size = buckets[bucket]!;
    buckets[bucket] = next;
    next += size;
  }
  for (let i = start; i < end; i++) {
    const to = buckets[(words[i]! >>> shift) & mask]!++;
    toWords[to] = words[i]!;
    toOrder[to] = order[i]!;
  }
}

/** The high (at byte 0) or low (at byte 4) half of a double, changed so that unsigned order is numeric order. */
function wordOfNumber(value: number, byte: number): number {
  if (value !== value) return -1;
  // Adding zero turns -0 into 0.
  bits.setFloat64(0, value + 0);
  const word = bits.getInt32(byte);
  return value < 0 ? ~word : byte === 0 ? word ^ 0x80000000 : word;
}
