import type { AnyActorRef, AnyMachineSnapshot, InspectionEvent } from 'xstate';
import type { TaskEvent } from '../../machines/index.ts';
import { Context } from '../context/context.ts';
import type { Settings } from '../protocol/settings.ts';
import { messageOf } from '../protocol/errors.ts';
import type { LogLine } from '../ui/log.ts';
import { isWithin } from '../ports/paths.ts';
import { ActorChecks } from './checks/actors.ts';
import { deadlockAmong, isWaitingInside } from './checks/deadlock.ts';
import { checkAtRest, checkHealthAtRest, checkMemory } from './checks/resources.ts';
import { SchedulingChecks } from './checks/scheduling.ts';
import { Cluster } from './cluster.ts';
import type { ClusterWatcher } from './cluster.ts';
import { EventLoop } from './event-loop.ts';
import { Chronicle } from './failure.ts';
import type { Report, Violation } from './failure.ts';
import { Faults } from './faults.ts';
import { MemoryDisk } from './memory-disk.ts';
import { Place, seededChance } from './place.ts';
import type { World } from './place.ts';
import type { Schedule } from './schedule.ts';

export interface Limits {
  readonly patience: number;
  readonly maxSteps: number;
}

export type Ending = { readonly result: unknown } | { readonly error: unknown };

/** Timers alone, such as the check for stragglers, can go on for ever without anything coming of it. */
const MAX_IDLE_TIMERS = 2000;
/** Real work that is done within this time leaves no mark on the order of events. */
const BRIEF_REAL_MS = 100;

/** One run: the shipped driver and executors on simulated ports, with the faults and the checkers around them. */
export class Simulator {
  readonly lines: LogLine[] = [];
  /** Kept out of the trace, since some are given only once in a process. */
  readonly warnings: string[] = [];
  readonly chronicle = new Chronicle();
  readonly world: World;
  /** The first thing that went wrong. The run ends with the step in which it did. */
  violation: Violation | undefined;
  readonly #settings: Settings;
  readonly #limits: Limits;
  readonly #driver: Place;
  readonly #cluster: Cluster;
  readonly #context: Context;
  readonly #faults: Faults;
  readonly #actors: ActorChecks;
  readonly #scheduling: SchedulingChecks;
  /** Attempts that are waiting for something real, and have been given their brief time. */
  readonly #away = new Set<string>();

