import { existsSync } from 'node:fs';
import { createRequire, isBuiltin, Module } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { ModuleName } from './tape.ts';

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

/** `import()` as it behaves in the given file. */
export function importerFor(file: string): Importer {
  if (!importers.has(file)) {
    const module = new Module(standIn(file)) as unknown as CompilingModule;
    module._compile('module.exports = (specifier, options) => import(specifier, options)', standIn(file), 'commonjs');
    importers.set(file, module.exports as Importer);
  }
  return importers.get(file)!;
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

const loaded = new Map<string, unknown>();

/** The exports are boxed, since a module may export `then`. */
export async function loadModule({ id, esm }: ModuleName): Promise<{ exports: unknown }> {
  if (!loaded.has(id)) {
    try {
      const from = workingFile();
      const file = isBuiltin(id) ? id : locate(id);
      const require = createRequire(from);
      // A loader such as tsx may have run an ES module as CommonJS, and that is the copy that the program uses.
      loaded.set(id, esm && !require.cache[file] ? await importerFor(from)(pathToFileURL(file).href) : require(file));
    } catch (cause) {
      const reason = cause instanceof Error ? cause.message.split('\n')[0] : String(cause);
      throw new Error(
        `Cannot import the package '${packageNameOf(id)}': ${reason}. Install it wherever executors run: on a cluster, in the folder in which each worker is started.`,
        { cause },
      );
    }
  }
  return { exports: loaded.get(id) };
}
