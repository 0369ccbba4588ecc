// Runs many small jobs in one context, and fails if anything keeps growing.
// Usage: node --expose-gc bench/leaks.mjs [jobs=10000]
// Without --expose-gc nothing is forced: heaps are not judged, and clean-up has to keep pace by itself.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { createContext, TaskContext } from 'stagelet';
import { filesIn } from '../test/recovery/processes.js';

const EXECUTORS = 2;
const SAMPLES = 10;
const MB = 1024 * 1024;
/** Compiled code and bounded histories settle within this. At 10,000 jobs it catches a leak of 420 bytes a job. */
const HEAP_SLACK_MB = 2;

const jobs = Number(process.argv[2] ?? 10_000);
if (!Number.isInteger(jobs) || jobs < 2000) {
  console.error('Usage: node --expose-gc bench/leaks.mjs [jobs=10000]. It takes at least 2000 jobs to see a trend.');
  process.exit(2);
}
const isForced = typeof globalThis.gc === 'function';

const localDir = mkdtempSync(join(tmpdir(), 'leaks-'));
process.on('exit', () => rmSync(localDir, { recursive: true, force: true }));
const sc = createContext({ backend: 'process', executors: EXECUTORS, localDir, progress: false });
let blocks = 0;
sc.on('blockUpdated', ({ stored }) => (blocks += stored ? 1 : -1));

// Nothing is unpersisted or destroyed. It only becomes unreachable.
const KINDS = [
  async function shuffle(job) {
    const sums = sc.range(0, 100, 1, 2).map((x) => [x % 5, job]).reduceByKey((a, b) => a + b);
    assert.equal(await sums.values().sum(), 100 * job);
  },
  async function broadcast(job) {
    const table = sc.broadcast(new Array(5000).fill(job));
    assert.equal(await sc.range(0, 100, 1, 2).map((x) => table.value[x]).sum(), 100 * job);
  },
  async function cache(job) {
    const seen = sc.accumulator(0);
    const cached = sc.range(0, 1000, 1, 2).map(() => (seen.add(1), job)).persist(job % 8 < 4 ? 'MEMORY_ONLY' : 'DISK_ONLY');
    assert.deepEqual([await cached.sum(), seen.value], [1000 * job, 1000]);
  },
  async function capture(job) {
    const large = new Float64Array(25_000).fill(job);
    assert.equal(await sc.range(0, 100, 1, 2).map((x) => large[x]).sum(), 100 * job);
  },
];

/** Buffers lie outside V8's heap, so they are added to it. */
async function heapMb() {
  for (let pass = 0; isForced && pass < 3; pass++) {
    globalThis.gc();
    await setTimeout(50);
  }
  const { used_heap_size: used, external_memory: external } = getHeapStatistics();
  return (used + external) / MB;
}

async function sample() {
  const driver = await heapMb();
  // A barrier stage puts one task on each executor.
  const probe = async () => [[TaskContext.get().executorId, await heapMb()]];
  const executors = await sc.range(0, EXECUTORS, 1, EXECUTORS).barrier().mapPartitions(probe).sortByKey({ partitions: 1 }).values().collect();
  return { heaps: [driver, ...executors], files: filesIn(localDir).length, blocks };
}

const print = (...cells) => console.log(cells.map((cell) => String(cell).padStart(12)).join(''));
const names = ['driver', ...Array.from({ length: EXECUTORS }, (_, index) => `executor ${index}`)];
console.log(isForced ? 'Heaps in MB, after garbage collection.' : 'Heaps in MB, garbage included. No collection is forced.');
print('jobs', ...names, 'files', 'blocks');
const samples = [];
for (let job = 1; job <= jobs; job++) {
  await KINDS[job % KINDS.length](job);
  if (job % Math.floor(jobs / SAMPLES) !== 0) continue;
  const taken = await sample();
  samples.push(taken);
  print(job, ...taken.heaps.map((heap) => heap.toFixed(1)), taken.files, taken.blocks);
}
await sc.stop();

const [middle, last] = [samples[SAMPLES / 2 - 1], samples.at(-1)];
// Each job leaves three quarters of a file and half a block. What waits for a collection is a few hundred jobs' worth.
const allowed = isForced ? 10 : 1000;
const problems = [
  ...names.filter((_, at) => isForced && last.heaps[at] > middle.heaps[at] + HEAP_SLACK_MB).map((name) => `the heap of the ${name}`),
  ...['files', 'blocks'].filter((name) => last[name] > allowed).map((name) => `the number of ${name}`),
];
console.log(problems.length > 0 ? `Still growing: ${problems.join(', ')}.` : 'Nothing keeps growing.');
process.exitCode = Math.sign(problems.length);
