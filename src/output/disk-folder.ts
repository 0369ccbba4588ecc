import { basename, dirname, join } from 'node:path';
import type { Disk } from '../ports/index.ts';
import type { Store } from './marked-folder.ts';

/** A disk, for a commit that is written for a store of objects. */
export function storeOnDisk(disk: Disk): Store {
  const isLink = async (path: string): Promise<boolean> =>
    (await disk.realPath(path)) !== join(await disk.realPath(dirname(path)), basename(path));

  /**
   * The paths of the files, links and empty folders under a path, or the path itself if it is one. A link is followed
   * only if it stands for a partition, since removing what any other leads to would reach outside the output.
   */
  async function leavesAt(path: string, isRoot = false): Promise<string[]> {
    let names: string[] = [];
    try {
      const found = await disk.namesIn(path);
      if (isRoot || basename(path).includes('=') || !(await isLink(path))) names = found;
    } catch (error) {
      if (!['ENOTDIR', 'ENOENT'].includes((error as NodeJS.ErrnoException).code!)) throw error;
    }
    const leaves: string[][] = [];
    for (const name of names.sort()) leaves.push(await leavesAt(`${path}/${name}`));
    return names.length === 0 ? [path] : leaves.flat();
  }
  return {
    contentsOf: async (path) => (await leavesAt(path, true)).filter((leaf) => leaf !== path),
    async putEmpty(path) {
      await disk.makeFolder(dirname(path));
      if (!(await disk.exists(path))) (await disk.create(path)).close();
    },
    remove: (path) => disk.remove(path),
  };
}

/**
 * Makes the folders of some parts, given by their paths from `root`. On a disk that ignores case, `k=a` would lead into
 * `k=A`, and its records would be read back with that value, so that is refused.
 */
export async function makeFolders(disk: Disk, root: string, folders: readonly string[], output: string): Promise<void> {
  const namesIn = new Map<string, Set<string>>();
  await disk.makeFolder(root);
  for (const folder of folders) {
    let parent = root;
    for (const name of folder.split('/').slice(0, -1)) {
      const names = namesIn.get(parent) ?? new Set(await disk.namesIn(parent));
      namesIn.set(parent, names);
      const path = join(parent, name);
      // Another save may have made the folder since the listing.
      if (!names.has(name) && (await disk.exists(path)) && !(await disk.namesIn(parent)).includes(name)) {
        const reason = `the disk takes ${name} for another folder, whose name differs only in case or in its accents`;
        throw new Error(`Cannot write ${output}: ${reason}. Map such values to one spelling.`);
      }
      if (!names.has(name)) await disk.makeFolder(path);
      names.add(name);
      parent = path;
    }
  }
}
