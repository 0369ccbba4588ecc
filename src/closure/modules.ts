import { existsSync } from 'node:fs';
import { isBuiltin, Module } from 'node:module';
import { dirname, isAbsolute, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { fileOfImported, isImportedId } from './imported-modules.ts';
import { ownCopyOf } from './package-versions.ts';
import { counterpartsOf, packageNameIn, parsePackagePath } from './packages.ts';
import { isSandboxed } from './realm.ts';
import { createRequire } from './require.ts';
import type { Code, ModuleName } from '../serializer/format.ts';
import { importWithVite, isProjectFile } from './vitest.ts';
import { PackageVersionError, WorkerPackages, type WorkerPackagesHost } from './worker-packages.ts';

/** The method with which Node runs a module's text. Unlike `node:vm`, it gives `import()` without a warning. */
export interface CompilingModule {
  _compile(text: string, file: string, format?: string): void;
  exports: unknown;
}

type Importer = (specifier: string, options?: object) => Promise<unknown>;

const importers = new Map<string, Importer>();

/** Present only in an executor on a cluster's worker. */
let workerPackages: WorkerPackages | undefined;

export function useWorkerPackages(host: WorkerPackagesHost): void {
  workerPackages = new WorkerPackages(host);
}

/** On a worker, checks the versions of the packages that these functions `require`, before they run. */
export const prepareRequires = (functions: readonly Code[]): Promise<void> | undefined =>
  workerPackages?.prepareRequires(functions);

/** Where the program's files are not, or are on another system, the working directory stands in for their folder. */
const standIn = (file: string): string => (isAbsolute(file) && existsSync(dirname(file)) ? file : workingFile());

/** The file from which a specifier in the given file is resolved here. */
const baseFor = (specifier: string, file: string): string =>
  workerPackages && packageNameIn(specifier) ? workerPackages.baseOf(file) : standIn(file);

/** `require` as it behaves in the given file. */
export function requireFor(file: string): NodeJS.Require {
  const plain = createRequire(standIn(file));
  const packages = workerPackages;
  if (!packages) return plain;
  const resolve: NodeJS.RequireResolve = Object.assign(
    (specifier: string, options?: NodeJS.RequireResolveOptions) =>
      createRequire(baseFor(specifier, file)).resolve(specifier, options),
    plain.resolve,
  );
  // A task may call it for each record, and a comparison reads the disk.
  const required = new Map<string, unknown>();
  const require = (specifier: string): unknown => {
    const name = packageNameIn(specifier);
    if (name === undefined) return plain(specifier);
    if (!required.has(specifier)) {
      packages.checkRequire(name, file);
      required.set(specifier, createRequire(packages.baseOf(file))(specifier));
    }
    return required.get(specifier);
  };
  return Object.assign(require, plain, { resolve });
}

/** Makes a relative specifier absolute. */
export const fromFile = (specifier: string, file: string): string =>
  /^\.\.?(?:\/|$)/.test(specifier) ? join(dirname(file), specifier) : specifier;

/** `import()` as it behaves in the given file. */
export function importerFor(file: string): Importer {
  // A sandbox has modules and mocks of its own, which only code that it loaded can import.
  if (isSandboxed) return (specifier) => import(/* webpackIgnore: true */ fromFile(specifier, file));
  const packages = workerPackages;
  const plain = importerAt(standIn(file));
  if (!packages) return plain;
  const base = packages.baseOf(file);
  const checked = new Set<string>();
  return async (specifier, options) => {
    const name = packageNameIn(String(specifier));
    if (name === undefined) return plain(specifier, options);
    if (!checked.has(name)) await packages.checkImport(name, file);
    checked.add(name);
    return importerAt(base)(specifier, options);
  };
}

function importerAt(file: string): Importer {
  if (!importers.has(file)) {
    const module = new Module(file) as unknown as CompilingModule;
    module._compile('module.exports = (specifier, options) => import(specifier, options)', file, 'commonjs');
    importers.set(file, module.exports as Importer);
  }
  return importers.get(file)!;
}

/** `import.meta.resolve` as it behaves in the given file: that of an empty module, made up beside it. */
export function resolverFor(file: string): (specifier: string) => string {
  return (specifier) => {
    const beside = `${baseFor(specifier, file)}.meta.mjs`;
    const module = new Module(beside) as unknown as CompilingModule;
    module._compile('export const { resolve } = import.meta', beside, 'module');
    return (module.exports as { resolve: (specifier: string) => string }).resolve(specifier);
  };
}

/** A file name from which packages resolve as they do in the working directory. */
export const workingFile = (): string => join(process.cwd(), '[eval]');

/** The same file of the same package, when the project lies elsewhere than where the reference was made. */
function locate(file: string): string | Promise<string> {
  const path = parsePackagePath(file);
  if (!path) return file;
  if (workerPackages) return workerPackages.locate(file, path);
  const own = ownCopyOf(path) ?? file;
  if (existsSync(own)) return own;
  const candidates = counterpartsOf(path.folder).map((folder) => join(folder, ...path.inside));
  return candidates.find(existsSync) ?? file;
}

export const packageNameOf = (id: string): string => parsePackagePath(id)?.name ?? id;

/** A driver under Jest has stagelet's CommonJS build, and an executor must not load that as a second stagelet. */
const STAGELET_FOR_JEST = /(?<=[\\/]dist[\\/])for-jest[\\/](index|machines|testing)\.cjs$/;

const loaded = new Map<string, unknown>();

/** The exports are boxed, since a module may export `then`. */
export async function loadModule({ id: name, esm }: ModuleName): Promise<{ exports: unknown }> {
  const id = isImportedId(name) ? fileOfImported(name) : name;
  // A test may reset the modules of its sandbox at any time.
  if (!loaded.has(id) || isSandboxed) {
    try {
      const from = workingFile();
      if (isImportedId(name)) await workerPackages?.checkOwnModule(id);
      const file =
        isBuiltin(id) || isImportedId(name)
          ? id
          : await locate(isSandboxed ? id : id.replace(STAGELET_FOR_JEST, '$1.js'));
      const require = createRequire(from);
      // A loader such as tsx or Jest may have run an ES module its own way, and that is the copy that the program uses.
      const cached = require.cache[file]?.loaded ? require.cache[file] : undefined;
      const compiled = cached || !isProjectFile(file) ? undefined : importWithVite(file, { mocks: false });
      // `require` would give Jest's mock of a built-in, while a reference is to the real one.
      if (isBuiltin(file)) loaded.set(id, process.getBuiltinModule(file));
      else if (cached) loaded.set(id, cached.exports);
      else if (compiled) loaded.set(id, await compiled);
      else loaded.set(id, esm ? await importerFor(from)(pathToFileURL(file).href) : require(file));
      // The driver does not know the format of a listed module that it has yet to load itself.
      if (isImportedId(name) && require.cache[file]?.loaded) loaded.set(id, require.cache[file].exports);
    } catch (cause) {
      if (cause instanceof PackageVersionError) throw cause;
      const reason = cause instanceof Error ? cause.message.split('\n')[0] : String(cause);
      if (isImportedId(name)) {
        const advice = 'On a cluster, it must be at that path from the folder in which each worker is started.';
        throw new Error(`Cannot import '${name}', which 'importOnExecutors' lists: ${reason}. ${advice}`, { cause });
      }
      throw new Error(
        `Cannot import the package '${packageNameOf(id)}': ${reason}. Install it wherever executors run: on a cluster, in the folder in which each worker is started.`,
        { cause },
      );
    }
  }
  return { exports: loaded.get(id) };
}
