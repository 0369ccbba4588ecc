// Runs the benchmark jobs on stagelet and its peers, checks every answer, and prints stagelet's time over each peer's.
import { availableParallelism, cpus } from 'node:os';
import { Option, program } from 'commander';
import { JOBS } from './catalog.mjs';
import { measure, withInputs } from './jobs.mjs';

program
  .name('npm run bench --')
  .addOption(new Option('--jobs <names...>', 'the jobs to run; the last two need nats-server').choices(Object.keys(JOBS)).default(Object.keys(JOBS), 'all'))
  .addOption(
    new Option('--peers <names...>', 'what to compare with; the last three need micromamba, and Spark needs Java 17')
      .choices(['one-thread', 'duckdb', 'process', 'spark', 'pyspark', 'dask'])
      .default(['one-thread', 'duckdb', 'process']),
  )
  .option('--baseline <folder>', 'a built checkout of another version, to compare with too')
  .option('--runs <count>', 'runs of each job, of which the best counts', Number, 3)
  .option('--rounds <count>', 'times that the sides take turns, each in a new process, which evens out a noisy machine', Number, 1)
  .option('--data <folder>', "inputs from both generate.mjs scripts and sql.mjs's `prepare`; by default 750 MB are made and removed")
  .option('--growth [folder]', 'instead of the peers, compare with ten times the data or tasks; by default 7.5 GB are made')
  .parse();
const { jobs, peers, baseline, runs, rounds, data, growth } = program.opts();
for (const [name, count] of Object.entries({ runs, rounds }))
  if (!Number.isInteger(count) || count < 1) program.error(`error: --${name} must be a whole number above 0`);

const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);
const printHead = (cells) => [cells, cells.map(() => '---')].forEach(printRow);

function describe({ seconds, peakBytes, driverMB, executorMB }) {
  const parts = driverMB === undefined ? '' : ` (driver ${driverMB} MB, an executor ${executorMB} MB)`;
  return `${seconds.toFixed(2)} s, ${Math.round(peakBytes / 2 ** 20)} MB${parts}`;
}

/** The best measurement of each side over all rounds. A side gives nothing if it cannot run the job. */
async function inTurns(sides) {
  const best = [];
  for (let round = 0; round < rounds; round++) {
    for (const at of round % 2 === 0 ? sides.keys() : [...sides.keys()].reverse()) {
      const latest = await sides[at]();
      if (!best[at] || latest?.seconds < best[at].seconds) best[at] = latest;
    }
  }
  return best;
}

async function compareWithPeers(folder) {
  printHead(['job', 'stagelet', ...(baseline ? ['baseline'] : []), ...peers]);
  for (const job of jobs) {
    const canRun = (peer) => JOBS[job].peers.includes(peer) && !JOBS[job].isAlone;
    const [own, older, ...others] = await inTurns([
      () => measure('stagelet', job, { folder, runs }),
      // An older version may lack what a job needs.
      () => baseline && measure('stagelet', job, { folder, runs, checkout: baseline }).catch(() => undefined),
      ...peers.map((peer) => () => (canRun(peer) ? measure(peer, job, { folder, runs }) : undefined)),
    ]);
    const compare = (theirs) => (theirs ? `**${(own.seconds / theirs.seconds).toFixed(2)}** (${describe(theirs)})` : '');
    printRow([job, describe(own), ...(baseline ? [compare(older) || 'fails'] : []), ...others.map(compare)]);
  }
}

async function compareWithTenfold(folder, largeFolder) {
  printHead(['job', 'as given', 'ten times', 'growth']);
  for (const job of jobs.filter((name) => !JOBS[name].isOneSize)) {
    const [small, large] = await inTurns([
      () => measure('stagelet', job, { folder, runs }),
      () => measure('stagelet', job, { folder: largeFolder, runs, scale: 10 }),
    ]);
    printRow([job, describe(small), describe(large), `**${(large.seconds / small.seconds).toFixed(1)}**`]);
  }
}

console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, best of ${runs * rounds}.`);
console.log("Ratios are stagelet's time over the other's. Memory is the peak of all processes together, on Linux only.\n");
await withInputs(data, 1, (folder) =>
  growth ? withInputs(growth === true ? undefined : growth, 10, (large) => compareWithTenfold(folder, large)) : compareWithPeers(folder),
);
console.log(`\nEvery answer was right${baseline ? ', but where the baseline fails' : ''}.`);
