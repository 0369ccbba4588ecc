import '../executor/intrinsics.ts';
import { EventEmitter } from 'eventemitter3';
import type { InspectionEvent } from 'xstate';
import { Inspection } from '../actors/inspection.ts';
import { Stories, type StoryEntry } from '../actors/stories.ts';
import { checkOptions, checkValue, isBoolean, isNonEmptyString, isString, listOf } from '../check/index.ts';
import { STAYS, type StaysReason } from '../closure/executor-side.ts';
import type { TaskContext } from '../executor/task-context.ts';
import type {
  BinaryFilesOptions,
  CsvFileOptions,
  JsonLinesOptions,
  ObjectFileOptions,
  ParquetFileOptions,
  TextFileOptions,
  WholeTextFilesOptions,
} from '../io/index.ts';
import type { PartitionRecords } from '../pipeline/records.ts';
import type { Ports } from '../ports/index.ts';
import type { Backend } from '../protocol/backend.ts';
import { AbortError } from '../protocol/errors.ts';
import { Outbox } from '../protocol/outbox.ts';
import type { Settings } from '../protocol/settings.ts';
import { runJob, type RunJobOptions } from '../rdd/actions.ts';
import { type Dataset, packValue } from '../rdd/dataset.ts';
import { fromFiles, type Paths } from '../rdd/file-sources.ts';
import { RDD } from '../rdd/rdd.ts';
import { emptyRDD, fromAsync, parallelize, range } from '../rdd/sources.ts';
import { checkSqlOptions, isTemplate, sql, type SqlOptions } from '../rdd/sql.ts';
import { union } from '../rdd/transformations.ts';
import type { FromAsyncOptions, Inferred } from '../rdd/types.ts';
import type { EventPayloads } from '../scheduler/events.ts';
import { Scheduler } from '../scheduler/scheduler.ts';
import { AccumulatorHandle, BroadcastHandle } from '../scheduler/data/shared-values.ts';
import type { Accumulator, AccumulatorOptions, Broadcast } from '../scheduler/data/shared-values.ts';
import type { Preparation } from '../scheduler/stage-plan.ts';
import type { LogLine } from '../ui/log.ts';
import { Recorder } from '../ui/recorder.ts';

export type ContextEvents = { [Name in keyof EventPayloads]: (event: EventPayloads[Name]) => void };

/** What `sc.sql(options)` gives: a tag like `sc.sql` itself. */
export type SqlTag = <Row extends object = Record<string, unknown>>(
  strings: TemplateStringsArray,
  ...values: readonly unknown[]
) => RDD<Row>;

export interface KillOptions {
  /** The attempt's context and its `attemptEnd` event carry it. */
  readonly reason: string;
  /** Replaces the executor almost at once if the attempt does not stop, rather than after `killGrace`. Default false. */
  readonly interrupt?: boolean;
}

/** @internal */
export interface ContextParts {
  readonly settings: Settings;
  readonly ports: Ports;
  readonly backend: Backend;
  readonly preparation?: Preparation;
  readonly inspect?: (event: InspectionEvent) => void;
  /** Takes the lines of the event log, from inside the scheduler's steps. Needs `settings.observeInDetail`. */
  readonly record?: (line: LogLine) => void;
  readonly uiUrl?: () => Promise<string>;
}

const MAX_REMEMBERED_WARNINGS = 1000;

/** The driver's handle on its executors: the source of RDDs, and of events about their jobs. */
export class Context extends EventEmitter<ContextEvents> implements AsyncDisposable {
  readonly appId: string;
  readonly appName: string;
  readonly #scheduler: Scheduler;
  readonly #stories = new Stories();
  readonly #recorder: Recorder | undefined;
  readonly #uiUrl: ContextParts['uiUrl'];
  #stopped: Promise<void> | undefined;

