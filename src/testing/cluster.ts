import { CodeStore } from '../executor/code-store.ts';
import type { StageCode } from '../executor/code-store.ts';
import { Executor } from '../executor/executor.ts';
import type { Cancel } from '../ports/index.ts';
import type { Backend, ExecutorLink, ExecutorListener, ExecutorSetup, WorkerInfo } from '../protocol/backend.ts';
import type { ToDriver, ToExecutor } from '../protocol/messages.ts';
import { Lane } from './event-loop.ts';
import type { EventLoop } from './event-loop.ts';
import { Place } from './place.ts';
import type { World } from './place.ts';
import { SHARED_HANDLES } from './shared.ts';

/** Whoever watches or disturbs the executors. */
export interface ClusterWatcher {
  /** An executor has sent a message. */
  onSent(host: Host, message: ToDriver): void;
  /** The driver has sent one. */
  onSending(host: Host, message: ToExecutor): void;
  /** Gives the message as it reaches the executor. */
  onArriving(host: Host, message: ToExecutor): ToExecutor;
  /** Gives the code that the current attempt runs. */
  codeFor(code: StageCode): StageCode;
}

/** Loading may import a package, which takes real time, but only the first time in a process. That must not show. */
class PacedCodeStore extends CodeStore {
  readonly #loop: EventLoop;
  readonly #place: Place;
  readonly #watcher: ClusterWatcher;

  constructor(loop: EventLoop, place: Place, watcher: ClusterWatcher) {
    super(SHARED_HANDLES);
    this.#loop = loop;
    this.#place = place;
    this.#watcher = watcher;
  }

  override async stage(binaryId: string): Promise<StageCode> {
    const loading = super.stage(binaryId);
    this.#loop.waitOut(loading);
    return this.#watcher.codeFor(await this.#loop.defer(this.#place.currentLane, () => loading));
  }
}

/** A simulated process with the shipped executor in it, and its link to the driver. */
export class Host {
  readonly place: Place;
  readonly executor: Executor;
  readonly toDriver = new Lane();
  readonly toExecutor = new Lane();
  /** It runs inside the driver, so it cannot die alone. */
  readonly isLocal: boolean;
  worker: WorkerInfo | undefined;
  /** It does nothing any more, as after SIGSTOP, but has not died. */
  isSuspended = false;
  readonly #loop: EventLoop;
  readonly #listener: ExecutorListener;
  readonly #watcher: ClusterWatcher;
  readonly #inFlight: (readonly ToExecutor[])[] = [];

  constructor(
    world: World,
    watcher: ClusterWatcher,
    setup: ExecutorSetup,
    listener: ExecutorListener,
    isLocal: boolean,
  ) {
    const { loop } = world;
    this.#loop = loop;
    this.#listener = listener;
    this.#watcher = watcher;
    this.isLocal = isLocal;
    const place = (this.place = new Place(setup.executorId, world));
    const deliver = (messages: ToDriver[]): void => {
      if (place.frozen) return;
      for (const message of messages) watcher.onSent(this, message);
      loop.post(this.toDriver, () => listener.onMessages(messages));
    };
    this.executor = new Executor(setup, place.ports, deliver, new PacedCodeStore(loop, place, watcher));
  }

  send(messages: readonly ToExecutor[]): void {
    for (const message of messages) this.#watcher.onSending(this, message);
    this.#inFlight.push(messages);
    this.#loop.post(this.toExecutor, () => this.#receive(this.#inFlight.shift()!));
  }

  /** Delivers a kill that is on its way at once, ahead of all that was sent before it. It comes again in its turn. */
  hurryKill(attemptId: string): void {
    const kills = this.#inFlight.flat().filter((sent) => sent.type === 'kill' && sent.attemptId === attemptId);
    if (!this.place.frozen) this.#receive(kills);
  }

  suspend(): void {
    this.isSuspended = true;
    this.place.freeze();
    this.#loop.close(this.toExecutor);
  }

  /** The driver hears of it after the messages that are on their way, unless those are cut off too. */
  die(reason: string, cut = false): void {
    if (this.place.frozen && !this.isSuspended) return;
    this.suspend();
    this.isSuspended = false;
    if (cut) this.#loop.close(this.toDriver);
    this.#loop.post(cut ? new Lane() : this.toDriver, () => this.#listener.onExit(reason));
  }

  #receive(messages: readonly ToExecutor[]): void {
    this.executor.receive(messages.map((message) => this.#watcher.onArriving(this, message)));
  }
}

/** The port for messages, with every executor in this thread. */
export class Cluster implements Backend {
  readonly isInline = true;
  readonly hosts = new Map<string, Host>();
  /** Paths that must be gone by the time that the context has stopped. */
  readonly temporaryPaths: string[] = [];
  readonly #world: World;
  readonly #watcher: ClusterWatcher;
  readonly #workerIds: readonly string[];

  constructor(world: World, watcher: ClusterWatcher, workers = 0) {
    this.#workerIds = Array.from({ length: workers }, (_, index) => `w${index}`);
    this.#world = world;
    this.#watcher = watcher;
  }

  get alive(): Host[] {
    return [...this.hosts.values()].filter(({ place }) => !place.frozen);
  }

  start(setup: ExecutorSetup, listener: ExecutorListener, isLocal = false): ExecutorLink {
    const host = new Host(this.#world, this.#watcher, setup, listener, isLocal);
    const sizeOf = (workerId: string): number =>
      this.alive.filter(({ worker }) => worker?.workerId === workerId).length;
    const [workerId] = isLocal ? [] : this.#workerIds.toSorted((a, b) => sizeOf(a) - sizeOf(b));
    if (workerId) host.worker = { workerId, name: workerId, memoryBytes: setup.settings.memoryBytes };
    this.hosts.set(setup.executorId, host);
    const probe = (): Promise<boolean> => this.#world.loop.defer(new Lane(), () => host.isSuspended);
    return {
      // Pings to sound executors would go on for ever, and hide a deadlock.
      get isFrozen() {
        return host.isSuspended ? probe : undefined;
      },
      pid: this.hosts.size,
      host: workerId ?? 'simulator',
      worker: host.worker,
      send: (messages) => host.send(messages),
      kill: () => this.#world.loop.post(new Lane(), () => host.die('was stopped')),
    };
  }

  startLocal(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    return this.start(setup, listener, true);
  }

  removeOnExit(path: string): Cancel {
    this.temporaryPaths.push(path);
    return () => {};
  }

  async close(): Promise<void> {}
}
