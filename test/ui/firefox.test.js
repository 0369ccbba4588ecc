import { setTimeout as sleep } from 'node:timers/promises';
import { launch } from 'puppeteer-core';
import { TaskContext } from 'stagelet';
import { expect, onTestFinished, test } from 'vitest';
import { rejection, start } from '../support/index.js';
import { needs } from '../support/needs.js';
import { LAPTOP, PATIENT, PHONE } from './support.js';

const firefox = needs({ name: 'Firefox', variable: 'FIREFOX', commands: ['firefox-esr', 'firefox'] });

/** With these, and those that Puppeteer sets, it has no background networking and looks up no names. */
const OFFLINE = {
  'browser.region.network.url': '',
  'dom.push.connection.enabled': false,
  'network.captive-portal-service.enabled': false,
  'network.dns.disabled': true,
  'network.proxy.type': 0,
  'network.trr.mode': 5,
  'services.settings.server': 'data:,#remote-settings-dummy/v1',
};

firefox.describe('the page in Firefox', { timeout: 180_000 }, () => {
  test('follows a live run through every view, cancels a job, and fits a narrow window', async () => {
    const browser = await launch({
      browser: 'firefox',
      executablePath: firefox.path,
      extraPrefsFirefox: OFFLINE,
      // Without this, a release of Firefox keeps its own server of settings.
      env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: '1' },
      defaultViewport: LAPTOP,
      timeout: 120_000,
    });
    onTestFinished(() => browser.close(), 60_000);
    const [page] = await browser.pages();
    const errors = [];
    page.on('pageerror', (error) => errors.push(error));
    const card = (name) => `[aria-label="${name}"]`;
    const click = (selector) => page.locator(selector).click();
    const shows = (selector) =>
      expect.poll(() => page.$$eval(selector, (all) => all.map((each) => each.innerText).join(' ').replace(/\s+/g, ' ')), PATIENT);

    const { sc } = start({ backend: 'inline', executors: 1, ui: true });
    await sc.range(0, 40, 1, 2).cache().distinct(2).count();
    const endless = rejection(sc.range(0, 1, 1, 1).forEach(() => sleep(1e6, 0, { signal: TaskContext.get().signal })));
    await page.goto(await sc.uiUrl());
    await shows(card('Running now')).toContain('2.0.0 #0 running');
    await click('[data-command^=cancel]');
    expect((await endless).name).toBe('AbortError');

    await page.type('[type=search]', 'count');
    await expect.poll(() => page.evaluate(() => globalThis.location.hash), PATIENT).toBe('#/?jobs.find=count');
    await click(`${card('Jobs')} td a`);
    await shows('.rdd.cached').toMatch(/^range firefox.test.js:\d+$/);
    await click('.stage[href="#/stage/0"]');
    await shows(card('Metrics')).toMatch(/Records read( 20){5} 40/);
    const isPainted = (canvas) => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
    expect(await page.$eval(`${card('Timeline')} canvas`, isPainted)).toBe(true);
    await click(`${card('Attempts')} .actions a`);
    await page.waitForSelector('.statechart [aria-current][aria-label=succeeded]');

    await page.setViewport(PHONE);
    for (const [view, title, text] of [['storage', 'Cached RDDs', /MEMORY_ONLY .*2 \/ 2/], ['executors', 'Executors', /alive/]]) {
      await click(`nav [href="#/${view}"]`);
      await shows(card(title)).toMatch(text);
      expect(await page.$$eval('html, .scroller', (all) => all.every((each) => each.scrollWidth <= each.clientWidth))).toBe(true);
    }
    expect(errors).toEqual([]);
  });
});
