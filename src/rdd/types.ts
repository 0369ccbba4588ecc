import type { Partitioner } from '../plan/partitioner.ts';

/** A key and a value. */
export type Pair<K = unknown, V = unknown> = readonly [K, V];

/** Any type at all. As a constraint, it makes TypeScript infer `[word, 1]` as a pair rather than as an array. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export type Inferred = [Inferred, Inferred] | [] | {} | null | undefined | void;

/** No value has this type. In a union it does what `Inferred` does, but lets `0` be inferred as a number. */
export type Tuples = [Tuples, Tuples];

/** A total that starts as `[value]` is an array of any length. */
export type Growing<T> = T extends [infer Element] ? Element[] : T;

/** What a per-partition function may return. */
export type Records<T> = Iterable<T> | AsyncIterable<T> | PromiseLike<Iterable<T> | AsyncIterable<T>>;

/** How a shuffle spreads its keys: a partition count, or a partitioner. By default, as its largest input is spread. */
export type Partitions<K = unknown> = number | Partitioner<K>;

export interface ActionOptions {
  /** Cancels the action, which then rejects with an `AbortError`. */
  readonly signal?: AbortSignal;
  /** A name for `cancelJobGroup`. */
  readonly group?: string;
  /** What tasks find in `TaskContext.get().localProperties`. They are copied when the action is called. */
  readonly properties?: Readonly<Record<string, string>>;
  /** The most slots that the action uses at once, over all its jobs and stages. Default: all there are. */
  readonly maxSlots?: number;
}

export interface IteratorOptions extends ActionOptions {
  /** With `false`, partitions come as they finish. The records of each keep their order. Default true. */
  readonly ordered?: boolean;
}

export interface FromAsyncOptions {
  /** Default: one for each slot, or a multiple of that to keep each to about 32 MB. */
  readonly partitions?: number;
}

export interface SaveOptions extends ActionOptions {
  /** Replaces an existing output, and leaves it whole if the save fails. Default false. */
  readonly overwrite?: boolean;
  /**
   * What to do with an existing output: refuse it, replace it, add to it, or replace only the folders that this save
   * writes, which needs `partitionBy`. Default `'error'`.
   */
  readonly mode?: 'error' | 'overwrite' | 'append' | 'overwritePartitions';
}

export interface OrderOptions {
  /** Default true. */
  readonly ascending?: boolean;
}

export interface SortOptions extends OrderOptions {
  /** Default: as many as before. */
  readonly partitions?: number;
}

export interface MapPartitionsOptions {
  /** Promises that no key is changed, so that a later shuffle by the same partitioner can be skipped. Default false. */
  readonly preservesPartitioning?: boolean;
}

/** At most `limit` calls start in any `intervalMs`. */
export interface RateLimitOptions {
  readonly limit: number;
  readonly intervalMs: number;
}

export interface MapAsyncOptions<T = unknown, Substitute = never> {
  /** Records under way at once in each attempt. Default 8. */
  readonly concurrency?: number;
  /** Further calls for one record after its call rejects. Default 0. */
  readonly retries?: number;
  /** The longest wait before a record's first retry. It doubles with each retry, up to 30 s. Default 100. */
  readonly retryDelayMs?: number;
  /** It counts retries, and holds over all executors together. RDDs that are given the same object share it. */
  readonly rateLimit?: RateLimitOptions;
  /** What becomes of a record once its retries are spent. A function gives its substitute. Default `'fail'`. */
  readonly onError?: 'fail' | 'skip' | ((error: unknown, record: T) => Substitute | PromiseLike<Substitute>);
}

export interface MapBatchesOptions {
  /** The length of every batch but a partition's last. Default: of the engine's choosing, and not the same twice. */
  readonly size?: number;
}

export interface DurableOptions {
  /** Stands in for the code and the captured values: stored work is reused for as long as this and the input are the same. */
  readonly version?: string;
}

export interface PipeOptions {
  /** The folder in which the command runs. Default: the executor's. */
  readonly cwd?: string;
  /** Variables to add to the executor's environment. */
  readonly env?: Readonly<Record<string, string>>;
}

/** The fraction to keep for each key. A plain object can name only keys that are strings. */
export type Fractions<K> = ReadonlyMap<K, number> | ([K] extends [string] ? Readonly<Record<string, number>> : never);

/** For an empty RDD, `min` is Infinity, `max` is -Infinity, and what divides by the count is NaN. */
export interface Stats {
  count: number;
  sum: number;
  mean: number;
  min: number;
  max: number;
  /** Of the population: it divides by the count. */
  variance: number;
  stdev: number;
  /** It divides by one less than the count. */
  sampleVariance: number;
  sampleStdev: number;
}

export interface Histogram {
  /** One more than there are buckets. A bucket includes its lower edge, and the last its upper edge too. */
  edges: number[];
  counts: number[];
}
