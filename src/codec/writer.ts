import { constants } from 'node:buffer';

const INITIAL_BYTES = 1 << 14;
const KEPT_BYTES = 1 << 22;
/** Decoded strings are slices of their chunk, so this is also the most that a surviving string can pin. */
const CHUNK_UNITS = 1 << 15;
const WIDE = /[\u0100-\uffff]/;

/** Appends the primitives of format.ts to a buffer that is reused from batch to batch. */
export class Writer {
  private bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  private view = new DataView(this.bytes.buffer);
  private length = 0;

  reset(): void {
    this.length = 0;
  }

  /** What was written, good until the next write. */
  finish(): Uint8Array {
    const written = new Uint8Array(this.bytes.buffer, 0, this.length);
    this.length = 0;
    if (this.bytes.length > KEPT_BYTES) this.resize(INITIAL_BYTES);
    return written;
  }

  byte(value: number): void {
    const at = this.claim(1);
    this.bytes[at] = value;
  }

  count(value: number): void {
    const at = this.claim(4);
    this.view.setUint32(at, value, true);
  }

  raw(bytes: Uint8Array): void {
    const at = this.claim(bytes.length);
    this.bytes.set(bytes, at);
  }

  ints(values: readonly number[]): void {
    const count = values.length;
    const first = values[0]! | 0;
    let bits = 0;
    let changes = 0;
    for (let i = 0; i < count; i++) {
      bits |= values[i]!;
      changes |= values[i]! ^ first;
    }
    const width = changes === 0 ? 0 : bits >>> 8 === 0 ? 1 : bits >>> 16 === 0 ? 2 : 4;
    this.byte(width);
    const at = this.claim(width === 0 ? 4 : width * count);
    const { view } = this;
    if (width === 0) view.setInt32(at, first, true);
    else if (width === 1) for (let i = 0; i < count; i++) view.setUint8(at + i, values[i]!);
    else if (width === 2) for (let i = 0; i < count; i++) view.setUint16(at + 2 * i, values[i]!, true);
    else for (let i = 0; i < count; i++) view.setInt32(at + 4 * i, values[i]!, true);
  }

  floats(values: ArrayLike<number>): void {
    const at = this.claim(8 * values.length);
    const { view } = this;
    for (let i = 0; i < values.length; i++) view.setFloat64(at + 8 * i, values[i]!, true);
  }

  int64s(values: readonly bigint[]): void {
    const at = this.claim(8 * values.length);
    for (let i = 0; i < values.length; i++) this.view.setBigInt64(at + 8 * i, values[i]!, true);
  }

  strings(values: readonly string[]): void {
    const count = values.length;
    const lengths = new Array<number>(count);
    for (let i = 0; i < count; i++) lengths[i] = values[i]!.length;
    this.ints(lengths);
    for (let start = 0, end = 0; start < count; start = end) {
      let units = lengths[end++]!;
      while (end < count && units + lengths[end]! <= CHUNK_UNITS) units += lengths[end++]!;
      const text = end - start === 1 ? values[start]! : values.slice(start, end).join('');
      const width = WIDE.test(text) ? 2 : 1;
      this.count(end - start);
      this.byte(width);
      const at = this.claim(units * width);
      this.bytes.write(text, at, units * width, width === 1 ? 'latin1' : 'utf16le');
    }
  }

  /** Makes room for `size` bytes and gives their offset. It may replace `bytes` and `view`. */
  private claim(size: number): number {
    const at = this.length;
    if (at + size > this.bytes.length) {
      if (at + size > constants.MAX_LENGTH) {
        throw new RangeError(`Cannot encode a batch of over ${constants.MAX_LENGTH} bytes. Use smaller records.`);
      }
      this.resize(Math.min(Math.max(at + size, 2 * this.bytes.length), constants.MAX_LENGTH));
    }
    this.length = at + size;
    return at;
  }

  private resize(capacity: number): void {
    const bytes = Buffer.allocUnsafeSlow(capacity);
    bytes.set(this.bytes.subarray(0, this.length));
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}
