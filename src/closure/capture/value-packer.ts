import { types } from 'node:util';
import { ClosureError } from '../errors.ts';
import { intrinsicPath } from '../intrinsics.ts';
import { constructorOf, kindOfPrototype, sourceOf } from '../natives.ts';
import { type Handle, TRAVEL } from '../parcel.ts';
import { revived } from '../reader.ts';
import { madeFrom, type RecipeName } from '../recipes.ts';
import { idOfSymbol } from '../symbols.ts';
import { GLOBAL, INTRINSIC, type ModuleName, Op, USUAL } from '../tape.ts';
import { type Frame, INTO } from '../trail.ts';
import { type Property, Writer } from '../writer.ts';
import { analyse, type Use } from './analyse.ts';
import { internalsOf } from './inspector.ts';
import { ownProperties, privateProperties } from './members.ts';
import { hiddenState, isInternal, isUsers, referenceToObject, secretsOf } from './origin.ts';
import { firstFunctionIn, isModuleLike, type Reference } from './references.ts';
import { Obstacle, type Slot } from './variables.ts';

const CREATE_IT_THERE = 'Create it inside the function, or once on each executor with perExecutor().';
const ENVIRONMENT: Reference = { module: undefined, path: ['process', 'env'] };
const ORDINARY = { writable: true, enumerable: true, configurable: true };

/** Writes captured objects: data by value, what belongs to Node or a package by reference, handles as stand-ins. */
export abstract class ValuePacker extends Writer {
  protected readonly keepsIntegrity = true;
  readonly handles: Handle[] = [];
  protected readonly modules: ModuleName[] = [];
  protected makesTypes = false;
  readonly #subject: string;
  readonly #later: { place: Frame | undefined; job: () => void }[] = [];
  readonly #sent = new Map<Handle, { kind: string; data: unknown }>();
  /** The members written so far of each module's exports. */
  readonly #exports = new Map<object, Set<string>>();

  constructor(subject: string) {
    super();
    this.#subject = subject;
  }

  protected abstract function(fn: object): boolean;
  /** Writes the prototype of one of the user's classes. */
  protected abstract prototype(prototype: object, type: object): boolean;
  /** Called for whatever a task could change, which attempts therefore cannot share. */
  protected abstract mutable(): void;

  protected writeAll(value: unknown): void {
    this.write(value);
    for (const { place, job } of this.#later) {
      this.frame = place;
      job();
    }
    this.frame = undefined;
  }

  /** Functions are completed after the value, since a class must exist before its subclass, which it may mention. */
  protected later(job: () => void): void {
    this.#later.push({ place: this.frame && { ...this.frame }, job });
  }

  protected refuse(what: string, advice = CREATE_IT_THERE): never {
    const { path } = this;
    const subject = path ? `it uses \`${path}\`, which is` : 'it is';
    throw new ClosureError(`Cannot send ${this.#subject} to the executors: ${subject} ${what}. ${advice}`, path);
  }

  protected special(value: object | symbol): boolean {
    if (typeof value === 'symbol') {
      if (this.sharedSymbol(value)) return true;
      this.mutable();
      return this.emit(value, Op.symbol, 'unique', value.description, idOfSymbol(value));
    }
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (prototype === Obstacle.prototype) this.refuse((value as Obstacle).what, (value as Obstacle).advice);
    const intrinsic = intrinsicPath(value);
    if (intrinsic) return this.emit(value, Op.reference, INTRINSIC, intrinsic);
    const made = madeFrom.get(value);
    if (made) return this.recipe(value, made[0], made.slice(1));
    if (types.isProxy(value) || prototype === null) {
      if (types.isProxy(value) ? isModuleLike(value) : Symbol.toStringTag in value && isModuleLike(value)) {
        return this.#wholeModule(value);
      }
      if (types.isProxy(value)) this.refuse('a Proxy', 'Capture the object behind it instead.');
    }
    this.refuseIfStays(value);
    if (TRAVEL in value && !constructorOf(value)) return this.#handle(value as Handle);
    if (revived.has(value)) this.refuse('a broadcast, an accumulator or a perExecutor value of a running task');
    if (typeof value === 'function') return this.function(value);

    const kind = prototype && kindOfPrototype(prototype);
    if (!kind || kind === 'Object' || Object.hasOwn(value, 'constructor')) {
      const type = constructorOf(value);
      const member = type ?? (kind ? firstFunctionIn(value) : (prototype && constructorOf(prototype)) || undefined);
      const reference = value === process.env ? ENVIRONMENT : referenceToObject(value, member);
      if (reference) return this.reference(value, reference);
      if (type) return this.prototype(value, type);
    }
    this.mutable();
    return false;
  }

