import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { BACKENDS, launch, project } from '../support/index.js';

const COUNT = 3000;
/** Some lines are longer than a pipe takes at once, and none is ASCII. */
const lineOf = (x) => `${x} ${'é'.repeat(x % 500 === 0 ? 100_000 : 30)} ${x}`;
const PRINT = `await sc.range(0, ${COUNT}, 1, 4).forEach((x) => (console.log(lineOf(x)), console.error(lineOf(x))));`;

/** Runs a program in a shell, with `pipes` after it. It makes the file `started` just before its body. */
async function run(backend, body, pipes) {
  const cwd = project({
    'main.mjs': `import { writeFileSync } from 'node:fs';
      import { createContext, perExecutor } from 'stagelet';
      const lineOf = ${lineOf};
      const sc = createContext({ executors: 2, backend: '${backend}' });
      sc.on('executorLost', () => writeFileSync('lost', ''));
      await sc.range(0, 2).count();
      writeFileSync('started', '');
      ${body}`,
  });
  const ended = await launch('bash', ['-o', 'pipefail', '-c', pipes.replace('MAIN', `'${process.execPath}' main.mjs`)], { cwd }).ended;
  return { ...ended, read: (name) => readFileSync(join(cwd, name), 'utf8') };
}

const LATE_READER = '(until [ -e started ]; do sleep 0.05; done; sleep 0.7; cat)';

/** The number of lines, and of those that are whole and differ. */
function tally(text) {
  const lines = text.split('\n').slice(0, -1);
  return [lines.length, new Set(lines.filter((line) => line === lineOf(parseInt(line)))).size];
}

describe.skipIf(process.platform === 'win32').each(BACKENDS)('what tasks print on the %s backend', (backend) => {
  test.each(['await sc.stop();', '', 'process.exit();'])('E3: reaches slow readers whole, when the program ends with "%s"', async (ending) => {
    const { code, stdout, stderr } = await run(backend, PRINT + ending, `{ MAIN 2>&1 >&3 | ${LATE_READER} >&2; } 3>&1 | ${LATE_READER}`);
    expect([code, tally(stdout), tally(stderr)]).toEqual([0, [COUNT, COUNT], [COUNT, COUNT]]);
  });

  test('E3: stays whole when both streams go to one pipe', async () => {
    const { stdout } = await run(backend, `${PRINT} process.exit();`, `MAIN 2>&1 | ${LATE_READER}`);
    expect(tally(stdout)).toEqual([2 * COUNT, COUNT]);
  });

  test('E3: comes before what the driver prints next, with or without a newline, and also from dispose', async () => {
    const body = `const held = perExecutor(() => 1, () => console.log('disposed'));
      await sc.range(0, 1, 1, 1).forEach(async () => process.stdout.write(await held.get() + ' then '));
      console.log('2');
      await sc.stop();
      process.exit();`;
    expect(await run(backend, body, 'MAIN | cat')).toMatchObject({ stdout: '1 then 2\ndisposed\n', stderr: '' });
  });

  test('E3: harms nothing when the reader has gone', async () => {
    const body = `${PRINT} writeFileSync('sum', String(await sc.range(0, 4).map((x) => (console.log(x), x)).sum()));`;
    const { code, stdout, read } = await run(backend, body, 'MAIN 2> >(head -c 1 >/dev/null) | head -1');
    expect([code, tally(stdout), read('sum')]).toEqual([0, [1, 1], '6']);
    expect(() => read('lost')).toThrow('ENOENT');
  });

  test('lets a last line of the driver pass when the reader has gone, but ends a driver that goes on printing', async () => {
    const body = `${PRINT} console.log('done');
      await sc.range(0, 2).count();
      writeFileSync('survived', 'yes');
      for (;;) console.log(await sc.range(0, 2).count());`;
    const { code, stderr, read } = await run(backend, body, 'MAIN | head -1');
    expect([code, read('survived')]).toEqual([1, 'yes']);
    expect(stderr).toContain('EPIPE');
  });
});
