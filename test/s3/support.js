import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { GetObjectCommand, ListMultipartUploadsCommand, ListObjectsV2Command, PutObjectCommand } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, beforeEach, onTestFinished, vi } from 'vitest';
import { inParallel } from '../../src/output/uploads.ts';
import { environmentFor, startS3 } from './server.js';

/** Points this process, and the executors of its next job, at an endpoint. */
export function use(endpoint, keys, more) {
  for (const [name, value] of Object.entries({ ...environmentFor(endpoint, keys), ...more })) vi.stubEnv(name, value);
}

/** One server for a suite. Each test begins with the environment that leads to it, and an empty folder at `root`. */
export function bucketForSuite(emptyKeys) {
  let [server, serial] = [undefined, 0];
  beforeAll(async () => void (server = await startS3(emptyKeys)));
  beforeEach(() => (serial++, use(server.endpoint)));
  afterAll(() => server?.stop());
  const send = (Command, input) => server.client.send(new Command({ Bucket: server.bucket, ...input }));
  const keyOf = (name) => `case-${serial}/${name}`;
  return {
    get endpoint() {
      return server.endpoint;
    },
    get root() {
      return `s3://${server.bucket}/case-${serial}`;
    },
    put: (files) => inParallel(Object.entries(files), ([name, content]) => send(PutObjectCommand, { Key: keyOf(name), Body: Buffer.from(content) })),
    text: async (name) => (await send(GetObjectCommand, { Key: keyOf(name) })).Body.transformToString(),
    async names(folder) {
      const Prefix = keyOf(`${folder}/`);
      const { Contents = [] } = await send(ListObjectsV2Command, { Prefix });
      return Contents.map(({ Key }) => Key.slice(Prefix.length)).sort();
    },
    async uploads() {
      const { Uploads = [] } = await send(ListMultipartUploadsCommand, {});
      return Uploads.map(({ Key }) => Key).filter((key) => key.startsWith(keyOf('')));
    },
  };
}

/** A server on loopback for the length of a test. Gives its URL. */
export async function serve(handle) {
  const server = createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export function refuse(response, status, code, more = '') {
  response.writeHead(status, { 'content-type': 'application/xml' }).end(`<Error><Code>${code}</Code>${more}</Error>`);
}

/** Puts a go-between in front of the store, and gives the requests that it sees. `meddle` says if it has answered. */
export async function intercept(endpoint, meddle = () => false) {
  const requests = [];
  const url = await serve(async (request, response) => {
    const { method, url, headers } = request;
    const isCompletion = method === 'POST' && url.includes('uploadId=');
    const seen = { method, url, headers, isCompletion };
    requests.push(seen);
    if (await meddle(seen, response)) return void request.resume();
    const onward = forward(endpoint, { method, path: url, headers }, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    request.on('error', () => onward.destroy()).pipe(onward).on('error', () => response.destroy());
  });
  use(url);
  return requests;
}
