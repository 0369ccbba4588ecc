import { expect, test } from 'vitest';
import { launch } from '../support/index.js';
import { follow, programsOf, readersProject } from './pages.js';

const PROGRAMS = programsOf('machines.md');

test('the programs of docs/machines.md give the output that it shows', async () => {
  expect(await follow(PROGRAMS)).toEqual(['rates.mjs', 'watch.mjs', 'fuzz.mjs']);
});

test('its fuzzer finds the bug that it tells the reader to plant', async () => {
  const files = PROGRAMS.filter(({ text }) => text).map(({ name, text }) => [name, text.replace('actions: leave(false)', '')]);
  const { code, stderr } = await launch(process.execPath, ['fuzz.mjs'], { cwd: readersProject(Object.fromEntries(files)) }).ended;
  expect([code, stderr]).toEqual([1, expect.stringMatching(/seed: [^]*A request never ended\./)]);
});
