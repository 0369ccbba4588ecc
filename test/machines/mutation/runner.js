// Runs the tests of the machines for Stryker, in Stryker's own worker. Most mutants change a chart as its module loads,
// for which Vitest would start afresh each time. Here the tests and the machines are bundled once, and a mutant costs one
// evaluation of that bundle and the tests up to the first that fails.
import { readFileSync } from 'node:fs';
import { format } from 'node:util';
import { Script } from 'node:vm';
import { build } from 'esbuild';
import * as fc from 'fast-check';
import { globSync } from 'tinyglobby';
import { expect } from 'vitest';
import * as xstate from 'xstate';

const stryker = (globalThis.__stryker__ ??= {});
const CALL = new Script('__mutationCall__()');

/** A survivor pays for every test, so a property gets only its first few cases, and what its test does next is skipped. */
const CASES = 30;
const ENOUGH = Symbol('enough');
const briefFastCheck = {
  ...fc,
  assert(property, options) {
    fc.assert(property, { ...options, numRuns: CASES, endOnFailure: true });
    throw ENOUGH;
  },
};

/** Makes an endless loop of eventless transitions throw, which is quicker than the time limit. */
const boundedXstate = {
  ...xstate,
  setup(implementations) {
    const { createMachine, ...rest } = xstate.setup(implementations);
    return { ...rest, createMachine: (config) => createMachine({ ...config, options: { maxIterations: 200 } }) };
  },
};

/** As much of Vitest as these tests use. */
function collector(tests) {
  const titles = [];
  const withEach = (declare) =>
    Object.assign(declare, {
      each: (rows) => (title, body) =>
        rows.map((row) => (Array.isArray(row) ? row : [row])).forEach((row) => declare(format(title, row[0]), () => body(...row))),
    });
  return {
    expect,
    test: withEach((title, run) => tests.push({ id: String(tests.length), name: [...titles, title].join(' > '), run })),
    describe: withEach((title, body) => {
      titles.push(title);
      body();
      titles.pop();
    }),
  };
}

/** Gives what went wrong, if anything did. A mutant may loop for ever, and xstate throws an actor's error from a timer. */
function problemOf(run, timeout) {
  const { setTimeout } = globalThis;
  const timers = [];
  Object.assign(globalThis, { __mutationCall__: run, setTimeout: (callback) => timers.push(callback) });
  try {
    if (CALL.runInThisContext({ timeout }) instanceof Promise) return 'The tests of the machines must be synchronous.';
    for (const callback of timers) callback();
  } catch (error) {
    if (error !== ENOUGH) return String(error?.message ?? error);
  } finally {
    globalThis.setTimeout = setTimeout;
  }
}

export class Runner {
  #evaluate;
  /** By test, from the dry run: its time, and the mutants that it reaches. */
  #measured = [];
  /** By file, the tests that reach its code. The one that killed the last mutant comes first. */
  #orders = new Map();
  /** The mutants that are reached while the modules load. */
  #staticMutants;

  capabilities() {
    return { reloadEnvironment: true };
  }

  async init() {
    const files = globSync('test/machines/**/*.test.js', { ignore: '**/node_modules/**' }).sort();
    const { outputFiles } = await build({
      stdin: { contents: files.map((file) => `import './${file}';`).join('\n'), resolveDir: process.cwd() },
      bundle: true,
      write: false,
      format: 'cjs',
      packages: 'external',
    });
    this.#evaluate = new Function('require', outputFiles[0].text);
    this.#measure();
  }

  dryRun() {
    const tests = this.#measured.map(({ id, name, timeSpentMs, problem }) => ({ id, name, timeSpentMs, status: problem ? 1 : 0, failureMessage: problem }));
    return { status: 'complete', tests };
  }

  mutantRun({ activeMutant, sandboxFileName }) {
    stryker.activeMutant = activeMutant.id;
    let tests;
    const killed = (failureMessage, id) => ({ status: 'killed', killedBy: id ? [id] : [], failureMessage, nrOfTests: 1 });
    const loadProblem = problemOf(() => (tests = this.#load()), 10_000);
    if (loadProblem) return killed(loadProblem);
    const order = this.#orderFor(sandboxFileName);
    const isStatic = activeMutant.id in this.#staticMutants;
    const relevant = order.filter(({ reaches }) => isStatic || activeMutant.id in reaches);
    for (const test of relevant) {
      const problem = problemOf(tests[test.id].run, 2000 + 10 * test.timeSpentMs);
      if (!problem) continue;
      order.unshift(...order.splice(order.indexOf(test), 1));
      return killed(problem, test.id);
    }
    return { status: 'survived', nrOfTests: relevant.length };
  }

  #load() {
    const tests = [];
    const packages = { vitest: collector(tests), 'fast-check': briefFastCheck, xstate: boundedXstate };
    this.#evaluate((name) => packages[name] ?? expect.unreachable(`The tests of the machines cannot import ${name}.`));
    return tests;
  }

  #measure() {
    this.#measured = this.#load().map(({ id, name }) => {
      // Each test gets new modules, or what one test had made a machine remember would hide that code from the next.
      const { run } = this.#load()[id];
      stryker.currentTestId = id;
      const startedAt = performance.now();
      const problem = problemOf(run, 120_000);
      stryker.currentTestId = undefined;
      return { id, name, problem, timeSpentMs: Math.ceil(performance.now() - startedAt), reaches: stryker.mutantCoverage.perTest[id] ?? {} };
    });
    this.#staticMutants = stryker.mutantCoverage.static;
  }

  #orderFor(file) {
    if (!this.#orders.has(file)) {
      const ids = [...readFileSync(file, 'utf8').matchAll(/stryMutAct_\w+\("(\d+)"\)/g)].map(([, id]) => id);
      // A test that runs no mutated function may still look at a chart.
      const bears = ({ reaches }) => Object.keys(reaches).length === 0 || ids.some((id) => id in reaches);
      this.#orders.set(file, this.#measured.filter(bears).sort((a, b) => a.timeSpentMs - b.timeSpentMs));
    }
    return this.#orders.get(file);
  }
}
