import { Name } from '../compile.ts';
import { ClosureError } from '../errors.ts';
import { constructorOf, isNativeCode, kindOfPrototype, sourceOf } from '../../serializer/natives.ts';
import {
  type Code,
  type Message,
  type ModuleName,
  Op,
  toBytes,
  type TypeDescription,
} from '../../serializer/format.ts';
import { INTO, type Steps } from '../../serializer/path.ts';
import type { VariableSpan } from '../serialized-closure.ts';
import { type Analysis, analyse } from './analyse.ts';
import type { Bulks } from './bulk-writer.ts';
import { bundledPackage } from './bundles.ts';
import { applyEdits, codeFor, type Site } from './code.ts';
import { importedExport, indexImportedModules } from './imported-exports.ts';
import { asOneInspection, type Internals, internalsOf, readAhead } from './inspector.ts';
import { addedProperties, computedKey, isFromClassText, ownProperties, privateProperties } from './members.ts';
import { Detached, narrowed, Narrowing, outsideItsClass, receiverOf, StandIn } from './narrowing.ts';
import { NarrowingPacker } from './narrowing-packer.ts';
import { idForType, isImported, isLocated, isUsers, locationOf, referenceToFunction } from './origin.ts';
import { isNodeScript, scriptAt } from './scripts.ts';
import { isDeclaration } from './surroundings.ts';
import { homeOf, looksSame, patchedBuiltin, splitByIdentity, type Variable, variablesOf } from './variables.ts';

/** A class that holds nothing a task could change, so that one copy serves a whole executor. */
interface Constant {
  readonly description: TypeDescription;
  readonly variables: readonly Variable[];
  readonly functions: readonly Site[];
  readonly modules: readonly ModuleName[];
}

export interface PackOptions {
  /** What is being sent, for messages. */
  readonly subject: string;
  readonly warn?: (message: string) => void;
  /** What has been found out about classes; null for one that is not constant. Absent to copy every class. */
  readonly constants?: Map<object, Constant | null>;
  /** Whether what cannot travel is replaced by something that throws when it is used. */
  readonly lenient?: boolean;
  /** The class being described, and whether to give up if it is not constant. */
  readonly type?: object;
  readonly onlyConstant?: boolean;
  /** Absent where the result cannot have parts. */
  readonly bulks?: Bulks;
}

const lastingCopies = new WeakMap<object, Constant | undefined>();

const NOT_CONSTANT = Symbol('not constant');
const SHOWN: Record<string, string> = { [Name.this]: 'this', [Name.privates]: 'this', [Name.meta]: 'import.meta' };

/** Writes a value with the functions in it, and all that they capture. */
export class Packer extends NarrowingPacker {
  /** The functions that were copied, in the order of their code. */
  readonly functions = new Map<object, { readonly site: Site; readonly variables: Variable[] }>();
  /** The description of each constant class as text, by its prototype. */
  readonly constantTypes = new Map<unknown, string>();
  readonly variableSpans: VariableSpan[] = [];
  readonly #options: PackOptions;
  readonly #types: Constant[] = [];
  /** The values that functions were bound to, which lead to the homes of methods. */
  readonly #receivers: unknown[] = [];

  constructor(options: PackOptions, narrowing: Narrowing) {
    super(options.subject, options.lenient ?? false, narrowing, options.bulks);
    this.#options = options;
  }

  /** The text and place of all the functions that travel, those of constant classes included. */
  get sites(): Site[] {
    return [
      ...this.#types.flatMap(({ functions }) => functions),
      ...[...this.functions.values()].map(({ site }) => site),
    ];
  }

  /** All the modules that an executor loads for it. */
  get allModules(): ModuleName[] {
    return [...this.#types.flatMap(({ modules }) => modules), ...this.modules];
  }

  get #variables(): Variable[] {
    return [...this.functions.values()].flatMap(({ variables }) => variables);
  }

  /** Whether a function assigns to a variable that a class, taken for constant, reads. */
  get changesConstant(): boolean {
    const assigned = this.#variables.filter(({ use }) => use.assigned);
    return this.#types.some(({ variables }) => variables.some((read) => assigned.some((it) => looksSame(it, read))));
  }

  /** The runs of the token stream between heavy values, and the heavy values. */
  get runs(): unknown[][] {
    if (this.cuts.length === 0) return [this.tokens];
    const bounds = [...new Set([0, ...this.cuts, this.tokens.length])].sort((a, b) => a - b);
    return bounds.slice(1).map((end, i) => this.tokens.slice(bounds[i], end));
  }

