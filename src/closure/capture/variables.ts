import { Name } from '../compile.ts';
import { workingFile } from '../modules.ts';
import { chainOf, isNativeCode } from '../natives.ts';
import { madeFrom, type RecipeName } from '../recipes.ts';
import type { Use } from './analyse.ts';
import type { Site } from './code.ts';
import { scopeNumbers } from './heap.ts';
import { type Internals, internalsOf, type Scope, UNINITIALISED } from './inspector.ts';
import { isUsers } from './origin.ts';
import { thisOf } from './receiver.ts';
import { isStandardGlobal } from './references.ts';
import { isDeclaredLater } from './surroundings.ts';

/** Stands where a value should be, and refuses the capture when its turn comes, so that the path leads to it. */
export class Obstacle {
  readonly what: string;
  readonly advice: string;

  constructor(what: string, advice: string) {
    this.what = what;
    this.advice = advice;
  }
}

/** One function's view of a variable that it captured. */
export interface Variable {
  readonly fn: object;
  readonly site: Site;
  readonly name: string;
  readonly use: Use;
  readonly value: unknown;
  /** Absent for what is not a variable of the program, such as `this`. */
  readonly scope?: Scope;
  /** How many scopes lie outside its own. */
  readonly depth?: number;
}

function recipe(name: RecipeName, ...inputs: unknown[]): object {
  const token = {};
  madeFrom.set(token, [name, ...inputs]);
  return token;
}

const LATE = new Obstacle(
  'not initialised yet',
  'Values are captured when the function is passed, so declare it before that call.',
);

const UNKNOWN_THIS = new Obstacle(
  'out of reach from this arrow function',
  'Copy what it needs into a variable first, as in `const { factor } = this`.',
);

const isRequire = (value: unknown): boolean =>
  typeof value === 'function' && typeof Reflect.get(value, 'resolve') === 'function' && 'cache' in value;

export interface Context {
  /** The object in which the function was found. */
  readonly holder: object | undefined;
  /** Whether to take from `this` only the members that are read. */
  readonly narrowThis: boolean;
}

/** The variables that must travel with a function. Standard globals, and names that exist nowhere, are left out. */
export function variablesOf(fn: object, site: Site, internals: () => Internals, context: Context): Variable[] {
  const file = site.script.file ?? workingFile();
  return [...site.analysis.free].flatMap(([name, use]): Variable[] => {
    const plain = (value: unknown): Variable[] => [{ fn, site, name, use, value }];
    if (name === Name.import) return plain(recipe('import', file));
    if (name === '__vite_ssr_dynamic_import__') return plain(recipe('viteImport', file));
    if (name === Name.meta) return plain(recipe('meta', file));

    const { scopes } = internals();
    const global = scopes.at(-1)?.object ?? globalThis;
    const index = scopes.findIndex(({ object }) => (object === global ? name in object : Object.hasOwn(object, name)));
    if (index < 0) {
      return name === Name.this || name === Name.privates ? plain(receiver(fn, site, name, use, context)) : [];
    }
    const scope = scopes[index]!;
    if (scope.object === global && isUntouched(name, global)) {
      const own = name === 'globalThis' || name === 'global' ? programGlobals(global, use, site.source) : [];
      return own.length > 0 ? plain(recipe('globals', Object.fromEntries(own))) : [];
    }
    let value = read(scope, name);
    if (isRequire(value) && !madeFrom.has(value as object)) return plain(recipe('require', file));
    if (value === undefined && isDeclaredLater(site.script, site.location, name)) value = LATE;
    return [{ fn, site, name, use, value, scope, depth: scopes.length - 1 - index }];
  });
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

function receiver(fn: object, site: Site, name: string, use: Use, { holder, narrowThis }: Context): unknown {
  const found = thisOf(fn, site, holder);
  if (!found) return UNKNOWN_THIS;
  const self = found.value as object;
  const onlyReads = !use.whole && [...use.members.values()].every(({ called, assigned }) => !called && !assigned);
  if (narrowThis && onlyReads && Object(self) === self) {
    const fields = name === Name.privates ? new Map(internalsOf(self).privateFields) : undefined;
    const keys = [...use.members.keys()];
    if (!fields) return Object.fromEntries(keys.map((key) => [key, Reflect.get(self, key)]));
    if (keys.every((key) => fields.has(`#${key}`))) {
      return Object.fromEntries(keys.map((key) => [key, fields.get(`#${key}`)]));
    }
  }
  return name === Name.privates ? recipe('privates', self) : self;
}

/** Whether two views may be of one variable. Two calls of one function make scopes that look just alike. */
export function looksSame(a: Variable, b: Variable): boolean {
  if (!a.scope || !b.scope || a.name !== b.name || a.depth !== b.depth || !Object.is(a.value, b.value)) return false;
  const global = a.depth === 0 || a.scope.description === 'Script';
  return a.scope.description === b.scope.description && (global || a.site.script === b.site.script);
}

/** Splits views that look the same into those that are the same. Gives nothing if that cannot be told. */
export function splitByIdentity(views: readonly Variable[]): Variable[][] | undefined {
  const [{ depth, scope, name }] = views as [Variable];
  if (depth === 0 || /^(?:Module|Script)$/.test(scope!.description) || holdsOwnFunction(views)) return [[...views]];
  const numbers = scopeNumbers(
    views.map(({ fn }) => fn),
    name,
  );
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
