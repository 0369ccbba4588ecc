import { appendFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createContext } from 'stagelet';
import { afterAll, describe, expect, test } from 'vitest';
import { fileOf, folderOf } from './helpers.js';

const newOutput = () => join(folderOf(), 'out');

describe.each(['inline', 'process'])('on the %s backend', (backend) => {
  const sc = createContext({ backend, executors: 2 });
  afterAll(() => sc.stop());

  const records = Array.from({ length: 50 }, (_, id) => ({ id: String(id), note: `é "${id}",\n` }));

  describe.each([false, true])('with gzip %s', (gzip) => {
    test.each([
      ['saveAsTextFile', 'textFile', ['a', '', 'é😀', 'b']],
      ['saveAsJsonLines', 'jsonLines', records],
      ['saveAsCsv', 'csvFile', records],
      ['saveAsParquet', 'parquetFile', records],
      ['saveAsObjectFile', 'objectFile', records],
    ])('what %s writes, %s reads', async (save, load, data) => {
      const [full, empty] = [newOutput(), newOutput()];
      await sc.parallelize(data, 5)[save](full, { gzip });
      expect(await sc[load](full, 7).collect()).toEqual(data);
      await sc.emptyRDD()[save](empty, { gzip });
      expect(await sc[load](empty).collect()).toEqual([]);
    });
  });

  test('part files agree on their columns, and each record is computed once', async () => {
    const log = fileOf('');
    const rdd = sc.parallelize([{ a: 1 }, { b: 'x' }], 2).map((record) => (appendFileSync(log, '.'), record));
    const [csv, parquet] = [newOutput(), newOutput()];
    await rdd.saveAsCsv(csv);
    expect(readFileSync(log, 'utf8')).toBe('..');
    const parts = readdirSync(csv)
      .filter((name) => name.startsWith('part-'))
      .sort();
    expect(parts.map((name) => readFileSync(join(csv, name), 'utf8'))).toEqual(['a,b\n1,\n', 'a,b\n,x\n']);
    await rdd.saveAsParquet(parquet);
    expect(await sc.parquetFile(parquet).collect()).toEqual([
      { a: 1, b: null },
      { a: null, b: 'x' },
    ]);
  });

  test('no records and no schema give no Parquet file, rather than an invented column', async () => {
    const output = newOutput();
    await sc.parallelize([], 2).saveAsParquet(output);
    expect(readdirSync(output)).toEqual(['_SUCCESS']);
    expect(await sc.parquetFile(join(output, '*.parquet')).collect()).toEqual([]);
  });

  test('a column of two types is refused, and leaves no output', async () => {
    const output = newOutput();
    await expect(sc.parallelize([{ a: 1 }, { a: 'x' }], 2).saveAsParquet(output)).rejects.toThrow(
      'both double and string',
    );
    expect(existsSync(output)).toBe(false);
  });

  test('a large CSV file with quoted line breaks is split', async () => {
    const rows = Array.from({ length: 60_000 }, (_, id) => `${id},5" pipe,"${'1,2,3\n'.repeat(id % 20)}"\n`);
    const rdd = sc.csvFile(fileOf(`id,item,note\n${rows.join('')}`), 6);
    expect(await rdd.getNumPartitions()).toBe(6);
    expect(await rdd.map((row) => Number(row.id)).collect()).toEqual(rows.map((_, id) => id));
  });

  test('a bad record fails at the first attempt, or is counted', async () => {
    const path = fileOf(`${'1\n'.repeat(100)}oops\n2\n`);
    const attempts = [];
    const listener = (event) => attempts.push(event);
    sc.on('attemptEnd', listener);
    await expect(sc.jsonLines(path, 1).count()).rejects.toThrow(`${path}, line 101`);
    expect(attempts).toHaveLength(1);
    const jobs = [];
    sc.on('jobEnd', ({ badRecords }) => jobs.push(badRecords));
    expect(await sc.jsonLines(path, { partitions: 12, onBadRecord: 'skip' }).count()).toBe(101);
    expect(jobs.at(-1)).toBe(1);
    sc.off('attemptEnd', listener);
    expect(attempts.reduce((sum, { metrics }) => sum + metrics.badRecords, 0)).toBe(1);

    const lines = sc.accumulator(0);
    await sc.jsonLines(path, { partitions: 12, onBadRecord: ({ line }) => lines.add(line) }).count();
    expect(lines.value).toBe(101);
  });

  test('whole files come with their paths', async () => {
    const path = fileOf('é');
    expect(await sc.wholeTextFiles(path).collect()).toEqual([[path, 'é']]);
    expect(await sc.binaryFiles([path]).collect()).toEqual([[path, Buffer.from('é')]]);
  });
});
