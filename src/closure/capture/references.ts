import { readFileSync, realpathSync } from 'node:fs';
import { isBuiltin, Module } from 'node:module';
import { types } from 'node:util';
import { importedModuleAt } from '../imported-modules.ts';
import { type CompilingModule, workingFile } from '../modules.ts';
import { constructorOf, isNativeCode, isWeakCollection, kindOfPrototype } from '../../serializer/natives.ts';
import { STAYS } from '../../serializer/graph-writer.ts';
import { TRAVEL } from '../serialized-closure.ts';
import { isSandboxed } from '../realm.ts';
import { createRequire } from '../require.ts';
import type { ModuleName, Step } from '../../serializer/format.ts';
import { isVitestModule } from '../vitest.ts';
import { isFilled } from './module-state.ts';
import { packageFolderOf, type Script, scriptOfFile, scriptsOfPackage } from './scripts.ts';

/** Where an executor finds the same thing: among a module's exports or, with no module, among the globals. */
export interface Reference {
  readonly module: ModuleName | undefined;
  readonly path: readonly Step[];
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

const references = new WeakMap<WeakKey, Reference>();
/** The plain data among the exports of packages. */
export const exportedData = new WeakMap<WeakKey, Reference>();
const weakCollections = new Map<string, Set<object>>();
const indexed = new Set<string>();
const exhausted = new WeakSet<readonly Script[]>();

/** The object in which each export was found. */
const foundIn = new WeakMap<WeakKey, object>();
/** Objects that a package fills as it runs, so that an executor may not have what the driver finds in them. */
export const filledLate = new WeakSet<object>();

/** Exported data that is frozen or empty has no state to lose, and is often a marker that its package knows by identity. */
export function knownReference(value: WeakKey): Reference | undefined {
  const found =
    references.get(value) ?? (exportedData.has(value) && !isFilled(value) ? exportedData.get(value) : undefined);
  for (let holder = found && foundIn.get(value); holder; holder = foundIn.get(holder)) {
    if (filledLate.has(holder)) return undefined;
  }
  return found;
}

/** Packages keep facts about their objects in a WeakMap or WeakSet of their own, and a copy of the object needs them too. */
export function noteWeakCollection({ packageFolder, file }: Script, collection: object): void {
  const home = packageFolder ?? file!;
  weakCollections.set(home, (weakCollections.get(home) ?? new Set()).add(collection));
}

export const weakCollectionsAround = ({ packageFolder, file }: Script): Iterable<object> =>
  weakCollections.get(packageFolder ?? file!) ?? [];

/** The own properties with string keys. Compilers turn exports into getters, which only `withGetters` runs. */
export function dataMembersOf(object: object, withGetters = false): [key: string, value: unknown][] {
  if (ArrayBuffer.isView(object) || (Array.isArray(object) && !constructorOf(object))) return [];
  return Object.getOwnPropertyNames(object).map((key) => {
    const { value, get, enumerable } = attempt(() => Object.getOwnPropertyDescriptor(object, key)) ?? {};
    return [key, get && enumerable && withGetters ? attempt(() => Reflect.get(object, key)) : value];
  });
}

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
  if (constructorOf(value) || (inPackage && isWeakCollection(value))) return true;
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return false;
  if (types.isMap(value) || types.isSet(value) || types.isRegExp(value) || types.isDate(value)) return false;
  if (firstFunctionIn(value)) return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype !== null && prototype !== Object.prototype && depth <= (inPackage ? 1 : 0);
}

const isPlain = (value: object): boolean =>
  Array.isArray(value) || [null, Object.prototype].includes(Object.getPrototypeOf(value));

