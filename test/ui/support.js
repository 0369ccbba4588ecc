import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { folder, launch, ROOT } from '../support/index.js';
import { needs } from '../support/needs.js';

export const PATIENT = { timeout: 30_000 };
export const GOLDEN = join(ROOT, 'test/ui/fixtures/version-1.jsonl');

export const LAPTOP = { width: 1366, height: 768 };
export const PHONE = { width: 390, height: 768 };

const FLAGS = [
  '--disable-background-networking', '--disable-component-update', '--disable-gpu', '--disable-quic', '--disable-sync',
  '--no-first-run',
];

const browsers = needs({ name: 'Chromium', variable: 'CHROMIUM', commands: ['chromium', 'chromium-browser', 'google-chrome'] });

/**
 * A suite that needs Chromium. It is given `open(url)`, and `replay(text)` for a log. Each gives a page, which must stay
 * on loopback and throw nothing.
 */
export function describeInBrowser(name, define) {
  browsers.describe(name, { timeout: 120_000 }, () => {
    let browser;
    beforeAll(async () => void (browser = await chromium.launch({ executablePath: browsers.path, args: FLAGS })));
    afterAll(() => browser?.close());
    async function open(url) {
      const page = await browser.newPage({ viewport: LAPTOP });
      const troubles = [];
      page.on('pageerror', (error) => troubles.push(error.stack));
      await page.route(({ hostname }) => hostname !== '127.0.0.1', (route) => {
        troubles.push(`It asked for ${route.request().url()}`);
        return route.abort();
      });
      onTestFinished(async () => {
        await page.close();
        expect(troubles).toEqual([]);
      });
      await page.goto(url);
      return page;
    }
    async function replay(text) {
      const page = await open(await addressFrom(stagelet('ui', join(folder({ 'log.jsonl': text }), 'log.jsonl'))));
      await shows(page.locator('header .badge')).toBe('replay');
      return page;
    }
    define(open, replay);
  });
}

export const card = (page, name) => page.getByRole('region', { name, exact: true });
export const click = (scope, name, role = 'link') => scope.getByRole(role, { name, exact: true }).first().click();
/** Presses Cancel or Kill, but no sooner than a person would: the page refuses a click just after its rows have moved. */
export const command = (scope, name) => sleep(1000).then(() => click(scope, name, 'button'));
export const rows = (scope) => scope.locator('tbody tr');
export const go = (page, route) => page.evaluate((hash) => (globalThis.location.hash = hash), `#/${route}`);

/** The text of all that a locator finds, with single spaces, once it matches. */
export function shows(locator) {
  return expect.poll(async () => (await locator.allInnerTexts()).join(' ').replace(/\s+/g, ' ').trim(), PATIENT);
}

/** The titles of the cards that scroll sideways, and `page` if the page does. */
export const overflowing = (page) =>
  page.locator('html, .scroller').evaluateAll((all) =>
    all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.closest('.card')?.ariaLabel ?? 'page'),
  );

export const stagelet = (...args) => launch(process.execPath, [join(ROOT, 'dist/cli.js'), ...args]);

/** The first address that a launched program prints. */
export async function addressFrom({ output }) {
  await expect.poll(() => output.stdout + output.stderr, PATIENT).toMatch(/http:\S+\s/);
  return /http:\S+/.exec(output.stdout + output.stderr)[0];
}

export const linesOf = (path) => readFileSync(path, 'utf8').trimEnd().split('\n').map((line) => JSON.parse(line));
export const textOf = (lines) => `${lines.map((line) => JSON.stringify(line)).join('\n')}\n`;
