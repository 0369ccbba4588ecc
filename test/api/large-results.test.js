import { expect, it } from 'vitest';
import { encodeBatch } from '../../src/codec/index.ts';
import { mapOf } from '../../src/rdd/result-map.ts';
import { ResultDecoder } from '../../src/scheduler/data/result-decoder.ts';
import { launch, project } from '../support/index.js';

const PROGRAM = `
import { createContext } from 'stagelet';
const sc = createContext({ executors: 2, memory: '512MB' });
const rows = (count, partitions = 4) => sc.range(0, count, 1, partitions).map((n) => ({ a: n, b: [n], c: { d: n } }));
const actions = {
  collect: () => rows(600_000).collect(),
  take: () => rows(600_000).take(599_999),
  'one record': () => rows(600_000, 1).glom().first(),
  'one Map': () => rows(300_000, 1).glom().map((all) => new Map(all.map((row) => [row.a, row]))).first(),
  countByValue: () => sc.range(0, 1_500_000, 1, 2).countByValue(),
  takeSample: () => sc.range(0, 10, 1, 2).takeSample(true, 5_000_000),
  accumulator() {
    const all = sc.accumulator([], { add: (list, row) => (list.push(row), list), merge: (a, b) => a.concat(b) });
    return rows(900_000, 3).forEach((row) => all.add(row));
  },
  'for await': async () => {
    let length = 0;
    for await (const _ of rows(600_000, 1)) length++;
    return { length };
  },
  async 'a large buffer'() {
    const last = sc.accumulator(null, { merge: (a, b) => b ?? a });
    await sc.range(0, 1, 1, 1).forEach(() => last.add(new Float64Array(2_000_000)));
    return last.value;
  },
  'what fits': () => rows(150_000).collect(),
};
for (const [name, action] of Object.entries(actions))
  console.log(name, await action().then(({ length }) => length, ({ message }) => message));
await sc.stop();
`;

it('refuses results that would exhaust the heap of the driver, which lives on', { timeout: 180_000 }, async () => {
  const cwd = project({ 'main.mjs': PROGRAM });
  const { code, stdout } = await launch(process.execPath, ['--max-old-space-size=64', 'main.mjs'], { cwd }).ended;
  const refusal = expect.stringMatching(/\(\) failed: the results do not fit in the driver's heap.*for await.*--max-old-space-size/);
  expect(stdout.trim().split('\n')).toEqual([...Array(6).fill(refusal), expect.stringMatching(/1 attempt.*totals do not fit in the driver's heap/), 'for await 600000', 'a large buffer 2000000', 'what fits 150000']);
  expect(code).toBe(0);
});

const batch = encodeBatch(Array(2 ** 16).fill([null, 1]));

it('refuses more keys than a Map holds, and more records than an array does, before it decodes any', async () => {
  const decoder = new ResultDecoder({});
  decoder.decode = () => expect.unreachable();
  await expect(mapOf(decoder, Array(257).fill(batch), { method: 'countByValue', areKeysUnique: true })).rejects.toThrow(
    /16,842,752 different keys, and a Map holds at most 16,777,216.*reduceByKey/,
  );
  await expect(decoder.decodeAll([Array(2048).fill(batch)], 1)).rejects.toThrow(/134,217,728 results.*for await/);
});
