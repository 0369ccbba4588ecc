// Follows docs/tutorial.md: saves each program under the name in its first line, and runs each `$ node` command.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, project, ROOT } from '../support/index.js';
import { addressFrom, describeInBrowser, PATIENT } from '../ui/support.js';

const PAGE = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8');

/** Does the numbered sections in a new project. `meanwhile` holds, by file name, what the reader does while a program runs. */
async function follow(numbers, meanwhile = {}) {
  const cwd = project({});
  symlinkSync(join(ROOT, 'node_modules/fast-check'), join(cwd, 'node_modules/fast-check'));
  const text = PAGE.split(/^## /m).filter((section) => numbers.includes(parseInt(section))).join('');
  const ran = [];
  for (const [, language, block] of text.matchAll(/^```(js|console)\n([^]*?)^```/gm)) {
    const [, name, printed] = /^(?:\/\/|\$ node) (\S+)\n([^]*)/.exec(block);
    if (language === 'js') {
      writeFileSync(join(cwd, name), block);
      continue;
    }
    const program = launch(process.execPath, [name], { cwd });
    await meanwhile[name]?.(program);
    const { code, stdout, stderr } = await program.ended;
    const output = stderr.replace(/(?<=http:\/\/127\.0\.0\.1:)\S+/, '…') + stdout;
    expect({ code, output }).toEqual({ code: 0, output: printed });
    ran.push(name);
  }
  return ran;
}

test('a job, a cache and a race give the output that the tutorial shows', { timeout: 180_000 }, async () => {
  expect(await follow([2, 3, 5])).toEqual(['make-orders.mjs', 'report.mjs', 'check.mjs', 'check.mjs', 'check.mjs']);
});

describeInBrowser("the tutorial's kill", (open) => {
  test('ends the stuck attempt, and shows in its statechart', async () => {
    let page;
    async function pressKill(program) {
      page = await open(await addressFrom(program));
      await page.getByRole('row', { name: '0.0.1 #0' }).getByRole('button', { name: 'Kill' }).click();
    }
    expect(await follow([2, 4], { 'stuck.mjs': pressKill })).toEqual(['make-orders.mjs', 'stuck.mjs']);
    await page.getByRole('link', { name: 'Machines' }).click();
    await page.getByLabel('Actors').getByRole('link', { name: 'Attempt 0.0.1 #0 killed' }).click();
    await expect.poll(() => page.locator('.step .event').allTextContents(), PATIENT).toContain('kill');
  });
});
