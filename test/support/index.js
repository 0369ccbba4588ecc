import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createContext } from 'stagelet';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const BACKENDS = ['process', 'thread', 'inline'];

const EVENTS = [
  'jobStart', 'jobEnd', 'stageStart', 'stageEnd', 'attemptStart', 'attemptEnd', 'blockUpdated', 'executorAdded', 'executorLost',
];

/** A context of two executors that stops when the test ends, and its events so far, by name. */
export function start(options) {
  const sc = createContext({ executors: 2, progress: false, ...options });
  onTestFinished(() => sc.stop());
  const events = Object.fromEntries(EVENTS.map((name) => [name, []]));
  for (const name of EVENTS) sc.on(name, (event) => events[name].push(event));
  return { sc, events };
}

/** A folder with these files in it, which goes when the test ends. */
export function folder(files = {}) {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'test-')));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
  }
  return path;
}

/** A folder in which `import 'stagelet'` finds this checkout's build. */
export function project(files) {
  const path = folder(files);
  mkdirSync(join(path, 'node_modules'), { recursive: true });
  symlinkSync(ROOT, join(path, 'node_modules', 'stagelet'));
  return path;
}

/** Starts a program, which is killed if it outlives the test. `ended` gives its exit and all its output. */
export function launch(command, args, options) {
  const child = spawn(command, args, options);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name]?.setEncoding('utf8').on('data', (text) => (output[name] += text));
  onTestFinished(() => void child.kill('SIGKILL'));
  const ended = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
  return { child, output, ended };
}

/** What a promise rejects with. */
export function rejection(promise) {
  return promise.then((value) => Promise.reject(new Error(`Expected a rejection, but got ${JSON.stringify(value)}`)), (error) => error);
}
