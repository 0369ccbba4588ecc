// Sizes are those of V8 on 64-bit Node, which does not compress pointers.
const POINTER = 8;
const BOXED_NUMBER = 16;
const STRING_HEADER = 16;
const OBJECT_HEADER = 24;
const ARRAY_HEADER = 48;
const DATE = 112;
const VIEW_HEADER = 184;
const COLLECTION_HEADER = 150;
const SET_ENTRY = 28;
const MAP_ENTRY = 40;
/** An object with more fields than this is most likely a hash table, with names of its own. */
const MAX_FAST_FIELDS = 128;
const DICTIONARY_ENTRY = 48;

/** Roughly how many values one estimate looks into. */
const BUDGET = 512;
const MAX_DEPTH = 64;
const MAX_SAMPLES = 24;
const MIN_SAMPLES = 4;
const CLOSER_SAMPLES = 256;
const HEAVY_BYTES = 1024;
/** How many elements may be glanced at for each unit of budget. */
const GLANCES = 8;
const GOLDEN_RATIO = 0.6180339887498949;
const WIDE = /[\u0100-\uffff]/;

/** The bytes of heap and buffers that a value retains, not counting the pointer to it. Runs no getter of a field. */
export function estimateSize(value: unknown): number {
  return Math.round(typeof value === 'object' && value !== null ? sizeOf(value, BUDGET, 0, []) : primitiveSize(value));
}

/** The bytes that a batch retains, its array included. */
export function estimateBatchSize(records: readonly unknown[]): number {
  return estimateSize(records);
}

/** The part of a value's size that its strings, buffers and arrays give away at once. Runs no getter of a field. */
export function roughSize(value: unknown, depth = 3): number {
  if (typeof value !== 'object' || value === null) return typeof value === 'string' ? value.length : 0;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  if (depth === 0) return lengthSize(value);
  if (!Array.isArray(value)) return fieldsSize(value, depth);
  if (value.length > 4) return value.length * (POINTER + roughSize(value.at(0), depth - 1));
  let size = 0;
  for (let i = 0; i < value.length; i++) size += roughSize(value.at(i), depth - 1);
  return size;
}

function fieldsSize(object: object, depth: number): number {
  if (object instanceof Map || object instanceof Set) return MAP_ENTRY * object.size;
  const names = Object.keys(object);
  if (names.length > MAX_FAST_FIELDS) return DICTIONARY_ENTRY * names.length;
  let size = 0;
  for (const name of names) size += roughSize(Object.getOwnPropertyDescriptor(object, name)?.value, depth - 1);
  return size;
}

function primitiveSize(value: unknown): number {
  if (typeof value === 'string') {
    if (value.length < 2) return 0;
    const width = WIDE.test(value.length > 256 ? value.slice(0, 256) : value) ? 2 : 1;
    return STRING_HEADER + ((value.length * width + 7) & ~7);
  }
  if (typeof value === 'number') return (value | 0) === value ? 0 : BOXED_NUMBER;
  return typeof value === 'bigint' ? 24 : 0;
}

function sizeOf(value: unknown, budget: number, depth: number, seen: object[]): number {
  if (typeof value !== 'object' || value === null) return primitiveSize(value);
  if (budget < 1 || depth > MAX_DEPTH) return OBJECT_HEADER + glance(value);
  if (seen.includes(value)) return 0;
  seen.push(value);
  if (Array.isArray(value)) return ARRAY_HEADER + POINTER * value.length + elementsSize(value, budget, depth, seen);
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return VIEW_HEADER + value.byteLength;
  if (value instanceof Date) return DATE;
  if (value instanceof Map) {
    const keySize = meanSize(value.keys(), budget / 2, depth, seen);
    return COLLECTION_HEADER + value.size * (MAP_ENTRY + keySize + meanSize(value.values(), budget / 2, depth, seen));
  }
  if (value instanceof Set) {
    return COLLECTION_HEADER + value.size * (SET_ENTRY + meanSize(value.values(), budget, depth, seen));
  }
  return objectSize(value, budget, depth, seen);
}

function objectSize(object: object, budget: number, depth: number, seen: object[]): number {
  const names = Object.keys(object);
  const isDictionary = names.length > MAX_FAST_FIELDS;
  const count = isDictionary ? MAX_SAMPLES : names.length;
  const fields: unknown[] = [];
  let size = 0;
  for (let i = 0; i < count; i++) {
    const name = names[isDictionary ? samplePosition(i, count, names.length) : i]!;
    fields.push(Object.getOwnPropertyDescriptor(object, name)?.value);
    size += isDictionary ? DICTIONARY_ENTRY + primitiveSize(name) : POINTER;
  }
  size += totalSize(fields, budget, depth, seen);
  return OBJECT_HEADER + (isDictionary ? (size * names.length) / count : size);
}

