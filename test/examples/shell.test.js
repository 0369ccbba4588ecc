import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/index.js';

const PROMPT = 'stagelet> ';

test('closures work over what was typed at the prompt of the shell', async () => {
  const { child, output, ended } = launch(process.execPath, [join(ROOT, 'dist/cli.js'), 'shell', '--executors', '1']);
  const answers = () => output.stdout.split(PROMPT).slice(1, -1);
  const type = async (line) => {
    const before = answers().length;
    child.stdin.write(`${line}\n`);
    await expect.poll(() => answers().length, { timeout: 30_000 }).toBeGreaterThan(before);
    return answers()[before].trim();
  };

  await type('const factor = 3; let offset = 1; var unit = "m"');
  await type('function scale(x) { return x * factor + offset; }');
  await type('class Length { #n; constructor(n) { this.#n = n; } toString() { return this.#n + unit; } }');
  await type('class Point { constructor(x) { this.x = x; } get twice() { return 2 * this.x; } }');
  expect(await type('await sc.range(0, 3).map(scale).map((n) => `${new Length(n)}`).collect()')).toBe("[ '1m', '4m', '7m' ]");
  await type('offset = 100');
  expect(await type('await sc.range(0, 3).map(scale).sum()')).toBe('309');

  await type('const [point] = await sc.range(4, 5).map((x) => new Point(x)).repartition(2).collect()');
  expect(await type('[point instanceof Point, point.twice]')).toBe('[ true, 8 ]');
  expect(await type('await sc.range(0, 2, 1, 2).map((x) => path.extname("a.b") + point.x + TaskContext.get().partitionId).collect()')).toBe("[ '.b40', '.b41' ]");
  expect(await type('await sc.range(0, 1).map((x) => x.no.such).count()')).toMatch(/JobFailedError.*Cannot read properties of undefined/s);

  child.stdin.end();
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});

test.each(['', '.exit\n'])('piped lines run one after another, to the end (%j)', async (last) => {
  const { child, ended } = launch(process.execPath, [join(ROOT, 'dist/cli.js'), 'shell', '--executors', '1']);
  const lines = ['const total = await sc.range(0, 4).map((x) => {', '  return 2 * x;', '}).sum()', '', 'no.such', 'await sc.range(0, total).sum()'];
  child.stdin.write(`${lines.join('\n')}\n${last}`);
  if (!last) child.stdin.end();
  expect(await ended).toMatchObject({ code: 0, stdout: expect.stringContaining(`${PROMPT}66\n`), stderr: '' });
});
