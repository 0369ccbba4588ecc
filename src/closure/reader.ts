import { copyOfBuffer } from './buffers.ts';
import type { Bind, Factory } from './compile.ts';
import { describer } from './describer.ts';
import { brand } from './identity.ts';
import { isImportedId } from './imported-modules.ts';
import { intrinsics } from './intrinsics.ts';
import { packageNameOf } from './modules.ts';
import { NATIVES } from './natives.ts';
import type { CommonObjects, Revive, Versions } from './serialized-closure.ts';
import { setPrivate, withPrivateMembers } from './privates.ts';
import { madeFrom, missing, RECIPES, type RecipeName } from './recipes.ts';
import { symbolWithId } from './symbols.ts';
import { type Code, Flag, GLOBAL, Integrity, INTRINSIC, NONE, Op, type Step, type Tape, USUAL } from './tape.ts';

/** A message with its modules imported and its code compiled. */
export interface Program {
  readonly tape: Tape;
  readonly types: readonly WeakKey[];
  readonly modules: readonly { readonly id: string; readonly exports: unknown }[];
  readonly functions: readonly { readonly factory: Factory; readonly cells: Code['cells'] }[];
}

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

/** Which objects a copy has in common with other copies, and those of them that have been built. */
interface Sharing {
  readonly versions: Versions;
  readonly common: CommonObjects;
}

/** What handles became in a task. They belong to their attempt, and cannot be sent on. */
export const revived = new WeakSet<object>();

const NO_VALUES: unknown[] = [];
const ORDINARY = { writable: true, enumerable: true, configurable: true };

function supply(target: object, source: object): void {
  for (const key of Reflect.ownKeys(source).filter((key) => !Object.hasOwn(target, key))) {
    Reflect.defineProperty(target, key, { ...Object.getOwnPropertyDescriptor(source, key), configurable: true });
  }
}

function follow(holder: unknown, step: Step, mayChange: boolean): unknown {
  if (typeof step === 'string') return (holder as Record<string, unknown> | undefined)?.[step];
  return typeof holder === 'function' ? describer!.variableSeenBy(holder, step.variable, mayChange) : undefined;
}

/** Builds one copy of the graph on a tape. */
export class Reader {
  readonly #program: Program;
  readonly #tape: Tape;
  readonly #revive: Revive | undefined;
  readonly #sharing: Sharing | undefined;
  readonly #objects: unknown[] = [];
  readonly #shapes: string[][] = [];
  readonly #binders: { bind: Bind; cells: Code['cells'] }[] = [];
  readonly #cells: { v: unknown }[] = [];
  #position = 0;
  #frame: Frame | undefined;

  constructor(program: Program, revive?: Revive, sharing?: Sharing) {
    this.#program = program;
    this.#tape = program.tape;
    this.#revive = revive;
    this.#sharing = sharing;
  }

  /** The value comes first. The operations after it complete the functions in it. */
  read(): unknown {
    const value = this.#whole();
    while (this.#position < this.#tape.length) this.#whole();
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

  #next<T = number>(): T {
    return this.#tape[this.#position++] as T;
  }

  #earlier<T = object>(): T {
    const distance = this.#next();
    if (distance === USUAL) return undefined as T;
    return (distance === NONE ? null : this.#objects[this.#objects.length - distance]) as T;
  }

  /** Where another copy has built the same object, this one is still filled from the tape, and then dropped. */
  #add(made: unknown): unknown {
    const version = this.#sharing?.versions.get(this.#objects.length);
    if (version !== undefined && !this.#sharing!.common.has(version)) this.#sharing!.common.set(version, made);
    const value = version === undefined ? made : this.#sharing!.common.get(version);
    this.#objects.push(value);
    return value;
  }

  #open(target: object, left: number, values: unknown[], keys?: readonly string[], finish?: () => void): void {
    this.#frame = { parent: this.#frame, target, values, keys, finish, left };
  }

