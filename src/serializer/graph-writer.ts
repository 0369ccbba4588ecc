import { inspect, types } from 'node:util';
import { tracksLength } from './buffers.ts';
import { chainOf, hasSlots, isViewKind, kindOfPrototype, NATIVES, nounFor } from './natives.ts';
import { Flag, Integrity, NONE, Op, type Tokens, USUAL } from './format.ts';
import { type Frame, pathTo, stepTo, type Steps } from './path.ts';

/**
 * The property of an object that must never travel, such as an RDD or the context. Its value says what the object is
 * and what to do instead.
 */
export const STAYS: unique symbol = Symbol.for('stagelet.stays');

export interface StaysReason {
  /** A noun phrase, such as `an RDD`. */
  readonly what: string;
  /** A sentence. */
  readonly advice: string;
}

/** A value of about this many bytes is marked in `cuts`, so that a closure can send it as a part of its own. */
export const HEAVY = 64 * 1024;

export type Property = readonly [key: string | symbol, descriptor: PropertyDescriptor, flag?: number];

const NO_STEPS = (): string => '';

function flagOf({ writable, enumerable, configurable }: PropertyDescriptor): number {
  const content = writable === undefined ? Flag.accessor : writable ? Flag.writable : 0;
  return content | (enumerable ? Flag.enumerable : 0) | (configurable ? Flag.configurable : 0);
}

/** Whether an array has all its elements, and no other properties. */
export function isSimpleArray(array: unknown[]): boolean {
  for (let i = 0; i < array.length; i++) if (array[i] === undefined && !(i in array)) return false;
  if (array.length < 256) return Object.keys(array).length === array.length;
  // Listing the keys would make a string of every index. Only `inspect` can ask for the other keys alone.
  return /^\[ \.\.\. \d+ more items \]$/.test(inspect(array, { maxArrayLength: 0, depth: 0, colors: false }));
}

/** Flattens data into a token stream. A subclass decides about functions, symbols and instances of classes. */
export abstract class GraphWriter {
  readonly tokens: Tokens = [];
  /** Where heavy values start and end. */
  protected readonly cuts: number[] = [];
  protected frame: Frame | undefined;
  readonly #numbers = new Map<unknown, number>();
  readonly #shapes = new Map<string | undefined, { keys: string[]; number: number }[]>();
  #shapeCount = 0;
  #weight = 0;

  /** Writes a function, a symbol or an object that is no plain data, or returns false to have it copied. */
  protected abstract special(value: object | symbol): boolean;
  /** Refuses an instance that cannot be copied, and gives its private fields if the class has private members. */
  protected abstract instance(value: object, prototype: object): readonly Property[] | undefined;
  /** The own properties that travel, for an object that has more than ordinary ones. */
  protected abstract properties(value: object, keys: (string | symbol)[]): Property[];
  /** Whether the prototype is private to Node, like those of the errors that it throws. */
  protected abstract isInternal(prototype: object): boolean;
  protected abstract refuse(what: string, advice?: string): never;
  /** Whether frozen objects stay frozen. */
  protected abstract readonly keepsIntegrity: boolean;

  protected get path(): string {
    return pathTo(this.frame);
  }

  /** The number of each object in the stream. */
  get written(): ReadonlyMap<unknown, number> {
    return this.#numbers;
  }

  protected has(value: unknown): boolean {
    return this.#numbers.has(value);
  }

  protected distanceTo(value: unknown): number {
    if (value === undefined) return USUAL;
    return value === null ? NONE : this.#numbers.size - this.#numbers.get(value)!;
  }

  /** Writes the operation that makes `value`. */
  protected emit(value: unknown, ...operation: unknown[]): true {
    this.tokens.push(null, ...operation);
    this.#numbers.set(value, this.#numbers.size);
    return true;
  }

