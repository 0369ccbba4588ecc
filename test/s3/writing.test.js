import { randomBytes } from 'node:crypto';
import { TaskContext } from 'stagelet';
import { expect, test } from 'vitest';
import { s3Store } from '../../src/ports/s3/index.ts';
import { natsServer, startCluster, workerOf } from '../cluster/support.js';
import { cluster, until } from '../support/rig/index.js';
import { rejection, start } from '../support/index.js';
import { environmentFor, READER, seaweed, WRITER } from './server.js';
import { bucketForSuite, intercept, refuse, use } from './support.js';

seaweed.describe('writing to S3', () => {
  const s3 = bucketForSuite();
  const inline = (options) => start({ backend: 'inline', ...options });
  const OLD = { 'out/_SUCCESS': '', 'out/part-00000': '1\n2\n', 'out/deep/old': '3\n' };
  async function expectOld(sc) {
    expect(await s3.names('out')).toEqual(['_SUCCESS', 'deep/old', 'part-00000']);
    expect(await sc.textFile(`${s3.root}/out`).collect()).toEqual(['3', '1', '2']);
    expect(await s3.uploads()).toEqual([]);
  }

  test('what each writer saves, its reader reads', async () => {
    const { sc } = start({ maxResultSize: '2KB' });
    const records = Array.from({ length: 9 }, (_, id) => ({ id: String(id), note: `é "${id}",\n` }));
    for (const [save, load, data, gzip] of [
      ['saveAsTextFile', 'textFile', ['a', 'é😀'], false],
      ['saveAsJsonLines', 'jsonLines', records, true],
      ['saveAsCsv', 'csvFile', records, false],
      ['saveAsParquet', 'parquetFile', records, false],
      ['saveAsObjectFile', 'objectFile', records, true],
    ]) {
      const out = `${s3.root}/a b+é%20/${load}`;
      await sc.parallelize(data, 3)[save](`${out}/`, { gzip });
      expect(await sc[load](out, 4).collect()).toEqual(data);
    }
    expect(await s3.names('a b+é%20/textFile')).toEqual(['_SUCCESS', 'part-00000', 'part-00001', 'part-00002']);
    await sc.emptyRDD().saveAsTextFile(`${s3.root}/none`);
    expect(await sc.textFile(`${s3.root}/none`).collect()).toEqual([]);
    expect(await s3.uploads()).toEqual([]);
  });

  test('a large part goes up in pieces while it is computed, and the marker of success comes last', async () => {
    const requests = await intercept(s3.endpoint);
    const { sc } = inline({ maxResultSize: '10B' });
    const line = randomBytes(1 << 19).toString('hex');
    await sc.range(0, 20, 1, 1).map((id) => `${id} ${line}`).saveAsTextFile(`${s3.root}/out`);
    const pieces = requests.filter(({ url }) => url.includes('partNumber')).map(({ headers }) => headers['content-length'] >> 20);
    expect(pieces).toEqual([8, 8, 4]);
    expect(requests.findLast(({ method }) => ['PUT', 'POST'].includes(method)).url).toContain('/_SUCCESS');
    expect((await s3.text('out/part-00000')) === Array.from({ length: 20 }, (_, id) => `${id} ${line}\n`).join('')).toBe(true);
  });

  test('a checkpoint is read back in place of the lineage', async () => {
    const { sc } = inline({ checkpointDir: `${s3.root}/checkpoints/` });
    const rdd = sc.range(0, 10, 1, 2).map(() => Math.random()).checkpoint();
    await rdd.count();
    expect(await rdd.collect()).toEqual(await rdd.collect());
    expect((await s3.names(`checkpoints/${sc.appId}`)).map((name) => name.split('/')[1])).toEqual(['_SUCCESS', 'part-00000.objects', 'part-00001.objects']);
  });

  test('an RDD that is saved over its input is checkpointed first, and checkpoints are never replaced', async () => {
    await s3.put({ 'out/a': '1\n2\n' });
    const { sc } = inline({ checkpointDir: `${s3.root}/out-kept/` });
    const rdd = sc.textFile(`${s3.root}/out`, 1).map((line) => Number(line) + 1).checkpoint();
    await rdd.saveAsTextFile(`${s3.root}/out`, { overwrite: true });
    await expect(rdd.saveAsTextFile(s3.root, { overwrite: true })).rejects.toThrow('checkpointDir or holds it');
    expect(await rdd.collect()).toEqual([2, 3]);
  });

  test('an output is replaced only on request, and only by a save that succeeds', async () => {
    await s3.put({ ...OLD, 'out-2/kept': 'x', 'file': 'x' });
    const { sc } = inline({ maxFailures: 2 });
    const out = `${s3.root}/out`;
    const lines = sc.textFile(out, 2);
    for (const path of [out, `${s3.root}/file`]) await expect(lines.saveAsTextFile(path)).rejects.toThrow(`${path} exists already`);
    for (const path of [`${s3.root}/file`, `${s3.root}/file/deep/out`])
      await expect(lines.saveAsTextFile(path, { overwrite: true })).rejects.toThrow(`${s3.root}/file is an object, not a folder`);
    expect(await s3.text('file')).toBe('x');
    const failing = lines.map((line) => (line === '2' ? line.no.such : line));
    await expect(failing.saveAsTextFile(out, { overwrite: true })).rejects.toThrow('such');
    await expectOld(sc);

    await lines.map((line) => `${line}!`).saveAsTextFile(out, { overwrite: true });
    expect(await s3.names('out')).toEqual(['_SUCCESS', expect.stringMatching(/^part-00000-\w+$/), expect.stringMatching(/^part-00001-\w+$/)]);
    expect(await sc.textFile(out).collect()).toEqual(['3!', '1!', '2!']);
    expect(await s3.names('out-2')).toEqual(['kept']);
    await expect(lines.saveAsTextFile('s3://bucket/', { overwrite: true })).rejects.toThrow('is a whole bucket');
    await expect(lines.saveAsTextFile(`${out}/..`, { overwrite: true })).rejects.toThrow('Spell the folder out');
  });

  test('a commit that fails half way, or is cancelled, is undone, and nobody reads the folder meanwhile', async () => {
    await s3.put(OLD);
    const { sc } = inline();
    const out = `${s3.root}/out`;
    let meddle;
    await intercept(s3.endpoint, ({ isCompletion, url }, response) => isCompletion && url.includes('part-00002') && meddle(response));
    const reads = [];
    meddle = async (response) => {
      for (const path of [out, `${out}/part-*`, s3.root]) reads.push(await sc.textFile(path).count().catch(String));
      refuse(response, 403, 'AccessDenied');
      return true;
    };
    await expect(sc.range(0, 9, 1, 3).saveAsTextFile(out, { overwrite: true })).rejects.toThrow('access is denied');
    expect(reads).toEqual(Array(3).fill(expect.stringContaining('a save is changing that folder')));
    await expectOld(sc);

    const controller = new AbortController();
    meddle = () => controller.abort();
    const cancelled = sc.range(0, 9, 1, 3).saveAsTextFile(out, { overwrite: true, signal: controller.signal });
    expect((await rejection(cancelled)).name).toBe('AbortError');
    await expectOld(sc);
  });

  test('what a driver left in the middle of a commit is not read, and can be replaced', async () => {
    await s3.put({ 'out/_COMMITTING-dead': '', 'out/part-00000': 'old\n', 'out/part-00000-dead': 'new\n' });
    const { sc } = inline();
    await expect(sc.textFile(`${s3.root}/out`).count()).rejects.toThrow('was cut short');
    await sc.range(0, 2).saveAsTextFile(`${s3.root}/out`, { overwrite: true });
    expect(await sc.textFile(`${s3.root}/out`).collect()).toEqual(['0', '1']);
  });

  test.each([false, true])('saves to one path at once never mix, with overwrite %s', async (overwrite) => {
    const { sc } = inline();
    const save = (word) => sc.parallelize([word, word], 2).saveAsTextFile(`${s3.root}/out`, { overwrite }).then(() => word, String);
    const endings = await Promise.all(['a', 'b'].map(save));
    const [first, ...rest] = await sc.textFile(`${s3.root}/out`).collect();
    expect(rest).toEqual([first]);
    expect(endings).toEqual(['a', 'b'].map((word) => (overwrite || word === first ? word : expect.stringContaining('exists already'))));
    expect(await s3.uploads()).toEqual([]);
  });

  test('a commit outlasts a save that steps back, and gives way to one that overtakes it', async () => {
    const { sc } = inline();
    const out = `${s3.root}/out`;
    const save = (word) => sc.parallelize([word], 1).saveAsTextFile(out, { overwrite: true });
    const isListing = ({ url }) => url.includes('list-type');
    const isCompletion = (request) => request.isCompletion;
    const steps = [
      [isCompletion, () => s3.put({ 'out/_COMMITTING-other': '' })],
      [isListing, () => {}],
      [isListing, () => s3Store.remove(`${out}/_COMMITTING-other`)],
      [isCompletion, () => save('overtaking')],
    ];
    await intercept(s3.endpoint, async (request) => void (steps[0]?.[0](request) && (await steps.shift()[1]())));
    await save('first');
    expect(await sc.textFile(out).collect()).toEqual(['first']);
    await expect(save('overtaken')).rejects.toThrow(`Another save is changing ${out}`);
    expect(await sc.textFile(out).collect()).toEqual(['overtaking']);
    expect([await s3.names('out'), await s3.uploads()]).toEqual([['_SUCCESS', expect.stringMatching(/^part-/)], []]);
  });

  test('the upload of an executor that dies is aborted', async () => {
    const { sc, events } = start({ executors: 1 });
    const dying = sc.range(0, 3, 1, 1).map((x) => (TaskContext.get().attemptNumber === 0 ? process.exit(1) : x));
    await dying.saveAsTextFile(`${s3.root}/out`);
    expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(['lost', 'succeeded']);
    expect([await s3.text('out/part-00000'), await s3.uploads()]).toEqual(['0\n1\n2\n', []]);
  });

  test.each([
    ['before it has an upload', 'launch', ['beginUpload']],
    ['before it sends its part', 'beginUploadReply', ['ended', 'canCommit']],
    ['with the right to commit', 'canCommitReply', ['ended']],
  ])('S21, S22: an executor that is written off %s changes nothing when it comes back', async (_, type, lastWords) => {
    const { sc, hold, cutOff, messages } = await cluster();
    const held = hold({ type });
    const job = sc.range(0, 1, 1, 1).map(() => Math.random()).saveAsTextFile(`${s3.root}/out`);
    const { executorId, attemptId } = await held.reached();
    await cutOff(executorId);
    await job;
    const saved = await s3.text('out/part-00000');
    held.release();
    await until(() => messages.some((message) => message.attemptId === attemptId && lastWords.includes(message.type)));
    expect([await s3.names('out'), await s3.text('out/part-00000')]).toEqual([['_SUCCESS', 'part-00000'], saved]);
    expect(await s3.uploads()).toEqual([]);
  });

  test.each([
    ['a missing bucket', WRITER, 'no-such-bucket', 'the bucket does not exist'],
    ['an unknown key', { ...WRITER, accessKey: 'stranger-key-id' }, 'bucket', 'does not know the access key'],
    ['a wrong secret', { ...WRITER, secretKey: 'wrong-secret-key' }, 'bucket', 'the secret key is wrong'],
  ])('%s is named, for reading and for writing', async (_, keys, bucket, cause) => {
    use(s3.endpoint, keys);
    const { sc } = inline();
    const path = `s3://${bucket}/x`;
    for (const action of [() => sc.textFile(path).count(), () => sc.range(0, 1).saveAsTextFile(path)]) {
      const { message } = await rejection(action());
      expect(message).toContain(path);
      expect(message).toContain(cause);
    }
  });

  test('keys that may only read are refused before any task runs', async () => {
    await s3.put(OLD);
    use(s3.endpoint, READER);
    const { sc, events } = inline();
    await expect(sc.range(0, 1).saveAsTextFile(`${s3.root}/out`, { overwrite: true })).rejects.toThrow('access is denied');
    expect(events.attemptStart).toEqual([]);
    await expectOld(sc);
  });

  natsServer.describe('S3 on a cluster', () => {
    test('workers read, checkpoint and save with keys of their own, and the checkpoint outlives them', async () => {
      await s3.put({ 'in/a.txt': 'a b\nb\n', 'in/b.txt': 'c b\nc\n' });
      const nats = await startCluster(['a', 'b']);
      const { sc, events } = start({ backend: nats.url, checkpointDir: `${s3.root}/checkpoints` });
      await until(() => events.executorAdded.length === 2);
      const counts = sc.textFile(`${s3.root}/in`, 2).flatMap((line) => line.split(' ')).map((word) => [word, 1]).reduceByKey((a, b) => a + b, 2).checkpoint();
      await counts.saveAsJsonLines(`${s3.root}/out`);
      const expected = [['a', 1], ['b', 3], ['c', 2]];
      expect((await sc.jsonLines(`${s3.root}/out`).collect()).sort()).toEqual(expected);
      expect(new Set(events.attemptEnd.map(({ executorId }) => workerOf(events, executorId)))).toEqual(new Set(['a', 'b']));

      // The next worker has no input and no map output to compute from, and may only read.
      await Promise.all(['a', 'b'].map((name) => s3Store.remove(`${s3.root}/in/${name}.txt`)));
      await Promise.all(nats.workers.map((worker) => worker.kill('SIGTERM')));
      await nats.startWorker('c', { env: environmentFor(s3.endpoint, READER) });
      expect((await counts.collect()).sort()).toEqual(expected);
      await expect(counts.saveAsJsonLines(`${s3.root}/out`, { overwrite: true })).rejects.toThrow(/worker 'c'.*access is denied/);
      expect([await s3.names('out'), await s3.uploads()]).toEqual([['_SUCCESS', 'part-00000.jsonl', 'part-00001.jsonl'], []]);
    });
  });
});
