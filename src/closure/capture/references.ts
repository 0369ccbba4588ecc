import { readFileSync } from 'node:fs';
import { builtinModules, createRequire, Module } from 'node:module';
import { types } from 'node:util';
import { type CompilingModule, workingFile } from '../modules.ts';
import { constructorOf, isNativeCode, kindOfPrototype } from '../natives.ts';
import { STAYS, TRAVEL } from '../parcel.ts';
import type { ModuleName } from '../tape.ts';
import { packageFolderOf, type Script, scriptsOfPackage } from './scripts.ts';

/** Where an executor finds the same thing: among a module's exports or, with no module, among the globals. */
export interface Reference {
  readonly module: ModuleName | undefined;
  readonly path: readonly string[];
}

const LOWER_CASE_GLOBALS = new Set(
  `globalThis global undefined process console performance crypto navigator fetch structuredClone queueMicrotask atob
  btoa setTimeout setInterval setImmediate clearTimeout clearInterval clearImmediate parseInt parseFloat isNaN isFinite
  encodeURI encodeURIComponent decodeURI decodeURIComponent escape unescape eval gc`.split(/\s+/),
);

/** Whether every process has this global. What a program sets by assignment or by `var` is enumerable. */
export function isStandardGlobal(name: string, global: object = globalThis): boolean {
  if (LOWER_CASE_GLOBALS.has(name)) return true;
  return /^[A-Z]/.test(name) && name in globalThis && !Object.prototype.propertyIsEnumerable.call(global, name);
}

const references = new WeakMap<object, Reference>();
const indexed = new Set<string>();
const exhausted = new WeakSet<readonly Script[]>();

export const knownReference = (value: object): Reference | undefined => references.get(value);

/** The first function among an object's own values. Getters are not run. */
export function firstFunctionIn(value: object): object | undefined {
  for (const key of Object.getOwnPropertyNames(value)) {
    const member: unknown = Object.getOwnPropertyDescriptor(value, key)!.value;
    if (typeof member === 'function') return member;
  }
  return undefined;
}

/** Data is copied even when a module exports it, since the driver's may differ, as `process.argv` does. */
function isBehaviour(value: object, depth: number, inPackage: boolean): boolean {
  if (typeof value === 'function') return true;
  if (types.isProxy(value) || value instanceof Module) return false;
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return false;
  if (types.isMap(value) || types.isSet(value) || types.isRegExp(value) || types.isDate(value)) return false;
  if (constructorOf(value) || firstFunctionIn(value)) return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype !== null && prototype !== Object.prototype && depth <= (inPackage ? 1 : 0);
}

/** Breadth first, so that the shortest path names each thing. */
function index(roots: [unknown, Reference][], inPackage: boolean): void {
  const queue = [...roots];
  const rootDepth = roots[0]?.[1].path.length ?? 0;
  for (const [value, { module, path }] of queue) {
    if (Object(value) !== value || references.has(value as object)) continue;
    const object = value as object;
    const depth = path.length - rootDepth;
    if (isBehaviour(object, depth, inPackage)) references.set(object, { module, path });
    else if (depth > 0 || !inPackage || Array.isArray(object) || ArrayBuffer.isView(object)) continue;
    if (depth > 3 || object === globalThis || types.isProxy(object)) continue;
    for (const key of Object.getOwnPropertyNames(object)) {
      if (key.startsWith('_') && (!inPackage || depth > 0)) continue;
      const { value: member, get, enumerable } = Object.getOwnPropertyDescriptor(object, key)!;
      // Compilers turn re-exports into getters. Node's getters load more of Node, or warn.
      const read = get && enumerable && inPackage && depth === 0 ? attempt(() => Reflect.get(object, key)) : member;
      if (Object(read) === read) queue.push([read, { module, path: [...path, key] }]);
    }
  }
}

