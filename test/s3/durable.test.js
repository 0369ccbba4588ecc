import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lines, workplace } from '../durable/support.js';
import { launch, ROOT } from '../support/index.js';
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
});
