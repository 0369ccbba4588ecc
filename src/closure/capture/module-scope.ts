import { types } from 'node:util';
import type { Variable } from 'eslint-scope';
import { constructorOf, isNativeCode, isWeakCollection, sourceOf } from '../../serializer/natives.ts';
import { analyse } from './analyse.ts';
import { internalsOf, type Location, type Scope, UNINITIALISED } from './inspector.ts';
import {
  isChangedInPlace,
  isComparedByIdentity,
  isConfigured,
  isFilled,
  isReassigned,
  variablesBehind,
} from './module-state.ts';
import {
  filledLate,
  dataMembersOf,
  exportedData,
  isModuleLike,
  knownReference,
  moduleAt,
  noteWeakCollection,
} from './references.ts';
import type { Reference } from './references.ts';
import { type Script, scriptAt, textOf } from './scripts.ts';
import { nodesAround, variableAt } from './surroundings.ts';
import { runsLater } from './syntax.ts';

// A value that a package made leads, through its closures, into the module-level variables of the package. An executor
// has those already, in its own copy of the module. It finds one that is not exported in the scopes of a function that is.

/** The variables that an exported function sees. */
interface ModuleScope {
  readonly script: Script;
  readonly location: Location;
  readonly values: ReadonlyMap<string, unknown>;
  /** Where an executor finds that function. */
  readonly anchor: Reference;
  configuredNames?: ReadonlySet<string>;
}

/** A value that a module keeps to itself: in a variable, or as a member of what is in one. */
interface ModulePrivate {
  readonly reference: Reference;
  readonly scope: ModuleScope;
  readonly name: string;
  readonly holder?: object;
}

const kept = new WeakMap<WeakKey, ModulePrivate>();
const entered = new WeakMap<Script, ModuleScope | undefined>();

/** How deep among a module's exports, and at how many of its functions, to look for one that the module defines. */
const MAX_DEPTH = 3;
const MAX_TRIALS = 20;

/** Where an executor finds its own counterpart of the value, if that will do as well as a copy. */
export function keptByModule(value: WeakKey): Reference | undefined {
  const found = kept.get(value);
  if (found?.holder && filledLate.has(found.holder)) return undefined;
  return found && isSameEverywhere(found.scope, found.name) ? found.reference : undefined;
}

/** Makes the variables of a loaded module known to `keptByModule`. */
export function enterModule(script: Script): ModuleScope | undefined {
  if (entered.has(script)) return entered.get(script);
  const loaded = moduleAt(script);
  if (!loaded) return undefined;
  if (loaded.script !== script) return enterModule(loaded.script);
  const found = functionDefinedIn(script, loaded.exports);
  const scope = found && {
    script,
    location: found.location,
    values: valuesIn(found.scopes),
    anchor: { module: loaded.name, path: found.path },
  };
  entered.set(script, scope);
  for (const [name, value] of scope?.values ?? [])
    keep(value, { scope: scope!, name, reference: referenceIn(scope!, name) });
  return scope;
}

const referenceIn = ({ anchor: { module, path } }: ModuleScope, variable: string): Reference => ({
  module,
  path: [...path, { variable }],
});

/** Where an executor finds the variable that a name means at a place, if it is one of the module's own. */
export function moduleVariableAt(script: Script, location: Location, name: string): Reference | undefined {
  const scope = enterModule(script);
  const variable = scope?.values.has(name) ? declarationOf(scope, name) : undefined;
  if (!variable || variable !== variableAt(script, location, name)) return undefined;
  const around = nodesAround(script, variable.identifiers[0]?.range![0] ?? 0);
  const isLocal = around.some(
    (node, i) => node === (variable.scope.variableScope.block as unknown) && runsLater(node, around[i - 1]),
  );
  return isLocal ? undefined : referenceIn(scope!, name);
}

function keep(value: unknown, place: ModulePrivate, depth = 0): void {
  if (!canBeKey(value) || kept.has(value) || types.isProxy(value)) return;
  kept.set(value, place);
  if (isWeakCollection(value)) noteWeakCollection(place.scope.script, value);
  if (typeof value === 'symbol' || depth === 2 || knownReference(value)) return;
  const { module, path } = place.reference;
  for (const [key, member] of dataMembersOf(value)) {
    if (isFixture(member, value))
      keep(member, { ...place, holder: value, reference: { module, path: [...path, key] } }, depth + 1);
  }
}

/** The objects in which a module keeps its settings, where it has any. */
export function configurationsOf(script: Script): [object, Reference][] {
  const scope = enterModule(script);
  if (!scope) return [];
  const found = [...scope.values].filter((entry): entry is [string, object] => isConfiguration(scope, ...entry));
  for (const [, object] of found) filledLate.add(object);
  return found.map(([name, object]) => [object, referenceIn(scope, name)]);
}

