// What the driver and its executors say to each other, as plain data. Start with `ToExecutor` and `ToDriver` at the end.
// `plan.ts` describes a stage, and `backend.ts` is the port through which the messages travel.

import type { Outcome } from '../../machines/index.ts';
import type { Observation, Steps } from '../actors/observation.ts';
import type { PackageQuery } from '../closure/executor-side.ts';
import type { Profile, Upload } from '../ports/index.ts';
import type { PackedError } from './errors.ts';
import type { TaskMetrics } from './metrics.ts';
import type { Permit, PermitRequest, PermitReturn } from './rate-limit.ts';
import type { RpcMessage } from './rpc.ts';
import type { BlockStatus, CacheSpec } from './storage-level.ts';

/** One attempt, as the driver launches it. The functions are in the binary that it names. */
export interface TaskDescription {
  readonly attemptId: string;
  readonly attemptNumber: number;
  readonly taskId: string;
  readonly jobId: number;
  readonly stageId: number;
  readonly stageAttemptId: number;
  readonly partitionId: number;
  readonly binaryId: string;
  readonly epoch: number;
  /** What particular partitions need, such as a file range, by `partitionKey`. */
  readonly splits: ReadonlyMap<string, unknown>;
  readonly properties: Readonly<Record<string, string>>;
  readonly resources: Readonly<Record<string, readonly string[]>>;
  readonly barrier: boolean;
  /** How many slots it holds, on its executor and on others of the same machine. */
  readonly slots: number;
  /** It runs in the driver, and so stores nothing. */
  readonly local: boolean;
}

/** Where one map task's output is. */
export interface MapStatus {
  readonly executorId: string;
  readonly mapId: string;
  readonly path: string;
  /** The file's size. */
  readonly bytes: number;
  /** The `BucketPlace` of each bucket that has records, as `shuffle/bucket-list.ts` packs them. */
  readonly buckets: Uint8Array;
}

export type OutputSource = Pick<MapStatus, 'executorId' | 'mapId'>;

export interface FetchFailure {
  readonly shuffleId: number;
  /** The output that could not be read. Absent when the driver knew of none. */
  readonly source?: OutputSource;
  /** Output of other executors that is gone too, so that one stage attempt is enough to learn of all. */
  readonly alsoGone?: readonly OutputSource[];
}

/** What one scope of an attempt added to its accumulators. A scope is a `partitionKey`, or `BODY_SCOPE`. */
export interface ScopeUpdates {
  readonly scope: string;
  /** Whether the partition was computed to its end. */
  readonly complete: boolean;
  /** It was made by the attempt that cached a block, and is repeated by one that read the block. */
  readonly replayed?: boolean;
  readonly values: readonly (readonly [accumulatorId: string, value: Uint8Array])[];
}

/** What input an attempt was working on when it threw. `file` and `line` are there only when they are certain. */
export interface FailedInput {
  readonly file?: string;
  readonly line?: number;
  /** The same, or else what is known, as a sentence. */
  readonly text: string;
}

/** How far a running attempt has got. */
export interface AttemptProgress extends Pick<TaskMetrics, 'skippedRecords' | 'substitutedRecords'> {
  readonly records: number;
  /** The same, in the units of `Layout.sizeOf`. */
  readonly size: number;
}

export interface AttemptReport {
  readonly attemptId: string;
  readonly outcome: Outcome;
  readonly metrics?: Partial<TaskMetrics>;
  readonly updates?: readonly ScopeUpdates[];
  readonly error?: PackedError;
  readonly fatal?: boolean;
  readonly failedInput?: FailedInput;
  readonly fetchFailure?: FetchFailure;
  /** From a ShuffleMapTask. */
  readonly mapStatus?: MapStatus;
  /** From a ResultTask: encoded batches. */
  readonly result?: readonly Uint8Array[];
}

/** Some of a block's batches, as bytes. */
export interface BlockChunk {
  /** Tells one stored copy of a block from another, whose batches may be cut differently. */
  readonly token: string;
  readonly frames: readonly Uint8Array[];
  readonly last: boolean;
  readonly updates: readonly ScopeUpdates[];
}

/** What an executor answers, to the driver or through it to a peer. */
export interface ExecutorService {
  fetchBlock(request: { blockId: string; from: number }): BlockChunk | null;
  /** Says whether the executor has the block, or is about to. */
  replicate(request: { cache: CacheSpec; partition: number; source: string }): boolean;
  removeCache(request: { cacheId: string }): void;
  /** Its answer shows that the executor's event loop turns. */
  ping(request: null): void;
  /** Disposes of what `perExecutor` created. */
  stop(request: null): void;
}

