import { types } from 'node:util';
import { intrinsicPath } from '../../serializer/intrinsics.ts';
import {
  chainOf,
  constructorOf,
  isWeakCollection,
  kindOfPrototype,
  nounFor,
  sourceOf,
} from '../../serializer/natives.ts';
import { analyse } from './analyse.ts';
import { internalsOf, type Scope } from './inspector.ts';
import { keptByModule } from './module-scope.ts';
import {
  behaviourOf,
  enterPackageOf,
  isImported,
  isInternal,
  mayBeMarker,
  referenceTo,
  referenceToFunction,
  scriptOf,
} from './origin.ts';
import { knownReference, weakCollectionsAround } from './references.ts';
import { isRebuilt, type Script } from './scripts.ts';

// What an instance has besides its properties, and which of the things in it belong to its package.

/** The state that an instance's classes keep outside its properties. */
export interface HiddenState {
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

const hiddenStates = new WeakMap<object, HiddenState>();

export function hiddenStateOfClass(prototype: object): HiddenState {
  let found = hiddenStates.get(prototype);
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
  hiddenStates.set(prototype, found);
  return found;
}

/** Compilers, and older code, keep private state in weak collections beside the class. */
function weakCollectionsOf(type: object): HiddenState['weak'] {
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
  const { internal, ownPrivates, foreignPrivates, foreign, weak } = hiddenStateOfClass(prototype);
  if (internal) return `${nounFor(instance)}, whose state is inside the runtime`;
  if (foreignPrivates || (ownPrivates && !isCaptured)) return `${nounFor(instance)}, which has #private members`;
  const isLeftBehind = (collection: WeakSet<object>): boolean => collection.has(instance) && !referenceTo(collection);
  if (weak.some(isLeftBehind)) return `${nounFor(instance)}, whose state is in a WeakMap`;
  if (foreign && !types.isNativeError(instance) && Object.getOwnPropertySymbols(instance).some(isUnique)) {
    return `${nounFor(instance)}, whose state is under symbols that are private to its package`;
  }
  return undefined;
}

export const isForeign = (prototype: object): boolean => hiddenStateOfClass(prototype).sources.length > 0;

export function weakEntriesOf(instance: object, prototype: object): [object, object, unknown][] {
  const entries: [object, object, unknown][] = [];
  for (const script of hiddenStateOfClass(prototype).sources) {
    for (const collection of weakCollectionsAround(script) as Iterable<WeakMap<object, unknown> | WeakSet<object>>) {
      if (!collection.has(instance) || !referenceTo(collection) || entries.some(([it]) => it === collection)) continue;
      entries.push([collection, instance, 'get' in collection ? collection.get(instance) : undefined]);
    }
  }
  return entries;
}

const isUnique = (symbol: symbol): boolean =>
  Symbol.keyFor(symbol) === undefined && !symbol.description?.startsWith('Symbol.') && !referenceTo(symbol);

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
