// Prints how often the simulator takes each transition of the machines, and fails if it never takes one.
// Usage: node test/simulator/coverage.mjs [COUNT], after a build. Cases are those of `npm run fuzz -- COUNT 1`.
import * as fc from 'fast-check';
import { CORNERS } from './corners.js';
import { checkDurable, checkEarlyStops, durableCases } from './durable.js';
import { KILLS } from './kills.js';
import { LIFE_CYCLES } from './life-cycles.js';
import { check } from './programs.js';
import { RACES } from './races.js';
import { caseOf } from './search.js';
import { play } from './stories.js';
import { transitionCounter } from './transitions.js';

const [random, scripted] = [transitionCounter(), transitionCounter()];
for (let seed = 1; seed <= Number(process.argv[2] ?? 2000); seed++) {
  await check(caseOf(seed), { inspect: random.inspect }).catch((cause) => {
    throw new Error(`A case fails. To shrink it: npm run fuzz -- 1 ${seed}`, { cause });
  });
}
for (const scenario of Object.values({ ...RACES, ...CORNERS, ...KILLS, ...LIFE_CYCLES })) await play(scenario, scripted.inspect);
const durableRuns = fc.asyncProperty(durableCases, (testCase) => checkDurable(testCase, { inspect: random.inspect }));
await fc.assert(durableRuns, { seed: 1, numRuns: 80, unbiased: true });
await checkEarlyStops({ inspect: scripted.inspect });

const rows = random.counts().map(([name, count], index) => [count, scripted.counts()[index][1], name]);
for (const [first, second, name] of [['random', 'scenarios', 'transition'], ...rows]) {
  console.log(`${String(first).padStart(8)} ${String(second).padStart(10)}  ${name}`);
}
const missed = rows.filter(([first, second]) => first + second === 0);
for (const [, , name] of missed) console.log(`Never taken: ${name}`);
console.log(`${rows.length - missed.length} of ${rows.length} transitions taken.`);
process.exitCode = missed.length > 0 ? 1 : 0;
