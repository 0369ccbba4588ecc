import { cpSync, existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { folder, launch, ROOT } from '../support/index.js';
import { needsInstall } from '../support/needs.js';

export const tools = needsInstall(import.meta.dirname);

/** A file of a package that is installed in this folder, or else for the whole project. */
export const installed = (path) => [import.meta.dirname, ROOT].map((base) => join(base, 'node_modules', path)).find(existsSync);

/** An application with a copy of stagelet in its `node_modules`, since tools treat a link differently, and these packages. */
export function application(files, packages = []) {
  const path = folder(files);
  for (const name of ['package.json', 'dist']) cpSync(join(ROOT, name), join(path, 'node_modules/stagelet', name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules/stagelet/node_modules'), 'junction');
  for (const name of packages) {
    mkdirSync(dirname(join(path, 'node_modules', name)), { recursive: true });
    symlinkSync(installed(name), join(path, 'node_modules', name), 'junction');
  }
  return path;
}

/** Runs Node, which must succeed, and gives what it printed. */
export async function node(cwd, args, env) {
  const { code, stdout, stderr } = await launch(process.execPath, args, { cwd, env: { ...process.env, ...env } }).ended;
  expect(code, stderr || stdout).toBe(0);
  return stdout;
}

/** A program that prints the JSON of what a task, given as text, returns on each backend. */
export const printing = (task, backends, before = '') => `
  import { createContext } from 'stagelet';
  ${before}
  async function main() {
    const answers = [];
    for (const backend of ${JSON.stringify(backends)}) {
      const sc = createContext({ executors: 1, backend, maxFailures: 1 });
      answers.push(...(await sc.range(0, 1).mapAsync(${task}).collect()));
      await sc.stop();
    }
    console.log(JSON.stringify(answers));
  }
  export const done = main();`;
