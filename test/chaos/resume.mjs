// Calls a rate-limited, flaky mock API for each record, and kills the program with SIGKILL at random moments.
// Usage: node test/chaos/resume.mjs [records=50000] [kills=5] [seed=1]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as fc from 'fast-check';

const [records = 50_000, kills = 5, seed = 1] = process.argv.slice(2).map(Number);
const CALLS_A_SECOND = 500;
const FAILING_CALL = 50;
const MOST_REPEATED_SECONDS = 5;

const PROGRAM = `import { createContext } from 'stagelet';
  const sc = createContext({ checkpointDir: 'state' });
  const api = process.argv[2];
  async function lookUp({ id }) {
    const response = await fetch(api + id);
    const answer = await response.text();
    if (!response.ok) throw new Error(answer);
    return { id, square: Number(answer) };
  }
  await sc.jsonLines('orders.jsonl')
    .mapAsync(lookUp, { retries: 5, rateLimit: { limit: ${CALLS_A_SECOND}, intervalMs: 1000 } })
    .durable('squares')
    .saveAsJsonLines('out');
  await sc.stop();`;

/** The times of all calls, and for each record the last run that got its answer. */
const [times, answeredIn] = [[], new Map()];
/** For each run, how many of its answers a later run asked for again. */
const repeated = [];
let onAnswer;

const server = createServer((request, response) => {
  if (times.push(performance.now()) % FAILING_CALL === 0) return response.writeHead(503).end('try again');
  const id = Number(request.url.slice(1));
  if (answeredIn.has(id)) repeated[answeredIn.get(id)]++;
  answeredIn.set(id, repeated.length - 1);
  response.end(String(id * id));
  onAnswer();
}).listen(0, '127.0.0.1');
await once(server, 'listening');

const cwd = mkdtempSync(join(tmpdir(), 'resume-'));
try {
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(fileURLToPath(new URL('../..', import.meta.url)), join(cwd, 'node_modules/stagelet'));
  writeFileSync(join(cwd, 'main.mjs'), PROGRAM);
  writeFileSync(join(cwd, 'orders.jsonl'), Array.from({ length: records }, (_, id) => `{"id":${id}}\n`).join(''));

  const moments = fc.sample(fc.noBias(fc.integer({ min: 1, max: records - 1 })), { seed, numRuns: kills }).sort((a, b) => a - b);
  for (const killAt of [...moments, Infinity]) {
    repeated.push(0);
    const child = spawn(process.execPath, ['main.mjs', `http://127.0.0.1:${server.address().port}/`], { cwd, stdio: 'inherit' });
    onAnswer = () => answeredIn.size >= killAt && child.kill('SIGKILL');
    assert.deepEqual(await once(child, 'exit'), killAt === Infinity ? [0, null] : [null, 'SIGKILL']);
  }

  const parts = readdirSync(join(cwd, 'out')).filter((name) => name.startsWith('part-')).sort();
  const saved = parts.flatMap((name) => readFileSync(join(cwd, 'out', name), 'utf8').match(/.+/g) ?? []).map((line) => JSON.parse(line));
  assert.deepEqual(saved, Array.from({ length: records }, (_, id) => ({ id, square: id * id })));
  const shortestMs = times.slice(CALLS_A_SECOND).reduce((least, time, at) => Math.min(least, time - times[at]), Infinity);
  console.log(`${records} records, each saved once, in ${times.length} calls. Killed after ${moments.join(', ')} answers.`);
  console.log(`Answers asked for again, by run: ${repeated.join(', ')}. ${CALLS_A_SECOND + 1} calls took at least ${shortestMs.toFixed(0)} ms.`);
  assert.ok(shortestMs >= 1000, 'The server saw the rate limit exceeded.');
  assert.ok(Math.max(...repeated) <= MOST_REPEATED_SECONDS * CALLS_A_SECOND, 'A kill cost too much work.');
} finally {
  server.close();
  rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
}
