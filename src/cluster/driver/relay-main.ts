import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import { ServerProblem } from '../connection.ts';
import { Endpoint } from '../endpoint.ts';
import { Discovery } from './discovery.ts';
import type { FromRelay, RelaySetup, ToRelay } from './thread-messages.ts';

// The thread that holds the driver's connection. On the program's own thread, a long loop would silence the heartbeats,
// and the socket would keep an idle context alive.

const RETRY_MS = 500;
const RETRY_LASTING_MS = 5000;
/** The time that workers get to announce themselves at the start, beyond the round trips. */
const DISCOVERY_MS = 50;

const port = parentPort!;
const setup = workerData as RelaySetup;
const tell = (message: FromRelay): void => port.postMessage(message);

async function connect(): Promise<Endpoint> {
  for (;;) {
    try {
      return await Endpoint.connect(setup.access, setup.appId, 'driver');
    } catch (error) {
      if (!(error instanceof ServerProblem)) throw error;
      tell({ type: 'absence', absence: { reason: error.message, isLasting: error.isLasting } });
      tell({ type: 'surveyed' });
      await sleep(error.isLasting ? RETRY_LASTING_MS : RETRY_MS);
    }
  }
}

function exit(): void {
  Atomics.store(setup.hasLeft, 0, 1);
  Atomics.notify(setup.hasLeft, 0);
  process.exit();
}

let present: { endpoint: Endpoint; discovery: Discovery } | undefined = undefined;

port.on('message', (messages: ToRelay[]) => {
  for (const message of messages) {
    if (message.type === 'send') present!.discovery.sessions.get(message.sessionId)?.send(message.message);
    else if (message.type === 'share') present!.endpoint.bulk.share(message.blobId, message.bytes);
    else if (message.type === 'withdraw') present!.endpoint.bulk.withdraw(message.blobId);
    else void Promise.resolve(present?.discovery.leave()).finally(exit);
  }
});

const endpoint = await connect();
endpoint.connection.on('problem', (message) => tell({ type: 'warning', message }));
const discovery = new Discovery(endpoint, setup, tell);
present = { endpoint, discovery };
discovery.discover();
await sleep(DISCOVERY_MS + 2 * (await endpoint.connection.nats.rtt().catch(() => 0)));
await discovery.answered();
tell({ type: 'surveyed' });
