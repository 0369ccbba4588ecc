import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { PackageQuery } from './package-versions.ts';
import { counterpartsOf, findPackage, packageNameIn, type PackagePath, parsePackagePath, treeOf } from './packages.ts';
import { createRequire } from './require.ts';
import type { Code } from '../serializer/format.ts';

export interface WorkerPackagesHost {
  /** Asks the driver. Gives why the package must not be used, if it must not. */
  compare(query: PackageQuery): Promise<string | undefined>;
  warn(message: string): void;
}

/** The error's `code` tells the driver to try the task on another worker. */
export class PackageVersionError extends Error {
  readonly code = 'ERR_PACKAGE_VERSION';
}

const SPECIFIER = /(?:\bfrom|\bimport|require)\s*\(?\s*['"`]([^'"`\n]+)['"`]/g;

/** The specifiers that some code seems to import. A false match costs only a comparison. */
const specifiersIn = (text: string): string[] => [...text.matchAll(SPECIFIER)].map((match) => match[1]!);

/**
 * The packages of an executor on a cluster's worker. They come from the worker's folder, even where the driver's paths
 * exist too, and each is compared with the driver's before it is loaded.
 */
export class WorkerPackages {
  readonly #host: WorkerPackagesHost;
  /** The folders that the driver accepted, each with its origin. A refused one is compared again, as it may be updated. */
  readonly #accepted = new Set<string>();
  /** By folder, the outcome of its last comparison: why it was refused, or nothing. */
  readonly #problems = new Map<string, string | undefined>();

  constructor(host: WorkerPackagesHost) {
    this.#host = host;
  }

  /** This worker's copy of a file in a package. */
  async locate(file: string, path: PackagePath): Promise<string> {
    const folder = this.#folderOf(path);
    if (folder === undefined)
      throw Object.assign(new Error(`it is not installed in ${process.cwd()}`), { code: 'MODULE_NOT_FOUND' });
    await this.#requireAccepted(path.name, folder, file);
    return join(folder, ...path.inside);
  }

  /** The file here from which to look for the packages that a file of the driver imports. */
  baseOf(file: string): string {
    const path = parsePackagePath(file);
    return join((path && this.#folderOf(path)) ?? process.cwd(), '[eval]');
  }

  /** For `import()` of a package in a file of the driver. */
  async checkImport(name: string, file: string): Promise<void> {
    const folder = findPackage(name, dirname(this.baseOf(file)));
    if (folder !== undefined) await this.#requireAccepted(name, folder, file);
  }

  /** `require` cannot wait for the driver, so the packages that a function names are compared before it runs. */
  async prepareRequires(functions: readonly Code[]): Promise<void> {
    for (const { text, file } of new Set(functions)) {
      for (const name of specifiersIn(text).flatMap((specifier) => packageNameIn(specifier) ?? [])) {
        const folder = findPackage(name, dirname(this.baseOf(file)));
        if (folder !== undefined) await this.#compare(name, folder, file);
      }
    }
  }

  /** For `require` of a package in a file of the driver. One whose name was computed can only be compared afterwards. */
  checkRequire(name: string, file: string): void {
    const folder = findPackage(name, dirname(this.baseOf(file)));
    if (folder === undefined) return;
    const problem = this.#problems.get(folder);
    if (problem !== undefined) throw new PackageVersionError(problem);
    if (this.#problems.has(folder)) return;
    this.#problems.set(folder, undefined);
    const warn = (late: string | undefined): void => {
      if (late) this.#host.warn(`Answers may be mixed, as a task has required a package by a computed name. ${late}`);
    };
    this.#compare(name, folder, file).then(warn, () => {});
  }

  /** For one of the program's own modules, which Node loads from here: the packages that it and its neighbours import. */
  async checkOwnModule(entry: string): Promise<void> {
    const files = new Set([entry].filter(existsSync));
    for (const file of files) {
      for (const specifier of specifiersIn(readFileSync(file, 'utf8'))) {
        const name = packageNameIn(specifier);
        const folder = name && findPackage(name, dirname(file));
        if (folder) await this.#requireAccepted(name, folder, relative('.', file).replaceAll('\\', '/'));
        const neighbour = specifier.startsWith('.') ? resolved(specifier, file) : undefined;
        if (neighbour && /\.[cm]?[jt]sx?$/.test(neighbour)) files.add(neighbour);
      }
    }
  }

  #folderOf({ folder }: PackagePath): string | undefined {
    const found = counterpartsOf(folder).find(existsSync);
    return found && realpathSync(found);
  }

  async #requireAccepted(name: string, folder: string, origin: string): Promise<void> {
    const problem = await this.#compare(name, folder, origin);
    if (problem !== undefined) throw new PackageVersionError(problem);
  }

  async #compare(name: string, folder: string, origin: string): Promise<string | undefined> {
    // All files of one package see the same packages.
    const key = `${folder}\n${parsePackagePath(origin)?.folder ?? origin}`;
    const problem = this.#accepted.has(key)
      ? undefined
      : await this.#host.compare({ origin, tree: treeOf(name, folder) });
    if (problem === undefined) this.#accepted.add(key);
    this.#problems.set(folder, problem);
    return problem;
  }
}

function resolved(specifier: string, file: string): string | undefined {
  try {
    return createRequire(file).resolve(specifier);
  } catch {
    return undefined;
  }
}
