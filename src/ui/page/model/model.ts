import { LOG_TYPE } from '../../log.ts';
import type { LineOf, LoggedError, LoggedRdd, LoggedStage, LoggedWorker, LogHeader, LogLine } from '../../log.ts';
import { attemptName } from './attempt-name.ts';
import { Actors } from './actors.ts';
import { addToProfile, type StageProfile } from './profile.ts';
import { Storage } from './storage.ts';

export interface Job {
  readonly start: LineOf<'jobStart'>;
  end?: LineOf<'jobEnd'>;
  /** Those of its graph, and any others that were run for it. */
  readonly stages: LoggedStage[];
  /** By the id of each persisted RDD in its graph, how many partitions were cached when the job ended. */
  cachedCounts?: ReadonlyMap<number, number>;
}

export interface Stage {
  readonly stageId: number;
  readonly name: string;
  readonly runs: StageRun[];
  readonly attempts: Attempt[];
  profile?: StageProfile;
}

/** One stage attempt. */
export interface StageRun {
  readonly start: LineOf<'stageStart'>;
  end?: LineOf<'stageEnd'>;
  progress?: LineOf<'progress'>;
  /** The log leaves out some of the records that it reads, so any count of them would mislead. */
  readonly isUncounted: boolean;
  /** The partitions that have had an attempt. */
  readonly begun: Set<number>;
  /** By partition, the attempt that succeeded. */
  readonly done: Map<number, Attempt>;
  running: number;
  failed: number;
}

export interface Attempt {
  readonly start: LineOf<'attemptStart'>;
  end?: LineOf<'attemptEnd'>;
  readonly run: StageRun | undefined;
  /** A retry or a speculative copy. */
  readonly isRepeat: boolean;
  /** It was killed by `taskTimeout`, which counts as a failure. */
  hasTimedOut: boolean;
  readonly waits: { readonly from: number; to?: number }[];
  /** The blocks that it set out to compute. */
  loads?: string[];
}

export interface Executor {
  readonly executorId: string;
  pid?: number;
  worker?: LoggedWorker;
  /** `attempts` are those that it was running. */
  lost?: { readonly time: number; readonly reason: string; readonly attempts: readonly Attempt[] };
  running: number;
  ended: number;
  failed: number;
  /** Over its attempts, the sum of each metric. */
  readonly totals: Record<string, number>;
  peakMemoryBytes: number;
  hits: number;
  misses: number;
  evictions: number;
}

export interface DurableResult {
  readonly found: LineOf<'durable'>;
  /** The first job after it that has its RDD. */
  jobId?: number;
}

const MAX_JOBS = 10_000;
const MAX_ATTEMPTS = 250_000;
const MAX_DURABLE_RESULTS = 1000;
const SUPPLIERS = ['parallelize', 'range'];

export const hasFailed = ({ end, hasTimedOut }: Attempt): boolean =>
  hasTimedOut || ['failed', 'lost', 'fetchFailed'].includes(end?.outcome ?? '');

/** Only a timeout is charged among kills. Older logs do not say what was charged, but the reason names the option. */
const isTimeout = ({ outcome, charged, error }: LineOf<'attemptEnd'>): boolean =>
  outcome === 'killed' && (charged ?? error?.message.includes("'taskTimeout'") ?? false);

const persistedIn = (stages: readonly LoggedStage[]): LoggedRdd[] =>
  stages.flatMap(({ rdds }) => rdds.filter(({ level }) => level));

/** All that the page knows: what the log's lines add up to. */
export class Model {
  header: LogHeader | undefined;
  readonly jobs = new Map<number, Job>();
  readonly stages = new Map<number, Stage>();
  readonly attempts = new Map<string, Attempt>();
  readonly running = new Set<Attempt>();
  readonly executors = new Map<string, Executor>();
  readonly storage = new Storage();
  readonly durableResults: DurableResult[] = [];
  readonly actors = new Actors();
  /** The latest time in the log. On a live page, the present. */
  now = 0;
  hasEnded = false;
  hasGap = false;