/** Measures every value, sharing the budget among those that are containers. */
function totalSize(values: readonly unknown[], budget: number, depth: number, seen: object[]): number {
  let containers = 0;
  for (let i = 0; i < values.length; i++) if (typeof values.at(i) === 'object') containers++;
  let size = 0;
  for (let i = 0; i < values.length; i++) size += sizeOf(values.at(i), (budget - 1) / containers, depth + 1, seen);
  return size;
}

function meanSize(values: Iterable<unknown>, budget: number, depth: number, seen: object[]): number {
  const first: unknown[] = [];
  for (const value of values) if (first.push(value) === MAX_SAMPLES) break;
  return first.length === 0 ? 0 : totalSize(first, budget, depth, seen) / first.length;
}

/** One position in each of `count` equal stretches, placed irregularly so as not to fall in step with the data. */
function samplePosition(sample: number, count: number, length: number): number {
  const start = Math.floor((sample * length) / count);
  const end = Math.floor(((sample + 1) * length) / count);
  return start + Math.floor((((sample + 1) * GOLDEN_RATIO) % 1) * (end - start));
}

/** The part of a value's size that its length gives away. Reading by `at` leaves arrays of doubles unboxed. */
function lengthSize(value: unknown): number {
  if (typeof value === 'string') return value.length;
  if (Array.isArray(value)) return POINTER * value.length;
  return typeof value === 'object' && ArrayBuffer.isView(value) ? value.byteLength : 0;
}

/** The part of a record's size that its length gives away, or for a pair the lengths of its key and value. */
function glance(value: unknown): number {
  if (!Array.isArray(value) || value.length !== 2) return lengthSize(value);
  return lengthSize(value.at(0)) + lengthSize(value.at(1));
}

/** V8 stores an array of nothing but numbers without boxing them. */
function isNumbers(array: readonly unknown[]): boolean {
  for (let i = 0; i < array.length; i++) if (typeof array.at(i) !== 'number') return false;
  return true;
}

/** Adds up what a glance at each element shows, and learns from a sample how much a glance misses. */
function elementsSize(array: readonly unknown[], budget: number, depth: number, seen: object[]): number {
  const { length } = array;
  if (length <= MAX_SAMPLES) return isNumbers(array) ? 0 : totalSize(array, budget, depth, seen);
  const glances = Math.min(length, Math.max(MAX_SAMPLES, Math.floor(budget * GLANCES)));
  if (glances === length && isNumbers(array)) return 0;
  let glanced = 0;
  let numbers = 0;
  let largest = 0;
  let largestAt = 0;
  for (let i = 0; i < glances; i++) {
    const at = glances === length ? i : samplePosition(i, glances, length);
    const element = array.at(at);
    if (typeof element === 'number') {
      numbers++;
      continue;
    }
    const size = glance(element);
    glanced += size;
    if (size > largest) {
      largest = size;
      largestAt = at;
    }
  }
  if (numbers === glances) return 0;

  const samples = Math.min(MAX_SAMPLES, Math.max(MIN_SAMPLES, Math.floor(budget / 4)));
  const share = (budget - 1) / (samples + 1);
  const others = ((glanced - largest) * (length - 1)) / (glances - 1);
  const size = sizeOf(array.at(largestAt), share, depth + 1, seen) + others;
  return Math.max(0, size + missedSize(array, largestAt, samples, share, depth, seen));
}

/** What glances miss in all the elements but the one at `skipped`. */
function missedSize(
  array: readonly unknown[],
  skipped: number,
  samples: number,
  share: number,
  depth: number,
  seen: object[],
): number {
  const count = array.length - 1;
  const seenBefore = seen.length;
  let missed = 0;
  let most = 0;
  for (let i = 0; i < samples; i++) {
    const at = samplePosition(i, samples, count);
    const element = array.at(at < skipped ? at : at + 1);
    const gap = sizeOf(element, share, depth + 1, seen) - glance(element);
    missed += gap;
    most = Math.max(most, gap);
  }
  // An estimate that rests on a few heavy samples deserves a closer look.
  const closer = Math.min(count, CLOSER_SAMPLES);
  if (most > HEAVY_BYTES && most > missed / 4 && depth === 0 && samples < closer) {
    seen.length = seenBefore;
    return Math.max(most, missedSize(array, skipped, closer, share, depth, seen));
  }
  const isUnique = most > HEAVY_BYTES && most > 4 * (missed - most);
  return isUnique ? most + ((missed - most) * (count - 1)) / (samples - 1) : (missed * count) / samples;
}
