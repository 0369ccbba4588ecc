import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { folder, rejection, start } from '../support/index.js';
import { sharedContext } from '../tasks/support.js';

const use = sharedContext({ backend: 'inline', maxFailures: 1 });

function check(record) {
  if (JSON.stringify(record).includes('BAD')) throw new Error('Not good.');
  return record;
}

/** Three files in one partition, with the bad record on line 700 of the second. */
function threeFiles(sc) {
  const lines = (bad) => Array.from({ length: 900 }, (_, at) => (at + 1 === bad ? 'BAD' : `line ${at}`)).join('\n');
  const path = folder({ 'a.txt': lines(), 'b.txt': lines(700), 'c.txt': lines() });
  return { rdd: sc.textFile(path, 1), file: join(path, 'b.txt'), path };
}

test('T3, F2: one bad file among 1,500 is named, with the line, after the retries', async () => {
  const { sc } = start();
  const path = folder(Object.fromEntries(Array.from({ length: 1500 }, (_, n) => [`${n}.txt`, n === 1234 ? 'a\nb\nBAD\n' : 'a\n'])));
  const error = await rejection(sc.textFile(path).map(check).count());
  const file = join(path, '1234.txt');
  expect(error).toMatchObject({ name: 'JobFailedError', file, line: 3, cause: { message: 'Not good.' } });
  expect(error.message).toContain(`after 4 attempts: Not good.\nThe record is from ${file}, line 3.`);
});

describe('the file and the line are given for', () => {
  const wrapping = async function* (records) {
    try {
      yield* records;
    } catch (cause) {
      throw new Error('Wrapped.', { cause });
    }
  };
  test.for(
    Object.entries({
      'a step behind a filter and a flatMap': (rdd) => rdd.filter((line) => !line.endsWith('3')).flatMap((line) => [1, line]).map(check).count(),
      'a step before a shuffle': (rdd) => rdd.keyBy(check).groupByKey().count(),
      'the function of reduce': (rdd) => rdd.reduce((_, line) => check(line)),
      'the function of reduceByKey': (rdd) => rdd.keyBy(() => 0).reduceByKey((_, line) => check(line)).count(),
      forEach: (rdd) => rdd.map((line) => [line]).forEach(async (record) => check(record)),
      mapAsync: (rdd) => rdd.map((line) => [line]).mapAsync(async (record) => (await new Promise(setImmediate), check(record))).count(),
      'a step behind mapAsync': (rdd) => rdd.mapAsync(async (line) => line).map(check).count(),
      'a step behind zipWithIndex': (rdd) => rdd.zipWithIndex().map(check).count(),
      'the end of a long chain': (rdd) => Array.from({ length: 60 }).reduce((last) => last.map((line) => line), rdd).map(check).count(),
      'a union that is coalesced': (rdd, sc) => sc.parallelize(['fine'], 1).union(rdd).coalesce(1).map(check).count(),
      'a step behind a cache that is being filled': (rdd) => rdd.cache().map(check).count(),
      'a step before a cache': (rdd) => rdd.map(check).cache().count(),
      'an error that is wrapped later': (rdd) => rdd.map(check).mapPartitions(wrapping).count(),
    }),
  )('%s', async ([, run]) => {
    const { sc } = use();
    const { rdd, file } = threeFiles(sc);
    expect(await rejection(run(rdd, sc))).toMatchObject({ file, line: 700 });
  });
});

test.for(
  Object.entries({
    'a filter': (rdd) => rdd.filter((line) => !line.endsWith('3')),
    'a flatMap': (rdd) => rdd.flatMap((line) => [line, line]),
  }),
)('the file alone is given for mapAsync behind %s', async ([, before]) => {
  const { rdd, file } = threeFiles(use().sc);
  expect(await rejection(before(rdd).mapAsync(async (line) => check(line)).count())).toMatchObject({ file, line: undefined });
});

