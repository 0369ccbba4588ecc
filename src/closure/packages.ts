import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { createRequire } from './require.ts';

// Where packages are installed, and in which versions. A path may come from another machine, and so from Windows.

export interface PackagePath {
  /** The package's folder, as the path spells it. */
  readonly folder: string;
  readonly name: string;
  /** The folders and the file below that. */
  readonly inside: readonly string[];
}

export function parsePackagePath(file: string): PackagePath | undefined {
  const [, folder, name, inside] = /^(.*[\\/]node_modules[\\/]((?:@[^\\/]+[\\/])?[^\\/]+))[\\/](.*)$/.exec(file) ?? [];
  return folder ? { folder, name: name!.replace('\\', '/'), inside: inside!.split(/[\\/]/) } : undefined;
}

/** The package that a specifier names, unless it is a path, a URL or a built-in. */
export function packageNameIn(specifier: string): string | undefined {
  return isBuiltin(specifier) ? undefined : /^(?:@[\w.~-]+\/)?\w[\w.~-]*(?=\/|$)/.exec(specifier)?.[0];
}

/** The `node_modules` folders in which Node looks from a folder, nearest first. */
const searchedFrom = (folder: string): string[] => createRequire(join(folder, '[eval]')).resolve.paths('a') ?? [];

export function findPackage(name: string, from: string): string | undefined {
  const found = searchedFrom(from)
    .map((folder) => join(folder, name))
    .find(existsSync);
  return found && realpathSync(found);
}

/** The folders here that may hold the package which lay in `folder` elsewhere. Those nested as it was come first. */
export function counterpartsOf(folder: string): string[] {
  const nesting = folder.split(/[\\/]node_modules(?=[\\/])/).slice(1);
  const searched = searchedFrom(process.cwd());
  return nesting.flatMap((_, outermost) => {
    const parts = nesting.slice(outermost).join('/node_modules').split(/[\\/]/);
    return searched.map((modules) => join(modules, ...parts));
  });
}

export interface InstalledPackage {
  readonly name: string;
  readonly version: string;
  readonly folder: string;
}

/**
 * A package and all that it depends on. The package has the key '', and each other is keyed by its name and the name and
 * version of what needs it, which are the same however a package manager lays out its folders.
 */
export type PackageTree = Map<string, InstalledPackage>;

type Manifest = Partial<Record<'dependencies' | 'optionalDependencies' | 'peerDependencies', object>> & {
  version?: string;
};

function manifestIn(folder: string): Manifest {
  try {
    return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8').trimStart()) as Manifest;
  } catch {
    // Node needs no manifest, and names one that is broken when it loads the package.
    return {};
  }
}

export function treeOf(name: string, folder: string): PackageTree {
  const tree: PackageTree = new Map();
  const visited = new Set<string>();
  const queue = [{ key: '', name, folder }];
  for (const { key, name, folder } of queue) {
    const { version = '(no version)', dependencies, optionalDependencies, peerDependencies } = manifestIn(folder);
    if (!tree.has(key)) tree.set(key, { name, version, folder });
    if (visited.has(folder)) continue;
    visited.add(folder);
    for (const needed of Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies })) {
      const found = needed.startsWith('@types/') ? undefined : findPackage(needed, folder);
      if (found) queue.push({ key: `${name}@${version} ${needed}`, name: needed, folder: found });
    }
  }
  return tree;
}
