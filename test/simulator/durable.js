// Random programs with durable RDDs, each run several times on what the earlier runs stored. Between runs the input and
// the captured values change and stored files are damaged, and during them the driver is killed.
import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { schedules, shared, simulate } from 'stagelet/testing';

const [INPUT, OUTPUT] = ['/simulated/in', '/simulated/out'];
const isStored = (path) => path.includes('/state/');
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);
const sumsByKey = (xs) => [...xs.reduce((sums, x) => sums.set(x % 5, (sums.get(x % 5) ?? 0) + x), new Map()).values()];

const OUTAGES = 3;
const refuse = () => Promise.reject(new Error('429'));

/** The schedule makes calls throw too, and `onError` would rightly take such a record for a hopeless one. */
const PATIENT = { retries: 3, retryDelayMs: 1 };

/** Each step on an RDD of numbers, and on an array. `rate` is a captured value, and `meter` counts the calls. */
const STEPS = {
  map: [(rdd, { rate, meter }) => rdd.map((x) => (meter.calls++, x + rate)), (xs, rate) => xs.map((x) => x + rate)],
  filter: [(rdd) => rdd.filter((x) => x % 3 > 0), (xs) => xs.filter((x) => x % 3 > 0)],
  flatMap: [
    (rdd) => rdd.flatMap((x) => [{ x }, { x: x + 1 }].slice(x % 3).values()).map(({ x }) => x),
    (xs) => xs.flatMap((x) => [x, x + 1].slice(x % 3)),
  ],
  mapAsync: [(rdd, { meter }) => rdd.mapAsync(async (x) => (meter.calls++, 2 * x), { concurrency: 3 }), (xs) => xs.map((x) => 2 * x)],
  // The service fails no more often in a run than one record may be retried.
  retried: [
    (rdd, { meter }) => rdd.mapAsync(async (x) => (meter.calls++, x % 2 && meter.outages-- > 0 ? refuse() : x + 1), { concurrency: 3, retries: OUTAGES, retryDelayMs: 5 }),
    (xs) => xs.map((x) => x + 1),
  ],
  skipped: [
    (rdd, { meter }) => rdd.mapAsync(async (x) => (meter.calls++, x % 4 ? x : refuse()), { ...PATIENT, concurrency: 3, onError: 'skip' }),
    (xs) => xs.filter((x) => x % 4),
  ],
  substituted: [
    (rdd, { rate, meter }) => rdd.mapAsync(async (x) => (meter.calls++, x % 3 ? x : refuse()), { ...PATIENT, concurrency: 2, onError: async (_, x) => x + 100 * rate }),
    (xs, rate) => xs.map((x) => (x % 3 ? x : x + 100 * rate)),
  ],
  mapPartitions: [(rdd) => rdd.mapPartitions((records) => records), (xs) => xs],
  union: [(rdd) => rdd.union(rdd), (xs) => [...xs, ...xs]],
  cache: [(rdd) => rdd.cache(), (xs) => xs],
  durable: [(rdd, { at }) => rdd.durable(`step-${at}`), (xs) => xs],
  reduceByKey: [(rdd) => rdd.keyBy((x) => x % 5).reduceByKey((a, b) => a + b, 3).values(), sumsByKey],
  rank: [(rdd) => rdd.sortBy((x) => x, { partitions: 3 }).zipWithIndex().map(([x, at]) => x + at), (xs) => ascending(xs).map((x, at) => x + at)],
  // Each computation deals the records out differently, so a mix of two would lose some and repeat others.
  scramble: [
    (rdd, { meter }) => rdd.repartition(2).mapPartitions(async (records) => {
      const all = await records.toArray();
      return meter.turns++ % 2 ? all.reverse() : [...all.slice(1), ...all.slice(0, 1)];
    }).repartition(3),
    (xs) => xs,
  ],
};
const NARROW = ['map', 'map', 'filter', 'flatMap', 'mapAsync', 'retried', 'skipped', 'substituted', 'durable', 'cache'];
const SHUFFLES = ['reduceByKey', 'rank', 'scramble'];
const hasIndeterminateShuffle = (steps) =>
  steps.some((step, at) => step === 'scramble' || (['skipped', 'substituted'].includes(step) && steps.slice(at).some((later) => SHUFFLES.includes(later))));

