import { types } from 'node:util';
import * as format from './format.ts';
import { type Fields, hasNoNames, hasOddKeys, isPlainArray, sameNames } from './plain.ts';
import { areOrdinaryInstances } from './records.ts';
import { TreeCheck } from './tree-check.ts';

/** Values of one kind, taken apart and ready to write. */
export type Column =
  | { tag: typeof format.UNDEFINED | typeof format.NULL }
  | { tag: typeof format.BOOLEAN | typeof format.INT; values: readonly number[] }
  | { tag: typeof format.FLOAT | typeof format.DATE; values: readonly number[] }
  | { tag: typeof format.STRING | typeof format.BIGINT; values: readonly string[] }
  | { tag: typeof format.INT64; values: readonly bigint[] }
  | { tag: typeof format.BINARY; values: readonly ArrayBufferView[]; types: number[] }
  | { tag: typeof format.TUPLE; parts: Column[] }
  | { tag: typeof format.STRUCT; names: string[]; parts: Column[] }
  | { tag: typeof format.INSTANCE; classIndex: number; names: string[]; parts: Column[] }
  | { tag: typeof format.LIST | typeof format.SET; lengths: number[]; elements: Column }
  | { tag: typeof format.MAP; lengths: number[]; keys: Column; elements: Column }
  | { tag: typeof format.DICTIONARY; lengths: number[]; names: string[]; elements: Column }
  | { tag: typeof format.MIXED; variants: number[]; parts: Column[] };

/** A batch, taken apart. */
export interface Split {
  readonly column: Column;
  /** The prototypes of its instances. Undefined if it is plain data, with no instance, Set or Map in it. */
  readonly classes: readonly object[] | undefined;
}

type Values = readonly unknown[];

/** What the objects of one column have in common. */
interface Shape {
  readonly prototype: object;
  readonly names: string[];
}

const MAX_DEPTH = 40;
const MAX_TUPLE_WIDTH = 16;
const MAX_STRUCT_WIDTH = 512;
const MAX_SHAPES = 32;
/** To notice cycles and sharing, the splitter remembers one container for each this many values. */
const WATCH_INTERVAL = 128;
/** Kinds from here on stand for the shapes of objects; lower ones are tags. */
const FIRST_SHAPE = 32;
const BINARY_PROTOTYPES: unknown[] = format.BINARY_TYPES.map((type) => type.prototype);
const IRREGULAR = Symbol('irregular');

/**
 * Splits records into columns, or gives undefined if they need the general serialiser. That choice is for the whole
 * batch, since an instance or a cycle may point back at the record around it.
 */
export function toColumns(records: Values): Split | undefined {
  try {
    const splitter = new Splitter(records.length);
    const column = splitter.split(records, 0);
    return { column, classes: splitter.classes };
  } catch (error) {
    if (error === IRREGULAR) return undefined;
    throw error;
  }
}

function isIntegers(values: readonly number[]): boolean {
  for (let i = 0; i < values.length; i++) {
    const value = values[i]!;
    if ((value | 0) !== value || (value === 0 && 1 / value < 0)) return false;
  }
  return true;
}

/** The kind of a value. A new shape of object is added to `shapes`. */
function kindOf(value: unknown, shapes: Shape[]): number {
  if (typeof value === 'string') return format.STRING;
  if (typeof value === 'number') return format.FLOAT;
  if (typeof value === 'object') return value === null ? format.NULL : kindOfObject(value, shapes);
  if (typeof value === 'boolean') return format.BOOLEAN;
  if (typeof value === 'bigint') return format.BIGINT;
  if (value === undefined) return format.UNDEFINED;
  throw IRREGULAR;
}

function kindOfObject(value: object, shapes: Shape[]): number {
  if (isPlainArray(value)) return format.LIST;
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === Object.prototype) return kindOfShape(value, prototype, shapes) ?? format.DICTIONARY;
  if (prototype === Date.prototype) return format.DATE;
  if (prototype === Set.prototype) return format.SET;
  if (prototype === Map.prototype) return format.MAP;
  if (ArrayBuffer.isView(value)) {
    // This column holds bytes alone, and would lose that a buffer can be resized.
    if (BINARY_PROTOTYPES.includes(prototype) && !Reflect.get(value.buffer, 'resizable')) return format.BINARY;
    throw IRREGULAR;
  }
  const kind = prototype === null || Array.isArray(value) ? undefined : kindOfShape(value, prototype, shapes);
  if (kind === undefined) throw IRREGULAR;
  return kind;
}

