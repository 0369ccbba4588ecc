import type { SerializedClosure } from '../closure/executor-side.ts';

/** One of the user's functions or values, as it was when it was passed. `T` is what an executor gets by unpacking it. */
export class Packed<T = unknown> {
  declare readonly type?: T;
  /** The only field that travels when an operator is serialised. */
  readonly bytes: Uint8Array;
  readonly #closure: SerializedClosure;

  constructor(closure: SerializedClosure) {
    this.bytes = closure.bytes;
    this.#closure = closure;
  }

  /** Readable on the driver only. */
  get closure(): SerializedClosure {
    return this.#closure;
  }
}

/** Builds a fresh copy of a packed value, on an executor. */
export type Unpack = <T>(packed: Packed<T>) => T;

/** The packed values in an operator or an action: its fields, and those of the objects in it other than arrays. */
export function packedIn(value: unknown): Packed[] {
  if (value instanceof Packed) return [value];
  return typeof value !== 'object' || value === null || Array.isArray(value)
    ? []
    : Object.values(value).flatMap(packedIn);
}
