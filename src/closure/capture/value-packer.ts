import { types } from 'node:util';
import { ClosureError } from '../errors.ts';
import { intrinsicPath } from '../../serializer/intrinsics.ts';
import { constructorOf, isWeakCollection, kindOfPrototype } from '../../serializer/natives.ts';
import { type Handle, TRAVEL } from '../serialized-closure.ts';
import { revived } from '../closure-reader.ts';
import { idOfMock, madeFrom, type RecipeName } from '../recipes.ts';
import { idOfSymbol } from '../../serializer/symbols.ts';
import { GLOBAL, INTRINSIC, type ModuleName, Op, USUAL } from '../../serializer/format.ts';
import { type Frame, INTO } from '../../serializer/path.ts';
import { type Property, GraphWriter } from '../../serializer/graph-writer.ts';
import { bundledMonolith } from './bundles.ts';
import { importedExport } from './imported-exports.ts';
import { internalsOf } from './inspector.ts';
import { lateMembersOf } from './late-members.ts';
import { ownProperties, privateProperties } from './members.ts';
import { isMock } from './mocks.ts';
import { configurationsOf } from './module-scope.ts';
import { hiddenState, hiddenStateOfClass } from './instances.ts';
import { enterPackageOf, isInternal, referenceTo } from './origin.ts';
import { entryOf, type Reference, weakCollectionsAround } from './references.ts';
import { framesAround, packageValueAround, remedyAt, variableAround } from './remedies.ts';
import type { Script } from './scripts.ts';
import { Unsendable, Pointer, type Slot } from './variables.ts';
import { WeakEntries } from './weak-entries.ts';

const NAMESPACE_HELPER = /^_interop(?:RequireWildcard|_require_wildcard)$/;

/** Holds members that a task may never use, so that one which cannot travel fails only the task that does. */
class OptionalMembers {}

/** Writes captured objects: data by value, what belongs to Node or a package by reference, handles as stand-ins. */
export abstract class ValuePacker extends GraphWriter {
  protected readonly keepsIntegrity = true;
  readonly handles: Handle[] = [];
  readonly modules: ModuleName[] = [];
  /** What was written as a reference, rather than copied. */
  readonly referenced = new Set<unknown>();
  /** The private fields of the instances that were copied. */
  readonly privates = new Map<object, Property[]>();
  /** The values that recipes were written from. */
  readonly inputs = new Map<object, readonly unknown[]>();
  /** For what was written as a member of another value, such as a method of a class, that value. */
  readonly holders = new Map<unknown, object>();
  /** The paths to the mocks of a test, which only an executor in the driver's thread can use. */
  readonly mocks: string[] = [];
  protected makesTypes = false;
  readonly #subject: string;
  readonly #isLenient: boolean;
  readonly #later: { place: Frame | undefined; work: () => void }[] = [];
  readonly #sent = new Map<Handle, { kind: string; data: unknown }>();
  /** The scripts of packages from which something was copied. */
  readonly #sources = new Set<Script>();
  readonly #weakEntries = new WeakEntries();

  /** `isLenient` replaces what cannot travel by something that throws when it is used. */
  constructor(subject: string, isLenient: boolean) {
    super();
    this.#subject = subject;
    this.#isLenient = isLenient;
  }

  protected abstract function(fn: object): boolean;
  /** Writes the prototype of one of the user's classes. */
  protected abstract prototype(prototype: object, type: object): boolean;
  /** Writes an object that never changes, so that an executor builds it once. Says whether it could. */
  protected abstract lastingCopy(object: object): boolean;
  /** Called for whatever a task could change, which attempts therefore cannot share. */
  protected abstract noteMutable(): void;
  /** Called ahead of a refusal, with the value and the objects that hold it, innermost first. */
  protected abstract onRefusal(holders: unknown[]): void;

