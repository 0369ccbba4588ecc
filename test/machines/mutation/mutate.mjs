// Mutates machines/ with Stryker, and fails unless the tests in test/machines kill every mutant that equivalent.js lacks.
// Usage: npm run mutate -- [FILE[:FROM-TO] ...], as in `task.ts:40-60`
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Stryker } from '@stryker-mutator/core';
import { EQUIVALENT } from './equivalent.js';

process.chdir(fileURLToPath(new URL('../../..', import.meta.url)));
const wanted = process.argv.slice(2).map((file) => basename(file));

const mutants = await new Stryker({
  mutate: (wanted.length > 0 ? wanted : ['*.ts']).map((file) => `machines/${file}`),
  ignorePatterns: ['/*', '!/machines', '!/test', '/test/*', '!/test/machines'],
  plugins: [fileURLToPath(new URL('plugins.js', import.meta.url))],
  testRunner: 'machines',
  ignorers: ['notBehaviour'],
  // The runner chooses the tests for each mutant itself.
  coverageAnalysis: 'off',
  concurrency: 1,
  disableTypeChecks: false,
  reporters: [],
  logLevel: 'error',
  tempDirName: 'coverage/stryker',
}).runMutationTest();

const squeezed = (text) => text.replace(/description: (['"]).*\1,?/g, '').replace(/\s+/g, ' ').trim();

/** The text of a mutant's first line, with `«before → after»` in it. Unlike a line number, it outlasts other edits. */
function textOf({ fileName, location: { start, end }, replacement }) {
  const lines = readFileSync(fileName, 'utf8').split('\n').slice(start.line - 1, end.line);
  const text = lines.join('\n');
  const [from, to] = [start.column - 1, text.length - lines.at(-1).length + end.column - 1];
  return squeezed(`${text.slice(0, from)}«${squeezed(text.slice(from, to))} → ${replacement}»`);
}

let problems = 0;
for (const fileName of new Set(mutants.map(({ fileName }) => fileName))) {
  const file = basename(fileName);
  const own = mutants.filter((mutant) => mutant.fileName === fileName && mutant.status !== 'Ignored');
  const survivors = own.filter(({ status }) => status !== 'Killed' && status !== 'Timeout');
  const listed = Object.values(EQUIVALENT[file] ?? {}).flat();
  const unexplained = [];
  for (const mutant of survivors) {
    const at = listed.indexOf(textOf(mutant));
    if (at >= 0) listed.splice(at, 1);
    else unexplained.push(mutant);
  }
  console.log(`${file}: ${own.length} mutants, ${own.length - survivors.length} killed, ${survivors.length - unexplained.length} equivalent`);
  for (const mutant of unexplained.sort((a, b) => a.location.start.line - b.location.start.line))
    console.log(`  ${mutant.status} at line ${mutant.location.start.line}: ${textOf(mutant)}`);
  // On a busy machine, a time limit can pass for a kill.
  for (const mutant of own.filter(({ status, statusReason }) => status === 'Timeout' || /Script execution timed out/.test(statusReason)))
    console.log(`  Killed only by a time limit: ${textOf(mutant)}`);
  if (wanted.some((part) => part.startsWith(`${file}:`))) listed.length = 0;
  for (const text of listed) console.log(`  Listed as equivalent, but no such mutant survives: ${text}`);
  problems += unexplained.length + listed.length;
}
process.exitCode = problems > 0 ? 1 : 0;
