// Runs random jobs on real processes while it kills executors and damages their files.
// Usage: node test/chaos/chaos.mjs [jobs=200] [seed]. A seed fixes the jobs and the plan of faults, but not the timing.

import assert from 'node:assert/strict';
import { createHash, randomInt } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createContext } from 'stagelet';
import { childrenOf, isRunning } from '../recovery/processes.js';
import { FAULTS, strike } from './faults.mjs';
import { randomJob } from './jobs.mjs';

const JOBS_PER_CONTEXT = 25;
const HANG_MS = 120_000;
/** A task and a stage each survive three failures, so this stays within the default limits. */
const FAULTS_PER_ROUND = 2;

const [jobCount = 200, seed = randomInt(1e9)] = process.argv.slice(2).map(Number);
if (!(Number.isInteger(jobCount) && jobCount > 0 && Number.isInteger(seed))) {
  console.error('Usage: node test/chaos/chaos.mjs [jobs=200] [seed]. Both are whole numbers.');
  process.exit(2);
}

function randomOf(name) {
  let draws = 0;
  const between = (low, high) =>
    low + (createHash('sha256').update(`${seed} ${name} ${draws++}`).digest().readUInt32LE() % (high - low + 1));
  return { between, pick: (choices) => choices[between(0, choices.length - 1)] };
}

const landed = Object.fromEntries(FAULTS.map((fault) => [fault, { faults: 0, hits: 0 }]));
const seen = {
  'executors replaced': 0,
  'attempts lost': 0,
  'attempts that failed to fetch': 0,
  'attempts that failed otherwise': 0,
  'stages resubmitted': 0,
  'attempts that spilled': 0,
};

function watch(sc) {
  const [alive, pids] = [new Map(), []];
  sc.on('executorAdded', (executor) => alive.set(executor.executorId, executor) && pids.push(executor.pid));
  sc.on('executorLost', ({ executorId, reason }) => {
    assert(!alive.has(executorId), `Executor ${executorId} was not struck, but ${reason}`);
    seen['executors replaced']++;
  });
  sc.on('stageStart', ({ stageAttemptId }) => stageAttemptId > 0 && seen['stages resubmitted']++);
  sc.on('attemptEnd', ({ outcome, metrics }) => {
    if (outcome === 'lost') seen['attempts lost']++;
    if (outcome === 'fetchFailed') seen['attempts that failed to fetch']++;
    if (outcome === 'failed') seen['attempts that failed otherwise']++;
    if (metrics.spilledDiskBytes > 0) seen['attempts that spilled']++;
  });
  return { alive, pids };
}

/** Runs some jobs at once. Each fault lands a moment after a chosen attempt has ended. */
async function round(sc, alive, folder, jobIds) {
  const random = randomOf(`round ${jobIds[0]}`);
  const jobs = jobIds.map((id) => ({ id, ...randomJob(sc, randomOf(`job ${id}`), join(folder, `out-${id}`)) }));
  const plan = Array.from({ length: FAULTS_PER_ROUND }, () => ({
    fault: random.pick(FAULTS),
    afterAttempts: random.between(1, 14 * jobs.length),
    delayMs: random.between(0, 5),
  }));
  const inflict = (fault) => {
    if (alive.size === 0) return;
    const executor = random.pick([...alive.values()]);
    if (fault === 'killed') alive.delete(executor.executorId);
    const hit = strike(fault, executor, join(folder, 'local'), random);
    landed[fault].faults += Math.sign(hit);
    landed[fault].hits += hit;
  };
  const timers = [];
  let attempts = 0;
  const onAttemptEnd = () => {
    attempts++;
    for (const { fault, afterAttempts, delayMs } of plan) {
      if (afterAttempts === attempts) timers.push(setTimeout(inflict, delayMs, fault));
    }
  };
  const label = ({ id, description }) => `job ${id} of seed ${seed} (${description})`;
  timers.push(setTimeout(() => assert.fail(`No end after ${HANG_MS} ms: ${jobs.map(label).join('; ')}`), HANG_MS));
  sc.on('attemptEnd', onAttemptEnd);
  await Promise.all(jobs.map((job) => job.run().catch((cause) => Promise.reject(new Error(`Failed: ${label(job)}`, { cause })))));
  sc.off('attemptEnd', onAttemptEnd);
  timers.forEach(clearTimeout);
}

async function inOneContext(folder, from, to) {
  const random = randomOf(`context ${from}`);
  const localDir = join(folder, 'local');
  const shape = {
    executors: random.between(2, 3),
    slots: random.between(1, 3),
    memory: random.pick(['512KB', '2MB', '64MB']),
    speculation: random.between(0, 3) === 0,
  };
  console.log(`jobs ${from} to ${to - 1}:`, JSON.stringify(shape));
  const sc = createContext({ ...shape, backend: 'process', localDir, localityWait: 50, killGrace: HANG_MS, progress: false });
  const { alive, pids } = watch(sc);
  for (let next = from; next < to; ) {
    const length = Math.min(random.pick([1, 1, 2, 3]), to - next);
    await round(sc, alive, folder, Array.from({ length }, () => next++));
  }
  const hang = setTimeout(() => assert.fail(`stop() has not ended after ${HANG_MS} ms.`), HANG_MS);
  await sc.stop();
  clearTimeout(hang);
  assert.deepEqual(readdirSync(folder, { recursive: true }), ['local'], 'Files were left behind.');
  assert.deepEqual([...pids, ...childrenOf(process.pid)].filter(isRunning), [], 'Processes were left behind.');
}

console.log(`${jobCount} jobs, seed ${seed}`);
const folder = mkdtempSync(join(tmpdir(), 'chaos-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
mkdirSync(join(folder, 'local'));
for (let from = 0; from < jobCount; from += JOBS_PER_CONTEXT) {
  await inOneContext(folder, from, Math.min(jobCount, from + JOBS_PER_CONTEXT));
}
for (const [fault, counts] of Object.entries(landed)) {
  console.log(`${fault}: ${counts.faults} faults, which hit ${counts.hits} ${fault === 'killed' ? 'processes' : 'files'}`);
}
for (const [name, count] of Object.entries(seen)) console.log(`${name}: ${count}`);
console.log(`All ${jobCount} jobs gave the right answers and accumulators, and nothing was left behind.`);
