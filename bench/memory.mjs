// Sorts and groups data that is larger than memory, and prints the executors' peak resident size and how time grows.
// Usage: node bench/memory.mjs [--small MB] [--large MB] [--memory SIZE] [--source file|range] [--partitions N] [JOB...]
import assert from 'node:assert/strict';
import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { createContext } from 'stagelet';

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    small: { type: 'string', default: '200' },
    large: { type: 'string', default: '2000' },
    memory: { type: 'string', default: '256MB' },
    source: { type: 'string', default: 'file' },
    partitions: { type: 'string', multiple: true, default: ['default', '8'] },
  },
});

const RECORD_BYTES = 100;
const PADDING = 'abcdefghijklmnopqrst'.repeat(4);
const LARGE_GROUPS = 100;

/** Ten letters that look random, and differ for every whole number below 2³². */
function lettersOf(number) {
  const mixed = Math.imul(number ^ (number >>> 15), 0x9e3779b1) >>> 0;
  const letter = (place) => 97 + (((mixed / place) >>> 0) % 26);
  return String.fromCharCode(
    letter(1), letter(26), letter(676), letter(17_576), letter(456_976), letter(11_881_376), letter(308_915_776),
    letter(3), letter(77), letter(1009),
  );
}

const pairAt = (index) => [lettersOf(index), lettersOf(~index).slice(0, 8) + PADDING];
const markOf = (value) => value.charCodeAt(0) * value.charCodeAt(7) + value.length;
const largeGroupOf = (key) => (key.charCodeAt(0) * 676 + key.charCodeAt(1) * 26 + key.charCodeAt(2)) % LARGE_GROUPS;

/** Writes the records if they are to come from a file, and gives what the answers must add up to. */
function prepare(folder, megabytes) {
  const data = { megabytes, path: join(folder, `${megabytes}.txt`), count: (megabytes * 1e6) / RECORD_BYTES, marks: 0 };
  for (let start = 0; start < data.count; start += 10_000) {
    const pairs = Array.from({ length: Math.min(10_000, data.count - start) }, (_, index) => pairAt(start + index));
    for (const [, value] of pairs) data.marks += markOf(value);
    if (options.source === 'file') appendFileSync(data.path, pairs.map(([key, value]) => `${key} ${value}\n`).join(''));
  }
  return data;
}

function pairsOf(sc, { path, count }, partitions) {
  if (options.source === 'range') return sc.range(0, count, 1, partitions).map(pairAt);
  return sc.textFile(path, partitions).map((line) => [line.slice(0, 10), line.slice(11)]);
}

async function checkGroups(groups, expected) {
  const totals = await groups.aggregate(
    { keys: 0, count: 0, marks: 0 },
    (total, [, values]) => {
      total.keys++;
      total.count += values.length;
      for (const value of values) total.marks += markOf(value);
      return total;
    },
    (a, b) => ({ keys: a.keys + b.keys, count: a.count + b.count, marks: a.marks + b.marks }),
  );
  assert.deepEqual(totals, expected);
}

const jobs = {
  async sort(pairs, { count, marks }) {
    const parts = await pairs
      .sortByKey()
      .mapPartitions(async (records) => {
        const part = { first: undefined, last: '', count: 0, marks: 0 };
        for await (const batch of records.batches()) {
          for (const [key, value] of batch) {
            if (key <= part.last) throw new Error(`${key} came after ${part.last}.`);
            part.first ??= key;
            part.last = key;
            part.marks += markOf(value);
          }
          part.count += batch.length;
        }
        return [part];
      })
      .collect();
    assert.ok(parts.every((part, index) => index === 0 || parts[index - 1].last < part.first));
    const sum = (name) => parts.reduce((total, part) => total + part[name], 0);
    assert.deepEqual([sum('count'), sum('marks')], [count, marks]);
  },
  /** Every key differs, which costs the most memory for each record. */
  group: (pairs, { count, marks }) => checkGroups(pairs.groupByKey(), { keys: count, count, marks }),
  'large-groups': (pairs, { count, marks }) =>
    checkGroups(pairs.map(([key, value]) => [largeGroupOf(key), value]).groupByKey(), { keys: LARGE_GROUPS, count, marks }),
};

/** Each run has new executors, since a process's peak never falls. */
async function measure(job, data, partitions) {
  const sc = createContext({ executors: 2, memory: options.memory, maxFailures: 1, progress: false });
  try {
    // A barrier stage of two tasks runs one on each executor.
    const usage = () => sc.range(0, 2, 1, 2).barrier().mapPartitions(() => [process.resourceUsage()]).collect();
    const cpuSecondsOf = (all) => all.reduce((sum, { userCPUTime, systemCPUTime }) => sum + userCPUTime + systemCPUTime, 0) / 1e6;
    const atStart = await usage();
    let spilledBytes = 0;
    sc.on('attemptEnd', ({ metrics }) => (spilledBytes += metrics.spilledDiskBytes));
    sc.on('executorLost', ({ reason }) => assert.fail(`An executor ${reason}.`));
    const start = performance.now();
    await jobs[job](pairsOf(sc, data, partitions), data);
    const seconds = (performance.now() - start) / 1000;
    const executors = await usage();
    return {
      seconds,
      cpuSeconds: cpuSecondsOf(executors) - cpuSecondsOf(atStart),
      peakMB: executors.map(({ maxRSS }) => Math.round((maxRSS * 1024) / 1e6)),
      spilledMB: Math.round(spilledBytes / 1e6),
    };
  } finally {
    await sc.stop();
  }
}

const names = positionals.length > 0 ? positionals : Object.keys(jobs);
for (const name of names) assert.ok(name in jobs, `There is no job ${name}. Choose from ${Object.keys(jobs).join(', ')}.`);
const folder = mkdtempSync(join(tmpdir(), 'stagelet-bench-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));

const sizes = [options.small, options.large].map((megabytes) => prepare(folder, Number(megabytes)));
for (const job of names) {
  for (const partitions of options.partitions) {
    const runs = [];
    for (const data of sizes) {
      const run = await measure(job, data, partitions === 'default' ? undefined : Number(partitions));
      runs.push(run);
      console.log(
        `${job}, partitions ${partitions}, ${data.megabytes} MB: ${run.seconds.toFixed(2)} s, ` +
          `${run.cpuSeconds.toFixed(2)} s of CPU, peaks ${run.peakMB.join(' and ')} MB, spilled ${run.spilledMB} MB`,
      );
    }
    const ratio = (name) => (runs[1][name] / runs[0][name]).toFixed(1);
    console.log(`${job}, partitions ${partitions}: ${ratio('seconds')} times as long, ${ratio('cpuSeconds')} times the CPU`);
  }
}
