// What a shuffle between many partitions sends and asks for must follow its records, and not the pairs of partitions.
import * as fc from 'fast-check';
import { simulate } from 'stagelet/testing';
import { expect, test } from 'vitest';
import { packEntries, ShuffleIndex } from '../../src/shuffle/bucket-list.ts';
import { readSlices, SLICE_BYTES } from '../../src/shuffle/bucket-slices.ts';
import { RemoteBuckets } from '../../src/shuffle/remote-buckets.ts';
import { CALM } from '../simulator/stories.js';
import { matching, rig, upTo } from '../support/rig/index.js';

test('A30: a MapStatus takes a few bytes for each bucket that has records, and none for the others', async () => {
  const { sc, messages } = rig();
  const partitioner = { numPartitions: 1_000_000, getPartition: (key) => 999_999 - key * 1000 };
  const sums = sc.range(0, 20, 1, 2).map((x) => [x % 10, x]).reduceByKey((a, b) => a + b, partitioner);
  expect([await sums.lookup(0), await sums.lookup(9)]).toEqual([[10], [28]]);
  const [statuses] = messages.filter(matching({ type: 'mapOutputsReply' })).map(({ value }) => value);
  expect(statuses.map(({ buckets }) => buckets.length)).toSatisfy((lengths) => Math.max(...lengths) <= 80);
});

test("S6: each reducer is given its own buckets, in the order of the map partitions, whatever the files' sizes", () => {
  const number = fc.oneof(fc.nat(300), fc.maxSafeNat());
  const entry = fc.record({ id: fc.nat(200), size: number, offset: number, indexBytes: number });
  fc.assert(fc.property(fc.array(fc.uniqueArray(entry, { selector: ({ id }) => id })), (maps) => {
    const statuses = maps.map((entries, mapId) => ({ mapId, buckets: packEntries(entries) }));
    const index = new ShuffleIndex(statuses);
    const sourcesOf = (bucket) =>
      maps.flatMap((entries, at) => entries.flatMap(({ id, ...place }) => (id === bucket ? [{ status: statuses[at], ...place }] : [])));
    expect(upTo(202).map((bucket) => index.sourcesOf(bucket))).toEqual(upTo(202).map(sourcesOf));
  }), { seed: 1, numRuns: 30 });
});

/** Reads buckets of these sizes from files that lie with the workers in turn, two executors on each. */
async function fetchAll(sizes, workers, missing) {
  const sources = sizes.map((size, at) => {
    const executorId = String(at % (2 * workers));
    return { status: { executorId, path: `/${at % workers}/${executorId}/${at}` }, size, offset: 0, indexBytes: 0, isWholeFile: true };
  });
  const seen = { requests: 0, heldBytes: 0, peakBytes: 0, read: [] };
  async function open({ name }) {
    if (Number(name) === missing) throw new Error('no such file');
    return { read: async (_, length) => Buffer.alloc(length, Number(name)), close() {} };
  }
  function ask(_, { slices }) {
    seen.requests++;
    expect(new Set(slices.map(({ executorId }) => executorId % workers)).size).toBe(1);
    for (const { size, start } of slices) seen.heldBytes += Math.min(SLICE_BYTES, size - start);
    seen.peakBytes = Math.max(seen.peakBytes, seen.heldBytes);
    return readSlices(slices, open);
  }
  const remote = new RemoteBuckets({ wait: (_kind, _subject, reply) => reply }, { ask }, sources);
  try {
    for (const [at, source] of sources.entries()) {
      let size = 0;
      for await (const frame of remote.framesOf(source)) if (frame[0] === at % 256 && frame.at(-1) === at % 256) size += frame.length;
      seen.heldBytes -= size;
      seen.read.push(size);
    }
  } catch (error) {
    seen.error = error.message;
  }
  return seen;
}

test('a reducer asks each worker once for its small buckets', async () => {
  const sizes = upTo(300).map((at) => 20 + at);
  expect(await fetchAll(sizes, 3)).toMatchObject({ requests: 3, read: sizes });
});

test.each([1, 50])('with %i other workers, a reducer holds only a few megabytes that it has not used', async (workers) => {
  const sizes = upTo(400).map((at) => (at % 100 === 7 ? 1_200_000 : 30_000));
  const { read, peakBytes } = await fetchAll(sizes, workers);
  expect([read, peakBytes < 8_000_000]).toEqual([sizes, true]);
});

test('S7: a file that is missing fails the read of its own bucket, not of another in the same request', async () => {
  expect(await fetchAll([10, 20, 30, 40], 1, 2)).toMatchObject({ read: [10, 20], error: 'no such file' });
});

test.each([undefined, 'corrupt', 'truncate', 'delete'])('on a cluster, the reducers of a small shuffle share one copy of it (damage: %s)', async (how) => {
  const byKey = { numPartitions: 16, getPartition: (key) => key };
  const program = (sc) => sc.range(0, 64, 1, 4).map((x) => [x % 16, x]).reduceByKey((a, b) => a + b, byKey).collect();
  const faults = how ? [{ kind: 'damage', file: 'shuffle', index: 1, how, attempt: 6, after: 0 }] : [];
  const { result, trace } = await simulate({ ...CALM, executors: 2, cluster: true, faults }, program);
  expect(result).toEqual(upTo(16).map((key) => [key, 4 * key + 96]));
  const fetches = trace.filter(({ event }) => event?.type === 'wait' && event.kind === 'fetch');
  if (how) expect(trace.map(({ outcome }) => outcome)).toContain('fetchFailed');
  else expect(fetches.length).toSatisfy((count) => count > 0 && count <= 6);
});
