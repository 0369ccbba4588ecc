import { LOG_TYPE } from '../../log.ts';
import type { LineOf, LoggedRdd, LoggedStage, LoggedWorker, LogHeader, LogLine } from '../../log.ts';
import { Actors } from './actors.ts';
import { addToProfile, type StageProfile } from './profile.ts';

export interface Job {
  readonly start: LineOf<'jobStart'>;
  end?: LineOf<'jobEnd'>;
  /** Those of its graph, and any others that were run for it. */
  readonly stages: LoggedStage[];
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
  /** By the tasks that are done. */
  recordsRead: number;
  /** The partitions that have had an attempt, and those that have had a successful one. */
  readonly begun: Set<number>;
  readonly done: Set<number>;
  running: number;
  failed: number;
}

export interface Attempt {
  readonly start: LineOf<'attemptStart'>;
  end?: LineOf<'attemptEnd'>;
  readonly run: StageRun | undefined;
  /** A retry or a speculative copy. */
  readonly isRepeat: boolean;
  readonly waits: { readonly from: number; to?: number }[];
}

export interface Executor {
  readonly executorId: string;
  pid?: number;
  worker?: LoggedWorker;
  lost?: string;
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

export interface TrackedBlock {
  readonly blockId: string;
  readonly executorId: string;
  status?: LineOf<'blockUpdated'>;
  hits: number;
  evictions: number;
  /** It has left memory, and no attempt has yet reported evicting it. It may have been unpersisted instead. */
  hasLeftMemory: boolean;
}

const MAX_JOBS = 10_000;
const MAX_ATTEMPTS = 250_000;
/** Beyond this, blocks that have gone are no longer listed. */
const MAX_BLOCKS = 50_000;

export const hasFailed = ({ end }: Attempt): boolean => ['failed', 'lost', 'fetchFailed'].includes(end?.outcome ?? '');

export function recordsReadBy({ end }: Attempt): number {
  const { inputRecords = 0, suppliedRecords = 0, shuffleReadRecords = 0 } = end?.metrics ?? {};
  return inputRecords + suppliedRecords + shuffleReadRecords;
}

/** All that the page knows: what the log's lines add up to. */
export class Model {
  header: LogHeader | undefined;
  readonly jobs = new Map<number, Job>();
  readonly stages = new Map<number, Stage>();
  readonly attempts = new Map<string, Attempt>();
  readonly running = new Set<Attempt>();
  readonly executors = new Map<string, Executor>();
  readonly blocks = new Map<string, TrackedBlock>();
  readonly cachedRdds = new Map<number, LoggedRdd>();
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
        this.#executorOf(line.executorId).lost = line.reason;
        return this.actors.loseExecutor(line);
      case 'jobStart':
        return this.#startJob(line);
      case 'jobEnd':
        return void Object.assign(this.jobs.get(line.jobId) ?? {}, { end: line });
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
        return this.#updateBlock(line);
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

  #startJob(start: LineOf<'jobStart'>): void {
    this.jobs.set(start.jobId, { start, stages: [...start.stages] });
    for (const { rdds } of start.stages) for (const rdd of rdds) if (rdd.level) this.cachedRdds.set(rdd.rddId, rdd);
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
    stage.runs.push({ start, begun: new Set(), done: new Set(), recordsRead: 0, running: 0, failed: 0 });
    const stages = this.jobs.get(jobId)?.stages;
    if (stages?.every((planned) => planned.stageId !== stageId)) {
      stages.push({ stageId, name, taskCount, parentStageIds: [], rdds: [], omittedRdds: 0 });
    }
  }

  #startAttempt(start: LineOf<'attemptStart'>): void {
    const run = this.#runOf(start);
    // Number 0 may have gone to an attempt that was sent ahead and never began.
    const isFirst = !this.hasGap && run?.begun.has(start.partitionId) === false;
    run?.begun.add(start.partitionId);
    const attempt = { start, end: undefined, run, isRepeat: start.attemptNumber > (isFirst ? 1 : 0), waits: [] };
    this.attempts.set(start.attemptId, attempt);
    this.running.add(attempt);
    this.stages.get(start.stageId)?.attempts.push(attempt);
    this.#executorOf(start.executorId).running++;
    if (run) run.running++;
  }

  #endAttempt(end: LineOf<'attemptEnd'>): void {
    const attempt = this.attempts.get(end.attemptId);
    if (!attempt || !this.running.delete(attempt)) return;
    attempt.end = end;
    const { run, start } = attempt;
    const executor = this.#executorOf(start.executorId);
    for (const counts of run ? [run, executor] : [executor]) {
      counts.running--;
      if (hasFailed(attempt)) counts.failed++;
    }
    if (end.outcome === 'succeeded' && run && !run.done.has(start.partitionId)) {
      run.done.add(start.partitionId);
      run.recordsRead += recordsReadBy(attempt);
    }
    executor.ended++;
    executor.peakMemoryBytes = Math.max(executor.peakMemoryBytes, end.metrics.peakMemoryBytes ?? 0);
    for (const name in end.metrics) executor.totals[name] = (executor.totals[name] ?? 0) + end.metrics[name]!;
    for (const blockId of end.displaced ?? []) {
      const block = this.blocks.get(`${blockId}@${start.executorId}`);
      if (!block?.hasLeftMemory) continue;
      block.hasLeftMemory = false;
      block.evictions++;
      executor.evictions++;
    }
  }

  #updateBlock(status: LineOf<'blockUpdated'>): void {
    const block = this.#blockOf(status.blockId, status.executorId);
    const isInMemory = (at: TrackedBlock['status']): boolean =>
      at !== undefined && at.memoryBytes + at.offHeapBytes > 0;
    if (isInMemory(block.status) && !isInMemory(status)) block.hasLeftMemory = true;
    block.status = status;
    if (!status.stored && this.blocks.size > MAX_BLOCKS) this.blocks.delete(`${status.blockId}@${status.executorId}`);
  }

  #send(line: LineOf<'message'>): void {
    const { actor } = this.actors.send(line);
    const { type, access } = line.event as { type: string; access?: string };
    if (actor.executorId === undefined) return;
    if (type === 'load') this.#executorOf(actor.executorId).misses++;
    const lock = type === 'lockGranted' && access === 'read' ? this.actors.all.get(line.sourceId!) : undefined;
    if (!lock) return;
    this.#executorOf(actor.executorId).hits++;
    this.#blockOf(lock.subject, actor.executorId).hits++;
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

  #blockOf(blockId: string, executorId: string): TrackedBlock {
    const key = `${blockId}@${executorId}`;
    const block = this.blocks.get(key) ?? { blockId, executorId, hits: 0, evictions: 0, hasLeftMemory: false };
    this.blocks.set(key, block);
    return block;
  }
}