/** Gives undefined if the object has too many fields, or is of one shape too many. */
function kindOfShape(value: object, prototype: object, shapes: Shape[]): number | undefined {
  const names = Object.keys(value);
  for (let i = 0; i < shapes.length; i++) {
    if (shapes[i]!.prototype === prototype && sameNames(shapes[i]!.names, names)) return FIRST_SHAPE + i;
  }
  if (shapes.length === MAX_SHAPES || names.length > MAX_STRUCT_WIDTH) return undefined;
  return FIRST_SHAPE + shapes.push({ prototype, names }) - 1;
}

/** With `at`, unlike `[]`, optimised code that meets several kinds of array does not box the doubles in them. */
function elementAt(row: Values, index: number): unknown {
  const element = row.at(index);
  if (element === undefined && !(index in row)) throw IRREGULAR;
  return element;
}

class Splitter {
  classes: object[] | undefined;
  private readonly tree = new TreeCheck();
  private seen: Set<object> | undefined;
  private untilWatch = WATCH_INTERVAL;
  /** How many more values may come from containers that were met before. */
  private credit: number;

  constructor(records: number) {
    this.credit = 16_384 + 128 * records;
  }

  split(values: Values, depth: number): Column {
    const count = values.length;
    if (count === 0) return { tag: format.UNDEFINED };
    if (depth > MAX_DEPTH) throw IRREGULAR;
    const shapes: Shape[] = [];
    const kind = kindOf(values.at(0), shapes);
    let same = 1;
    // Most columns are of strings or numbers, which are worth loops that call nothing.
    if (kind === format.STRING) while (same < count && typeof values[same] === 'string') same++;
    else if (kind === format.FLOAT) while (same < count && typeof values.at(same) === 'number') same++;
    else while (same < count && kindOf(values.at(same), shapes) === kind) same++;
    if (same === count) return this.uniform(kind, values, shapes, depth);

    const kinds: number[] = [];
    const groups: unknown[][] = [];
    const variants = new Array<number>(count);
    for (let i = 0; i < count; i++) {
      const value = values.at(i);
      const own = i < same ? kind : kindOf(value, shapes);
      let variant = kinds.indexOf(own);
      if (variant < 0) {
        variant = kinds.push(own) - 1;
        groups.push([]);
      }
      variants[i] = variant;
      groups[variant]!.push(value);
    }
    const parts = groups.map((group, i) => this.uniform(kinds[i]!, group, shapes, depth));
    return { tag: format.MIXED, variants, parts };
  }

  private uniform(kind: number, values: Values, shapes: Shape[], depth: number): Column {
    if (typeof values.at(0) === 'object' && kind !== format.NULL) this.admit(kind, values as object[], shapes);
    switch (kind) {
      case format.UNDEFINED:
      case format.NULL:
        return { tag: kind };
      case format.STRING:
        return { tag: kind, values: values as string[] };
      case format.FLOAT:
        return { tag: isIntegers(values as number[]) ? format.INT : kind, values: values as number[] };
      case format.BOOLEAN:
        return { tag: kind, values: values.map((value) => (value ? 1 : 0)) };
      case format.DATE:
        return { tag: kind, values: (values as Date[]).map((date) => date.getTime()) };
      case format.BIGINT:
        return (values as bigint[]).every((value) => BigInt.asIntN(64, value) === value)
          ? { tag: format.INT64, values: values as bigint[] }
          : { tag: kind, values: values.map(String) };
      case format.BINARY: {
        const views = values as ArrayBufferView[];
        if (views.some((view) => view.byteLength >= 2 ** 31)) throw IRREGULAR;
        const types = views.map((view) => BINARY_PROTOTYPES.indexOf(Object.getPrototypeOf(view)));
        return { tag: kind, values: views, types };
      }
      case format.LIST:
        return this.arrays(values as Values[], depth);
      case format.DICTIONARY:
        return this.dictionaries(values as Fields[], depth);
      case format.SET:
        return this.sets(values as Set<unknown>[], depth);
      case format.MAP:
        return this.maps(values as Map<unknown, unknown>[], depth);
      default:
        return this.structs(values as Fields[], shapes[kind - FIRST_SHAPE]!, depth);
    }
  }

  /** Throws unless columns would bring these objects, which are of one kind, back as the general serialiser does. */
  private admit(kind: number, objects: readonly object[], shapes: Shape[]): void {
    const shape = kind >= FIRST_SHAPE ? shapes[kind - FIRST_SHAPE]! : undefined;
    if (shape && shape.prototype !== Object.prototype) {
      const width = shape.names.length;
      if (!areOrdinaryInstances(objects, shape.prototype)) throw IRREGULAR;
      if (objects.some((instance) => Object.getOwnPropertyNames(instance).length !== width)) throw IRREGULAR;
      this.classes ??= [];
      if (!this.classes.includes(shape.prototype)) this.classes.push(shape.prototype);
    } else if (kind === format.SET || kind === format.MAP) {
      const isCollection = kind === format.SET ? types.isSet : types.isMap;
      if (!objects.every((object) => isCollection(object) && hasNoNames(object))) throw IRREGULAR;
      this.classes ??= [];
    }
    this.tree.add(objects);
    if (this.classes && !this.tree.holds()) throw IRREGULAR;
  }

