import { once } from 'node:events';
import { cpSync, existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { launch, project, ROOT } from '../support/index.js';
import { packedByFormat1, writtenByFormat1 } from './fixtures/format-1.js';
import { lines, upTo, workplace } from './support.js';

const node = (cwd, ...args) => launch(process.execPath, args, { cwd });
const cli = (...args) => node(ROOT, join(ROOT, 'dist/cli.js'), 'durable', ...args).ended;

test('D5, D6: after SIGKILL, the next program repeats only the last few seconds of calls, and says so', async () => {
  const calls = [];
  let onCall = () => {};
  const server = createServer((request, response) => {
    calls.push({ id: Number(request.url.slice(1)), time: performance.now() });
    onCall();
    setTimeout(() => response.end(request.url), isSlow ? 50 : 0);
  }).listen(0, '127.0.0.1');
  let isSlow = true;
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const cwd = project({
    'orders.jsonl': lines(upTo(1000)),
    'main.mjs': `
      import { createContext } from 'stagelet';
      const sc = createContext({ checkpointDir: 'state', executors: 1 });
      const lookUp = async (id) => (await fetch('http://127.0.0.1:${server.address().port}/' + id)).text();
      console.log(JSON.stringify(await sc.jsonLines('orders.jsonl').mapAsync(lookUp, { concurrency: 4 }).durable('answers').collect()));`,
  });
  const first = node(cwd, 'main.mjs');
  onCall = () => calls.at(-1).time - calls[0].time > 6000 && first.child.kill('SIGKILL');
  expect(await first.ended).toMatchObject({ signal: 'SIGKILL', stderr: "durable('answers'): reused 0 of 1 file, since nothing was stored yet.\n" });
  [onCall, isSlow] = [() => {}, false];
  const [earliest] = calls.splice(0);
  const second = await node(cwd, 'main.mjs').ended;
  expect(JSON.parse(second.stdout)).toEqual(upTo(1000).map((id) => `/${id}`));
  expect(second.stderr).toBe("durable('answers'): reused 0 of 1 file, and part of 1 more, since an earlier run did not finish.\n");
  expect(calls.map(({ id }) => id)).not.toContain(earliest.id);
});

test("D3: packages and listed modules count, but not the program's folder or its line numbers", async () => {
  const files = (version, rate, margin = '') => ({
    'node_modules/tax/package.json': JSON.stringify({ name: 'tax', version }),
    'node_modules/tax/index.js': `exports.tax = () => ${version[0]};`,
    'rates.mjs': "export { rate } from './inner.mjs';",
    'inner.mjs': `export const rate = () => ${rate};`,
    'main.mjs': `${margin}
      import { createContext } from 'stagelet';
      import { tax } from 'tax';
      import { rate } from './rates.mjs';
      class Line { total() { return rate() + tax(); } }
      const sc = createContext({ backend: 'inline', executors: 1, checkpointDir: process.argv[2], importOnExecutors: ['rates.mjs'] });
      console.log(await sc.range(0, 1).map(() => new Line().total()).durable('total').first());
      await sc.range(0, 1).map(() => new Line().total()).durable('whole').count();`,
  });
  const { state } = workplace();
  const said = [];
  for (const settings of [['1.0.0', 10], ['1.0.0', 10, '\n\n// A new comment.\n'], ['2.0.0', 10], ['2.0.0', 20]]) {
    const { stdout, stderr } = await node(project(files(...settings)), 'main.mjs', state).ended;
    said.push([stdout.trim(), stderr.trim().split('\n').at(-1).replace(/\/\S*\//, '')]);
  }
  expect(said).toEqual([
    ['11', "durable('whole'): reused 0 of 1 partition, since nothing was stored yet."],
    ['11', "durable('whole'): reused 1 of 1 partition."],
    ['12', "durable('whole'): reused 0 of 1 partition, since the package 'tax' changed."],
    ['22', "durable('whole'): reused 0 of 1 partition, since the module inner.mjs changed."],
  ]);
});

test('D11: the command lists what is stored, and prunes what the latest run did not use', async () => {
  const { run, at, state, stored } = workplace({ 'in/a.txt': 'a\n', 'in/b.txt': 'b\n', 'state/other/keep': '' }, { executors: 1 });
  const program = (suffix, path) => (sc) => sc.textFile(at(path)).map((line) => line + suffix).durable('words').collect();
  for (const settings of [['!', 'in'], ['?', 'in'], ['?', 'in/a.txt']]) await run(program(...settings));
  expect((await cli('list', state)).stdout).toMatch(
    /^words v1-\w{8}: latest, \d+ bytes \(\d+ bytes unused\), last used 2\S+Z\nwords v1-\w{8}: superseded, \d+ bytes, last used 2\S+Z\n$/,
  );
  expect((await cli('prune', state, '--dry-run')).stdout).toMatch(/^Would remove the unused .*\nWould remove all .*\n$/);
  expect(stored('.pack')).toHaveLength(2);
  await cli('prune', state, 'words');
  expect([stored('.pack').length, stored('.run').length]).toEqual([1, 1]);
  expect((await cli('prune', state)).stdout).toBe('There is nothing to prune.\n');
  expect(await run(program('?', 'in/a.txt'))).toMatchObject({ result: ['a?'], event: { reused: 1 } });
  expect(await run(program('?', 'in'))).toMatchObject({ result: ['a?', 'b?'], event: { reused: 1, total: 2 } });
  expect(await cli('list', state, 'wrods')).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing is stored as 'wrods'") });
  await cli('prune', state, '--all');
  expect([(await cli('list', state)).stdout, existsSync(at('state/other/keep'))]).toEqual([`No durable work is stored in ${state}.\n`, true]);
});

test('D12: work that was stored in format 1 is still reused', async () => {
  const { run, state, at } = workplace();
  const refuse = () => Promise.reject(new Error('It was computed again.'));
  cpSync(join(ROOT, 'test/durable/fixtures/format-1'), state, { recursive: true });
  const { result, events } = await run((sc) => writtenByFormat1(sc, refuse));
  expect(result).toEqual([upTo(4).map((n) => ({ n, day: new Date(n), big: BigInt(n) })), [3, 2, 1, 0]]);
  expect(events.map(({ reason }) => reason)).toEqual([undefined, undefined]);
  expect((await run((sc) => packedByFormat1(sc, refuse, at('in')))).result).toEqual(['a', 'b', 'c']);
});
