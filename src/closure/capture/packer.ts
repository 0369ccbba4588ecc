import { Name } from '../compile.ts';
import { ClosureError } from '../errors.ts';
import { constructorOf, isNativeCode, kindOfPrototype, sourceOf } from '../natives.ts';
import { TRAVEL } from '../parcel.ts';
import { type Code, type Message, Op, toBytes, type TypeDescription } from '../tape.ts';
import { INTO } from '../trail.ts';
import { type Analysis, analyse } from './analyse.ts';
import { applyEdits, codeFor, type Site } from './code.ts';
import { type Internals, internalsOf } from './inspector.ts';
import { addedProperties, computedKey, isFromClassText, ownProperties, privateProperties } from './members.ts';
import { idForType, locationOf, referenceToFunction } from './origin.ts';
import { isNodeScript, scriptAt } from './scripts.ts';
import { isDeclaration } from './surroundings.ts';
import { ValuePacker } from './value-packer.ts';
import { homeOf, looksSame, patchedBuiltin, splitByIdentity, type Variable, variablesOf } from './variables.ts';

/** A class that holds nothing a task could change, so that one copy serves a whole executor. */
interface Constant {
  readonly description: TypeDescription;
  readonly variables: readonly Variable[];
}

export interface Job {
  /** What is being sent, for messages. */
  readonly subject: string;
  readonly warn?: (message: string) => void;
  /** What has been found out about classes; null for one that is not constant. Absent to copy every class. */
  readonly constants?: Map<object, Constant | null>;
  /** Whether to take from `this` only the members that are read. */
  readonly narrowThis?: boolean;
  /** Whether what cannot travel is replaced by something that throws when it is used. */
  readonly lenient?: boolean;
  /** The class being described, and whether to give up if it is not constant. */
  readonly type?: object;
  readonly onlyConstant?: boolean;
}

const NOT_CONSTANT = Symbol('not constant');
const SHOWN: Record<string, string> = { [Name.this]: 'this', [Name.privates]: 'this', [Name.meta]: 'import.meta' };

/** Writes a value with the functions in it, and all that they capture. */
export class Packer extends ValuePacker {
  readonly #job: Job;
  readonly #functions: { site: Site; variables: Variable[] }[] = [];
  readonly #types: Constant[] = [];
  /** The values that functions were bound to, which lead to the homes of methods. */
  readonly #receivers: unknown[] = [];

  constructor(value: unknown, job: Job) {
    super(job.subject);
    this.#job = job;
    this.writeAll(value);
  }

