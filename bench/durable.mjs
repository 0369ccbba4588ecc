// What durable() costs: a first run beside saveAsObjectFile, and a rerun with nothing to do beside reading the same records.
// Usage: node bench/durable.mjs [runs]
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createContext } from 'stagelet';

const runs = Number(process.argv[2] ?? 3);
const root = mkdtempSync(join(tmpdir(), 'stagelet-bench-'));
const at = (name) => join(root, name);
const clear = (name) => rmSync(at(name), { recursive: true, force: true });

function generate(name, files, recordsEach) {
  mkdirSync(at(name));
  for (let file = 0; file < files; file++) {
    const rows = Array.from({ length: recordsEach }, (_, row) => {
      const id = file * recordsEach + row;
      return `${JSON.stringify({ id, user: `user-${id % 9973}`, cents: (id * 7919) % 100_000 })}\n`;
    });
    writeFileSync(join(at(name), `${String(file).padStart(5, '0')}.jsonl`), rows.join(''));
  }
  return files * recordsEach;
}

const priced = (sc, name) => sc.jsonLines(at(name)).map((order) => ({ ...order, euros: order.cents / 100 }));

/** Wall and CPU seconds for a job in a new context whose executors have started. They are threads, so that their time counts. */
async function time(job) {
  const sc = createContext({ backend: 'thread', checkpointDir: at('state'), progress: false });
  await sc.range(0, 100).count();
  const [startedAt, before] = [performance.now(), process.cpuUsage()];
  await job(sc);
  const wall = (performance.now() - startedAt) / 1000;
  const { user, system } = process.cpuUsage(before);
  await sc.stop();
  return { wall, cpu: (user + system) / 1e6 };
}

async function compare(title, own, other, before = () => {}) {
  const times = [[], []];
  for (let run = 0; run < runs; run++) {
    before();
    for (const [side, job] of [own, other].entries()) times[side].push(await time(job));
  }
  const cells = ['wall', 'cpu'].map((kind) => {
    const [durable, without] = times.map((each) => Math.min(...each.map((seconds) => seconds[kind])));
    return `${durable.toFixed(2)} s | ${without.toFixed(2)} s | **${(durable / without).toFixed(2)}**`;
  });
  console.log(`| ${title} | ${cells.join(' | ')} |`);
}

const durably = (name, count) => async (sc) => assert.equal(await priced(sc, name).durable(name).count(), count);
const firstRun = (title, name, count) =>
  compare(title, durably(name, count), (sc) => priced(sc, name).saveAsObjectFile(at('out')), () => ['state', 'out'].forEach(clear));

try {
  const [large, small] = [generate('large', 4, 250_000), generate('small', 10_000, 20)];
  console.log(`Node ${process.version}, best of ${runs}.\n\n| job | wall: durable | without | ratio | CPU: durable | without | ratio |\n|${' --- |'.repeat(7)}`);
  await firstRun('first run, a million records in 4 files', 'large', large);
  await firstRun('first run, 10,000 files of 20 records', 'small', small);
  await time((sc) => sc.jsonLines(at('small'), 10_000).map((order) => ({ ...order, euros: order.cents / 100 })).saveAsObjectFile(at('parts')));
  await compare('rerun over those 10,000 files', durably('small', small), async (sc) => {
    await sc.jsonLines(at('small')).getNumPartitions();
    assert.equal(await sc.objectFile(at('parts')).count(), small);
  });
} finally {
  rmSync(root, { recursive: true, force: true });
}
