import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, rejection, start } from '../support/index.js';

const LINES = 20_000;
const keyOf = (line) => Number(line.slice(0, 8));

/** A file of 8 MB, which a sort into two partitions samples by excerpts. */
function setUp(keyAt) {
  const lines = Array.from({ length: LINES }, (_, at) => String(keyAt(at)).padEnd(399));
  const path = join(folder({ 'keys.txt': `${lines.join('\n')}\n` }), 'keys.txt');
  const { sc, events } = start({ backend: 'inline', maxFailures: 1 });
  const passes = () => events.attemptEnd.reduce((sum, { metrics }) => sum + (metrics.inputRecords ?? 0), 0) / LINES;
  return { sc, path, passes, lines: sc.textFile(path, 2) };
}

async function expectEvenSort(keys, expected) {
  const parts = await keys.sortBy((key) => key).glom().collect();
  expect(parts.flat().join()).toBe(expected.join());
  for (const part of parts) expect(part.length).toBeGreaterThan(0.35 * expected.length);
}

const upTo = (count) => Array.from({ length: count }, (_, at) => at);

test.each([
  ['scattered', (at) => (at * 7919) % LINES],
  ['in order already', (at) => at],
])('a sort reads a large file little more than once, and cuts keys that are %s evenly', async (_name, keyAt) => {
  const { sc, lines, passes } = setUp(keyAt);
  const seen = sc.accumulator(0);
  await expectEvenSort(lines.map((line) => (seen.add(1), keyOf(line))), upTo(LINES));
  expect(passes()).toBeLessThan(1.05);
  expect(seen.value).toBe(LINES);
});

test('a sort samples the whole file if a filter keeps only a stretch of it', async () => {
  const { lines } = setUp((at) => at);
  await expectEvenSort(lines.map(keyOf).filter((key) => key < 120), upTo(120));
});

test('a sort samples the whole file if a function needs every line', async () => {
  const { lines } = setUp((at) => at);
  const keys = [];
  const checked = lines.map(keyOf).map((key) => {
    if (keys.length > 0 && key !== keys.at(-1) + 1) throw new Error('A line is missing.');
    keys.push(key);
    return key;
  });
  await expectEvenSort(checked, upTo(LINES));
});

test('a sort samples the whole file if a function counts its lines', async () => {
  const { lines } = setUp(() => 0);
  let count = 0;
  const twice = upTo(LINES).map((at) => at >> 1);
  await expectEvenSort(lines.map(() => count++), twice);
});

test("a sort's sample still fills a cache", async () => {
  const { sc, lines } = setUp((at) => at);
  const calls = sc.accumulator(0, { countFailedValues: true });
  await expectEvenSort(lines.map((line) => (calls.add(1), keyOf(line))).cache(), upTo(LINES));
  expect(calls.value).toBe(LINES);
});

test('a sort names the first bad line, even if an excerpt meets a later one', async () => {
  const { sc, path } = setUp((at) => (at >= 2 && at < 5000 ? '{' : at));
  const error = await rejection(sc.jsonLines(path, 2).sortBy((key) => key).count());
  expect(error.message).toMatch(/line 3\b/);
});
