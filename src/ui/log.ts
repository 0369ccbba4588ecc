/**
 * The event log: one JSON object on each line, the first of them a header. The page is fed these lines, live or from a
 * file. Users keep such files, so the types here stand apart from the engine's. Within a version, fields and kinds of
 * line may be added but never changed, and a reader passes over those that it does not know.
 */
export const LOG_TYPE = 'stagelet-event-log';
export const LOG_VERSION = 1;

/** A state of a machine, with those inside it. Its `path` is as in `live.running`, and empty for the machine itself. */
export interface ChartState {
  readonly path: string;
  readonly description?: string;
  readonly initial?: string;
  readonly final?: true;
  readonly entry: readonly string[];
  readonly exit?: readonly string[];
  readonly transitions: readonly ChartTransition[];
  readonly states: readonly ChartState[];
}

export interface ChartTransition {
  /** Absent for one that is taken as soon as its guard allows. */
  readonly event?: string;
  readonly guard?: string;
  readonly actions: readonly string[];
  /** A state's path. */
  readonly target?: string;
  readonly description?: string;
}

/** What makes a log one of the races that `stagelet ui` shows when it is given no file. */
export interface Tour {
  /** Of every race. The log of another is asked for by `?race=`, with its number from 1. */
  readonly titles: readonly string[];
  /** Of this race, among the titles. */
  readonly place: number;
  readonly about: string;
  /** The actors that take part. */
  readonly actorIds: readonly string[];
}

export interface LoggedRdd {
  readonly rddId: number;
  readonly method: string;
  readonly callSite: string;
  readonly name?: string;
  readonly partitionCount: number;
  /** These two are present if it is persisted. */
  readonly level?: string;
  readonly cachedCount?: number;
  /** It need not be computed, since what comes after it is cached. */
  readonly skipped?: true;
}

/** A stage as it stood when a job began. */
export interface LoggedStage {
  readonly stageId: number;
  readonly name: string;
  /** The tasks that the job needs from it. 0 if it is skipped. */
  readonly taskCount: number;
  readonly parentStageIds: readonly number[];
  /** In the order in which records pass through them. Of a long chain, only the last. */
  readonly rdds: readonly LoggedRdd[];
  readonly omittedRdds: number;
}

export interface LoggedError {
  readonly message: string;
  /** With its causes and suppressed errors, but without its other properties, which may hold records. */
  readonly stack: string;
}

export interface LoggedWorker {
  readonly name: string;
  readonly heapBytes: number;
  readonly offHeapBytes: number;
}

/** What a function is for. `user` and `package` say whose it is, and the others name a part of the engine or of V8. */
export type Activity =
  'user' | 'package' | 'reading' | 'writing' | 'shuffle' | 'storage' | 'sql' | 'engine' | 'garbage' | 'waiting';

/** A function in a profile, as called by way of the functions above it. */
export interface LoggedCall {
  readonly name: string;
  readonly file: string;
  /** From 1, or 0 if unknown. */
  readonly line: number;
  readonly column: number;
  /** Absent if it only serves its caller, as `JSON.parse` does. */
  readonly activity?: Activity;
  /** The time spent in it, without that of the functions that it called. */
  readonly selfMs: number;
  readonly children: readonly LoggedCall[];
}

type Ending = 'succeeded' | 'failed' | 'cancelled';

interface Lines {
  [LOG_TYPE]: {
    version: number;
    appId: string;
    appName: string;
    slots: number;
    /** Per executor, what caches and shuffles may use. */
    heapBytes: number;
    offHeapBytes: number;
    /** Absent if the log's metrics leave out the records of `parallelize()` and `range()`. */
    countsSuppliedRecords?: true;
    /** By machine id, so that an old log is drawn with the machines that wrote it. */
    machines: Readonly<Record<string, ChartState>>;
    tour?: Tour;
  };
  /** On a cluster, an executor has the budgets that its worker allows, in place of the header's. */
  executorAdded: { executorId: string; pid: number; worker?: LoggedWorker };
  executorLost: { executorId: string; reason: string };
  /** `stages` starts with the result stage. Of a long lineage, it has only the nearest. */
  jobStart: { jobId: number; name: string; group?: string; stages: readonly LoggedStage[] };
  jobEnd: { jobId: number; outcome: Ending; error?: LoggedError };
  stageStart: { jobId: number; stageId: number; stageAttemptId: number; name: string; taskCount: number };
  /** At most one a second for a running stage, and only if its count or its rate has changed. */
  progress: {
    stageId: number;
    stageAttemptId: number;
    recordsRead: number;
    recordsPerSecond: number;
    fraction?: number;
    remainingMs?: number;
    /** By attempt id, the records that each running attempt has read. */
    running?: Readonly<Record<string, number>>;
  };
  /** What was sampled since the stage's last such line, which may come after its end. For `sharedMs` of that, the thread also ran another stage. */
  profile: { stageId: number; root: LoggedCall; sharedMs: number };
  stageEnd: { jobId: number; stageId: number; stageAttemptId: number; outcome: Ending };
  attemptStart: {
    attemptId: string;
    stageId: number;
    stageAttemptId: number;
    partitionId: number;
    attemptNumber: number;
    executorId: string;
    speculative: boolean;
  };
  attemptEnd: {
    attemptId: string;
    outcome: string;
    /** Whether it counts towards `maxFailures`. Absent on success. */
    charged?: boolean;
    error?: LoggedError;
    /** Those that are not 0. */
    metrics: Readonly<Record<string, number>>;
    /** The blocks that the attempt left outside memory: it evicted them, or found no room for them. */
    displaced?: readonly string[];
  };
  blockUpdated: {
    blockId: string;
    executorId: string;
    rddId: number;
    partitionId: number;
    level: string;
    stored: boolean;
    memoryBytes: number;
    offHeapBytes: number;
    diskBytes: number;
  };
  durable: {
    name: string;
    rddId: number;
    unit: 'file' | 'partition';
    total: number;
    reused: number;
    resumed: number;
    reason?: string;
  };
  /** `executorId` is absent for the driver's own. */
  actor: { actorId: string; parentId?: string; executorId?: string };
  /** An event was sent to an actor. Without `sourceId`, the engine sent it. Only a tour has captions. */
  message: { actorId: string; sourceId?: string; event: { readonly type: string }; caption?: string };
  /** An actor has dealt with an event. */
  transition: {
    actorId: string;
    eventType: string;
    state: string;
    /** In order, each as its state's path and its place among that state's `transitions`: `live.running#2`. */
    taken?: readonly string[];
    context: object;
    done?: true;
  };
  /** A remark to show among the messages, such as a fault that the simulator caused. */
  note: {
    text: string;
    /** The ids of the tasks, attempts and blocks that it is about. */
    subjects?: readonly string[];
    /** It is the check that ended a simulation. */
    failedCheck?: true;
  };
  /** Only a live page is sent this: it was opened after some history had been dropped. */
  gap: object;
  /** The context has stopped. */
  end: object;
}

/** `time` is in milliseconds: since the epoch, or since the start of a simulation. */
export type LineOf<Type extends keyof Lines> = Readonly<{ type: Type; time: number } & Lines[Type]>;

export type LogLine = { [Type in keyof Lines]: LineOf<Type> }[keyof Lines];

export type LogHeader = LineOf<typeof LOG_TYPE>;