/** The names in a script's text that stand where `isConfigured` looks, which spares parsing the many that have none. */
const CONFIGURED_NAME = /\bassign\(\s*([\w$]+)|(?<![\w$.])([\w$]+)\.[\w$]+\s*(?:\?\?|\|\|)?=[^=]/g;

function isConfiguration(scope: ModuleScope, name: string, value: unknown): boolean {
  if (!isFilled(value) || Symbol.iterator in (value as object)) return false;
  scope.configuredNames ??= new Set(
    Array.from(textOf(scope.script).matchAll(CONFIGURED_NAME), (match) => match[1] ?? match[2]!),
  );
  if (!scope.configuredNames.has(name) || isModuleLike(value) || constructorOf(value as object)) return false;
  const variable = declarationOf(scope, name);
  if (!variable || isReassigned(variable)) return false;
  return (factsOf(scope, variable).isConfigured ??= isConfigured(variable, scope.script));
}

/** The value of a variable that a function of this process sees, as `enterModule` named it on another. */
export function variableSeenBy(fn: object, name: string, mayChange: boolean): unknown {
  if (mayChange || !seenBy.has(fn)) seenBy.set(fn, valuesIn(internalsOf(fn).scopes));
  return seenBy.get(fn)!.get(name);
}

const seenBy = new WeakMap<object, ReadonlyMap<string, unknown>>();

/** An inner variable hides an outer one. Globals are left out. */
function valuesIn(scopes: readonly Scope[]): Map<string, unknown> {
  const outermostFirst = scopes.filter(({ description }) => !/^(?:Global|Script|With)/.test(description)).reverse();
  return new Map(outermostFirst.flatMap(({ object }) => Object.entries(object)));
}

function canBeKey(value: unknown): value is WeakKey {
  if (typeof value === 'symbol') return Symbol.keyFor(value) === undefined;
  return Object(value) === value && value !== UNINITIALISED && value !== globalThis;
}

/** Whether a member is of a kind that is put in place once, as its module loads. */
function isFixture(member: unknown, holder: object): boolean {
  if (typeof member === 'symbol' || isWeakCollection(member)) return true;
  if (typeof member === 'function') return typeof holder === 'function' || !!constructorOf(holder) || isFilled(holder);
  return typeof holder === 'function' && member === holder.prototype;
}

function functionDefinedIn(
  script: Script,
  exports: unknown,
): { path: string[]; location: Location; scopes: readonly Scope[] } | undefined {
  const queue: [unknown, string[]][] = [[exports, []]];
  const seen = new Set<unknown>();
  let trials = 0;
  for (const [value, path] of queue) {
    if (Object(value) !== value || types.isProxy(value) || seen.has(value)) continue;
    seen.add(value);
    if (typeof value === 'function' && !isNativeCode(value) && textOf(script).includes(sourceOf(value))) {
      const { location, scopes } = internalsOf(value);
      if (location && scriptAt(location).file === script.file) return { path, location, scopes };
      if (++trials === MAX_TRIALS) break;
    }
    if (path.length === MAX_DEPTH) continue;
    for (const [key, member] of dataMembersOf(value as object, path.length === 0)) queue.push([member, [...path, key]]);
  }
  return undefined;
}

/**
 * Whether the executor's own value of a variable is as good as the driver's. It is not if the module changes it while it
 * runs, or if it is code that uses such a variable. Those are copied, so that they all see the state that the driver had.
 */
function isSameEverywhere(scope: ModuleScope, name: string): boolean {
  const value = scope.values.get(name);
  const variable = declarationOf(scope, name);
  if (!variable || isState(scope, variable)) return false;
  // An instance with private members can be rebuilt only by a copy of its class.
  if (isClass(value)) return !analyse(sourceOf(value)).classPlan?.hasPrivateMembers;
  if (typeof value === 'symbol' || isWeakCollection(value)) return true;
  const reached = new Set([variable]);
  for (const current of reached) {
    for (const next of factsOf(scope, current).behind) {
      if (isState(scope, next)) return false;
      const held = scope.values.get(next.name);
      // Exports and classes are the executor's own in any case.
      if (!isClass(held) && !(canBeKey(held) && knownReference(held))) reached.add(next);
    }
  }
  return true;
}

function isState(scope: ModuleScope, variable: Variable): boolean {
  if (isReassigned(variable)) return true;
  const value = scope.values.get(variable.name);
  if (!isFilled(value) || knownReference(value as object)) return false;
  const facts = factsOf(scope, variable);
  facts.mayChange ??=
    (exportedData.has(value as object) || isChangedInPlace(variable, scope.script)) &&
    !isComparedByIdentity(variable, scope.script);
  return facts.mayChange;
}

const declarations = new WeakMap<ModuleScope, Map<string, Variable | undefined>>();

function declarationOf(scope: ModuleScope, name: string): Variable | undefined {
  const known = declarations.get(scope) ?? new Map<string, Variable | undefined>();
  if (!known.has(name)) declarations.set(scope, known.set(name, variableAt(scope.script, scope.location, name)));
  return known.get(name);
}

const facts = new WeakMap<
  Variable,
  { readonly behind: readonly Variable[]; mayChange?: boolean; isConfigured?: boolean }
>();

function factsOf({ values }: ModuleScope, variable: Variable): NonNullable<ReturnType<typeof facts.get>> {
  if (!facts.has(variable)) {
    facts.set(variable, { behind: [...new Set(variablesBehind(variable))].filter(({ name }) => values.has(name)) });
  }
  return facts.get(variable)!;
}

function isClass(value: unknown): value is object {
  if (typeof value !== 'function' || types.isProxy(value) || isNativeCode(value)) return false;
  const prototype: unknown = Object.getOwnPropertyDescriptor(value, 'prototype')?.value;
  if (Object(prototype) !== prototype || types.isGeneratorFunction(value)) return false;
  return Reflect.ownKeys(prototype as object).length > 1 || /^class\b|\bthis\.[\w$]+\s*=[^=]/.test(sourceOf(value));
}
