import { copyOfBuffer } from './buffers.ts';
import { intrinsicAt } from './intrinsics.ts';
import { NATIVES } from './natives.ts';
import { setPrivate, withPrivateMembers } from './privates.ts';
import { symbolWithId } from './symbols.ts';
import { Flag, Integrity, NONE, Op, type Step, type Tokens, USUAL } from './format.ts';

/** An object that still waits for some of the values in it. */
interface Frame {
  readonly parent: Frame | undefined;
  readonly target: object;
  /** Where the values go: `target` itself, by key or by index, or a list that `finish` takes. */
  readonly values: unknown[];
  readonly keys: readonly string[] | undefined;
  readonly finish: (() => void) | undefined;
  left: number;
}

const NO_VALUES: unknown[] = [];
const ORDINARY = { writable: true, enumerable: true, configurable: true };

/** Builds one copy of the graph of data that a token stream describes. `ClosureReader` adds the operations for code. */
export class GraphReader {
  readonly #tokens: Tokens;
  readonly #types: readonly WeakKey[];
  protected readonly objects: unknown[] = [];
  readonly #shapes: string[][] = [];
  #position = 0;
  #frame: Frame | undefined;

  constructor({ tokens, types }: { tokens: Tokens; types: readonly WeakKey[] }) {
    this.#tokens = tokens;
    this.#types = types;
  }

  /** The value comes first. The operations after it complete the objects in it. */
  read(): unknown {
    const value = this.#whole();
    while (this.#position < this.#tokens.length) this.#whole();
    return value;
  }

  #whole(): unknown {
    const base = this.#frame;
    const root = this.#start();
    for (let frame = this.#frame; frame !== base; frame = this.#frame) {
      const { target, values, keys, left } = frame!;
      if (left === 0) {
        this.#frame = frame!.parent;
        frame!.finish?.();
        continue;
      }
      frame!.left--;
      const value = this.#start();
      if (keys === undefined) {
        values.push(value);
      } else {
        const key = keys[keys.length - left]!;
        // Assignment would run an inherited setter, such as `__proto__`.
        if (key in target) Object.defineProperty(target, key, { value, ...ORDINARY });
        else (target as Record<string, unknown>)[key] = value;
      }
    }
    return root;
  }

  protected next<T = number>(): T {
    return this.#tokens[this.#position++] as T;
  }

  /** Reads a reference to an object that was made earlier. */
  protected earlier<T = object>(): T {
    const distance = this.next();
    if (distance === USUAL) return undefined as T;
    return (distance === NONE ? null : this.objects[this.objects.length - distance]) as T;
  }

  /** Gives the next number to an object, by which later operations refer to it. */
  protected add(made: unknown): unknown {
    this.objects.push(made);
    return made;
  }

  protected open(target: object, left: number, values: unknown[], keys?: readonly string[], finish?: () => void): void {
    this.#frame = { parent: this.#frame, target, values, keys, finish, left };
  }

