import { existsSync } from 'node:fs';
import { isBuiltin, Module } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { fileOfImported, isImportedId } from './imported-modules.ts';
import type { ModuleName } from './tape.ts';

import { isSandboxed } from './realm.ts';
import { createRequire } from './require.ts';
import { importWithVite, isProjectFile } from './vitest.ts';

/** The method with which Node runs a module's text. Unlike `node:vm`, it gives `import()` without a warning. */
export interface CompilingModule {
  _compile(text: string, file: string, format?: string): void;
  exports: unknown;
}

type Importer = (specifier: string, options?: object) => Promise<unknown>;

const importers = new Map<string, Importer>();

/** Where the program's files are not, as on a worker, packages are found from the working directory. */
const standIn = (file: string): string => (existsSync(dirname(file)) ? file : workingFile());

/** `require` as it behaves in the given file. */
export const requireFor = (file: string): NodeJS.Require => createRequire(standIn(file));

/** Makes a relative specifier absolute. */
export const fromFile = (specifier: string, file: string): string =>
  /^\.\.?(?:\/|$)/.test(specifier) ? join(dirname(file), specifier) : specifier;

/** `import()` as it behaves in the given file. */
export function importerFor(file: string): Importer {
  // A sandbox has modules and mocks of its own, which only code that it loaded can import.
  if (isSandboxed) return (specifier) => import(/* webpackIgnore: true */ fromFile(specifier, file));
  if (!importers.has(file)) {
    const module = new Module(standIn(file)) as unknown as CompilingModule;
    module._compile('module.exports = (specifier, options) => import(specifier, options)', standIn(file), 'commonjs');
    importers.set(file, module.exports as Importer);
  }
  return importers.get(file)!;
}

/** `import.meta.resolve` as it behaves in the given file: that of an empty module, made up beside it. */
export function resolverFor(file: string): (specifier: string) => string {
  const beside = `${standIn(file)}.meta.mjs`;
  const module = new Module(beside) as unknown as CompilingModule;
  module._compile('export const { resolve } = import.meta', beside, 'module');
  return (module.exports as { resolve: (specifier: string) => string }).resolve;
}

/** A file name from which packages resolve as they do in the working directory. */
export const workingFile = (): string => join(process.cwd(), '[eval]');

/** The same file of the same package, when the project lies elsewhere than where the reference was made. */
function locate(file: string): string {
  if (existsSync(file)) return file;
  const inPackage = file.split(/[\\/]node_modules[\\/]/).at(-1)!;
  const folders = createRequire(workingFile()).resolve.paths(inPackage) ?? [];
  return folders.map((folder) => join(folder, inPackage)).find(existsSync) ?? file;
}

export function packageNameOf(id: string): string {
  return /.*[\\/]node_modules[\\/]((?:@[^\\/]+[\\/])?[^\\/]+)/.exec(id)?.[1] ?? id;
}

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
      const file =
        isBuiltin(id) || isImportedId(name) ? id : locate(isSandboxed ? id : id.replace(STAGELET_FOR_JEST, '$1.js'));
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
