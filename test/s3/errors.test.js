import { cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { beforeEach, expect, test } from 'vitest';
import { Gateway } from '../../src/ports/s3/client.ts';
import { storeOn } from '../../src/ports/s3/object-store.ts';
import { requestsOn } from '../../src/ports/s3/sdk.ts';
import { folder, launch, rejection, ROOT, start } from '../support/index.js';
import { freePorts, WRITER } from './server.js';
import { refuse, serve, use } from './support.js';

const PATH = 's3://bucket/data';
const ONCE = { AWS_MAX_ATTEMPTS: '1' };
const OBJECT = { 'content-length': 100, etag: '"1"' };

let closed;
beforeEach(async () => use((closed = `http://127.0.0.1:${await freePorts(1)}`)));

async function failures() {
  const { sc } = start({ backend: 'inline' });
  return Promise.all([sc.textFile(PATH).count(), sc.range(0, 1).saveAsTextFile(PATH)].map(rejection));
}

test('an endpoint that is down is named, without its password', async () => {
  use(closed.replace('//', '//user:hunter2@'), WRITER, ONCE);
  for (const error of await failures()) {
    expect(error.message).toContain(`${PATH}: the request to ${closed} failed (connect ECONNREFUSED`);
    expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
  }
});

test('no credentials', async () => {
  use(closed, { accessKey: '', secretKey: '' });
  for (const { message } of await failures()) expect(message).toContain(`${PATH}: no usable AWS credentials were found. Set AWS_ACCESS_KEY_ID`);
});

test('a server that is not S3 is not taken for an empty bucket', async () => {
  use(await serve(({ method }, response) => response.writeHead(method === 'HEAD' ? 404 : 200).end('<html><body>Hello</body></html>')));
  for (const { message } of await failures()) expect(message).toContain(`${PATH}: the answer is not a whole S3 listing`);
});

test.each([
  [403, 'SignatureDoesNotMatch', 'the secret key is wrong'],
  [400, 'SomethingNew', 'status 400 (SomethingNew: You sent … and …)'],
])('what a store repeats of a request with %i %s reaches no error', async (status, code, cause) => {
  const secrets = `${WRITER.accessKey} and session-token`;
  const echo = `<Message>You sent ${secrets}</Message><CanonicalRequest>${secrets}</CanonicalRequest>`;
  use(await serve((_, response) => refuse(response, status, code, echo)), WRITER, { AWS_SESSION_TOKEN: 'session-token' });
  for (const error of await failures()) {
    expect(error.message).toContain(cause);
    expect(inspect(error, { depth: 9, showHidden: true })).not.toMatch(/writer-|session-token/);
  }
});

test.each([
  ['before it answers', () => {}],
  ['in the middle of a body', (_, response) => response.writeHead(206, OBJECT).write('some')],
])('a store that stalls %s is given up on', async (_, handle) => {
  const endpoint = await serve(handle);
  use(endpoint, WRITER, ONCE);
  const file = await storeOn(requestsOn(new Gateway(300))).open(PATH, { listed: { path: PATH, size: 100, version: '"1"' } });
  await expect(file.read(0, 100)).rejects.toThrow(`Cannot read ${PATH}: ${endpoint} was silent for 0.3 s`);
});

test.each(['HEAD', 'GET'])('a job that waits for the answer to a %s can be cancelled', async (stalled) => {
  const controller = new AbortController();
  const handle = ({ method }, response) => (method === stalled ? controller.abort() : response.writeHead(200, OBJECT).end());
  use(await serve(handle), WRITER, ONCE);
  const { sc, events } = start({ backend: 'inline' });
  expect((await rejection(sc.textFile(PATH, 1).count({ signal: controller.signal }))).name).toBe('AbortError');
  await sc.stop();
  expect(events.attemptEnd.map(({ outcome }) => outcome)).toEqual(stalled === 'GET' ? ['killed'] : []);
});

test('without the client, local files work and S3 says what to install', async () => {
  const cwd = folder({
    'main.mjs': `
      import { createContext } from 'stagelet';
      const sc = createContext({ backend: 'inline' });
      await sc.range(0, 3).saveAsTextFile('out');
      console.log(await sc.textFile('out').count(), await sc.textFile('${PATH}').count().catch(String));`,
  });
  const modules = join(cwd, 'node_modules');
  mkdirSync(modules);
  for (const name of readdirSync(join(ROOT, 'node_modules')))
    if (!['@aws-sdk', 'stagelet'].includes(name)) symlinkSync(join(ROOT, 'node_modules', name), join(modules, name));
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(modules, 'stagelet', name), { recursive: true });
  const { stdout } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
  expect(stdout).toMatch(/^3 .*s3:\/\/bucket\/data: the S3 client is not installed\. Run "npm install @aws-sdk\/client-s3"/);
});
