import { resolve } from 'node:path';
import type { ModuleName } from '../serializer/format.ts';

// The program's own modules that count as packages, because `importOnExecutors` lists them. Their ids are paths from
// the working folder that start with `./`, so that a worker finds them in its own.

export interface ImportedModule extends ModuleName {
  /** Where it is on this machine. */
  readonly file: string;
}

/** One list for each context of this process that has not stopped, or for each executor in it. */
const lists = new Set<readonly ImportedModule[]>();

/** Gives the function that takes the list back. */
export function addImportedModules(modules: readonly ImportedModule[]): () => void {
  if (modules.length > 0) lists.add(modules);
  return () => void lists.delete(modules);
}

export const importedModules = (): ImportedModule[] => [...lists].flat();

export function importedModuleAt(file: string | undefined): ImportedModule | undefined {
  return lists.size === 0 ? undefined : importedModules().find((module) => module.file === file);
}

export const isImportedId = (id: string): boolean => id.startsWith('./');

/** An object file may name a module that this program does not list. */
export const fileOfImported = (id: string): string =>
  importedModules().findLast((module) => module.id === id)?.file ?? resolve(id);