  get #variables(): Variable[] {
    return this.#functions.flatMap(({ variables }) => variables);
  }

  /** Whether a function assigns to a variable that a class, taken for constant, reads. */
  get changesConstant(): boolean {
    const assigned = this.#variables.filter(({ use }) => use.assigned);
    return this.#types.some(({ variables }) => variables.some((read) => assigned.some((it) => looksSame(it, read))));
  }

  /** The runs of the tape between heavy values, and the heavy values. */
  get runs(): unknown[][] {
    if (this.cuts.length === 0) return [this.tape];
    const bounds = [...new Set([0, ...this.cuts, this.tape.length])].sort((a, b) => a - b);
    return bounds.slice(1).map((end, i) => this.tape.slice(bounds[i], end));
  }

  message(pieces: Message['pieces'] = [this.tape]): Message {
    const types = this.#types.map(({ description }) => description);
    return { pieces, types, modules: this.modules, functions: this.#code(), makesTypes: this.makesTypes };
  }

  protected override visit(value: unknown): void {
    if (typeof value === 'object' && this.frame?.holder !== this) this.widen(value);
    if (!this.#job.lenient) return super.visit(value);
    const { frame } = this;
    try {
      super.visit(value);
    } catch (error) {
      if (!(error instanceof ClosureError) || this.frame !== frame) throw error;
      this.emit(value, Op.missing, error.message);
    }
  }

  protected mutable(): void {
    if (this.#job.onlyConstant) throw NOT_CONSTANT;
  }

  protected override special(value: object | symbol): boolean {
    const isHandle = typeof value !== 'symbol' && TRAVEL in value && !constructorOf(value);
    if (isHandle && this.#job.lenient) this.refuse('a broadcast, an accumulator or a perExecutor value');
    return super.special(value);
  }

  protected prototype(prototype: object, type: object): boolean {
    const constant = this.#constant(type);
    if (constant) return this.emit(prototype, Op.type, this.#types.push(constant) - 1);
    return this.member(prototype, [type, 'prototype', 'value']);
  }

  #constant(type: object): Constant | undefined {
    const { constants } = this.#job;
    if (!constants || type === this.#job.type || this.has(type) || isNativeCode(type)) return undefined;
    if (!constants.has(type)) {
      // A class met again while it is on trial is part of a cycle, whose classes have to be built together.
      constants.set(type, null);
      try {
        const prototype = Reflect.get(type, 'prototype') as object;
        const trial = new Packer(prototype, { subject: '', constants, type, onlyConstant: true });
        const variables = [...trial.#variables, ...trial.#types.flatMap((inner) => inner.variables)];
        constants.set(type, { description: { id: idForType(prototype), bytes: toBytes(trial.message()) }, variables });
      } catch (error) {
        if (error !== NOT_CONSTANT && !(error instanceof ClosureError)) throw error;
      }
    }
    const constant = constants.get(type) ?? undefined;
    if (!constant) this.mutable();
    return constant;
  }

  protected function(fn: object): boolean {
    let read: Internals | undefined;
    const internals = (): Internals => (read ??= internalsOf(fn));
    const location = locationOf(fn, internals);
    if (
      !location &&
      internals().bound &&
      !internals()
        .bound!.slice(0, 1)
        .every((it) => isNativeCode(it as object))
    ) {
      return this.#bound(fn, internals());
    }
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

    const site = this.#site(fn, { source: sourceOf(fn), script, location }, internals);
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
    const holder = this.frame?.holder;
    if (analysis.usesPrivate || analysis.usesSuper) {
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
    const variables = variablesOf(fn, site, internals, { holder, narrowThis: !!this.#job.narrowThis });

    this.need(base, () => `${INTO}super`);
    if (keys) this.needList(keys);
    if (this.repeat(fn)) return true;
    const index = this.#functions.push({ site, variables }) - 1;
    const name: unknown = Object.getOwnPropertyDescriptor(fn, 'name')?.value;
    const operands = [index, typeof name === 'string' ? name : undefined, this.distanceTo(base), this.distanceTo(keys)];
    this.makesTypes ||= analysis.makesTypes || (isType && !this.#job.onlyConstant && fn !== this.#job.type);
    this.later(() => {
      this.#bind(index, site, variables);
      this.#complete(fn, site, isType, internals);
    });
    return this.emit(fn, Op.function, ...operands);
  }

  #bound(fn: object, { bound }: Internals): true {
    this.#receivers.unshift(bound![1]);
    if (ownProperties(fn).some(([, { enumerable }]) => enumerable)) {
      this.later(() => this.patch(fn, addedProperties(fn, fn, undefined)));
    }
    return this.recipe(fn, 'bound', [...bound!]);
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

  #bind(index: number, { analysis, script }: Site, variables: Variable[]): void {
    if (variables.length === 0) return;
    const assigned = variables.find(({ use }) => use.assigned);
    if (assigned) this.mutable();
    if (assigned && this.#job.warn && !analysis.warned && !script.packageFolder) {
      analysis.warned = true;
      const subject = this.#job.subject.replace(/^./, (first) => first.toUpperCase());
      this.#job.warn(
        `${subject} assigns to \`${assigned.name}\`, which it captured. Each attempt changes its own copy, and the ` +
          'driver never sees it. Use an accumulator to count or collect, or perExecutor() for state that should last.',
      );
    }
    this.tape.push(null, Op.bind, index, variables.length);
    for (const { name, use, value } of variables) {
      this.whole(() => {
        this.open([value], () => INTO + (SHOWN[name] ?? name), this);
        this.frame!.index = 1;
        if (Object(value) === value) this.narrow(value, use, name);
        this.frame!.index = 0;
      });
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
    if ([...statics, ...members].some(([, { value, get }]) => !get && typeof value !== 'function')) this.mutable();
    if (prototype !== undefined && !isOwn) statics.push(...ownProperties(fn, ['prototype']));

    const parent = isOwn ? (Object.getPrototypeOf(prototype) as object | null) : undefined;
    const inherits = parent === null || (parent && !classText && kindOfPrototype(parent) !== 'Object');
    if (isType || members.length > 0 || inherits) {
      this.whole(() => {
        this.open([], () => '.prototype');
        this.need(prototype);
        if (isOwn) this.patch(prototype!, members, inherits ? parent : undefined);
        const id = idForType(prototype!, fn);
        this.tape.push(null, Op.brand, this.distanceTo(prototype), id, this.distanceTo(fn));
      });
    }
    const base = Object.getPrototypeOf(fn) as object | null;
    const isUsual = classText || (base && Object.hasOwn(base, 'constructor') && isNativeCode(base.constructor));
    this.patch(fn, statics, isUsual ? undefined : base);
  }

  /** Finds the variables that one function assigns and another sees, and gives the code of all functions. */
  #code(): Code[] {
    const cells = new Map<Variable, number>();
    const all = this.#variables;
    const settled = new Set<Variable>();
    for (const variable of all) {
      if (!variable.use.assigned || settled.has(variable)) continue;
      const views = all.filter((other) => looksSame(variable, other));
      for (const view of views) settled.add(view);
      const groups = views.length > 1 ? splitByIdentity(views) : [];
      if (!groups) {
        throw new ClosureError(
          `Cannot send ${this.#job.subject} to the executors: several functions use a variable ` +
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
    return this.#functions.map(({ site, variables }) => {
      const shared = variables.filter((variable) => cells.has(variable));
      return codeFor(
        site,
        variables.map(({ name }) => name),
        new Map(shared.map((it) => [it.name, cells.get(it)!])),
      );
    });
  }
}

/** Packs a value, and again more carefully where the first try shows the need. */
export function pack(value: unknown, job: Job): Packer {
  let packer: Packer;
  try {
    packer = new Packer(value, { ...job, constants: new Map(job.type ? [[job.type, null]] : []) });
  } catch (error) {
    // A method's object often holds the context, while its arrow function reads only a field or two.
    if (job.narrowThis || !(error instanceof ClosureError) || !/(?:^| -> )this\b/.test(error.path)) throw error;
    return pack(value, { ...job, narrowThis: true });
  }
  return packer.changesConstant ? new Packer(value, job) : packer;
}
