import type { TaskInstruction } from '../../machines/index.ts';
import { ActorHost } from '../actors/actor-host.ts';
import type { Observation, Steps } from '../actors/observation.ts';
import { PackageVersions } from '../closure/executor-side.ts';
import type { SegmentIndex } from '../durable/segments.ts';
import type { Ports, Profile } from '../ports/index.ts';
import type { Backend } from '../protocol/backend.ts';
import { AbortError, JobFailedError, messageOf } from '../protocol/errors.ts';
import type { DriverService } from '../protocol/messages.ts';
import { workTimeOf } from '../protocol/metrics.ts';
import type { Handlers } from '../protocol/rpc.ts';
import { peerTimeoutOf, type Settings } from '../protocol/settings.ts';
import { Caches } from './data/caches.ts';
import { MapOutputTracker } from './data/map-output-tracker.ts';
import { Shipper } from './data/shipper.ts';
import { Spools } from './data/spools.ts';
import type { Emit, ExecutorAddedEvent } from './events.ts';
import { type ExecutorHandle, ExecutorPool, LOCAL_EXECUTOR_ID, type Report } from './executors/executor-pool.ts';
import { Membership } from './executors/membership.ts';
import { type ActionDescription, ActionRun, type Planner } from './jobs/action-run.ts';
import { stageFailure } from './jobs/failures.ts';
import { type JobHandle, Jobs } from './jobs/jobs.ts';
import { ProgressTracker } from './jobs/progress.ts';
import { Stages } from './jobs/stages.ts';
import { RateLimits } from './rate-limits/rate-limits.ts';
import { Placement } from './slots/placement.ts';
import { Slots } from './slots/slots.ts';
import type { Preparation } from './stage-plan.ts';
import { Attempts } from './tasks/attempts.ts';
import type { Task, TaskSet } from './tasks/task-set.ts';
import { Watchdog } from './tasks/watchdog.ts';

export interface SchedulerObserver {
  readonly emit: Emit;
  /** `executorId` is absent for the driver's own actors. */
  observe(observation: Observation | Steps, executorId?: string): void;
  profiled(stageId: number, profile: Profile): void;
}

const describe = ({ executorId, link: { pid, worker } }: ExecutorHandle): ExecutorAddedEvent => ({
  executorId,
  pid,
  ...(worker && { worker: worker.name }),
});

/**
 * The driver's side of a run. This class owns the parts in the folders beside it, and passes on what each has to tell
 * another. To follow a job, read `jobs/jobs.ts` (which stages to run), `slots/slots.ts` (which task gets a slot) and
 * `tasks/attempts.ts` (its attempts). `executors/` keeps executors running, and `data/` knows what each of them holds.
 */
export class Scheduler {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly backend: Backend;
  readonly preparation: Preparation | undefined;
  readonly pool: ExecutorPool;
  readonly shipper: Shipper;
  readonly caches: Caches;
  readonly attempts: Attempts;
  readonly stages: Stages;
  readonly jobs: Jobs;
  readonly rateLimits: RateLimits;
  readonly spools: Spools;
  /** The actions under way. */
  readonly runs = new Set<ActionRun>();
  /** What durable RDDs have stored, by folder. */
  readonly segments = new Map<string, SegmentIndex>();
  readonly emit: Emit;
  readonly #observer: SchedulerObserver;
  readonly #tracker: MapOutputTracker;
  readonly #slots: Slots;
  readonly #placement: Placement;
  readonly #membership: Membership | undefined;
  readonly #watchdog: Watchdog;
  readonly #packageVersions = new PackageVersions();
  readonly #serials = { rdd: 0, shuffle: 0 };
  #bytesSinceCleanUp = 0;
  /** How many calls of `holding` have not ended. */
  #holds = 0;
  #isAwake = false;
  #stopped: Promise<void> | undefined;
  #onIdle: (() => void) | undefined;

