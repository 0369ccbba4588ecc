/** The numbers that the driver and its executors run by. Plain data. */
export interface Settings extends Tuning {
  readonly appId: string;
  readonly appName: string;
  /** On a cluster this is an upper limit, as workers may offer fewer. */
  readonly executors: number;
  readonly slots: number;
  readonly memoryBytes: number;
  readonly maxFailures: number;
  readonly taskTimeoutMs: number | undefined;
  readonly speculation: boolean;
  readonly resources: Readonly<Record<string, readonly string[]>>;
  /** This application's own folder. It is made on first use, and each executor has a folder inside. */
  readonly scratchDir: string;
  /** Set by a cluster's worker for its executors, whose packages and files may then differ from the driver's. */
  readonly isOnWorker?: boolean;
  /** Set for an executor in the driver's own thread, whose heap does not follow from `memoryBytes`. */
  readonly driverHeapBytes?: number;
  readonly checkpointDir: string | undefined;
  readonly callerTag: string | undefined;
  /** Whether actors report their events and whole snapshots, rather than only their transitions. */
  readonly observeInDetail: boolean;
  /** Whether executors sample what their attempts run. */
  readonly profile: boolean;
}

export type Tuning = typeof defaultTuning;

/** How long to wait for another executor's block. It leaves the attempt time to compute the block if none comes. */
export function peerTimeoutOf({ peerTimeoutMs, taskTimeoutMs = Infinity }: Settings): number {
  return Math.min(peerTimeoutMs, taskTimeoutMs / 4);
}

const KiB = 1024;
const MiB = 1024 * KiB;

export const defaultTuning = {
  /** The parts of `memory` that caches and shuffles may reserve. The rest is for user code and garbage. */
  heapFraction: 0.6,
  offHeapFraction: 0.2,
  unrollStartBytes: MiB,
  /** A shuffle buffer this small is not accounted for and never spills, so a starved attempt still makes progress. */
  minSpillBytes: 256 * KiB,
  /** The size that batches aim for, as objects. */
  batchBytes: 512 * KiB,
  maxBatchRecords: 4096,
  /** A join's large side with less input than this is shuffled, since weighing the other side takes a job. */
  minHashJoinBytes: 256 * KiB,
  /** The most sorted runs merged at once. */
  maxMergeWidth: 128,
  /** Durable work is stored after this long, or when there is this much of it. */
  segmentMs: 2000,
  segmentBytes: 4 * MiB,
  /** Small units of durable work share files of up to this size. */
  packBytes: MiB,
  blockChunkBytes: 4 * MiB,
  /** How long a pipeline runs before it lets kills and block requests through. */
  yieldIntervalMs: 10,
  /** How often executors report on their running attempts, and the driver on its running stages. */
  progressIntervalMs: 250,

  maxResultBytes: 1024 * MiB,
  /** Once this much has been written to executors' folders, the next job first looks for files that nothing can reach. */
  cleanUpAfterBytes: 512 * MiB,
  mapIdIsPartitionId: false as boolean,
  /** With more RDDs than this behind those that are fully cached, a stage leaves them out until a task needs them. */
  maxHiddenRdds: 16,
  /** Free slots are shared among this many more stage attempts than there are slots. The rest wait their turn. */
  spareCandidates: 64,
  /** Once this many of a stage's tasks have proved short, each slot is sent `aheadMs` of them ahead, up to `maxAhead`. */
  aheadAfterTasks: 8,
  shortTaskMs: 20,
  aheadMs: 20,
  maxAhead: 64,
  /** How long an attempt that was sent ahead may wait for a slot. */
  holdMs: 200,
  localityWaitMs: 3000,
  killGraceMs: 2000,
  /** The grace period after a kill with `interrupt`, for an attempt whose body does not end. */
  interruptGraceMs: 200,
  barrierTimeoutMs: 3_600_000,
  peerTimeoutMs: 30_000,
  workerWaitMs: 60_000,
  workerTimeoutMs: 8000,
  /** How long a task that has failed once waits for a slot on another worker. */
  retryWaitMs: 3000,
  /** How long a failing worker is avoided, at first and at most. */
  asideMs: 15_000,
  maxAsideMs: 600_000,
  /** How long an executor may be frozen before it is replaced, and be silent before a job says that it waits for it. */
  maxFrozenMs: 10_000,
  silenceWarningMs: 30_000,
  startTimeoutMs: 60_000,
  stopTimeoutMs: 10_000,
  speculationIntervalMs: 100,
  speculationQuantile: 0.9,
  speculationMultiplier: 3,
  speculationMinMs: 100,

  /** How often one task may be retried after endings that are not its fault, such as kills. */
  maxRetries: 32,
  /** Failed attempts of one stage in a row. */
  maxStageFailures: 4,
  /** Submissions of one stage for one job, whatever the reason. */
  maxStageSubmissions: 32,
  /** Failed attempts in a row on one worker, after which it is avoided. */
  maxWorkerFailures: 3,
  /** Executors in a row that die before they are ready. */
  maxStartFailures: 3,
};

/** On a cluster, the tasks sent ahead must outlast a longer round trip, and the wait of reports on their worker. */
export const clusterTuning: Partial<Tuning> = { aheadMs: 80, holdMs: 400 };
