/** A value, usually a function, packed with everything it refers to. Plain data, but for `handles`. */
export interface Parcel {
  /** Self-contained but for its parts. */
  readonly bytes: Uint8Array;
  /** The large values in it, kept apart so that each is sent once however many parcels hold it. */
  readonly parts: readonly Part[];
  /** The handles met while packing. They stay on the driver, where holding them keeps their owners alive. */
  readonly handles: readonly Handle[];
}

export interface Part {
  /** A hash of the bytes. Equal content gives the same `Part` object for as long as that object is reachable. */
  readonly id: string;
  readonly bytes: Uint8Array;
}

/** The method of an object that travels as a stand-in rather than as a copy, such as a broadcast or an accumulator. */
export const TRAVEL: unique symbol = Symbol.for('stagelet.travel');

export interface Handle {
  /** `data` is packed like any captured value, so it may hold functions. */
  [TRAVEL](): { readonly kind: string; readonly data: unknown };
}

/** Turns what a handle sent into its counterpart. Called once per handle in each copy of a parcel. */
export type Revive = (kind: string, data: unknown) => unknown;

/** Builds a fresh copy of a parcel's value. Copies share compiled code and nothing else. */
export type Instantiate = (revive: Revive) => unknown;

/**
 * The property of an object that must never travel, such as an RDD or the context. Its value says what the object is
 * and what to do instead.
 */
export const STAYS: unique symbol = Symbol.for('stagelet.stays');

export interface StaysReason {
  /** A noun phrase, such as `an RDD`. */
  readonly what: string;
  /** A sentence. */
  readonly advice: string;
}
