import type { Outline } from './outline.ts';

/** A value, usually a function, packed with everything it refers to. */
export interface SerializedClosure {
  /** The value and its code. Large values in it are replaced by the ids of `parts`. */
  readonly bytes: Uint8Array;
  /** The large values in it, kept apart so that each is sent once however many closures hold it. */
  readonly parts: readonly Part[];
  /** The handles met while packing. They stay on the driver, where holding them keeps their owners alive. */
  readonly handles: readonly Handle[];
  /** For a function: which of the driver's objects it holds copies of. */
  readonly identities?: Identities;
  /** For a function that was copied: its text, and the constants and functions that it captured. */
  readonly outline?: Outline;
  /** What it is, such as `the function passed to map()`. */
  readonly subject?: string;
  readonly variables?: readonly VariableSpan[];
}

/** Which tokens of a closure hold a captured variable's value, so that a change to them can be put down to its name. */
export interface VariableSpan {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

/** The version of each object in a closure, by its number there. Copies of one unchanged object have one version. */
export type Versions = ReadonlyMap<number, number>;

/** The objects that the functions of one attempt have in common, by version. */
export type CommonObjects = Map<number, unknown>;

/** The driver's objects that a closure holds copies of. They are named by ids, so that none is kept alive. */
export interface Identities {
  /** The versions of the objects that other functions of the same attempt may share. */
  readonly versions: Versions;
  /** The id of each captured object, with its version if it has one. */
  readonly objects: ReadonlyMap<number, number | undefined>;
  readonly comparisons: readonly IdentityTest[];
}

/** A place where a function asks whether something is one of the objects that it captured. */
export interface IdentityTest {
  /** The function, as in `the function passed to filter()`. */
  readonly subject: string;
  /** The captured value, as in `Level.HIGH`. */
  readonly path: string;
  /** Objects that are looked for, then the captured value itself, which may be a collection of them. */
  readonly objectIds: readonly number[];
  /** Whether the other side is the function's own argument, or a part of it. */
  readonly isWithArgument: boolean;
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

/** Makes the executor's object for a handle from its `data`. Called once per handle in each copy of a closure. */
export type Revive = (kind: string, data: unknown) => unknown;

/** Builds a fresh copy of a closure's value. Copies share compiled code, and the objects in `common`. */
export type Instantiate = (revive: Revive, common?: CommonObjects) => unknown;