  constructor(
    settings: Settings,
    ports: Ports,
    backend: Backend,
    observer: SchedulerObserver,
    preparation?: Preparation,
  ) {
    this.settings = settings;
    this.ports = ports;
    this.backend = backend;
    this.preparation = preparation;
    this.#observer = observer;
    const { clock, collector } = ports;
    const { emit } = new ProgressTracker({
      settings,
      clock,
      emit: observer.emit,
      activeSets: () => this.#slots.sets,
      runningAttempts: () => this.attempts.running.values(),
    });
    this.emit = emit;
    const wake = this.#wake;
    const actors = new ActorHost(ports, settings.observeInDetail, (observation) => observer.observe(observation));
    this.pool = new ExecutorPool(settings, ports, backend, actors, {
      handlersFor: (executorId) => this.#handlersFor(executorId),
      onReady: (executor) => emit('executorAdded', describe(executor)),
      onReport: (executor, report) => this.#onReport(executor, report),
      onLost: (executor, reason, crashed) => this.#onLost(executor, reason, crashed),
      onChange: wake,
    });
    this.rateLimits = new RateLimits(settings, ports);
    this.spools = new Spools(settings, ports);
    this.shipper = new Shipper(this.pool, collector);
    this.caches = new Caches(this.pool, collector, emit);
    this.#tracker = new MapOutputTracker(this.pool, collector);
    const { pool, shipper, caches } = this;
    const base = { settings, ports, clock, actors, pool, shipper, caches, tracker: this.#tracker, emit, wake };
    this.#placement = new Placement(base, backend.cluster);
    this.attempts = new Attempts({ ...base, placement: this.#placement, cluster: backend.cluster });
    const parts = { ...base, placement: this.#placement, attempts: this.attempts };
    this.#slots = new Slots(parts);
    this.stages = new Stages({ ...parts, slots: this.#slots, preparation, perform: this.#perform.bind(this) });
    this.jobs = new Jobs({ ...parts, stages: this.stages });
    this.#membership = backend.cluster && new Membership({ ...parts, activeJobs: this.jobs.active }, backend.cluster);
    const isWaiting = (): boolean => this.jobs.active.size > 0 || this.#holds > 0;
    this.#watchdog = new Watchdog({ ...parts, isWaiting });
    pool.fill();
    backend.removeOnExit(settings.scratchDir);
  }

  nextId(kind: 'rdd' | 'shuffle'): number {
    return this.#serials[kind]++;
  }

  /** Changes whenever one of these shuffles is rolled back. */
  generationOf(shuffleIds: ReadonlySet<number>): number {
    return this.#tracker.generationOf(shuffleIds);
  }

  /** Begins an action. The caller removes it from `runs` when it is over. */
  begin(description: ActionDescription, planner: Planner): ActionRun {
    if (this.#stopped) throw new Error('This context has been stopped. Create another with createContext().');
    const run = new ActionRun(
      {
        collector: this.ports.collector,
        submit: (request) => {
          this.pool.fill();
          this.#cleanUpIfDue();
          this.#watchdog.watch();
          return this.#afterOutput(this.jobs.submit(request));
        },
        assemble: this.backend.cluster && (() => this.holding(() => this.backend.cluster!.surveyed)),
        nextShuffleId: () => this.nextId('shuffle'),
        generationOf: (shuffleIds) => this.#tracker.generationOf(shuffleIds),
      },
      description,
      planner,
    );
    this.runs.add(run);
    return run;
  }

  /** Keeps the process alive for some work that is not a job. */
  async holding<T>(work: () => Promise<T>): Promise<T> {
    const release = this.ports.clock.keepAlive();
    this.#holds++;
    this.#watchdog.watch();
    return work().finally(() => {
      this.#holds--;
      release();
    });
  }

  stop(): Promise<void> {
    this.#stopped ??= this.holding(async () => {
      const { ports, settings, pool } = this;
      this.preparation?.release();
      pool.closeToNewcomers();
      for (const run of this.runs)
        run.cancel(new AbortError('The job was cancelled, because its context was stopped.'));
      this.spools.close();
      // Killed attempts get their grace period, to run their callbacks.
      await new Promise<void>((resolve) => {
        this.#onIdle = resolve;
        this.#wake();
      });
      await pool.stop();
      const { scratchDir } = settings;
      if (await ports.disk.exists(scratchDir)) {
        await ports.disk
          .remove(scratchDir)
          .catch((error: unknown) => ports.warn(`Cannot remove ${scratchDir}: ${messageOf(error)}`));
      }
      await this.backend.close();
    });
    return this.#stopped;
  }

  /** Plans and launches once the present burst of work is over, and so never from inside an actor's turn. */
  readonly #wake = (): void => {
    if (this.#isAwake) return;
    this.#isAwake = true;
    void Promise.resolve().then(() => {
      this.#isAwake = false;
      this.jobs.advance();
      this.#failTheImpossible();
      this.#placement.tidy();
      this.#slots.fill();
      this.#membership?.releaseLeavers();
      if (this.attempts.running.size === 0) this.#onIdle?.();
    });
  };

  /** A job settles only once what its tasks printed has gone out, since the program may exit right after. */
  #afterOutput(job: JobHandle): JobHandle {
    const { backend, attempts } = this;
    if (!backend.flushOutput) return job;
    let stopWaiting!: (error: AbortError) => void;
    const cancelled = new Promise<never>((_, reject) => (stopWaiting = reject));
    const flushed = job.results.finally(() => backend.flushOutput!(attempts.running.size === 0));
    return {
      results: Promise.race([flushed, cancelled]),
      cancel(error) {
        job.cancel(error);
        stopWaiting(error);
      },
    };
  }

  /** The driver's garbage collector sees a shuffle of gigabytes as a few small objects, so it would let the disk fill. */
  #cleanUpIfDue(): void {
    if (this.#bytesSinceCleanUp < this.settings.cleanUpAfterBytes) return;
    this.#bytesSinceCleanUp = 0;
    void this.ports.collector.hurry?.();
  }

  /** Fails only the jobs whose own `maxSlots` is too low. Others that need the stage go on. */
  #failBarrierOverQuota({ barrier, wantsSlots, stage, event: { taskCount } }: TaskSet): void {
    for (const job of barrier && wantsSlots ? [...stage.jobs] : []) {
      if (!job.quota || job.quota.limit >= taskCount) continue;
      const need = `a barrier stage needs a slot for each of its ${taskCount} partitions, but 'maxSlots' is ${job.quota.limit}`;
      this.jobs.end(job, stageFailure(stage, `${need}. Use fewer partitions, or raise 'maxSlots'.`));
    }
  }

  #failTheImpossible(): void {
    const { sets } = this.#slots;
    for (const set of sets.unqueued) this.#failBarrierOverQuota(set);
    const starved = new Map<TaskSet, string>();
    // While there is any executor, only a barrier stage can lack slots.
    for (const set of this.pool.size > 0 && this.pool.places > 0 ? sets.unqueued : sets) {
      const capacity = set.barrier && set.wantsSlots ? this.#slots.capacityFor(set) : Infinity;
      const lack = this.#membership?.lackOf(set, capacity);
      if (lack !== undefined) starved.set(set, lack);
      else if (this.pool.size === 0 && !set.job.local && (set.wantsSlots || !this.#membership)) {
        const limit = `${this.settings.maxStartFailures} in a row failed to start, which is the limit`;
        const message = `Job failed, because no executor is running: ${limit}. The last ${this.pool.startFailure}.`;
        this.jobs.failStage(set.stage, new JobFailedError(`${message} Mend that, and the next job will try again.`));
      } else if (set.event.taskCount > capacity) {
        const need = `a barrier stage needs a slot for each of its ${set.event.taskCount} partitions, but there are ${capacity}`;
        const lacksAddresses = Object.values(this.settings.resources).some(({ length }) => length === capacity);
        const remedy = lacksAddresses ? "give more addresses in 'resources'" : "raise 'executors' or 'slots'";
        this.jobs.failStage(set.stage, stageFailure(set.stage, `${need}. Use fewer partitions, or ${remedy}.`));
      }
    }
    for (const [{ stage }, why] of this.#membership?.overdue(starved) ?? [])
      this.jobs.failStage(stage, stageFailure(stage, why));
  }

  #perform(task: Task, instruction: TaskInstruction): void {
    const { attempts } = this;
    if (instruction.type === 'enqueue') return this.#wake();
    if (instruction.type === 'startTimer') return attempts.startTimer(task, instruction);
    if (instruction.type === 'cancelTimer') return attempts.cancelTimer(task, instruction);
    const record = attempts.running.get(instruction.attemptId)!;
    switch (instruction.type) {
      case 'startAttempt':
        return attempts.start(instruction);
      case 'sendAhead':
        return attempts.sendAhead(record);
      case 'beginAttempt':
        return attempts.begin(record);
      case 'withdrawAttempt':
        return attempts.withdraw(record, instruction.reason);
      case 'dropAttempt':
        this.#slots.release(record);
        return this.#wake();
      case 'killAttempt':
        return attempts.kill(record, instruction.reason);
      case 'claimCommit':
        return attempts.claimCommit(record);
      case 'denyCommit':
        return record.answerCommit!(false);
      case 'replaceExecutor':
        return attempts.replaceExecutor(instruction);
      case 'endAttempt':
        attempts.end(instruction);
        if (instruction.charged || instruction.outcome === 'failed') this.#placement.onFailed(record);
        this.#slots.release(record);
        this.jobs.onAttemptEnded(record);
        return this.#wake();
      case 'accept':
        this.#placement.onSucceeded(record);
        task.set.noteWork(workTimeOf(record.ending!.metrics));
        task.set.noteDuration(this.ports.clock.now() - record.launchedAt, ({ actor }) => {
          return attempts.running.get(actor.getSnapshot().context.attempts[0]?.attemptId ?? '')?.launchedAt;
        });
        return this.jobs.onTaskSucceeded(record);
      case 'fail':
        return this.jobs.onTaskFailed(record, instruction.why);
      case 'failStageAttempt':
        this.#placement.onFetchFailed(record);
        return this.jobs.onStageAttemptFailed(record);
    }
  }

  #onReport(executor: ExecutorHandle, report: Report): void | Promise<void> {
    switch (report.type) {
      case 'started':
        return this.attempts.onStarted(report.attemptId, report.time);
      case 'returned':
        return this.attempts.onReturned(report.attemptId);
      case 'stopping':
        return this.attempts.onStopping(report.attemptId);
      case 'progress':
        this.attempts.running.get(report.attemptId)!.progress = report.progress;
        return;
      case 'ended':
        this.#bytesSinceCleanUp += report.report.metrics?.shuffleWriteBytes ?? 0;
        return this.attempts.onEnded(report.report);
      case 'blockUpdated':
        this.#bytesSinceCleanUp += report.status.diskBytes;
        this.caches.update(executor, report.cacheId, report.status);
        return this.#wake();
      case 'segmentUpdated':
        return this.segments.get(report.folder)?.update(report.name, report.isStored, report.packedKeys);
      case 'observed':
        for (const observation of report.observations) this.#observer.observe(observation, executor.executorId);
        return;
      case 'profiled':
        return this.#observer.profiled(report.stageId, report.profile);
      case 'permitReturned':
        return this.rateLimits.giveBack(executor.executorId, report);
      case 'warning':
        return this.ports.warn(report.message);
    }
  }

  #onLost(executor: ExecutorHandle, reason: string, crashed: boolean): void {
    const { executorId } = executor;
    if (!this.#stopped) {
      if (executorId !== LOCAL_EXECUTOR_ID) this.#observer.emit('executorLost', { ...describe(executor), reason });
      this.caches.dropExecutor(executor);
      this.#tracker.dropExecutor(executorId);
      this.rateLimits.dropExecutor(executorId);
      this.jobs.onExecutorLost(reason);
    }
    this.attempts.onExecutorLost(executor, reason, crashed);
  }

  #handlersFor(askerId: string): Handlers<DriverService> {
    const { attempts, pool, ports, settings } = this;
    const peerTimeoutMs = peerTimeoutOf(settings);
    return {
      mapOutputs: ({ shuffleId }) => this.#tracker.statusesOf(shuffleId),
      lineage: (request) => attempts.sendLineage(request),
      blockLocations: ({ cacheId, partition }) => this.caches.holdersOf(cacheId, partition),
      comparePackage: (query) => this.#packageVersions.compare(query),
      peers: () => pool.available.map(({ executorId }) => executorId).filter((executorId) => executorId !== askerId),
      askPeer({ executorId, method, request }) {
        const peer = pool.get(executorId);
        if (!peer) throw new Error(`Executor ${executorId} has gone.`);
        return new Promise((resolve, reject) => {
          const cancel = ports.clock.after(peerTimeoutMs, () =>
            reject(new Error(`Executor ${executorId} does not answer.`)),
          );
          peer.rpc
            .ask(method, request as never)
            .then(resolve, reject)
            .finally(cancel);
        });
      },
      inputVersion: async ({ path }) => (await ports.input.list([path]))[0]?.version,
      beginUpload({ attemptId, folder }) {
        const { set, partition } = attempts.running.get(attemptId)!.task;
        return set.job.beginUpload!(partition, folder);
      },
      readSpool: ({ spoolId, ...extent }) => this.spools.get(spoolId).read(extent),
      takePermit: (request) => this.rateLimits.take(askerId, request),
      canCommit: ({ attemptId }) => attempts.canCommit(attemptId),
      barrier({ attemptId, call, message }) {
        const { set, partition } = attempts.running.get(attemptId)!.task;
        return set.barrier!.arrive(partition, call, message);
      },
    };
  }
}
