import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launch, ROOT } from '../support/index.js';
import { needs } from '../support/needs.js';

export const PATIENT = { timeout: 30_000 };
export const GOLDEN = join(ROOT, 'test/ui/fixtures/version-1.jsonl');

const FLAGS = [
  '--disable-background-networking', '--disable-component-update', '--disable-gpu', '--disable-quic', '--disable-sync',
  '--no-first-run',
];

const browsers = needs({ name: 'Chromium', variable: 'CHROMIUM', commands: ['chromium', 'chromium-browser', 'google-chrome'] });

/** A suite that needs Chromium. It is given `open(url)`, whose page must stay on loopback and throw nothing. */
export function describeInBrowser(name, define) {
  browsers.describe(name, { timeout: 120_000 }, () => {
    let browser;
    beforeAll(async () => void (browser = await chromium.launch({ executablePath: browsers.path, args: FLAGS })));
    afterAll(() => browser?.close());
    define(async (url) => {
      const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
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
    });
  });
}

export const stagelet = (...args) => launch(process.execPath, [join(ROOT, 'dist/cli.js'), ...args]);

/** The first address that a launched program prints. */
export async function addressFrom({ output }) {
  await expect.poll(() => output.stdout + output.stderr, PATIENT).toMatch(/http:\S+\s/);
  return /http:\S+/.exec(output.stdout + output.stderr)[0];
}

export const linesOf = (path) => readFileSync(path, 'utf8').trimEnd().split('\n').map((line) => JSON.parse(line));
export const textOf = (lines) => `${lines.map((line) => JSON.stringify(line)).join('\n')}\n`;
