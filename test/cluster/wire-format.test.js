import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, launch, project, rejection, start } from '../support/index.js';
import { natsServer, startCluster } from './support.js';

/** Variables under which Node marks what it serialises as a later V8 does. Node 27's format is 16. */
function writing(format) {
  const script = `const v8 = require('node:v8');
    const { serialize, Serializer } = v8;
    const mark = (bytes) => ((bytes[bytes.indexOf(0xff) + 1] = ${format}), bytes);
    v8.serialize = (value) => mark(serialize(value));
    v8.Serializer = class extends Serializer { releaseBuffer() { return mark(super.releaseBuffer()); } };
    require('node:module').syncBuiltinESMExports();`;
  return { NODE_OPTIONS: `--require "${join(folder({ 'newer.cjs': script }), 'newer.cjs')}"` };
}

/** Saves objects that V8 has to serialise. */
async function saveWith(env) {
  const cwd = project({
    'main.mjs': `import { createContext } from 'stagelet';
      await createContext({ executors: 2 }).range(0, 4, 1, 2).map((x) => [x, new Map([[x, /a/]])]).sortByKey().saveAsObjectFile('out');`,
  });
  expect(await launch(process.execPath, ['main.mjs'], { cwd, env: { ...process.env, ...env } }).ended).toMatchObject({ code: 0, stderr: '' });
  return join(cwd, 'out');
}

const SAVED = [0, 1, 2, 3].map((x) => [x, new Map([[x, /a/]])]);

test("an object file from a Node that writes V8's format 16 opens in this one", async () => {
  expect(await start({ backend: 'inline' }).sc.objectFile(await saveWith(writing(16))).collect()).toEqual(SAVED);
});

test('data in a format that this Node cannot read is refused with the remedy', async () => {
  const { fromBytes, toBytes } = await import('../../src/serializer/format.ts');
  expect(() => fromBytes(toBytes([1]).fill(99, 2, 3))).toThrow(/V8's format 99.*Use a Node as new as the one that wrote it/);
});

natsServer.describe('between machines whose Node differs', () => {
  test('a driver and a worker that write format 16 work with a worker that reads only 15', async () => {
    const cluster = await startCluster(['old']);
    await cluster.startWorker('new', { env: writing(16) });
    const out = await saveWith({ ...writing(16), STAGELET_BACKEND: cluster.url });
    expect(await start({ backend: cluster.url }).sc.objectFile(out).repartition(2).sortByKey().collect()).toEqual(SAVED);
  });

  test('a worker that writes an unknown format is refused with the remedy', async () => {
    const { url } = await startCluster(['future'], {}, { env: writing(17) });
    const error = await rejection(start({ backend: url }).sc.range(0, 1).count());
    expect(error.message).toMatch(/'future' runs Node .* format 17, but this program's Node .* uses format 15. Run both on the same major version/);
  });
});