/** Breadth first, so that the shortest path names each thing. `script` is the file of a package that has the exports. */
function index(roots: [unknown, Reference][], script?: Script): void {
  const queue: [unknown, Reference, holder?: object][] = [...roots];
  const rootDepth = roots[0]?.[1].path.length ?? 0;
  for (const [value, reference, holder] of queue) {
    if (typeof value === 'symbol' && script && !references.has(value)) {
      references.set(value, reference);
    }
    if (Object(value) !== value || references.has(value as object) || exportedData.has(value as object)) continue;
    const object = value as object;
    const depth = reference.path.length - rootDepth;
    if (isBehaviour(object, depth, !!script)) references.set(object, reference);
    else if (!script || types.isProxy(object)) continue;
    else if (isPlain(object) && depth > 0) exportedData.set(object, reference);
    else if (depth > 0) continue;
    if (script && holder) foundIn.set(object, holder);
    if (script && isWeakCollection(object)) noteWeakCollection(script, object);
    if (depth > 3 || object === globalThis || types.isProxy(object)) continue;
    // Node's getters load more of Node, or warn.
    for (const [key, member] of dataMembersOf(object, !!script && depth === 0)) {
      const isPrivate = exportedData.has(object) || (key.startsWith('_') && (!script || depth > 0));
      if (
        (typeof member === 'symbol' && !Symbol.keyFor(member)) ||
        (Object(member) === member && (!isPrivate || isWeakCollection(member)))
      ) {
        queue.push([member, { module: reference.module, path: [...reference.path, key] }, object]);
      }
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

/** Not `require`, which would give Jest's mock. */
const load = (id: string): unknown => process.getBuiltinModule(id);

/** `builtinModules` leaves out those that need the prefix, such as `node:sqlite`, on all but the newest Node. */
function loadedBuiltins(): string[] {
  const loaded = (Reflect.get(process, 'moduleLoadList') as string[]).flatMap(
    // `fs.promises` loads the internal module alone.
    (entry) => /^NativeModule (?:internal\/(?=.*\/promises$))?([^_].*)/.exec(entry)?.[1] ?? [],
  );
  return [...new Set(loaded)].filter((name) => isBuiltin(`node:${name}`)).sort();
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
  index(globals.map((name) => [valueOf(name), { module: undefined, path: [name] }]));
  index(loadedBuiltins().map((name) => [load(`node:${name}`), builtin(name, [])]));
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
  try {
    module._compile(readFileSync(file, 'utf8'), file, 'module');
    return module.exports;
  } catch {
    // Node refuses a module with a top-level `await` even when that is over, but leaves its record of it behind.
    const records = Object.getOwnPropertySymbols(module).map((key) => Reflect.get(module, key) as unknown);
    return (records as { getNamespace?(): unknown }[]).find((record) => record?.getNamespace)?.getNamespace!();
  }
}

interface VitestWorker {
  evaluatedModules?: { getModulesByFile(file: string): Set<{ exports?: unknown }> | undefined };
}

/** Vitest runs a project's own modules itself, and keeps their exports. */
function exportsInVitest(file: string): unknown {
  const worker = Reflect.get(globalThis, '__vitest_worker__') as VitestWorker | undefined;
  return [...(worker?.evaluatedModules?.getModulesByFile(file.replaceAll('\\', '/')) ?? [])][0]?.exports;
}

/** The loaded module from whose file a script is. The script may be that of a function rebuilt from the file. */
export function moduleAt({ file }: Script): { script: Script; name: ModuleName; exports: unknown } | undefined {
  const script = file === undefined ? undefined : scriptOfFile(file);
  if (!script || script.url.includes('?')) return undefined;
  // Jest runs ES modules itself, and lists them with the others.
  const exports =
    script.isModule && !isSandboxed
      ? attempt(() => namespaceOf(file!))
      : (commonJsCache()[file!]?.exports ?? exportsInVitest(file!));
  if (exports === undefined) return undefined;
  return { script, name: { id: importedModuleAt(file)?.id ?? file!, esm: script.isModule }, exports };
}

/** Indexes the loaded files of a package, its entry point first, until one of them exports the value. */
export function packageExport(value: WeakKey, { packageFolder }: Script): Reference | undefined {
  const scripts = scriptsOfPackage(packageFolder!);
  if (exhausted.has(scripts)) return knownReference(value);
  for (const script of scripts) {
    if (references.has(value)) return knownReference(value);
    if (!indexed.has(script.file!)) indexModule(script);
  }
  exhausted.add(scripts);
  return knownReference(value);
}

function indexModule(script: Script): void {
  const loaded = moduleAt(script);
  if (!loaded) return;
  indexed.add(script.file!);
  index([[loaded.exports, { module: loaded.name, path: [] }]], script);
}

/** Finds a function with no script, such as an addon's or a bound one, among the CommonJS packages. */
export function anyPackageExport(value: object): Reference | undefined {
  for (const [file, module] of Object.entries(commonJsCache())) {
    if (references.has(value)) break;
    const packageFolder = packageFolderOf(file);
    if (indexed.has(file) || !module?.loaded || !packageFolder) continue;
    indexed.add(file);
    const esm = types.isModuleNamespaceObject(module.exports);
    index([[module.exports, { module: { id: file, esm }, path: [] }]], { file, packageFolder } as Script);
  }
  return references.get(value);
}

/**
 * The file through which the program entered a package. An executor enters it there too, because modules that import one
 * another work in one order only. A package that is the program's own script is not run again.
 */
export function entryOf({ id }: ModuleName): ModuleName | undefined {
  const folder = packageFolderOf(id);
  const first = folder === undefined ? undefined : scriptsOfPackage(folder)[0];
  if (!first || first.file === attempt(() => realpathSync(process.argv[1]!))) return undefined;
  return moduleAt(first)?.name;
}

/** Whether the object is a module's exports, in any of the forms that Node, compilers and bundlers give them. */
export function isModuleLike(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || ArrayBuffer.isView(value)) return false;
  if (Reflect.get(value, Symbol.toStringTag) === 'Module' || Object.hasOwn(value, '__esModule')) return true;
  if (value instanceof Module || (types.isProxy(value) && isVitestModule(value))) return true;
  const prototype = Object.getPrototypeOf(value) as object | null;
  const isInstance = prototype !== null && kindOfPrototype(prototype) !== 'Object' && !Object.hasOwn(value, 'default');
  // esbuild gives an imported CommonJS function an object with its prototype, and the function as `default`.
  if (prototype === Function.prototype && Object.hasOwn(value, 'default')) return true;
  if (isInstance || STAYS in value || TRAVEL in value) return false;
  for (const key in value) {
    if (key === 'default') continue;
    const { get, set, configurable } = Object.getOwnPropertyDescriptor(value, key) ?? {};
    if (get && !set && !configurable && Object.isExtensible(value)) return true;
    break;
  }
  return Object.values(commonJsCache()).some((module) => module?.exports === value && !module.id.endsWith('.json'));
}
