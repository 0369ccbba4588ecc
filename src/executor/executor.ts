// What runs in an executor. `Executor` takes the driver's messages and starts an `Attempt` for each launch. The attempt's
// body (`bodies.ts`) builds a flow from the stage's plan (`computation.ts`, `operators/`), and runs it into a shuffle or
// an action. Read them in that order.

import { taskAttemptMachine } from '../../machines/task-attempt.ts';
import { ActorHost } from '../actors/actor-host.ts';
import { actorIdOf, type Observation, stateName, type Steps } from '../actors/observation.ts';
import { TurnoverMap } from '../actors/turnover-map.ts';
import { useWorkerPackages } from '../closure/executor-side.ts';
import type { AttemptActor } from '../glue/attempt-glue.ts';
import type { Cancel, Ports } from '../ports/index.ts';
import type { ExecutorSetup } from '../protocol/backend.ts';
import { messageOf } from '../protocol/errors.ts';
import type {
  DriverService,
  ExecutorService,
  TaskDescription,
  ToDriver,
  ToExecutor,
  WorkerService,
} from '../protocol/messages.ts';
import { type Deliver, Outbox } from '../protocol/outbox.ts';
import { Rpc } from '../protocol/rpc.ts';
import { MapOutputs } from '../shuffle/map-outputs.ts';
import { BlockManager } from '../storage/block-manager.ts';
import type { StoreEnvironment } from '../storage/block-store.ts';
import type { MemoryPool } from '../storage/memory-pool.ts';
import { Scratch, scratchFolderOf } from '../storage/scratch.ts';
import { Attempt } from './attempt.ts';
import { runBody } from './bodies.ts';
import { CodeStore } from './code-store.ts';
import { HeldAttempts } from './held-attempts.ts';
import './intrinsics.ts';
import { ProgressReporter } from './progress-reporter.ts';
import type { ExecutorServices } from './services.ts';
import { Setup } from './setup.ts';
import type { MemoryUse } from './task-context.ts';

/** Observations ride along with other messages, and go by themselves after this long or when there are this many. */
const OBSERVATION_DELAY_MS = 25;
const MAX_HELD_OBSERVATIONS = 1000;
/** A kill may arrive just after its attempt has ended. At least this many ended attempts are remembered, to ignore such kills. */
const REMEMBERED_ENDINGS = 4096;
/** The states in which an attempt's body may keep the thread. */
const BODY_STATES = ['live.running.computing', 'live.unwinding.inBody'];

/** Runs the attempts that the driver launches, and holds their blocks and map output. It is the same on every backend. */
export class Executor {
  readonly services: ExecutorServices;
  /** Attempts that run or are held, and any that were killed ahead of their launch. */
  readonly attempts = new TurnoverMap<string, AttemptActor>();
  /** The latest attempts to end, and those before them. V8 is slow to find the oldest of a set that keeps losing it. */
  #ended = [new Set<string>(), new Set<string>()] as const;
  readonly #actors: ActorHost;
  readonly #rpc: Rpc<DriverService & WorkerService, ExecutorService>;
  readonly #held: HeldAttempts;
  readonly #progress: ProgressReporter;
  readonly #observations: (Observation | Steps)[] = [];
  #cancelObservationTimer: Cancel | undefined;
  #slotsInUse = 0;
  #halted = false;

