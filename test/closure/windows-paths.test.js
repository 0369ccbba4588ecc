import { afterEach, describe, expect, test, vi } from 'vitest';
import { folder } from '../support/index.js';

const FILES = {
  'node_modules/@scope/top/lib/index.js': "module.exports = 'top';",
  'node_modules/@scope/top/node_modules/inner/index.js': "module.exports = 'nested inner';",
  'node_modules/inner/index.js': "module.exports = 'outer inner';",
};

afterEach(() => vi.restoreAllMocks());

describe.each(['on a worker', 'elsewhere'])('%s, a path from Windows', (where) => {
  async function modules() {
    vi.resetModules();
    vi.spyOn(process, 'cwd').mockReturnValue(folder(FILES));
    const loaded = await import('../../src/closure/modules.ts');
    if (where === 'on a worker') loaded.useWorkerPackages({ compare: async () => undefined, warn() {} });
    return loaded;
  }

  test.each([
    [String.raw`C:\app\node_modules\@scope\top\lib\index.js`, 'top'],
    [String.raw`C:\app\node_modules\@scope\top\node_modules\inner\index.js`, 'nested inner'],
    [String.raw`\\server\share\node_modules\.pnpm\inner@1.0.0\node_modules\inner\index.js`, 'outer inner'],
  ])('finds %s in the working folder', async (id, exports) => {
    expect(await (await modules()).loadModule({ id, esm: false })).toEqual({ exports });
  });

  test("gives a require that finds the working folder's packages", async () => {
    expect((await modules()).requireFor(String.raw`C:\app\main.cjs`)('inner')).toBe('outer inner');
  });
});