export type PeerMethod = 'fetchBlock' | 'replicate';

/** What the driver answers. */
export interface DriverService {
  /** By map partition. Missing output is `undefined`. */
  mapOutputs(request: { shuffleId: number }): readonly (MapStatus | undefined)[];
  /** Sends the binary that computes an RDD at which the attempt's own was cut, and gives one partition's splits. */
  lineage(request: {
    attemptId: string;
    rddId: number;
    partition: number;
  }): Pick<TaskDescription, 'binaryId' | 'splits'>;
  blockLocations(request: { cacheId: string; partition: number }): string[];
  /** Says why a worker's copy of a package must not be used, if it must not. */
  comparePackage(request: PackageQuery): string | undefined;
  /** The other executors. */
  peers(request: null): string[];
  askPeer(request: { executorId: string; method: PeerMethod; request: unknown }): unknown;
  /** The version that a local input file has now, as the driver sees it. */
  inputVersion(request: { path: string }): string | undefined;
  /** The driver begins every upload, so that it can abort those of attempts that it never hears from again. */
  beginUpload(request: { attemptId: string; folder: string }): Upload;
  canCommit(request: { attemptId: string }): boolean;
  /** One encoded batch of `fromAsync`. */
  readSpool(request: { spoolId: string; offset: number; length: number }): Uint8Array;
  /** Answers once a call may start under a rate limit. */
  takePermit(request: PermitRequest): Permit;
  /** Gives every task's message, once all have called. */
  barrier(request: { attemptId: string; call: 'barrier' | 'allGather'; message: Uint8Array }): Uint8Array[];
}

/** Where one bucket lies in a map task's file. */
export interface BucketPlace {
  /** The bytes of its frames. */
  readonly size: number;
  /** Where the index of its frames starts, and its length. A lone frame has no index, and starts there itself. */
  readonly offset: number;
  readonly indexBytes: number;
  /** It stands for all the file's bytes, which are sent as they are. Whoever takes frames from them checks those. */
  readonly isWholeFile?: boolean;
}

/** The frames of one bucket that begin in a range of that bucket's bytes. All ranges are equally long. */
export interface BucketSlice extends BucketPlace {
  readonly executorId: string;
  /** The file's name in that executor's folder. */
  readonly name: string;
  readonly start: number;
}

export interface SliceFrames {
  /** All the frames, one after another. */
  readonly bytes: Uint8Array;
  /** By slice, the lengths of its frames. It ends before the first slice that could not be read, and `failure` says why. */
  readonly lengths: readonly (readonly number[])[];
  readonly failure: string | undefined;
}

/** What a cluster's worker answers for its executors, on their line to the driver. It takes `askPeer` too. */
export interface WorkerService {
  /** The slices all lie with one worker. */
  readMapOutput(request: { slices: readonly BucketSlice[] }): SliceFrames;
}

export type ToExecutor =
  /** With `holdUntil`, a time on the executor's own clock, it is sent ahead: it waits for a slot, but no longer. */
  | { type: 'launch'; task: TaskDescription; holdUntil?: number }
  | { type: 'kill'; attemptId: string; taskId: string; reason: string }
  /** A task binary, a broadcast, or a large captured value. It arrives before the first task that needs it. */
  | { type: 'putBlob'; blobId: string; bytes: Uint8Array }
  | { type: 'dropBlob'; blobId: string }
  /** All of a shuffle's output, or that of one map id. */
  | { type: 'dropShuffle'; shuffleId: number; mapId?: string }
  | RpcMessage;

export type ToDriver =
  | { type: 'ready' }
  /** Sent before any user code runs, so that a crash can be put down to the right attempts. */
  | { type: 'started'; attemptId: string; time: number }
  /** An attempt that was sent ahead will never start. */
  | { type: 'returned'; attemptId: string }
  /** A killed attempt's body has ended, and its callbacks are running. */
  | { type: 'stopping'; attemptId: string }
  | { type: 'progress'; attemptId: string; progress: AttemptProgress }
  | { type: 'ended'; report: AttemptReport }
  | { type: 'blockUpdated'; cacheId: string; status: BlockStatus }
  /** A segment or a pack of durable work has been stored, or found to be damaged. */
  | { type: 'segmentUpdated'; folder: string; name: string; isStored: boolean; packedKeys?: readonly string[] }
  | { type: 'observed'; observations: readonly (Observation | Steps)[] }
  | ({ type: 'permitReturned' } & PermitReturn)
  | { type: 'profiled'; stageId: number; profile: Profile }
  | { type: 'warning'; message: string }
  | RpcMessage;
