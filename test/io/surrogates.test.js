import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { folder, start } from '../support/index.js';

test.each([
  ['saveAsTextFile', true], ['saveAsCsv', true], ['saveAsParquet', true], ['saveAsJsonLines', false], ['saveAsObjectFile', false],
])('%s warns of half a surrogate pair only if it cannot keep it', async (method, isLost) => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { sc } = start({ backend: 'inline' });
  const save = (text) => sc.parallelize([text, text], 2).map((it) => (method === 'saveAsTextFile' ? it : { it }))[method](join(folder(), 'out'));
  await save('whole 😀');
  await save('cut 😀'.slice(0, -1));
  const warning = expect.stringMatching(/half of a surrogate pair.*cut \\ud83d".*U\+FFFD/);
  expect(warn.mock.calls.map(([message]) => message)).toEqual(isLost ? [warning] : []);
});
