import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PAGES, redrawn } from '../../docs/draw-machines.mjs';
import { BACKENDS, folder, launch, project, ROOT } from '../support/index.js';

const wordcount = (...args) => launch(process.execPath, [join(ROOT, 'examples/wordcount.mjs'), ...args]).ended;

test('the statecharts in the manual are those of the machines (npm run draw mends them)', () => {
  const pages = PAGES.map((path) => readFileSync(path, 'utf8'));
  expect(pages.map((page) => page.match(/```mermaid/g).length)).toEqual([1, 11]);
  expect(pages).toEqual(pages.map(redrawn));
});

test('the word count reads the files named', async () => {
  const books = folder({ 'a.txt': '\uFEFFto be or\r\nnot  to be', 'b.txt': 'to\n' });
  const { code, stdout } = await wordcount(join(books, '*.txt'));
  expect(code).toBe(0);
  expect(stdout.split('\n').slice(0, 3)).toEqual(['7 words, 4 distinct', '       3 to', '       2 be']);
});

test("the word count reads the project's own text when no file is named", async () => {
  const words = ['README.md', 'docs/architecture.md'].flatMap((path) => readFileSync(join(ROOT, path), 'utf8').match(/\S+/g));
  expect((await wordcount()).stdout).toContain(`${words.length} words, ${new Set(words).size} distinct`);
});

test('the word count names a file that is missing', async () => {
  expect(await wordcount('no-such-book.txt')).toMatchObject({ code: 1, stderr: expect.stringContaining('no-such-book.txt') });
});

test("import 'stagelet' loads no view, format or test package", async () => {
  const cwd = project({
    'hooks.mjs': `
      import { writeSync } from 'node:fs';
      export const resolve = (specifier, context, next) => (writeSync(1, specifier + '\\n'), next(specifier, context));`,
    'main.mjs': `
      import { register } from 'node:module';
      register('./hooks.mjs', import.meta.url);
      await import('stagelet');`,
  });
  const { stdout } = await launch(process.execPath, ['main.mjs'], { cwd }).ended;
  const packages = new Set(stdout.split('\n').filter((specifier) => /^[\w@][^:]*$/.test(specifier)));
  expect([...packages].sort()).toEqual(['acorn', 'acorn-loose', 'eslint-scope', 'estraverse', 'eventemitter3', 'nanoid', 'stagelet', 'xstate']);
});

test.for(BACKENDS)("tasks see the program's arguments, variables and working folder on the %s backend", async (backend) => {
  const cwd = project({
    'inner/.keep': '',
    'main.mjs': `
      import { createContext } from 'stagelet';
      const sc = createContext({ executors: 1, backend: '${backend}' });
      const look = () => sc.range(0, 1).map(() => [process.argv.slice(2), process.env.LATE, process.env.GONE, process.cwd()]).collect();
      await look();
      process.env.LATE = 'set';
      delete process.env.GONE;
      process.chdir('inner');
      console.log(JSON.stringify(await look()));`,
  });
  const { stdout } = await launch(process.execPath, ['main.mjs', '--help', 'b'], { cwd, env: { ...process.env, GONE: 'x' } }).ended;
  expect(JSON.parse(stdout)).toEqual([[['--help', 'b'], 'set', null, join(cwd, 'inner')]]);
});
