import { expect, onTestFinished, test, vi } from 'vitest';
import { accessOf } from '../../src/cluster/access.ts';
import { startWorker as startOn } from '../../src/cluster/node/worker.ts';
import { Worker } from '../../src/cluster/worker/worker.ts';
import { folder, rejection } from '../support/index.js';
import { natsServer, startCluster } from './support.js';

// The servers here are on loopback, and the workers in this process take them for remote ones.
vi.mock('../../src/cluster/access.ts', async (original) => ({ ...(await original()), isLoopback: () => false }));

const ANN = '{ user: ann, password: right }';
const CLOSED = `authorization { users: [${ANN}] }`;
const OPEN = `authorization { users: [${ANN}, { user: guest, password: any }] }\nno_auth_user: guest`;
const REFUSAL = /beyond loopback and it lets clients in without credentials/;

async function startWorker({ url }) {
  const access = accessOf('The URL', url.replace('//', '//ann:right@'));
  const allowance = { executors: 1, memoryBytes: 2 ** 26 };
  const worker = await startOn({ access, name: 'a', allowance, maxApplications: 1, localDir: folder(), allowUnauthenticated: false, log() {} });
  onTestFinished(() => (worker.stop(), worker.ended.catch(() => {})));
  return worker;
}

natsServer.describe('a server that says that it needs a login', () => {
  test('is refused if clients without one can reach the worker', async () => {
    expect((await rejection(startWorker(await startCluster([], { config: OPEN })))).message).toMatch(REFUSAL);
  });

  test.each([
    ['turns them away', CLOSED],
    ['keeps them to another account', `accounts { A { jetstream: enabled, users: [${ANN}] }, B { users: [{ user: guest, password: any }] } }\nno_auth_user: guest`],
    ['does not let them publish to workers', OPEN.replace('password: any', 'password: any, permissions: { publish: "news.>" }')],
  ])('is used if it %s', async (_, config) => {
    expect(await startWorker(await startCluster([], { config }))).toBeInstanceOf(Worker);
  });

  test('is left if it comes back open', async () => {
    const cluster = await startCluster([], { config: CLOSED });
    const worker = await startWorker(cluster);
    await cluster.server.kill();
    await cluster.startServer({ config: OPEN });
    expect((await rejection(worker.ended)).message).toMatch(REFUSAL);
  });

  test('is warned of on loopback if its only account is $SYS', async () => {
    // The server only says that it listens elsewhere.
    const config = 'client_advertise: "0.0.0.0"\naccounts { $SYS { users: [{ user: admin, password: right }] } }';
    const { workers } = await startCluster(['a'], { config });
    expect(workers[0].output).toContain('Warning: the NATS server listens on 0.0.0.0 and has no login');
  });
});