  protected instance(value: object, prototype: object): Property[] | undefined {
    if (types.isPromise(value)) this.refuse('a promise', 'Await it first, and capture its result.');
    const hidden = hiddenState(value, prototype, true);
    if (hidden) this.refuse(hidden);
    return secretsOf(prototype).ownPrivates ? privateProperties(internalsOf(value)) : undefined;
  }

  protected properties(value: object, keys: (string | symbol)[]): Property[] {
    return ownProperties(value, keys);
  }

  protected isInternal(prototype: object): boolean {
    return isInternal(prototype);
  }

  protected reference(value: object, { module, path }: Reference): true {
    if (!module) return this.emit(value, Op.reference, GLOBAL, path);
    this.makesTypes ||= !module.id.startsWith('node:') || module.id === 'node:module';
    const index = this.modules.findIndex(({ id }) => id === module.id);
    return this.emit(value, Op.reference, index < 0 ? this.modules.push(module) - 1 : index, path);
  }

  protected recipe(value: object, name: RecipeName, inputs: unknown[]): true {
    this.makesTypes ||= name === 'require' || name === 'import' || name === 'viteImport';
    // `this` goes first, since it leads to the class that a bound method needs.
    if (name === 'bound' && Object(inputs[1]) === inputs[1]) this.need(inputs[1], () => `${INTO}this`);
    this.needList(inputs);
    return this.repeat(value) || this.emit(value, Op.recipe, name, this.distanceTo(inputs));
  }

  protected member(value: object, [holder, key, part]: Slot): true {
    const keys = [key];
    this.need(holder);
    if (this.repeat(value)) return true;
    this.needList(keys);
    return this.emit(value, Op.member, this.distanceTo(holder), this.distanceTo(keys), part);
  }

  protected patch(target: object, properties: Property[], prototype?: object | null, open?: boolean): void {
    if (properties.length === 0 && prototype === undefined && (open ?? Object.isExtensible(target))) return;
    this.need(prototype);
    this.tape.push(null, Op.patch, this.distanceTo(target), this.distanceTo(prototype));
    this.whole(() => this.body(target, properties, 'Object', open));
  }

  #handle(handle: Handle): true {
    this.mutable();
    if (!this.#sent.has(handle)) {
      this.#sent.set(handle, handle[TRAVEL]());
      this.handles.push(handle);
    }
    const { kind, data } = this.#sent.get(handle)!;
    const box = [data];
    this.needList(box);
    return this.repeat(handle) || this.emit(handle, Op.handle, kind, this.distanceTo(box));
  }

  #wholeModule(exports: object): true {
    this.emit(exports, Op.object, this.shape([]), USUAL);
    this.#exports.set(exports, new Set());
    this.later(() => this.#addExports(exports, Object.keys(exports)));
    return true;
  }

  /** Writes a module's exports ahead of their use, with only the members that are named. */
  protected narrow(value: unknown, use: Use, name: string): void {
    if (!this.#exports.has(value as object)) {
      if (this.has(value) || use.whole || !(name === '__vi_import_meta__' || isModuleLike(value))) return;
      const exports = value as object;
      if (intrinsicPath(exports) || (!types.isProxy(exports) && this.#isForeign(exports))) return;
      this.tape.push(null, Op.aside);
      this.emit(exports, Op.object, this.shape([]), USUAL);
      this.#exports.set(exports, new Set());
    }
    const exports = value as object;
    const members = [...use.members];
    if (members.some(([, { assigned }]) => assigned)) this.mutable();
    const seesTheRest = (key: string): boolean => key in Object.prototype || usesThis(Reflect.get(exports, key));
    const whole = use.whole || members.some(([key, { called }]) => called && seesTheRest(key));
    this.later(() => this.#addExports(exports, [...use.members.keys(), ...(whole ? Object.keys(exports) : [])]));
  }

  #isForeign(exports: object): boolean {
    return !types.isModuleNamespaceObject(exports) && !!referenceToObject(exports, firstFunctionIn(exports));
  }

  /** Completes exports that were narrowed, once something turns out to hold the object itself. */
  protected widen(value: unknown): void {
    if (this.#exports.has(value as object)) this.later(() => this.#addExports(value as object, Object.keys(value!)));
  }

  #addExports(exports: object, keys: string[]): void {
    const written = this.#exports.get(exports)!;
    const fresh = keys.filter((key) => key in exports && !written.has(key) && written.add(key));
    const read = (key: string): unknown => {
      try {
        return Reflect.get(exports, key);
      } catch {
        return new Obstacle('not initialised yet', 'Let its module finish loading before the function is passed.');
      }
    };
    this.patch(
      exports,
      fresh.map((key) => [key, { value: read(key), ...ORDINARY }]),
      undefined,
      true,
    );
  }
}

function usesThis(member: unknown): boolean {
  if (typeof member !== 'function' || !isUsers(member)) return false;
  const { form, usesThis } = analyse(sourceOf(member));
  return usesThis && form !== 'class' && form !== 'arrow';
}
