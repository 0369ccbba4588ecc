import { Name } from '../compile.ts';
import { importedModuleAt, importedModules } from '../imported-modules.ts';
import { workingFile } from '../modules.ts';
import { chainOf, isNativeCode } from '../../serializer/natives.ts';
import { madeFrom, type RecipeName } from '../recipes.ts';
import type { VariableUse } from './analyse.ts';
import type { Site } from './code.ts';
import { importedExport } from './imported-exports.ts';
import { importHeldBy, namesFile } from './imports.ts';
import { type Internals, type Scope, UNINITIALISED } from './inspector.ts';
import { moduleVariableAt } from './module-scope.ts';
import { isUsers } from './origin.ts';
import { thisOf } from './receiver.ts';
import { isStandardGlobal, type Reference } from './references.ts';
import { scopeNumbers } from './scope-identity.ts';
import { isDeclaredLater, variableAt } from './surroundings.ts';
import type { Use } from './uses.ts';

type Warn = (predicate: string) => void;

/** Stands where a value should be, and refuses the capture when its turn comes, so that the path leads to it. */
export class Unsendable {
  readonly what: string;
  readonly advice: string;

  constructor(what: string, advice: string) {
    this.what = what;
    this.advice = advice;
  }
}

/** Stands where a value should be that an executor finds for itself. */
export class Pointer {
  readonly reference: Reference;

  constructor(reference: Reference) {
    this.reference = reference;
  }
}

/** One function's view of a variable that it captured. */
export class Variable {
  readonly fn: object;
  readonly site: Site;
  readonly name: string;
  readonly use: VariableUse;
  readonly value: unknown;
  /** Absent for what is not a variable of the program, such as `this`. */
  readonly scope: Scope | undefined;
  /** How many scopes lie outside its own. */
  readonly depth: number | undefined;

  constructor(fn: object, site: Site, name: string, value: unknown, scope?: Scope, depth?: number) {
    this.fn = fn;
    this.site = site;
    this.name = name;
    this.use = site.analysis.free.get(name)!;
    this.value = value;
    this.scope = scope;
    this.depth = depth;
  }
}

export function recipe(name: RecipeName, ...inputs: unknown[]): object {
  const token = {};
  madeFrom.set(token, [name, ...inputs]);
  return token;
}

const LATE = new Unsendable(
  'not initialised yet',
  'Values are captured when the function is passed, so declare it before that call.',
);

export const LATE_EXPORT = new Unsendable(
  'not initialised yet',
  'Let its module finish loading before the function is passed.',
);

const UNKNOWN_THIS = new Unsendable(
  'out of reach from this arrow function',
  'Copy what it needs into a variable first, as in `const { factor } = this`.',
);

/** What Vitest turns `import.meta` into. */
const VITEST_META = /^__vi(?:te_ssr)?_import_meta__$/;

const isRequire = (value: unknown): boolean =>
  typeof value === 'function' && typeof Reflect.get(value, 'resolve') === 'function' && 'cache' in value;

/**
 * The variables that must travel with a function. Standard globals, and names that exist nowhere, are left out. `warn`
 * takes words that follow the name of what is being sent.
 */
