import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, start } from '../support/index.js';
import { card, click, describeInBrowser, go, linesOf, PATIENT, shows } from '../ui/support.js';
import { natsServer, startCluster } from './support.js';

natsServer.describe('a cluster', () => {
  describeInBrowser('on the page', (open, replay) => {
    test("an executor is shown with its worker's name and memory", async () => {
      const name = '<b>rack 1</b>';
      const cluster = await startCluster(['a'], {}, { flags: ['--name', name, '--memory', '500MB'] });
      const eventLog = join(folder(), 'events.jsonl');
      const { sc, events } = start({ backend: cluster.url, ui: true, eventLog });
      await sc.range(0, 10).cache().count();
      const page = await open(await sc.uiUrl());
      await page.getByRole('link', { name: 'Executors', exact: true }).click();
      const shown = () => expect.poll(() => page.locator('body').innerText(), PATIENT);
      await shown().toContain(`${events.executorAdded[0].pid} on ${name}`);
      await shown().toMatch(/\/ 300(\.0)? MB[^]*\/ 100(\.0)? MB/);
      await sc.stop();
      const { worker } = linesOf(eventLog).find(({ type }) => type === 'executorAdded');
      expect(worker).toEqual({ name, heapBytes: 300 * 2 ** 20, offHeapBytes: 100 * 2 ** 20 });
    });

    test("its log has a stage's profile and the executor's actors, and opens on its last task", async () => {
      const cluster = await startCluster(['a']);
      const eventLog = join(folder(), 'events.jsonl');
      const { sc } = start({ backend: cluster.url, profile: true, eventLog });
      function spin() {
        for (const end = Date.now() + 300; Date.now() < end; );
      }
      await sc.range(0, 1, 1, 1).map(spin).cache().count();
      await sc.stop();
      const page = await replay(readFileSync(eventLog, 'utf8'));
      await go(page, 'stage/0');
      await shows(card(page, 'Where the time went')).toMatch(/spin page.test.js:\d+ \d+%/);

      const actor = page.locator('.panes .card-head').first();
      await click(page, 'Machines');
      await shows(actor).toBe('Task 0.0.0 on the driver succeeded');
      await click(card(page, 'This step'), 'Attempt 0.0.0 #0');
      await shows(actor).toMatch(/^Attempt 0.0.0 #0 on executor \w+ succeeded$/);
      await page.locator('.lanes a', { hasText: 'Gate' }).click();
      await shows(actor).toMatch(/^Gate rdd_1_0 on executor \w+ closed$/);
      await click(page, 'Every message');
      await click(page, 'Latest', 'button');
      await shows(actor).toMatch(/^Executor \w+ on the driver stopped$/);
    });
  });
});