  /** Writes a reference to the value if it is in the stream already. Ask again after `need`, which may lead to it. */
  protected repeat(value: unknown): boolean {
    const number = this.#numbers.get(value);
    if (number !== undefined) this.tokens.push(null, Op.again, this.#numbers.size - number);
    return number !== undefined;
  }

  /** Writes a value that the next operation will refer to, unless it has been written already. */
  protected need(value: unknown, steps: Steps = NO_STEPS): void {
    if (value === undefined || value === null || this.has(value)) return;
    this.tokens.push(null, Op.aside);
    this.whole(() => this.open([value], steps));
  }

  /** Like `need`, for a temporary list. Error messages name its items by `steps`, and leave the list itself out. */
  protected needList(list: unknown[], steps: Steps = NO_STEPS, holder?: object): void {
    this.tokens.push(null, Op.aside);
    this.emit(list, Op.array, list.length);
    this.whole(() => this.open(list, steps, holder));
  }

  protected write(value: unknown): void {
    this.whole(() => this.open([value], NO_STEPS));
  }

  /** Writes the contents of the frames that `start` opens, to any depth. */
  protected whole(start: () => void): void {
    const base = this.frame;
    start();
    for (let frame = this.frame; frame !== base; frame = this.frame) {
      if (frame!.index < frame!.values.length) {
        this.visit(frame!.values[frame!.index++]);
      } else {
        this.#weigh(frame!.start, frame!.weight);
        this.frame = frame!.parent;
      }
    }
  }

  protected open(values: readonly unknown[], steps: Steps, holder?: object): void {
    const parent = this.frame;
    const [start, weight] = [this.tokens.length, this.#weight];
    this.frame = { parent, parentIndex: parent?.index ?? 0, holder, values, steps, index: 0, start, weight };
  }

  #weigh(start: number, weightBefore: number): void {
    if (this.#weight - weightBefore < HEAVY) return;
    this.cuts.push(start, this.tokens.length);
    this.#weight = weightBefore;
  }

  #addWeight(bytes: number): void {
    this.#weight += bytes;
    if (bytes >= HEAVY) this.#weigh(this.tokens.length - 1, this.#weight - bytes);
  }

  protected visit(value: unknown): void {
    if (typeof value === 'object' || typeof value === 'function' || typeof value === 'symbol') {
      this.#weight += 4;
      if (value === null) this.tokens.push(null, Op.null);
      else if (!this.repeat(value) && !this.special(value)) this.#copy(value as object);
    } else {
      this.tokens.push(value);
      this.#addWeight(typeof value === 'string' ? value.length + 2 : 6);
    }
  }

  protected refuseIfStays(value: object): void {
    const reason = (value as { [STAYS]?: StaysReason })[STAYS];
    if (typeof reason?.what === 'string') this.refuse(reason.what, reason.advice);
  }

  /** Writes a symbol that is the same in every process, or returns false. */
  protected sharedSymbol(symbol: symbol): boolean {
    const key = Symbol.keyFor(symbol);
    if (key !== undefined) return this.emit(symbol, Op.symbol, 'registered', key);
    const name = symbol.description?.replace(/^Symbol\./, '') ?? '';
    return Reflect.get(Symbol, name) === symbol && this.emit(symbol, Op.symbol, 'known', name);
  }

  #copy(value: object): void {
    const actual = Object.getPrototypeOf(value) as object | null;
    if (actual === Object.prototype && this.#simpleObject(value, undefined)) return;
    if (actual === Array.prototype && Array.isArray(value) && this.#isOpen(value) && isSimpleArray(value)) {
      this.#numbers.set(value, this.#numbers.size);
      this.tokens.push(null, Op.array, value.length);
      return this.open(value, undefined);
    }

    let root = actual;
    while (root !== null && kindOfPrototype(root) === undefined) root = Object.getPrototypeOf(root) as object | null;
    const kind = root === null ? 'Object' : kindOfPrototype(root)!;
    if (!hasSlots(kind, value)) this.refuse(`an imitation of ${nounFor(value)}`);
    // Node's own errors arrive as the standard error that they extend.
    const demoted = actual !== root && kind.endsWith('Error') && this.isInternal(actual!);
    const prototype = actual === null ? null : actual === root || demoted ? undefined : actual;
    const privates = prototype ? this.instance(value, prototype) : undefined;
    this.need(prototype);
    if (this.repeat(value)) return;
    if (isViewKind(kind)) return this.#binary(value, kind, prototype);
    if (kind === 'Object' && !privates && this.#simpleObject(value, prototype)) return;

    const { state, opaque } = NATIVES[kind]!;
    const inner = state?.(value as never);
    if (state && inner === undefined) this.refuse(`${nounFor(value)}, whose options cannot be read back`);
    const keys = Reflect.ownKeys(value).filter((key) => !(opaque && (!prototype || typeof key === 'symbol')));
    const properties = kind.endsWith('Error')
      ? this.#errorProperties(value, keys, demoted)
      : this.properties(value, keys);
    this.emit(value, Op.native, kind, inner, this.distanceTo(prototype), privates !== undefined);
    this.body(value, [...properties, ...(privates ?? [])], kind);
  }

  #errorProperties(error: object, keys: (string | symbol)[], demoted: boolean): Property[] {
    // The stack is an accessor on some versions of Node, and so is much of a system error.
    const read = new Set(['stack', ...(demoted ? ['name', 'message', 'code', ...Object.keys(error)] : [])]);
    const values = [...read]
      .filter((key) => key in error)
      .map((key): Property => {
        const enumerable = chainOf(error).some((link) => Object.prototype.propertyIsEnumerable.call(link, key));
        return [key, { value: Reflect.get(error, key), writable: true, enumerable, configurable: true }];
      });
    const otherKeys = keys.filter((key) => typeof key === 'string' && !read.has(key));
    return [...values, ...this.properties(error, otherKeys)];
  }

  #isOpen(value: object): boolean {
    return !this.keepsIntegrity || Object.isExtensible(value);
  }

