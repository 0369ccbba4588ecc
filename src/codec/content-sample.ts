import { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { crc32 } from 'node:zlib';
import { brief, type Fields, isPlainObject } from './plain.ts';

const MAX_FIELDS = 128;
/** An array, Map or Set shows at least this many elements, however little budget is left. */
const MIN_ELEMENTS = 8;
/** Of the containers inside a value, at least this many are looked into. */
const MIN_FOLLOWED = 12;
/** A cycle or a linked list would otherwise take the whole budget in calls, which overflows the stack. */
const MAX_DEPTH = 32;
/** Bytes of a typed array that cost as much to checksum as a value does to look at. */
const BYTES_PER_VALUE = 64;

/** Stands in for a key where what was noted is a container as a whole: its size, time or checksum. */
const WHOLE = Symbol('whole');

export interface SampleOptions {
  /** Roughly how many values to look at, for each value that is added. */
  readonly budget: number;
  /** Leaves out a class instance's fields whose names begin with `_`, where classes keep what they work out lazily. */
  readonly publicOnly?: boolean;
}

/**
 * Some of what a few values held at one moment, to see cheaply whether they have been changed since. It runs no getter.
 * An instance may fill in its own fields when it is merely read, so those that it had not set are left out, and so are
 * the instances inside it. So is a client or a stream that a value points to, which is meant to change.
 */
export class ContentSample {
  readonly #options: SampleOptions;
  /** A flat list of triples: a container, a key, and the value that was there. */
  readonly #notes: unknown[] = [];

  constructor(options: SampleOptions) {
    this.#options = options;
  }

  add(value: unknown): this {
    this.#visit(value, this.#options.budget, 0, false);
    return this;
  }

  /** Describes one change, if it finds any. */
  findChange(): string | undefined {
    const notes = this.#notes;
    for (let at = 0; at < notes.length; at += 3) {
      const container = notes[at] as object;
      const key = notes[at + 1];
      const now = read(container, key);
      if (Object.is(now, notes[at + 2])) continue;
      if (key === WHOLE || types.isSet(container)) return `the contents of ${brief(container)} are not what they were`;
      const part = typeof key === 'number' && !types.isMap(container) ? `element ${key}` : `the field ${brief(key)}`;
      return `${part} was ${brief(notes[at + 2])} and is now ${brief(now)}`;
    }
    return undefined;
  }

  #visit(value: unknown, budget: number, depth: number, isInInstance: boolean): void {
    if (typeof value !== 'object' || value === null || budget < 1 || depth > MAX_DEPTH || types.isProxy(value)) return;
    const elements = Math.max(MIN_ELEMENTS, Math.floor(budget / 4));
    let keys: unknown[];
    if (Array.isArray(value)) keys = [WHOLE, ...positions(value.length, elements)];
    else if (isPlainObject(value) || Object.getPrototypeOf(value) === null) {
      const names = Object.keys(value);
      keys = dataFields(value, names);
      // Counting a dictionary's keys again would cost as much as it is large.
      if (names.length <= MAX_FIELDS) keys.push(WHOLE);
    } else if (types.isTypedArray(value))
      keys = value.byteLength <= budget * BYTES_PER_VALUE ? [WHOLE] : positions(value.length, elements);
    else if (types.isDate(value)) keys = [WHOLE];
    else if (types.isMap(value) || types.isSet(value)) keys = [WHOLE, ...firstKeys(value, elements)];
    else if (isInInstance || (depth > 0 && isService(value))) return;
    else {
      isInInstance = true;
      keys = dataFields(value, Object.keys(value)).filter(
        (name) => (value as Fields)[name] != null && !(this.#options.publicOnly && name.startsWith('_')),
      );
    }
    const inner: unknown[] = [];
    for (const key of keys) {
      const part = read(value, key);
      this.#notes.push(value, key, part);
      if (typeof part === 'object' && part !== null) inner.push(part);
    }
    // A few containers in depth show more than the surface of many.
    const followed = positions(inner.length, Math.max(MIN_FOLLOWED, Math.floor(budget / 32)));
    for (const at of followed) this.#visit(inner[at], (budget - 1) / followed.length, depth + 1, isInInstance);
  }
}

/** Whether a class instance does things, as opposed to holding data. */
const isService = (instance: object): boolean =>
  instance instanceof EventEmitter ||
  dataFields(instance, Object.keys(instance)).some((name) => typeof (instance as Fields)[name] === 'function');

/** Reads through the built-in methods, since a subclass's own may count or reorder. */
function read(container: object, key: unknown): unknown {
  if (Array.isArray(container)) return key === WHOLE ? container.length : container.at(key as number);
  if (container instanceof Map) return key === WHOLE ? container.size : Map.prototype.get.call(container, key);
  if (container instanceof Set) return key === WHOLE ? container.size : Set.prototype.has.call(container, key);
  if (key !== WHOLE) return (container as Fields)[key as string];
  if (container instanceof Date) return container.getTime();
  if (ArrayBuffer.isView(container)) return container.byteLength && crc32(container as Uint8Array);
  return Object.keys(container).length;
}

/** Up to `most` evenly spaced indexes below `length`, the first and the last among them. */
export function positions(length: number, most: number): number[] {
  const step = length <= most ? 1 : (length - 1) / (most - 1);
  return Array.from({ length: Math.min(length, most) }, (_, index) => Math.round(index * step));
}

function dataFields(object: object, names: readonly string[]): string[] {
  return positions(names.length, MAX_FIELDS)
    .map((at) => names[at]!)
    .filter((name) => 'value' in Object.getOwnPropertyDescriptor(object, name)!);
}

function firstKeys(collection: Map<unknown, unknown> | Set<unknown>, most: number): unknown[] {
  const keys: unknown[] = [];
  for (const key of collection.keys()) if (keys.push(key) === most) break;
  return keys;
}
