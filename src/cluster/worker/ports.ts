import type { Cancel, Disk } from '../../ports/index.ts';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../../protocol/backend.ts';
import type { ClusterPorts } from '../connection.ts';
import type { Allowance } from '../contract.ts';
import type { Transport } from '../transport.ts';

export interface WorkerSettings {
  /** The server's URL, without its secrets. */
  readonly address: string;
  readonly name: string;
  readonly allowance: Allowance;
  readonly maxApplications: number;
  readonly localDir: string;
  log(message: string): void;
}

export interface ServerAccess {
  readonly transport: Transport;
  /** Rejects if strangers could reach the worker through the server, or with a `ServerProblem` if that is unknown. */
  checkExposure(): Promise<void>;
}

/** Everything that a worker takes from its machine. */
export interface WorkerPorts extends ClusterPorts {
  readonly disk: Disk;
  /** Rejects with a `ServerProblem`. */
  connect(name: string): Promise<ServerAccess>;
  startExecutor(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink;
  /** Until cancelled, the path is removed if the worker ends, however it ends. */
  removeOnExit(path: string): Cancel;
  /** Why `localDir` cannot be written, if it cannot. Such a worker would fail every job that it took part in. */
  diskFault(): string | undefined;
  /** Called last, once every executor has exited. */
  close(): Promise<void>;
}
