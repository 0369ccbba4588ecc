import { checkValue, isBoolean, isCount, isIntegerBetween, isObject, listOf, oneOf } from '../check/index.ts';
import type { Check } from '../check/index.ts';
import type { Tuning } from '../protocol/settings.ts';

/** Everything that decides one simulated run, as plain JSON. */
export interface Schedule {
  readonly executors: number;
  readonly slots: number;
  readonly speculation: boolean;
  /** The executors are spread over this many workers. Without it, they are on one machine. */
  readonly workers?: number;
  /** The workers, two by default, are a cluster's: each has a disk of its own, and a session through a server. */
  readonly cluster?: boolean;
  /** On a cluster, every message and blob is pulled by its reader, as large ones are. */
  readonly bulk?: boolean;
  /** Bytes per executor. Without it, memory is plentiful. */
  readonly memory?: number;
  /** The most records in one batch. Other work can come between any two batches. */
  readonly batch?: number;
  /** Tasks are sent ahead as soon as one of their stage has been timed, and may be held for this many steps. */
  readonly hold?: number;
  /** Seeds the engine's random numbers. */
  readonly seed: number;
  /** Picks each next event among those pending, where 0 is the oldest. The list repeats, and `[]` is like `[0]`. */
  readonly order: readonly number[];
  readonly faults: readonly Fault[];
}

export const SLOWED = ['attempt', 'toDriver', 'toExecutor'] as const;
export const FILE_KINDS = ['any', 'cache', 'shuffle', 'checkpoint'] as const;
export const DEFECTS = ['fullDisk', 'noPackage', 'throws', 'badReads'] as const;
export const DAMAGES = ['delete', 'truncate', 'corrupt'] as const;

export const MISDELIVERIES = ['repeat', 'late', 'lose', 'loseReply'] as const;
export const S3_REQUESTS = ['read', 'list', 'put', 'remove', 'begin', 'piece', 'complete', 'abort'] as const;
export const S3_FAILURES = ['slow', 'repeat', 'fail', 'loseReply', 'late'] as const;

export type S3RequestKind = (typeof S3_REQUESTS)[number];

/** `any` is any of the executors' own files. A checkpoint is not one of those. */
export type FileKind = (typeof FILE_KINDS)[number];

/**
 * Something that goes wrong `after` so many steps from the launch of an attempt. Attempts count from 0, in the order of
 * their launch, and a step is one virtual millisecond.
 */
export type Fault = { readonly attempt: number; readonly after: number } & (
  | /** Here `after` counts calls of the program's functions. If there are fewer, it throws once its body is done. */
    { readonly kind: 'throw' }
    /** With `after: 0`, the kill overtakes the launch. */
  | { readonly kind: 'kill'; readonly interrupt: boolean }
  /** The attempt's executor dies. `cut` also loses the messages that it had sent. */
  | { readonly kind: 'crash'; readonly cut: boolean }
  /** The driver dies with all its executors, and the program is run again on what they had stored. */
  | { readonly kind: 'killDriver' }
  /** The attempt's executor stops for good without dying, as by SIGSTOP. */
  | { readonly kind: 'freeze' }
  /** The attempt, or the messages from or to its executor, stand still for a while. */
  | { readonly kind: 'slow'; readonly what: (typeof SLOWED)[number]; readonly ms: number }
  /**
   * The attempt stands still while the next read of a shuffle fails, and goes on `ms` after its stage starts again. If
   * its stage reads no shuffle, this befalls the next attempt whose stage does.
   */
  | { readonly kind: 'zombie'; readonly ms: number }
  /** From now on the attempt's worker has a defect. It befalls only one worker, and only if there is another. */
  | { readonly kind: 'badWorker'; readonly how: (typeof DEFECTS)[number] }
  /** The next request for another executor's block fails. */
  | { readonly kind: 'failFetch' }
  /** The next read or write of such a file fails. */
  | { readonly kind: 'failRead' | 'failWrite'; readonly file: FileKind }
  /** `index` picks one among the files of that kind. If there are none, it is the next to be written. */
  | { readonly kind: 'damage'; readonly file: FileKind; readonly index: number; readonly how: (typeof DAMAGES)[number] }
  /** One more worker starts. */
  | { readonly kind: 'workerJoins' }
  /** The attempt's worker gets SIGTERM or SIGKILL, and another starts `ms` later. */
  | { readonly kind: 'workerDrains' | 'workerDies'; readonly ms: number }
  /** The driver, or the attempt's worker, cannot reach the server for a while. */
  | { readonly kind: 'cutOff'; readonly who: 'worker' | 'driver'; readonly ms: number }
  | { readonly kind: 'serverRestart'; readonly ms: number; readonly losesStore: boolean }
  /** After `skip` others, an envelope is misdelivered. With `stall`, its receiver's consumer gets nothing more. */
  | (Counted<'badEnvelope'> & { readonly how: (typeof MISDELIVERIES)[number] | 'stall' })
  /** After `skip` others, a request to join, for a peer's data or for a chunk is misdelivered. */
  | (Counted<'badRequest'> & { readonly how: (typeof MISDELIVERIES)[number] })
  /** After `skip` others of its kind, a request to S3 goes wrong. */
  | (Counted<'badS3Request'> & { readonly request: S3RequestKind; readonly how: (typeof S3_FAILURES)[number] })
);

