import { type Fields, isPlainObject } from './plain.ts';

/** V8 copies a shorter substring, and makes a longer one a view of its parent. */
const MIN_SLICE_LENGTH = 13;
const MAX_DEPTH = 4;
/** Containers that one record may have visited, which bounds the work on cycles and shared graphs. */
const MAX_VISITS = 1 << 16;
/** Records may all point at one long string, and a copy for each would take far more than it frees. */
const MIN_SHARED_LENGTH = 256;
/** A longer string in a record is left alone: it costs too much to copy, and V8 hashes it by length alone. */
const MAX_COPIED_LENGTH = 16_000;

let visits = 0;
let copies: Map<string, string> | undefined;

/** Replaces the strings in records by equal ones that do not keep alive the text they were cut from. */
export function detachStrings(records: unknown[]): void {
  detachElements(records, -1);
  copies = undefined;
}

/** A string's own copy, or else the value itself with the strings inside it detached. */
export function detached(value: unknown): unknown {
  if (typeof value === 'string') return value.length < MIN_SLICE_LENGTH ? value : copyOf(value);
  if (typeof value === 'object' && value !== null) detachInside(value, 0);
  copies = undefined;
  return value;
}

/** Joining writes a new flat string, where `+` would only point at its parts. */
function copyOf(text: string): string {
  return [text.slice(0, 1), text.slice(1)].join('');
}

function sharedCopyOf(text: string): string {
  if (text.length < MIN_SHARED_LENGTH) return copyOf(text);
  if (text.length > MAX_COPIED_LENGTH) return text;
  copies ??= new Map();
  if (!copies.has(text)) copies.set(text, copyOf(text));
  return copies.get(text)!;
}

function detachInside(value: object, depth: number): void {
  if (depth === 0) visits = 0;
  if (depth > MAX_DEPTH || ++visits > MAX_VISITS) return;
  if (Array.isArray(value)) detachElements(value, depth);
  else if (isPlainObject(value)) detachFields(value, depth);
}

function detachElements(array: unknown[], depth: number): void {
  for (let i = 0; i < array.length; i++) {
    // With `[]`, optimised code that meets several kinds of array would box the doubles in them.
    const element = array.at(i);
    if (typeof element === 'string') {
      if (element.length >= MIN_SLICE_LENGTH) replace(array, i, element);
    } else if (typeof element === 'object' && element !== null) {
      detachInside(element, depth + 1);
    }
  }
}

function replace(array: unknown[], index: number, text: string): void {
  try {
    array[index] = sharedCopyOf(text);
  } catch {
    // The array is frozen. Asking first, or Reflect.set, would cost more than the copy.
  }
}

function detachFields(object: Fields, depth: number): void {
  for (const name of Object.keys(object)) {
    const field = Object.getOwnPropertyDescriptor(object, name)!;
    const value: unknown = field.value;
    if (typeof value === 'string') {
      if (value.length >= MIN_SLICE_LENGTH && field.writable) object[name] = sharedCopyOf(value);
    } else if (typeof value === 'object' && value !== null) {
      detachInside(value, depth + 1);
    }
  }
}