const small = (max) => fc.noBias(fc.nat(max));
const listOf = (item, maxLength, minLength = 0) => fc.array(item, { minLength, maxLength, size: 'max' });
const moment = { attempt: small(5), after: fc.oneof(small(15), small(80)) };
const diskFault = fc.oneof(
  fc.record({ ...moment, kind: fc.constantFrom('failWrite', 'failRead'), file: fc.constant('checkpoint') }),
  fc.record({ ...moment, kind: fc.constant('damage'), file: fc.constant('checkpoint'), index: small(15), how: fc.constantFrom('delete', 'truncate', 'corrupt') }),
);

const runs = fc.record({
  schedule: fc.oneof(
    { weight: 4, arbitrary: schedules() },
    { weight: 4, arbitrary: schedules({ faults: true }) },
    { weight: 1, arbitrary: schedules({ cluster: true }) },
  ),
  kills: listOf(fc.record({ ...moment, kind: fc.constant('killDriver') }), 2),
  diskFaults: fc.oneof({ weight: 3, arbitrary: fc.constant([]) }, { weight: 1, arbitrary: listOf(diskFault, 1, 1) }),
  // A file that gets no records is removed. Tiny ones are stored together.
  edits: listOf(fc.record({ file: small(6), records: fc.oneof(small(2), small(40)), first: small(9) }), 4),
  damages: listOf(fc.record({ index: small(99), position: small(999), how: fc.constantFrom('delete', 'truncate', 'corrupt') }), 2),
  rate: fc.constantFrom(1, 1, 1, 2),
  action: fc.constantFrom('collect', 'collect', 'save', 'twice', 'take'),
});

export const durableCases = fc.record({
  source: fc.constantFrom('files', 'files', 'parallelize'),
  checkpointDir: fc.constantFrom('/state', '/state', 's3://bucket/state'),
  steps: fc.oneof(listOf(fc.constantFrom(...NARROW), 4), listOf(fc.constantFrom(...NARROW, ...Object.keys(STEPS)), 5)),
  runs: listOf(runs, 3, 2),
});

function damage(files, { index, position, how }) {
  const paths = [...files.keys()].filter((path) => isStored(path) && files.get(path).length > 0);
  const path = paths[index % paths.length];
  if (path === undefined) return;
  const bytes = Buffer.from(files.get(path));
  bytes[position % bytes.length] ^= 0x10;
  if (how === 'delete') files.delete(path);
  else files.set(path, how === 'truncate' ? bytes.subarray(0, position % bytes.length) : bytes);
}

/** The failures that a rule allows. */
function isExcused(error, steps, { diskFaults, schedule, action }) {
  if (error.name !== 'JobFailedError') return false;
  if (/indeterminate stage/.test(error.message)) return schedule.faults.length > 0 && action !== 'collect' && steps.some((step) => SHUFFLES.includes(step));
  // A fault of the disk may strike the driver, or come on top of as many faults as a task can survive.
  return diskFaults.length > 0 && /ENOSPC|EIO|ENOENT|must agree with the others|after \d+ attempts|the limit of/.test(error.message);
}

