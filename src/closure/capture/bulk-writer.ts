import { types } from 'node:util';
import { toBytes, type Tokens } from '../../serializer/format.ts';
import { HEAVY, isSimpleArray } from '../../serializer/graph-writer.ts';
import { intrinsicPath } from '../../serializer/intrinsics.ts';
import { isViewKind, kindOfPrototype } from '../../serializer/natives.ts';
import { type Bulk, Cell } from '../bulk.ts';
import type { Part } from '../serialized-closure.ts';
import { importedExport } from './imported-exports.ts';
import { keptByModule } from './module-scope.ts';
import { knownReference } from './references.ts';
import type { Use } from './uses.ts';

// Writes a large collection as cells, which ../bulk.ts describes, if all in it is plain data that nothing else refers to.

const MIN_ENTRIES = 1024;
const PART_BYTES = 4 << 20;
const MAX_DEPTH = 32;
const MAX_SHAPES = 256;
const MAX_FIELDS = 256;
const NOT_PLAIN = Symbol('not plain');

export interface WrittenBulk {
  readonly bulk: Bulk;
  readonly parts: readonly Part[];
  /** The objects in it. If anything else refers to one, the collection has to travel as tokens after all. */
  readonly objects: ReadonlySet<unknown>;
  /** How many values it holds, at any depth. */
  readonly valueCount: number;
}

/** Whether code does nothing with a Map or Set but look keys up in it. */
export function onlyLooksUp(collection: object, { whole, members }: Use): boolean {
  const methods = types.isMap(collection) ? ['get', 'has'] : types.isSet(collection) ? ['has'] : undefined;
  if (!methods || whole) return false;
  return [...members].every(
    ([name, use]) => !use.assigned && (name === 'size' || (methods.includes(name) && use.called)),
  );
}

const isFixed = (buffer: unknown): buffer is ArrayBuffer =>
  types.isArrayBuffer(buffer) &&
  Object.getPrototypeOf(buffer) === ArrayBuffer.prototype &&
  !Reflect.get(buffer, 'resizable');

function kindOf(value: object): Bulk['kind'] | undefined {
  if (types.isProxy(value) || !Object.isExtensible(value)) return undefined;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return Object.keys(value).length >= MIN_ENTRIES ? 'Object' : undefined;
  if (prototype === Array.prototype && Array.isArray(value))
    return value.length >= MIN_ENTRIES && isSimpleArray(value) ? 'Array' : undefined;
  if (isFixed(value)) return value.byteLength >= HEAVY ? 'ArrayBuffer' : undefined;
  const isMap = types.isMap(value) && (prototype === Map.prototype || intrinsicPath(prototype));
  const isSet = types.isSet(value) && prototype === Set.prototype;
  if (!(isMap || isSet) || (value as Set<unknown>).size < MIN_ENTRIES || Reflect.ownKeys(value).length > 0)
    return undefined;
  return isMap ? 'Map' : 'Set';
}

function writeBulk(
  collection: object,
  kind: Bulk['kind'],
  isLookup: boolean,
  partFor: (bytes: Uint8Array) => Part,
): WrittenBulk | undefined {
  const writer = new CellWriter();
  const parts: Part[] = [];
  const endPart = (): void => {
    parts.push(partFor(toBytes(writer.cells)));
    [writer.cells, writer.bytes] = [[], 0];
  };
  const add = (value: unknown): void => {
    writer.write(value, 0);
    if (!isLookup && writer.bytes >= PART_BYTES) endPart();
  };
  const addEntry = (value: unknown, key: unknown): void => {
    if (isLookup && Object(key) === key) throw NOT_PLAIN;
    if (kind !== 'Set') writer.write(key, 0);
    add(value);
  };
  try {
    if (kind === 'ArrayBuffer') parts.push(partFor(new Uint8Array((collection as ArrayBuffer).slice(0))));
    else if (kind === 'Array') (collection as unknown[]).forEach((value) => add(value));
    else if (kind === 'Object') for (const key of Reflect.ownKeys(collection)) addEntry(fieldOf(collection, key), key);
    else (collection as Map<unknown, unknown>).forEach(addEntry);
  } catch (error) {
    if (error === NOT_PLAIN) return undefined;
    throw error;
  }
  if (writer.cells.length > 0) endPart();
  const prototype = intrinsicPath(Object.getPrototypeOf(collection));
  const bulk = { kind, isLookup, prototype, shapes: writer.shapes, partIds: parts.map(({ id }) => id) };
  return { bulk, parts, objects: writer.objects, valueCount: writer.valueCount };
}

