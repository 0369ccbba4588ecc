import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, ROOT } from '../support/index.js';
import { needs } from '../support/needs.js';
import { natsServer } from './support.js';

const ip = needs({ name: "root's rights and iproute2", variable: 'IPROUTE', commands: process.getuid?.() === 0 ? ['ip'] : [] });

natsServer.describe('a cluster in network namespaces', () => {
  ip.describe('three workers that share no scratch folder', () => {
    test('the benchmark jobs give their answers while workers die or are cut off, and the server restarts', { timeout: 300_000 }, async () => {
      const { code, stdout, stderr } = await launch(process.execPath, [join(ROOT, 'test/cluster/namespaces.mjs'), '--brief']).ended;
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      expect(stdout.match(/^ok: /gm)).toHaveLength(6);
    });
  });
});
