import { existsSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { createRequire } from './require.ts';

// Vitest compiles a project's own modules with Vite, so Node alone cannot load them.

/** What Vitest puts among the globals of a test. */
interface VitestGlobals {
  __vitest_worker__?: {
    config: { root: string };
    evaluatedModules?: { idToModuleMap: Map<string, { exports?: unknown }> };
  };
  __vitest_mocker__?: {
    moduleRunner: { import(id: string): Promise<unknown> };
    importActual(id: string, importer: string): Promise<unknown>;
    getMockerRegistry(): { registryById: Map<string, { raw: string }> };
    /** `pendingIds` is what `vi.doMock` asked for since the last import. */
    constructor: { pendingIds: { action: string; id: string }[] };
  };
}

interface Vite {
  createServer(config: object): Promise<ViteServer>;
}

interface ViteServer {
  ssrLoadModule(id: string): Promise<unknown>;
}

const vitest = globalThis as VitestGlobals;

/** The project's folder, if this thread runs a test of Vitest. */
export const vitestRoot = (): string | undefined => vitest.__vitest_worker__?.config.root;

/** The modules that the test has mocked, by Vitest's id for each, with the name that the test used. */
export function vitestMocks(): Map<string, string> | undefined {
  const mocker = vitest.__vitest_mocker__;
  if (!mocker) return undefined;
  const settled = Array.from(mocker.getMockerRegistry().registryById, ([id, { raw }]) => [id, raw] as const);
  const pending = mocker.constructor.pendingIds.filter(({ action }) => action === 'mock');
  return new Map([...settled, ...pending.map(({ id }) => [id, id] as const)]);
}

/** Whether the object is the exports of a module that Vitest has run, or that the factory given to `vi.mock` made. */
export const isVitestModule = (value: object): boolean =>
  [...(vitest.__vitest_worker__?.evaluatedModules?.idToModuleMap.values() ?? [])].some(
    ({ exports }) => exports === value,
  );

let viteRoot: string | undefined;
let server: Promise<ViteServer> | undefined;

/** Called on an executor, with the driver's `vitestRoot()`. */
export function adoptVitestRoot(root: string | undefined): void {
  viteRoot = root;
}

/** Where Vitest looks for its configuration, in order. */
const CONFIG_FILES = ['vitest', 'vite'].flatMap((tool) =>
  ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'].map((extension) => `${tool}.config.${extension}`),
);

/** The project's own Vite, with its aliases and plug-ins. It opens no port and watches nothing. */
async function startVite(root: string): Promise<ViteServer> {
  const manifest = createRequire(join(root, '[eval]')).resolve('vitest/package.json');
  const url = pathToFileURL(createRequire(manifest).resolve('vite')).href;
  const vite = (await import(/* webpackIgnore: true */ url)) as Vite;
  const withTestAliases = {
    name: 'stagelet',
    config: ({ test }: { test?: { alias?: object } }) => ({ resolve: { alias: test?.alias } }),
  };
  return vite.createServer({
    root,
    mode: 'test',
    configFile: CONFIG_FILES.map((name) => join(root, name)).find(existsSync) ?? false,
    logLevel: 'silent',
    appType: 'custom',
    plugins: [withTestAliases],
    server: { middlewareMode: true, watch: null, ws: false, hmr: false },
    optimizeDeps: { noDiscovery: true, include: [] },
    ssr: { external: ['stagelet'] },
  });
}

/**
 * Imports a module as Vitest does, or gives nothing if the program is not one of its tests. Only the thread of the test
 * has its mocks.
 */
export function importWithVite(id: string, { mocks }: { mocks: boolean }): Promise<unknown> | undefined {
  const mocker = vitest.__vitest_mocker__;
  if (mocker) return mocks ? mocker.moduleRunner.import(id) : mocker.importActual(id, id);
  if (viteRoot === undefined || !isProjectFile(id)) return undefined;
  server ??= startVite(viteRoot);
  return server.then((started) => started.ssrLoadModule(id));
}

/** Vitest leaves built-ins and packages to Node. */
export const isProjectFile = (id: string): boolean => isAbsolute(id) && !/[\\/]node_modules[\\/]/.test(id);
