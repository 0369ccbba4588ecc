import { hostname } from 'node:os';
import { SHARE_ENV, Worker } from 'node:worker_threads';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../protocol/backend.ts';
import { messageOf } from '../protocol/errors.ts';
import type { ToDriver } from '../protocol/messages.ts';
import { executorEntry, exited, heapLimits, outOfMemory } from './executor-entry.ts';
import type { Janitor } from './janitor.ts';

/** V8's young generation is two semi-spaces and a space for large objects. */
const SEMI_SPACES = 3;

export function startThread(setup: ExecutorSetup, listener: ExecutorListener, janitor: Janitor): ExecutorLink {
  const { oldSpaceMb, semiSpaceMb } = heapLimits(setup.settings);
  const worker = new Worker(executorEntry(), {
    workerData: setup,
    argv: process.argv.slice(2),
    env: SHARE_ENV,
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: oldSpaceMb, maxYoungGenerationSizeMb: SEMI_SPACES * semiSpaceMb },
  });
  const forget = janitor.watch({ threadId: worker.threadId });
  let reason: string | undefined;
  let wasReady = false;
  worker.once('message', () => (wasReady = true));
  worker.on('message', (messages: ToDriver[]) => listener.onMessages(messages));
  worker.on('error', (error: NodeJS.ErrnoException | undefined) => {
    const isOutOfMemory = error?.code === 'ERR_WORKER_OUT_OF_MEMORY';
    reason = isOutOfMemory
      ? outOfMemory(setup.settings)
      : `${exited(1, wasReady)}. The uncaught error was: ${messageOf(error)}`;
  });
  worker.on('exit', (code) => {
    forget();
    listener.onExit(reason ?? exited(code, wasReady));
  });
  worker.unref();
  return {
    pid: process.pid,
    host: hostname(),
    send: (messages) => worker.postMessage(messages),
    kill: () => void worker.terminate(),
  };
}