  writeAll(value: unknown): void {
    this.write(value);
    do {
      for (const { place, work } of this.#later) {
        this.frame = place;
        work();
      }
      this.#later.length = 0;
      this.frame = undefined;
    } while (this.#writeWeakEntries());
  }

  /** Functions are completed after the value, since a class must exist before its subclass, which it may mention. */
  protected later(work: () => void): void {
    this.#later.push({ place: this.frame && { ...this.frame }, work });
  }

  protected override visit(value: unknown): void {
    const { frame } = this;
    try {
      super.visit(value);
    } catch (error) {
      if (!(error instanceof ClosureError) || this.frame !== frame) throw error;
      if (!this.#isLenient && !this.#isOptional()) {
        this.onRefusal([value, ...framesAround(frame).map(({ holder }) => holder)]);
        throw error;
      }
      this.referenced.add(value);
      this.emit(value, Op.missing, error.message);
    }
  }

  #isOptional(): boolean {
    return framesAround(this.frame).some(({ holder }) => holder instanceof OptionalMembers);
  }

  protected refuse(what: string, advice?: string): never {
    const { path } = this;
    const subject = path ? `it uses \`${path}\`, which is` : 'it is';
    const remedy = remedyAt(this.frame, advice);
    throw new ClosureError(`Cannot send ${this.#subject} to the executors: ${subject} ${what}. ${remedy}`, path);
  }

  protected special(value: object | symbol): boolean {
    if (typeof value === 'symbol') return this.sharedSymbol(value) || this.#uniqueSymbol(value);
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (prototype === Unsendable.prototype) this.refuse((value as Unsendable).what, (value as Unsendable).advice);
    if (prototype === Pointer.prototype) return this.reference(value, (value as Pointer).reference);
    const intrinsic = intrinsicPath(value);
    if (intrinsic) {
      this.referenced.add(value);
      return this.emit(value, Op.reference, INTRINSIC, intrinsic);
    }
    if (isMock(value)) return this.#mock(value);
    const made = madeFrom.get(value);
    if (made) return this.recipe(value, made[0], made.slice(1));
    const isProxy = types.isProxy(value);
    const type = isProxy ? undefined : constructorOf(value);
    if (!isProxy && !importedExport(value)) {
      this.refuseIfStays(value);
      if (TRAVEL in value && !type) return this.#handle(value as Handle);
      if (revived.has(value)) this.refuse('a broadcast, an accumulator or a perExecutor value of a running task');
    }
    if (typeof value === 'function' && !isProxy) {
      if (NAMESPACE_HELPER.test(String(Object.getOwnPropertyDescriptor(value, 'name')?.value)))
        return this.recipe(value, 'namespace', []);
      const monolith = bundledMonolith(value);
      return monolith ? this.refuse(monolith.what, monolith.advice) : this.function(value);
    }

    const reference = referenceTo(value, () => variableAround(this.frame));
    if (reference) return type ? this.#foreignPrototype(value, type, reference) : this.reference(value, reference);
    if (isProxy) this.refuse('a Proxy');
    if (type) return this.prototype(value, type);
    this.noteMutable();
    if (prototype && !kindOfPrototype(prototype) && isWeakCollection(value) && packageValueAround(this.frame)) {
      this.#weakEntries.add(value);
      return this.emit(value, Op.weak, types.isWeakMap(value) ? 'WeakMap' : 'WeakSet');
    }
    return false;
  }

