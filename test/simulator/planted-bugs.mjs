// Plants each bug of bugs.js in a copy of the source, and fails unless the fuzzer finds every one within 2,000 cases.
// Usage: npm run fuzz:bugs -- [PART OF A NAME ...]
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BUGS } from './bugs.js';
import { planted, ROOT } from './plant.js';

const [CASES, SEED] = [2000, 1];

const wanted = process.argv.slice(2);
const names = Object.keys(BUGS).filter((name) => wanted.length === 0 || wanted.some((part) => name.includes(part)));
if (names.length === 0) throw new Error(`No bug has ${wanted.join(' or ')} in its name.`);
const bugs = names.map((name) => [name, planted(name, BUGS[name])]);

const copy = realpathSync(mkdtempSync(join(tmpdir(), 'planted-')));
process.on('exit', () => rmSync(copy, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));
for (const path of ['src', 'machines', 'test/simulator', 'test/support', 'package.json', 'tsconfig.json', 'tsdown.config.js']) {
  cpSync(join(ROOT, path), join(copy, path), { recursive: true });
}
symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));

function fuzzWith(files, count) {
  const originals = [...files.keys()].map((file) => [file, readFileSync(join(copy, file))]);
  for (const [file, source] of files) writeFileSync(join(copy, file), source);
  execFileSync(join(ROOT, 'node_modules/.bin/tsdown'), ['--no-dts', '-l', 'error'], { cwd: copy, stdio: 'pipe' });
  for (const [file, source] of originals) writeFileSync(join(copy, file), source);
  const args = ['test/simulator/fuzz.mjs', count, SEED, '--first', '--json'];
  const { stdout, stderr } = spawnSync(process.execPath, args, { cwd: copy, encoding: 'utf8' });
  if (!stdout) throw new Error(`The fuzzer itself failed:\n${stderr}`);
  return JSON.parse(stdout);
}

let [missed, mostCases] = [0, 0];
for (const [name, files] of bugs) {
  const { cases, failures: [failure] } = fuzzWith(files, CASES);
  if (failure) {
    mostCases = Math.max(mostCases, cases);
    const { schedule } = failure.testCase;
    const faults = schedule.faults.map(({ kind }) => kind).join(', ') || 'no faults';
    console.log(`caught  ${name}\n        case ${cases}, shrunk to ${JSON.stringify(schedule).length} characters (${faults}): ${failure.kind}`);
  } else {
    missed++;
    console.log(`MISSED  ${name}`);
  }
}
// A failure proves nothing about its bug if the same case fails without it.
const [innocent] = fuzzWith(new Map(), mostCases).failures;
if (innocent) console.log(`The source fails without any bug planted, at seed ${innocent.seeds[0]}: ${innocent.kind}`);
console.log(`${bugs.length - missed} of ${bugs.length} caught, the last of them by case ${mostCases}.`);
process.exitCode = missed > 0 || innocent ? 1 : 0;
