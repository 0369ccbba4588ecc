import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { createContext, TaskContext } from 'stagelet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { launch, project, rejection, start } from '../support/index.js';
import { addressFrom, GOLDEN, PATIENT, stagelet } from './support.js';

async function ask(url, path, options) {
  const [response] = await once(request(new URL(path, url), { agent: false, ...options }).end(), 'response');
  onTestFinished(() => void response.destroy());
  return response;
}
const status = async (...args) => (await ask(...args)).statusCode;

test('the page is on loopback, for its own host and origin only, and takes commands only with its token', async () => {
  const { sc, events } = start({ backend: 'inline', ui: true });
  const url = new URL(await sc.uiUrl());
  expect(url.hostname).toBe('127.0.0.1');
  expect((await ask(url, '/')).headers['content-security-policy']).toContain("default-src 'self'");
  expect(await status(url, '/log', { headers: { host: 'localhost:9' } })).toBe(200);
  for (const headers of [{ host: 'example.test' }, { host: 'localhost.example.test' }, { origin: 'http://example.test' }, { origin: 'null' }]) {
    expect(await status(url, '/log', { headers })).toBe(403);
  }
  expect(await status(url, '/..%2findex.js')).toBe(404);

  const job = rejection(sc.range(0, 1, 1, 1).forEach(() => sleep(1e6, 0, { signal: TaskContext.get().signal })));
  await expect.poll(() => events.attemptStart.length, PATIENT).toBe(1);
  const authorization = `Bearer ${url.searchParams.get('token')}`;
  const post = (path, headers) => status(url, path, { method: 'POST', headers });
  for (const path of ['/cancel/0', `/kill/${events.attemptStart[0].attemptId}`]) {
    expect(await post(path)).toBe(403);
    expect(await post(path, { authorization: `Bearer ${'x'.repeat(32)}` })).toBe(403);
    expect(await post(path, { authorization, origin: 'http://example.test' })).toBe(403);
    expect(await status(url, path, { headers: { authorization } })).toBe(404);
  }
  expect(events.attemptEnd).toEqual([]);
  expect(await post('/cancel/7', { authorization })).toBe(409);
  expect(await post('/cancel/0', { authorization, origin: url.origin })).toBe(204);
  expect((await job).name).toBe('AbortError');
});

test('a page that opens late gets the whole log, and the server stops with the context', async () => {
  const { sc } = start({ backend: 'inline', ui: true });
  await sc.range(0, 4).count();
  const url = await sc.uiUrl();
  const body = text(await ask(url, '/log'));
  await sc.stop();
  const types = (await body).trimEnd().split('\n').map((line) => JSON.parse(line).type);
  expect(types.filter((type) => /log|job|end/.test(type))).toEqual(['stagelet-event-log', 'jobStart', 'jobEnd', 'end']);
  expect((await rejection(ask(url, '/'))).code).toBe('ECONNREFUSED');
});

test('a port that is taken is named, and jobs go on', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { port } = new URL(await start({ backend: 'inline', ui: true }).sc.uiUrl());
  const { sc } = start({ backend: 'inline', ui: { port: Number(port) } });
  expect((await rejection(sc.uiUrl())).message).toMatch(`Cannot serve the page on port ${port}`);
  expect(await sc.range(0, 4).count()).toBe(4);
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining('Choose another port'), 'StageletWarning');
});

test('bad options are named', async () => {
  expect(() => createContext({ ui: 4040 })).toThrow(/'ui' .* true or false, or an object such as/);
  expect(() => createContext({ ui: { port: 70_000 } })).toThrow(/'port' .* from 0 to 65535/);
  expect(() => createContext({ ui: { host: '0.0.0.0' } })).toThrow(/no option 'host'/);
  expect(() => createContext({ eventLog: true })).toThrow(/'eventLog'/);
  vi.stubEnv('STAGELET_UI', 'yes');
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(() => createContext()).toThrow(/STAGELET_UI/);
  expect((await rejection(start({ backend: 'inline', ui: false }).sc.uiUrl())).message).toMatch("'ui: true'");
});

test('STAGELET_UI=1 prints the address, and neither the server nor a page that never reads keeps the process alive', async () => {
  const cwd = project({
    'main.mjs': `import { createContext } from 'stagelet';
      const sc = createContext({ backend: 'inline', executors: 1 });
      for await (const _ of process.stdin);
      console.log(await sc.range(0, 1500, 1, 1500).count());`,
  });
  const program = launch(process.execPath, [join(cwd, 'main.mjs')], { env: { ...process.env, STAGELET_UI: '1' } });
  (await ask(await addressFrom(program), '/log')).on('error', () => {}).pause();
  program.child.stdin.end();
  expect(await program.ended).toMatchObject({ code: 0, stdout: '1500\n' });
});

test('a page hears of the last job of a program that never stops its context', async () => {
  const cwd = project({
    'main.mjs': `import { createContext } from 'stagelet';
      const sc = createContext({ backend: 'inline', ui: true });
      for await (const _ of process.stdin);
      await sc.range(0, 4).count();`,
  });
  const program = launch(process.execPath, [join(cwd, 'main.mjs')]);
  const body = text(await ask(await addressFrom(program), '/log'));
  program.child.stdin.end();
  expect(await body).toContain('"type":"jobEnd"');
});

test("without the option, Node's HTTP server is not even loaded", async () => {
  const cwd = project({
    'main.mjs': `import { createContext } from 'stagelet';
      const isLoaded = () => process.moduleLoadList.includes('NativeModule _http_server');
      await createContext({ backend: 'inline' }).range(0, 4).count();
      const before = isLoaded();
      await createContext({ backend: 'inline', ui: true }).uiUrl();
      console.log(before, isLoaded());`,
  });
  expect((await launch(process.execPath, [join(cwd, 'main.mjs')]).ended).stdout).toBe('false true\n');
});

test('a replay takes no commands', async () => {
  const url = await addressFrom(stagelet('ui', GOLDEN));
  expect(await status(url, '/cancel/0', { method: 'POST' })).toBe(404);
  expect(await status(url, '/log', { headers: { host: 'example.test' } })).toBe(403);
});
