import { parentPort, workerData } from 'node:worker_threads';
import { Executor } from '../executor/executor.ts';
import { nodePorts, sharedProcessPorts } from '../ports/node.ts';
import type { ExecutorSetup } from '../protocol/backend.ts';
import type { ToExecutor } from '../protocol/messages.ts';
import { adoptSurroundings } from './surroundings.ts';
import type { Surroundings } from './surroundings.ts';

// The script of an executor that is a worker thread or a child process.

if (parentPort) {
  const port = parentPort;
  const executor = new Executor(workerData as ExecutorSetup, sharedProcessPorts, (messages) =>
    port.postMessage(messages),
  );
  port.on('message', (messages: ToExecutor[]) => executor.receive(messages));
} else {
  // Ctrl-C reaches the whole process group. Whether it ends the program is for the driver to say.
  process.on('SIGINT', () => {});
  process.on('disconnect', () => process.exit());
  const send = process.send!.bind(process);
  // Some packages report to whoever forked them, which the driver must not take for an executor's messages.
  delete process.send;
  let executor: Executor | undefined;
  process.on('message', (message: ExecutorSetup | Surroundings | ToExecutor[]) => {
    if (Array.isArray(message)) executor!.receive(message);
    else if ('cwd' in message) adoptSurroundings(message);
    // A send fails only when the driver has gone, and then `disconnect` follows.
    else executor = new Executor(message, nodePorts, (messages) => new Promise((sent) => send(messages, sent)));
  });
}
