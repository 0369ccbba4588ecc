import { fromBytes, type Tokens } from '../serializer/format.ts';
import { intrinsicAt } from '../serializer/intrinsics.ts';

// A large collection of plain data travels in bulk: as cells in parts of its own, which capture/bulk-writer.ts writes.
// Unlike tokens, cells never refer to one another, so any value can be built alone, and a part freed once it is read.

/**
 * A primitive is its own cell. `null` announces one of these, or a negative number, which is the complement of a shape's
 * index and is followed by the object's values.
 */
export const Cell = {
  null: 0,
  /** length, elements */
  array: 1,
  /** time */
  date: 2,
  /** the name of its class, an ArrayBuffer */
  view: 3,
} as const;

/** The operand of `Op.bulk`. */
export interface Bulk {
  readonly kind: 'Map' | 'Set' | 'Array' | 'Object' | 'ArrayBuffer';
  /** Whether only `get`, `has` and `size` are used. Such a collection has one part, and keys that are primitives. */
  readonly isLookup: boolean;
  /** For a Map of stagelet's own class, the path to its prototype. */
  readonly prototype: readonly string[] | undefined;
  /** The field names of each shape of object. */
  readonly shapes: readonly (readonly string[])[];
  /** Each part holds whole entries: the cells of a key, if the kind has keys, and those of a value. */
  readonly partIds: readonly string[];
}

export interface PartSource {
  (id: string): Uint8Array;
  /** Set if the reader gets each part to keep or to free. */
  readonly givesAway?: boolean;
}

/** Reads the tokens or cells of a part. */
export function readPart(part: PartSource, id: string): Tokens {
  const bytes = part(id);
  const tokens = fromBytes<Tokens>(bytes);
  // Transferring frees the bytes now. The garbage collector would leave them until the whole value had been built.
  if (part.givesAway) structuredClone(null, { transfer: [bytes.buffer as ArrayBuffer] });
  return tokens;
}

export class CellReader {
  cells: Tokens = [];
  position = 0;
  readonly #builders: ((reader: CellReader) => object)[];
  readonly #shapes: Bulk['shapes'];
  readonly #isRepeated: boolean;

  /** `isRepeated` says that a value may be built again, so that none can be given the cells' own buffers. */
  constructor({ shapes }: Bulk, isRepeated: boolean) {
    this.#builders = shapes.map((names) => {
      // A name enters the code only as a JSON string. Unless computed, `__proto__` in a literal would set the prototype.
      const keys = names.map((name) => (name === '__proto__' ? '["__proto__"]' : JSON.stringify(name)));
      return new Function('reader', `return {${keys.map((key) => `${key}:reader.read()`).join()}};`) as () => object;
    });
    this.#shapes = shapes;
    this.#isRepeated = isRepeated;
  }

  read(): unknown {
    const cell = this.cells[this.position++];
    return cell === null ? this.#build(this.#next()) : cell;
  }

  /** Moves past a value without building it. */
  skip(): void {
    for (let left = 1; left > 0; left--) {
      if (this.cells[this.position++] !== null) continue;
      const code = this.#next();
      if (code < 0) left += this.#shapes[~code]!.length;
      else if (code === Cell.array) left += this.#next();
      else if (code !== Cell.null) left += code === Cell.view ? 2 : 1;
    }
  }

  /** Reads so many values, or all that are left. */
  list(length = Infinity): unknown[] {
    const { cells, position } = this;
    const end = Math.min(position + length, cells.length);
    let at = position;
    while (at < end && typeof cells[at] === 'number') at++;
    if (at === end) {
      this.position = end;
      // `map` stores numbers unboxed.
      return cells.slice(position, end).map((number) => number);
    }
    const list = [];
    while (list.length < length && this.position < cells.length) list.push(this.read());
    return list;
  }

  #next<T = number>(): T {
    return this.cells[this.position++] as T;
  }

  #build(code: number): unknown {
    if (code < 0) return this.#builders[~code]!(this);
    if (code === Cell.null) return null;
    if (code === Cell.array) return this.list(this.#next());
    if (code === Cell.date) return new Date(this.#next());
    const [kind, stored] = [this.#next<string>(), this.#next<ArrayBuffer>()];
    const buffer = this.#isRepeated ? stored.slice(0) : stored;
    return kind === 'Buffer'
      ? Buffer.from(buffer)
      : Reflect.construct(Reflect.get(globalThis, kind) as never, [buffer]);
  }
}

const ORDINARY = { writable: true, enumerable: true, configurable: true };

const newMap = ({ prototype }: Bulk): Map<unknown, unknown> =>
  prototype ? (Object.setPrototypeOf(new Map(), intrinsicAt(prototype) as object) as never) : new Map();

/** Builds a whole collection. An ArrayBuffer is that of its part, which the source must give away. */
export function readBulk(bulk: Bulk, part: PartSource): object {
  const { kind, partIds } = bulk;
  if (kind === 'ArrayBuffer') return part(partIds[0]!).buffer;
  const reader = new CellReader(bulk, false);
  const [map, set, object, lists] = [newMap(bulk), new Set(), {}, [] as unknown[][]];
  for (const id of partIds) {
    [reader.cells, reader.position] = [readPart(part, id), 0];
    if (kind === 'Array') lists.push(reader.list());
    while (reader.position < reader.cells.length) {
      const first = reader.read();
      if (kind === 'Set') set.add(first);
      else if (kind === 'Map') Map.prototype.set.call(map, first, reader.read());
      else Object.defineProperty(object, first as string, { value: reader.read(), ...ORDINARY });
    }
  }
  return { Map: map, Set: set, Object: object, Array: kind === 'Array' ? lists.shift()!.concat(...lists) : [] }[kind];
}