export function variablesOf(fn: object, site: Site, internals: () => Internals, warn: Warn): Variable[] {
  const file = site.script.file ?? workingFile();
  return [...site.analysis.free].flatMap(([name, use]): Variable[] => {
    const plain = (value: unknown): Variable[] => [new Variable(fn, site, name, value)];
    if (name === Name.import) return plain(recipe('import', file));
    if (name === '__vite_ssr_dynamic_import__') return plain(recipe('viteImport', file));
    const resolvesUnderVitest = VITEST_META.test(name) && use.members.has('resolve');
    if (name === Name.meta || resolvesUnderVitest) return plain(recipe('meta', file));

    const { scopes } = internals();
    const global = scopes.at(-1)?.object ?? globalThis;
    const index = scopes.findIndex(({ object }) => (object === global ? name in object : Object.hasOwn(object, name)));
    if (index < 0) {
      if (name !== Name.this && name !== Name.privates) return [];
      const receiver = thisOf(fn);
      if (receiver?.warning) warn(receiver.warning);
      return plain(receiver ? receiver.value : UNKNOWN_THIS);
    }
    const scope = scopes[index]!;
    if (scope.object === global && isUntouched(name, global)) {
      const own = name === 'globalThis' || name === 'global' ? programGlobals(global, use, site.source) : [];
      return own.length > 0 ? plain(recipe('globals', Object.fromEntries(own))) : [];
    }
    const isExecutorsOwn = !use.assigned && importedModuleAt(site.script.file);
    const own = isExecutorsOwn && moduleVariableAt(site.script, site.location, name);
    if (own) return plain(new Pointer(own));
    let value = read(scope, name);
    const imported = importedValue(site, name, value);
    if (imported) return plain(imported);
    if (isRequire(value) && !madeFrom.has(value as object)) return plain(recipe('require', file));
    if (value === undefined && isDeclaredLater(site.script, site.location, name)) value = LATE;
    return [new Variable(fn, site, name, value, scope, scopes.length - 1 - index)];
  });
}

/**
 * What stands for an import of a module in `importOnExecutors`. An exported object is known by its identity, but a number
 * or a string only by the import that names it, and so is the wrapper that a compiler puts around a module.
 */
function importedValue({ script, location, analysis }: Site, name: string, value: unknown): object | undefined {
  const modules = importedModules();
  const isKnown = (held: unknown): boolean => Object(held) === held && !!importedExport(held as object);
  const variable = modules.length > 0 && !isKnown(value) ? variableAt(script, location, name) : undefined;
  if (!variable || variable.references.some((mention) => mention.isWrite() && !mention.init)) return undefined;
  const found = importHeldBy(variable, () => undefined);
  const listed = found && modules.find(({ file }) => namesFile(found.specifier, script, file));
  if (!listed) return undefined;
  const pointer = (path: readonly string[]): Pointer =>
    new Pointer({ module: { id: listed.id, esm: listed.esm }, path });
  if (found.path.length > 0) return pointer(found.path);
  const { whole, members } = analysis.free.get(name)!;
  const definition = variable.defs[0]!.node as { type: string };
  if (whole || definition.type === 'ImportDefaultSpecifier') {
    return pointer(definition.type === 'ImportDefaultSpecifier' && listed.esm ? ['default'] : []);
  }
  const memberOf = (key: string): unknown => Reflect.get(value as object, key);
  return Object.fromEntries(
    [...members.keys()].map((key) => [key, isKnown(memberOf(key)) ? memberOf(key) : pointer([key])]),
  );
}

function read({ object }: Scope, name: string): unknown {
  try {
    const value = object[name];
    return value === UNINITIALISED ? LATE : value;
  } catch {
    return LATE;
  }
}

/** Whether a global is a standard one, and the program has not put a function of its own there, as a fake `fetch`. */
function isUntouched(name: string, global: object): boolean {
  if (!isStandardGlobal(name, global)) return false;
  // Node loads other globals when they are first read.
  const value: unknown =
    name === 'fetch' ? Reflect.get(global, name) : Object.getOwnPropertyDescriptor(global, name)?.value;
  return typeof value !== 'function' || !isUsers(value);
}

/** A global that the function itself assigns is meant to be the executor's own. */
function programGlobals(global: object, { members, whole }: Use, source: string): [string, unknown][] {
  // In `const { config } = globalThis`, only the text tells which are meant.
  const words = new Set(whole ? source.match(/[\w$]+/g) : []);
  return [...new Set([...members.keys(), ...Object.keys(global).filter((key) => words.has(key))])]
    .filter((key) => !members.get(key)?.assigned && Object.hasOwn(global, key) && !isUntouched(key, global))
    .map((key) => [key, Reflect.get(global, key)]);
}