  /** The short form, for an object with nothing but ordinary properties. */
  #simpleObject(value: object, prototype: object | null | undefined): boolean {
    const keys = Object.getOwnPropertyNames(value);
    if (!this.#isOpen(value) || Object.getOwnPropertySymbols(value).length > 0) return false;
    const values = [];
    for (const key of keys) {
      const descriptor = Object.getOwnPropertyDescriptor(value, key)!;
      if (!descriptor.writable || !descriptor.enumerable || !descriptor.configurable) return false;
      values.push(descriptor.value);
    }
    this.tokens.push(null, Op.object, this.shape(keys), this.distanceTo(prototype));
    this.#numbers.set(value, this.#numbers.size);
    this.open(values, keys, value);
    if (keys.length > 1024) {
      // The keys of a dictionary are most of its weight.
      this.frame!.start -= 2;
      this.#weight += keys.length * 8;
    }
    return true;
  }

  protected shape(keys: string[]): string[] | number {
    if (!this.#shapes.has(keys[0])) this.#shapes.set(keys[0], []);
    const recent = this.#shapes.get(keys[0])!;
    for (const shape of recent) {
      if (shape.keys.length === keys.length && shape.keys.every((key, i) => key === keys[i])) {
        return this.#shapeCount - shape.number;
      }
    }
    recent.unshift({ keys, number: this.#shapeCount++ });
    if (recent.length > 8) recent.pop();
    return keys;
  }

  #binary(value: object, kind: string, prototype: object | null | undefined): void {
    if (types.isArrayBuffer(value)) {
      this.emit(value, Op.buffer, value);
      return this.#addWeight(value.byteLength);
    }
    if (!ArrayBuffer.isView(value)) this.refuse(`an imitation of ${nounFor(value)}`);
    let { buffer, byteOffset } = value;
    const isTracking = tracksLength(value);
    if (!isTracking && this.isolates(value, kind)) {
      buffer = new Uint8Array(buffer, byteOffset, value.byteLength).slice().buffer;
      byteOffset = 0;
    }
    this.need(buffer, () => '.buffer');
    const length = kind === 'DataView' ? value.byteLength : (value as Uint8Array).length;
    if (prototype) this.tokens.push(null, Op.aside);
    const fixedLength = isTracking ? undefined : length;
    this.emit(value, Op.view, kind, this.distanceTo(buffer), byteOffset, fixedLength, this.distanceTo(prototype));
    // Only a subclass is searched for further properties, since listing the keys takes as long as the view is.
    if (!prototype) return;
    const keys = Reflect.ownKeys(value).slice(kind === 'DataView' ? 0 : length);
    this.tokens.push(null, Op.aside, null, Op.patch, this.distanceTo(value), USUAL);
    this.whole(() => this.body(value, this.properties(value, keys), 'Object'));
    this.repeat(value);
  }

  /** Whether a view travels without the rest of its buffer. A small Buffer lies in a pool, among unrelated bytes. */
  protected isolates(view: ArrayBufferView, kind: string): boolean {
    return kind === 'Buffer' && view.byteLength < view.buffer.byteLength;
  }

  protected body(holder: object, properties: readonly Property[], kind: string): void {
    const values: unknown[] = [];
    if (kind === 'Map') Map.prototype.forEach.call(holder, (value, key) => values.push(key, value));
    if (kind === 'Set') Set.prototype.forEach.call(holder, (value) => values.push(value));
    const items = values.length;
    const owners: (string | symbol)[] = [];
    const flags = properties.map(([key, descriptor, flag = flagOf(descriptor)]) => {
      values.push(key, ...(flag & Flag.accessor ? [descriptor.get, descriptor.set] : [descriptor.value]));
      const shown = flag & Flag.private ? String(key).replace(/^\d+/, '') : key;
      while (owners.length < values.length - items) owners.push(shown);
      return flag;
    });
    this.tokens.push(items, flags, this.#isOpen(holder) ? Integrity.open : Integrity.closed);
    const steps = (i: number): string => {
      if (i >= items) return stepTo(owners[i - items]!);
      if (kind === 'Set') return `.values()[${i}]`;
      return i % 2 === 0 ? `.keys()[${i / 2}]` : `.get(${inspect(values[i - 1], { depth: -1, maxStringLength: 40 })})`;
    };
    this.open(values, steps, holder);
  }
}
