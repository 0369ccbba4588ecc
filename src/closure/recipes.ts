import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { fromFile, importerFor, requireFor, resolverFor } from './modules.ts';
import { privateView } from '../serializer/privates.ts';
import { importWithVite } from './vitest.ts';

type Callable = (...args: unknown[]) => unknown;

/** Vitest rewrites the specifier in `import()` to a path from a root that lies somewhere above the file. */
export function fromViteId(id: string, file: string): string {
  if (id.startsWith('/@fs/')) return fileURLToPath(`file:${id.slice('/@fs'.length)}`);
  if (id.startsWith('/@id/')) return id.slice('/@id/'.length);
  for (let root = file; id.startsWith('/') && root !== dirname(root); root = dirname(root)) {
    if (existsSync(join(dirname(root), id))) return join(dirname(root), id);
  }
  return fromFile(id, file);
}

function viteImport(id: string, file: string): Promise<unknown> {
  const target = fromViteId(id, file);
  const specifier = isAbsolute(target) ? pathToFileURL(target).href : target;
  return importWithVite(target, { mocks: true }) ?? importerFor(file)(specifier);
}

const mocks = new Map<string, object>();

/** Gives the id by which an executor in this very thread finds a test's mock. */
export function idOfMock(mock: object): string {
  const id = [...mocks].find(([, known]) => known === mock)?.[0] ?? randomUUID();
  mocks.set(id, mock);
  return id;
}

export const USE_INLINE =
  "Use createContext({ backend: 'inline' }) or set STAGELET_BACKEND=inline, so that tasks run in the test's own thread.";

/** Values that cannot be copied, but can be made again from inputs that can. */
export const RECIPES = {
  bound: (target: Callable, self: unknown, ...args: unknown[]): object =>
    Function.prototype.bind.call(target, self, ...args),
  promisified: (original: Callable): object => promisify(original),
  require: (file: string): object => requireFor(file),
  import: (file: string): object => importerFor(file).bind(undefined),
  viteImport:
    (file: string): object =>
    (id: string) =>
      viteImport(id, file),
  meta: (file: string): object => ({
    url: pathToFileURL(file).href,
    filename: file,
    dirname: dirname(file),
    resolve: (specifier: string) => resolverFor(file)(specifier),
  }),
  privates: privateView,
  /** What Babel and SWC wrap a `require` in for `import()`. Their own function keeps a WeakMap, which cannot travel. */
  namespace: (): object => (exports: { __esModule?: boolean } | undefined, asNodeDoes?: boolean) =>
    exports?.__esModule && !asNodeDoes ? exports : { ...exports, default: exports },
  mock: (id: string): object => mocks.get(id) ?? missing(`A task called a mock that only the test has. ${USE_INLINE}`),
  /** The executor's global object, under the globals that the program set on the driver. */
  globals: (own: object): object =>
    new Proxy(own, {
      get: (_, key) => Reflect.get(Object.hasOwn(own, key) ? own : globalThis, key),
      set: (_, key, value) => Reflect.set(Object.hasOwn(own, key) ? own : globalThis, key, value),
      has: (_, key) => key in own || key in globalThis,
    }),
};

export type RecipeName = keyof typeof RECIPES;

/** For each value that a recipe made, the recipe and its inputs, so that the value can be captured again. */
export const madeFrom = new WeakMap<object, readonly [RecipeName, ...unknown[]]>();

/** Takes the place of something that a record's class refers to, but that could not travel with it. */
export function missing(message: string): object {
  const fail = (): never => {
    throw new Error(message);
  };
  return new Proxy(function () {}, { get: fail, set: fail, has: fail, apply: fail, construct: fail });
}
