import { existsSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { fromViteId } from '../recipes.ts';
import { isSandboxed } from '../realm.ts';
import { createRequire } from '../require.ts';
import { isProjectFile, vitestMocks } from '../vitest.ts';

// What an executor would load differently from a test, since Jest and Vitest mock and compile modules in one thread.

/** A module that an executor loads for itself. `specifier` is absent where it is computed. */
export interface Load {
  readonly specifier: string | undefined;
  readonly file: string;
  /** Whether the test, too, has the real module, so that only what that imports can differ. */
  readonly isActual?: boolean;
}

export interface Difference {
  /** A noun phrase. */
  readonly what: string;
  readonly isCertain: boolean;
}

const LOADING =
  /(?:\b(?:require|import)|__vite_ssr_dynamic_import__)\s*\(\s*(?:(['"`])([^'"`$]+)\1\s*[,)])?|\b(?:from|import)\s*['"]([^'"]+)['"]/g;

export const loadsIn = (text: string, file: string): Load[] =>
  Array.from(text.matchAll(LOADING), (match) => ({ specifier: match[2] ?? match[3], file }));

const mocked = (name: string): Difference => ({ what: `'${name}', which the test has mocked`, isCertain: true });

const perhapsMocked = (name: string): Difference => ({
  what: `a module that may be or import '${name}', which the test has mocked`,
  isCertain: false,
});

const withoutPrefix = (id: string): string => id.replace(/^node:/, '');

export function differenceIn(load: Load): Difference | undefined {
  const mocks = vitestMocks();
  if (mocks) return underVitest(load, mocks);
  return isSandboxed ? underJest(load) : undefined;
}

/** Packages never see Vitest's mocks. What a file of the project imports is known only once Vite has compiled it. */
function underVitest({ specifier, file, isActual }: Load, mocks: ReadonlyMap<string, string>): Difference | undefined {
  const id = specifier && withoutPrefix(fromViteId(specifier, file));
  const name = [...mocks].find(([mockId, raw]) => [mockId, raw].map(withoutPrefix).includes(id!))?.[1];
  if (name && !isActual) return mocked(name);
  return mocks.size > 0 && (!id || isProjectFile(id)) ? perhapsMocked([...mocks.values()][0]!) : undefined;
}

/** As Jest does, with the project's `moduleNameMapper`. A virtual mock has nothing but its name. */
function resolve(specifier: string, file: string): string {
  try {
    return withoutPrefix(createRequire(file).resolve(specifier));
  } catch {
    return specifier;
  }
}

function underJest({ specifier, file, isActual }: Load): Difference | undefined {
  const mocks = jestMocks();
  if (!specifier) return mocks.size > 0 ? perhapsMocked([...mocks.values()][0]!) : undefined;
  const target = resolve(specifier, file);
  if (STAGELET.test(target)) return undefined;
  const name = mockBehind(isActual ? factsOf(target).imports : [[target, specifier]], mocks);
  if (name) return mocked(name);
  const nodeCanLoad = Reflect.get(process.features, 'typescript') && /\.[cm]?ts$/.test(specifier);
  if (!/\.[cm]?tsx?$/.test(target) || nodeCanLoad) return undefined;
  return { what: `'${specifier}', which is TypeScript that only Jest compiles`, isCertain: true };
}

/** Executors have a stagelet of their own, which is not to see mocks. */
const STAGELET = /[\\/]dist[\\/]for-jest[\\/]/;

/** Jest mocks a module for every importer, packages included. */
function mockBehind(modules: Named, mocks: ReadonlyMap<string, string>): string | undefined {
  if (mocks.size === 0 && !existsSync('__mocks__')) return undefined;
  const reached = new Map(modules);
  for (const [id, name] of reached) {
    if (mocks.has(id)) return mocks.get(id);
    if (isBuiltin(id) || STAGELET.test(id)) continue;
    // A package that has a file in this folder is mocked without being asked for.
    if (['js', 'cjs', 'ts'].some((extension) => existsSync(join('__mocks__', `${name}.${extension}`)))) return name;
    for (const [next, nextName] of factsOf(id).imports) if (!reached.has(next)) reached.set(next, nextName);
  }
  return undefined;
}

const MOCKING = /\.\s*(?:mock|doMock|setMock|unstable_mockModule)\s*\(\s*(['"`])([^'"`]+)\1/g;

/** Modules, each by its file or built-in name, with the specifier that named it. */
type Named = readonly (readonly [id: string, specifier: string])[];

const facts = new Map<string, { readonly imports: Named; readonly mocks: Named }>();

function factsOf(file: string): { readonly imports: Named; readonly mocks: Named } {
  if (!facts.has(file)) {
    const text = /\.[cm]?[jt]sx?$/.test(file) && existsSync(file) ? readFileSync(file, 'utf8') : '';
    const code = text.replace(/^\s*(?:\/\/|\/?\*).*$/gm, '');
    const named = (specifiers: string[]): Named => specifiers.map((specifier) => [resolve(specifier, file), specifier]);
    facts.set(file, {
      imports: named(loadsIn(code, file).flatMap(({ specifier }) => specifier ?? [])),
      mocks: named(Array.from(code.matchAll(MOCKING), (match) => match[2]!)),
    });
  }
  return facts.get(file)!;
}

/** Jest does not say what it has mocked, so this reads the files of the project that the test has loaded. */
function jestMocks(): ReadonlyMap<string, string> {
  const matchers = Reflect.get(globalThis, Symbol.for('$$jest-matchers-object')) as { state: { testPath: string } };
  const testFile = matchers?.state.testPath;
  if (!testFile) return new Map();
  const files = [testFile, ...Object.keys(createRequire(testFile).cache)].filter(isProjectFile);
  return new Map(files.flatMap((file) => factsOf(file).mocks));
}
