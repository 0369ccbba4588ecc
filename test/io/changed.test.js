import { appendFileSync, chmodSync, linkSync, readFileSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { loadSource } from '../../src/io/index.ts';
import { nodeInput } from '../../src/ports/node-input.ts';
import { natsServer, startCluster } from '../cluster/support.js';
import { start } from '../support/index.js';
import { fileOf, plan, readPlan, write } from './helpers.js';

const CHANGED = 'it has changed since it was first listed';

/** A file system's clock ticks only every few milliseconds. */
async function rewrite(path, bytes) {
  const { ctimeMs } = statSync(path);
  do await setTimeout(1).then(() => writeFileSync(path, bytes));
  while (statSync(path).ctimeMs === ctimeMs);
}

const REPLACEMENTS = {
  'a write': rewrite,
  'a write that puts the time back': (path, bytes) => rewrite(path, bytes).then(() => utimesSync(path, 1, 1)),
  'a rename': (path, bytes) => renameSync(fileOf(bytes), path),
  "its folder's rename"(path, bytes) {
    rmSync(dirname(path), { recursive: true });
    renameSync(dirname(fileOf(bytes)), dirname(path));
  },
};

describe.each([
  ['text', 'text'], ['wholeText', 'text'], ['binary', 'text'], ['jsonLines', 'jsonLines'], ['csv', 'csv'], ['parquet', 'parquet'], ['object', 'object'],
])('an input of the %s reader', (source, sink) => {
  test.each(Object.keys(REPLACEMENTS))('F1: is refused once %s has put as many other bytes in its place', async (how) => {
    const [before, after] = await Promise.all(['old', 'new'].map(async (word) => readFileSync(await write(sink, [[{ word }]]))));
    expect(after.length).toBe(before.length);
    const path = fileOf(before);
    utimesSync(path, 1, 1);
    const planned = await plan(source, path, { partitions: 2 });
    await REPLACEMENTS[how](path, after);
    for (const splits of planned) await expect(readPlan(source, [splits])).rejects.toThrow(`Cannot read ${path}: ${CHANGED}`);
  });
});

test('F1: a file that is open is refused after a write, but read to its listed end after a rename or an append', async () => {
  async function linesAfter(replace) {
    const path = fileOf('a\n'.repeat(100_000));
    const [[split]] = await plan('text', path);
    const lines = new Set();
    for await (const batch of (await loadSource('text')).read(split, {}, { input: nodeInput })) {
      if (lines.size === 0) await replace(path, 'b\n'.repeat(100_000));
      for (const line of batch) lines.add(line);
    }
    return [...lines];
  }
  await expect(linesAfter(rewrite)).rejects.toThrow(CHANGED);
  expect(await linesAfter(REPLACEMENTS['a rename'])).toEqual(['a']);
  expect(await linesAfter((path, bytes) => setTimeout(20).then(() => appendFileSync(path, bytes)))).toEqual(['a']);
  await expect(linesAfter((path, bytes) => rewrite(path, `${bytes}b\n`))).rejects.toThrow(CHANGED);
});

test.each([
  ['mode', (path) => chmodSync(path, 0o400)],
  ['link', (path) => linkSync(path, `${path}.backup`)],
])('F1: a new %s is no change of content', async (_, change) => {
  const path = fileOf('a');
  const planned = await plan('text', path);
  await setTimeout(20);
  change(path);
  expect(await readPlan('text', planned)).toEqual(['a']);
});

test('a file that is gone is named', async () => {
  const path = fileOf('a');
  const planned = await plan('text', path);
  rmSync(path);
  await expect(readPlan('text', planned)).rejects.toThrow(`${path}: it has been removed since it was first listed`);
});

async function expectNoMix(options) {
  const { sc, events } = start({ executors: 1, ...options });
  const [path, other] = [fileOf('a\na\n'), fileOf('b\nb\n')];
  const replacing = sc.textFile(path, 2).map((line) => (renameSync(other, path), line));
  await expect(replacing.collect()).rejects.toThrow(`Cannot read ${path}: ${CHANGED}`);
  expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(['succeeded', 'failed']);
}

test('F1: a job whose input is replaced between two tasks fails at once', () => expectNoMix());

natsServer.describe('on a cluster that shares a file system', () => {
  test('a replacement is not taken for a copy', async () => expectNoMix({ backend: (await startCluster(['near'])).url }));
});
