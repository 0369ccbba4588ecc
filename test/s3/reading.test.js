import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { nodeInput } from '../../src/ports/node-input.ts';
import { s3Store } from '../../src/ports/s3/index.ts';
import { folder, start } from '../support/index.js';
import { seaweed } from './server.js';
import { bucketForSuite, intercept, use } from './support.js';

seaweed.describe('reading from S3', () => {
  const MANY = Array.from({ length: 1020 }, (_, index) => `many/${String(index).padStart(4, '0')} +%`);
  const s3 = bucketForSuite(MANY);
  const inline = () => start({ backend: 'inline' });
  const filesNamed = (names) => Object.fromEntries(names.map((name) => [name, name]));
  const bytesAskedBy = (downloads) =>
    downloads.map(({ headers }) => headers.range.match(/\d+/g)).reduce((bytes, [first, last]) => bytes + (last - first + 1), 0);
  const listed = (input, root, pattern) =>
    input.list([`${root}/${pattern}`]).then(
      (files) => files.map(({ path }) => path.slice(root.length + 1)),
      ({ message }) => message.replace(root, ''),
    );

  test('folders and globs stand for the same files as on a disk, in the same order', async () => {
    const files = filesNamed([
      'b.txt', 'a.txt', 'c.csv', '_SUCCESS', '.a.txt.crc', '_tmp/t.txt', 'sub/d.txt', 'sub/_e.txt', 'sub/deep/f.txt', 'sub-2/g.txt', 'sub.txt',
      'a[1].txt', 'a1.txt', 'in (old) [2]/x.txt', '!b (1).txt', 'empty/_SUCCESS', 'hidden/.x',
    ]);
    await s3.put(files);
    const local = folder(files);
    const patterns = [
      '', '*', '**', '*.txt', '**/*.txt', '{c,a}.*', '_SUCCESS', '_tmp/*', '*/_e.txt', 'sub', 'sub/', 'su', 'sub*', 's?b/*', 'sub*/', '*/*.txt',
      '[a-b].txt', '[!a].txt', 'a[1].txt', 'in (old) [2]', 'in (old) [2]/*.txt', '!b (*).txt', '{sub/deep,sub-2}/*', '.*', 'empty', 'hidden', '*.json',
      'missing/a.txt',
    ];
    for (const pattern of patterns)
      expect(await listed(s3Store, s3.root, pattern), pattern).toEqual(await listed(nodeInput, local, pattern));
  });

  test('keys are taken as written, and objects that stand for folders are passed over', async () => {
    const names = [' lead', '100%', 'a b', 'a%20b', 'a%2Fb', 'a+b', 'day=1/q?x#y', 'trail ', 'x&<y>"\'', 'é/😀'].map((name) => `in/${name}`);
    await s3.put({ ...filesNamed(names), 'in/': '', 'in/void/': '', 'in/old_$folder$': '', 'nothing': '' });
    const { sc } = inline();
    const pairs = names.map((name) => [`${s3.root}/${name}`, name]);
    expect(await sc.wholeTextFiles(`${s3.root}/in`).collect()).toEqual(pairs);
    expect(await sc.wholeTextFiles(pairs.map(([path]) => path)).collect()).toEqual(pairs);
    expect(await sc.binaryFiles(`${s3.root}/nothing`).collect()).toEqual([[`${s3.root}/nothing`, Buffer.alloc(0)]]);
    await expect(sc.textFile(`${s3.root}/in/void`).count()).rejects.toThrow('holds no files');
    await expect(sc.textFile(`${s3.root}/in`.replace('/case', '//case')).count()).rejects.toThrow('No file matches');
  });

  test('a listing goes on past 1,000 keys', async () => {
    const requests = await intercept(s3.endpoint);
    expect(await listed(s3Store, 's3://bucket', 'many')).toEqual(MANY);
    expect(requests.filter(({ url }) => url.includes('continuation-token'))).toHaveLength(1);
    expect(await listed(s3Store, 's3://bucket', 'many/*9 *')).toEqual(MANY.filter((name) => name.includes('9 ')));
  });

  test.each([
    ['is under way', 'a save is changing', () => s3.put({ 'out/_COMMITTING-new': '' })],
    ['has ended', 'a save changed', () => s3.put({ 'out/part-00001': 'b', 'out/_SUCCESS': '' })],
  ])('a commit whose marker a listing has missed is noticed if it %s', async (_, words, commit) => {
    let listings;
    await intercept(s3.endpoint, async ({ url }) => void (url.includes('list-type') && listings-- === 0 && (await commit())));
    // A folder takes one request to list, and a glob four.
    for (const [pattern, requests] of [['out', 1], ['out/part-*', 4]]) {
      listings = -1;
      await s3.put({ 'out/part-00000': 'a' });
      for (const name of ['_COMMITTING-new', '_SUCCESS', 'part-00001']) await s3Store.remove(`${s3.root}/out/${name}`);
      listings = requests;
      expect(await listed(s3Store, s3.root, pattern)).toContain(words);
    }
  });

  test('a folder that grows while it is listed is read as it was', async () => {
    await s3.put({ 'log/part-0': 'a' });
    let listings = 1;
    await intercept(s3.endpoint, async ({ url }) => void (url.includes('list-type') && listings-- === 0 && (await s3.put({ 'log/part-1': 'b' }))));
    expect([await listed(s3Store, s3.root, 'log'), listings]).toEqual([['log/part-0'], -1]);
  });

  test('objects, gzip and local files can be read together', async () => {
    await s3.put({ 'a.txt': 'a\nb\n', 'b.txt.gz': gzipSync('c\nd') });
    const lines = inline().sc.textFile([`${s3.root}/*.txt*`, folder({ 'c.txt': 'e' })]);
    expect(await lines.collect()).toEqual([...'abcde']);
  });

  test('each split asks for little more than its own range, in a few requests', async () => {
    const rows = Array.from({ length: 10_000 }, (_, id) => `${id},"${`${'x'.repeat(200)}\n`.repeat(id % 10)}"\n`);
    const text = `id,note\n${rows.join('')}`;
    await s3.put({ 'big.csv': text });
    const requests = await intercept(s3.endpoint);
    const { sc } = inline();
    expect(await sc.textFile(`${s3.root}/big.csv`, 4).count()).toBe(text.split('\n').length - 1);
    const downloads = requests.filter(({ method }) => method === 'GET');
    expect(downloads.length).toBeLessThan(25);
    expect(bytesAskedBy(downloads)).toBeLessThan(text.length * 1.1);
    expect(await sc.csvFile(`${s3.root}/big.csv`, 4).map(({ id }) => Number(id)).collect()).toEqual(rows.map((_, id) => id));
  });

  test('any reads, even at once, give the bytes that are there', async () => {
    const bytes = Buffer.from(Uint32Array.from({ length: 300_000 }, (_, index) => index).buffer);
    await s3.put({ bytes });
    const place = fc.oneof(fc.nat(bytes.length + 10), fc.nat(9).map((step) => step << 17));
    const property = fc.asyncProperty(place, fc.array(fc.tuple(place, place), { maxLength: 6 }), async (end, reads) => {
      const file = await s3Store.open(`${s3.root}/bytes`, { end });
      const check = async ([at, length]) => expect((await file.read(at, length)).equals(bytes.subarray(at, at + length))).toBe(true);
      await Promise.all(reads.map(check)).finally(file.close);
    });
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });

  test.each([
    ['other bytes of the same size', 'old\n', 'new\n'],
    ['fewer bytes', 'old\n', 'x'],
    ['no bytes', 'old\n', ''],
    ['bytes where there were none', '', 'new\n'],
  ])('F1: an object that has %s since it was listed is an error at the first attempt', async (_, before, after) => {
    await s3.put({ a: before });
    const { sc, events } = inline();
    const files = sc.wholeTextFiles(`${s3.root}/a`);
    expect(await files.values().collect()).toEqual([before]);
    await s3.put({ a: after });
    await expect(files.collect()).rejects.toThrow(`Cannot read ${s3.root}/a: it has changed since it was first listed`);
    expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(['succeeded', 'failed']);
  });

  test('every reader asks for the version that was listed, and Parquet for little more than the chosen column', async () => {
    const { sc } = inline();
    const rows = sc.parallelize(Array.from({ length: 100 }, (_, id) => ({ id, noise: randomBytes(20_000) })), 1);
    await Promise.all([rows.saveAsParquet(`${s3.root}/parquet`), sc.range(0, 1, 1, 1).saveAsObjectFile(`${s3.root}/objects`), s3.put({ text: '1\n2\n' })]);
    const requests = await intercept(s3.endpoint);
    const downloadsOf = async (rdd) => (await rdd.count(), requests.splice(0).filter(({ headers }) => headers.range));
    const texts = ['textFile', 'jsonLines', 'csvFile', 'wholeTextFiles', 'binaryFiles'].map((reader) => sc[reader](`${s3.root}/text`, 2));
    for (const rdd of [...texts, sc.objectFile(`${s3.root}/objects`), sc.parquetFile(`${s3.root}/parquet`, { columns: ['id'] })]) {
      const downloads = await downloadsOf(rdd);
      expect([...new Set(downloads.map(({ headers }) => headers['if-match']))]).toEqual([expect.stringMatching(/^".+"$/)]);
      expect(bytesAskedBy(downloads)).toBeLessThan(1_000_000);
    }
  });

  test('a change in the middle of a read is noticed, even by way of a store that ignores the condition', async () => {
    await s3.put({ a: Buffer.alloc(1 << 20, 'a') });
    const file = await s3Store.open(`${s3.root}/a`);
    await file.read(0, 10);
    await s3.put({ a: Buffer.alloc(1 << 20, 'b') });
    await expect(file.read(900_000, 10)).rejects.toThrow('it has changed');

    const [object] = await s3Store.list([`${s3.root}/a`]);
    await intercept(s3.endpoint, (_, response) => response.writeHead(206, { etag: '"other"' }).end(Buffer.alloc(128 << 10)));
    await expect((await s3Store.open(object.path, { listed: object })).read(0, 10)).rejects.toThrow('it has changed');
  });

  test('a download that breaks off is asked for again', async () => {
    await s3.put({ a: 'one\ntwo\n' });
    let breaks = 1;
    await intercept(s3.endpoint, ({ headers }, response) => {
      if (!headers.range || breaks-- < 1) return false;
      response.writeHead(206, { 'content-length': 8 }).write('one', () => response.destroy());
      return true;
    });
    const { sc } = start({ backend: 'inline', maxFailures: 1 });
    expect(await sc.textFile(`${s3.root}/a`, 1).collect()).toEqual(['one', 'two']);
    expect(breaks).toBe(-1);
  });

  test('an endpoint with a host name needs no region, and keys may come from a profile', async () => {
    await s3.put({ a: 'x' });
    const endpoint = s3.endpoint.replace('127.0.0.1', 'localhost');
    use(endpoint, undefined, { AWS_REGION: undefined });
    expect(await listed(s3Store, s3.root, '*')).toEqual(['a']);

    const { AWS_ACCESS_KEY_ID: key, AWS_SECRET_ACCESS_KEY: secret } = process.env;
    const home = folder({ credentials: `[store]\naws_access_key_id = ${key}\naws_secret_access_key = ${secret}\n` });
    use(endpoint, { accessKey: '', secretKey: '' }, { AWS_PROFILE: 'store', AWS_SHARED_CREDENTIALS_FILE: `${home}/credentials` });
    expect(await listed(s3Store, s3.root, '*')).toEqual(['a']);
  });
});
