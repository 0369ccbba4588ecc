// The values of one column of a row group, encoded as they arrive. No string or number is kept as an object, which would
// cost more in garbage collection than in encoding.

const INITIAL_BYTES = 1 << 10;
const INITIAL_ENTRIES = 64;
const LENGTH_BYTES = 4;
/** Up to this length, copying ASCII by hand is quicker than a call into Node. */
const SHORT_TEXT = 48;
/** From this many entries on, a dictionary is given up if most values have been new. */
const MIN_ABANDONED_ENTRIES = 1 << 15;
const FNV_PRIME = 0x01000193;

/** Gives a longer array with the same start. */
export function doubled(array: Int32Array<ArrayBuffer>): Int32Array<ArrayBuffer> {
  const longer = new Int32Array(2 * array.length);
  longer.set(array);
  return longer;
}

/** Values in Parquet's PLAIN encoding, end to end. While it pays, a value that is there already is not added again. */
export class PlainValues {
  bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  view = new DataView(this.bytes.buffer);
  /** Entry `n` lies from `offsets[n]` up to `offsets[n + 1]`. */
  offsets = new Int32Array(INITIAL_ENTRIES);
  entryCount = 0;
  /** The values that were added, repeats included, and the bytes that they would take without a dictionary. */
  valueCount = 0;
  valueBytes = 0;
  /** A hash table. Each slot is a hash, and one more than its entry's number. Undefined once it has been given up. */
  #slots: Int32Array | undefined = new Int32Array(2 * INITIAL_ENTRIES);

  /** Whether the entries all differ. */
  get isDictionary(): boolean {
    return this.#slots !== undefined;
  }

  /** Gives the number of the value's entry. `onText` hears of any text that may not be ASCII. */
  addText(text: string, onText: ((text: string) => void) | undefined): number {
    const { length } = text;
    if (length <= SHORT_TEXT) {
      const start = this.#reserve(LENGTH_BYTES + length);
      const { bytes } = this;
      let seen = 0;
      let hash = length;
      for (let i = 0; i < length; i++) {
        const unit = text.charCodeAt(i);
        seen |= unit;
        hash = Math.imul(hash ^ unit, FNV_PRIME);
        bytes[start + LENGTH_BYTES + i] = unit;
      }
      this.view.setUint32(start, length, true);
      if (seen < 0x80) return this.#settle(start, LENGTH_BYTES + length, hash);
    }
    onText?.(text);
    const size = Buffer.byteLength(text);
    const start = this.#reserve(LENGTH_BYTES + size);
    this.view.setUint32(start, size, true);
    this.bytes.write(text, start + LENGTH_BYTES, size);
    return this.#settle(start, LENGTH_BYTES + size, this.#slots ? this.#hashOf(start, LENGTH_BYTES + size) : 0);
  }

  addDouble(value: number): number {
    const start = this.#reserve(8);
    const { view } = this;
    view.setFloat64(start, value, true);
    return this.#settle(start, 8, Math.imul(view.getInt32(start, true), FNV_PRIME) ^ view.getInt32(start + 4, true));
  }

  #hashOf(start: number, size: number): number {
    const { view } = this;
    let hash = size;
    for (let at = start; at < start + size; at += 4) {
      // The last word overlaps the one before it.
      hash = Math.imul(hash ^ view.getInt32(Math.min(at, start + size - 4), true), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    return hash;
  }

  /** Makes room behind the last entry, and gives its offset. It may replace `bytes` and `view`. */
  #reserve(size: number): number {
    const start = this.offsets[this.entryCount]!;
    if (start + size > this.bytes.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(start + size, 2 * this.bytes.length));
      this.bytes.copy(larger, 0, 0, start);
      this.bytes = larger;
      this.view = new DataView(larger.buffer);
    }
    return start;
  }

  /** Finds the entry that equals the bytes behind the last one, or else makes them an entry. */
  #settle(start: number, size: number, rawHash: number): number {
    this.valueCount++;
    this.valueBytes += size;
    const slots = this.#slots;
    if (slots) {
      const hash = spread(rawHash);
      let at = (hash << 1) & (slots.length - 1);
      for (; slots[at + 1] !== 0; at = (at + 2) & (slots.length - 1)) {
        if (slots[at] === hash && this.#equals(slots[at + 1]! - 1, start, size)) return slots[at + 1]! - 1;
      }
      slots[at] = hash;
      slots[at + 1] = this.entryCount + 1;
      if (4 * (this.entryCount + 1) >= slots.length) this.#grow(slots);
    }
    if (this.entryCount + 1 === this.offsets.length) this.offsets = doubled(this.offsets);
    this.offsets[this.entryCount + 1] = start + size;
    return this.entryCount++;
  }

  /** Every entry has at least four bytes. */
  #equals(entry: number, start: number, size: number): boolean {
    const { view, offsets } = this;
    const other = offsets[entry]!;
    if (offsets[entry + 1]! - other !== size) return false;
    for (let at = 0; at < size - 4; at += 4) {
      if (view.getInt32(other + at, true) !== view.getInt32(start + at, true)) return false;
    }
    return view.getInt32(other + size - 4, true) === view.getInt32(start + size - 4, true);
  }

  #grow(old: Int32Array): void {
    if (this.entryCount + 1 >= MIN_ABANDONED_ENTRIES && 2 * this.entryCount > this.valueCount) {
      this.#slots = undefined;
      return;
    }
    const slots = new Int32Array(2 * old.length);
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let at = (old[from]! << 1) & (slots.length - 1);
      while (slots[at + 1] !== 0) at = (at + 2) & (slots.length - 1);
      slots[at] = old[from]!;
      slots[at + 1] = old[from + 1]!;
    }
    this.#slots = slots;
  }

  /** The least and the greatest of the texts, as UTF-8. */
  textBounds(): [Uint8Array, Uint8Array] | undefined {
    if (this.entryCount === 0) return undefined;
    let [least, greatest] = [0, 0];
    for (let entry = 1; entry < this.entryCount; entry++) {
      if (this.#compareTexts(entry, least) < 0) least = entry;
      else if (this.#compareTexts(entry, greatest) > 0) greatest = entry;
    }
    const copyOf = (entry: number): Uint8Array =>
      new Uint8Array(this.bytes.subarray(this.offsets[entry]! + LENGTH_BYTES, this.offsets[entry + 1]));
    return [copyOf(least), copyOf(greatest)];
  }

  #compareTexts(entry: number, other: number): number {
    const { bytes, offsets } = this;
    const start = offsets[entry]!;
    const otherStart = offsets[other]!;
    const size = offsets[entry + 1]! - start;
    const otherSize = offsets[other + 1]! - otherStart;
    for (let at = LENGTH_BYTES; at < size && at < otherSize; at++) {
      if (bytes[start + at] !== bytes[otherStart + at]) return bytes[start + at]! - bytes[otherStart + at]!;
    }
    return size - otherSize;
  }

  /** The least and the greatest of the doubles. Parquet leaves NaN out, and wants a bound of zero to take in both zeros. */
  doubleBounds(): [number, number] | undefined {
    let [least, greatest] = [Infinity, -Infinity];
    for (let entry = 0; entry < this.entryCount; entry++) {
      const value = this.view.getFloat64(8 * entry, true);
      if (value < least) least = value;
      if (value > greatest) greatest = value;
    }
    return least <= greatest ? [least === 0 ? -0 : least, greatest === 0 ? 0 : greatest] : undefined;
  }
}

function spread(hash: number): number {
  const product = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return product ^ (product >>> 15);
}
