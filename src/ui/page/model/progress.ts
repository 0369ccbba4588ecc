import type { LoggedStage } from '../../log.ts';
import type { Attempt, Job, Model, StageRun } from './model.ts';

export interface Progress {
  /** These two count tasks. */
  readonly total: number;
  readonly done: number;
  /** These two count attempts. */
  readonly running: number;
  readonly failed: number;
  /** How many tasks the input that has been read is worth, running attempts included. Absent if that is not known. */
  readonly reached?: number;
}

export interface StageProgress extends Progress {
  readonly status: string;
  readonly runs: readonly StageRun[];
}

export function sum<T>(items: Iterable<T>, valueOf: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += valueOf(item);
  return total;
}

/** A failed stage attempt is followed by another for as long as its job goes on, so the stage shares the job's fate. */
function statusOfRun({ end }: StageRun, job: Job | undefined): string {
  if (end?.outcome !== 'failed' || !job) return end?.outcome ?? 'running';
  return job.end?.outcome ?? 'recovering';
}

/** A later stage attempt runs only what is missing, so what it leaves out counts as done. */
export function progressOfRuns(runs: readonly StageRun[], job: Job | undefined): StageProgress {
  const last = runs.at(-1)!;
  const { start, end, done, progress } = last;
  const status = statusOfRun(last, job);
  const fraction = end ? undefined : progress?.fraction;
  const total = Math.max(...runs.map((run) => run.start.taskCount));
  return {
    status,
    runs,
    total,
    done: status === 'succeeded' ? total : total - start.taskCount + done.size,
    reached: fraction && total - start.taskCount * (1 - fraction),
    running: sum(runs, ({ running }) => running),
    failed: sum(runs, ({ failed }) => failed),
  };
}

/** A stage as one job sees it: the stage attempts that were started for it, or that it shared with another job. */
export function progressOfStage(model: Model, job: Job, { stageId, taskCount }: LoggedStage): StageProgress {
  const isShared = ({ start, end }: StageRun): boolean =>
    taskCount > 0 && start.time <= (job.end?.time ?? Infinity) && (end?.time ?? Infinity) >= job.start.time;
  const runs = model.stages.get(stageId)?.runs.filter((run) => run.start.jobId === job.start.jobId || isShared(run));
  if (runs?.length) return progressOfRuns(runs, job);
  const isSkipped = taskCount === 0 || job.end?.outcome === 'succeeded';
  const status = isSkipped ? 'skipped' : job.end ? 'not run' : 'pending';
  return { status, runs: [], total: isSkipped ? 0 : taskCount, done: 0, running: 0, failed: 0 };
}

export function progressOfJob(model: Model, job: Job): Progress & { stages: StageProgress[] } {
  const stages = job.stages.map((stage) => progressOfStage(model, job, stage));
  const all = (name: Exclude<keyof Progress, 'reached'>): number => sum(stages, (stage) => stage[name]);
  const isMeasured = stages.some(({ reached }) => reached !== undefined);
  const reached = isMeasured ? sum(stages, (stage) => stage.reached ?? stage.done) : undefined;
  return { stages, reached, total: all('total'), done: all('done'), running: all('running'), failed: all('failed') };
}

export function attemptsOfRuns(model: Model, runs: readonly StageRun[]): Attempt[] {
  const stageIds = new Set(runs.map(({ start }) => start.stageId));
  const wanted = new Set<StageRun | undefined>(runs);
  return [...stageIds].flatMap((stageId) => model.stages.get(stageId)!.attempts.filter(({ run }) => wanted.has(run)));
}

/** Of one stage's runs, the latest successful attempt of each partition. Totals over these count no record twice. */
export const winnersOf = (runs: readonly StageRun[]): Attempt[] => [
  ...new Map(runs.flatMap(({ done }) => [...done])).values(),
];

/** For a running attempt, those at its latest report. */
export function recordsReadBy({ start, end, run }: Attempt): number {
  if (run?.isUncounted) return 0;
  if (!end) return run?.progress?.running?.[start.attemptId] ?? 0;
  const { inputRecords = 0, suppliedRecords = 0, shuffleReadRecords = 0 } = end.metrics;
  return inputRecords + suppliedRecords + shuffleReadRecords;
}

/** The records that one stage's runs have read, running attempts included and each partition once. */
export function recordsReadIn(runs: readonly StageRun[]): number {
  const last = runs.at(-1);
  if (!last || last.end) return sum(winnersOf(runs), recordsReadBy);
  const kept = winnersOf(runs.slice(0, -1)).filter(({ start }) => !last.begun.has(start.partitionId));
  return sum(kept, recordsReadBy) + Math.max(sum(last.done.values(), recordsReadBy), last.progress?.recordsRead ?? 0);
}

export function statusOf({ end, waits, hasTimedOut }: Attempt): string {
  if (end) return hasTimedOut ? 'timed out' : end.outcome;
  return waits.length > 0 && waits.at(-1)!.to === undefined ? 'waiting' : 'running';
}
