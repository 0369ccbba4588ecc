import type { BlockStatus } from './storage-level.ts';

/** What one attempt did. Everything starts at zero. */
export interface TaskMetrics {
  /** Rebuilding the stage's functions and what they captured. */
  deserializeTimeMs: number;
  deserializeCpuTimeMs: number;
  /** The body and callbacks, without the time above. */
  runTimeMs: number;
  /** Of the executor's process, so it includes other attempts when `slots` is above 1. 0 off the `process` backend. */
  cpuTimeMs: number;
  /** The part of the run time spent waiting for a lock, a gate, memory, a fetch, a barrier or the driver. */
  waitTimeMs: number;
  resultBytes: number;
  /** From files and from the cache. */
  inputBytes: number;
  inputRecords: number;
  /** The records that came from the driver or from `range`, which `inputRecords` leaves out. */
  suppliedRecords: number;
  /** The part of `inputBytes` that came from the cache, by read method. */
  inputMemoryBytes: number;
  inputDiskBytes: number;
  inputNetworkBytes: number;
  /** Records that a file source skipped because of `onBadRecord`. */
  badRecords: number;
  /** The calls that `mapAsync` made again, and the records that its `onError` left out or replaced. */
  retriedCalls: number;
  skippedRecords: number;
  substitutedRecords: number;
  outputBytes: number;
  outputRecords: number;
  shuffleReadBytes: number;
  shuffleReadRecords: number;
  shuffleWriteBytes: number;
  shuffleWriteRecords: number;
  /** What was spilled: its size in memory, and its size on disk. */
  spilledMemoryBytes: number;
  spilledDiskBytes: number;
  /** The most that shuffle, sort and aggregation buffers held at once. */
  peakMemoryBytes: number;
  /** Every block that the attempt stored or evicted, in order. */
  updatedBlocks: BlockStatus[];
}

export function emptyMetrics(): TaskMetrics {
  return {
    deserializeTimeMs: 0,
    deserializeCpuTimeMs: 0,
    runTimeMs: 0,
    cpuTimeMs: 0,
    waitTimeMs: 0,
    resultBytes: 0,
    inputBytes: 0,
    inputRecords: 0,
    suppliedRecords: 0,
    inputMemoryBytes: 0,
    inputDiskBytes: 0,
    inputNetworkBytes: 0,
    badRecords: 0,
    retriedCalls: 0,
    skippedRecords: 0,
    substitutedRecords: 0,
    outputBytes: 0,
    outputRecords: 0,
    shuffleReadBytes: 0,
    shuffleReadRecords: 0,
    shuffleWriteBytes: 0,
    shuffleWriteRecords: 0,
    spilledMemoryBytes: 0,
    spilledDiskBytes: 0,
    peakMemoryBytes: 0,
    updatedBlocks: [],
  };
}

/** The records that did not go through as they should have, though they failed no task. */
export type BadRecordCounts = Pick<TaskMetrics, 'badRecords' | 'skippedRecords' | 'substitutedRecords'>;

export const hasBadRecords = (metrics: Partial<BadRecordCounts>): boolean =>
  Boolean(metrics.badRecords || metrics.skippedRecords || metrics.substitutedRecords);

export function sumOfBadRecords(all: Iterable<Partial<BadRecordCounts>>): BadRecordCounts {
  const sum = { badRecords: 0, skippedRecords: 0, substitutedRecords: 0 };
  for (const { badRecords = 0, skippedRecords = 0, substitutedRecords = 0 } of all) {
    sum.badRecords += badRecords;
    sum.skippedRecords += skippedRecords;
    sum.substitutedRecords += substitutedRecords;
  }
  return sum;
}

export const recordsReadIn = ({ inputRecords, suppliedRecords, shuffleReadRecords }: TaskMetrics): number =>
  inputRecords + suppliedRecords + shuffleReadRecords;

/** The time that an attempt spent on its executor. */
export const workTimeOf = ({ deserializeTimeMs = 0, runTimeMs = 0 }: Partial<TaskMetrics> = {}): number =>
  deserializeTimeMs + runTimeMs;

export function nonZeroMetrics(metrics: TaskMetrics): Partial<TaskMetrics> {
  const reported: Record<string, unknown> = {};
  for (const name in metrics) {
    const value = metrics[name as keyof TaskMetrics];
    if (typeof value === 'number' ? value !== 0 : value.length > 0) reported[name] = value;
  }
  return reported;
}