test('F2: a function that takes many records gets no more than is certain', async () => {
  const { sc } = use();
  const { rdd, file, path } = threeFiles(sc);
  const streaming = rdd.mapPartitions(async function* (lines) {
    for await (const line of lines) yield check(line);
  });
  const whole = (lines) => lines.mapPartitions(async (all) => (await all.toArray()).reverse()).map(check);
  const unsure = (text) => ({ file: undefined, line: undefined, message: expect.stringContaining(text) });
  expect(await rejection(streaming.count())).toMatchObject(unsure(`as far as ${file}, file 2 of its 3.`));
  expect(await rejection(rdd.mapBatches((lines) => lines.map(check)).count())).toMatchObject(unsure(`as far as ${file}`));
  expect(await rejection(whole(rdd).count())).toMatchObject(unsure(`3 files, from ${join(path, 'a.txt')} to ${join(path, 'c.txt')}.`));
  expect(await rejection(whole(sc.textFile(file, 1)).count())).toMatchObject({ file, line: undefined });
});

test('records from a cache name their file, and those from a shuffle none', async () => {
  const { sc } = use();
  const { file } = threeFiles(sc);
  const cached = sc.textFile(file, 1).cache();
  await cached.count();
  expect(await rejection(cached.map(check).count())).toMatchObject({ file, line: undefined });
  const shuffled = await rejection(cached.repartition(2).map(check).count());
  expect(shuffled).toMatchObject({ file: undefined, message: expect.stringMatching(/Not good\.$/) });
});

/** For each reader, the text of a record and of lines that give none, and what comes before the first. */
const READERS = {
  textFile: { head: ['title'], record: (value) => [value], gaps: [[]], options: { skipRows: 1 } },
  jsonLines: { head: [], record: (value) => [`{"v":"${value}"}`], gaps: [[], [''], [' ', '{broken']], options: { onBadRecord: 'skip' } },
  csvFile: {
    head: ['a,b'],
    record: (value, isLong) => (isLong ? ['"x', '', `y",${value}`] : [`x,${value}`]),
    gaps: [[], [''], ['1,2,3', '']],
    options: { onBadRecord: 'skip' },
  },
};

test.for(Object.keys(READERS))('F2: %s gives the right line, however the file is split, packed or ended', async (reader) => {
  const { sc } = use();
  const { head, record, gaps, options } = READERS[reader];
  const files = fc.record({
    rows: fc.array(fc.record({ gap: fc.constantFrom(...gaps), isLong: fc.boolean(), width: fc.constantFrom(1, 1, 40_000) }), { minLength: 1, maxLength: 30, size: 'max' }),
    bad: fc.nat(),
    end: fc.constantFrom('\n', '\r\n', '\r'),
    isPacked: fc.boolean(),
    partitions: fc.integer({ min: 1, max: 12 }),
  });
  const holds = async ({ rows, bad, end, isPacked, partitions }) => {
    const lines = [...head];
    let line;
    for (const [at, { gap, isLong, width }] of rows.entries()) {
      lines.push(...gap);
      if (at === bad % rows.length) line = lines.length + 1;
      lines.push(...record(at === bad % rows.length ? 'BAD' : 'é'.repeat(width), isLong));
    }
    const name = isPacked ? 'in.gz' : 'in';
    const file = join(folder({ [name]: isPacked ? gzipSync(lines.join(end)) : lines.join(end) }), name);
    expect(await rejection(sc[reader](file, { ...options, partitions }).map(check).count())).toMatchObject({ file, line });
  };
  await fc.assert(fc.asyncProperty(files, holds), { seed: 1, numRuns: 40 });
});

test('Parquet gives the row, and formats without lines give the file', async () => {
  const { sc } = use();
  const path = folder({ 'whole/a': 'fine', 'whole/b': 'BAD', 'whole/c': 'fine' });
  const rows = sc.range(0, 6000, 1, 2).map((n) => ({ v: n === 5500 ? 'BAD' : 'fine' }));
  await rows.saveAsParquet(join(path, 'parquet'));
  await rows.saveAsObjectFile(join(path, 'objects'));
  const failure = (rdd) => rejection(rdd.map((record) => check(Array.isArray(record) ? String(record[1]) : record)).count());
  const inParquet = await failure(sc.parquetFile(join(path, 'parquet'), { partitions: 1 }));
  expect(inParquet.message).toMatch(/part-00001\S*\.parquet, row 2501\.$/);
  expect(await failure(sc.objectFile(join(path, 'objects'), { partitions: 1 }))).toMatchObject({ file: expect.stringContaining('part-00001'), line: undefined });
  for (const reader of ['wholeTextFiles', 'binaryFiles']) {
    expect(await failure(sc[reader](join(path, 'whole'), { partitions: 1 }))).toMatchObject({ file: join(path, 'whole/b'), line: undefined });
  }
});
