// One suite for the requests to S3, on the simulator's store and on a real one, so that the simulator stays honest.
import { describe, expect, test } from 'vitest';
import { Gateway } from '../../src/ports/s3/client.ts';
import { objectsUnder } from '../../src/ports/s3/objects.ts';
import { requestsOn } from '../../src/ports/s3/sdk.ts';
import { Lane } from '../../src/testing/event-loop.ts';
import { MemoryS3 } from '../../src/testing/memory-s3.ts';
import { rejection } from '../support/index.js';
import { runningLoop } from '../support/loop.js';
import { seaweed } from './server.js';
import { bucketForSuite } from './support.js';

const { signal } = new AbortController();

function contract(start) {
  const connect = () => {
    const { s3, root } = start();
    const fill = async (name, ...pieces) => {
      const upload = await s3.beginUpload(`${root}/${name}`);
      const tags = [];
      for (const piece of pieces) tags.push(await s3.putPiece(upload, tags.length + 1, Buffer.from(piece), signal));
      return [upload, tags];
    };
    const names = async (prefix = '') => {
      const found = [];
      for await (const { path, size } of objectsUnder(s3, `${root}/${prefix}`, root)) found.push(`${path.slice(root.length + 1)} ${size}`);
      return found;
    };
    const text = async (object, start = 0, end = object.size) => Buffer.from((await s3.read(object, start, end, signal)).bytes).toString();
    return { s3, root, fill, names, text, put: async (...file) => s3.complete(...(await fill(...file))) };
  };
  const codeOf = async (request) => (await rejection(request)).code;

  test('an object is listed from its put until its removal, in order of key, and both can be repeated', async () => {
    const { s3, root, names } = connect();
    const keys = ['part-2', '_SUCCESS', 'part-0', '_COMMITTING-a', 'part-1', 'part-0', 'other'];
    for (const key of keys) await s3.put(`${root}/${key}`, Buffer.alloc(0));
    for (const key of ['other', 'other', 'never']) await s3.remove(`${root}/${key}`);
    expect(await names()).toEqual(['_COMMITTING-a 0', '_SUCCESS 0', 'part-0 0', 'part-1 0', 'part-2 0']);
    expect(await names('_C')).toEqual(['_COMMITTING-a 0']);
    expect(await s3.head(`${root}/part-0`)).toMatchObject({ size: 0 });
    expect(await codeOf(s3.head(`${root}/other`))).toBe('NotFound');
  });

  test('an upload is unseen until it is completed, and then holds its pieces in order', async () => {
    const { s3, root, fill, names, text } = connect();
    const filled = await fill('big', 'a'.repeat(s3.pieceBytes), 'tail');
    expect(await names()).toEqual([]);
    await s3.complete(...filled);
    expect(await names()).toEqual([`big ${s3.pieceBytes + 4}`]);
    expect(await text(await s3.head(`${root}/big`), s3.pieceBytes - 2, s3.pieceBytes + 2)).toBe('aata');
    expect(await codeOf(text(await s3.head(`${root}/big`), s3.pieceBytes + 4, s3.pieceBytes + 8))).toBe('InvalidRange');
  });

  test('an upload of one empty piece makes an empty object', async () => {
    const { put, names } = connect();
    await put('empty', '');
    expect(await names()).toEqual(['empty 0']);
  });

  test('an upload that was aborted takes no piece and cannot be completed', async () => {
    const { s3, fill, names } = connect();
    const [upload, tags] = await fill('part', 'data');
    await s3.abort(upload);
    await s3.abort(upload);
    expect(await codeOf(s3.putPiece(upload, 2, Buffer.from('more'), signal))).toBe('NoSuchUpload');
    expect(await codeOf(s3.complete(upload, tags))).toBe('NoSuchUpload');
    expect(await names()).toEqual([]);
  });

  test('a completion can be repeated while its object stands, and neither that nor an abort changes the object', async () => {
    const { s3, root, fill, names } = connect();
    const [upload, tags] = await fill('part', 'data');
    await s3.complete(upload, tags);
    await s3.complete(upload, tags);
    await s3.abort(upload);
    expect(await names()).toEqual(['part 4']);
    await s3.remove(`${root}/part`);
    expect(await codeOf(s3.complete(upload, tags))).toBe('NoSuchUpload');
    expect(await names()).toEqual([]);
  });

  test('a piece that is sent again replaces the first, whose tag then completes nothing', async () => {
    const { s3, root, fill, text } = connect();
    const [upload, tags] = await fill('part', 'first');
    const tag = await s3.putPiece(upload, 1, Buffer.from('second'), signal);
    expect(await codeOf(s3.complete(upload, ['"0123456789abcdef0123456789abcdef"']))).toBe('InvalidPart');
    await s3.complete(upload, [tag]);
    expect([tag === tags[0], await text(await s3.head(`${root}/part`))]).toEqual([false, 'second']);
  });

  test('of two uploads to one key the last to be completed stays, and a read of the other version is refused', async () => {
    const { s3, root, fill, text } = connect();
    const [early, late] = [await fill('part', 'early'), await fill('part', 'late!')];
    await s3.complete(...late);
    const listed = await s3.head(`${root}/part`);
    expect(await text(listed)).toBe('late!');
    await s3.complete(...early);
    expect(await text(await s3.head(listed.path))).toBe('early');
    expect(await codeOf(text(listed))).toBe('PreconditionFailed');
    await s3.remove(listed.path);
    expect(['NoSuchKey', 'PreconditionFailed']).toContain(await codeOf(text(listed)));
  });
}

describe("the simulator's store", () => {
  const start = () => {
    const loop = runningLoop();
    return { s3: new MemoryS3(loop).requestsFor((operation) => loop.defer(new Lane(), operation)), root: 's3://bucket/case' };
  };
  contract(start);

  test.each([0, 2])('it is as strict as AWS, and completes no upload of %i short pieces', async (count) => {
    const { s3, root } = start();
    const upload = await s3.beginUpload(`${root}/part`);
    const tags = await Promise.all([1, 2].slice(0, count).map((number) => s3.putPiece(upload, number, Buffer.from('short'), signal)));
    expect((await rejection(s3.complete(upload, tags))).code).toBe('EntityTooSmall');
  });
});

seaweed.describe('SeaweedFS', () => {
  const bucket = bucketForSuite();
  contract(() => ({ s3: requestsOn(new Gateway()), root: bucket.root }));
});
