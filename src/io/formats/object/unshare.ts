import { cloneRecord } from '../../../codec/index.ts';

/** The most values that are copied for one batch. A large table that every record points to would take for ever. */
const MAX_COPIED_VALUES = 2_000_000;
const BYTES_PER_VALUE = 32;

function partsOf(value: object): Iterable<unknown> {
  if (ArrayBuffer.isView(value)) return [];
  if (value instanceof Map) return [...value.keys(), ...value.values()];
  return value instanceof Set ? value : Object.values(value);
}

/** Goes through a record, and into each object for which `enter` says so. Gives the number of values that it met. */
function walk(record: unknown, enter: (object: object) => boolean): number {
  let count = 0;
  for (const pending = [record]; pending.length > 0; count++) {
    const value = pending.pop();
    if (typeof value !== 'object' || value === null || !enter(value)) continue;
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) count += value.byteLength / BYTES_PER_VALUE;
    for (const part of partsOf(value)) pending.push(part);
  }
  return count;
}

/** The indexes of the records that reach an object which an earlier record reaches too. */
function sharersIn(records: readonly unknown[]): Set<number> {
  const owners = new Map<object, number>();
  const sharers = new Set<number>();
  records.forEach((record, index) =>
    walk(record, (object) => {
      const owner = owners.get(object);
      if (owner === undefined) owners.set(object, index);
      else if (owner !== index) sharers.add(index);
      return owner === undefined;
    }),
  );
  return sharers;
}

/** Replaces records by copies until no two share an object. Returns false, and copies none, if that is too much. */
export function unshare(records: unknown[]): boolean {
  const sharers = sharersIn(records);
  let values = 0;
  for (const index of sharers) {
    const seen = new Set<object>();
    values += walk(records[index], (object) => {
      const isNew = !seen.has(object);
      seen.add(object);
      return isNew;
    });
    if (values > MAX_COPIED_VALUES) return false;
  }
  for (const index of sharers) records[index] = cloneRecord(records[index]);
  return true;
}
