// Times the capture of each case of the package suite. Every run is a new process, so nothing is warm.
// It needs what that suite needs: `npm ci` in test/packages, and PostgreSQL and Redis on PATH.
import { execFile, execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual, promisify } from 'node:util';
import { CASES } from '../test/packages/cases.js';
import { filesOf, writeProject } from '../test/packages/program.js';
import { startServers } from '../test/packages/servers.js';

const RUNS = 3;
const REMEDIES = { warning: ['setup'], refusal: ['importOnExecutors'] };

const which = (command) => execFileSync('which', [command], { encoding: 'utf8' }).trim();
const servers = await startServers({ postgres: which('postgres'), redis: which('redis-server') });

/** The slowest capture of a run, and that of the same function when it is captured again. */
async function measure(name) {
  const { root, cwd } = writeProject(filesOf(CASES[name], REMEDIES[CASES[name].expects]));
  try {
    await promisify(execFile)(process.execPath, ['main.js'], { cwd, env: { ...process.env, ...servers.env } });
    const { error, got, expected, captureMs } = JSON.parse(readFileSync(join(cwd, 'outcome.json'), 'utf8'));
    if (error || !isDeepStrictEqual(got, expected)) throw new Error(`${name} gave a wrong answer. ${error?.message ?? ''}`);
    return { slowestMs: Math.max(...captureMs), againMs: captureMs[1] };
  } finally {
    rmSync(root, { recursive: true });
  }
}

try {
  console.log(`Milliseconds, best of ${RUNS}.\n\n| package | slowest capture | captured again |\n| --- | --- | --- |`);
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CASES)) {
    const runs = [];
    for (let run = 0; run < RUNS; run++) runs.push(await measure(name));
    const best = (key) => Math.round(Math.min(...runs.map((run) => run[key])));
    console.log(`| ${name} | ${best('slowestMs')} | ${best('againMs')} |`);
  }
} finally {
  await servers.close();
}
