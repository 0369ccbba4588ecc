export function damaged(reason: string): Error {
  return new Error(`Cannot read a batch of records: ${reason}. The data is damaged, so write it again.`);
}

/** The heap that decoding may still take, in bytes. */
export interface HeapBudget {
  bytes: number;
}

export class OverBudgetError extends Error {}

/**
 * Reads the primitives of format.ts. Each kind of number is pushed onto an array literal of its own, because V8
 * then keeps the array packed and unboxed, and so does every slice of it.
 */
export class Reader {
  /** The prototypes that the batch's columns of instances refer to. */
  classes: readonly object[] = [];
  private readonly bytes: Buffer;
  private readonly view: DataView;
  private readonly budget: HeapBudget | undefined;
  private offset = 0;

  constructor(bytes: Uint8Array, budget?: HeapBudget) {
    this.budget = budget;
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get remaining(): number {
    return this.bytes.length - this.offset;
  }

  /** Takes heap from the budget before it is allocated, and throws if too little is left. */
  spend(heapBytes: number): void {
    if (!this.budget) return;
    this.budget.bytes -= heapBytes;
    if (this.budget.bytes < 0) throw new OverBudgetError();
  }

  byte(): number {
    return this.bytes[this.take(1)]!;
  }

  count(): number {
    return this.view.getUint32(this.take(4), true);
  }

  /** A view of the next bytes, not a copy. */
  raw(size: number): Uint8Array {
    return this.bytes.subarray(this.take(size), this.offset);
  }

  ints(count: number): number[] {
    const width = this.byte();
    const at = this.take(width === 0 ? 4 : width * count);
    const { view } = this;
    const values: number[] = [];
    if (width === 0) for (let i = 0, value = view.getInt32(at, true); i < count; i++) values.push(value);
    else if (width === 1) for (let i = 0; i < count; i++) values.push(view.getUint8(at + i));
    else if (width === 2) for (let i = 0; i < count; i++) values.push(view.getUint16(at + 2 * i, true));
    else if (width === 4) for (let i = 0; i < count; i++) values.push(view.getInt32(at + 4 * i, true));
    else throw damaged(`integers cannot be ${width} bytes wide`);
    return values;
  }

  floats(count: number): number[] {
    const at = this.take(8 * count);
    const { view } = this;
    const values: number[] = [];
    for (let i = 0; i < count; i++) values.push(view.getFloat64(at + 8 * i, true));
    return values;
  }

  int64s(count: number): bigint[] {
    const at = this.take(8 * count);
    const values: bigint[] = [];
    for (let i = 0; i < count; i++) values.push(this.view.getBigInt64(at + 8 * i, true));
    return values;
  }

  strings(count: number): string[] {
    const lengths = this.ints(count);
    const values = new Array<string>(count);
    for (let i = 0; i < count;) {
      const end = i + this.count();
      const width = this.byte();
      if (end > count || (width !== 1 && width !== 2)) throw damaged('a chunk of text has a wrong header');
      let units = 0;
      for (let j = i; j < end; j++) units += lengths[j]!;
      this.spend(units * width);
      const text = this.bytes.toString(width === 1 ? 'latin1' : 'utf16le', this.take(units * width), this.offset);
      for (let at = 0; i < end; at += lengths[i]!, i++) values[i] = text.slice(at, at + lengths[i]!);
    }
    return values;
  }

  private take(size: number): number {
    const at = this.offset;
    if (size < 0 || size > this.remaining) throw damaged('it ends too early');
    this.offset = at + size;
    return at;
  }
}
