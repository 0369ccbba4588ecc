// The interfaces through which the engine reaches the world. Start at `Ports`, below. `node.ts` implements them for Node,
// `s3/` implements `ObjectStore`, and `globs.ts` has the rules for listing that local files and S3 share.

import type { InspectionEvent } from 'xstate';

/**
 * Everything the engine takes from the world: time, chance, disk and garbage collection. Messages have their own port,
 * `Backend`. No other module touches a timer, a random number or a file, so a simulator that replaces these runs the
 * rest as shipped.
 */
export interface Ports {
  /** Awaited when the context stops, before an executor's own process or thread exits. */
  readonly prepareToExit?: () => Promise<void>;
  readonly clock: Clock;
  readonly chance: Chance;
  /** Files that the engine writes: shuffles, spills, cached blocks, checkpoints and output. */
  readonly disk: Disk;
  /** The user's input files. */
  readonly input: InputFiles;
  /** Loads the client that reaches an `s3://` path. */
  storeFor(path: string): Promise<ObjectStore>;
  readonly collector: Collector;
  /** Whether code may run that takes threads and files from the system by itself, as DuckDB does. */
  readonly allowsNativeCode?: boolean;
  /** An executor's backend gives it. The simulator has none. */
  readonly profiler?: Profiler;
  /** Tells the user of something that does not fail a job. */
  warn(message: string): void;
  /** Sees every step of this process's actors as it happens, for the simulator's checkers. */
  inspect?(event: InspectionEvent): void;
}

export type Cancel = () => void;

export interface Clock {
  /** Milliseconds that only move forward. */
  now(): number;
  /** CPU milliseconds used so far, or always 0 where that cannot be measured. */
  cpuNow(): number;
  /** Calls back after a delay. The timer does not keep the process alive. */
  after(delayMs: number, callback: () => void): Cancel;
  /** Calls back once messages and timers that are already due have had their turn. */
  soon(callback: () => void): void;
  /** Keeps the process alive until cancelled. Nothing else that the engine owns does. */
  keepAlive(): Cancel;
}

export interface Chance {
  /** A new id, safe in a file name. */
  id(): string;
  /** A number in [0, 1). */
  random(): number;
}

export interface FileReader {
  readonly size: number;
  /** A fresh buffer, shorter than asked only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  /** Idempotent. */
  close(): void;
}

export interface FileWriter {
  /** Appends. The caller may reuse `bytes` once the promise settles. */
  write(bytes: Uint8Array): Promise<void>;
  /** Idempotent. */
  close(): void;
}

/** Failures are errors with Node's `code`, such as `ENOENT` or `ENOSPC`. */
export interface Disk {
  open(path: string): Promise<FileReader>;
  /** Creates or empties a file in a folder that exists. */
  create(path: string): Promise<FileWriter>;
  /** Creates a folder and any missing parents. A private one is closed to other users. */
  makeFolder(path: string, options?: { private?: boolean }): Promise<void>;
  /** Renames a file or folder, unless the target exists. Says whether it did. */
  publish(from: string, to: string): Promise<boolean>;
  exists(path: string): Promise<boolean>;
  /** The names of the files and folders in a folder. */
  namesIn(folder: string): Promise<string[]>;
  /** The absolute path of something that exists, with no links in it. */
  realPath(path: string): Promise<string>;
  /** Removes a file or a whole folder, if it is there. */
  remove(path: string): Promise<void>;
}

export interface InputFile {
  /** An absolute path, or an `s3://` one. */
  readonly path: string;
  readonly size: number;
  /** Differs once the file has changed: an object's ETag, or a local file's inode and times. */
  readonly version?: string;
}

export interface ReadPlan {
  /** The file as it was listed. Reading fails if it has changed since. By default, as it is when opened. */
  readonly listed?: InputFile;
  /** The position at which reading is likely to stop, so that little is fetched ahead beyond it. */
  readonly end?: number;
  readonly signal?: AbortSignal;
}

export interface InputFiles {
  /** The files that paths, folders and globs stand for, in a stable order. One that matches nothing is an error. */
  list(patterns: readonly string[]): Promise<InputFile[]>;
  open(path: string, plan?: ReadPlan): Promise<FileReader>;
}

/** An object on its way to `path`. Nothing of it can be seen until it is completed. */
export interface Upload {
  readonly path: string;
  readonly uploadId: string;
}

export interface UploadWriter extends Pick<FileWriter, 'write'> {
  /** Sends what is left, and gives the tags that completing needs. */
  finish(): Promise<string[]>;
}

/** A store of objects, such as S3. Failures are `StoreError`s. */
export interface ObjectStore extends InputFiles {
  /** Every object that is at a path or under it, hidden or not. */
  contentsOf(path: string): Promise<string[]>;
  /** Whether an object with bytes in it is at a path. An empty object does not count, as it may stand for a folder. */
  hasData(path: string): Promise<boolean>;
  /** Writes a small object in one request. */
  put(path: string, bytes: Buffer): Promise<void>;
  putEmpty(path: string): Promise<void>;
  /** Removes one object, if it is there. */
  remove(path: string): Promise<void>;
  beginUpload(path: string): Promise<Upload>;
  writeTo(upload: Upload, signal: AbortSignal): UploadWriter;
  complete(upload: Upload, tags: readonly string[]): Promise<void>;
  /** Idempotent. */
  abort(upload: Upload): Promise<void>;
}

export interface Collector {
  /** Calls back some time after `target` has become unreachable. The callback must not refer to it. */
  whenUnreachable(target: object, callback: () => void): void;
  /** Looks for unreachable objects soon, where that would otherwise wait for the heap to fill. */
  hurry?(): void | Promise<void>;
  /** How much more this thread's heap can safely hold. Garbage that has not been collected counts as held. */
  freeHeapBytes?(): number;
}

/** A function, as called by way of the nodes above it. */
export interface CallNode {
  readonly name: string;
  /** Its script's URL, or `stagelet:` and the path of one of stagelet's source files. */
  readonly file: string;
  /** From 1, or 0 if unknown. */
  readonly line: number;
  readonly column: number;
  readonly selfMs: number;
  readonly children: readonly CallNode[];
}

export interface Profile {
  readonly root: CallNode;
  /** The part of it during which the thread ran another stage too, whose profile has the same samples. */
  readonly sharedMs: number;
}

/** Samples what a thread is running. */
export interface Profiler {
  /** Counts the samples towards a stage until it is cancelled. They are reported in pieces, the last of them later. */
  follow(stage: string, report: (profile: Profile) => void): Cancel;
  /** Reports all that has been sampled. */
  flush(): void;
}
