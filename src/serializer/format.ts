// This folder turns a graph of objects into tokens and back. `closure` adds functions to that, and `codec` uses it for
// records that do not fit columns. Read the format below first, then graph-writer.ts and graph-reader.ts.
import { Deserializer, Serializer } from 'node:v8';
import { checkReadable, markPortable } from '../ports/serialization.ts';

/**
 * A graph of values, flattened depth first so that no depth overflows the stack. A primitive stands for itself, and
 * `null` announces an operation and its operands. Objects are numbered as they appear, and named by how many objects
 * ago that was, so a value looks the same wherever it lies in a token stream and can be cut out and recognised by its hash.
 *
 * Object files and checkpoints hold token streams: add operations, but never change one.
 */
export type Tokens = unknown[];

/** The operations. Each one's comment lists its operands, where an object is given as the distance back to it. */
export const Op = {
  null: 0,
  /** an object that was written earlier */
  again: 1,
  /** a value that is written only so that the next operation can refer to it */
  aside: 2,
  /** length, items */
  array: 3,
  /** keys (or the distance to the same keys), prototype, values */
  object: 4,
  /** kind, state, prototype, whether it has private members, body */
  native: 5,
  /** ArrayBuffer */
  buffer: 6,
  /** kind, buffer, byte offset, length, prototype */
  view: 7,
  /** 'registered' | 'known' | 'unique', name */
  symbol: 8,
  /** index into `types`; gives a prototype */
  type: 9,
  /** index into `modules` (or `GLOBAL` or `INTRINSIC`), path */
  reference: 10,
  /** index into `functions`, name, base class or home's prototype, computed keys */
  function: 11,
  /** holder, key, 'value' | 'get' | 'set' */
  member: 12,
  /** name of a recipe, its inputs */
  recipe: 13,
  /** kind, [data] */
  handle: 14,
  /** message of the error that using it throws */
  missing: 15,
  /** target, prototype, body */
  patch: 16,
  /** function, count, values */
  bind: 17,
  /** prototype, id */
  brand: 18,
  /** target, source; gives the target those properties of the source that it lacks */
  supply: 19,
  /** WeakMap or WeakSet, [key, value] */
  entry: 20,
  /** 'WeakMap' | 'WeakSet' */
  weak: 21,
  /** a `Bulk`, which names the parts that hold a large collection; only in closures */
  bulk: 22,
} as const;

/** In place of the distance to a prototype: the one that is usual for the kind of object, and `null`. */
export const USUAL = 0;
export const NONE = -1;

/** In place of the index of a module: the global object, and stagelet's own exports. */
export const GLOBAL = -1;
export const INTRINSIC = -2;

/** A body is a count of items, these flags for each property, an integrity level, the items, and the properties. */
export const Flag = { writable: 1, enumerable: 2, configurable: 4, ordinary: 7, accessor: 8, private: 16 } as const;
export const Integrity = { open: 0, closed: 1 } as const;

/** A step from a module's exports: to a property, or from a function to a variable that it sees. */
export type Step = string | { readonly variable: string };

export interface ModuleName {
  /** The name of a built-in, the path of a file in a package, or `./` and the path of one of the program's modules. */
  readonly id: string;
  readonly esm: boolean;
}

/** The text of a function, and what it takes to compile it again. */
export interface Code {
  readonly text: string;
  readonly method: boolean;
  readonly strict: boolean;
  /** The variables that it captures. */
  readonly names: readonly string[];
  /** The variables that functions share and assign. Each is a position in `names`, and the number of its shared cell. */
  readonly cells: readonly (readonly [number, number])[];
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

/** A class or another prototype, described by a message of its own. */
export interface TypeDescription {
  readonly id: string | undefined;
  readonly bytes: Uint8Array;
}

/** What the bytes of a closure, a class or packed records hold. */
export interface Message {
  /** The token stream: runs of it, runs already serialised, and ids of the parts that hold the rest. */
  readonly pieces: readonly (Tokens | Uint8Array | string)[];
  readonly types?: readonly TypeDescription[];
  readonly modules?: readonly ModuleName[];
  readonly functions?: readonly Code[];
  /** Whether its code may make instances of classes that come with no description. */
  readonly makesTypes?: boolean;
}

const VERSION = 1;

/** V8 promises to read what its older versions wrote. Node's additions to that format are left out. */
export function toBytes(value: Message | Tokens): Uint8Array {
  const serializer = new Serializer();
  serializer.writeRawBytes(Uint8Array.of(VERSION));
  serializer.writeHeader();
  serializer.writeValue(value);
  return markPortable(serializer.releaseBuffer(), 1);
}

export function fromBytes<T extends Message | Tokens>(bytes: Uint8Array): T {
  if (bytes[0] !== VERSION) {
    throw new Error(
      `Cannot read data in format ${bytes[0]}: it is damaged, or a newer stagelet wrote it. This one reads ${VERSION}.`,
    );
  }
  const serialized = bytes.subarray(1);
  checkReadable(serialized);
  const deserializer = new Deserializer(serialized);
  deserializer.readHeader();
  return deserializer.readValue() as T;
}
