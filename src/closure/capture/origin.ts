import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { registerOriginal, typeIdOf } from '../identity.ts';
import { importedModuleAt } from '../imported-modules.ts';
import { packageNameOf } from '../modules.ts';
import { chainOf, constructorOf, isNativeCode, kindOfPrototype, sourceOf } from '../../serializer/natives.ts';
import { analyse } from './analyse.ts';
import type { Site } from './code.ts';
import { importedExport } from './imported-exports.ts';
import { importHeldBy, packageIn } from './imports.ts';
import { internalsOf, type Location } from './inspector.ts';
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
} from './references.ts';
import { isNodeScript, isRebuilt, type Script, scriptAt, scriptsOfFiles } from './scripts.ts';
import { variableAt } from './surroundings.ts';

// Who wrote a function or a class: the language, Node, a package or the user.

const locations = new WeakMap<object, Location | undefined>();

/** Whether `locationOf` has found the function's text before. */
export const isLocated = (fn: object): boolean => locations.get(fn) !== undefined;

export function locationOf(fn: object): Location | undefined {
  if (!locations.has(fn)) locations.set(fn, isNativeCode(fn) ? undefined : internalsOf(fn).location);
  return locations.get(fn);
}

export function scriptOf(fn: object): Script | undefined {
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
export function referenceTo(value: WeakKey, holder?: () => Holder | undefined): Reference | undefined {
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
export function mayBeMarker(value: WeakKey): boolean {
  if (typeof value === 'symbol') return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (Array.isArray(value) || prototype !== Object.prototype) return false;
  for (const _ in value) return Object.isFrozen(value);
  return !isFilled(value);
}

/** What this file needs of a `Variable`. */
type Holder = { readonly site: Site; readonly name: string; readonly scope: object | undefined };

const searched = new WeakSet<Holder>();

/** A marker has nothing in it that tells which package it is from, but the import that brought it does. */
function referenceByImport(value: WeakKey, holder: () => Holder | undefined): Reference | undefined {
  const variable = holder();
  if (!variable?.scope || searched.has(variable)) return undefined;
  searched.add(variable);
  const { script, location } = variable.site;
  const declared = variableAt(script, location, variable.name);
  const found =
    declared && importHeldBy(declared, (node) => variableAt(script, location, Reflect.get(node, 'name') as string));
  const name = found && packageIn(found.specifier);
  const first =
    name && scriptsOfFiles().find(({ file, packageFolder }) => packageFolder && packageNameOf(file!) === name);
  return first ? packageExport(value, first) : undefined;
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