  /** Reads a primitive, or makes an object and opens a frame for its contents. */
  #start(): unknown {
    const token = this.#tape[this.#position++];
    if (token !== null) return token;
    const op = this.#next();
    switch (op) {
      case Op.null:
        return null;
      case Op.again:
        return this.#earlier();
      case Op.aside:
        this.#whole();
        return this.#start();
      case Op.array:
        return this.#add(this.#array(this.#next()));
      case Op.object: {
        const shape = this.#next<number | string[]>();
        if (typeof shape !== 'number') this.#shapes.push(shape);
        const keys = typeof shape === 'number' ? this.#shapes[this.#shapes.length - shape]! : shape;
        const prototype = this.#earlier();
        const object = prototype === undefined ? {} : (Object.create(prototype) as object);
        this.#open(object, keys.length, NO_VALUES, keys);
        return this.#add(object);
      }
      case Op.native:
        return this.#add(this.#native());
      case Op.buffer:
        return this.#add(copyOfBuffer(this.#next<ArrayBuffer>()));
      case Op.view:
        return this.#add(this.#view());
      case Op.symbol: {
        const [sort, name] = [this.#next<string>(), this.#next<string>()];
        if (sort === 'known') return this.#add(Reflect.get(Symbol, name));
        return this.#add(sort === 'registered' ? Symbol.for(name) : symbolWithId(this.#next<string>(), name));
      }
      case Op.type:
        return this.#add(this.#program.types[this.#next()]);
      case Op.reference:
        return this.#add(this.#reference());
      case Op.function:
        return this.#add(this.#function());
      case Op.member: {
        const descriptor = Object.getOwnPropertyDescriptor(this.#earlier(), this.#earlier<[PropertyKey]>()[0])!;
        return this.#add(descriptor[this.#next<'value' | 'get' | 'set'>()]);
      }
      case Op.recipe: {
        const [name, inputs] = [this.#next<RecipeName>(), this.#earlier<unknown[]>()];
        const made = Reflect.apply(RECIPES[name], undefined, inputs) as object;
        madeFrom.set(made, [name, ...inputs]);
        return this.#add(made);
      }
      case Op.handle: {
        const counterpart = this.#revive!(this.#next<string>(), this.#earlier<[unknown]>()[0]);
        if (Object(counterpart) === counterpart) revived.add(counterpart as object);
        return this.#add(counterpart);
      }
      case Op.missing:
        return this.#add(missing(this.#next<string>()));
      case Op.patch: {
        const [target, prototype] = [this.#earlier(), this.#earlier()];
        if (prototype !== undefined) Object.setPrototypeOf(target, prototype);
        return this.#body(target, 'Object');
      }
      case Op.bind:
        return this.#bind();
      case Op.brand:
        return brand(this.#earlier(), this.#next<string>(), this.#earlier());
      case Op.supply:
        return supply(this.#earlier(), this.#earlier());
      case Op.weak:
        return this.#add(this.#next<string>() === 'WeakMap' ? new WeakMap() : new WeakSet());
      case Op.entry: {
        const [collection, [key, value]] = [
          this.#earlier<WeakMap<object, unknown> | WeakSet<object>>(),
          this.#earlier<[object, unknown]>(),
        ];
        return 'set' in collection ? collection.set(key, value) : collection.add(key);
      }
      default:
        throw new Error(`Cannot read operation ${op}: the data is damaged, or a newer stagelet wrote it.`);
    }
  }

  #array(length: number): unknown[] {
    const [tape, start] = [this.#tape, this.#position];
    let end = start;
    while (end < start + length && typeof tape[end] === 'number') end++;
    if (length > 0 && end === start + length) {
      this.#position = end;
      // `map` stores numbers unboxed. The literal below has held objects, so every sum in such an array would allocate.
      return tape.slice(start, end).map((number) => number);
    }
    const array: unknown[] = [];
    this.#open(array, length, array);
    return array;
  }

  #native(): object {
    const kind = this.#next<string>();
    let object = NATIVES[kind]!.create(this.#next<never>());
    const prototype = this.#earlier();
    if (this.#next<boolean>()) object = withPrivateMembers(object, prototype);
    if (prototype !== undefined) Object.setPrototypeOf(object, prototype);
    this.#body(object, kind);
    return object;
  }

  #view(): object {
    const [kind, buffer] = [this.#next<string>(), this.#earlier<ArrayBuffer>()];
    const [offset, length, prototype] = [this.#next(), this.#next(), this.#earlier()];
    const View = Reflect.get(globalThis, kind) as new (...args: unknown[]) => object;
    const view = kind === 'Buffer' ? Buffer.from(buffer, offset, length) : new View(buffer, offset, length);
    return prototype === undefined ? view : (Object.setPrototypeOf(view, prototype) as object);
  }

  #body(target: object, kind: string): void {
    const [items, flags, integrity] = [this.#next(), this.#next<number[]>(), this.#next()];
    const values: unknown[] = [];
    const count = flags.reduce((sum, flag) => sum + (flag & Flag.accessor ? 3 : 2), items);
    this.#open(target, count, values, undefined, () => {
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

  #reference(): unknown {
    const [index, path] = [this.#next(), this.#next<Step[]>()];
    const { id, exports } =
      index === GLOBAL
        ? { id: 'globalThis', exports: globalThis }
        : index === INTRINSIC
          ? { id: 'stagelet', exports: intrinsics() }
          : this.#program.modules[index]!;
    const isProgramsOwn = isImportedId(id);
    const holder = path.slice(0, -1).reduce((found: unknown, step) => follow(found, step, isProgramsOwn), exports);
    const last = path.at(-1);
    const value = last === undefined ? holder : follow(holder, last, isProgramsOwn);
    // In one of the program's own modules, a variable may have no value yet.
    const isUnset =
      isProgramsOwn && Object(holder) === holder && (typeof last !== 'string' || last in (holder as object));
    if (value !== undefined || isUnset) return value;
    const name = path.map((step) => (typeof step === 'string' ? step : `(${step.variable})`)).join('.');
    throw new Error(
      `'${packageNameOf(id)}' has no ${name} here, though it had on the driver. Use the same version ` +
        "everywhere, and add plug-ins to a package in the option 'setup' of createContext().",
    );
  }

  #function(): object {
    const index = this.#next();
    const { factory, cells } = this.#program.functions[index]!;
    const name = this.#next<string | undefined>();
    const [fn, bind] = factory(this.#earlier(), this.#earlier());
    if (name !== undefined && (fn as { name: unknown }).name !== name) {
      Object.defineProperty(fn, 'name', { value: name, configurable: true });
    }
    this.#binders[index] = { bind, cells };
    return fn;
  }

  #bind(): void {
    const { bind, cells } = this.#binders[this.#next()]!;
    const values: unknown[] = [];
    this.#open(values, this.#next(), values, undefined, () => {
      for (const [slot, cell] of cells) values[slot] = this.#cells[cell] ??= { v: values[slot] };
      bind(values);
    });
  }
}