  #mock(mock: object): true {
    this.noteMutable();
    this.mocks.push(this.path);
    this.referenced.add(mock);
    return this.recipe(mock, 'mock', [idOfMock(mock)]);
  }

  #uniqueSymbol(symbol: symbol): boolean {
    const reference = referenceTo(symbol, () => variableAround(this.frame));
    if (reference) return this.reference(symbol, reference);
    this.noteMutable();
    return this.emit(symbol, Op.symbol, 'unique', symbol.description, idOfSymbol(symbol));
  }

  protected instance(value: object, prototype: object): Property[] | undefined {
    if (types.isPromise(value)) this.refuse('a promise', 'Await it first, and capture its result.');
    const hidden = hiddenState(value, prototype, true);
    if (hidden) this.refuse(hidden);
    const { ownPrivates, sources } = hiddenStateOfClass(prototype);
    for (const script of sources) this.copyFrom(script);
    if (ownPrivates) this.privates.set(value, privateProperties(internalsOf(value)));
    return this.privates.get(value);
  }

  /** Says that a function from this script of a package is being copied, or an instance of a class from it. */
  protected copyFrom(script: Script): void {
    if (this.#sources.has(script)) return;
    this.#sources.add(script);
    enterPackageOf(script);
    // Making the value may have been what made the package fill in its defaults.
    for (const [object, reference] of configurationsOf(script)) {
      this.later(() => {
        const optional = new OptionalMembers();
        this.emit(optional, Op.object, this.shape([]), USUAL);
        this.patch(optional, ownProperties(object));
        this.#supply(reference, optional);
      });
    }
  }

  protected readonly properties = ownProperties;

  protected readonly isInternal = isInternal;

  protected reference(value: WeakKey, { module, path }: Reference): true {
    this.referenced.add(value);
    if (!module) return this.emit(value, Op.reference, GLOBAL, path);
    this.makesTypes ||= !module.id.startsWith('node:') || module.id === 'node:module';
    return this.emit(value, Op.reference, this.#indexOf(module), path);
  }

  #indexOf(module: ModuleName): number {
    const index = this.modules.findIndex(({ id }) => id === module.id);
    if (index >= 0) return index;
    const entry = entryOf(module);
    if (entry && entry.id !== module.id) this.#indexOf(entry);
    return this.modules.push(module) - 1;
  }

  #foreignPrototype(prototype: object, type: object, reference: Reference): true {
    const isPackages = reference.module && !reference.module.id.startsWith('node:');
    const late = isPackages ? lateMembersOf(prototype, type) : undefined;
    if (late) this.later(() => this.lastingCopy(late) && this.#supply(reference, late));
    return this.reference(prototype, reference);
  }

  /** Gives one of the executor's own objects what it lacks of an object that has been written. */
  #supply(reference: Reference, source: object): void {
    const target = new Pointer(reference);
    this.need(target);
    this.tokens.push(null, Op.supply, this.distanceTo(target), this.distanceTo(source));
  }

  protected recipe(value: object, name: RecipeName, inputs: unknown[]): true {
    this.makesTypes ||= name === 'require' || name === 'import' || name === 'viteImport';
    this.inputs.set(value, inputs);
    // `this` goes first, since it leads to the class that a bound method needs.
    const steps = (index: number): string => (name === 'bound' && index === 1 ? `${INTO}this` : '');
    if (name === 'bound' && Object(inputs[1]) === inputs[1]) this.need(inputs[1], () => steps(1));
    this.needList(inputs, steps);
    return this.repeat(value) || this.emit(value, Op.recipe, name, this.distanceTo(inputs));
  }

  protected member(value: object, [holder, key, part]: Slot): true {
    const keys = [key];
    this.holders.set(value, holder);
    this.need(holder);
    if (this.repeat(value)) return true;
    this.needList(keys);
    return this.emit(value, Op.member, this.distanceTo(holder), this.distanceTo(keys), part);
  }

  protected patch(target: object, properties: Property[], prototype?: object | null): void {
    if (properties.length === 0 && prototype === undefined && Object.isExtensible(target)) return;
    this.need(prototype);
    this.tokens.push(null, Op.patch, this.distanceTo(target), this.distanceTo(prototype));
    this.whole(() => this.body(target, properties, 'Object'));
  }

  #handle(handle: Handle): true {
    if (this.#isLenient || this.#isOptional()) {
      this.refuse('a broadcast, an accumulator or a perExecutor value', 'Pass it to the method.');
    }
    this.noteMutable();
    if (!this.#sent.has(handle)) {
      this.#sent.set(handle, handle[TRAVEL]());
      this.handles.push(handle);
    }
    const { kind, data } = this.#sent.get(handle)!;
    const box = [data];
    this.needList(box, undefined, handle);
    return this.repeat(handle) || this.emit(handle, Op.handle, kind, this.distanceTo(box));
  }

  /** Writes the weak entries of what was written, and says whether there were any. Their values may be further keys. */
  #writeWeakEntries(): boolean {
    for (const script of this.#sources) {
      for (const collection of weakCollectionsAround(script)) {
        if (referenceTo(collection)) this.#weakEntries.add(collection);
      }
    }
    if (this.#weakEntries.isEmpty) return false;
    // What a package knows of its own objects, the executor's copy of it knows too.
    const entries = this.#weakEntries
      .take([...this.written.keys()])
      .filter(([collection, key]) => !this.referenced.has(key) || !referenceTo(collection));
    for (const [collection, ...entry] of entries) {
      this.need(collection);
      this.needList(entry, () => 'what a package keeps in a WeakMap');
      this.tokens.push(null, Op.entry, this.distanceTo(collection), this.distanceTo(entry));
    }
    return entries.length > 0;
  }
}
