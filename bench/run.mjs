// Runs the benchmark jobs on stagelet and its peers, checks every answer, and prints stagelet's time over each peer's.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Option, program } from 'commander';

/** At scale 1, seed 1. */
const ANSWERS = {
  start: '3',
  tasks: '12502500',
  wordcount: '187675 1022814',
  sort: '2000000 aaaadiolpv zzzzvoywzp',
  pagerank: '4477.955',
  kmeans: '5889.523',
};
const ALL_JOBS = Object.keys(ANSWERS);

const file = (name) => fileURLToPath(new URL(`peers/${name}`, import.meta.url));
const PEERS = {
  stagelet: { command: [process.execPath, file('stagelet.mjs')], jobs: ALL_JOBS },
  'one-thread': {
    command: [process.execPath, '--max-old-space-size=8192', file('one-thread.mjs')],
    jobs: ['wordcount', 'sort', 'pagerank', 'kmeans'],
  },
  spark: { command: [file('run'), 'spark'], jobs: ALL_JOBS },
  pyspark: { command: [file('run'), 'pyspark'], jobs: ALL_JOBS.filter((job) => job !== 'tasks') },
  dask: { command: [file('run'), 'dask'], jobs: ['start', 'tasks', 'wordcount'] },
};

program
  .name('npm run bench --')
  .addOption(new Option('--jobs <names...>', 'the jobs to run').choices(ALL_JOBS).default(ALL_JOBS))
  .addOption(
    new Option('--peers <names...>', 'what to compare with; all but one-thread need micromamba, and Spark needs Java 17')
      .choices(Object.keys(PEERS).slice(1))
      .default(['one-thread']),
  )
  .option('--runs <count>', 'runs of each job, of which the best counts', Number, 3)
  .option('--data <folder>', 'inputs that bench/peers/generate.mjs has written; by default 400 MB are made and removed')
  .parse();
const { jobs, peers, runs, data } = program.opts();
if (!Number.isInteger(runs) || runs < 1) program.error('error: --runs must be a whole number above 0');

function execute([command, ...args]) {
  const began = performance.now();
  const { status, stdout, stderr, error } = spawnSync(command, args, { encoding: 'utf8', maxBuffer: 1 << 28 });
  if (status !== 0) throw new Error(`${[command, ...args].join(' ')} failed: ${error?.message ?? stderr}`);
  return { stdout, seconds: (performance.now() - began) / 1000 };
}

/** The best time in seconds. A job's runs share a process, so that it is warm, but `start` is the whole process. */
function measure(peer, job, folder) {
  const [processes, runsInEach] = job === 'start' ? [runs, 1] : [1, runs];
  const times = Array.from({ length: processes }, () => {
    const { stdout, seconds } = execute([...PEERS[peer].command, folder, String(runsInEach), job]);
    const results = stdout.split('\n').filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
    if (results.length !== runsInEach || results.some(({ answer }) => answer !== ANSWERS[job])) {
      throw new Error(`${job} on ${peer} should give ${ANSWERS[job]}, but its output was:\n${stdout}`);
    }
    return job === 'start' ? seconds : results.map((result) => result.seconds);
  });
  return Math.min(...times.flat());
}

const folder = data ?? mkdtempSync(join(tmpdir(), 'stagelet-bench-'));
// Ctrl-C ends the running child, and the failure that follows removes the inputs.
process.on('SIGINT', () => {});
try {
  if (!data) execute([process.execPath, file('generate.mjs'), folder]);
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, best of ${runs}.`);
  console.log("Each cell is stagelet's time over the peer's, then the peer's time.\n");
  console.log(`| job | stagelet | ${peers.join(' | ')} |\n|${' --- |'.repeat(2 + peers.length)}`);
  for (const job of jobs) {
    const own = measure('stagelet', job, folder);
    const cells = peers.map((peer) => {
      if (!PEERS[peer].jobs.includes(job)) return '';
      const theirs = measure(peer, job, folder);
      return `${(own / theirs).toFixed(2)} (${theirs.toFixed(2)} s)`;
    });
    console.log(`| ${job} | ${own.toFixed(2)} s | ${cells.join(' | ')} |`);
  }
  console.log('\nEvery answer was right.');
} finally {
  if (!data) rmSync(folder, { recursive: true });
}
