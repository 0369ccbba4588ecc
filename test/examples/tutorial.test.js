import { expect, test } from 'vitest';
import { addressFrom, card, command, describeInBrowser, PATIENT, rows, shows } from '../ui/support.js';
import { follow, programsOf } from './pages.js';

const sections = (...numbers) => programsOf('tutorial.md', (section) => numbers.includes(parseInt(section)));

test('a job, a cache and a race give the output that the tutorial shows', { timeout: 180_000 }, async () => {
  expect(await follow(sections(2, 3, 5))).toEqual(['make-orders.mjs', 'report.mjs', 'check.mjs', 'check.mjs', 'check.mjs']);
});

describeInBrowser("the tutorial's kill", (open) => {
  test('ends the stuck attempt, and shows in its statechart', async () => {
    let page;
    async function pressKill(program) {
      page = await open(await addressFrom(program));
      // The other attempts end first, so that the row has stopped moving.
      const running = rows(card(page, 'Running now'));
      await shows(running).toMatch(/^0.0.1 #0 [^#]*$/);
      await command(running, 'Kill');
    }
    expect(await follow(sections(2, 4), { 'stuck.mjs': pressKill })).toEqual(['make-orders.mjs', 'stuck.mjs']);
    await page.getByRole('link', { name: 'Machines' }).click();
    await page.getByRole('searchbox').fill('0.0.1');
    await page.getByLabel('Actors').getByRole('link', { name: 'Attempt 0.0.1 #0 killed' }).click();
    await expect.poll(() => page.locator('.step .event').allTextContents(), PATIENT).toContain('kill');
  });
});
