// What the live page costs: a benchmark job with the UI off, and with it on and a reader attached.
// Usage: node bench/ui.mjs DIR [ROUNDS] [JOB]     DIR holds the data of bench/peers/generate.mjs.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

const [dir, rounds = '7', job = 'wordcount'] = process.argv.slice(2);
if (!dir) throw new Error('Usage: node bench/ui.mjs DIR [ROUNDS] [JOB]');
const script = fileURLToPath(new URL('peers/stagelet.mjs', import.meta.url));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The seconds of one run in a fresh process, so that starting the server is counted too. */
async function measure(ui) {
  const child = spawn(process.execPath, [script, dir, '1', job], { env: { ...process.env, STAGELET_UI: ui ? '1' : '0' } });
  let lines = 0;
  createInterface(child.stderr).on('line', (line) => {
    const [url] = /http:\S+/.exec(line) ?? [];
    if (url) get(new URL('/log', url), (log) => createInterface(log).on('line', () => lines++));
    else console.error(line);
  });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'close')]);
  if (code !== 0 || (ui && lines === 0)) throw new Error(`The run failed, with code ${code} and ${lines} lines of log.`);
  return JSON.parse(output).seconds;
}

const seconds = { off: [], on: [] };
for (let round = 0; round < Number(rounds); round++) {
  // The order alternates, so that drift in the machine's speed falls on both alike.
  for (const ui of round % 2 ? ['on', 'off'] : ['off', 'on']) seconds[ui].push(await measure(ui === 'on'));
}
for (const [ui, all] of Object.entries(seconds)) {
  console.log(`UI ${ui}: median ${median(all).toFixed(3)} s of ${all.map((each) => each.toFixed(2)).join(' ')}`);
}
// Neighbouring runs are compared, since a shared machine's speed can drift by far more than the cost.
const paired = median(seconds.on.map((on, round) => on / seconds.off[round]));
const best = Math.min(...seconds.on) / Math.min(...seconds.off);
console.log(`With the UI on, ${job} takes ${paired.toFixed(3)} times as long by the median pair, and ${best.toFixed(3)} by the best runs`);
