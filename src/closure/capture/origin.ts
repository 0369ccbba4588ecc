import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { registerOriginal, typeIdOf } from '../identity.ts';
import { intrinsicPath } from '../intrinsics.ts';
import { chainOf, constructorOf, isNativeCode, kindOfPrototype, nounFor, sourceOf } from '../natives.ts';
import { analyse } from './analyse.ts';
import { internalsOf, type Location } from './inspector.ts';
import {
  anyPackageExport,
  builtinFunction,
  builtinObject,
  firstFunctionIn,
  knownReference,
  packageExport,
  type Reference,
} from './references.ts';
import { isNodeScript, isRebuilt, type Script, scriptAt } from './scripts.ts';

// Who wrote a function or a class: the language, Node, a package or the user.

const locations = new WeakMap<object, Location | undefined>();

export function locationOf(fn: object, read = internalsOf): Location | undefined {
  if (!locations.has(fn)) locations.set(fn, isNativeCode(fn) ? undefined : read(fn).location);
  return locations.get(fn);
}

function scriptOf(fn: object): Script | undefined {
  const location = locationOf(fn);
  return location && scriptAt(location);
}

export function isUsers(fn: object): boolean {
  const script = scriptOf(fn);
  return script !== undefined && !isNodeScript(script) && !script.packageFolder;
}

export function referenceToFunction(fn: object): Reference | undefined {
  const script = scriptOf(fn);
  if (!script) return builtinFunction(fn) ?? anyPackageExport(fn);
  if (isNodeScript(script)) return builtinFunction(fn);
  return script.packageFolder ? packageExport(fn, script) : undefined;
}

/** An object has no script, so its functions or its class tell where to look for it. */
export function referenceToObject(value: object, member: object | undefined): Reference | undefined {
  const known = knownReference(value);
  if (known || !member) return known;
  const script = scriptOf(member);
  if (!script || isNodeScript(script)) return builtinObject(value);
  return script.packageFolder ? packageExport(value, script) : undefined;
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
  readonly weak: readonly (WeakMap<object, unknown> | WeakSet<object>)[];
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
  const isForeign = (type: object): boolean => !!(intrinsicPath(type) ?? referenceToFunction(type));
  const withPrivates = classes.filter(
    (type) => sourceOf(type).includes('#') && analyse(sourceOf(type)).classPlan?.hasPrivateMembers,
  );
  found = {
    internal,
    ownPrivates: withPrivates.some((type) => !isForeign(type)),
    foreignPrivates: withPrivates.some(isForeign),
    foreign: classes.some(isForeign),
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
    .filter(([name, { value }]) => words.has(name) && (types.isWeakMap(value) || types.isWeakSet(value)))
    .map(([, { value }]) => value as WeakSet<object>);
}

/** Why a copy of an instance would lack state, as a noun phrase. The user's own private fields may be let through. */
export function hiddenState(instance: object, prototype: object, allowOwnPrivates = false): string | undefined {
  const { internal, ownPrivates, foreignPrivates, foreign, weak } = secretsOf(prototype);
  if (internal) return `${nounFor(instance)}, whose state is inside the runtime`;
  if (foreignPrivates || (ownPrivates && !allowOwnPrivates)) return `${nounFor(instance)}, which has #private members`;
  if (weak.some((collection) => collection.has(instance))) return `${nounFor(instance)}, whose state is in a WeakMap`;
  if (foreign && !types.isNativeError(instance) && Object.getOwnPropertySymbols(instance).some(isUnique)) {
    return `${nounFor(instance)}, whose state is under symbols that are private to its package`;
  }
  return undefined;
}

const isUnique = (symbol: symbol): boolean =>
  Symbol.keyFor(symbol) === undefined && !symbol.description?.startsWith('Symbol.');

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
