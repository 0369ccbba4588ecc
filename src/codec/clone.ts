import { types } from 'node:util';
import { areOrdinaryInstances, cloneData, ownVersionOf } from './records.ts';
import { withRecordInError } from './encode.ts';
import { type Fields, hasNoNames, hasNoSymbols, hasOddKeys, isPlainArray, isPlainObject, setField } from './plain.ts';

/** Up to this many containers, searching a list for shared ones costs less than the general copier does. */
const MAX_CONTAINERS = 128;
const IRREGULAR = Symbol('irregular');

/** A deep copy that keeps types, cycles and shared references. */
export function cloneRecord<T>(value: T): T {
  if (isSimple(value)) return value;
  const copy = copyTree(value, []);
  return (copy === IRREGULAR ? withRecordInError(value, cloneData) : copy) as T;
}

function isSimple(value: unknown): boolean {
  return typeof value === 'object' ? value === null : typeof value !== 'function' && typeof value !== 'symbol';
}

function copyTree(value: unknown, seen: unknown[]): unknown {
  if (typeof value !== 'object' || seen.length === MAX_CONTAINERS || seen.includes(value)) return IRREGULAR;
  seen.push(value);
  if (isPlainArray(value!)) return copyArray(value, seen);
  if (isPlainObject(value!)) return copyObject(value, seen);
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === Date.prototype) return new Date(value as Date);
  // A Set or a Map is a common combiner, and that is copied for every key.
  if (prototype === Set.prototype) return types.isSet(value) && isFlat(value) ? new Set(value) : IRREGULAR;
  if (prototype === Map.prototype) return types.isMap(value) && isFlat(value) ? new Map(value) : IRREGULAR;
  return prototype !== null && seen.length === 1 ? copyFlatInstance(value as Fields, prototype) : IRREGULAR;
}

/** Whether a collection holds only primitives, and has no properties. */
function isFlat(collection: ReadonlySet<unknown> | ReadonlyMap<unknown, unknown>): boolean {
  if (!hasNoNames(collection) || !hasNoSymbols(collection)) return false;
  for (const key of collection.keys()) if (!isSimple(key)) return false;
  if (collection instanceof Map) for (const value of collection.values()) if (!isSimple(value)) return false;
  return true;
}

function copyArray(array: unknown[], seen: unknown[]): unknown {
  if (hasOddKeys(array)) return IRREGULAR;
  const copy = array.slice();
  for (let i = 0; i < copy.length; i++) {
    const element = copy.at(i);
    if (element === undefined && !(i in copy)) return IRREGULAR;
    if (isSimple(element)) continue;
    copy[i] = copyTree(element, seen);
    if (copy[i] === IRREGULAR) return IRREGULAR;
  }
  return copy;
}

/** Copies a record that is an instance with nothing but primitives in ordinary fields. */
function copyFlatInstance(instance: Fields, prototype: object): unknown {
  if (!areOrdinaryInstances([instance], prototype) || !hasNoSymbols(instance)) return IRREGULAR;
  const names = Object.keys(instance);
  if (names.length !== Object.getOwnPropertyNames(instance).length) return IRREGULAR;
  const copy = Object.create(ownVersionOf(prototype)) as Fields;
  for (const name of names) {
    const field = instance[name];
    // Assigning an inherited name might run a setter.
    if (!isSimple(field) || name in copy) return IRREGULAR;
    copy[name] = field;
  }
  return copy;
}

function copyObject(object: Fields, seen: unknown[]): unknown {
  const copy: Fields = {};
  for (const name of Object.keys(object)) {
    const original = object[name];
    const field = isSimple(original) ? original : copyTree(original, seen);
    if (field === IRREGULAR) return IRREGULAR;
    setField(copy, name, field);
  }
  return copy;
}
