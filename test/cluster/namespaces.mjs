// Runs the benchmark jobs on three workers in network namespaces, each with a private scratch folder, while a worker
// is killed, a worker is cut off and returns, and the server restarts. It needs Linux, root, iproute2 and nats-server.
// Usage: npm run chaos:cluster -- [--data FOLDER] [--brief]
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { JOBS } from '../../bench/catalog.mjs';
import { withInputs } from '../../bench/jobs.mjs';
import { TestCluster, until } from './processes.js';

const { data, brief } = parseArgs({ options: { data: { type: 'string' }, brief: { type: 'boolean' } } }).values;
const file = (name) => fileURLToPath(new URL(name, import.meta.url));
const IP = process.env.IPROUTE || 'ip';
const NAMES = ['a', 'b', 'c'];
const HUB_ADDRESS = '10.0.0.1';

// The namespaces are joined only to one another, so nothing in them can reach, or be reached from, anywhere else.
const space = (name) => `stagelet-${process.pid}-${name}`;
const inside = (name) => [IP, 'netns', 'exec', space(name)];
const ip = (name, command) => execFileSync(IP, ['-n', space(name), ...command.split(' ')]);
const made = [];

function wire() {
  for (const name of ['hub', ...NAMES]) {
    execFileSync(IP, ['netns', 'add', space(name)]);
    made.push(name);
    ip(name, 'link set lo up');
  }
  for (const command of ['link add switch type bridge', `address add ${HUB_ADDRESS}/24 dev switch`, 'link set switch up']) ip('hub', command);
  for (const [index, name] of NAMES.entries()) {
    ip('hub', `link add to-${name} type veth peer name wire netns ${space(name)}`);
    ip('hub', `link set to-${name} master switch up`);
    ip(name, `address add 10.0.0.${index + 2}/24 dev wire`);
    ip(name, 'link set wire up');
  }
}

const cluster = new TestCluster(process.env.NATS_SERVER || 'nats-server');
const urlWith = (login) => `nats://${login}${HUB_ADDRESS}:${cluster.port}`;
const LOGIN = 'ann:secret@';
const workers = new Map();

/** Its scratch folder is a file system that only it has mounted. */
function launchWorker(name, login = LOGIN, flags = []) {
  const prefix = (localDir) => [...inside(name), 'sh', '-c', 'mount -t tmpfs tmpfs "$0" && exec "$@"', localDir];
  return cluster.launchWorker(name, { url: urlWith(login), flags, prefix });
}
const startWorker = (name) => workers.set(name, launchWorker(name)).get(name).said(/is ready/);

async function checkOpenServerIsRefused() {
  await cluster.startServer({ host: HUB_ADDRESS, prefix: inside('hub') });
  const [bare, ignored, allowed] = [launchWorker('a', ''), launchWorker('b'), launchWorker('c', '', ['--allow-unauthenticated'])];
  await bare.said(/Refusing .* beyond loopback and no credentials were given/);
  await ignored.said(/Refusing .* beyond loopback and it lets clients in without credentials/);
  assert.deepEqual([await bare.ended, await ignored.ended], [1, 1]);
  await allowed.said(/is ready/);
  await Promise.all([allowed.kill(), cluster.server.kill()]);
  console.log('ok: a worker refuses an open server beyond loopback, unless told to accept it');
}

/** The benchmark's script runs unchanged, on a `stagelet` that takes three executors and prints their events. */
function writeProgram() {
  const shim = join(cluster.folder, 'node_modules', 'stagelet');
  mkdirSync(shim, { recursive: true });
  writeFileSync(join(shim, 'package.json'), '{ "type": "module", "main": "index.js" }');
  writeFileSync(
    join(shim, 'index.js'),
    `import * as real from '${new URL('../../dist/index.js', import.meta.url)}';
    const sc = real.createContext({ memory: '3GB', workerTimeout: ${brief ? 3000 : undefined} });
    let added = 0;
    for (const name of ['executorAdded', 'executorLost']) sc.on(name, ({ worker }) => console.log(name, worker));
    let ended = 0;
    sc.on('attemptEnd', () => ++ended === 4 && console.log('under way'));
    const alive = setInterval(() => {}, 1000);
    await new Promise((resolve) => sc.on('executorAdded', () => ++added === 3 && resolve()));
    const stop = sc.stop.bind(sc);
    sc.stop = () => new Promise((resolve) => process.on('SIGTERM', resolve) && console.log('done')).then(stop).then(() => clearInterval(alive));
    export const createContext = () => sc;`,
  );
  copyFileSync(file('../../bench/peers/stagelet.mjs'), join(cluster.folder, 'jobs.mjs'));
}

const FAULTS = {
  async 'a worker is killed'(driver) {
    await workers.get('a').kill();
    await driver.said(/executorLost a/);
    await startWorker('a');
  },
  async 'a worker is cut off and returns'(driver) {
    ip('hub', 'link set to-b nomaster');
    await driver.said(/executorLost b/);
    ip('hub', 'link set to-b master switch');
    await driver.said(/executorLost b[^]*executorAdded b/);
  },
  async 'the server restarts'(driver) {
    await cluster.server.kill();
    await sleep(500);
    await cluster.startServer();
    await finished(driver);
    assert.doesNotMatch(driver.output, /executorLost/);
  },
};

const finished = (driver) => until(() => `the job:\n${driver.output}`, () => /^done$/m.test(driver.output) || driver.child.exitCode !== null, 180_000);

async function run(folder, job, fault, answer) {
  const env = { ...process.env, STAGELET_BACKEND: urlWith(LOGIN) };
  const driver = cluster.run([...inside('hub'), process.execPath, 'jobs.mjs', folder, '1', job], { cwd: cluster.folder, env });
  await driver.said(/under way/);
  assert.doesNotMatch(driver.output, /answer/, 'The job ended before the fault.');
  await FAULTS[fault](driver);
  await finished(driver);
  assert.equal(JSON.parse(/^{.*/m.exec(driver.output)?.[0] ?? '{}').answer, answer, driver.output);
  assert.equal(await driver.kill('SIGTERM'), 0);
  console.log(`ok: ${job} gives ${answer} while ${fault}`);
}

/** The brief form uses a tenth of the data, whose answers come from the one-thread peer. */
function answerOf(job, folder) {
  if (!brief || job === 'tasks') return JOBS[job].answers[1];
  return JSON.parse(execFileSync(process.execPath, [file('../../bench/peers/one-thread.mjs'), folder, '1', job])).answer;
}

try {
  wire();
  await checkOpenServerIsRefused();
  await cluster.startServer({ host: HUB_ADDRESS, prefix: inside('hub'), config: 'authorization { user: ann, password: secret }' });
  await Promise.all(NAMES.map(startWorker));
  writeProgram();
  await withInputs(data, brief ? 0.1 : 1, async (folder) => {
    const faults = Object.keys(FAULTS);
    for (const [index, job] of ['wordcount', 'sort', 'pagerank', 'kmeans', 'tasks'].entries())
      for (const fault of brief ? [faults[index % faults.length]] : faults) await run(folder, job, fault, answerOf(job, folder));
  });
} finally {
  await cluster.close();
  for (const name of made) execFileSync(IP, ['netns', 'delete', space(name)]);
}