  private sets(rows: readonly Set<unknown>[], depth: number): Column {
    const elements: unknown[] = [];
    for (const row of rows) for (const element of row) elements.push(element);
    return { tag: format.SET, lengths: rows.map(({ size }) => size), elements: this.split(elements, depth + 1) };
  }

  private maps(rows: readonly Map<unknown, unknown>[], depth: number): Column {
    const keys: unknown[] = [];
    const elements: unknown[] = [];
    for (const row of rows) {
      for (const key of row.keys()) keys.push(key);
      for (const element of row.values()) elements.push(element);
    }
    const lengths = rows.map(({ size }) => size);
    return { tag: format.MAP, lengths, keys: this.split(keys, depth + 1), elements: this.split(elements, depth + 1) };
  }

  private arrays(rows: readonly Values[], depth: number): Column {
    const first = rows[0]!;
    const lengths = new Array<number>(rows.length);
    let total = 0;
    let even = true;
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i]!;
      if (hasOddKeys(row)) throw IRREGULAR;
      lengths[i] = row.length;
      total += row.length;
      even &&= row.length === first.length;
      this.watch(row, row.length);
    }
    // Rows of numbers stay together, so that they can be read back as unboxed arrays.
    if (even && first.length <= MAX_TUPLE_WIDTH && !first.every((element) => typeof element === 'number')) {
      const parts: Column[] = [];
      for (let position = 0; position < first.length; position++) {
        const column = new Array<unknown>(rows.length);
        for (let i = 0; i < rows.length; i++) column[i] = elementAt(rows[i]!, position);
        parts.push(this.split(column, depth + 1));
      }
      return { tag: format.TUPLE, parts };
    }
    const elements = numbersOf(rows, total) ?? this.split(elementsOf(rows, total), depth + 1);
    return { tag: format.LIST, lengths, elements };
  }

  private structs(rows: readonly Fields[], { prototype, names }: Shape, depth: number): Column {
    const columns = names.map(() => new Array<unknown>(rows.length));
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i]!;
      this.watch(row, names.length);
      // V8 reads fields by position inside for-in, however many shapes this loop has met.
      let position = 0;
      for (const name in row) {
        // After an object's own fields come the methods that were assigned to its prototype.
        if (position === names.length) break;
        if (name !== names[position]) throw IRREGULAR;
        columns[position++]![i] = row[name];
      }
    }
    const parts = columns.map((column) => this.split(column, depth + 1));
    if (prototype === Object.prototype) return { tag: format.STRUCT, names, parts };
    return { tag: format.INSTANCE, classIndex: this.classes!.indexOf(prototype), names, parts };
  }

  private dictionaries(rows: readonly Fields[], depth: number): Column {
    const names: string[] = [];
    const elements: unknown[] = [];
    const lengths = rows.map((row) => {
      const own = Object.keys(row);
      this.watch(row, own.length);
      for (const name of own) {
        names.push(name);
        elements.push(row[name]);
      }
      return own.length;
    });
    return { tag: format.DICTIONARY, lengths, names, elements: this.split(elements, depth + 1) };
  }

  /**
   * Columns copy a container once for each reference to it. Watching a sample of containers keeps that work within a
   * constant factor of the distinct data, so that cycles and much-shared graphs are given up early.
   */
  private watch(container: object, size: number): void {
    if ((this.untilWatch -= size) > 0) return;
    this.untilWatch = WATCH_INTERVAL;
    this.seen ??= new Set();
    const weight = Math.max(size, WATCH_INTERVAL);
    this.credit += this.seen.has(container) ? -weight : 4 * weight;
    if (this.credit < 0) throw IRREGULAR;
    this.seen.add(container);
  }
}

/** The rows' elements as one column, if they are all numbers. A loop of its own keeps them unboxed. */
function numbersOf(rows: readonly Values[], total: number): Column | undefined {
  if (total === 0 || typeof rows.find((row) => row.length > 0)!.at(0) !== 'number') return undefined;
  const values = new Array<number>(total);
  let filled = 0;
  for (const row of rows) {
    for (let i = 0; i < row.length; i++) {
      const element = row.at(i);
      if (typeof element !== 'number') return undefined;
      values[filled++] = element;
    }
  }
  return { tag: isIntegers(values) ? format.INT : format.FLOAT, values };
}

function elementsOf(rows: readonly Values[], total: number): unknown[] {
  const elements = new Array<unknown>(total);
  let filled = 0;
  for (const row of rows) for (let i = 0; i < row.length; i++) elements[filled++] = elementAt(row, i);
  return elements;
}
