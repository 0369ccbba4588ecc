import type { LoggedStage } from '../../log.ts';
import type { Attempt, Job, Model, StageRun } from './model.ts';

export interface Progress {
  readonly total: number;
  readonly done: number;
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

/** A later stage attempt runs only what is missing, so what it leaves out counts as done. */
export function progressOfRuns(runs: readonly StageRun[]): StageProgress {
  const { start, end, done, progress } = runs.at(-1)!;
  const fraction = end ? undefined : progress?.fraction;
  const total = Math.max(...runs.map((run) => run.start.taskCount));
  return {
    status: end?.outcome ?? 'running',
    runs,
    total,
    done: end?.outcome === 'succeeded' ? total : total - start.taskCount + done.size,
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
  if (runs?.length) return progressOfRuns(runs);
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

export function statusOf({ end, waits }: Attempt): string {
  return end?.outcome ?? (waits.length > 0 && waits.at(-1)!.to === undefined ? 'waiting' : 'running');
}
