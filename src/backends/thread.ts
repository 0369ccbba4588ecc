import { hostname } from 'node:os';
import { SHARE_ENV, Worker } from 'node:worker_threads';
import { isSandboxed } from '../closure/executor-side.ts';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../protocol/backend.ts';
import { messageOf } from '../protocol/errors.ts';
import { Channel } from './channel.ts';
import { executorEntry, exited, heapLimits, outOfMemory } from './executor-entry.ts';
import { inheritedFlags } from './flags.ts';
import type { Janitor } from './janitor.ts';
import { OutputRelay } from './output.ts';
import { watchSurroundings } from './surroundings.ts';
import { openThreadOutlet } from './thread-output.ts';

/** V8's young generation is two semi-spaces and a space for large objects. */
const SEMI_SPACES = 3;

export function startThread(setup: ExecutorSetup, listener: ExecutorListener, janitor: Janitor): ExecutorLink {
  const { oldSpaceMb, semiSpaceMb } = heapLimits(setup.settings);
  const [stdout, stderr] = [openThreadOutlet(), openThreadOutlet()];
  const worker = new Worker(executorEntry(), {
    workerData: { stdout: stdout.outlet, stderr: stderr.outlet },
    transferList: [stdout.outlet.port, stderr.outlet.port],
    argv: process.argv.slice(2),
    // A sandbox has a copy of the environment, which a thread cannot share.
    env: isSandboxed ? process.env : SHARE_ENV,
    execArgv: inheritedFlags('thread'),
    resourceLimits: { maxOldGenerationSizeMb: oldSpaceMb, maxYoungGenerationSizeMb: SEMI_SPACES * semiSpaceMb },
  });
  const relays = [new OutputRelay(stdout.source, 'stdout'), new OutputRelay(stderr.source, 'stderr')];
  const forget = janitor.watch({ threadId: worker.threadId });
  let reason: string | undefined;
  const channel = new Channel(
    setup,
    (message) => worker.postMessage(message),
    (messages) => listener.onMessages(messages),
    isSandboxed ? watchSurroundings() : undefined,
  );
  worker.on('message', (message) => channel.receive(message));
  worker.on('error', (error: NodeJS.ErrnoException | undefined) => {
    const isOutOfMemory = error?.code === 'ERR_WORKER_OUT_OF_MEMORY';
    reason = isOutOfMemory
      ? outOfMemory(setup.settings)
      : `${exited(1, channel.hasStarted)}. The uncaught error was: ${messageOf(error)}`;
  });
  worker.on('exit', (code) => {
    forget();
    for (const relay of relays) relay.hurry();
    for (const { end } of [stdout, stderr]) end();
    listener.onExit(reason ?? exited(code, channel.hasStarted));
  });
  worker.unref();
  return {
    pid: process.pid,
    host: hostname(),
    send: (messages) => channel.send(messages),
    kill: () => void worker.terminate(),
  };
}
