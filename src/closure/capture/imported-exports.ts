import { types } from 'node:util';
import { importedModules } from '../imported-modules.ts';
import { constructorOf } from '../../serializer/natives.ts';
import { isFilled } from './module-state.ts';
import { dataMembersOf, moduleAt, type Reference } from './references.ts';
import { refreshScripts, scriptOfFile } from './scripts.ts';

// What the modules in `importOnExecutors` export. Unlike a package's exports, data among them is not copied either.

const MAX_DEPTH = 3;

let exported = new WeakMap<WeakKey, Reference>();

export const importedExport = (value: WeakKey): Reference | undefined => exported.get(value);

/** Looks at the exports again, since a module may have been loaded, or have assigned to one, since the last capture. */
export function indexImportedModules(): void {
  const modules = importedModules();
  exported = new WeakMap();
  if (modules.some(({ file }) => !scriptOfFile(file))) refreshScripts();
  for (const { file } of modules) {
    const script = scriptOfFile(file);
    const loaded = script && moduleAt(script);
    if (!loaded) continue;
    const queue: [unknown, string[]][] = [[loaded.exports, []]];
    for (const [value, path] of queue) {
      if (Object(value) !== value || exported.has(value as object)) continue;
      const object = value as object;
      const isExport = path.length <= (path[0] === 'default' ? 2 : 1);
      // Data below the exports may have been put there by the driver alone, as in a cache.
      if (isExport || !isFilled(object)) exported.set(object, { module: loaded.name, path });
      const hasParts = path.length === 0 || typeof object === 'function' || isFilled(object) || constructorOf(object);
      if (!hasParts || path.length === MAX_DEPTH || types.isProxy(object)) continue;
      for (const [key, member] of dataMembersOf(object, path.length === 0)) queue.push([member, [...path, key]]);
    }
  }
}
