import { parentPort, workerData } from 'node:worker_threads';
import { nodePorts } from '../../ports/node.ts';
import { Outbox } from '../../protocol/outbox.ts';
import type { FromRelay, ToRelay } from '../driver/relay-messages.ts';
import { Relay } from '../driver/relay.ts';
import type { RelayThreadData } from './backend.ts';
import { NatsTransport } from './nats.ts';

// The thread that holds the driver's connection. On the program's own thread, a long loop would silence the heartbeats,
// and the socket would keep an idle context alive.

const port = parentPort!;
const { setup, access, hasLeft } = workerData as RelayThreadData;

const relay = new Relay(setup, {
  ...nodePorts,
  connect: (name) => NatsTransport.connect(access, name),
  tell: new Outbox<FromRelay>((messages) => port.postMessage(messages)).send,
  exit() {
    Atomics.store(hasLeft, 0, 1);
    Atomics.notify(hasLeft, 0);
    process.exit();
  },
});
port.on('message', (messages: ToRelay[]) => messages.forEach((message) => relay.receive(message)));
await relay.start();