/** Throws unless every run gives what a fresh one would, and a calm run after a successful one computes nothing. */
export async function checkDurable({ source, checkpointDir, steps, runs }, options) {
  const inputs = new Map([[2, Array.from({ length: 30 }, (_, n) => n)]]);
  const meter = shared({ calls: 0, turns: 0, outages: 0 });
  let files = new Map();
  for (const run of runs) {
    const { schedule, kills, diskFaults, edits, damages, rate, action } = run;
    meter.outages = OUTAGES;
    for (const { file, records, first } of edits) {
      if (records > 0) inputs.set(file, Array.from({ length: records }, (_, n) => first + n));
      else if (inputs.size > 1) inputs.delete(file);
    }
    files = new Map([...files].filter(([path]) => isStored(path)));
    for (const each of damages) damage(files, each);
    for (const [file, numbers] of inputs) files.set(`${INPUT}/${file}.jsonl`, Buffer.from(`${numbers.join('\n')}\n`));
    files.set(`${INPUT}/_SUCCESS`, Buffer.alloc(0));

    const numbers = ascending([...inputs.keys()]).flatMap((file) => inputs.get(file));
    const inOrder = steps.some((step) => SHUFFLES.includes(step)) ? ascending : (xs) => xs;
    const expected = inOrder(steps.reduce((xs, step) => STEPS[step][1](xs, rate), numbers));
    const build = (sc) =>
      steps
        .reduce((rdd, step, at) => STEPS[step][0](rdd, { rate, meter, at }), source === 'files' ? sc.jsonLines(INPUT) : sc.parallelize(numbers, 2))
        .durable('last');
    async function program(sc) {
      const rdd = build(sc);
      if (action === 'take') assert.equal((await rdd.take(7)).length, Math.min(7, expected.length));
      if (action === 'twice') return (await Promise.all([rdd.collect(), rdd.count()]))[0];
      if (action !== 'save') return rdd.collect();
      // The work after a durable RDD must be done again, however much of that RDD is stored.
      await rdd.saveAsJsonLines(OUTPUT, { overwrite: true });
      return sc.jsonLines(OUTPUT).collect();
    }
    const common = { checkpointDir, patience: 0, maxSteps: 200_000, ...options };
    const faults = [...schedule.faults, ...kills, ...diskFaults];
    const excused = (sc) => program(sc).catch((error) => (isExcused(error, steps, run) ? undefined : Promise.reject(error)));
    const { result, ...after } = await simulate({ ...schedule, faults }, excused, { ...common, files });
    files = after.files;
    if (result === undefined) continue;
    assert.deepEqual(inOrder(result), expected);

    // Damage may lie unnoticed behind a cache or a later durable RDD, and a rollback outdates what was stored before it.
    if (run !== runs.at(-1) || diskFaults.length > 0 || runs.some(({ damages }) => damages.length > 0) || hasIndeterminateShuffle(steps)) continue;
    meter.calls = 0;
    const rerun = await simulate({ ...schedule, faults: [] }, (sc) => build(sc).collect(), { ...common, files });
    assert.deepEqual([inOrder(rerun.result), meter.calls], [expected, 0]);
  }
}

/** Random cases seldom stop an attempt just while a segment is being written, or make that write fail. These do. */
export async function checkEarlyStops(options) {
  const contents = [[1], [2, 3, 4, 5, 6, 7, 8], [9], [10], [11], [12], [13]];
  const input = [...contents.map((numbers, file) => [`${INPUT}/${file}.jsonl`, numbers.join('\n')]), [`${INPUT}/_SUCCESS`, '']];
  const schedule = { executors: 1, slots: 1, speculation: false, batch: 8, seed: 0, order: [], faults: [] };
  for (const [count, step] of [2, 5, 9, 10, 11, 12].flatMap((count) => [[count, 'map'], [count, 'mapAsync']])) {
    const build = (sc) => sc.jsonLines(INPUT, 1)[step]((x) => x).durable('taken');
    const files = new Map(input.map(([path, text]) => [path, Buffer.from(text)]));
    const first = await simulate(schedule, (sc) => build(sc).take(count), { patience: 0, ...options, files });
    const second = await simulate(schedule, (sc) => build(sc).collect(), { patience: 0, ...options, files: first.files });
    assert.deepEqual([first.result, second.result], [contents.flat().slice(0, count), contents.flat()]);
  }
  const faults = [{ kind: 'failWrite', file: 'checkpoint', attempt: 0, after: 0 }];
  const { result } = await simulate({ ...schedule, faults }, (sc) => sc.range(0, 3, 1, 1).durable('retried').collect(), { patience: 0, ...options });
  assert.deepEqual(result, [0, 1, 2]);
}
