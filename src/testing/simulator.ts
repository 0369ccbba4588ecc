import { crc32 } from 'node:zlib';
import type { AnyActorRef, AnyMachineSnapshot, InspectionEvent } from 'xstate';
import type { TaskEvent } from '../../machines/index.ts';
import { Context } from '../context/context.ts';
import { isS3 } from '../ports/paths.ts';
import { messageOf } from '../protocol/errors.ts';
import type { Settings } from '../protocol/settings.ts';
import type { LogLine } from '../ui/log.ts';
import { type BackendWatcher, SimulatedBackend } from './backend.ts';
import { ActorChecks } from './checks/actors.ts';
import { deadlockAmong, isWaitingInside } from './checks/deadlock.ts';
import { checkAtRest, checkHealthAtRest, checkMemory } from './checks/resources.ts';
import { SchedulingChecks } from './checks/scheduling.ts';
import { SimulatedCluster } from './cluster/cluster.ts';
import { isScratch } from './cluster/worker.ts';
import { EventLoop } from './event-loop.ts';
import { type Report, RunHistory, type Violation } from './failure.ts';
import { Faults } from './faults.ts';
import { MemoryDisk } from './memory-disk.ts';
import { MemoryS3, PLANTED_FAILURE } from './memory-s3.ts';
import { seededChance, SimulatedProcess, type World } from './process.ts';
import type { Fault, Schedule } from './schedule.ts';

export interface Limits {
  readonly patience: number;
  readonly maxSteps: number;
}

/** What is stored, by absolute path. */
export type Files = ReadonlyMap<string, Uint8Array>;

export type Ending = { readonly result: unknown } | { readonly error: unknown };

/** Timers alone, such as the check for stragglers, can go on for ever without anything coming of it. */
const MAX_IDLE_TIMERS = 2000;
/** A cluster's timers never stop. This is longer than an outage that ends its sessions and the wait for a worker after it. */
const MAX_QUIET_MS = 130_000;
/** Real work that is done within this time leaves no mark on the order of events. */
const BRIEF_REAL_MS = 100;

/** Ids count up from 0 in every run, and must differ from those in the names of the files that earlier runs left. */
const idPrefixFor = (files: Files): string =>
  files.size === 0 ? 'n' : `${crc32([...files.keys()].join()).toString(36)}n`;

/** One run: the shipped driver and executors on simulated ports, with the faults and the checkers around them. */
export class Simulator {
  readonly lines: LogLine[] = [];
  /** Kept out of the trace, since some are given only once in a process. */
  readonly warnings: string[] = [];
  readonly history = new RunHistory();
  readonly world: World;
  /** The first thing that went wrong. The run ends with the step in which it did. */
  violation: Violation | undefined;
  /** Set once the driver has been killed, which ends the run too: the faults that are left for the next. */
  faultsAfterKill: Fault[] | undefined;
  readonly #settings: Settings;
  readonly #limits: Limits;
  readonly #driver: SimulatedProcess;
  readonly #backend: SimulatedBackend;
  readonly #cluster: SimulatedCluster | undefined;
  readonly #context: Context;
  readonly #faults: Faults;
  readonly #actors: ActorChecks;
  readonly #scheduling: SchedulingChecks;
  /** Attempts that are waiting for something real, and have been given their brief time. */
  readonly #inRealWait = new Set<string>();

