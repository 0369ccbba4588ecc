import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { executorEntry } from '../../backends/executor-entry.ts';
import { startInline } from '../../backends/inline.ts';
import { Janitor } from '../../backends/janitor.ts';
import { OutputRelay } from '../../backends/output.ts';
import type { Cancel } from '../../ports/index.ts';
import { nodePorts } from '../../ports/node.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { Access } from '../access.ts';
import { ClusterBackend } from '../driver/backend.ts';
import type { FromRelay, RelaySetup, ToRelay } from '../driver/relay-messages.ts';
import { MAX_INLINE_BYTES } from '../transport.ts';

const LEAVE_WAIT_MS = 2000;
const EXIT_WAIT_MS = 500;

export interface RelayThreadData {
  readonly setup: RelaySetup;
  readonly access: Access;
  /** Shared memory, set to 1 once the sessions are closed. A process that is exiting can wait for nothing else. */
  readonly hasLeft: Int32Array;
}

/** Closes the sessions of a program that exits without `stop()`, so that workers need not wait for the timeout. */
const exitHooks = new Set<() => void>();
const runExitHooks = (): void => exitHooks.forEach((hook) => hook());

/** The cluster backend on a real NATS server, with its relay in a thread. */
export class NatsBackend extends ClusterBackend {
  readonly startLocal = startInline;
  readonly flushOutput = OutputRelay.flush;
  readonly #janitor = new Janitor();
  readonly #thread: Worker;
  readonly #threadEnded: Promise<unknown>;
  readonly #hasLeft = new Int32Array(new SharedArrayBuffer(4));

  /** Unless the program has chosen a smaller size, an executor gets the memory that its worker allows. */
  constructor(access: Access, { appId, appName, workerTimeoutMs, memoryBytes }: Settings, hasChosenMemory: boolean) {
    const { address } = access;
    super(nodePorts.clock, address, hasChosenMemory ? memoryBytes : Infinity, MAX_INLINE_BYTES);
    const setup = { address, appId, appName, timeoutMs: workerTimeoutMs };
    const workerData: RelayThreadData = { setup, access, hasLeft: this.#hasLeft };
    this.#thread = new Worker(join(dirname(executorEntry()), 'stagelet-relay.js'), { workerData, execArgv: [] });
    this.#threadEnded = new Promise((resolve) => this.#thread.once('exit', resolve));
    this.#thread.on('message', (messages: FromRelay[]) => messages.forEach((message) => this.receive(message)));
    this.#thread.on('error', (error) => this.fail(`the driver's connection to ${address} failed: ${messageOf(error)}`));
    this.#thread.unref();
    if (exitHooks.size === 0) process.on('exit', runExitHooks);
    exitHooks.add(this.#leaveNow);
  }

  removeOnExit(path: string, restoreTo?: string): Cancel {
    return this.#janitor.watch({ path, restoreTo });
  }

  protected post(messages: ToRelay[]): void {
    this.#thread.postMessage(messages);
  }

  protected async relayEnded(): Promise<void> {
    exitHooks.delete(this.#leaveNow);
    if (exitHooks.size === 0) process.off('exit', runExitHooks);
    const timer = setTimeout(() => void this.#thread.terminate(), LEAVE_WAIT_MS);
    await Promise.all([this.#threadEnded, this.#janitor.close()]);
    clearTimeout(timer);
  }

  readonly #leaveNow = (): void => {
    if (!this.hasMembers) return;
    this.post([{ type: 'leave' }]);
    Atomics.wait(this.#hasLeft, 0, 0, EXIT_WAIT_MS);
  };
}
