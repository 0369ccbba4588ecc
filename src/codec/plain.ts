import { inspect } from 'node:util';

export type Fields = Record<string, unknown>;

/** An array that is neither of a subclass nor the result of a regular expression, which has named properties. */
export function isPlainArray(value: object): value is unknown[] {
  return Array.isArray(value) && value.constructor === Array && (value as { index?: unknown }).index === undefined;
}

export function isPlainObject(value: object): value is Fields {
  return Object.getPrototypeOf(value) === Object.prototype;
}

/** Whether an array has named properties, unless as many holes hide them. Listing keys would spell out each index. */
export function hasOddKeys(array: readonly unknown[]): boolean {
  return Object.values(array).length !== array.length;
}

export function hasNoNames(object: object): boolean {
  return Object.getOwnPropertyNames(object).length === 0;
}

export function hasNoSymbols(object: object): boolean {
  return Object.getOwnPropertySymbols(object).length === 0;
}

export function sameNames(a: readonly string[], b: readonly string[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

/** Adds a field as data, even one named `__proto__`. */
export function setField(target: Fields, name: string, value: unknown): void {
  if (name !== '__proto__') target[name] = value;
  else Object.defineProperty(target, name, { value, writable: true, enumerable: true, configurable: true });
}

/** A value on one short line, for an error message. */
export function brief(value: unknown): string {
  const text = inspect(value, { maxArrayLength: 6, maxStringLength: 40, breakLength: Infinity, compact: true });
  return text.length > 200 ? `${text.slice(0, 200)}...` : text;
}
