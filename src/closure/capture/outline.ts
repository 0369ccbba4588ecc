import { types } from 'node:util';
import type { Constant, Outline } from '../outline.ts';
import type { Packer } from './packer.ts';

/** How many calls deep a record is followed into the functions that it is passed to. */
const MAX_DEPTH = 4;
/** An outline lasts as long as its RDD, so it must not hold large values. */
const MAX_STRING_LENGTH = 1024;

/** The outline of a function that has been packed, if it was copied as text. */
export function outlineOf(root: object, packer: Packer): Outline | undefined {
  const variables = [...packer.functions.values()].flatMap((each) => each.variables);
  const assigned = new Set(variables.filter(({ use }) => use.assigned).map(({ name }) => name));
  const outlines = new Map<object, Outline>();

  function constantOf(value: unknown): { constant?: Constant } {
    if (typeof value === 'string') return value.length <= MAX_STRING_LENGTH ? { constant: value } : {};
    if (Object(value) !== value) return typeof value === 'symbol' ? {} : { constant: value as Constant };
    const isCopiedDate = types.isDate(value) && !packer.referenced.has(value) && !packer.holders.has(value);
    return isCopiedDate && isPlain(value) ? { constant: new Date(value) } : {};
  }

  function visit(fn: object, depth: number): Outline | undefined {
    const copied = packer.functions.get(fn);
    if (!copied || depth > MAX_DEPTH || outlines.has(fn)) return outlines.get(fn);
    const captured = new Map<string, { constant?: Constant; outline?: Outline }>();
    outlines.set(fn, { source: copied.site.source, captured, isStateful: assigned.size > 0 });
    for (const { name, value } of copied.variables) {
      if (assigned.has(name)) captured.set(name, {});
      else captured.set(name, typeof value === 'function' ? { outline: visit(value, depth + 1) } : constantOf(value));
    }
    return outlines.get(fn);
  }
  return visit(root, 0);
}

const isPlain = (date: Date): boolean =>
  Object.getPrototypeOf(date) === Date.prototype && Reflect.ownKeys(date).length === 0;
