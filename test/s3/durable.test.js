import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { lines, workplace } from '../durable/support.js';
import { launch, rejection, ROOT } from '../support/index.js';
import { seaweed } from './server.js';
import { bucketForSuite } from './support.js';

seaweed.describe('durable work on S3', () => {
  const bucket = bucketForSuite();

  test('D2, D8, D11: is reused by object, mended, and pruned', async () => {
    const [input, checkpointDir] = [`${bucket.root}/in`, `${bucket.root}/state`];
    const { run, note } = workplace({}, { checkpointDir, backend: 'process', executors: 1 });
    const program = (sc) => sc.jsonLines(input).map(note).durable('days').collect();
    const segments = async () => (await bucket.names('state')).filter((name) => /\.(segment|pack)$/.test(name));
    await bucket.put({ 'in/a.jsonl': lines([1, 2]), 'in/b.jsonl': lines([3, 4]) });
    await run(program);
    await bucket.put({ 'in/b.jsonl': lines([5, 6]), 'in/c.jsonl': lines([7]) });
    expect(await run(program)).toMatchObject({ result: [1, 2, 5, 6, 7], calls: [5, 6, 7], event: { reused: 1, total: 3 } });

    const pruning = await launch(process.execPath, [join(ROOT, 'dist/cli.js'), 'durable', 'prune', checkpointDir]).ended;
    expect([pruning.stdout, (await segments()).length]).toEqual([expect.stringMatching(/^Removed the unused/), 2]);
    expect((await run(program)).calls).toEqual([]);
    await bucket.put(Object.fromEntries((await segments()).map((name) => [`state/${name}`, 'damaged'])));
    expect(await run(program)).toMatchObject({ result: [1, 2, 5, 6, 7], calls: [1, 2, 5, 6, 7] });
    expect([(await run(program)).calls, await bucket.uploads()]).toEqual([[], []]);
  });

  test('P7: the calls of an earlier program count, and entries of the log go once they no longer do', async () => {
    const { run, note, takeCalls } = workplace({}, { checkpointDir: `${bucket.root}/state`, executors: 1 });
    const log = 'state/rate-limits/5-in-3600000ms';
    const call = (sc, count, options) => sc.range(0, count, 1, 1).mapAsync(note, { rateLimit: { limit: 5, intervalMs: 3_600_000 } }).count(options);
    await bucket.put({ [`${log}/v1-1000-5-earlier-id`]: '' });
    expect((await run((sc) => call(sc, 3))).calls).toEqual([0, 1, 2]);
    expect(await bucket.names(log)).toEqual(Array(3).fill(expect.stringMatching(/^v1-\d{13}-1-/)));
    await run(async (sc) => {
      const [controller, calls] = [new AbortController(), []];
      const ended = rejection(call(sc, 8, { signal: controller.signal }));
      await vi.waitFor(() => expect(calls.push(...takeCalls())).toBeGreaterThan(1), { timeout: 30_000 });
      await sleep(300);
      controller.abort();
      expect([(await ended).name, [...calls, ...takeCalls()], (await bucket.names(log)).length]).toEqual(['AbortError', [0, 1], 5]);
    });
  });
});
