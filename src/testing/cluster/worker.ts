import { join, resolve } from 'node:path';
import type { Allowance } from '../../cluster/contract.ts';
import { Worker } from '../../cluster/worker/worker.ts';
import { isWithin } from '../../ports/paths.ts';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../../protocol/backend.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { ExecutorProcess } from '../backend.ts';
import { SimulatedProcess } from '../process.ts';
import { BROKER_ADDRESS, type MemoryTransport } from './broker.ts';
import type { ClusterParts } from './driver.ts';

/** Each worker has its own folder in here, so no executor can read another worker's map output from the disk. */
const WORKERS_FOLDER = resolve('/simulated/workers');

/** Whether a path is among the executors' own files, on the driver's machine or on a worker. */
export const isScratch = (path: string, { scratchDir }: Settings): boolean =>
  isWithin(path, scratchDir) || isWithin(path, WORKERS_FOLDER);

/** A simulated machine with the shipped worker on it. */
export class SimulatedWorker {
  readonly name: string;
  readonly process: SimulatedProcess;
  transport: MemoryTransport | undefined;
  isDraining = false;
  readonly #parts: ClusterParts;
  readonly #localDir: string;
  readonly #started: Promise<Worker>;

  constructor(name: string, allowance: Allowance, parts: ClusterParts) {
    this.name = name;
    this.process = new SimulatedProcess(name, parts.world, true);
    this.#parts = parts;
    this.#localDir = join(WORKERS_FOLDER, name);
    this.#started = Worker.start(
      { address: BROKER_ADDRESS, name, allowance, maxApplications: 1, localDir: this.#localDir, log: () => {} },
      {
        ...this.process.ports,
        connect: async () => {
          this.transport = await parts.broker.connect();
          return { transport: this.transport, checkExposure: async () => {} };
        },
        startExecutor: (setup, listener) => this.#startExecutor(setup, listener),
        removeOnExit: () => () => {},
        diskFault: () => undefined,
        close: async () => this.process.freeze(),
      },
    );
  }

  get executors(): ExecutorProcess[] {
    return [...this.#parts.executors.hosts.values()].filter(({ worker }) => worker?.name === this.name);
  }

  /** As by SIGTERM, but with no `--drain-timeout`, so that a drain which never ends is seen as a deadlock. */
  async drain(): Promise<void> {
    this.isDraining = true;
    (await this.#started).drain();
  }

  /** As by SIGKILL, after which its janitor ends its executors and removes its files. */
  die(): void {
    this.process.freeze();
    void this.transport?.close();
    for (const executor of this.executors) executor.die('died with its worker', true);
    this.#parts.world.disk.remove(this.#localDir);
  }

  #startExecutor(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    const { executors, delivery } = this.#parts;
    const worker = { workerId: this.name, name: this.name, memoryBytes: setup.settings.memoryBytes };
    return delivery.watchAtWorker(setup.executorId, listener, (watched) => executors.spawn(setup, watched, worker));
  }
}