  message(pieces: Message['pieces'] = [this.tokens]): Message {
    const types = this.#types.map(({ description }) => description);
    return { pieces, types, modules: this.modules, functions: this.#code(), makesTypes: this.makesTypes };
  }

  /** `predicate` follows the name of what is being sent. */
  readonly #warn = (predicate: string): void =>
    this.#options.warn?.(`${this.#options.subject.replace(/^./, (first) => first.toUpperCase())} ${predicate}`);

  protected override open(values: readonly unknown[], steps: Steps, holder?: object): void {
    if (holder && values.length > 1) this.#readAhead(values);
    super.open(values, steps, holder);
  }

  #readAhead(values: readonly unknown[]): void {
    const isUnread = (value: unknown): value is object =>
      typeof value === 'function' && !this.has(value) && !isLocated(value);
    if (values.some(isUnread)) readAhead(values.filter(isUnread));
  }

  protected noteMutable(): void {
    if (this.#options.onlyConstant) throw NOT_CONSTANT;
  }

  protected override special(value: object | symbol): boolean {
    return value instanceof Detached ? this.function(value.method, value) : super.special(value);
  }

  protected prototype(prototype: object, type: object): boolean {
    const constant = this.#constant(type);
    if (!constant) return this.member(prototype, [type, 'prototype', 'value']);
    this.referenced.add(prototype);
    this.constantTypes.set(prototype, Buffer.from(constant.description.bytes).toString('latin1'));
    return this.emit(prototype, Op.type, this.#types.push(constant) - 1);
  }

  protected lastingCopy(object: object): boolean {
    if (!lastingCopies.has(object)) {
      // What is in it may lead back to it.
      lastingCopies.set(object, undefined);
      const packer = packOnce(object, { subject: 'a method of a package', lenient: true });
      const description = { id: undefined, bytes: toBytes(packer.message()) };
      lastingCopies.set(object, { description, variables: [], functions: [], modules: packer.allModules });
    }
    const copy = lastingCopies.get(object);
    return copy !== undefined && this.emit(object, Op.type, this.#types.push(copy) - 1);
  }

  #constant(type: object): Constant | undefined {
    const { constants } = this.#options;
    if (!constants || type === this.#options.type || this.has(type) || isNativeCode(type)) return undefined;
    if (!constants.has(type)) {
      // A class met again while it is being tested for constancy is part of a cycle, whose classes have to be built together.
      constants.set(type, null);
      try {
        const prototype = Reflect.get(type, 'prototype') as object;
        const trial = packOnce(prototype, { subject: '', constants, type, onlyConstant: true });
        const variables = [...trial.#variables, ...trial.#types.flatMap((inner) => inner.variables)];
        const description = { id: idForType(prototype), bytes: toBytes(trial.message()) };
        constants.set(type, { description, variables, functions: trial.sites, modules: trial.allModules });
      } catch (error) {
        if (error !== NOT_CONSTANT && !(error instanceof ClosureError)) throw error;
      }
    }
    const constant = constants.get(type) ?? undefined;
    if (!constant) this.noteMutable();
    return constant;
  }

  /** `written` is what stands for the function in the stream. */
  protected function(fn: object, written: object = fn): boolean {
    const internals = (): Internals => internalsOf(fn);
    const location = locationOf(fn);
    const boundTarget = location || importedExport(fn) ? undefined : (internals().bound?.[0] as object | undefined);
    if (boundTarget && !isNativeCode(boundTarget)) return this.#bound(fn, internals());
    const reference = referenceToFunction(fn);
    if (reference) return this.reference(fn, reference);
    if (!location) return internals().bound ? this.#bound(fn, internals()) : this.refuse('a native function');
    const script = scriptAt(location);
    if (isNodeScript(script)) {
      const original = internals().scopes[0]?.object['original'];
      if (Reflect.get(fn, Symbol.for('nodejs.util.promisify.custom')) === fn && original) {
        return this.recipe(fn, 'promisified', [original]);
      }
      this.refuse('a function that Node made');
    }

    if (isImported(script)) this.copyFrom(script);
    const isDetached = written !== fn;
    const site = this.#site(fn, { source: sourceOf(fn), script, location, isDetached }, internals);
    const { analysis } = site;
    const prototype = Reflect.get(fn, 'prototype') as object | undefined;
    const isType =
      Object(prototype) === prototype && !analysis.resumable && (analysis.form === 'class' || analysis.usesThis);
    if (isType && constructorOf(prototype!) === fn && this.#constant(fn)) {
      return this.member(fn, [prototype!, 'constructor', 'value']);
    }
    if (analysis.problem) this.refuse(`a function that uses ${analysis.problem}`, 'Rewrite it without that.');
    const patched = script.packageFolder ? undefined : patchedBuiltin(site);
    if (patched) {
      const advice = 'Executors have the standard built-ins: call an ordinary function instead.';
      this.refuse(`a function that relies on \`${patched}\` as the program changed it`, advice);
    }

    let base: unknown = analysis.classPlan?.extends ? Object.getPrototypeOf(fn) : undefined;
    if (base === Function.prototype) base = null;
    const holder = this.frame?.holder instanceof StandIn ? this.frame.holder.original : this.frame?.holder;
    if (!isDetached && (analysis.usesPrivate || analysis.usesSuper)) {
      const home = homeOf(fn, [holder, ...this.#receivers], internals());
      const type = home && (typeof home[0] === 'function' ? home[0] : constructorOf(home[0]));
      if (type && isFromClassText(sourceOf(type), ownProperties(home[0], [home[1]])[0]!)) return this.member(fn, home);
      if (!home || analysis.usesPrivate) {
        const advice = 'Call it on its object, or copy the private values that it needs into variables first.';
        this.refuse('a function that needs `super` or a #private member of the class around it', advice);
      }
      base = Object.getPrototypeOf(home[0]);
    }
    const keys = analysis.classPlan?.keys.map((key) => computedKey(fn, key, internals()));
    if (keys?.includes(undefined)) this.refuse('a class with a computed field name', 'Set it in the constructor.');
    const variables = variablesOf(fn, site, internals, this.#warn);

    this.need(base, () => `${INTO}super`);
    if (keys) this.needList(keys);
    if (this.repeat(written)) return true;
    const index = this.functions.size;
    this.functions.set(written, { site, variables });
    const name: unknown = Object.getOwnPropertyDescriptor(fn, 'name')?.value;
    const operands = [index, typeof name === 'string' ? name : undefined, this.distanceTo(base), this.distanceTo(keys)];
    this.makesTypes ||= analysis.makesTypes || (isType && !this.#options.onlyConstant && fn !== this.#options.type);
    this.later(() => {
      this.#bind(index, site, variables);
      if (!isDetached) this.#complete(fn, site, isType, internals);
    });
    return this.emit(written, Op.function, ...operands);
  }

  #bound(fn: object, { bound }: Internals): true {
    const [target, self, ...args] = bound as [object, unknown, ...unknown[]];
    this.#receivers.unshift(self);
    if (ownProperties(fn).some(([, { enumerable }]) => enumerable)) {
      this.later(() => this.patch(fn, addedProperties(fn, fn, undefined)));
    }
    const receiver = isUsers(target) && !this.has(self) ? receiverOf(target) : undefined;
    const standIn = receiver && this.standInFor(self, receiver);
    return this.recipe(fn, 'bound', standIn ? [outsideItsClass(target), standIn, ...args] : [...bound!]);
  }

  #site(fn: object, site: Omit<Site, 'analysis'>, internals: () => Internals): Site {
    let analysis: Analysis;
    try {
      analysis = analyse(site.source);
    } catch (error) {
      this.refuse(`a function whose text cannot be parsed (${(error as Error).message})`, 'Use standard syntax.');
    }
    const { self } = analysis;
    // After `fib = memoize(fib)`, the name inside the declaration means the wrapper.
    const outer = self && internals().scopes.find(({ object }) => Object.hasOwn(object, self.name));
    if (outer && outer.object[self.name] !== fn && isDeclaration(site.script, site.location)) {
      const source = applyEdits(site.source, [self.erase]);
      return { ...site, source, analysis: analyse(source) };
    }
    return { ...site, analysis };
  }

  #bind(index: number, site: Site, variables: Variable[]): void {
    const { analysis, script } = site;
    if (variables.length === 0) return;
    const assigned = variables.find(({ use }) => use.assigned);
    if (assigned) this.noteMutable();
    if (assigned && this.#options.warn && !analysis.warned && !script.packageFolder && !bundledPackage(site)) {
      analysis.warned = true;
      this.#warn(
        `assigns to \`${assigned.name}\`, which it captured. Each attempt changes its own copy, and the ` +
          'driver never sees it. Use an accumulator to count or collect, or perExecutor() for state that should last.',
      );
    }
    this.#readAhead(variables.map(({ value }) => value));
    this.tokens.push(null, Op.bind, index, variables.length);
    for (const variable of variables) {
      const { name, use, value } = variable;
      // What a package's closure sees is mostly needed whole by another of its closures.
      const mode = name === Name.privates ? 'privates' : script.packageFolder ? 'module' : 'any';
      const start = this.tokens.length;
      this.whole(() => this.open([narrowed(value, use, mode)], () => INTO + (SHOWN[name] ?? name), variable));
      if (!script.packageFolder) this.variableSpans.push({ name: SHOWN[name] ?? name, start, end: this.tokens.length });
    }
  }

  /** Adds what happened to a function after its text was evaluated: statics, methods and prototypes. */
  #complete(fn: object, { source, analysis }: Site, isType: boolean, internals: () => Internals): void {
    const classText = analysis.form === 'class' ? source : undefined;
    const statics = addedProperties(fn, fn, classText);
    if (classText) statics.push(...privateProperties(internals()));
    const prototype = analysis.resumable
      ? undefined
      : (Object.getOwnPropertyDescriptor(fn, 'prototype')?.value as object);
    const isOwn = Object(prototype) === prototype && constructorOf(prototype!) === fn;
    const members = isOwn ? addedProperties(prototype!, fn, classText) : [];
    if ([...statics, ...members].some(([, { value, get }]) => !get && typeof value !== 'function')) this.noteMutable();
    if (prototype !== undefined && !isOwn) statics.push(...ownProperties(fn, ['prototype']));

    const parent = isOwn ? (Object.getPrototypeOf(prototype) as object | null) : undefined;
    const inherits = parent === null || (parent && !classText && kindOfPrototype(parent) !== 'Object');
    if (isType || members.length > 0 || inherits) {
      this.whole(() => {
        this.open([], () => '.prototype');
        this.need(prototype);
        if (isOwn) this.patch(prototype!, members, inherits ? parent : undefined);
        const id = idForType(prototype!, fn);
        this.tokens.push(null, Op.brand, this.distanceTo(prototype), id, this.distanceTo(fn));
      });
    }
    const base = Object.getPrototypeOf(fn) as object | null;
    const isUsual = classText || (base && Object.hasOwn(base, 'constructor') && isNativeCode(base.constructor));
    this.patch(fn, statics, isUsual ? undefined : base);
  }

  /** Finds the variables that one function assigns and another sees, and gives the code of all functions. */
  #code(): Code[] {
    const cells = new Map<Variable, number>();
    const byName = new Map<string, Variable[]>();
    const all = this.#variables;
    for (const variable of all) {
      if (!byName.has(variable.name)) byName.set(variable.name, []);
      byName.get(variable.name)!.push(variable);
    }
    const settled = new Set<Variable>();
    for (const variable of all) {
      if (!variable.use.assigned || settled.has(variable)) continue;
      const views = byName.get(variable.name)!.filter((other) => looksSame(variable, other));
      for (const view of views) settled.add(view);
      const groups = views.length > 1 ? splitByIdentity(views, this.#warn) : [];
      if (!groups) {
        throw new ClosureError(
          `Cannot send ${this.#options.subject} to the executors: several functions use a variable ` +
            `\`${variable.name}\` that one of them assigns, and it is unclear whether they share it. Keep the value ` +
            `in an object, as in \`state.${variable.name}\`.`,
          variable.name,
        );
      }
      for (const group of groups.filter(({ length }) => length > 1)) {
        const cell = cells.size;
        for (const view of group) cells.set(view, cell);
      }
    }
    // Closures made from one text have one `Code`, which is then serialised and compiled once.
    const codes = new Map<string, Code>();
    return Array.from(this.functions.values(), ({ site, variables }) => {
      const names = variables.map(({ name }) => name);
      const shared = new Map(variables.filter((it) => cells.has(it)).map((it) => [it.name, cells.get(it)!]));
      const key = [Object.values(site.location), site.source.length, site.isDetached, names, [...shared]].join(';');
      if (!codes.has(key)) codes.set(key, codeFor(site, names, shared));
      return codes.get(key)!;
    });
  }
}

/** Tries again for as long as a try shows that an object must travel whole, or that the driver must run its getters. */
function packOnce(value: unknown, options: PackOptions, narrowing = new Narrowing()): Packer {
  for (;;) {
    const packer = new Packer(options, narrowing);
    try {
      packer.writeAll(value);
      if (!packer.hasWidened) return packer;
    } catch (error) {
      if (!(error instanceof ClosureError) || !packer.readable) throw error;
      narrowing.readEarly.add(packer.readable);
    }
  }
}

/** Packs a value, and again more carefully where the first try shows the need. */
export function pack(value: unknown, options: PackOptions): Packer {
  return asOneInspection(() => {
    indexImportedModules();
    const narrowing = new Narrowing();
    const packer = packOnce(
      value,
      { ...options, constants: new Map(options.type ? [[options.type, null]] : []) },
      narrowing,
    );
    return packer.changesConstant ? packOnce(value, options, narrowing) : packer;
  });
}
