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
  /**
   * Called once, after the last message. `reason` follows the executor's name in a sentence, and says what to do. An
   * exit is blameless when it is known that no task caused it.
   */
  onExit(reason: string, isBlameless?: boolean): void;
  /** Its worker is shutting down, and waits for the driver to let go of it. */
  onLeaving?(): void;
  /** Whether the executor has become ready. It may be asked until `onExit`. */
  hasStarted?(): boolean;
}

/** The worker on which an executor runs. */
export interface WorkerInfo {
  /** Names need not differ. A worker that leaves and joins again has another id. */
  readonly workerId: string;
  readonly name: string;
  /** What the executor was given there. */
  readonly memoryBytes: number;
}

export interface ExecutorLink {
  readonly pid: number;
  readonly host: string;
  /** Absent on one machine. */
  readonly worker?: WorkerInfo;
  /** Messages arrive in order, or the executor exits. Neither side changes one after sending it. */
  send(messages: readonly ToExecutor[]): void;
  /**
   * Where messages can be held up on their way: calls back once those sent so far have reached the executor's machine,
   * and its own until then have come. If that machine is lost, `onExit` comes instead.
   */
  whenCaughtUp?(callback: () => void): void;
  /**
   * For a process of its own: whether the system has stopped it, as for SIGSTOP, and it has not run since the last call.
   * If its machine is lost, `onExit` comes instead.
   */
  isFrozen?(): Promise<boolean>;
  /** Ends the executor, whatever it is doing. `onExit` follows. */
  kill(): void;
}

/** Why there are no more workers, as a clause. A lasting cause needs somebody to mend it, so waiting is of no use. */
export interface Absence {
  readonly reason: string;
  readonly isLasting: boolean;
}

export interface ClusterListener {
  /** `places` or `absence` has changed. */
  onChange(): void;
  onWarning(message: string): void;
}

/** Workers, which come and go by themselves. */
export interface Cluster {
  /** How many executors they can run for this application, not counting those that are leaving. */
  readonly places: number;
  readonly absence: Absence;
  /** Settles soon, when the workers that were there at the start are known. */
  readonly surveyed: Promise<void>;
  /** The workers that could run an executor and have none, because the application wants no more. */
  readonly spareWorkerIds: readonly string[];
  /** From now on, a new executor goes to this worker only if no other has as few. */
  chooseLast(workerId: string): void;
  /** Calls back once each worker has answered, or has been written off. */
  callRoll(callback: () => void): void;
  watch(listener: ClusterListener): void;
}

/** The port for messages: where executors run, and how the driver reaches them. */
export interface Backend {
  /** Absent where any number of executors can be started. */
  readonly cluster?: Cluster;
  /** Whether every executor runs in the driver's own thread. */
  readonly isInline?: boolean;
  start(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink;
  /** Starts an executor in the driver's own thread, for local runs. */
  startLocal(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink;
  /** Settles when what tasks have printed so far has left the driver. `isIdle` says that no attempt is running. */
  flushOutput?(isIdle: boolean): Promise<void>;
  /**
   * Until cancelled, the path is removed if the driver ends, however it ends. A path that was moved aside from
   * `restoreTo` is moved back instead, unless something has taken its place.
   */
  removeOnExit(path: string, restoreTo?: string): Cancel;
  /** Called once every executor has exited. */
  close(): Promise<void>;
}