  apply(line: LogLine): void {
    if (line.time > this.now) this.now = line.time;
    switch (line.type) {
      case LOG_TYPE:
        return void (this.header = line);
      case 'executorAdded':
        return void Object.assign(this.#executorOf(line.executorId), { pid: line.pid, worker: line.worker });
      case 'executorLost':
        return this.#loseExecutor(line);
      case 'jobStart':
        return this.#startJob(line);
      case 'jobEnd':
        return this.#endJob(line);
      case 'stageStart':
        return this.#startStage(line);
      case 'progress':
        return void Object.assign(this.#runOf(line) ?? {}, { progress: line });
      case 'profile': {
        const stage = this.stages.get(line.stageId);
        if (stage) stage.profile = addToProfile(stage.profile, line);
        return;
      }
      case 'stageEnd':
        return void Object.assign(this.#runOf(line) ?? {}, { end: line });
      case 'attemptStart':
        return this.#startAttempt(line);
      case 'attemptEnd':
        return this.#endAttempt(line);
      case 'blockUpdated':
        return this.storage.update(line, this.executors.get(line.executorId)?.lost !== undefined);
      case 'durable':
        if (this.durableResults.push({ found: line }) > MAX_DURABLE_RESULTS) this.durableResults.shift();
        return;
      case 'actor':
        return this.actors.create(line);
      case 'message':
        return this.#send(line);
      case 'transition':
        return this.#move(line);
      case 'note':
        return this.actors.note(line);
      case 'gap':
        return void (this.hasGap = true);
      case 'end':
        return void (this.hasEnded = true);
    }
  }

  durationOf({ start, end }: { start: { time: number }; end?: { time: number } }): number {
    return (end?.time ?? this.now) - start.time;
  }

  get slotCount(): number {
    const alive = [...this.executors.values()].filter(({ pid, lost }) => pid !== undefined && !lost);
    return this.header!.slots * alive.length;
  }

  /** How many partitions of a persisted RDD a job found cached or left cached, whichever is more. */
  cachedCountFor({ cachedCounts }: Job, { rddId, cachedCount = 0 }: LoggedRdd): number {
    return Math.max(cachedCount, cachedCounts?.get(rddId) ?? this.storage.cachedCountOf(rddId));
  }

  /** The engine's messages call an attempt by its id, where the page has a name for it. */
  #withNames(text: string): string {
    return text.replace(/(?<=\battempt )\w+/g, (id) => {
      const attempt = this.attempts.get(id);
      return attempt ? attemptName(attempt) : id;
    });
  }

  #withNamedError<Line extends { readonly error?: LoggedError }>(line: Line): Line {
    const { error } = line;
    if (!error) return line;
    return { ...line, error: { message: this.#withNames(error.message), stack: this.#withNames(error.stack) } };
  }

  #loseExecutor(line: LineOf<'executorLost'>): void {
    const { executorId, time, reason } = line;
    const attempts = [...this.running].filter(({ start }) => start.executorId === executorId);
    this.#executorOf(executorId).lost = { time, reason: this.#withNames(reason), attempts };
    this.actors.loseExecutor(line);
  }

  #endJob(end: LineOf<'jobEnd'>): void {
    const job = this.jobs.get(end.jobId);
    if (!job) return;
    job.end = this.#withNamedError(end);
    job.cachedCounts = new Map(persistedIn(job.stages).map(({ rddId }) => [rddId, this.storage.cachedCountOf(rddId)]));
  }

  #startJob(start: LineOf<'jobStart'>): void {
    this.jobs.set(start.jobId, { start, stages: [...start.stages] });
    for (const rdd of persistedIn(start.stages)) this.storage.rdds.set(rdd.rddId, rdd);
    for (const result of this.durableResults.filter(({ jobId }) => jobId === undefined)) {
      const isUsed = start.stages.some(({ rdds }) => rdds.some(({ rddId }) => rddId === result.found.rddId));
      if (isUsed) result.jobId = start.jobId;
    }
    for (const [jobId, { end, stages }] of this.jobs) {
      if (this.jobs.size <= MAX_JOBS && this.attempts.size <= MAX_ATTEMPTS) break;
      if (!end) continue;
      this.hasGap = true;
      this.jobs.delete(jobId);
      for (const { stageId } of stages) {
        const stage = this.stages.get(stageId);
        if (!stage?.runs.at(-1)?.end) continue;
        this.stages.delete(stageId);
        for (const attempt of stage.attempts) if (attempt.end) this.attempts.delete(attempt.start.attemptId);
      }
    }
  }

