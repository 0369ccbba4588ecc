import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createContext } from 'stagelet';
import { folder } from '../support/index.js';

export const upTo = (end, start = 0) => Array.from({ length: end - start }, (_, index) => start + index);
export const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
export const lines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');

/** A place in which programs run one after another. `note` gives its argument back, and lists it in the run's `calls`. */
export function workplace(files, common = {}) {
  const root = folder(files);
  const [log, state] = [join(root, 'calls'), join(root, 'state')];
  const note = (value) => {
    appendFileSync(log, `${JSON.stringify(value)}\n`);
    return value;
  };
  function takeCalls() {
    const calls = existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n').map((line) => JSON.parse(line)) : [];
    rmSync(log, { force: true });
    return calls;
  }
  async function run(program, options) {
    const sc = createContext({ backend: 'inline', executors: 2, progress: false, checkpointDir: state, ...common, ...options });
    const [events, stages] = [[], []];
    sc.on('durable', (event) => events.push(event)).on('stageStart', ({ kind }) => stages.push(kind));
    try {
      const result = await program(sc);
      return { result, calls: takeCalls(), event: events.at(-1), events, stages };
    } finally {
      await sc.stop();
    }
  }
  const stored = (ending) =>
    readdirSync(state, { recursive: true }).filter((name) => name.endsWith(ending)).sort().map((name) => join(state, name));
  return { root, state, note, run, takeCalls, stored, at: (name) => join(root, name) };
}

export function flipByte(path, position = -1) {
  const bytes = readFileSync(path);
  bytes[(position + bytes.length) % bytes.length] ^= 1;
  writeFileSync(path, bytes);
}
