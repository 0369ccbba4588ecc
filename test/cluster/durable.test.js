import { expect, test } from 'vitest';
import { lines, sorted, upTo, workplace } from '../durable/support.js';
import { natsServer, startCluster } from './support.js';

natsServer.describe('durable work on a cluster', () => {
  test('D1: is stored by workers, and reused on one machine', async () => {
    const cluster = await startCluster(['a']);
    const { run, note, at } = workplace({ 'in.jsonl': lines(upTo(20)) });
    const program = (sc) => sc.jsonLines(at('in.jsonl')).map(note).durable('numbers').collect();
    const first = await run(program, { backend: cluster.url });
    expect([first.result, sorted(first.calls)]).toEqual([upTo(20), upTo(20)]);
    expect(await run(program)).toMatchObject({ result: upTo(20), calls: [] });
  });
});
