import { hashKey } from './hash.ts';
import * as kinds from './key-kind.ts';
import { type Fields, sameNames } from './plain.ts';

/** Whether two keys have the same value. `NaN` equals itself and `0` equals `-0`, but `1`, `1n` and `'1'` differ. */
export function keysEqual(a: unknown, b: unknown): boolean {
  try {
    return equalParts(a, b, 0);
  } catch (error) {
    return blame(error, a, b);
  }
}

/**
 * A total order that gives 0 exactly for equal keys: undefined, null, booleans, numbers and bigints (by value; a number
 * before the same bigint; NaN last), strings (as `<`), dates, arrays (element by element), typed arrays (by type, then
 * elements; a Buffer is a Uint8Array), plain objects (field by field, in order of name), instances (by class name,
 * then fields) and URLs. Note that `Array.prototype.sort` puts undefined last without asking its comparator.
 */
export function compareKeys(a: unknown, b: unknown): number {
  try {
    return compareParts(a, b, 0);
  } catch (error) {
    return blame(error, a, b);
  }
}

/** Hashing visits all of a key, and so reports whichever of the two is at fault. */
function blame(error: unknown, a: unknown, b: unknown): never {
  hashKey(a);
  hashKey(b);
  throw error;
}

function equalParts(a: unknown, b: unknown, depth: number): boolean {
  if (typeof a === 'string' && typeof b === 'string') return a === b;
  if (typeof a === 'number' && typeof b === 'number') return a === b || (a !== a && b !== b);
  const kind = kinds.kindOf(a, depth);
  if (kind !== kinds.kindOf(b, depth)) return false;
  if (kind === kinds.ARRAY) return equalElements(a as unknown[], b as unknown[], depth + 1);
  if (kind === kinds.OBJECT) return equalObjects(a as Fields, b as Fields, depth + 1);
  return compareParts(a, b, depth) === 0;
}

function equalElements(a: readonly unknown[], b: readonly unknown[], depth: number): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (!equalParts(a[i], b[i], depth)) return false;
  return true;
}

function equalObjects(a: Fields, b: Fields, depth: number): boolean {
  const names = Object.keys(a);
  const others = Object.keys(b);
  if (names.length !== others.length) return false;
  for (let i = 0; i < names.length; i++) {
    const name = names[i]!;
    if (name !== others[i] && !Object.prototype.propertyIsEnumerable.call(b, name)) return false;
    if (!equalParts(a[name], b[name], depth)) return false;
  }
  return true;
}

function compareStrings(a: string, b: string): number {
  return a === b ? 0 : a < b ? -1 : 1;
}

function compareNumbers(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : a === b ? 0 : Number(a !== a) - Number(b !== b);
}

function compareWithBigint(a: number | bigint, b: number | bigint): number {
  if (a < b || b !== b) return -1;
  if (a > b || a !== a) return 1;
  return Number(typeof a === 'bigint') - Number(typeof b === 'bigint');
}

function compareParts(a: unknown, b: unknown, depth: number): number {
  if (typeof a === 'string' && typeof b === 'string') return compareStrings(a, b);
  if (typeof a === 'number' && typeof b === 'number') return compareNumbers(a, b);
  const kind = kinds.kindOf(a, depth);
  const gap = kind - kinds.kindOf(b, depth);
  if (gap !== 0) return Math.sign(gap);
  switch (kind) {
    case kinds.BOOLEAN:
      return Number(a) - Number(b);
    case kinds.NUMERIC:
      return compareWithBigint(a as bigint, b as bigint);
    case kinds.DATE:
      return compareNumbers((a as Date).getTime(), (b as Date).getTime());
    case kinds.ARRAY:
      return compareElements(a as unknown[], b as unknown[], depth + 1);
    case kinds.BINARY:
      return (
        compareStrings((a as kinds.Binary)[Symbol.toStringTag], (b as kinds.Binary)[Symbol.toStringTag]) ||
        compareElements(a as kinds.Binary, b as kinds.Binary, depth + 1)
      );
    case kinds.OBJECT:
      return compareObjects(a as Fields, b as Fields, depth + 1);
    case kinds.INSTANCE:
      return (
        compareStrings(kinds.classNameOf(a as object), kinds.classNameOf(b as object)) ||
        compareObjects(a as Fields, b as Fields, depth + 1)
      );
    case kinds.LINK:
      return compareStrings((a as URL).href, (b as URL).href);
    default:
      return 0;
  }
}

function compareElements(a: ArrayLike<unknown>, b: ArrayLike<unknown>, depth: number): number {
  for (let i = 0; i < a.length && i < b.length; i++) {
    const order = compareParts(a[i], b[i], depth);
    if (order !== 0) return order;
  }
  return Math.sign(a.length - b.length);
}

/** The keys of one job have few shapes, and sorting an object's names costs more than comparing its values. */
const recentShapes: { readonly names: string[]; readonly sorted: string[] }[] = [];
const RECENT_SHAPES = 4;

/** An object's field names, in the order in which they are compared. Objects of one shape mostly get the same array. */
export function sortedNamesOf(object: object): readonly string[] {
  const names = Object.keys(object);
  for (let i = 0; i < recentShapes.length; i++)
    if (sameNames(recentShapes[i]!.names, names)) return recentShapes[i]!.sorted;
  const sorted = [...names].sort();
  if (recentShapes.unshift({ names, sorted }) > RECENT_SHAPES) recentShapes.pop();
  return sorted;
}

function compareObjects(a: Fields, b: Fields, depth: number): number {
  const names = sortedNamesOf(a);
  const others = sortedNamesOf(b);
  for (let i = 0; i < names.length && i < others.length; i++) {
    const order = compareStrings(names[i]!, others[i]!) || compareParts(a[names[i]!], b[names[i]!], depth);
    if (order !== 0) return order;
  }
  return Math.sign(names.length - others.length);
}
