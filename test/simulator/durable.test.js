import { shared, simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';
import { CALM } from './stories.js';

const upTo = (length) => Array.from({ length }, (_, n) => n);
const killedAfter = (after) => ({ ...CALM, batch: 3, faults: [{ kind: 'killDriver', attempt: 0, after }] });

test('D5: a killed driver runs the program again, which carries on from what was stored', async () => {
  const seen = shared({ runs: 0, calls: [] });
  const { result, trace } = await simulate(killedAfter(150), (sc) => {
    seen.runs++;
    return sc.range(0, 100, 1, 1).mapAsync(async (n) => (seen.calls.push(n), n)).durable('calls').collect();
  });
  expect([result, seen.runs]).toEqual([upTo(100), 2]);
  expect(seen.calls.filter((n) => n < 5)).toEqual(upTo(5));
  expect(trace.find(({ type }) => type === 'durable')).toMatchObject({ resumed: 1, reason: 'an earlier run did not finish' });
});

// Daft had a checkpoint marked as done before the work after it was, which a restart then skipped (Eventual-Inc/Daft#7373).
test('D13: wherever the driver is killed, the work after a durable RDD sees every record', async () => {
  const reusedAtRestart = new Set();
  for (let after = 0; ; after += 2) {
    const seen = shared({ runs: 0 });
    const { files, trace } = await simulate(killedAfter(after), (sc) => {
      seen.runs++;
      return sc.range(0, 8, 1, 2).map((n) => n * n).durable('squares').saveAsTextFile('/out', { overwrite: true });
    });
    const saved = [...files].filter(([path]) => !path.includes('checkpoints'));
    expect(saved.map(([, bytes]) => bytes).join('')).toBe('0\n1\n4\n9\n16\n25\n36\n49\n');
    if (seen.runs === 1) break;
    reusedAtRestart.add(trace.find(({ type }) => type === 'durable').reused);
  }
  expect([...reusedAtRestart]).toEqual([0, 1, 2]);
});

test("the option 'files' starts a run on what an earlier one left", async () => {
  const program = (sc) => sc.textFile('/in.txt').durable('lines').collect();
  const reusedIn = ({ trace, result }) => [result, trace.find(({ type }) => type === 'durable').reused];
  const withInput = (text, files = []) => ({ files: new Map([...files, ['/in.txt', Buffer.from(text)]]) });
  const { files } = await simulate(CALM, program, withInput('a\n'));
  expect(reusedIn(await simulate(CALM, program, { files }))).toEqual([['a'], 1]);
  expect(reusedIn(await simulate(CALM, program, withInput('b\n', files)))).toEqual([['b'], 0]);
  await expect(simulate(CALM, program, { files: { '/in.txt': 'a' } })).rejects.toThrow(/'files'.*Map/);
});