  constructor(
    { executorId, settings }: ExecutorSetup,
    hostPorts: Ports,
    deliver: Deliver<ToDriver>,
    code = new CodeStore(),
  ) {
    const outbox = new Outbox<ToDriver>((messages) => {
      // Observations go first, so that the driver knows an attempt's last steps by the time that it hears of the outcome.
      if (this.#observations.length > 0) messages.unshift(this.#takeObserved());
      return this.#halted || deliver(messages);
    });
    const { send } = outbox;
    const ports = { ...hostPorts, warn: (message: string) => send({ type: 'warning', message }) };
    const actors = new ActorHost(ports, settings.observeInDetail, (observation) => this.#observe(observation));
    const driver = new Rpc<DriverService & WorkerService, ExecutorService>(send, {
      fetchBlock: (request) => blocks.peers.serve(request),
      replicate: (request) => blocks.peers.receive(request),
      removeCache: ({ cacheId }) => blocks.store.removeCache(cacheId),
      ping: () => {},
      stop: () => {
        ports.profiler?.flush();
        return this.#disposeLasting().then(ports.prepareToExit);
      },
    });
    this.#actors = actors;
    this.#rpc = driver;
    if (settings.isOnWorker)
      useWorkerPackages({ compare: (query) => driver.ask('comparePackage', query), warn: ports.warn });
    this.#held = new HeldAttempts(settings, ports.clock, () => this.#slotsInUse < settings.slots);
    const scratch = new Scratch(ports, scratchFolderOf(settings, executorId));
    const report: StoreEnvironment['report'] = (cacheId, status) => send({ type: 'blockUpdated', cacheId, status });
    const blocks: BlockManager = new BlockManager(
      { executorId, settings, actors, scratch, report, warn: ports.warn },
      driver,
      ports.chance,
    );
    this.services = {
      executorId,
      settings,
      ports,
      actors,
      driver,
      scratch,
      blocks,
      code,
      mapOutputs: new MapOutputs(executorId, scratch, driver),
      setup: new Setup(),
      lasting: new Map(),
      metrics: () => ({
        heap: useOf(blocks.store.pools.heap),
        offHeap: useOf(blocks.store.pools.offHeap),
        blocks: blocks.store.blocks.size,
        attempts: this.#slotsInUse,
      }),
      send,
      sendNow(message) {
        send(message);
        return outbox.flush();
      },
    };
    this.#progress = new ProgressReporter(this.services);
    send({ type: 'ready' });
  }

  receive(messages: readonly ToExecutor[]): void {
    if (this.#halted) return;
    // Launches come last, so that none starts a body whose kill is in the same batch.
    for (const message of messages) if (message.type !== 'launch') this.#handle(message);
    for (const message of messages) if (message.type === 'launch') this.#accept(message.task, message.holdUntil);
    this.#held.afterTurn();
  }

  /** For an executor that cannot be ended from outside: its attempts are killed, and it falls silent. */
  halt(): void {
    this.#halted = true;
    this.#cancelObservationTimer?.();
    this.services.scratch.close();
    this.services.setup.close();
    for (const actor of this.attempts.values()) actor.send({ type: 'kill', reason: 'its executor was stopped' });
    this.#rpc.close(new Error('The executor has stopped.'));
    void this.#disposeLasting();
  }

  #handle(message: Exclude<ToExecutor, { type: 'launch' }>): void {
    const { code, mapOutputs } = this.services;
    switch (message.type) {
      case 'kill': {
        const { attemptId, taskId, reason } = message;
        if (this.#ended.some((ended) => ended.has(attemptId))) return;
        return this.#actors.deliver(
          this.#actorOf(attemptId, taskId),
          { type: 'kill', reason },
          actorIdOf('task', taskId),
        );
      }
      case 'putBlob':
        return code.put(message.blobId, message.bytes);
      case 'dropBlob':
        return code.drop(message.blobId);
      case 'dropShuffle':
        return void mapOutputs.drop(message.shuffleId, message.mapId);
      default:
        return this.#rpc.receive(message);
    }
  }

  #accept(task: TaskDescription, holdUntil: number | undefined): void {
    const actor = this.#actorOf(task.attemptId, task.taskId);
    const sourceId = actorIdOf('task', task.taskId);
    if (holdUntil === undefined) return this.#launch(actor, task, sourceId);
    this.#held.add({ actor, until: holdUntil, launch: () => this.#launch(actor, task) });
    this.#actors.deliver(actor, { type: 'hold' }, sourceId);
  }

  #launch(actor: AttemptActor, task: TaskDescription, sourceId?: string): void {
    this.services.mapOutputs.seeEpoch(task.epoch);
    const attempt = new Attempt(actor, task, this.services, runBody);
    this.#progress.add(attempt);
    this.#slotsInUse++;
    const stopProfiling = this.#profile(task);
    // This comes after the attempt's report, so one batch tells the driver of this end and of the next start.
    actor.subscribe({
      complete: () => {
        stopProfiling?.();
        this.#progress.delete(attempt);
        this.#slotsInUse--;
        this.#held.advance();
      },
    });
    this.#actors.deliver(actor, { type: 'launch' }, sourceId);
  }

  #profile({ stageId }: TaskDescription): Cancel | undefined {
    const { settings, ports, send } = this.services;
    if (!settings.profile) return undefined;
    return ports.profiler?.follow(`${settings.appId}/${stageId}`, (profile) =>
      send({ type: 'profiled', stageId, profile }),
    );
  }

  #actorOf(attemptId: string, taskId: string): AttemptActor {
    const known = this.attempts.get(attemptId);
    if (known) return known;
    const actor = this.#actors.start(taskAttemptMachine, attemptId, { attemptId }, actorIdOf('task', taskId));
    this.attempts.set(attemptId, actor);
    actor.subscribe({
      complete: () => {
        this.attempts.delete(attemptId);
        if (actor.getSnapshot().value === 'returned') this.services.send({ type: 'returned', attemptId });
        const [latest] = this.#ended;
        if (latest.add(attemptId).size === REMEMBERED_ENDINGS) this.#ended = [new Set(), latest];
      },
    });
    return actor;
  }

  #takeObserved(): ToDriver {
    const all = this.#observations.splice(0);
    return { type: 'observed', observations: typeof all[0] === 'string' ? [all.join('\n')] : all };
  }

  #observe(observation: Observation | Steps): void {
    if (this.#halted) return;
    const flush = (): unknown => this.services.sendNow(this.#takeObserved());
    // User code runs next and may never yield, which would leave whoever watches believing that the attempt still waits.
    const isUrgent =
      typeof observation !== 'string' &&
      observation.kind === 'transition' &&
      BODY_STATES.includes(stateName(observation.state));
    this.#observations.push(observation);
    if (this.#observations.length >= MAX_HELD_OBSERVATIONS || isUrgent) flush();
    else
      this.#cancelObservationTimer ??= this.services.ports.clock.after(OBSERVATION_DELAY_MS, () => {
        this.#cancelObservationTimer = undefined;
        if (this.#observations.length > 0) flush();
      });
  }

  /** Disposes of the `perExecutor` values newest first, since a later value may have been built on an earlier one. */
  async #disposeLasting(): Promise<void> {
    const { lasting, ports } = this.services;
    const values = [...lasting.values()].reverse();
    lasting.clear();
    for (const value of values) {
      await value
        .dispose()
        .catch((error: unknown) => ports.warn(`Disposing of a perExecutor value failed: ${messageOf(error)}`));
    }
  }
}

function useOf({ budget, storageBytes, executionBytes }: MemoryPool): MemoryUse {
  return { budgetBytes: budget, storageBytes, executionBytes };
}