  constructor(
    schedule: Schedule,
    settings: Settings,
    limits: Limits,
    files: Files,
    inspect?: (event: InspectionEvent) => void,
  ) {
    this.#settings = settings;
    this.#limits = limits;
    const loop = new EventLoop(schedule.order);
    const world: World = {
      loop,
      disk: new MemoryDisk(this.#report),
      s3: new MemoryS3(loop),
      chance: seededChance(schedule.seed, idPrefixFor(files)),
      warn: (message) => void this.warnings.push(message),
      inspect: (process, event) => {
        if (process.frozen || (event.type === '@xstate.action' && event.action.type !== 'attemptStep')) return;
        if (process.isBackground) this.#cluster!.sessions.inspect(process, event);
        else this.#actors.inspect(process, event);
        if (event.type === '@xstate.snapshot' && !process.isBackground) {
          const [{ id }, { value }] = [event.actorRef as AnyActorRef, event.snapshot as AnyMachineSnapshot];
          this.history.add({ time: loop.now, actorId: id, event: event.event.type, state: value });
        }
        try {
          inspect?.(event);
        } catch (cause) {
          this.violation ??= { problem: `The function 'inspect' threw: ${messageOf(cause)}`, subjects: [], cause };
        }
      },
    };
    this.world = world;
    for (const [path, bytes] of files) (isS3(path) ? world.s3 : world.disk).put(path, bytes);
    this.#driver = new SimulatedProcess('the driver', world);
    const backend = new SimulatedBackend(world, this.#backendWatcher(), schedule.workers);
    this.#backend = backend;
    this.#actors = new ActorChecks(
      ({ name }, blockId) => backend.hosts.get(name)!.executor.services.blocks.store.blocks.get(blockId),
      this.#report,
    );
    this.#scheduling = new SchedulingChecks(() => Context.schedulerOf(context), this.#report);
    const { ports } = this.#driver;
    const run = {
      world,
      settings,
      executors: backend,
      driverClock: ports.clock,
      report: this.#report,
      note: this.note,
    };
    const cluster = schedule.cluster ? new SimulatedCluster(schedule, run) : undefined;
    this.#cluster = cluster;
    const record = (line: LogLine): void => this.#record(line);
    const context = new Context({ settings, ports, backend: cluster?.driver ?? backend, record });
    this.#context = context;
    this.#faults = new Faults(
      { world, settings, context, backend, cluster, note: this.note, killDriver: this.#killDriver },
      schedule.faults,
    );
  }

  /** Gives how the program ended, unless a violation came first. */
  async run(program: (context: Context) => unknown): Promise<Ending | undefined> {
    const context = this.#context;
    let ending: Ending | undefined;
    try {
      ending = await this.#settle('The program', () => program(context));
      if (this.faultsAfterKill) return undefined;
      this.#faults.stop();
      await this.#comeToRest();
      for (const finalize of this.#driver.finalizers.splice(0)) finalize();
      await this.#comeToRest();
      this.#checkNothingIsStored();
      const stop = await this.#settle('Stopping the context', () => context.stop());
      if (stop && 'error' in stop) throw stop.error;
      await this.#runUntil('Stopping the context', () => this.#isStill());
      this.#checkStopped();
    } catch (cause) {
      const problem = `The engine threw: ${messageOf(cause)}`;
      this.violation ??= { problem, subjects: this.#scheduling.running, cause };
    } finally {
      for (const { process } of this.#backend.alive) process.freeze();
      this.#driver.freeze();
    }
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
    await this.#runUntil(what, () => ending !== undefined, true);
    return ending;
  }

  /** `runsUserCode` says that the driver may be waiting for something real whenever it has no job. */
  async #runUntil(what: string, isDone: () => boolean, runsUserCode = false): Promise<void> {
    const { loop } = this.world;
    const { patience, maxSteps } = this.#limits;
    const { activeJobs } = this.#scheduling;
    let [waitedMs, posts] = [0, loop.posts];
    await loop.drain();
    while (!this.violation && !this.faultsAfterKill && !isDone()) {
      if (patience > 0 && this.#noteRealWaits() && (await loop.sleep(Math.min(patience, BRIEF_REAL_MS)))) continue;
      if (posts !== loop.posts) [waitedMs, posts] = [0, loop.posts];
      const step = loop.steps < maxSteps && loop.step();
      if (step) {
        await step;
        this.#afterStep();
        continue;
      }
      const { nextTime } = loop;
      const mayAwaitRealWork = this.#inRealWait.size > 0 || (runsUserCode && activeJobs.size === 0);
      if (step === false) {
        const heading = `${what} is not done after ${maxSteps} steps. If it is merely large, raise 'maxSteps'.`;
        this.violation = deadlockAmong(this.#actors.live, heading);
      } else if (!loop.isBusy && waitedMs < patience && mayAwaitRealWork) {
        // The clock must not run ahead of real work, or every timeout would strike it.
        const ms = Math.min(nextTime - loop.now, patience - waitedMs);
        const wasWoken = await loop.sleep(ms);
        waitedMs = wasWoken ? 0 : waitedMs + ms;
        if (!wasWoken && waitedMs < patience) loop.now = nextTime;
      } else if (nextTime === Infinity || loop.idleTimers > MAX_IDLE_TIMERS || this.#isClusterStuck()) {
        const advice =
          waitedMs > 0 ? ` If it waits for real work that takes over ${patience} ms, raise 'patience'.` : '';
        this.violation = deadlockAmong(
          this.#actors.live,
          [`Deadlock: ${what} never ends.${advice}`, ...(this.#cluster?.describe() ?? [])].join('\n  '),
        );
      } else loop.now = nextTime;
    }
  }

  #isClusterStuck(): boolean {
    return (
      this.#cluster !== undefined && this.world.loop.isQuietFor(MAX_QUIET_MS + (this.#settings.taskTimeoutMs ?? 0))
    );
  }

  /** Whether nothing is under way but timers and heartbeats. */
  #isStill(): boolean {
    if (this.world.loop.isBusy) return false;
    // On a cluster, a request that was lost waits for a timer to repeat it.
    return (
      !this.#cluster || (this.#cluster.isSettled && this.#backend.alive.every((host) => host.peerRequestIds.size === 0))
    );
  }

  /** Notes which attempts wait for something outside the simulation. Says whether one has just begun to. */
  #noteRealWaits(): boolean {
    const known = new Set(this.#inRealWait);
    for (const watched of this.#actors.live) {
      const { machineId, subject, process, actor } = watched;
      if (machineId !== 'taskAttempt') continue;
      const isLive = (actor.getSnapshot() as AnyMachineSnapshot).hasTag('live');
      if (!isLive || process.laneOf(subject).pending > 0 || isWaitingInside(watched)) this.#inRealWait.delete(subject);
      else this.#inRealWait.add(subject);
    }
    return [...this.#inRealWait].some((attemptId) => !known.has(attemptId));
  }

  #afterStep(): void {
    this.#actors.afterStep(this.#settings.slots);
    this.#scheduling.afterStep();
    for (const host of this.#backend.hosts.values()) {
      if (!host.process.frozen) checkMemory(host, this.#hasEnded, this.#report);
      else for (const attemptId of host.executor.attempts.keys()) this.#inRealWait.delete(attemptId);
    }
  }

  readonly #hasEnded = (attemptId: string): boolean => this.#actors.historyOf(attemptId).hasEnded;

  /** With the faults over, every job must settle, and then only cached blocks and map output may remain. */
  async #comeToRest(): Promise<void> {
    const { activeJobs, advertised } = this.#scheduling;
    const isAtRest = (): boolean => activeJobs.size === 0 && this.#isStill() && this.#scheduling.running.length === 0;
    await this.#runUntil('A job that the program left running', isAtRest);
    for (const { actor, machineId, subject, checker } of this.#actors.live) {
      const [holder] = checker?.holders ?? [];
      if (machineId === 'workerHealth') checkHealthAtRest(actor, this.#report);
      else if (machineId !== 'blockInfo') this.#report(`${actor.id} lives on after every job has ended.`, subject);
      else if (holder)
        this.#report(`Block ${subject} is still locked by ${holder} after every job has ended.`, subject);
    }
    for (const host of this.#backend.alive) checkAtRest(host, advertised, this.#report);
  }

  #checkNothingIsStored(): void {
    const when = 'after every RDD has been dropped';
    for (const { subject, process, machineId } of this.#actors.live) {
      if (machineId === 'blockInfo')
        this.#report(`Block ${subject} remains on executor ${process.name} ${when}.`, subject);
    }
    for (const path of this.world.disk.files.keys()) {
      if (isScratch(path, this.#settings)) this.#report(`The file ${path} remains ${when}.`);
    }
  }

  #checkStopped(): void {
    const when = 'after the context has stopped';
    for (const { process } of this.#backend.alive) this.#report(`Executor ${process.name} is running ${when}.`);
    for (const path of this.#backend.temporaryPaths)
      if (this.world.disk.has(path)) this.#report(`${path} remains ${when}.`);
    // A save says so if a fault keeps it from aborting its uploads.
    const isExcused = this.warnings.some(
      (warning) => warning.startsWith('Unfinished uploads remain') && warning.includes(PLANTED_FAILURE),
    );
    for (const { path, isKnown } of this.world.s3.uploads.values())
      if (isKnown && !isExcused) this.#report(`An upload is still open ${when}.\nIt is for ${path}.`);
    for (const { path } of this.#driver.handles) this.#report(`The file ${path} is open ${when}.`);
    if (this.#driver.keepAlives.size > 0) this.#report(`The driver keeps its process alive ${when}.`);
  }

  #record(line: LogLine): void {
    this.lines.push(line);
    this.#scheduling.onLine(line);
    if (line.type === 'stageStart') this.#faults.onStageStart(line.stageId);
    else if (line.type === 'message' && line.actorId.startsWith('task:')) this.#onTaskEvent(line.event as TaskEvent);
    else if (line.type === 'attemptEnd') {
      this.#inRealWait.delete(line.attemptId);
      if (line.outcome !== 'succeeded') this.history.troubled.add(line.attemptId);
    }
  }

  #onTaskEvent(event: TaskEvent): void {
    if (event.type === 'attemptReturned') this.#scheduling.onOutcome(event.attemptId, 'returned');
    if (event.type !== 'launch' && event.type !== 'sendAhead') return;
    const record = Context.schedulerOf(this.#context).attempts.running.get(event.attemptId)!;
    this.#scheduling.onLaunch(record, event.type === 'sendAhead');
    this.history.link(record.attemptId, record.task.taskId);
    this.#faults.onLaunch(record);
  }

  #backendWatcher(): BackendWatcher {
    return {
      onSent: (host, message) => {
        if (message.type === 'started') this.#actors.historyOf(message.attemptId).onStarted();
        if (message.type === 'returned') this.#actors.historyOf(message.attemptId).onReported();
        if (message.type === 'ended') this.#actors.historyOf(message.report.attemptId).onReported();
        this.#scheduling.onSent(host.process.name, message);
        this.#faults.onSent(host, message);
      },
      onSending: (executorId, message) => this.#scheduling.onSending(executorId, message),
      onArriving: (host, message) => {
        if (message.type === 'kill') this.#actors.historyOf(message.attemptId).onKillArrived();
        return this.#faults.onArriving(host, message);
      },
      codeFor: (code) => this.#faults.codeFor(code),
    };
  }

  /** Nothing of the run gets to clean up, but the janitor removes the temporary files, as it would. */
  readonly #killDriver = (): void => {
    this.faultsAfterKill = this.#faults.remaining;
    const { disk } = this.world;
    for (const path of [...disk.files.keys()]) if (isScratch(path, this.#settings)) disk.remove(path);
    for (const path of this.#backend.temporaryPaths) disk.remove(path);
  };

  readonly note = (text: string, attemptId?: string): void => {
    const time = this.world.loop.now;
    this.lines.push({ type: 'note', time, text, subjects: attemptId === undefined ? undefined : [attemptId] });
    this.history.add({ time, text });
    if (attemptId !== undefined) this.history.troubled.add(attemptId);
  };

  readonly #report: Report = (problem, ...subjects) => void (this.violation ??= { problem, subjects });
}
