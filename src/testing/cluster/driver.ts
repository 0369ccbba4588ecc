import { ClusterBackend } from '../../cluster/driver/backend.ts';
import type { FromRelay, ToRelay } from '../../cluster/driver/relay-messages.ts';
import { Relay } from '../../cluster/driver/relay.ts';
import type { Cancel, Clock } from '../../ports/index.ts';
import type { ExecutorLink, ExecutorListener, ExecutorSetup } from '../../protocol/backend.ts';
import { Outbox } from '../../protocol/outbox.ts';
import type { Settings } from '../../protocol/settings.ts';
import type { SimulatedBackend } from '../backend.ts';
import type { DeliveryChecks } from '../checks/delivery.ts';
import { Lane } from '../event-loop.ts';
import { SimulatedProcess, type World } from '../process.ts';
import { BROKER_ADDRESS, type MemoryBroker, type MemoryTransport } from './broker.ts';

/** What the driver and the workers of a simulated cluster have in common. */
export interface ClusterParts {
  readonly world: World;
  readonly settings: Settings;
  readonly broker: MemoryBroker;
  /** Runs the executor processes, wherever they are. */
  readonly executors: SimulatedBackend;
  readonly delivery: DeliveryChecks;
}

/** The shipped backend, with the shipped relay in a simulated process in place of its thread. */
export class SimulatedDriver extends ClusterBackend {
  readonly isInline = true;
  transport: MemoryTransport | undefined;
  hasLeft = false;
  readonly #parts: ClusterParts;
  readonly #relay: Relay;
  readonly #toRelay = new Lane(true);
  readonly #exited: Promise<void>;

  constructor(parts: ClusterParts, clock: Clock) {
    const { world, settings, broker } = parts;
    super(clock, BROKER_ADDRESS, settings.memoryBytes, broker.inlineBytes);
    this.#parts = parts;
    const process = new SimulatedProcess('the relay', world, true);
    const fromRelay = new Lane(true);
    const receiveAll = (messages: FromRelay[]): void => messages.forEach((message) => this.receive(message));
    let exit!: () => void;
    this.#exited = new Promise<void>((resolve) => (exit = resolve)).then(() => {
      this.hasLeft = true;
      process.freeze();
      return this.transport?.close();
    });
    const { appId, appName, workerTimeoutMs: timeoutMs } = settings;
    this.#relay = new Relay(
      { address: BROKER_ADDRESS, appId, appName, timeoutMs },
      {
        ...process.ports,
        connect: async () => {
          this.transport = await broker.connect();
          return this.transport;
        },
        tell: new Outbox<FromRelay>((messages) => world.loop.post(fromRelay, () => receiveAll(messages))).send,
        exit,
      },
    );
    world.loop.post(this.#toRelay, () => void this.#relay.start());
  }

  override start(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    const { executors, delivery } = this.#parts;
    const { executorId } = setup;
    const link = delivery.watchAtDriver(executorId, listener, (watched) => super.start(setup, watched));
    return executors.watch(executorId, link);
  }

  startLocal(setup: ExecutorSetup, listener: ExecutorListener): ExecutorLink {
    return this.#parts.executors.startLocal(setup, listener);
  }

  removeOnExit(...paths: Parameters<SimulatedBackend['removeOnExit']>): Cancel {
    return this.#parts.executors.removeOnExit(...paths);
  }

  protected post(messages: ToRelay[]): void {
    this.#parts.world.loop.post(this.#toRelay, () => messages.forEach((message) => this.#relay.receive(message)));
  }

  protected relayEnded(): Promise<void> {
    return this.#exited;
  }
}
