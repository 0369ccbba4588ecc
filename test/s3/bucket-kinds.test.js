import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { start } from '../support/index.js';
import { refuse, serve, use } from './support.js';

// SeaweedFS has none of the restrictions of these kinds of bucket, so a small store here has them as AWS documents them.

const md5 = (bytes) => createHash('md5').update(bytes).digest('base64');
const element = (name, fields) => `<${name}>${Object.entries(fields).map(([tag, text]) => `<${tag}>${text}</${tag}>`).join('')}</${name}>`;
const SESSION = { AccessKeyId: 'session-key', SecretAccessKey: 'session-secret', SessionToken: 'token', Expiration: '2999-01-01T00:00:00Z' };

/** Serves one bucket from memory. `objection` gives the reason for refusing a request, if there is one. */
async function bucketThat(objection) {
  const [objects, uploads] = [new Map(), []];
  const endpoint = await serve(async (request, response) => {
    const { method, headers } = request;
    const { pathname, searchParams: query } = new URL(request.url, 'http://127.0.0.1');
    // At a numeric address, the client puts two slashes after the name of a directory bucket.
    const key = decodeURIComponent(pathname.replace(/^\/[^/]+\/*/, ''));
    const [body, uploadId] = [await buffer(request), query.get('uploadId')];
    const reason = objection({ method, headers, query, body });
    if (reason) return refuse(response, 400, 'InvalidRequest', `<Message>${reason}</Message>`);

    if (query.has('session')) return response.end(`<CreateSessionResult>${element('Credentials', SESSION)}</CreateSessionResult>`);
    if (query.has('list-type')) {
      // A directory bucket promises no order.
      const listed = [...objects].filter(([name]) => name.startsWith(query.get('prefix'))).reverse();
      const contents = listed.map(([Key, bytes]) => element('Contents', { Key, Size: bytes.length }));
      return response.end(`<ListBucketResult><IsTruncated>false</IsTruncated>${contents.join('')}</ListBucketResult>`);
    }
    if (query.has('uploads')) return response.end(element('InitiateMultipartUploadResult', { UploadId: uploads.push([]) - 1 }));
    if (method === 'PUT' && uploadId) uploads[uploadId].push(body);
    else if (method === 'PUT') objects.set(key, body);
    else if (method === 'POST') objects.set(key, Buffer.concat(uploads[uploadId]));
    else if (method === 'DELETE' && !uploadId) objects.delete(key);
    if (method === 'POST') return response.end(element('CompleteMultipartUploadResult', { Key: key }));
    if (method === 'PUT' || method === 'DELETE') return response.writeHead(200, { etag: '"1"' }).end();
    if (!objects.has(key)) return refuse(response, 404, 'NoSuchKey');
    const [first, last] = headers.range?.match(/\d+/g).map(Number) ?? [0, Infinity];
    const bytes = objects.get(key).subarray(first, last + 1);
    response.writeHead(200, { 'content-length': bytes.length }).end(bytes);
  });
  use(endpoint);
  return objects;
}

test('a directory bucket is listed by whole folders, in any order, and is sent no MD5', async () => {
  const objects = await bucketThat(({ query, headers }) => {
    if (/[^/]$/.test(query.get('prefix') ?? '')) return 'Prefixes must end in a delimiter';
    return headers['content-md5'] && 'MD5 is not supported';
  });
  const { sc } = start({ backend: 'inline' });
  const root = 's3://data--usw2-az1--x-s3';
  for (const end of [9, 3]) await sc.range(0, end, 1, 3).saveAsTextFile(`${root}/out`, { overwrite: true });
  objects.set('out/other', Buffer.from('3'));
  for (const pattern of ['out/part-*', 'o*/p*']) expect(await sc.textFile(`${root}/${pattern}`).collect()).toEqual(['0', '1', '2']);
  expect(await sc.textFile(`${root}/out`).collect()).toEqual(['3', '0', '1', '2']);
  objects.set('out/_COMMITTING-other', Buffer.alloc(0));
  await expect(sc.textFile(`${root}/out/part-*`).count()).rejects.toThrow('a save is changing that folder');
});

test('a bucket with Object Lock gets a checksum with every body', async () => {
  await bucketThat(({ method, headers, body }) => method === 'PUT' && headers['content-md5'] !== md5(body) && 'Content-MD5 is required');
  const { sc } = start({ backend: 'inline' });
  await sc.range(0, 2, 1, 3).saveAsTextFile('s3://locked/out');
  expect(await sc.textFile('s3://locked/out').collect()).toEqual(['0', '1']);
});

test('a save of no records is read as none, by its folder or by a glob', async () => {
  const objects = await bucketThat(() => undefined);
  const { sc } = start({ backend: 'inline' });
  await sc.parallelize([], 2).saveAsParquet('s3://plain/days/1');
  for (const pattern of ['days', 'days/*', 'days/1/*.parquet']) expect(await sc.parquetFile(`s3://plain/${pattern}`).collect()).toEqual([]);
  await sc.parallelize([{ a: 1 }], 1).saveAsParquet('s3://plain/days/2');
  objects.set('days/DONE', Buffer.alloc(0));
  expect(await sc.parquetFile('s3://plain/days').collect()).toEqual([{ a: 1 }]);
  await expect(sc.parquetFile('s3://plain/days/*/*.csv').count()).rejects.toThrow('No file matches');
});
