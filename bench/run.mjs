// Runs the benchmark jobs on stagelet and its peers, checks every answer, and prints stagelet's time over each peer's.
import { availableParallelism, cpus } from 'node:os';
import { Option, program } from 'commander';
import { ANSWERS, measure, PEER_JOBS, withInputs } from './jobs.mjs';

program
  .name('npm run bench --')
  .addOption(new Option('--jobs <names...>', 'the jobs to run').choices(PEER_JOBS.stagelet).default(PEER_JOBS.stagelet))
  .addOption(
    new Option('--peers <names...>', 'what to compare with; all but one-thread need micromamba, and Spark needs Java 17')
      .choices(Object.keys(PEER_JOBS).slice(1))
      .default(['one-thread']),
  )
  .option('--runs <count>', 'runs of each job, of which the best counts', Number, 3)
  .option('--data <folder>', 'inputs from both generate.mjs scripts; by default 700 MB are made and removed')
  .option('--growth [folder]', 'instead of the peers, compare with ten times the data or tasks; by default 7 GB are made')
  .parse();
const { jobs, peers, runs, data, growth } = program.opts();
if (!Number.isInteger(runs) || runs < 1) program.error('error: --runs must be a whole number above 0');

const printRow = (cells) => console.log(`| ${cells.join(' | ')} |`);
const printHead = (cells) => [cells, cells.map(() => '---')].forEach(printRow);
const describe = ({ seconds, peakBytes }) => `${seconds.toFixed(2)} s, ${Math.round(peakBytes / 2 ** 20)} MB`;

async function compareWithPeers(folder) {
  printHead(['job', 'stagelet', ...peers]);
  for (const job of jobs) {
    const own = await measure('stagelet', job, { folder, runs });
    const cells = [];
    for (const peer of peers) {
      const theirs = PEER_JOBS[peer].includes(job) && (await measure(peer, job, { folder, runs }));
      cells.push(theirs ? `**${(own.seconds / theirs.seconds).toFixed(2)}** (${describe(theirs)})` : '');
    }
    printRow([job, describe(own), ...cells]);
  }
}

async function compareWithTenfold(folder, largeFolder) {
  printHead(['job', 'as given', 'ten times', 'growth']);
  for (const job of jobs.filter((name) => ANSWERS[name][10])) {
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
console.log('\nEvery answer was right.');
