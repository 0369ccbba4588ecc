import type { Actor } from 'xstate';
import { executorMachine, type ExecutorOutput, type ExecutorTag } from '../../../machines/index.ts';
import type { ActorHost } from '../../actors/actor-host.ts';
import type { Cancel, Ports } from '../../ports/index.ts';
import type { Backend, ExecutorLink, ExecutorListener } from '../../protocol/backend.ts';
import { messageOf } from '../../protocol/errors.ts';
import type { DriverService, ExecutorService, ToDriver, ToExecutor } from '../../protocol/messages.ts';
import { Outbox } from '../../protocol/outbox.ts';
import { Rpc, type Handlers, type RpcMessage } from '../../protocol/rpc.ts';
import type { Settings } from '../../protocol/settings.ts';
import { scratchFolderOf } from '../../storage/scratch.ts';

/** The id of the executor inside the driver, which serves local runs. */
export const LOCAL_EXECUTOR_ID = 'driver';

/** An executor, as the driver knows it. */
export interface ExecutorHandle {
  readonly executorId: string;
  readonly link: ExecutorLink;
  readonly rpc: Rpc<ExecutorService, DriverService>;
  /** The blobs that it has been sent. */
  readonly blobs: Set<string>;
  readonly actor: Actor<typeof executorMachine>;
  is(tag: ExecutorTag): boolean;
  send(message: ToExecutor): void;
  /** Calls back once a slow link can no longer explain the executor's silence. On one machine that is at once. */
  whenCaughtUp(callback: () => void): void;
}

export type Report = Exclude<ToDriver, RpcMessage | { type: 'ready' }>;

export interface PoolListener {
  handlersFor(executorId: string): Handlers<DriverService>;
  onReady(executor: ExecutorHandle): void;
  /** The executor's later messages, and its exit, wait for a promise that this returns. */
  onReport(executor: ExecutorHandle, report: Report): void | Promise<void>;
  /** `crashed` is false when no task can be to blame, as when the engine removed the executor itself. */
  onLost(executor: ExecutorHandle, reason: string, crashed: boolean): void;
  /** The set of executors that can be given work has changed. */
  onChange(): void;
}

/** So that a job's first tasks are spread out, they wait this long for the other executors once one is ready. */
const GATHERING_MS = 1000;

/** Keeps as many executors running as the settings and the workers allow, and carries their messages in order. */
export class ExecutorPool {
  /** Why the last executor that failed to start did so. */
  startFailure: string | undefined;
  readonly #settings: Settings;
  readonly #ports: Ports;
  readonly #backend: Backend;
  readonly #actors: ActorHost;
  readonly #listener: PoolListener;
  readonly #executors = new Map<string, ExecutorHandle>();
  /** Places for executors that were given up on, after too many in a row failed to start. */
  #vacancies = 0;
  #gathering = true;
  #cancelGathering: Cancel | undefined;
  #stopping: { onEmpty(): void } | undefined;

  constructor(settings: Settings, ports: Ports, backend: Backend, actors: ActorHost, listener: PoolListener) {
    this.#settings = settings;
    this.#ports = ports;
    this.#backend = backend;
    this.#actors = actors;
    this.#listener = listener;
    let places = 0;
    backend.cluster?.watch({
      onChange: () => {
        // The places that were given up on may have gone with their worker, and new ones deserve a try.
        if (places !== backend.cluster!.places) this.#vacancies = 0;
        places = backend.cluster!.places;
        this.#topUp();
        listener.onChange();
      },
      onWarning: ports.warn,
    });
  }

  /** The executors that may be given work. */
  get available(): ExecutorHandle[] {
    return this.#gathering ? [] : this.ready.filter(takesWork);
  }

