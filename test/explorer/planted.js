import { relative } from 'node:path';
import { build } from 'esbuild';
import * as xstate from 'xstate';
import { BUGS } from '../simulator/bugs.js';
import { planted, ROOT } from '../simulator/plant.js';

/** The files of the machines that world.js composes. */
const COMPOSED = /^machines\/(task|driver-attempt|block-info|loading-gate|commit-right)/;

const editsOf = (name) => BUGS[name].filter(([file]) => COMPOSED.test(file));

/** The planted bugs that lie in those machines, wholly or in part. */
export const MACHINE_BUGS = Object.keys(BUGS).filter((name) => editsOf(name).length > 0);

/** The exports of `machines/index.ts`, with the part of a bug that lies in the machines. */
export async function machinesWith(name) {
  const files = planted(name, editsOf(name));
  const plant = ({ path }) => files.has(relative(ROOT, path)) ? { contents: files.get(relative(ROOT, path)), loader: 'ts' } : undefined;
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: ['machines/index.ts'],
    bundle: true,
    write: false,
    format: 'cjs',
    packages: 'external',
    plugins: [{ name: 'plant', setup: ({ onLoad }) => onLoad({ filter: /\.ts$/ }, plant) }],
  });
  const module = {};
  new Function('module', 'require', outputFiles[0].text)(module, () => xstate);
  return module.exports;
}
