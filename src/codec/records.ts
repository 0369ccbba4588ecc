import { types } from 'node:util';
import { describer, knownTypes } from '../closure/describer.ts';
import { loadProgram, loadType } from '../closure/rebuild.ts';
import { originalOf, typeIdOf } from '../closure/identity.ts';
import { intrinsicPath } from '../serializer/intrinsics.ts';
import { chainOf, kindOfPrototype, nounFor } from '../serializer/natives.ts';
import { TRAVEL } from '../closure/serialized-closure.ts';
import { type Program, revived } from '../closure/closure-reader.ts';
import { GraphReader } from '../serializer/graph-reader.ts';
import { INTRINSIC, Op, toBytes, type TypeDescription } from '../serializer/format.ts';
import { type Property, GraphWriter, STAYS } from '../serializer/graph-writer.ts';
import { heapBytesToLoad, heapBytesToRead } from './unpacked-size.ts';

/** A record holds something that cannot be stored or sent to another process. */
export class RecordError extends Error {
  override readonly name = 'RecordError';
  /** The way from the packed value to the offending one, such as `[3].owner.callback`. */
  readonly path: string;

  constructor(message: string, path = '') {
    super(message);
    this.path = path;
  }
}

/** A view on a buffer larger than this leaves the rest behind, or every batch of rows would hold the whole matrix. */
const LARGE_BUFFER = 64 * 1024;

class RecordWriter extends GraphWriter {
  protected readonly keepsIntegrity = false;
  /** What needs a description: prototypes, and the functions and symbols of packages. */
  readonly described: WeakKey[] = [];

  /** What packages keep about the instances in their weak collections. */
  readonly #entries: [collection: object, key: object, value: unknown][] = [];
  #hasForeignInstance = false;

  constructor(value: unknown) {
    super();
    this.write(value);
    for (const [collection, ...entry] of this.#entries) {
      if (!this.has(collection)) this.#describe(collection);
      this.needList(entry, () => 'what its package keeps in a WeakMap');
      this.tokens.push(null, Op.entry, this.distanceTo(collection), this.distanceTo(entry));
    }
  }

  protected special(value: object | symbol): boolean {
    if ((this.#hasForeignInstance || typeof value !== 'object') && this.#partOfPackage(value)) return true;
    if (typeof value === 'symbol') this.refuse('a symbol');
    if (typeof value === 'function') this.refuse(value.name ? `the function ${value.name}` : 'a function');
    this.refuseIfStays(value);
    if (TRAVEL in value || revived.has(value)) {
      this.refuse('a broadcast, an accumulator or a perExecutor value', 'Put its value in the record instead.');
    }
    return false;
  }

  #describe(value: WeakKey): true {
    return this.emit(value, Op.type, this.described.push(value) - 1);
  }

  /** An instance of a package's class may hold the package's functions, symbols and markers, which stay the package's. */
  #partOfPackage(value: WeakKey): boolean {
    if (typeof value === 'object' && !describer!.isPackagesOwn(value, undefined)) return false;
    let { frame } = this;
    while (frame && !(frame.holder && !isPlain(frame.holder))) frame = frame.parent;
    if (!frame) return false;
    if (typeof value === 'symbol' && this.sharedSymbol(value)) return true;
    return (knownTypes.has(value) || !!describer?.isPackagesOwn(value, this.frame!.holder)) && this.#describe(value);
  }

  protected instance(value: object, prototype: object): undefined {
    if (types.isPromise(value)) this.refuse('a promise', 'Await it first, as mapAsync() does.');
    const known = knownTypes.get(prototype);
    const path = intrinsicPath(prototype);
    if (known?.hidden) this.refuse(`${nounFor(value)}, which has #private members`);
    if (!known && !path) {
      const hidden = describer ? describer.hiddenState(value, prototype) : `${nounFor(value)}, whose state is hidden`;
      if (hidden) this.refuse(hidden);
      this.#hasForeignInstance ||= describer!.isForeign(prototype);
      this.#entries.push(...describer!.weakEntriesOf(value, prototype));
    }
    if (this.has(prototype)) return;
    this.tokens.push(null, Op.aside);
    if (path) this.emit(prototype, Op.reference, INTRINSIC, path);
    else this.#describe(prototype);
  }

