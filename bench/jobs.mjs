// How one job of catalog.mjs is run and checked.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { JOBS } from './catalog.mjs';

const file = (name) => fileURLToPath(new URL(name, import.meta.url));

/** A script of `more` takes the peer's name first. DuckDB's side of every job is in one script. */
function commandOf(peer, script) {
  if (script.startsWith('peers/')) return peer === 'stagelet' ? [process.execPath, file(script)] : [file('peers/run'), peer];
  if (peer === 'stagelet') return [process.execPath, file(script), peer];
  return [process.execPath, '--max-old-space-size=8192', file(peer === 'duckdb' ? 'more/sql.mjs' : script), peer];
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

async function execute([command, ...args], env) {
  const began = performance.now();
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], env: { ...process.env, ...env } });
  let peakBytes = 0;
  const sampler = setInterval(() => (peakBytes = Math.max(peakBytes, residentBytes(child.pid))), 50).unref();
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  clearInterval(sampler);
  if (code !== 0) throw new Error(`${[command, ...args].join(' ')} failed:\n${stderr}`);
  return { stdout, peakBytes, seconds: (performance.now() - began) / 1000 };
}

/** Runs one of stagelet's scripts from a folder in which `stagelet` is another checkout. */
async function executeOn(checkout, [node, script, ...args], env) {
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  try {
    mkdirSync(join(folder, 'node_modules'));
    symlinkSync(resolve(checkout), join(folder, 'node_modules/stagelet'));
    cpSync(dirname(script), folder, { recursive: true });
    return await execute([node, join(folder, basename(script)), ...args], env);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

async function runProcess(peer, job, { folder, runs, scale = 1, checkout }) {
  const { script, name = job } = { ...JOBS[job], ...(scale === 10 && JOBS[job].tenfold) };
  const whole = [...commandOf(peer, script), folder, String(runs), name];
  const { stdout, ...rest } = await (checkout ? executeOn(checkout, whole, { SCALE: scale }) : execute(whole, { SCALE: scale }));
  const results = stdout.split('\n').filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  if (results.length !== runs) throw new Error(`${job} on ${peer} should print ${runs} results, but its output was:\n${stdout}`);
  return { results, ...rest };
}

const expectations = new Map();

/**
 * The best run, with the peak memory. A job's runs share a process, so that it is warm, but `start` is a whole process.
 * An answer that the catalog lacks is asked of the job's first peer.
 */
export async function measure(peer, job, options) {
  const { answers = {}, peers } = JOBS[job];
  const { runs, scale = 1 } = options;
  const key = `${job} ${scale}`;
  if (!expectations.has(key)) {
    const once = { folder: options.folder, runs: 1, scale };
    expectations.set(key, answers[scale] ?? (await runProcess(peers[0], job, once)).results[0].answer);
  }
  const expected = expectations.get(key);
  const [processes, runsInEach] = job === 'start' ? [runs, 1] : [1, runs];
  const timed = [];
  for (let count = 0; count < processes; count++) {
    const { results, seconds, peakBytes } = await runProcess(peer, job, { ...options, runs: runsInEach });
    const wrong = results.find(({ answer }) => answer !== expected);
    if (wrong) throw new Error(`${job} on ${peer} should give ${expected}, but gave ${wrong.answer}.`);
    timed.push(...results.map((result) => ({ ...result, peakBytes, ...(job === 'start' && { seconds }) })));
  }
  const best = timed.reduce((a, b) => (b.seconds < a.seconds ? b : a));
  return { ...best, peakBytes: Math.max(...timed.map(({ peakBytes }) => peakBytes)) };
}

/** Gives `use` a folder of inputs: the one named, or else a new one that is removed afterwards. */
export async function withInputs(given, scale, use) {
  if (given) return use(given);
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  // Ctrl-C ends the running child, and the failure that follows removes the inputs.
  process.on('SIGINT', () => {});
  try {
    for (const script of ['peers/generate.mjs', 'more/generate.mjs']) await execute([process.execPath, file(script), folder, String(scale)]);
    await execute([process.execPath, file('more/sql.mjs'), 'duckdb', folder, '1', 'prepare']);
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
