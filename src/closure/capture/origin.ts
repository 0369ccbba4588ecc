import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { registerOriginal, typeIdOf } from '../identity.ts';
import { importedModuleAt } from '../imported-modules.ts';
import { intrinsicPath } from '../intrinsics.ts';
import { packageNameOf } from '../modules.ts';
import {
  chainOf,
  constructorOf,
  isNativeCode,
  isWeakCollection,
  kindOfPrototype,
  nounFor,
  sourceOf,
} from '../natives.ts';
import { analyse } from './analyse.ts';
import { importedExport } from './imported-exports.ts';
import { importHeldBy, packageIn } from './imports.ts';
import { internalsOf, type Location, type Scope } from './inspector.ts';
import { enterModule, keptByModule } from './module-scope.ts';
import { isFilled } from './module-state.ts';
import {
  anyPackageExport,
  builtinFunction,
  builtinObject,
  firstFunctionIn,
  knownReference,
  packageExport,
  type Reference,
  weakCollectionsAround,
} from './references.ts';
import { isNodeScript, isRebuilt, type Script, scriptAt, scriptsOfFiles } from './scripts.ts';
import { variableAt } from './surroundings.ts';
import type { Variable } from './variables.ts';

// Who wrote a function or a class: the language, Node, a package or the user.

const locations = new WeakMap<object, Location | undefined>();

export function locationOf(fn: object): Location | undefined {
  if (!locations.has(fn)) locations.set(fn, isNativeCode(fn) ? undefined : internalsOf(fn).location);
  return locations.get(fn);
}

function scriptOf(fn: object): Script | undefined {
  const location = locationOf(fn);
  return location && scriptAt(location);
}

export function isUsers(fn: object): boolean {
  const script = scriptOf(fn);
  return script !== undefined && !isNodeScript(script) && !isImported(script);
}

/** Whether each executor has its own copy of the script's module. */
export const isImported = (script: Script): boolean => !!(script.packageFolder ?? importedModuleAt(script.file));

/** Makes known all that a package exports, and what this module of it keeps to itself. */
export function enterPackageOf(script: Script): void {
  if (script.packageFolder) packageExport(script, script);
  enterModule(script);
}

function referenceFrom(script: Script, value: WeakKey): Reference | undefined {
  const exported = script.packageFolder ? packageExport(value, script) : undefined;
  if (exported || !isImported(script)) return exported;
  enterModule(script);
  return keptByModule(value);
}

export function referenceToFunction(fn: object): Reference | undefined {
  const script = scriptOf(fn);
  if (!script) return builtinFunction(fn) ?? anyPackageExport(fn) ?? importedExport(fn) ?? keptByModule(fn);
  if (isNodeScript(script)) return builtinFunction(fn) ?? importedExport(fn) ?? keptByModule(fn);
  return script.packageFolder
    ? (referenceFrom(script, fn) ?? importedExport(fn))
    : (importedExport(fn) ?? referenceFrom(script, fn));
}

const ENVIRONMENT: Reference = { module: undefined, path: ['process', 'env'] };

/** Where an executor finds its own counterpart of a value. `holder` gives the program's variable that led to it. */
export function referenceTo(value: WeakKey, holder?: () => Variable | undefined): Reference | undefined {
  if (value === process.env) return ENVIRONMENT;
  if (typeof value === 'function' && !types.isProxy(value)) return referenceToFunction(value);
  const known = knownReference(value) ?? importedExport(value) ?? keptByModule(value);
  if (known || types.isProxy(value)) return known;
  // An object has no script, so its functions or its class tell where to look for it.
  const member = typeof value === 'symbol' ? undefined : authorOf(value);
  if (member) {
    const script = scriptOf(member);
    return !script || isNodeScript(script) ? builtinObject(value as object) : referenceFrom(script, value);
  }
  return holder && mayBeMarker(value) ? referenceByImport(value, holder) : undefined;
}

function authorOf(value: object): object | undefined {
  const prototype = Object.getPrototypeOf(value) as object | null;
  const kind = prototype ? kindOfPrototype(prototype) : 'Object';
  return (
    constructorOf(value) ?? (kind === 'Object' ? firstFunctionIn(value) : kind ? undefined : behaviourOf(prototype!))
  );
}

/** Whether all that matters of a value may be its identity. */
function mayBeMarker(value: WeakKey): boolean {
  if (typeof value === 'symbol') return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (Array.isArray(value) || prototype !== Object.prototype) return false;
  for (const _ in value) return Object.isFrozen(value);
  return !isFilled(value);
}

