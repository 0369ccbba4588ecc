import { hostname, tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { checkValue, isIntegerBetween, isLocalPath, isNonEmptyString } from '../check/index.ts';
import { accessOf, type NatsOptions, SECRET_VARIABLES } from '../cluster/access.ts';
import { startWorker } from '../cluster/node/worker.ts';
import { bytesIn, defaultExecutors, defaultMemory, isMemory } from '../context/memory.ts';
import { MAX_EXECUTORS } from '../context/options.ts';
import { MAX_DELAY_MS, nodePorts } from '../ports/node.ts';
import { formatBytes } from '../protocol/errors.ts';

export interface WorkerFlags extends NatsOptions {
  readonly executors?: number;
  readonly memory?: string;
  readonly applications: number;
  readonly drainTimeout: number;
  readonly name?: string;
  readonly localDir?: string;
  readonly allowUnauthenticated?: boolean;
}

/** Ctrl-C may come twice at once: from the terminal, and passed on by `npx`. */
const SAME_SIGNAL_MS = 250;

const log = (message: string): void => console.error(`${new Date().toISOString()} ${message}`);

export async function runWorker(url: string, flags: WorkerFlags): Promise<void> {
  const { name = hostname(), localDir = tmpdir(), drainTimeout } = flags;
  const access = accessOf('The argument of stagelet worker', url, flags);
  // Executors inherit the arguments and the variables, and `ps` shows the title.
  process.argv.length = 2;
  for (const variable of [...SECRET_VARIABLES, 'STAGELET_BACKEND']) delete process.env[variable];
  process.title = `stagelet worker ${access.address}`;
  // A log whose reader has gone, or whose disk is full, is no reason to drop the work.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

  checkValue('The option --applications', flags.applications, isIntegerBetween(1, 1000));
  checkValue('The option --drain-timeout', drainTimeout, isIntegerBetween(0, MAX_DELAY_MS));
  checkValue('The option --name', name, isNonEmptyString);
  checkValue('The option --local-dir', localDir, isLocalPath);
  for (const file of ['creds', 'ca', 'cert', 'key'] as const)
    if (flags[file] !== undefined) checkValue(`The option --${file}`, flags[file], isNonEmptyString);
  const memory = /^\d+$/.test(flags.memory ?? '') ? Number(flags.memory) : flags.memory;
  if (memory !== undefined) checkValue('The option --memory', memory, isMemory);
  const givenBytes = memory === undefined ? undefined : bytesIn(memory);
  const executors = flags.executors ?? defaultExecutors(givenBytes);
  checkValue('The option --executors', executors, isIntegerBetween(1, MAX_EXECUTORS));
  const memoryBytes = givenBytes ?? defaultMemory(executors);

  // Without a connection, nothing else keeps the process alive while it waits for the server or cleans up.
  const release = nodePorts.clock.keepAlive();
  const worker = await startWorker({
    access,
    name,
    allowance: { executors, memoryBytes },
    maxApplications: flags.applications,
    localDir: resolve(localDir),
    allowUnauthenticated: flags.allowUnauthenticated ?? false,
    log,
  });
  let signalledAt: number | undefined;
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => {
      if (signalledAt !== undefined) {
        if (performance.now() - signalledAt > SAME_SIGNAL_MS) worker.stop();
        return;
      }
      signalledAt = performance.now();
      log(`Draining, for at most ${drainTimeout} ms. A second signal ends the worker at once.`);
      setTimeout(() => worker.stop(), drainTimeout).unref();
      worker.drain();
    });
  }
  log(`Worker '${name}' is ready on ${access.address}, with ${executors} × ${formatBytes(memoryBytes)} of executors.`);
  await worker.ended.finally(release);
  log('The worker has stopped.');
}
