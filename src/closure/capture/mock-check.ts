import { Name } from '../compile.ts';
import { ClosureError } from '../errors.ts';
import { fileOfImported, isImportedId } from '../imported-modules.ts';
import { workingFile } from '../modules.ts';
import { isSandboxed } from '../realm.ts';
import { USE_INLINE } from '../recipes.ts';
import { vitestRoot } from '../vitest.ts';
import { differenceIn, type Load, loadsIn } from './mocked-modules.ts';
import { spyReachedBy } from './mocks.ts';
import type { Packer } from './packer.ts';

const LOADERS = ['require', Name.import, '__vite_ssr_dynamic_import__'];

function loadsOf({ sites, allModules }: Packer): Load[] {
  const byFunctions = sites
    .filter(({ analysis }) => LOADERS.some((name) => analysis.free.has(name)))
    .flatMap(({ source, script }) => loadsIn(source, script.file ?? workingFile()));
  // A reference is to what the test itself got from a module. What that module imports in its turn may be mocked.
  const byReference = allModules
    .filter(({ id }) => !id.startsWith('node:'))
    .map(({ id }) => ({ specifier: isImportedId(id) ? fileOfImported(id) : id, file: workingFile(), isActual: true }));
  return [...byFunctions, ...byReference];
}

/** For executors outside the test's thread: throws where they would miss a mock, and warns where they might. */
export function refuseMocks(packer: Packer, subject: string, warn?: (message: string) => void): void {
  if (!isSandboxed && vitestRoot() === undefined) return;
  const refusal = (what: string, path = ''): Error =>
    new ClosureError(`Cannot send ${subject} to the executors: it ${what}. ${USE_INLINE}`, path);

  const captured = new Map([...packer.functions.values()].map(({ site, variables }) => [site, variables]));
  const path =
    packer.mocks[0] ?? packer.sites.map((site) => spyReachedBy(site, captured.get(site) ?? [])).find(Boolean);
  if (path !== undefined) throw refusal(path ? `uses \`${path}\`, which is a mock` : 'is a mock', path);

  const differences = loadsOf(packer).flatMap((load) => differenceIn(load) ?? []);
  const certain = differences.find(({ isCertain }) => isCertain);
  if (certain) throw refusal(`loads ${certain.what}`);
  if (differences[0]) warn?.(`Executors get no mocks, and ${subject} loads ${differences[0].what}. ${USE_INLINE}`);
}