function fieldOf(object: object, key: string | symbol): unknown {
  const { value, writable, enumerable, configurable } = Object.getOwnPropertyDescriptor(object, key)!;
  if (typeof key === 'symbol' || !writable || !enumerable || !configurable) throw NOT_PLAIN;
  return value;
}

class CellWriter {
  cells: Tokens = [];
  /** Roughly the size of the cells, as bytes and in the heap. */
  bytes = 0;
  valueCount = 0;
  readonly shapes: string[][] = [];
  readonly objects = new Set<unknown>();
  #lastShape = 0;

  write(value: unknown, depth: number): void {
    this.valueCount++;
    this.bytes += typeof value === 'string' ? 32 + value.length : 32;
    if (value === null) this.cells.push(null, Cell.null);
    else if (typeof value === 'object') this.#object(value, depth);
    else if (typeof value === 'function' || typeof value === 'symbol') throw NOT_PLAIN;
    else this.cells.push(value);
  }

  #claim(object: object): void {
    const { size } = this.objects;
    if (this.objects.add(object).size === size || types.isProxy(object) || !Object.isExtensible(object))
      throw NOT_PLAIN;
    // An executor has its own of these.
    if (knownReference(object) ?? importedExport(object) ?? keptByModule(object)) throw NOT_PLAIN;
  }

  #object(object: object, depth: number): void {
    if (depth === MAX_DEPTH) throw NOT_PLAIN;
    this.#claim(object);
    const prototype = Object.getPrototypeOf(object) as object | null;
    if (prototype === Object.prototype) {
      // Asking for names and symbols apart takes less than half as long as `Reflect.ownKeys`.
      if (Object.getOwnPropertySymbols(object).length > 0) throw NOT_PLAIN;
      const names = Object.getOwnPropertyNames(object);
      this.cells.push(null, ~this.#shapeOf(names));
      for (const name of names) this.write(fieldOf(object, name), depth + 1);
    } else if (prototype === Array.prototype && Array.isArray(object) && isSimpleArray(object)) {
      this.cells.push(null, Cell.array, object.length);
      for (let at = 0; at < object.length; at++) this.write(object.at(at), depth + 1);
    } else if (prototype === Date.prototype && types.isDate(object) && Reflect.ownKeys(object).length === 0) {
      this.cells.push(null, Cell.date, object.getTime());
    } else this.#view(object, (prototype && kindOfPrototype(prototype)) ?? '');
  }

  /** A view must have its buffer to itself, unless it is a Buffer, which travels without the rest of its pool. */
  #view(view: object, kind: string): void {
    if (!ArrayBuffer.isView(view) || !isViewKind(kind) || !isFixed(view.buffer)) throw NOT_PLAIN;
    const { buffer, byteOffset, byteLength } = view;
    const isWhole = byteLength === buffer.byteLength;
    if (isWhole) this.#claim(buffer);
    else if (kind !== 'Buffer') throw NOT_PLAIN;
    this.cells.push(null, Cell.view, kind, isWhole ? buffer : buffer.slice(byteOffset, byteOffset + byteLength));
    this.bytes += byteLength;
  }

  #shapeOf(names: string[]): number {
    const { shapes } = this;
    const isSame = (shape: string[] | undefined): boolean =>
      shape?.length === names.length && shape.every((name, at) => name === names[at]);
    if (isSame(shapes[this.#lastShape])) return this.#lastShape;
    const known = shapes.findIndex(isSame);
    if (known < 0 && (shapes.length === MAX_SHAPES || names.length > MAX_FIELDS)) throw NOT_PLAIN;
    this.#lastShape = known < 0 ? shapes.push(names) - 1 : known;
    return this.#lastShape;
  }
}

/** The collections of one capture that travel in bulk. Each is written once, however often the capture is tried. */
export class Bulks {
  /** Whether any large collection may, as in a broadcast, and not only those in which keys are looked up. */
  readonly takesAll: boolean;
  readonly #partFor: (bytes: Uint8Array) => Part;
  readonly #written = new Map<object, WrittenBulk | undefined>();

  constructor(takesAll: boolean, partFor: (bytes: Uint8Array) => Part) {
    this.takesAll = takesAll;
    this.#partFor = partFor;
  }

  of(collection: object): WrittenBulk | undefined {
    if (this.#written.has(collection)) return this.#written.get(collection);
    const kind = kindOf(collection);
    if (!kind) return undefined;
    this.#written.set(collection, writeBulk(collection, kind, !this.takesAll, this.#partFor));
    return this.#written.get(collection);
  }

  /** Makes a collection travel as tokens from the next try on. */
  refuse(collection: object): void {
    this.#written.set(collection, undefined);
  }
}