  #startStage(start: LineOf<'stageStart'>): void {
    const { jobId, stageId, name, taskCount } = start;
    const stage = this.stages.get(stageId) ?? { stageId, name, runs: [], attempts: [] };
    this.stages.set(stageId, stage);
    const stages = this.jobs.get(jobId)?.stages;
    const planned = stages?.find((each) => each.stageId === stageId);
    const isSupplied = planned?.rdds.some(({ method, skipped }) => !skipped && SUPPLIERS.includes(method)) ?? false;
    const isUncounted = isSupplied && !this.header?.countsSuppliedRecords;
    stage.runs.push({ start, isUncounted, begun: new Set(), done: new Map(), running: 0, failed: 0 });
    if (stages && !planned) {
      stages.push({ stageId, name, taskCount, parentStageIds: [], rdds: [], omittedRdds: 0 });
    }
  }

  #startAttempt(start: LineOf<'attemptStart'>): void {
    const run = this.#runOf(start);
    // Number 0 may have gone to an attempt that was sent ahead and never began.
    const isFirst = !this.hasGap && run?.begun.has(start.partitionId) === false;
    run?.begun.add(start.partitionId);
    const isRepeat = start.attemptNumber > (isFirst ? 1 : 0);
    const attempt = { start, end: undefined, run, isRepeat, hasTimedOut: false, waits: [] };
    this.attempts.set(start.attemptId, attempt);
    this.running.add(attempt);
    this.stages.get(start.stageId)?.attempts.push(attempt);
    this.#executorOf(start.executorId).running++;
    if (run) run.running++;
  }

  #endAttempt(end: LineOf<'attemptEnd'>): void {
    const attempt = this.attempts.get(end.attemptId);
    if (!attempt || !this.running.delete(attempt)) return;
    attempt.end = this.#withNamedError(end);
    attempt.hasTimedOut = isTimeout(end);
    const { run, start } = attempt;
    const executor = this.#executorOf(start.executorId);
    for (const counts of run ? [run, executor] : [executor]) {
      counts.running--;
      if (hasFailed(attempt)) counts.failed++;
    }
    if (end.outcome === 'succeeded') {
      if (run && !run.done.has(start.partitionId)) run.done.set(start.partitionId, attempt);
      for (const blockId of attempt.loads ?? []) this.storage.noteComputed(blockId);
    }
    executor.ended++;
    executor.peakMemoryBytes = Math.max(executor.peakMemoryBytes, end.metrics.peakMemoryBytes ?? 0);
    for (const name in end.metrics) executor.totals[name] = (executor.totals[name] ?? 0) + end.metrics[name]!;
    for (const blockId of end.displaced ?? [])
      if (this.storage.displace(blockId, start.executorId)) executor.evictions++;
  }

  /** Hits and misses are told by what locks and gates send to attempts. */
  #send(line: LineOf<'message'>): void {
    const { executorId, subject } = this.actors.send(line).actor;
    const { type, access } = line.event as { type: string; access?: string };
    const blockId = this.actors.all.get(line.sourceId!)?.subject;
    if (executorId === undefined || blockId === undefined) return;
    if (type === 'load') {
      this.#executorOf(executorId).misses++;
      this.storage.miss(blockId);
      const attempt = this.attempts.get(subject);
      if (attempt) (attempt.loads ??= []).push(blockId);
    } else if (type === 'lockGranted' && access === 'read') {
      this.#executorOf(executorId).hits++;
      this.storage.hit(blockId, executorId);
    }
  }

  #move(line: LineOf<'transition'>): void {
    const { machineId, subject } = this.actors.move(line);
    const waits = machineId === 'taskAttempt' ? this.attempts.get(subject)?.waits : undefined;
    const last = waits?.at(-1);
    const wasWaiting = last !== undefined && last.to === undefined;
    if (line.state.endsWith('.waiting') === wasWaiting) return;
    if (wasWaiting) last.to = line.time;
    else waits?.push({ from: line.time });
  }

  #runOf({ stageId, stageAttemptId }: { stageId: number; stageAttemptId: number }): StageRun | undefined {
    return this.stages.get(stageId)?.runs.findLast(({ start }) => start.stageAttemptId === stageAttemptId);
  }

  #executorOf(executorId: string): Executor {
    let executor = this.executors.get(executorId);
    if (!executor) {
      const counts = { running: 0, ended: 0, failed: 0, peakMemoryBytes: 0, hits: 0, misses: 0, evictions: 0 };
      this.executors.set(executorId, (executor = { executorId, totals: {}, ...counts }));
    }
    return executor;
  }
}
