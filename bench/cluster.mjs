// Compares two one-executor workers on this machine with the process backend and with Spark, and measures what a task
// costs each process. It needs Linux, nats-server, and for Spark micromamba and Java 17.
// Usage: node bench/cluster.mjs [--data FOLDER] [--runs 3]
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { createContext } from 'stagelet';
import { TestCluster } from '../test/cluster/processes.js';
import { measure, withInputs } from './jobs.mjs';

const { values } = parseArgs({ options: { data: { type: 'string' }, runs: { type: 'string', default: '3' } } });
const runs = Number(values.runs);
const TASKS = 20_000;
const MS_PER_TICK = 10;

const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);
const printComparison = (job, own, beside, theirs) =>
  printRow(job, `${own.toFixed(2)} s`, beside, `${theirs.toFixed(2)} s`, `**${(own / theirs).toFixed(2)}**`);

function cpuMs(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').slice(11, 13);
  return (Number(user) + Number(system)) * MS_PER_TICK;
}

async function compare(folder, url) {
  const seconds = async (peer, job, backend = 'process') => {
    process.env.STAGELET_BACKEND = backend;
    return (await measure(peer, job, { folder, runs })).seconds;
  };
  for (const [job, peer] of [['wordcount', 'stagelet'], ['sort', 'stagelet'], ['tasks', 'spark']]) {
    const [own, theirs] = [await seconds('stagelet', job, url), await seconds(peer, job)];
    printComparison(job, own, peer === 'spark' ? 'Spark' : '`process`', theirs);
  }
}

async function costOfATask({ url, server, workers }) {
  const sc = createContext({ backend: url, progress: false });
  const executors = [];
  sc.on('executorAdded', ({ pid }) => executors.push(pid));
  const job = () => sc.range(0, TASKS, 1, TASKS).count();
  await job();
  const processes = {
    driver: [process.pid],
    'NATS server': [server.child.pid],
    workers: workers.map(({ child }) => child.pid),
    executors,
  };
  const read = () => Object.values(processes).map((pids) => pids.reduce((sum, pid) => sum + cpuMs(pid), 0));
  const before = read();
  await job();
  const costs = read().map((ms, at) => `${Math.round((1000 * (ms - before[at])) / TASKS)} µs`);
  await sc.stop();
  console.log(`\nCPU time for each of ${TASKS} empty tasks:\n`);
  for (const cells of [Object.keys(processes), costs.map(() => '---'), costs]) printRow(...cells);
}

const cluster = new TestCluster(process.env.NATS_SERVER || 'nats-server');
try {
  await cluster.startServer();
  await Promise.all(['a', 'b'].map((name) => cluster.startWorker(name, { flags: ['--memory', '3GB'] })));
  printRow('job', 'on NATS', 'beside', 'its time', 'ratio');
  printRow(...Array(5).fill('---'));
  await withInputs(values.data, 1, (folder) => compare(folder, cluster.url));
  await costOfATask(cluster);
} finally {
  await cluster.close();
}