/** `ms` is the delay of what is slow, late or repeated. */
type Counted<Kind> = { readonly kind: Kind; readonly skip: number; readonly ms: number };

export type FaultOf<Kind> = Fault & { readonly kind: Kind };

const CLUSTER_FAULTS = ['workerJoins', 'workerDrains', 'workerDies', 'cutOff', 'serverRestart'] as const;

/** What befalls a cluster's worker, driver or server as a whole. */
export type ClusterFault = FaultOf<(typeof CLUSTER_FAULTS)[number]>;

export const isClusterFault = (fault: Fault): fault is ClusterFault =>
  CLUSTER_FAULTS.some((kind) => kind === fault.kind);

const optional = ({ expected, test }: Check): Check => ({
  expected,
  test: (value) => value === undefined || test(value),
});

export const isExecutorCount = isIntegerBetween(1, 64);
export const isSlotCount = isIntegerBetween(1, 64);

const SCHEDULE_CHECKS: Record<keyof Schedule, Check> = {
  executors: isExecutorCount,
  slots: isSlotCount,
  speculation: isBoolean,
  workers: optional(isExecutorCount),
  cluster: optional(isBoolean),
  bulk: optional(isBoolean),
  memory: optional(isIntegerBetween(1024, Number.MAX_SAFE_INTEGER)),
  batch: optional(isIntegerBetween(1, 1 << 20)),
  hold: optional(isIntegerBetween(1, 1 << 20)),
  seed: isCount,
  order: listOf(isCount),
  faults: listOf(isObject),
};

const isFileKind = oneOf(...FILE_KINDS);

const FAULT_CHECKS: Record<Fault['kind'], Record<string, Check>> = {
  throw: {},
  kill: { interrupt: isBoolean },
  crash: { cut: isBoolean },
  killDriver: {},
  freeze: {},
  slow: { what: oneOf(...SLOWED), ms: isCount },
  zombie: { ms: isCount },
  badWorker: { how: oneOf(...DEFECTS) },
  failFetch: {},
  failRead: { file: isFileKind },
  failWrite: { file: isFileKind },
  damage: { file: isFileKind, index: isCount, how: oneOf(...DAMAGES) },
  workerJoins: {},
  workerDrains: { ms: isCount },
  workerDies: { ms: isCount },
  cutOff: { who: oneOf('worker', 'driver'), ms: isCount },
  serverRestart: { ms: isCount, losesStore: isBoolean },
  badEnvelope: { skip: isCount, ms: isCount, how: oneOf(...MISDELIVERIES, 'stall') },
  badRequest: { skip: isCount, ms: isCount, how: oneOf(...MISDELIVERIES) },
  badS3Request: { skip: isCount, ms: isCount, request: oneOf(...S3_REQUESTS), how: oneOf(...S3_FAILURES) },
};

function checkFields(what: string, value: object, checks: Readonly<Record<string, Check>>): void {
  const names = Object.keys(checks);
  for (const name of Object.keys(value)) checkValue(`Each field of ${what}`, name, oneOf(...names));
  for (const name of names) checkValue(`The field '${name}' of ${what}`, Reflect.get(value, name), checks[name]!);
}

export function checkSchedule(schedule: Schedule): void {
  checkValue('The schedule passed to simulate()', schedule, isObject);
  checkFields('the schedule', schedule, SCHEDULE_CHECKS);
  const kind = oneOf(...Object.keys(FAULT_CHECKS));
  for (const [index, fault] of schedule.faults.entries()) {
    const checks = { kind, attempt: isCount, after: isCount };
    checkValue(`The kind of fault ${index}`, fault.kind, kind);
    checkFields(`fault ${index}`, fault, { ...checks, ...FAULT_CHECKS[fault.kind] });
    const needsCluster = isClusterFault(fault) || fault.kind === 'badEnvelope' || fault.kind === 'badRequest';
    if (needsCluster && !schedule.cluster)
      throw new TypeError(`Fault ${index} is a '${fault.kind}', which needs a schedule with 'cluster: true'.`);
  }
}

/** Scales the engine's sizes down with its memory, so that a few records spill and evict as millions would. */
export function tuningOf({ memory, batch, hold }: Schedule): Partial<Tuning> {
  const piece = memory && Math.ceil(memory / 32);
  return {
    yieldIntervalMs: 0,
    // Each tick is a step, and counts towards the timers after which a run that does nothing else is a deadlock.
    progressIntervalMs: 5000,
    minHashJoinBytes: 0,
    segmentMs: 12,
    segmentBytes: 64,
    ...(batch && { maxBatchRecords: batch, maxHiddenRdds: 0 }),
    ...(hold && { aheadAfterTasks: 1, shortTaskMs: 1000, aheadMs: 1000, holdMs: hold }),
    ...(piece && {
      unrollStartBytes: piece,
      minSpillBytes: piece,
      blockChunkBytes: piece,
      batchBytes: 4 * piece,
      maxMergeWidth: 4,
    }),
  };
}