/** A module may be half loaded, or its getter may need what is not installed. Then it offers no references. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

const load = (id: string): unknown => createRequire(workingFile())(id);

function loadedBuiltins(): string[] {
  const loaded = new Set(Reflect.get(process, 'moduleLoadList') as string[]);
  // `fs.promises` loads the internal module alone.
  const isLoaded = (name: string): boolean =>
    loaded.has(`NativeModule ${name}`) || (name.endsWith('/promises') && loaded.has(`NativeModule internal/${name}`));
  return builtinModules.filter((name) => !name.startsWith('_') && isLoaded(name));
}

let builtinsSeen = 0;

function indexBuiltins(): void {
  const { length } = Reflect.get(process, 'moduleLoadList') as string[];
  if (length === builtinsSeen) return;
  builtinsSeen = length;
  const globals = Object.getOwnPropertyNames(globalThis).filter((name) => isStandardGlobal(name));
  const valueOf = (name: string): unknown =>
    /^(?:process|Buffer|performance)$/.test(name)
      ? Reflect.get(globalThis, name)
      : Object.getOwnPropertyDescriptor(globalThis, name)!.value;
  index(
    globals.map((name) => [valueOf(name), { module: undefined, path: [name] }]),
    false,
  );
  index(
    loadedBuiltins().map((name) => [load(`node:${name}`), builtin(name, [])]),
    false,
  );
}

const builtin = (name: string, path: string[]): Reference => ({ module: { id: `node:${name}`, esm: false }, path });

/** Finds a function of the language or of Node. */
export function builtinFunction(fn: object): Reference | undefined {
  indexBuiltins();
  const name: unknown = Reflect.get(fn, 'name');
  if (references.has(fn) || typeof name !== 'string') return references.get(fn);
  // What Node loads on demand lies behind a getter of the same name.
  if (isStandardGlobal(name) && Reflect.get(globalThis, name) === fn) return { module: undefined, path: [name] };
  const owner = loadedBuiltins().find((id) => attempt(() => Reflect.get(load(`node:${id}`) as object, name)) === fn);
  if (owner) return builtin(owner, [name]);
  // A function of another realm, as under Jest, stands for its twin in this one.
  const twin = isNativeCode(fn) && !(fn instanceof Function) && isStandardGlobal(name);
  return twin ? { module: undefined, path: [name] } : undefined;
}

export function builtinObject(value: object): Reference | undefined {
  indexBuiltins();
  for (const name of ['crypto', 'navigator']) {
    const tag: unknown = Reflect.get(value, Symbol.toStringTag);
    if (String(tag).toLowerCase() === name && Reflect.get(globalThis, name) === value) {
      return { module: undefined, path: [name] };
    }
  }
  return references.get(value);
}

const commonJsCache = (): NodeJS.Dict<NodeJS.Module> => createRequire(workingFile()).cache;

/** The namespace of an ES module that is loaded already. `require` would let a loader such as tsx run it again. */
function namespaceOf(file: string): unknown {
  const module = new Module(file) as unknown as CompilingModule;
  module._compile(readFileSync(file, 'utf8'), file, 'module');
  return module.exports;
}

/** Indexes the loaded files of a package, its entry point first, until one of them exports the value. */
export function packageExport(value: object, { packageFolder }: Script): Reference | undefined {
  const scripts = scriptsOfPackage(packageFolder!);
  if (exhausted.has(scripts)) return references.get(value);
  for (const { file, isModule, url } of scripts) {
    if (references.has(value)) return references.get(value);
    const key = isModule ? url : file!;
    if (indexed.has(key) || url.includes('?')) continue;
    const exports = isModule ? attempt(() => namespaceOf(file!)) : commonJsCache()[file!]?.exports;
    if (exports === undefined) continue;
    indexed.add(key);
    index([[exports, { module: { id: file!, esm: isModule }, path: [] }]], true);
  }
  exhausted.add(scripts);
  return references.get(value);
}

/** Finds a function with no script, such as an addon's or a bound one, among the CommonJS packages. */
export function anyPackageExport(value: object): Reference | undefined {
  for (const [file, module] of Object.entries(commonJsCache())) {
    if (references.has(value)) break;
    if (indexed.has(file) || !module?.loaded || !packageFolderOf(file)) continue;
    indexed.add(file);
    const esm = types.isModuleNamespaceObject(module.exports);
    index([[module.exports, { module: { id: file, esm }, path: [] }]], true);
  }
  return references.get(value);
}

/** Whether the object is a module's exports, in any of the forms that Node, compilers and bundlers give them. */
export function isModuleLike(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || ArrayBuffer.isView(value)) return false;
  if (Reflect.get(value, Symbol.toStringTag) === 'Module' || Object.hasOwn(value, '__esModule')) return true;
  if (value instanceof Module) return true;
  const prototype = Object.getPrototypeOf(value) as object | null;
  const isInstance = prototype !== null && kindOfPrototype(prototype) !== 'Object' && !Object.hasOwn(value, 'default');
  if (isInstance || STAYS in value || TRAVEL in value) return false;
  for (const key in value) {
    if (key === 'default') continue;
    const { get, set, configurable } = Object.getOwnPropertyDescriptor(value, key) ?? {};
    if (get && !set && !configurable && Object.isExtensible(value)) return true;
    break;
  }
  return Object.values(commonJsCache()).some((module) => module?.exports === value && !module.id.endsWith('.json'));
}
