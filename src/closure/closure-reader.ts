import { type Code, GLOBAL, INTRINSIC, Op, type Step, type Tokens } from '../serializer/format.ts';
import { GraphReader } from '../serializer/graph-reader.ts';
import { type Bulk, type PartSource, readBulk } from './bulk.ts';
import type { Bind, Factory } from './compile.ts';
import { describer } from './describer.ts';
import { brand } from './identity.ts';
import { isImportedId } from './imported-modules.ts';
import { Lookup } from './lookup.ts';
import { packageNameOf } from './modules.ts';
import { madeFrom, missing, RECIPES, type RecipeName } from './recipes.ts';
import type { CommonObjects, Revive, Versions } from './serialized-closure.ts';

/** A message with its modules imported and its code compiled. */
export interface Program {
  readonly tokens: Tokens;
  readonly part: PartSource;
  readonly types: readonly WeakKey[];
  readonly modules: readonly { readonly id: string; readonly exports: unknown }[];
  readonly functions: readonly { readonly factory: Factory; readonly cells: Code['cells'] }[];
}

/** The objects that the functions of one attempt share: their versions, and those that have been built so far. */
interface Sharing {
  readonly versions: Versions;
  readonly common: CommonObjects;
}

/** The objects that `Revive` made from handles. They belong to their attempt, and cannot be sent on. */
export const revived = new WeakSet<object>();

function supply(target: object, source: object): void {
  for (const key of Reflect.ownKeys(source).filter((key) => !Object.hasOwn(target, key))) {
    Reflect.defineProperty(target, key, { ...Object.getOwnPropertyDescriptor(source, key), configurable: true });
  }
}

function follow(holder: unknown, step: Step, mayChange: boolean): unknown {
  if (typeof step === 'string') return (holder as Record<string, unknown> | undefined)?.[step];
  return typeof holder === 'function' ? describer!.variableSeenBy(holder, step.variable, mayChange) : undefined;
}

/** Builds one copy of a closure: its data, its functions, and its references to modules and handles. */
export class ClosureReader extends GraphReader {
  readonly #program: Program;
  readonly #revive: Revive | undefined;
  readonly #sharing: Sharing | undefined;
  readonly #binders: { bind: Bind; cells: Code['cells'] }[] = [];
  readonly #cells: { v: unknown }[] = [];

  constructor(program: Program, revive?: Revive, sharing?: Sharing) {
    super(program);
    this.#program = program;
    this.#revive = revive;
    this.#sharing = sharing;
  }

  /** Where another copy has built the same object, this one is still filled from the tokens, and then dropped. */
  protected override add(made: unknown): unknown {
    const version = this.#sharing?.versions.get(this.objects.length);
    if (version === undefined) return super.add(made);
    const { common } = this.#sharing!;
    if (!common.has(version)) common.set(version, made);
    return super.add(common.get(version));
  }

  protected override otherOperation(op: number): unknown {
    switch (op) {
      case Op.function:
        return this.add(this.#function());
      case Op.member: {
        const descriptor = Object.getOwnPropertyDescriptor(this.earlier(), this.earlier<[PropertyKey]>()[0])!;
        return this.add(descriptor[this.next<'value' | 'get' | 'set'>()]);
      }
      case Op.recipe: {
        const [name, inputs] = [this.next<RecipeName>(), this.earlier<unknown[]>()];
        const made = Reflect.apply(RECIPES[name], undefined, inputs) as object;
        madeFrom.set(made, [name, ...inputs]);
        return this.add(made);
      }
      case Op.handle: {
        const counterpart = this.#revive!(this.next<string>(), this.earlier<[unknown]>()[0]);
        if (Object(counterpart) === counterpart) revived.add(counterpart as object);
        return this.add(counterpart);
      }
      case Op.missing:
        return this.add(missing(this.next<string>()));
      case Op.bind:
        return this.#bind();
      case Op.brand:
        return brand(this.earlier(), this.next<string>(), this.earlier());
      case Op.supply:
        return supply(this.earlier(), this.earlier());
      case Op.weak:
        return this.add(this.next<string>() === 'WeakMap' ? new WeakMap() : new WeakSet());
      case Op.bulk: {
        const [bulk, { part }] = [this.next<Bulk>(), this.#program];
        return this.add(bulk.isLookup ? new Lookup(bulk, part(bulk.partIds[0]!)) : readBulk(bulk, part));
      }
      default:
        return super.otherOperation(op);
    }
  }

  protected override reference(index: number, path: Step[]): unknown {
    if (index === INTRINSIC) return super.reference(index, path);
    const { id, exports } =
      index === GLOBAL ? { id: 'globalThis', exports: globalThis } : this.#program.modules[index]!;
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
        "everywhere, and add plug-ins to a package in the option 'setup' of createContext(). If the package adds it " +
        "at its first use, export the value that needs it from a module listed in the option 'importOnExecutors'.",
    );
  }

  #function(): object {
    const index = this.next();
    const { factory, cells } = this.#program.functions[index]!;
    const name = this.next<string | undefined>();
    const [fn, bind] = factory(this.earlier(), this.earlier());
    if (name !== undefined && (fn as { name: unknown }).name !== name) {
      Object.defineProperty(fn, 'name', { value: name, configurable: true });
    }
    this.#binders[index] = { bind, cells };
    return fn;
  }

  #bind(): void {
    const { bind, cells } = this.#binders[this.next()]!;
    const values: unknown[] = [];
    this.open(values, this.next(), values, undefined, () => {
      for (const [slot, cell] of cells) {
        this.#cells[cell] ??= { v: values[slot] };
        values[slot] = this.#cells[cell];
      }
      bind(values);
    });
  }
}