  constructor(schedule: Schedule, settings: Settings, limits: Limits, inspect?: (event: InspectionEvent) => void) {
    this.#settings = settings;
    this.#limits = limits;
    const loop = new EventLoop(schedule.order);
    const world: World = (this.world = {
      loop,
      disk: new MemoryDisk(this.#report),
      chance: seededChance(schedule.seed),
      warn: (message) => void this.warnings.push(message),
      inspect: (place, event) => {
        if (place.frozen || event.type === '@xstate.action') return;
        this.#actors.inspect(place, event);
        if (event.type === '@xstate.snapshot') {
          const [{ id }, { value }] = [event.actorRef as AnyActorRef, event.snapshot as AnyMachineSnapshot];
          this.chronicle.add({ time: loop.now, actorId: id, event: event.event.type, state: value });
        }
        try {
          inspect?.(event);
        } catch (cause) {
          this.violation ??= { problem: `The function 'inspect' threw: ${messageOf(cause)}`, subjects: [], cause };
        }
      },
    });
    this.#driver = new Place('the driver', world);
    const cluster = (this.#cluster = new Cluster(world, this.#clusterWatcher(), schedule.workers));
    this.#actors = new ActorChecks(
      ({ name }, blockId) => cluster.hosts.get(name)!.executor.services.blocks.store.blocks.get(blockId),
      this.#report,
    );
    this.#scheduling = new SchedulingChecks(() => Context.schedulerOf(context), this.#report);
    const record = (line: LogLine): void => this.#record(line);
    const context = (this.#context = new Context({ settings, ports: this.#driver.ports, backend: cluster, record }));
    this.#faults = new Faults({ world, settings, context, cluster, note: this.#note }, schedule.faults);
    world.disk.watcher = this.#faults;
  }

  /** Gives how the program ended, unless a violation came first. */
  async run(program: (context: Context) => unknown): Promise<Ending | undefined> {
    const { loop } = this.world;
    const context = this.#context;
    let ending: Ending | undefined;
    try {
      ending = await this.#settle('The program', () => program(context));
      this.#faults.stop();
      await this.#comeToRest();
      for (const finalize of this.#driver.finalizers.splice(0)) finalize();
      await this.#comeToRest();
      this.#checkNothingIsStored();
      const stop = await this.#settle('Stopping the context', () => context.stop());
      if (stop && 'error' in stop) throw stop.error;
      await this.#runUntil('Stopping the context', () => !loop.isBusy);
      this.#checkStopped();
    } catch (cause) {
      this.violation ??= {
        problem: `The engine threw: ${messageOf(cause)}`,
        subjects: this.#scheduling.running,
        cause,
      };
    }
    for (const { place } of this.#cluster.alive) place.freeze();
    this.#driver.freeze();
    return ending;
  }

  async #settle(what: string, work: () => unknown): Promise<Ending | undefined> {
    let ending: Ending | undefined;
    if (this.violation) return undefined;
    void (async () => work())()
      .then(
        (result) => (ending = { result }),
        (error: unknown) => (ending = { error }),
      )
      .then(() => this.world.loop.wake());
    await this.#runUntil(what, () => ending !== undefined);
    return ending;
  }

  async #runUntil(what: string, isDone: () => boolean): Promise<void> {
    const { loop } = this.world;
    const { patience, maxSteps } = this.#limits;
    let [waitedMs, posts] = [0, loop.posts];
    await loop.drain();
    while (!this.violation && !isDone()) {
      if (patience > 0 && this.#hasNewAbsentee() && (await loop.nap(Math.min(patience, BRIEF_REAL_MS)))) continue;
      if (posts !== loop.posts) [waitedMs, posts] = [0, loop.posts];
      const step = loop.steps < maxSteps && loop.step();
      if (step) {
        await step;
        this.#afterStep();
        continue;
      }
      const { nextTime } = loop;
      if (step === false) {
        const heading = `${what} is not done after ${maxSteps} steps. If it is merely large, raise 'maxSteps'.`;
        this.violation = deadlockAmong(this.#actors.live, heading);
      } else if (!loop.isBusy && waitedMs < patience && this.#mayWakeFromOutside()) {
        // The clock must not run ahead of real work, or every timeout would strike it.
        const ms = Math.min(nextTime - loop.now, patience - waitedMs);
        if (await loop.nap(ms)) waitedMs = 0;
        else if ((waitedMs += ms) < patience) loop.now = nextTime;
      } else if (nextTime === Infinity || loop.idleTimers > MAX_IDLE_TIMERS) {
        const advice =
          waitedMs > 0 ? ` If it waits for real work that takes over ${patience} ms, raise 'patience'.` : '';
        this.violation = deadlockAmong(this.#actors.live, `Deadlock: ${what} never ends.${advice}`);
      } else loop.now = nextTime;
    }
  }

  /** Whether an attempt has just begun to wait for something that is no part of the simulation. */
  #hasNewAbsentee(): boolean {
    let found = false;
    for (const watched of this.#actors.live) {
      const { machineId, subject, place, actor } = watched;
      if (machineId !== 'taskAttempt') continue;
      const isLive = (actor.getSnapshot() as AnyMachineSnapshot).hasTag('live');
      if (!isLive || place.laneOf(subject).pending > 0 || isWaitingInside(watched)) this.#away.delete(subject);
      else if (this.#away.size < this.#away.add(subject).size) found = true;
    }
    return found;
  }

  #mayWakeFromOutside(): boolean {
    return this.#away.size > 0 || this.#scheduling.activeJobs.size === 0;
  }

  #afterStep(): void {
    this.#actors.afterStep(this.#settings.slots);
    this.#scheduling.afterStep();
    for (const host of this.#cluster.hosts.values()) {
      if (!host.place.frozen) checkMemory(host, this.#hasEnded, this.#report);
      else for (const attemptId of host.executor.attempts.keys()) this.#away.delete(attemptId);
    }
  }

  readonly #hasEnded = (attemptId: string): boolean => this.#actors.historyOf(attemptId).hasEnded;

  /** With the faults over, every job must settle, and then only cached blocks and map output may remain. */
  async #comeToRest(): Promise<void> {
    const { activeJobs, advertised } = this.#scheduling;
    const isAtRest = (): boolean =>
      !this.world.loop.isBusy && activeJobs.size === 0 && this.#scheduling.running.length === 0;
    await this.#runUntil('A job that the program left running', isAtRest);
    for (const { actor, machineId, subject, ledger } of this.#actors.live) {
      const [holder] = ledger?.holders ?? [];
      if (machineId === 'workerHealth') checkHealthAtRest(actor, this.#report);
      else if (machineId !== 'blockInfo') this.#report(`${actor.id} lives on after every job has ended.`, subject);
      else if (holder)
        this.#report(`Block ${subject} is still locked by ${holder} after every job has ended.`, subject);
    }
    for (const host of this.#cluster.alive) checkAtRest(host, advertised, this.#report);
  }

  #checkNothingIsStored(): void {
    const when = 'after every RDD has been dropped';
    for (const { subject, place, machineId } of this.#actors.live) {
      if (machineId === 'blockInfo')
        this.#report(`Block ${subject} remains on executor ${place.name} ${when}.`, subject);
    }
    for (const path of this.world.disk.files.keys()) {
      if (isWithin(path, this.#settings.scratchDir)) this.#report(`The file ${path} remains ${when}.`);
    }
  }

  #checkStopped(): void {
    const when = 'after the context has stopped';
    for (const { place } of this.#cluster.alive) this.#report(`Executor ${place.name} is running ${when}.`);
    for (const path of this.#cluster.temporaryPaths)
      if (this.world.disk.has(path)) this.#report(`${path} remains ${when}.`);
    for (const { path } of this.#driver.handles) this.#report(`The file ${path} is open ${when}.`);
    if (this.#driver.keepAlives > 0) this.#report(`The driver keeps its process alive ${when}.`);
  }

  #record(line: LogLine): void {
    this.lines.push(line);
    this.#scheduling.onLine(line);
    if (line.type === 'stageStart') this.#faults.onStageStart(line.stageId);
    else if (line.type === 'message' && line.actorId.startsWith('task:')) this.#onTaskEvent(line.event as TaskEvent);
    else if (line.type === 'attemptEnd') {
      this.#away.delete(line.attemptId);
      if (line.outcome !== 'succeeded') this.chronicle.troubled.add(line.attemptId);
    }
  }

  #onTaskEvent(event: TaskEvent): void {
    if (event.type === 'attemptReturned') this.#scheduling.onOutcome(event.attemptId, 'returned');
    if (event.type !== 'launch' && event.type !== 'sendAhead') return;
    const record = Context.schedulerOf(this.#context).attempts.running.get(event.attemptId)!;
    this.#scheduling.onLaunch(record, event.type === 'sendAhead');
    this.chronicle.link(record.attemptId, record.task.taskId);
    this.#faults.onLaunch(record);
  }

  #clusterWatcher(): ClusterWatcher {
    return {
      onSent: (host, message) => {
        if (message.type === 'started') this.#actors.historyOf(message.attemptId).onStarted();
        if (message.type === 'returned') this.#actors.historyOf(message.attemptId).onReported();
        if (message.type === 'ended') this.#actors.historyOf(message.report.attemptId).onReported();
        this.#scheduling.onSent(host.place.name, message);
        this.#faults.onSent(host, message);
      },
      onSending: (host, message) => this.#scheduling.onSending(host.place.name, message),
      onArriving: (host, message) => {
        if (message.type === 'kill') this.#actors.historyOf(message.attemptId).onKillArrived();
        return this.#faults.onArriving(host, message);
      },
      codeFor: (code) => this.#faults.codeFor(code),
    };
  }

  readonly #note = (text: string, attemptId?: string): void => {
    const time = this.world.loop.now;
    this.lines.push({ type: 'note', time, text });
    this.chronicle.add({ time, text });
    if (attemptId !== undefined) this.chronicle.troubled.add(attemptId);
  };

  readonly #report: Report = (problem, ...subjects) => void (this.violation ??= { problem, subjects });
}
