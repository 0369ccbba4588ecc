import { mkdirSync, mkdtempSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { Janitor } from '../../backends/janitor.ts';
import { startProcess } from '../../backends/process.ts';
import { nodePorts } from '../../ports/node.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { WorkerSettings } from '../worker/ports.ts';
import { Worker } from '../worker/worker.ts';
import { checkCredentials, checkExposure, type ExposurePolicy } from './exposure.ts';
import { NatsTransport } from './nats.ts';

/** Starts a worker on a real NATS server, with a process for each executor. Waits for a server that is not there yet. */
export async function startWorker(options: Omit<WorkerSettings, 'address'> & ExposurePolicy): Promise<Worker> {
  const { access, localDir } = options;
  checkCredentials(options);
  const janitor = new Janitor();
  return Worker.start(
    { ...options, address: access.address },
    {
      ...nodePorts,
      async connect(name) {
        const transport = await NatsTransport.connect(access, name);
        return { transport, checkExposure: () => checkExposure(options, transport.nats) };
      },
      startExecutor: ({ executorId, settings }, listener) =>
        startProcess({ executorId, settings: { ...settings, isOnWorker: true } }, listener, janitor),
      removeOnExit: (path) => janitor.watch({ path }),
      diskFault: () => faultOf(localDir),
      close: () => janitor.close(),
    },
  );
}

function faultOf(localDir: string): string | undefined {
  try {
    mkdirSync(localDir, { recursive: true });
    rmdirSync(mkdtempSync(join(localDir, 'stagelet-')));
    return undefined;
  } catch (error) {
    return `cannot write in ${localDir} (${messageOf(error)}). Mend that, or choose another folder with --local-dir`;
  }
}
