import { CodeStore, type StageCode } from '../executor/code-store.ts';
import { Executor } from '../executor/executor.ts';
import type { Cancel } from '../ports/index.ts';
import type { Backend, ExecutorLink, ExecutorListener, ExecutorSetup, WorkerInfo } from '../protocol/backend.ts';
import type { ToDriver, ToExecutor } from '../protocol/messages.ts';
import { LOCAL_EXECUTOR_ID } from '../scheduler/executors/executor-pool.ts';
import { Lane } from './event-loop.ts';
import { SimulatedProcess, type World } from './process.ts';
import { SHARED_HANDLES } from './shared.ts';

/** Lets the checkers watch the executors' messages, and the faults change them. */
export interface BackendWatcher {
  /** An executor has sent a message. */
  onSent(host: ExecutorProcess, message: ToDriver): void;
  /** The driver has sent a message. */
  onSending(executorId: string, message: ToExecutor): void;
  /** Gives the message as it reaches the executor. */
  onArriving(host: ExecutorProcess, message: ToExecutor): ToExecutor;
  /** Gives the code that the current attempt runs. */
  codeFor(code: StageCode): StageCode;
}

/** Loading may import a package, which takes real time, but only the first time in a process. That must not show. */
class PacedCodeStore extends CodeStore {
  readonly #process: SimulatedProcess;
  readonly #watcher: BackendWatcher;

  constructor(process: SimulatedProcess, watcher: BackendWatcher) {
    super(SHARED_HANDLES);
    this.#process = process;
    this.#watcher = watcher;
  }

  override async stage(binaryId: string): Promise<StageCode> {
    const loading = super.stage(binaryId);
    this.#process.loop.waitOut(loading);
    return this.#watcher.codeFor(await this.#process.loop.defer(this.#process.currentLane, () => loading));
  }
}

/** A simulated process with the shipped executor in it, and its link to the driver. */
export class ExecutorProcess {
  readonly process: SimulatedProcess;
  readonly executor: Executor;
  readonly toDriver = new Lane();
  readonly toExecutor = new Lane();
  /** It runs inside the driver, so it cannot die alone. */
  readonly isLocal: boolean;
  readonly worker: WorkerInfo | undefined;
  /** It does nothing any more, as after SIGSTOP, but has not died. */
  isSuspended = false;
  /** Its requests to peers that have no reply yet. One for a replica outlives the attempt that wanted the replica. */
  readonly peerRequestIds = new Set<number>();
  readonly #listener: ExecutorListener;
  readonly #watcher: BackendWatcher;
  readonly #inFlight: (readonly ToExecutor[])[] = [];

  constructor(
    world: World,
    watcher: BackendWatcher,
    setup: ExecutorSetup,
    listener: ExecutorListener,
    worker: WorkerInfo | undefined,
  ) {
    this.#listener = listener;
    this.#watcher = watcher;
    this.isLocal = setup.executorId === LOCAL_EXECUTOR_ID;
    this.worker = worker;
    const process = new SimulatedProcess(setup.executorId, world);
    this.process = process;
    const deliver = (messages: ToDriver[]): void => {
      if (process.frozen) return;
      for (const message of messages) {
        if (message.type === 'request' && message.method === 'askPeer') this.peerRequestIds.add(message.requestId);
        watcher.onSent(this, message);
      }
      world.loop.post(this.toDriver, () => listener.onMessages(messages));
    };
    this.executor = new Executor(setup, process.ports, deliver, new PacedCodeStore(process, watcher));
  }

  send(messages: readonly ToExecutor[]): void {
    this.#inFlight.push(messages);
    this.process.loop.post(this.toExecutor, () => this.#receive(this.#inFlight.shift()!));
  }

  /** Delivers a kill that is on its way at once, ahead of all that was sent before it. It comes again in its turn. */
  hurryKill(attemptId: string): void {
    const kills = this.#inFlight.flat().filter((sent) => sent.type === 'kill' && sent.attemptId === attemptId);
    if (!this.process.frozen) this.#receive(kills);
  }

  suspend(): void {
    this.isSuspended = true;
    this.process.freeze();
    this.process.loop.close(this.toExecutor);
  }

  /** The driver hears of it after the messages that are on their way, unless those are cut off too. */
  die(reason: string, cut = false): void {
    if (this.process.frozen && !this.isSuspended) return;
    this.suspend();
    this.isSuspended = false;
    if (cut) this.process.loop.close(this.toDriver);
    this.process.loop.post(cut ? new Lane() : this.toDriver, () => this.#listener.onExit(reason));
  }

  #receive(messages: readonly ToExecutor[]): void {
    for (const message of messages) if (message.type === 'reply') this.peerRequestIds.delete(message.requestId);
    this.executor.receive(messages.map((message) => this.#watcher.onArriving(this, message)));
  }
}

/** The port for messages, with every executor in this thread. A simulated cluster's workers start theirs here too. */
export class SimulatedBackend implements Backend {
  readonly isInline = true;
  readonly hosts = new Map<string, ExecutorProcess>();
  /** Paths that must be gone by the time that the context has stopped. */
  readonly temporaryPaths: string[] = [];
  readonly #world: World;
  readonly #watcher: BackendWatcher;
  readonly #workerIds: readonly string[];

  constructor(world: World, watcher: BackendWatcher, workers = 0) {
    this.#workerIds = Array.from({ length: workers }, (_, index) => `w${index}`);
    this.#world = world;
    this.#watcher = watcher;
  }

  get alive(): ExecutorProcess[] {
    return [...this.hosts.values()].filter(({ process }) => !process.frozen);
  }

  start(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    const sizeOf = (workerId: string): number =>
      this.alive.filter(({ worker }) => worker?.workerId === workerId).length;
    const [workerId] = this.#workerIds.toSorted((a, b) => sizeOf(a) - sizeOf(b));
    const worker = workerId ? { workerId, name: workerId, memoryBytes: setup.settings.memoryBytes } : undefined;
    return this.watch(setup.executorId, this.spawn(setup, listener, worker));
  }

  startLocal(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    return this.watch(setup.executorId, this.spawn(setup, listener));
  }

  spawn(setup: ExecutorSetup, listener: ExecutorListener, worker?: WorkerInfo): ExecutorLink {
    const { loop } = this.#world;
    const host = new ExecutorProcess(this.#world, this.#watcher, setup, listener, worker);
    this.hosts.set(setup.executorId, host);
    return {
      pid: this.hosts.size,
      host: worker?.name ?? 'simulator',
      worker,
      send: (messages) => host.send(messages),
      isFrozen: () => loop.defer(new Lane(), () => host.isSuspended),
      kill: () => loop.post(new Lane(), () => host.die('was stopped')),
    };
  }

  /** The link as the scheduler gets it. */
  watch(executorId: string, link: ExecutorLink): ExecutorLink {
    const send: ExecutorLink['send'] = (messages) => {
      for (const message of messages) this.#watcher.onSending(executorId, message);
      link.send(messages);
    };
    // Pings to sound executors would go on for ever, and hide a deadlock.
    const probe = (): unknown => (this.hosts.get(executorId)?.isSuspended ? link.isFrozen!.bind(link) : undefined);
    return Object.create(link, { send: { value: send }, isFrozen: { get: probe } }) as ExecutorLink;
  }

  removeOnExit(path: string): Cancel {
    this.temporaryPaths.push(path);
    return () => {};
  }

  async close(): Promise<void> {}
}
