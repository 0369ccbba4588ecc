import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createContext } from 'stagelet';
import { afterAll, onTestFinished } from 'vitest';
import { folder } from '../support/index.js';

/** Signals and notes that a test and its tasks share through a folder. */
class Board {
  constructor(path) {
    this.path = path;
  }

  raise(name) {
    writeFileSync(join(this.path, name), '');
  }

  has(name) {
    return existsSync(join(this.path, name));
  }

  async until(...names) {
    while (!names.every((name) => this.has(name))) await sleep(5);
  }

  note(value) {
    appendFileSync(join(this.path, 'notes'), `${JSON.stringify(value)}\n`);
  }

  notes() {
    return this.has('notes')
      ? readFileSync(join(this.path, 'notes'), 'utf8')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line))
      : [];
  }
}

export const newBoard = () => new Board(folder());

/** One context for a whole file. The function that it gives is called in each test, for the events of that test. */
export function sharedContext(options) {
  let sc;
  afterAll(() => sc?.stop());
  return () => {
    // On a loaded machine, a killed attempt may need longer than the usual grace period.
    sc ??= createContext({ executors: 2, progress: false, killGrace: 30_000, ...options });
    const events = {};
    for (const name of ['jobStart', 'jobEnd', 'stageStart', 'stageEnd', 'attemptStart', 'attemptEnd', 'executorLost']) {
      events[name] = [];
      sc.on(name, (event) => events[name].push(event));
    }
    onTestFinished(() => void sc.removeAllListeners());
    return { sc, events, board: newBoard() };
  };
}

/** The numbers below `count`, one in each partition. */
export const each = (sc, count) => sc.range(0, count, 1, count);

/** Runs a job of one task. */
export const inTask = async (sc, fn, options) => (await sc.runJob(each(sc, 1), fn, options))[0];

export const aborted = (signal) =>
  new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', resolve)));

export const endings = ({ attemptEnd }) =>
  attemptEnd.map(({ outcome, charged }) => outcome + (charged ? ', charged' : ''));

export const PATIENTLY = { timeout: 30_000, interval: 10 };
