import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, start } from '../support/index.js';
import { describeInBrowser, linesOf, PATIENT } from '../ui/support.js';
import { natsServer, startCluster } from './support.js';

natsServer.describe('a cluster', () => {
  describeInBrowser('on the live page', (open) => {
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
  });
});