  get all(): ExecutorHandle[] {
    return [...this.#executors.values()];
  }

  /** Those that take work, or will once they have started. */
  get placed(): ExecutorHandle[] {
    return this.all.filter(takesWork);
  }

  get ready(): ExecutorHandle[] {
    return this.all.filter((executor) => executor.is('ready'));
  }

  /** The workers that have an executor which takes work, or soon will. */
  get workerIds(): Set<string> {
    return new Set(this.all.filter(takesWork).flatMap(({ link }) => link.worker?.workerId ?? []));
  }

  /** Whether an executor is being removed, after which another starts. */
  get isReplacing(): boolean {
    return this.all.some((executor) => executor.is('removing'));
  }

  /** How many executors there would be, if all could start. */
  get places(): number {
    return Math.min(this.#settings.executors, this.#backend.cluster?.places ?? Infinity);
  }

  /** How many executors there are or soon will be. */
  get size(): number {
    const wanted = Math.max(0, this.places - this.#vacancies);
    // The places that were given up on may have gone with their worker.
    return this.#backend.cluster ? Math.max(wanted, this.#occupied) : wanted;
  }

  get(executorId: string): ExecutorHandle | undefined {
    const executor = this.#executors.get(executorId);
    return executor?.is('ready') ? executor : undefined;
  }

  /** Starts executors for the empty places. Every job does, so that a passing cause does not ruin the context. */
  fill(): void {
    this.#vacancies = 0;
    this.#topUp();
  }

  /** The executor for local runs, once it is ready. */
  local(): ExecutorHandle | undefined {
    if (!this.#executors.has(LOCAL_EXECUTOR_ID) && !this.#stopping) this.#start(LOCAL_EXECUTOR_ID, 0);
    return this.get(LOCAL_EXECUTOR_ID);
  }

  /** Ends an executor. It is reported lost when it has really stopped, and another takes its place. */
  remove({ actor }: ExecutorHandle, reason: string): void {
    if (actor.getSnapshot().status === 'active') actor.send({ type: 'remove', reason });
  }

  /** From now on, no executor is replaced. */
  closeToNewcomers(): void {
    this.#stopping ??= { onEmpty: () => {} };
  }

  /** Lets each executor dispose of its lasting state, within a time limit, then ends it. */
  async stop(): Promise<void> {
    this.#cancelGathering?.();
    const emptied = new Promise<void>((onEmpty) => (this.#stopping = { onEmpty }));
    const removeAll = (): void => this.#executors.forEach((executor) => this.remove(executor, 'was stopped'));
    const cancelTimeout = this.#ports.clock.after(this.#settings.stopTimeoutMs, () => {
      const what = `${this.#backend.cluster ? 'Reaching the workers and disposing' : 'Disposing'} of perExecutor values`;
      this.#ports.warn(`${what} took more than ${this.#settings.stopTimeoutMs} ms, and was cut short.`);
      removeAll();
    });
    await Promise.allSettled(this.ready.map(({ rpc }) => rpc.ask('stop', null)));
    cancelTimeout();
    removeAll();
    if (this.#executors.size > 0) await emptied;
  }

  get #occupied(): number {
    let count = 0;
    for (const executor of this.#executors.values()) if (takesWork(executor)) count++;
    return count;
  }

  #topUp(earlierFailures = 0): void {
    for (let count = this.places - this.#vacancies - this.#occupied; count > 0 && !this.#stopping; count--)
      this.#start(this.#ports.chance.id(), earlierFailures);
  }

  #start(executorId: string, earlierFailures: number): void {
    const actor = this.#actors.start(executorMachine, executorId, { startTimeoutMs: this.#settings.startTimeoutMs });
    const is = (tag: ExecutorTag): boolean => actor.getSnapshot().hasTag(tag);
    const isAlive = (): boolean => actor.getSnapshot().status === 'active';
    const inbox = new Inbox();
    const receive = (message: ToDriver): void | Promise<void> => {
      if (message.type === 'request' || message.type === 'reply') return executor.rpc.receive(message);
      return message.type === 'ready' ? actor.send({ type: 'ready' }) : this.#listener.onReport(executor, message);
    };
    const listener: ExecutorListener = {
      onMessages: (messages) => messages.forEach((message) => inbox.add(() => receive(message))),
      onExit: (reason, isBlameless = false) =>
        inbox.add(() => {
          actor.send({ type: 'exited', reason, isBlameless });
          this.#bury(executor, actor.getSnapshot().output!, earlierFailures);
        }),
      onLeaving: () => actor.send({ type: 'leave' }),
      hasStarted: () => is('ready') || actor.getSnapshot().matches('removing'),
    };
    const link = this.#link(executorId, listener);
    const { send, flush } = new Outbox<ToExecutor>((messages) => {
      if (isAlive()) link.send(messages);
    });
    const rpc = new Rpc<ExecutorService, DriverService>(send, this.#listener.handlersFor(executorId));
    const executor: ExecutorHandle = {
      executorId,
      link,
      rpc,
      send,
      whenCaughtUp(callback) {
        if (!link.whenCaughtUp) return callback();
        flush();
        link.whenCaughtUp(() => inbox.add(() => void callback()));
      },
      blobs: new Set(),
      actor,
      is,
    };
    this.#executors.set(executorId, executor);
    this.#performFor(executor);
    actor.send({ type: 'start' });
  }

  #performFor(executor: ExecutorHandle): void {
    const { actor, link, rpc } = executor;
    let cancelTimer: Cancel | undefined;
    actor.on('startTimer', ({ delayMs, event }) => {
      cancelTimer = this.#ports.clock.after(delayMs, () => actor.send(event));
    });
    actor.on('cancelTimer', () => cancelTimer?.());
    actor.on('announce', () => this.#welcome(executor));
    actor.on('kill', () => link.kill());
    actor.on('dispose', () => {
      const remove = (): void => this.remove(executor, `left with worker '${link.host}', which was shut down`);
      rpc.ask('stop', null).then(remove, remove);
    });
  }

  #link(executorId: string, listener: ExecutorListener): ExecutorLink {
    const setup = { executorId, settings: this.#settings };
    try {
      return executorId === LOCAL_EXECUTOR_ID
        ? this.#backend.startLocal(setup, listener)
        : this.#backend.start(setup, listener);
    } catch (error) {
      this.#ports.clock.soon(() => listener.onExit(`could not be started: ${messageOf(error)}`));
      return { pid: -1, host: '', send: () => {}, kill: () => {} };
    }
  }

  #welcome(executor: ExecutorHandle): void {
    if (executor.executorId !== LOCAL_EXECUTOR_ID) {
      this.#listener.onReady(executor);
      const endGathering = (): void => {
        this.#cancelGathering?.();
        this.#gathering = false;
        this.#listener.onChange();
      };
      if (!this.all.some((other) => other.is('starting'))) endGathering();
      else if (this.#gathering) this.#cancelGathering ??= this.#ports.clock.after(GATHERING_MS, endGathering);
    }
    this.#listener.onChange();
  }

  #bury(executor: ExecutorHandle, { ending, reason }: ExecutorOutput, earlierFailures: number): void {
    const { executorId } = executor;
    const startFailures = ending === 'failedToStart' ? earlierFailures + 1 : 0;
    this.#executors.delete(executorId);
    executor.rpc.close(new Error(`Executor ${executorId} ${reason}.`));
    if (startFailures === 0) this.#listener.onLost(executor, reason, ending === 'crashed');
    else this.startFailure = reason;
    // What cannot be removed now is tried again, with a warning, when the context stops.
    this.#ports.disk.remove(scratchFolderOf(this.#settings, executorId)).catch(() => {});

    if (this.#stopping) {
      if (this.#executors.size === 0) this.#stopping.onEmpty();
    } else if (executorId !== LOCAL_EXECUTOR_ID) {
      if (startFailures >= this.#settings.maxStartFailures) this.#vacancies++;
      this.#topUp(startFailures < this.#settings.maxStartFailures ? startFailures : 0);
    }
    this.#listener.onChange();
  }
}

const takesWork = ({ executorId, is }: ExecutorHandle): boolean => executorId !== LOCAL_EXECUTOR_ID && is('hasPlace');

/** Runs pieces of work in order. They run at once, unless an earlier one returned a promise that is still open. */
class Inbox {
  readonly #queue: (() => void | Promise<void>)[] = [];
  #busy = false;

  add(work: () => void | Promise<void>): void {
    this.#queue.push(work);
    if (!this.#busy) this.#run();
  }

  readonly #run = (): void => {
    this.#busy = true;
    for (let work; (work = this.#queue.shift());) {
      const unfinished = work();
      if (unfinished) return void unfinished.then(this.#run);
    }
    this.#busy = false;
  };
}
