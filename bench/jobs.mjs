// What the benchmarks run, and how one job is run and checked.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

/** By scale. Each comes from a peer; but for `tasks` from arithmetic, and at ten times for `sort` and `csv` from awk. */
export const ANSWERS = {
  start: { 1: '3' },
  tasks: { 1: '12502500', 10: '1250025000' },
  wordcount: { 1: '187675 1022814', 10: '187686 10223547' },
  sort: { 1: '2000000 aaaadiolpv zzzzvoywzp', 10: '20000000 aaaaaqnktp zzzzyzcwku' },
  pagerank: { 1: '4477.955', 10: '38174.213' },
  kmeans: { 1: '5889.523', 10: '5601.997' },
  csv: { 1: '40000 3142804', 10: '40000 22979232' },
  join: { 1: '477033724750', 10: '4776466385148' },
  cpu: { 1: '131485656', 10: '1314401835' },
};

const DATA_JOBS = ['wordcount', 'sort', 'pagerank', 'kmeans'];
const FURTHER_JOBS = ['csv', 'join', 'cpu'];

export const PEER_JOBS = {
  stagelet: Object.keys(ANSWERS),
  'one-thread': [...DATA_JOBS, ...FURTHER_JOBS],
  spark: ['start', 'tasks', ...DATA_JOBS],
  pyspark: ['start', ...DATA_JOBS],
  dask: ['start', 'tasks', 'wordcount'],
};

const file = (name) => fileURLToPath(new URL(name, import.meta.url));

function commandOf(peer, job) {
  const node = peer === 'stagelet' ? [process.execPath] : [process.execPath, '--max-old-space-size=8192'];
  if (FURTHER_JOBS.includes(job) || job === 'tasks10') return [...node, file('more/jobs.mjs'), peer];
  return ['stagelet', 'one-thread'].includes(peer) ? [...node, file(`peers/${peer}.mjs`)] : [file('peers/run'), peer];
}

function unlessGone(otherwise, read) {
  try {
    return read();
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return otherwise;
    throw error;
  }
}

/** The resident bytes of a process and all below it, from Linux's /proc. */
function residentBytes(pid) {
  return unlessGone(0, () => {
    const own = 1024 * (/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0);
    const childrenOf = (thread) => unlessGone([], () => readFileSync(`/proc/${pid}/task/${thread}/children`, 'utf8').match(/\d+/g) ?? []);
    return readdirSync(`/proc/${pid}/task`).flatMap(childrenOf).reduce((sum, child) => sum + residentBytes(child), own);
  });
}

async function execute([command, ...args]) {
  const began = performance.now();
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  let peakBytes = 0;
  const sampler = setInterval(() => (peakBytes = Math.max(peakBytes, residentBytes(child.pid))), 50).unref();
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  clearInterval(sampler);
  if (code !== 0) throw new Error(`${[command, ...args].join(' ')} failed:\n${stderr}`);
  return { stdout, peakBytes, seconds: (performance.now() - began) / 1000 };
}

/** The best time and the peak memory. A job's runs share a process, so that it is warm, but `start` is a whole process. */
export async function measure(peer, job, { folder, runs, scale = 1 }) {
  const name = job === 'tasks' && scale === 10 ? 'tasks10' : job;
  const [processes, runsInEach] = job === 'start' ? [runs, 1] : [1, runs];
  const best = { seconds: Infinity, peakBytes: 0 };
  for (let count = 0; count < processes; count++) {
    const { stdout, seconds, peakBytes } = await execute([...commandOf(peer, name), folder, String(runsInEach), name]);
    const results = stdout.split('\n').filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
    if (results.length !== runsInEach || results.some(({ answer }) => answer !== ANSWERS[job][scale])) {
      throw new Error(`${job} on ${peer} should give ${ANSWERS[job][scale]}, but its output was:\n${stdout}`);
    }
    best.seconds = Math.min(best.seconds, ...(job === 'start' ? [seconds] : results.map((result) => result.seconds)));
    best.peakBytes = Math.max(best.peakBytes, peakBytes);
  }
  return best;
}

/** Gives `use` a folder of inputs: the one named, or else a new one that is removed afterwards. */
export async function withInputs(given, scale, use) {
  if (given) return use(given);
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  // Ctrl-C ends the running child, and the failure that follows removes the inputs.
  process.on('SIGINT', () => {});
  try {
    for (const script of ['peers/generate.mjs', 'more/generate.mjs']) await execute([process.execPath, file(script), folder, String(scale)]);
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
