import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { findPackage, type PackagePath, type PackageTree, parsePackagePath, treeOf } from './packages.ts';

// The driver's side of the comparison between its packages and those of a cluster's workers.

/** A package that an executor on a worker is about to load. */
export interface PackageQuery {
  /** The file that imports it, or one of its own, as the driver or another worker named that. */
  readonly origin: string;
  readonly tree: PackageTree;
}

/** By a package's folder on a worker, the driver's folder of the same package. */
const ownFolders = new Map<string, string>();

/** The driver's own copy of a file that a worker has named, so that instances which come back belong to its classes. */
export function ownCopyOf({ folder, inside }: PackagePath): string | undefined {
  const own = ownFolders.get(folder);
  return own && join(own, ...inside);
}

function ownFolderOf(name: string, origin: string): string | undefined {
  const path = parsePackagePath(origin);
  const folder = path && (ownFolders.get(path.folder) ?? path.folder);
  if (path?.name === name && existsSync(folder!)) return realpathSync(folder!);
  return findPackage(name, dirname(resolve((path && ownCopyOf(path)) ?? origin))) ?? findPackage(name, process.cwd());
}

/** The versions that one application uses: the driver's, and for what the driver lacks, the first that a worker loaded. */
export class PackageVersions {
  /** By the driver's folder of a package, or its name if there is none. */
  readonly #known = new Map<string, { readonly own: PackageTree; readonly used: PackageTree }>();

  /** Says why the package must not be used, if it must not. */
  compare({ origin, tree }: PackageQuery): string | undefined {
    const root = tree.get('')!.name;
    const { own, used } = this.#knownOf(root, origin);
    for (const [key, { name, version }] of tree) {
      const expected = used.get(key)?.version ?? version;
      if (expected === version) continue;
      return (
        `The package '${name}'${key && `, which '${root}' needs,`} is version ${version} on this worker, but ` +
        `${expected} on ${own.has(key) ? 'the driver' : 'another that this program has used'}. Run 'npm ci' with the ` +
        "program's lock file in the folder in which the worker is started."
      );
    }
    for (const [key, installed] of tree) {
      if (!used.has(key)) used.set(key, installed);
      if (own.has(key)) ownFolders.set(installed.folder, own.get(key)!.folder);
    }
    return undefined;
  }

  #knownOf(name: string, origin: string): { own: PackageTree; used: PackageTree } {
    const folder = ownFolderOf(name, origin);
    if (!this.#known.has(folder ?? name)) {
      const own: PackageTree = folder ? treeOf(name, folder) : new Map();
      this.#known.set(folder ?? name, { own, used: new Map(own) });
    }
    return this.#known.get(folder ?? name)!;
  }
}