  /** @internal */
  constructor({ settings, ports, backend, preparation, inspect, record, uiUrl }: ContextParts) {
    super();
    this.appId = settings.appId;
    this.appName = settings.appName;
    this.#uiUrl = uiUrl;
    // A tag is often taken out of its object, as in `const { sql } = sc`.
    this.sql = this.sql.bind(this);
    // The user's listeners run between the scheduler's steps, so they may call anything and cannot break it by throwing.
    const notices = new Outbox<() => void>((queued) => queued.forEach(rethrowLater));
    const inspection = inspect && new Inspection(settings.appId, (event) => notices.send(() => inspect(event)));
    this.#recorder = record && new Recorder(settings, ports.clock, () => this.#scheduler, record);
    const warned = new Set<string>();
    const warn = (message: string): void => {
      if (warned.size >= MAX_REMEMBERED_WARNINGS) warned.clear();
      if (warned.has(message)) return;
      warned.add(message);
      ports.warn(message);
    };
    this.#scheduler = new Scheduler(
      settings,
      { ...ports, warn },
      backend,
      {
        emit: (name, payload) => {
          this.#recorder?.event(name, payload);
          if (name === 'executorLost') inspection?.forget((payload as EventPayloads['executorLost']).executorId);
          notices.send(() => this.emit(name as 'jobStart', payload as EventPayloads['jobStart']));
        },
        observe: (observation, executorId) => {
          this.#stories.record(observation);
          if (typeof observation === 'string') return;
          this.#recorder?.observe(observation, executorId);
          inspection?.replay(executorId ?? '', observation);
        },
        profiled: (stageId, profile) => this.#recorder?.profiles.add(stageId, profile),
      },
      preparation,
    );
  }

  /** @internal */
  static schedulerOf(context: Context): Scheduler {
    return context.#scheduler;
  }

  /** @internal */
  get [STAYS](): StaysReason {
    return {
      what: 'the stagelet context',
      advice:
        'Only the driver can make RDDs and run jobs. Copy what the function needs into variables of its own first.',
    };
  }

  // Sources. Without a partition count, they make one partition for each slot.

  /** An RDD of these records, as they are now. */
  parallelize<T extends Inferred>(records: Iterable<T>, partitions?: number): RDD<T> {
    return new RDD(parallelize(this.#scheduler, records, partitions));
  }

  /** An RDD of what a cursor, a stream or the like yields. The first action reads it to disk, once, for all others. */
  fromAsync<T extends Inferred>(source: AsyncIterable<T>, options?: FromAsyncOptions): RDD<T> {
    return new RDD(fromAsync(this.#scheduler, source, options));
  }

  /** The numbers from `start` up to, but not including, `end`. */
  range(start: number, end: number, step?: number, partitions?: number): RDD<number> {
    return new RDD(range(this.#scheduler, start, end, step, partitions));
  }

  /** An RDD without partitions. */
  emptyRDD<T = never>(): RDD<T> {
    return new RDD(emptyRDD(this.#scheduler));
  }

  /** The records of all these RDDs, duplicates included. */
  union<T>(rdds: readonly RDD<T>[]): RDD<T> {
    checkValue('The argument of union()', rdds, listOf({ expected: 'an RDD', test: (value) => value instanceof RDD }));
    const datasets = rdds.map((rdd) => RDD.datasetOf(rdd, 'union'));
    return new RDD(union(this.#scheduler, datasets));
  }

  /** The lines of text files, without their line ends. */
  textFile(paths: Paths, options?: number | TextFileOptions): RDD<string> {
    return new RDD(fromFiles(this.#scheduler, 'textFile', 'text', paths, options));
  }

  /** Each file's path and text. */
  wholeTextFiles(paths: Paths, options?: number | WholeTextFilesOptions): RDD<[path: string, text: string]> {
    return new RDD(fromFiles(this.#scheduler, 'wholeTextFiles', 'wholeText', paths, options));
  }

  /** Each file's path and bytes. */
  binaryFiles(paths: Paths, options?: number | BinaryFilesOptions): RDD<[path: string, bytes: Buffer]> {
    return new RDD(fromFiles(this.#scheduler, 'binaryFiles', 'binary', paths, options));
  }

  /** The JSON value on each line. `T` is not checked. */
  jsonLines<T = unknown>(paths: Paths, options?: number | JsonLinesOptions): RDD<T> {
    return new RDD(fromFiles(this.#scheduler, 'jsonLines', 'jsonLines', paths, options));
  }

  /** Each row as an object of strings, keyed by the header. `Row` is its type, or its column names, and is not checked. */
  csvFile<Row extends string | object = string>(
    paths: Paths,
    options?: number | CsvFileOptions,
  ): RDD<[Row] extends [string] ? Record<Row & string, string> : Row> {
    return new RDD(fromFiles(this.#scheduler, 'csvFile', 'csv', paths, options));
  }

  /** Each row as an object. `T` is not checked. */
  parquetFile<T = Record<string, unknown>>(paths: Paths, options?: number | ParquetFileOptions): RDD<T> {
    return new RDD(fromFiles(this.#scheduler, 'parquetFile', 'parquet', paths, options));
  }

  /** The records that `saveAsObjectFile` or a checkpoint wrote. `T` is not checked. */
  objectFile<T = unknown>(paths: Paths, options?: number | ObjectFileOptions): RDD<T> {
    return new RDD(fromFiles(this.#scheduler, 'objectFile', 'object', paths, options));
  }

  /**
   * The rows of a query in DuckDB's dialect, as objects. An RDD of objects in the template is a table, and any other value
   * is a bound parameter. `Row` is not checked. It needs the package `@duckdb/node-api`.
   */
  sql<Row extends object = Record<string, unknown>>(
    strings: TemplateStringsArray,
    ...values: readonly unknown[]
  ): RDD<Row>;
  /** A tag for queries with these options. */
  sql(options: SqlOptions): SqlTag;
  sql(first: TemplateStringsArray | SqlOptions, ...values: readonly unknown[]): RDD<object> | SqlTag {
    const options = isTemplate(first) ? {} : checkSqlOptions(first);
    const datasetOf = (value: unknown): Dataset | undefined =>
      value instanceof RDD ? RDD.datasetOf(value as RDD<unknown>, 'sql') : undefined;
    const tag: SqlTag = (strings, ...given) => new RDD(sql(this.#scheduler, options, strings, given, datasetOf));
    return isTemplate(first) ? tag(first, ...values) : tag;
  }

  // Shared values

  /** Sends a value to each executor once, where attempts share it instead of each building a copy. */
  broadcast<T>(value: T): Broadcast<T> {
    const scheduler = this.#scheduler;
    const { closure } = packValue(scheduler, value, 'the value passed to broadcast()', { isBuiltOnce: true });
    const recall = (blobId: string): void => scheduler.shipper.recall(blobId);
    return new BroadcastHandle(scheduler.ports.chance.id(), value, closure, recall);
  }

  /** A total that tasks add to. Without an `add` function, it is a sum that starts at `zero`. */
  accumulator(zero: number, options?: AccumulatorOptions<number>): Accumulator<number>;
  accumulator(zero: bigint, options?: AccumulatorOptions<bigint>): Accumulator<bigint>;
  accumulator<Total, Value = Total>(zero: Total, options: AccumulatorOptions<Total, Value>): Accumulator<Total, Value>;
  accumulator(zero: unknown, options?: object): Accumulator<unknown> {
    return new AccumulatorHandle(this.#scheduler.ports.chance.id(), zero, options);
  }

  // Jobs

  /** Calls `fn` on the executors for each partition, and gives what it returned for each. */
  runJob<T, U extends Inferred>(
    rdd: RDD<T>,
    fn: (context: TaskContext, records: PartitionRecords<T>) => U | PromiseLike<U>,
    options?: RunJobOptions,
  ): Promise<U[]> {
    return runJob(RDD.datasetOf(rdd, 'runJob'), fn, options) as Promise<U[]>;
  }

  /** Cancels the actions under way that were given this `group`. */
  cancelJobGroup(group: string): void {
    checkValue('The group passed to cancelJobGroup()', group, isString);
    for (const run of this.#scheduler.runs) {
      if (run.description.group === group)
        run.cancel(new AbortError(`The job was cancelled with its group, '${group}'.`));
    }
  }

  cancelAllJobs(): void {
    for (const run of this.#scheduler.runs) run.cancel(new AbortError('The job was cancelled by cancelAllJobs().'));
  }

  /** Kills an attempt. Its task is tried again, and not charged. Says whether the attempt was running. */
  killAttempt(attemptId: string, options: KillOptions): boolean {
    checkValue('The attempt id passed to killAttempt()', attemptId, isString);
    checkOptions('killAttempt()', options, { reason: isNonEmptyString, interrupt: isBoolean });
    checkValue("The option 'reason' of killAttempt()", options?.reason, isNonEmptyString);
    const task = this.#scheduler.attempts.running.get(attemptId)?.task;
    task?.actor.send({ type: 'kill', attemptId, reason: options.reason, interrupt: options.interrupt ?? false });
    return task !== undefined;
  }

  /** The recent transitions of a task, an attempt, or a block's locks and gates, by the id that events give it. */
  story(id: string): StoryEntry[] {
    checkValue('The id passed to story()', id, isString);
    return this.#stories.of(id);
  }

  /** The address of the live page, with the token that lets it cancel and kill. */
  async uiUrl(): Promise<string> {
    if (!this.#uiUrl) throw new Error("This context has no page. Create it with 'ui: true', or set STAGELET_UI=1.");
    return this.#scheduler.holding(this.#uiUrl);
  }

  /** Cancels what is running, ends the executors and removes the temporary files. Calling it again is harmless. */
  stop(): Promise<void> {
    this.#stopped ??= this.#scheduler.stop().finally(() => this.#recorder?.end());
    return this.#stopped;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}

/** What a listener throws is uncaught, as with any event in Node, but the listeners after it still hear their events. */
function rethrowLater(notify: () => void): void {
  try {
    notify();
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}