  /** Like `structuredClone`, it runs getters and drops restrictions. */
  protected properties(value: object, keys: (string | symbol)[]): Property[] {
    const plain = Object.getPrototypeOf(value) === Object.prototype;
    return keys.flatMap((key): Property[] => {
      const { enumerable, get, configurable } = Object.getOwnPropertyDescriptor(value, key)!;
      if (!enumerable && (plain || get)) return [];
      if (typeof key === 'symbol' && !this.has(key)) {
        this.tokens.push(null, Op.aside);
        const travels = this.sharedSymbol(key) || (describer?.isPackagesOwn(key, value) && this.#describe(key));
        if (!travels) this.refuse(`an object with the key ${key.toString()}, unique to one process`);
      }
      const builtIn = !configurable && !enumerable;
      return [[key, { value: Reflect.get(value, key), writable: true, enumerable, configurable: !builtIn }]];
    });
  }

  protected isInternal(prototype: object): boolean {
    return !knownTypes.has(prototype) && !intrinsicPath(prototype) && (describer?.isInternal(prototype) ?? true);
  }

  protected override isolates(view: ArrayBufferView, kind: string): boolean {
    const { byteLength } = view.buffer;
    return super.isolates(view, kind) || (byteLength > LARGE_BUFFER && view.byteLength < byteLength);
  }

  protected refuse(what: string, advice = 'Turn it into plain data first.'): never {
    const { path } = this;
    const subject = path ? `\`${path}\` is` : 'it is';
    throw new RecordError(`A record cannot be stored or sent to another process: ${subject} ${what}. ${advice}`, path);
  }
}

function isPlain(object: object): boolean {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype === null || kindOfPrototype(prototype) !== undefined;
}

const describe = (value: WeakKey): TypeDescription => knownTypes.get(value)?.description ?? describer!.describe(value);

/** Serializes a value, with a description of each class in it, so that any process can read it. Throws `RecordError`. */
export function packData(value: unknown): Uint8Array {
  const { tokens, described } = new RecordWriter(value);
  return toBytes({ pieces: [tokens], types: described.map(describe) });
}

/**
 * Whether these objects, which have the given prototype, are instances of one of the program's own classes, and have no
 * state but their properties. Whatever else `packData` would refuse, or would look into, gives false.
 */
export function areOrdinaryInstances(instances: readonly object[], prototype: object): boolean {
  if (TRAVEL in prototype || STAYS in prototype || intrinsicPath(prototype) || types.isPromise(instances[0]))
    return false;
  if (chainOf(prototype).find(kindOfPrototype) !== Object.prototype) return false;
  if (instances.some((instance) => revived.has(instance))) return false;
  const known = knownTypes.get(prototype);
  if (known) return !known.hidden;
  if (!describer || instances.some((instance) => describer!.hiddenState(instance, prototype))) return false;
  return !describer.isForeign(prototype);
}

/** Describes classes, which are given by their prototypes, so that any process can build them. */
export function packClasses(prototypes: readonly object[]): Uint8Array {
  return toBytes({ pieces: [[]], types: prototypes.map(describe) });
}

const loadData = (bytes: Uint8Array): Promise<Program> =>
  loadProgram(bytes, (type) => originalOf(type.id) ?? loadType(type));

/** The prototypes that `packClasses` was given, or copies of them where the program's own are not at hand. */
export async function unpackClasses(bytes: Uint8Array): Promise<readonly object[]> {
  return (await loadData(bytes)).types as object[];
}

/** Reads what `packData` wrote. Where the program's own class is at hand, instances belong to it. */
export async function unpackData(bytes: Uint8Array): Promise<unknown> {
  return new GraphReader(await loadData(bytes)).read();
}

/** Like `unpackData`, but `spend` is told roughly how much heap each step will take, and may throw to prevent it. */
export async function unpackDataWithin(bytes: Uint8Array, spend: (heapBytes: number) => void): Promise<unknown> {
  spend(heapBytesToLoad(bytes));
  const program = await loadData(bytes);
  spend(heapBytesToRead(program.tokens));
  return new GraphReader(program).read();
}

/** The program's own class where it is at hand, in place of a copy of it. */
export const ownVersionOf = <T extends WeakKey>(type: T): T => (originalOf(typeIdOf(type as object)) ?? type) as T;

/** A deep copy, equal to what `packData` and `unpackData` would give, made without the bytes. */
export function cloneData<T>(value: T): T {
  if (Object(value) !== value && typeof value !== 'symbol') return value;
  const { tokens, described } = new RecordWriter(value);
  const types = described.map(ownVersionOf);
  return new GraphReader({ tokens, types }).read() as T;
}