const searched = new WeakSet<Variable>();

/** A marker has nothing in it that tells which package it is from, but the import that brought it does. */
function referenceByImport(value: WeakKey, holder: () => Variable | undefined): Reference | undefined {
  const variable = holder();
  if (!variable?.scope || searched.has(variable)) return undefined;
  searched.add(variable);
  const { script, location } = variable.site;
  const declared = variableAt(script, location, variable.name);
  const found =
    declared && importHeldBy(declared, (node) => variableAt(script, location, Reflect.get(node, 'name') as string));
  const name = found && packageIn(found.specifier);
  const first =
    name && scriptsOfFiles().find(({ packageFolder }) => packageFolder && packageNameOf(packageFolder) === name);
  return first ? packageExport(value, first) : undefined;
}

const ownByPackages = new WeakMap<WeakKey, boolean>();

/**
 * Whether a function, a symbol or a marker in a record is a part of a package rather than of the record: one that the package
 * exports or keeps, the record's own class, or a function that closes over nothing but the package's module.
 */
export function isPackagesOwn(value: WeakKey, holder: object | undefined): boolean {
  if (typeof value === 'symbol') return !!referenceTo(value);
  if (typeof value === 'object') return !!(knownReference(value) ?? keptByModule(value)) && mayBeMarker(value);
  const script = types.isProxy(value) ? undefined : scriptOf(value);
  if (!script || !isImported(script)) return false;
  if (holder && Reflect.get(value, 'prototype') === Object.getPrototypeOf(holder)) return true;
  if (!ownByPackages.has(value)) ownByPackages.set(value, !!referenceTo(value) || seesOnlyItsModule(value, script));
  return ownByPackages.get(value)!;
}

/** A function that was rebuilt has copies of its variables, so it counts if each of those is a package's own. */
function seesOnlyItsModule(fn: object, script: Script): boolean {
  const { scopes } = internalsOf(fn);
  const isCall = ({ description }: Scope): boolean => description.startsWith('Closure (');
  return [...analyse(sourceOf(fn)).free.keys()].every((name) => {
    const scope = scopes.slice(0, -1).find(({ object }) => Object.hasOwn(object, name));
    const held = scope?.object[name];
    if (!scope || (!isRebuilt(script) && !isCall(scope) && scopes.indexOf(scope) >= scopes.length - 3)) return true;
    return Object(held) === held && !!referenceTo(held as object);
  });
}

/** A function that tells who wrote a prototype. */
export function behaviourOf(prototype: object): object | undefined {
  const getters = (): PropertyDescriptor[] => Object.values(Object.getOwnPropertyDescriptors(prototype));
  return constructorOf(prototype) ?? firstFunctionIn(prototype) ?? getters().find(({ get }) => get)?.get;
}

export function isInternal(prototype: object): boolean {
  const member = behaviourOf(prototype);
  if (!member) return Object.hasOwn(prototype, Symbol.toStringTag) && !isUsersChain(prototype);
  const script = scriptOf(member);
  return script ? isNodeScript(script) : !String(Reflect.get(member, 'name')).startsWith('bound ');
}

const isUsersChain = (prototype: object): boolean =>
  chainOf(prototype).some((link) => behaviourOf(link) && isUsers(behaviourOf(link)!));

/** What the classes of an instance keep out of sight. */
export interface Secrets {
  readonly internal: boolean;
  /** Whether a class that travels by value, or one that travels by reference, has private members. */
  readonly ownPrivates: boolean;
  readonly foreignPrivates: boolean;
  /** Whether a class travels by reference, so that the symbols it made cannot be matched. */
  readonly foreign: boolean;
  /** The scripts of its classes, where those are a package's. */
  readonly sources: readonly Script[];
  readonly weak: readonly WeakSet<object>[];
}

const secrets = new WeakMap<object, Secrets>();

