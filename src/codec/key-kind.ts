import { types } from 'node:util';
import { brief } from './plain.ts';

// The kinds of key, in the order in which they sort. They also seed hashes, so the values never change.
export const UNDEFINED = 0;
export const NULL = 1;
export const BOOLEAN = 2;
export const NUMERIC = 3;
export const STRING = 4;
export const DATE = 5;
export const ARRAY = 6;
export const BINARY = 7;
export const OBJECT = 8;
export const INSTANCE = 9;
export const LINK = 10;

export type Binary = ArrayLike<number | bigint> & { [Symbol.toStringTag]: string };

const MAX_DEPTH = 500;
/** Built-in code, a private field, or what TypeScript, esbuild, Babel and SWC turn a private field into. */
const HIDDEN_STATE = /\{\s*\[native code\]\s*\}\s*$|\.#[\p{ID_Start}$_]|_(class_?)?private_?(field|add|get)\w*\(/iu;
const classNames = new WeakMap<object, string>();

/** A part of a key that has no value to compare. `explain` turns it into an error about the whole key. */
class BadPart extends Error {}

export function explain(error: unknown, key: unknown): unknown {
  return error instanceof BadPart ? new TypeError(`Cannot use ${brief(key)} as a key: ${error.message}`) : error;
}

export function kindOf(key: unknown, depth: number): number {
  if (typeof key === 'string') return STRING;
  if (typeof key === 'number' || typeof key === 'bigint') return NUMERIC;
  if (typeof key === 'object') {
    if (key === null) return NULL;
    if (depth > MAX_DEPTH) {
      throw new BadPart(`it contains itself, or is over ${MAX_DEPTH} levels deep. Key by an id instead.`);
    }
    if (Array.isArray(key)) return ARRAY;
    if (key instanceof Date) return DATE;
    const prototype = Object.getPrototypeOf(key) as object | null;
    return prototype === Object.prototype || prototype === null ? OBJECT : kindOfInstance(key, prototype);
  }
  if (typeof key === 'boolean') return BOOLEAN;
  if (key === undefined) return UNDEFINED;
  throw new BadPart(`a ${typeof key} has no value to compare. Use strings, numbers, or arrays or objects of them.`);
}

function kindOfInstance(key: object, prototype: object): number {
  if (key instanceof URL) return LINK;
  if (types.isTypedArray(key)) return BINARY;
  // Dates and plain objects may come from another realm, as they do under Jest.
  if (types.isDate(key)) return DATE;
  if (Object.getPrototypeOf(prototype) === null && prototype.constructor?.name === 'Object') return OBJECT;
  return INSTANCE;
}

/** The name of an instance's class. Refuses an instance that its own fields do not describe. */
export function classNameOf(key: object): string {
  const prototype = Object.getPrototypeOf(key) as object;
  if (!classNames.has(prototype)) classNames.set(prototype, inspectClass(key, prototype));
  const name = classNames.get(prototype)!;
  const fields = Object.keys(key).length;
  if (fields === 0 || fields !== Reflect.ownKeys(key).length) throw hiddenState(name);
  return name;
}

function inspectClass(key: object, prototype: object): string {
  if (typeof (key as { then?: unknown }).then === 'function') {
    throw new BadPart('a promise has no value to compare yet. Compute the key with mapAsync, which awaits it.');
  }
  const name = prototype.constructor?.name || 'an unnamed class';
  for (let link = prototype; Object.getPrototypeOf(link) !== null; link = Object.getPrototypeOf(link) as object) {
    const type: unknown = Object.getOwnPropertyDescriptor(link, 'constructor')?.value;
    const source = typeof type === 'function' ? Function.prototype.toString.call(type) : '';
    if (HIDDEN_STATE.test(source)) throw hiddenState(name);
  }
  return name;
}

function hiddenState(name: string): BadPart {
  return new BadPart(
    `an instance of ${name} is not described by its public fields, so it cannot be compared. ` +
      'Key by a string, an array or a plain object made from it.',
  );
}