  /** Reads a primitive, or makes an object and opens a frame for its contents. */
  #start(): unknown {
    const token = this.#tokens[this.#position++];
    if (token !== null) return token;
    const op = this.next();
    switch (op) {
      case Op.null:
        return null;
      case Op.again:
        return this.earlier();
      case Op.aside:
        this.#whole();
        return this.#start();
      case Op.array:
        return this.add(this.#array(this.next()));
      case Op.object: {
        const shape = this.next<number | string[]>();
        if (typeof shape !== 'number') this.#shapes.push(shape);
        const keys = typeof shape === 'number' ? this.#shapes[this.#shapes.length - shape]! : shape;
        const prototype = this.earlier();
        const object = prototype === undefined ? {} : (Object.create(prototype) as object);
        this.open(object, keys.length, NO_VALUES, keys);
        return this.add(object);
      }
      case Op.native:
        return this.add(this.#native());
      case Op.buffer:
        return this.add(copyOfBuffer(this.next<ArrayBuffer>()));
      case Op.view:
        return this.add(this.#view());
      case Op.symbol: {
        const [sort, name] = [this.next<string>(), this.next<string>()];
        if (sort === 'known') return this.add(Reflect.get(Symbol, name));
        return this.add(sort === 'registered' ? Symbol.for(name) : symbolWithId(this.next<string>(), name));
      }
      case Op.type:
        return this.add(this.#types[this.next()]);
      case Op.reference:
        return this.add(this.reference(this.next(), this.next<Step[]>()));
      case Op.patch: {
        const [target, prototype] = [this.earlier(), this.earlier()];
        if (prototype !== undefined) Object.setPrototypeOf(target, prototype);
        return this.#body(target, 'Object');
      }
      case Op.entry: {
        const [collection, [key, value]] = [
          this.earlier<WeakMap<object, unknown> | WeakSet<object>>(),
          this.earlier<[object, unknown]>(),
        ];
        return 'set' in collection ? collection.set(key, value) : collection.add(key);
      }
      default:
        return this.otherOperation(op);
    }
  }

  protected otherOperation(op: number): unknown {
    throw new Error(`Cannot read operation ${op}: the data is damaged, or a newer stagelet wrote it.`);
  }

  /** Data refers by name only to stagelet's own exports. */
  protected reference(_module: number, path: Step[]): unknown {
    return intrinsicAt(path as string[]);
  }

  #array(length: number): unknown[] {
    const [tokens, start] = [this.#tokens, this.#position];
    let end = start;
    while (end < start + length && typeof tokens[end] === 'number') end++;
    if (length > 0 && end === start + length) {
      this.#position = end;
      // `map` stores numbers unboxed. The literal below has held objects, so every sum in such an array would allocate.
      return tokens.slice(start, end).map((number) => number);
    }
    const array: unknown[] = [];
    this.open(array, length, array);
    return array;
  }

  #native(): object {
    const kind = this.next<string>();
    let object = NATIVES[kind]!.create(this.next<never>());
    const prototype = this.earlier();
    if (this.next<boolean>()) object = withPrivateMembers(object, prototype);
    if (prototype !== undefined) Object.setPrototypeOf(object, prototype);
    this.#body(object, kind);
    return object;
  }

  #view(): object {
    const [kind, buffer] = [this.next<string>(), this.earlier<ArrayBuffer>()];
    const [offset, length, prototype] = [this.next(), this.next(), this.earlier()];
    const View = Reflect.get(globalThis, kind) as new (...args: unknown[]) => object;
    const view = kind === 'Buffer' ? Buffer.from(buffer, offset, length) : new View(buffer, offset, length);
    return prototype === undefined ? view : (Object.setPrototypeOf(view, prototype) as object);
  }

  #body(target: object, kind: string): void {
    const [items, flags, integrity] = [this.next(), this.next<number[]>(), this.next()];
    const values: unknown[] = [];
    const count = flags.reduce((sum, flag) => sum + (flag & Flag.accessor ? 3 : 2), items);
    this.open(target, count, values, undefined, () => {
      let i = 0;
      if (kind === 'Map') while (i < items) Map.prototype.set.call(target, values[i++], values[i++]);
      else while (i < items) Set.prototype.add.call(target, values[i++]);
      for (const flag of flags) {
        const [key, value] = [values[i++] as string, values[i++]];
        if (flag & Flag.private) {
          setPrivate(target, key, value);
          continue;
        }
        const content = flag & Flag.accessor ? { get: value, set: values[i++] } : { value, writable: !!(flag & 1) };
        const rights = { enumerable: !!(flag & Flag.enumerable), configurable: !!(flag & Flag.configurable) };
        Object.defineProperty(target, key, { ...content, ...rights } as PropertyDescriptor);
      }
      if (integrity === Integrity.closed) Object.preventExtensions(target);
    });
  }
}