export function secretsOf(prototype: object): Secrets {
  let found = secrets.get(prototype);
  if (found) return found;
  const links = chainOf(prototype);
  const end = links.findIndex(kindOfPrototype);
  const custom = end < 0 ? links : links.slice(0, end);
  const internal = custom.some((link) => !intrinsicPath(link) && isInternal(link));
  const classes = internal ? [] : custom.flatMap((link) => constructorOf(link) ?? []);
  const authors = internal ? [] : custom.flatMap((link) => (intrinsicPath(link) ? [] : (behaviourOf(link) ?? [])));
  const sources = authors.flatMap((author) => scriptOf(author) ?? []).filter(isImported);
  sources.forEach(enterPackageOf);
  const isReferenced = (type: object): boolean => !!(intrinsicPath(type) ?? referenceToFunction(type));
  const withPrivates = classes.filter(
    (type) => sourceOf(type).includes('#') && analyse(sourceOf(type)).classPlan?.hasPrivateMembers,
  );
  found = {
    internal,
    ownPrivates: withPrivates.some((type) => !isReferenced(type)),
    foreignPrivates: withPrivates.some(isReferenced),
    foreign: classes.some(isReferenced),
    sources,
    weak: classes.flatMap(weakCollectionsOf),
  };
  secrets.set(prototype, found);
  return found;
}

/** Compilers, and older code, keep private state in weak collections beside the class. */
function weakCollectionsOf(type: object): Secrets['weak'] {
  const words = new Set(sourceOf(type).match(/[\w$]+/g));
  return internalsOf(type)
    .scopes.slice(0, -1)
    .flatMap(({ object }) => Object.entries(Object.getOwnPropertyDescriptors(object)))
    .filter(([name, { value }]) => words.has(name) && isWeakCollection(value))
    .map(([, { value }]) => value as WeakSet<object>);
}

/**
 * Why a copy of an instance would lack state, as a noun phrase. Unlike a record, one that a function captured may have
 * the private fields of the program's own classes.
 */
export function hiddenState(instance: object, prototype: object, isCaptured = false): string | undefined {
  const { internal, ownPrivates, foreignPrivates, foreign, weak } = secretsOf(prototype);
  if (internal) return `${nounFor(instance)}, whose state is inside the runtime`;
  if (foreignPrivates || (ownPrivates && !isCaptured)) return `${nounFor(instance)}, which has #private members`;
  const isLeftBehind = (collection: WeakSet<object>): boolean => collection.has(instance) && !referenceTo(collection);
  if (weak.some(isLeftBehind)) return `${nounFor(instance)}, whose state is in a WeakMap`;
  if (foreign && !types.isNativeError(instance) && Object.getOwnPropertySymbols(instance).some(isUnique)) {
    return `${nounFor(instance)}, whose state is under symbols that are private to its package`;
  }
  return undefined;
}

export const isForeign = (prototype: object): boolean => secretsOf(prototype).sources.length > 0;

export function weakEntriesOf(instance: object, prototype: object): [object, object, unknown][] {
  const entries: [object, object, unknown][] = [];
  for (const script of secretsOf(prototype).sources) {
    for (const collection of weakCollectionsAround(script) as Iterable<WeakMap<object, unknown> | WeakSet<object>>) {
      if (!collection.has(instance) || !referenceTo(collection) || entries.some(([it]) => it === collection)) continue;
      entries.push([collection, instance, 'get' in collection ? collection.get(instance) : undefined]);
    }
  }
  return entries;
}

const isUnique = (symbol: symbol): boolean =>
  Symbol.keyFor(symbol) === undefined && !symbol.description?.startsWith('Symbol.') && !referenceTo(symbol);

/**
 * The id that every copy of a class carries. It rests on the class's text and constants, not on its file, so that a
 * later run of the program knows its class in stored records.
 */
export function idForType(prototype: object, type = behaviourOf(prototype)): string {
  const known = typeIdOf(prototype);
  if (known) return known;
  const hash = createHash('sha256');
  const script = type && scriptOf(type);
  if (script) {
    hash.update(sourceOf(type));
    const { scopes } = internalsOf(type);
    for (const [name, { assigned }] of analyse(sourceOf(type)).free) {
      const scope = scopes.slice(0, -1).find(({ object }) => Object.hasOwn(object, name));
      const value: unknown = scope && Object.getOwnPropertyDescriptor(scope.object, name)!.value;
      if (!assigned && Object(value) !== value) hash.update(`\0${String(value)}`);
    }
  }
  const fingerprint = hash.digest('base64url').slice(0, 16);
  // A class that a task declares is made anew in every attempt, and all of those are one type.
  if (!script || isRebuilt(script)) return `${fingerprint}.task`;
  return registerOriginal(prototype, fingerprint);
}

/** Whether a class cannot change behind the back of whoever describes it twice. */
export function isSettled(prototype: object): boolean {
  const member = behaviourOf(prototype);
  return member !== undefined && (!isUsers(member) || isRebuilt(scriptOf(member)!));
}
