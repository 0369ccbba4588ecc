import { DataError } from './errors.ts';

/** Whether JSON.stringify writes a value with no loss. The depth bounds a cycle. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean' || value === undefined;
  if (value === null) return true;
  if (depth === 0) return false;
  if (Array.isArray(value)) return value.every((item) => isPlain(item, depth - 1));
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) if (!isPlain((value as Record<string, unknown>)[key], depth - 1)) return false;
  return true;
}

function writeNumber(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  // Long runs of digits are read back as bigints.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
}

function write(value: unknown, ancestors: readonly unknown[]): string {
  if (value === null || value === undefined) return 'null';
  if (typeof value === 'number') return writeNumber(value);
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'string' || typeof value === 'boolean') return JSON.stringify(value);
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`;
  if (ancestors.includes(value))
    throw new DataError('Cannot save a record that contains itself. Use saveAsObjectFile.');

  const inner = (item: unknown): string => write(item, [...ancestors, value]);
  const list = (items: Iterable<unknown>): string => `[${Array.from(items, inner).join(',')}]`;
  const members = (entries: [unknown, unknown][]): string => {
    const present = entries.filter(([, item]) => item !== undefined);
    return `{${present.map(([key, item]) => `${JSON.stringify(key)}:${inner(item)}`).join(',')}}`;
  };
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON === 'function') return inner(toJSON.call(value));
  if (value instanceof Map && [...value.keys()].every((key) => typeof key === 'string')) return members([...value]);
  if (Symbol.iterator in Object(value)) return list(value as Iterable<unknown>);
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (kind === 'Object') return members(Object.entries(value));
  throw new DataError(`Cannot save a value of type ${kind} as text. Map it to plain data, or use saveAsObjectFile.`);
}

/** JSON that keeps what JSON.stringify would drop or refuse: bigints, NaN, maps, sets and bytes. */
export function toJson(value: unknown): string {
  return value !== undefined && isPlain(value, 16) ? JSON.stringify(value) : write(value, []);
}

/** A value as a line of text or a CSV field: JSON for a structure, the usual text for anything else. */
export function toText(value: unknown): string {
  if (typeof value === 'string') return value;
  if (typeof value !== 'object' && typeof value !== 'function') return String(value);
  if (value === null) return 'null';
  if (value instanceof Date) return String(value.toJSON());
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  const isStructure = typeof value === 'function' || Symbol.iterator in value;
  const hasOwnText = typeof value.toString === 'function' && value.toString !== Object.prototype.toString;
  return hasOwnText && !isStructure ? String(value) : toJson(value);
}