/** Whether two views may be of one variable. Two calls of one function make scopes that look just alike. */
export function looksSame(a: Variable, b: Variable): boolean {
  if (!a.scope || !b.scope || a.name !== b.name || a.depth !== b.depth || !Object.is(a.value, b.value)) return false;
  const global = a.depth === 0 || a.scope.description === 'Script';
  if (a.scope.description !== b.scope.description) return false;
  if (global) return true;
  const [mine, theirs] = [a.scope.object, b.scope.object];
  return a.site.script === b.site.script && Object.keys(mine).every((name) => Object.is(mine[name], theirs[name]));
}

/** Splits views that look the same into those that are the same. Gives nothing if that cannot be told. */
export function splitByIdentity(views: readonly Variable[], warn: Warn): Variable[][] | undefined {
  const [{ depth, scope, name }] = views as [Variable];
  if (depth === 0 || /^(?:Module|Script)$/.test(scope!.description) || holdsOwnFunction(views)) return [[...views]];
  const functions = views.map(({ fn }) => fn);
  const numbers = scopeNumbers(functions, name, warn);
  return numbers && [...new Set(numbers)].map((number) => views.filter((_, i) => numbers[i] === number));
}

/** Scopes that all hold, under one name, a function that was made in one of them, are that one. */
function holdsOwnFunction(views: readonly Variable[]): boolean {
  const valueIn = ({ scope }: Variable, name: string): unknown =>
    Object.getOwnPropertyDescriptor(scope!.object, name)?.value;
  return Object.keys(views[0]!.scope!.object).some((name) =>
    views.some(({ fn }) => views.every((view) => valueIn(view, name) === fn)),
  );
}

const PATCHABLE = [Object, Array, String, Number, Boolean, BigInt, Function, Map, Set, Date, RegExp, Promise];

/** The name of a built-in's member that the function mentions and that the program has added or replaced. */
export function patchedBuiltin({ analysis }: Site): string | undefined {
  const holders = [
    ...PATCHABLE.map((type): [string, object] => [`${type.name}.prototype`, type.prototype]),
    ...[...PATCHABLE.map(({ name }) => name), 'Math', 'JSON', 'Reflect']
      .filter((name) => analysis.free.has(name))
      .map((name): [string, object] => [name, Reflect.get(globalThis, name)]),
  ];
  for (const key of analysis.properties) {
    for (const [label, holder] of holders) {
      const descriptor = Object.getOwnPropertyDescriptor(holder, key);
      if (!descriptor) continue;
      const member: unknown = descriptor.get ?? descriptor.value;
      if (typeof member === 'function' ? !isNativeCode(member) && isUsers(member) : descriptor.enumerable) {
        return `${label}.${key}`;
      }
    }
  }
  return undefined;
}

export type Slot = readonly [holder: object, key: string | symbol, part: 'value' | 'get' | 'set'];

/** Looks for the object that defines a method, among likely objects, their prototypes, and the function's scopes. */
export function homeOf(fn: object, likely: unknown[], { scopes }: Internals): Slot | undefined {
  const inScope = scopes.slice(0, -1).flatMap(({ object }) => Object.values(Object.getOwnPropertyDescriptors(object)));
  const classes = inScope.map(({ value }) => value as unknown).filter((value) => typeof value === 'function');
  const candidates = [...likely, ...classes, ...classes.map((type) => type.prototype as unknown)];
  for (const candidate of candidates.filter((value): value is object => Object(value) === value)) {
    for (const holder of chainOf(candidate).reverse()) {
      for (const key of Reflect.ownKeys(holder)) {
        const descriptor = Object.getOwnPropertyDescriptor(holder, key)!;
        const part = (['value', 'get', 'set'] as const).find((name) => descriptor[name] === fn);
        if (part) return [holder, key, part];
      }
    }
  }
  return undefined;
}
