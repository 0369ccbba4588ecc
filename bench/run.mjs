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
  .option('--data <folder>', "inputs from both generate.mjs scripts and sql.mjs's `prepare`; by default 750 MB are made and removed")
  .option('--growth [folder]', 'instead of the peers, compare with ten times the data or tasks; by default 7.5 GB are made')
  .parse();
const { jobs, peers, baseline, runs, data, growth } = program.opts();
if (!Number.isInteger(runs) || runs < 1) program.error('error: --runs must be a whole number above 0');

const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);
const printHead = (cells) => [cells, cells.map(() => '---')].forEach(printRow);

function describe({ seconds, peakBytes, driverMB, executorMB }) {
  const parts = driverMB === undefined ? '' : ` (driver ${driverMB} MB, an executor ${executorMB} MB)`;
  return `${seconds.toFixed(2)} s, ${Math.round(peakBytes / 2 ** 20)} MB${parts}`;
}

async function compareWithPeers(folder) {
  printHead(['job', 'stagelet', ...(baseline ? ['baseline'] : []), ...peers]);
  for (const job of jobs) {
    const own = await measure('stagelet', job, { folder, runs });
    const compare = (theirs) => `**${(own.seconds / theirs.seconds).toFixed(2)}** (${describe(theirs)})`;
    const cells = [];
    // An older version may lack what a job needs.
    if (baseline) cells.push(await measure('stagelet', job, { folder, runs, checkout: baseline }).then(compare, () => 'fails'));
    for (const peer of peers) {
      const canRun = JOBS[job].peers.includes(peer) && !JOBS[job].isAlone;
      cells.push(canRun ? compare(await measure(peer, job, { folder, runs })) : '');
    }
    printRow([job, describe(own), ...cells]);
  }
}

async function compareWithTenfold(folder, largeFolder) {
  printHead(['job', 'as given', 'ten times', 'growth']);
  for (const job of jobs.filter((name) => !JOBS[name].isOneSize)) {
    const small = await measure('stagelet', job, { folder, runs });
    const large = await measure('stagelet', job, { folder: largeFolder, runs, scale: 10 });
    printRow([job, describe(small), describe(large), `**${(large.seconds / small.seconds).toFixed(1)}**`]);
  }
}

console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, best of ${runs}.`);
console.log("Ratios are stagelet's time over the other's. Memory is the peak of all processes together, on Linux only.\n");
await withInputs(data, 1, (folder) =>
  growth ? withInputs(growth === true ? undefined : growth, 10, (large) => compareWithTenfold(folder, large)) : compareWithPeers(folder),
);
console.log(`\nEvery answer was right${baseline ? ', but where the baseline fails' : ''}.`);
