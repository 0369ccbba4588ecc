import type { Cancel } from '../ports/index.ts';
import type { ToDriver, ToExecutor } from './messages.ts';
import type { Settings } from './settings.ts';

export interface ExecutorSetup {
  readonly executorId: string;
  readonly settings: Settings;
}

/** Never called from inside a call to the backend. */
export interface ExecutorListener {
  onMessages(messages: readonly ToDriver[]): void;
  /** Called once, after the last message. `reason` follows the executor's name in a sentence, and says what to do. */
  onExit(reason: string): void;
}

export interface ExecutorLink {
  readonly pid: number;
  readonly host: string;
  /** Messages arrive in order, or the executor exits. Neither side changes one after sending it. */
  send(messages: readonly ToExecutor[]): void;
  /** Ends the executor, whatever it is doing. `onExit` follows. */
  kill(): void;
}

/** The port for messages: where executors run, and how the driver reaches them. */
export interface Backend {
  start(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink;
  /** Starts an executor in the driver's own thread, for local runs. */
  startLocal(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink;
  /** Until cancelled, the path is removed if the driver ends, however it ends. */
  removeOnExit(path: string): Cancel;
  /** Called once every executor has exited. */
  close(): Promise<void>;
}
