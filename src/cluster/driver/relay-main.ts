import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import { ServerProblem } from '../connection.ts';
import { Party } from '../party.ts';
import { Recruiter } from './recruiter.ts';
import type { FromRelay, RelaySetup, ToRelay } from './thread-messages.ts';

// The thread that holds the driver's connection. On the program's own thread, a long loop would silence the heartbeats,
// and the socket would keep an idle context alive.

const RETRY_MS = 500;
const RETRY_LASTING_MS = 5000;
/** For workers to answer the roll call, beyond the round trips. */
const ROLL_CALL_MS = 50;

const port = parentPort!;
const setup = workerData as RelaySetup;
const tell = (message: FromRelay): void => port.postMessage(message);

async function arrive(): Promise<Party> {
  for (;;) {
    try {
      return await Party.arrive(setup.access, setup.appId, 'driver');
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

let present: { party: Party; recruiter: Recruiter } | undefined = undefined;

port.on('message', (messages: ToRelay[]) => {
  for (const message of messages) {
    if (message.type === 'send') present!.recruiter.sessions.get(message.sessionId)?.send(message.message);
    else if (message.type === 'share') present!.party.bulk.share(message.blobId, message.bytes);
    else if (message.type === 'withdraw') present!.party.bulk.withdraw(message.blobId);
    else void Promise.resolve(present?.recruiter.leave()).finally(exit);
  }
});

const party = await arrive();
party.connection.on('problem', (message) => tell({ type: 'warning', message }));
const recruiter = new Recruiter(party, setup, tell);
present = { party, recruiter };
recruiter.callRoll();
await sleep(ROLL_CALL_MS + 2 * (await party.connection.nats.rtt().catch(() => 0)));
await recruiter.answered();
tell({ type: 'surveyed' });
