import { expect, test } from 'vitest';
import { ODD_VALUES } from '../spark/outputs.mjs';
import { start } from '../support/index.js';
import { seaweed } from './server.js';
import { bucketForSuite, intercept, refuse } from './support.js';

seaweed.describe('partitioned output on S3', () => {
  const s3 = bucketForSuite();
  const inline = () => start({ backend: 'inline' }).sc;
  const save = (sc, mode, ...texts) =>
    sc.parallelize(texts.map((text) => ({ day: text[0], id: text[1] })), 2).saveAsCsv(`${s3.root}/out`, { partitionBy: ['day'], mode });
  const textsIn = async (sc, path = 'out') =>
    (await sc.csvFile(`${s3.root}/${path}`, { hivePartitioning: true }).collect()).map(({ day, id }) => day + id).sort();

  test('O1, O2: any value gets one file inside the output, and reads back the same', async () => {
    const sc = inline();
    const rows = ODD_VALUES.map((key, id) => ({ id, key }));
    await sc.parallelize(rows, 3).saveAsParquet(`${s3.root}/out`, { partitionBy: ['key'] });
    expect(await s3.names('out')).toEqual(['_SUCCESS', ...rows.map(() => expect.stringMatching(/^key=[^/]+\/part-[^/]+$/))]);
    expect((await sc.parquetFile(`${s3.root}/out`, { hivePartitioning: true }).collect()).sort((a, b) => a.id - b.id)).toEqual(rows);
    expect(await s3.uploads()).toEqual([]);
  });

  test('O4: each mode keeps what it should of the old output', async () => {
    const sc = inline();
    await s3.put({ 'out/day=b/': '' });
    await save(sc, 'append', 'a1', 'b2');
    await expect(save(sc, 'error', 'a9')).rejects.toThrow('exists already');
    await save(sc, 'append', 'b3', 'c4');
    expect(await textsIn(sc)).toEqual(['a1', 'b2', 'b3', 'c4']);
    await save(sc, 'overwritePartitions', 'b5', 'd6');
    expect(await textsIn(sc)).toEqual(['a1', 'b5', 'c4', 'd6']);
    await save(sc, 'overwrite', 'b7');
    expect([await textsIn(sc), await s3.uploads()]).toEqual([['b7'], []]);
  });

  test('O5, O6: an append that fails in its commit is undone, and no folder of it is read meanwhile', async () => {
    const sc = inline();
    await save(sc, 'error', 'a1');
    const reads = [];
    await intercept(s3.endpoint, async ({ isCompletion, url }, response) => {
      if (!isCompletion || !/day(=|%3D)b/.test(url) || reads.length > 0) return false;
      for (const path of ['out', 'out/day=a', 'out/day=a/*.csv', 'out/day=*']) reads.push(await textsIn(sc, path).catch(String));
      refuse(response, 403, 'AccessDenied');
      return true;
    });
    await expect(save(sc, 'append', 'a2', 'b3')).rejects.toThrow('access is denied');
    expect(reads).toEqual(Array(4).fill(expect.stringContaining('a save is changing that folder')));
    expect([await textsIn(sc), await s3.uploads()]).toEqual([['a1'], []]);
    await save(sc, 'append', 'a2', 'b3');
    expect(await textsIn(sc)).toEqual(['a1', 'a2', 'b3']);
  });

  test('O7: the next save undoes an append whose driver died', async () => {
    await s3.put({ 'out/_COMMITTING-dead.adding': '', 'out/day=a/old.csv': 'id\n1', 'out/day=a/part-00000-dead.csv': 'id\n2' });
    const sc = inline();
    await save(sc, 'append', 'a2');
    expect(await textsIn(sc)).toEqual(['a1', 'a2']);
  });

  test('Q5: a query reads S3 as an RDD, and is saved there', async () => {
    const sc = inline();
    const options = { partitionBy: ['day'], mode: 'append' };
    await sc.sql`select unnest(['a', 'b']) as day, 1 id`.saveAsCsv(`${s3.root}/out`, options);
    const saved = sc.csvFile(`${s3.root}/out`, { hivePartitioning: true });
    await sc.sql`select day, 2 id from ${saved} where day = 'a'`.saveAsCsv(`${s3.root}/out`, options);
    expect([await textsIn(sc), await s3.uploads()]).toEqual([['a1', 'a2', 'b1'], []]);
  });
});
