import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { callTreeOf } from '../../src/backends/call-tree.ts';
import { addToProfile, costsOf, cpuProfileOf } from '../../src/ui/page/model/profile.ts';
import { ProfileWriter } from '../../src/ui/profile.ts';
import { folder, launch, project, ROOT, start } from '../support/index.js';
import { addressFrom, describeInBrowser, linesOf, stagelet } from './support.js';

const profileOf = (lines, stageId) =>
  lines.filter((line) => line.type === 'profile' && line.stageId === stageId).reduce(addToProfile, undefined);
const namesIn = ({ root }) => costsOf(root).map(({ call, activity }) => call?.name ?? activity);

/** TypeScript, so that the lines which run are not those of the source. V8 would inline `score` into the engine's loop. */
const PROGRAM = `import { createContext } from 'stagelet';

interface Order {
  customer: string;
}

function score(text: string): number {
  let hash = 7;
  for (let round = 0; round < 60; round++) for (let at = 0; at < text.length; at++) hash = (hash * 31 + text.charCodeAt(at)) % 65521;
  return hash;
}

const sc = createContext({ executors: 1, backend: process.argv[2] as 'inline', profile: true, eventLog: 'run.jsonl' });
await sc.jsonLines<Order>('orders.jsonl', 2).map(({ customer }) => [customer, score(customer)] as const).groupByKey().count();
await sc.stop();
`;

async function runOn(backend) {
  const orders = Array.from({ length: 60_000 }, (_, n) => `{"customer":"customer ${n}"}\n`).join('');
  const cwd = project({ 'main.mts': PROGRAM, 'orders.jsonl': orders });
  const args = ['--import', join(ROOT, 'node_modules/tsx/dist/loader.mjs'), 'main.mts', backend];
  expect(await launch(process.execPath, args, { cwd }).ended).toMatchObject({ code: 0, stderr: '' });
  return cwd;
}

test.for(['thread', 'inline'])("a profile on %s has the user's function at its line in the source, beside reading and shuffle", async (backend) => {
  const cwd = await runOn(backend);
  const profile = profileOf(linesOf(join(cwd, 'run.jsonl')), 0);
  expect(costsOf(profile.root).find(({ activity }) => activity === 'user').call).toMatchObject({ name: 'score', file: join(cwd, 'main.mts'), line: 7 });
  expect(namesIn(profile)).toEqual(expect.arrayContaining(['reading', 'shuffle']));
  expect(profile.sharedMs).toBe(0);
});

test('a stage gets only the samples of its own attempts, unless another shares its thread, which it then says', async () => {
  const eventLog = join(folder(), 'run.jsonl');
  const { sc } = start({ executors: 1, slots: 2, profile: true, eventLog });
  const spin = () => {
    for (const end = Date.now() + 150; Date.now() < end; );
  };
  const meet = async () => {
    globalThis.arrived = (globalThis.arrived ?? 0) + 1;
    while (globalThis.arrived < 2) await new Promise((resolve) => setTimeout(resolve, 5));
    spin();
  };
  await sc.range(0, 1, 1, 1).map(function first() { spin(); }).count();
  await sc.range(0, 1, 1, 1).map(function second() { spin(); }).count();
  await Promise.all([0, 1].map(() => sc.range(0, 1, 1, 1).mapAsync(meet).count()));
  await sc.stop();
  const [one, two, ...together] = [0, 1, 2, 3].map((stageId) => profileOf(linesOf(eventLog), stageId));
  expect([one, two].map((profile) => namesIn(profile).filter((name) => ['first', 'second'].includes(name)))).toEqual([['first'], ['second']]);
  expect([one, two, ...together].map(({ sharedMs }) => sharedMs > 0)).toEqual([false, false, true, true]);
});

test("the engine's own code and packages are not listed as the user's, even while they load", () => {
  const { dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const packages = [...Object.keys(dependencies), 'estraverse', 'lodash'];
  const frameOf = (functionName, ...path) => ({ functionName, url: pathToFileURL(join(ROOT, ...path)).href });
  const frames = [{ functionName: '(root)', url: '' }, frameOf('main', 'dist/stagelet-executor.js'), ...packages.map((name) => frameOf(name, 'node_modules', name, 'index.js'))];
  const leaves = [...frames.keys()].slice(1);
  const nodes = frames.map((frame, id) => ({ id, callFrame: { ...frame, lineNumber: 0, columnNumber: 0 }, children: id === 0 ? leaves : [] }));
  const lines = [];
  const writer = new ProfileWriter({ now: () => 0, after: () => () => {} }, (line) => lines.push(line));
  writer.add(0, { root: callTreeOf({ nodes }, leaves.map((nodeId) => ({ nodeId, durationMs: 1 }))), sharedMs: 0 });
  writer.flush();
  // The command line and the simulator never run on an executor, so there their packages are the user's.
  expect(namesIn(lines[0]).sort()).toEqual(['commander', 'engine', 'fast-check', 'lodash', 'reading', 'writing']);
});

test('a profile that nothing would show gets a warning', ({ onTestFinished }) => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  start({ backend: 'inline', profile: true });
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/'profile' does nothing.*'ui' or 'eventLog'/), 'StageletWarning']]);
});

describe('a tree of calls', () => {
  const call = (name, activity, selfMs, ...children) => ({ name, file: `${name}.js`, line: 1, column: 1, activity, selfMs, children });
  const root = call(
    '(root)', 'engine', 1,
    call('outer', 'user', 2, call('parse', 'package', 40, call('outer', 'user', 4)), call('inner', 'user', 8, call('sort', undefined, 16))),
    call('passedDirectly', 'package', 32, call('itsHelper', 'package', 1), { ...call('emit', undefined, 128), file: 'stagelet:src/a.ts' }),
  );

  test('charges a function for its packages and built-ins, and counts recursion once', () => {
    expect(costsOf(root).map(({ call, activity, ownMs, totalMs }) => [call?.name ?? activity, ownMs, totalMs])).toEqual([
      ['engine', 129, 129],
      ['outer', 46, 70],
      ['passedDirectly', 33, 33],
      ['inner', 24, 24],
    ]);
  });

  test('keeps its times as a .cpuprofile', () => {
    const { nodes, samples, timeDeltas, endTime } = cpuProfileOf(root);
    const sort = nodes.find(({ callFrame }) => callFrame.functionName === 'sort');
    expect(samples.filter((id) => id === sort.id).length * timeDeltas[0]).toBe(16_000);
    expect(nodes.find(({ children }) => children.includes(sort.id)).callFrame).toMatchObject({ functionName: 'inner', lineNumber: 0 });
    expect(endTime).toBe(232_000);
  });
});

describeInBrowser('the Stage view', (open) => {
  test('lists where the time went, and offers the .cpuprofile', async () => {
    const cwd = await runOn('process');
    const page = await open(`${await addressFrom(stagelet('ui', join(cwd, 'run.jsonl')))}#/stage/0`);
    const card = page.getByRole('region', { name: 'Where the time went' });
    for (const row of [/score main.mts:7 \d+%/, /^Reading/, /^Shuffle/]) await card.getByRole('row', { name: row }).waitFor();
    const [download] = await Promise.all([page.waitForEvent('download'), card.getByRole('button', { name: /cpuprofile/ }).click()]);
    expect(download.suggestedFilename()).toBe('stage-0.cpuprofile');
    const { nodes } = JSON.parse(readFileSync(await download.path(), 'utf8'));
    expect(nodes.map(({ callFrame }) => callFrame)).toContainEqual(expect.objectContaining({ functionName: 'score', lineNumber: 6 }));
  });
});
