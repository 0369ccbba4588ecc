// Runs random programs under random schedules, and lists each distinct failure, shrunk.
// Usage: npm run fuzz -- [COUNT] [SEED] [--first] [--json] [--remote]
// Case i is made from SEED + i, so `npm run fuzz -- 1 N` repeats the case with seed N.
// Seeds that are multiples of 3 run on a cluster or S3, and --remote takes only those.
import { parseArgs } from 'node:util';
import { check } from './programs.js';
import { caseOf, kindOf, shrink } from './search.js';

const { positionals, values } = parseArgs({ allowPositionals: true, options: { first: { type: 'boolean' }, json: { type: 'boolean' }, remote: { type: 'boolean' } } });
const [count = 10_000, seed = Math.floor(Math.random() * 1e9)] = positionals.map(Number);
if (!Number.isSafeInteger(count) || !Number.isSafeInteger(seed)) throw new Error('COUNT and SEED must be whole numbers.');
const say = values.json ? () => {} : console.log;

// What the engine throws outside any step of the simulator belongs to the case that is running.
let stray;
for (const name of ['uncaughtException', 'unhandledRejection']) process.on(name, (error) => (stray ??= error));

async function run(testCase) {
  stray = undefined;
  try {
    await check(testCase);
  } finally {
    await new Promise(setImmediate);
  }
  if (stray) throw new Error(`Uncaught: ${stray.message}`, { cause: stray });
}

const failures = new Map();
const cpuSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
say(`${count} cases from seed ${seed}`);
let done = 0;
while (done < count && !(values.first && failures.size > 0)) {
  const caseSeed = values.remote ? 3 * (Math.ceil(seed / 3) + done) : seed + done;
  done++;
  await run(caseOf(caseSeed)).catch(async (error) => {
    const kind = kindOf(error);
    if (failures.has(kind)) return failures.get(kind).seeds.push(caseSeed);
    const { testCase = caseOf(caseSeed), error: last, shrinks } = await shrink(caseSeed, kind, run);
    failures.set(kind, { kind, seeds: [caseSeed], shrinks, testCase });
    say(`\nSeed ${caseSeed} fails. After ${shrinks} shrinks:\n${JSON.stringify(testCase)}\n`, last ?? error, stray ?? '');
  });
  if (done % 1000 === 0) say(`${done} cases, ${failures.size} distinct failures, ${Math.round(done / cpuSeconds())} per CPU second`);
}
for (const { kind, seeds } of failures.values()) say(`${seeds.length} x ${kind} (seeds ${seeds.slice(0, 5).join(', ')})`);
say(`${done} cases in ${cpuSeconds().toFixed(1)} CPU seconds: ${failures.size === 0 ? 'all clean' : `${failures.size} distinct failures`}`);
if (values.json) console.log(JSON.stringify({ cases: done, failures: [...failures.values()] }));
process.exitCode = failures.size === 0 ? 0 : 1;
