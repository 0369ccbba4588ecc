import { checkValue } from '../check/index.ts';
import { STAYS } from '../closure/executor-side.ts';
import type { StaysReason } from '../closure/executor-side.ts';
import type {
  SaveCsvOptions,
  SaveJsonLinesOptions,
  SaveObjectOptions,
  SaveParquetOptions,
  SaveTextOptions,
} from '../io/index.ts';
import type { PartitionRecords } from '../pipeline/records.ts';
import type { StorageLevel } from '../protocol/storage-level.ts';
import { act } from './act.ts';
import * as actions from './actions.ts';
import { packFunction } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import * as persistence from './persistence.ts';
import { save } from './save.ts';
import * as shuffles from './shuffles.ts';
import * as transformations from './transformations.ts';
import type {
  ActionOptions,
  Inferred,
  MapAsyncOptions,
  MapPartitionsOptions,
  Pair,
  Partitions,
  Records,
  SaveOptions,
  SortOptions,
} from './types.ts';

/** An RDD whose next per-partition function runs as a barrier stage: all its tasks at once, or none. */
export interface BarrierRDD<T> {
  mapPartitions<U extends Inferred>(
    fn: (records: PartitionRecords<T>) => Records<U>,
    options?: MapPartitionsOptions,
  ): RDD<U>;
  mapPartitionsWithIndex<U extends Inferred>(
    fn: (index: number, records: PartitionRecords<T>) => Records<U>,
    options?: MapPartitionsOptions,
  ): RDD<U>;
}

/**
 * A collection of records in partitions, computed on the executors when an action asks for it. Transformations are lazy.
 * A function is captured, with all that it refers to, at the moment when it is passed.
 */
export class RDD<out T> {
  readonly #dataset: Dataset;

  /** @internal */
  constructor(dataset: Dataset) {
    this.#dataset = dataset;
  }

  /** @internal */
  static datasetOf(rdd: RDD<unknown>, method: string): Dataset {
    checkValue(`The argument of ${method}()`, rdd, { expected: 'an RDD', test: (value) => value instanceof RDD });
    return rdd.#dataset;
  }

  /** @internal */
  get [STAYS](): StaysReason {
    return {
      what: 'an RDD',
      advice: 'Only the driver can use one. Join the two RDDs, or collect() one and capture the result.',
    };
  }

  /** Unique in the context. Block events carry it as `rddId`. */
  get id(): number {
    return this.#dataset.node.rddId;
  }

  // Records

  /** One record for each. */
  map<U extends Inferred>(fn: (record: T) => U): RDD<U> {
    return new RDD(transformations.step(this.#dataset, 'map', fn));
  }

  /** The records for which `fn` gives a truthy value. */
  filter<U extends T>(fn: (record: T) => record is U): RDD<U>;
  filter(fn: (record: T) => unknown): RDD<T>;
  filter(fn: (record: T) => unknown): RDD<T> {
    return new RDD(transformations.step(this.#dataset, 'filter', fn));
  }

  /** Any number of records for each. A string is one record, not its characters. */
  flatMap<U extends Inferred>(fn: (record: T) => Iterable<U>): RDD<U> {
    return new RDD(transformations.step(this.#dataset, 'flatMap', fn));
  }

  /** One record for each, in order, from a function that may be async. */
  mapAsync<U extends Inferred>(fn: (record: T) => U | PromiseLike<U>, options?: MapAsyncOptions): RDD<U> {
    return new RDD(transformations.mapAsync(this.#dataset, fn, options));
  }

  /** New records for each whole partition. */
  mapPartitions<U extends Inferred>(
    fn: (records: PartitionRecords<T>) => Records<U>,
    options?: MapPartitionsOptions,
  ): RDD<U> {
    return new RDD(transformations.mapPartitions(this.#dataset, fn, options));
  }

  /** As `mapPartitions`, with the partition's number first. */
  mapPartitionsWithIndex<U extends Inferred>(
    fn: (index: number, records: PartitionRecords<T>) => Records<U>,
    options?: MapPartitionsOptions,
  ): RDD<U> {
    return new RDD(transformations.mapPartitions(this.#dataset, fn, options, { withIndex: true }));
  }

  /** Makes the next per-partition function a barrier stage, whose tasks can meet through `BarrierTaskContext`. */
  barrier(): BarrierRDD<T> {
    const dataset = this.#dataset;
    return {
      mapPartitions: (fn, options) => new RDD(transformations.mapPartitions(dataset, fn, options, { barrier: true })),
      mapPartitionsWithIndex: (fn, options) =>
        new RDD(transformations.mapPartitions(dataset, fn, options, { barrier: true, withIndex: true })),
    };
  }

  // Sets

  /** The records of both, duplicates included. */
  union<U>(other: RDD<U>): RDD<T | U> {
    return new RDD(transformations.union(this.#dataset.scheduler, [this.#dataset, RDD.datasetOf(other, 'union')]));
  }

  /** Every pair of one record from each. */
  cartesian<U>(other: RDD<U>): RDD<[T, U]> {
    return new RDD(transformations.cartesian(this.#dataset, RDD.datasetOf(other, 'cartesian')));
  }

  /** Pairs by position. Both must have as many partitions, and as many records in each. */
  zip<U>(other: RDD<U>): RDD<[T, U]> {
    return new RDD(transformations.zip(this.#dataset, RDD.datasetOf(other, 'zip')));
  }

  // Layout

  /** Deals the records out evenly over a new number of partitions. */
  repartition(partitions: number): RDD<T> {
    return new RDD(shuffles.repartition(this.#dataset, partitions));
  }

  /** Sorts within and across partitions. The first action runs an extra job, to sample the keys. */
  sortByKey<P extends Pair>(this: RDD<P>, options?: SortOptions): RDD<P> {
    return new RDD(shuffles.sortByKey(this.#dataset, options));
  }

  /** It is async because files may have to be listed. */
  getNumPartitions(options?: ActionOptions): Promise<number> {
    const { scheduler, node } = this.#dataset;
    return act(scheduler, 'getNumPartitions', options, (run) => run.prepare(node));
  }

  // Pairs

  keys<K>(this: RDD<Pair<K>>): RDD<K> {
    return new RDD(transformations.half(this.#dataset, 'keys'));
  }

  values<V>(this: RDD<Pair<unknown, V>>): RDD<V> {
    return new RDD(transformations.half(this.#dataset, 'values'));
  }

  /** A new value for each pair. The partitioning is kept. */
  mapValues<K, V, U extends Inferred>(this: RDD<Pair<K, V>>, fn: (value: V) => U): RDD<[K, U]> {
    return new RDD(transformations.step(this.#dataset, 'mapValues', fn));
  }

  /** One pair for each key. `fn` must be associative and commutative, and may change its first argument. */
  reduceByKey<K, V>(this: RDD<Pair<K, V>>, fn: (a: V, b: V) => V, partitions?: Partitions<K>): RDD<[K, V]> {
    const merge = packFunction(this.#dataset.scheduler, fn, 'reduceByKey');
    return new RDD(shuffles.combine(this.#dataset, 'reduceByKey', 'reduce', { merge }, partitions));
  }

  /** Each key with an array of its values, which must fit in an executor's memory. */
  groupByKey<K, V>(this: RDD<Pair<K, V>>, partitions?: Partitions<K>): RDD<[K, V[]]> {
    return new RDD(shuffles.group([this.#dataset], 'groupByKey', partitions));
  }

  /** A pair of values for each match of keys. */
  join<K, V, W>(this: RDD<Pair<K, V>>, other: RDD<Pair<K, W>>, partitions?: Partitions<K>): RDD<[K, [V, W]]> {
    return new RDD(shuffles.join([this.#dataset, RDD.datasetOf(other, 'join')], 'join', partitions));
  }

  // Storage

  /** `persist('MEMORY_ONLY')`. */
  cache(): this {
    return this.persist();
  }

  /** Keeps each partition once it has been computed. Cached records must not be changed. */
  persist(level: StorageLevel = 'MEMORY_ONLY'): this {
    persistence.persist(this.#dataset, level);
    return this;
  }

  /** Resolves when the blocks are gone from every executor, which is after their readers have finished. */
  unpersist(): Promise<void> {
    return persistence.unpersist(this.#dataset);
  }

  /** After the next job that uses it, writes the RDD under `checkpointDir` and reads it from there instead. */
  checkpoint(): this {
    persistence.checkpoint(this.#dataset);
    return this;
  }

  /** After the next job that uses it, cuts the lineage and relies on the cache. Losing an executor then fails jobs. */
  localCheckpoint(): this {
    persistence.localCheckpoint(this.#dataset);
    return this;
  }

  /** Whether a checkpoint has been written and the lineage cut. */
  isCheckpointed(): boolean {
    return this.#dataset.node.checkpointed;
  }

  // Actions

  /** All the records, in partition order. */
  collect(options?: ActionOptions): Promise<T[]> {
    return actions.collect(this.#dataset, options) as Promise<T[]>;
  }

  count(options?: ActionOptions): Promise<number> {
    return actions.total(this.#dataset, 'count', options);
  }

  /** The first records. It computes only as many partitions as it needs. */
  take(count: number, options?: ActionOptions): Promise<T[]> {
    return actions.take(this.#dataset, count, options) as Promise<T[]>;
  }

  /** The largest records, or those with the largest keys, largest first. */
  top(count: number, options?: ActionOptions): Promise<T[]>;
  top(count: number, key: ((record: T) => unknown) | undefined, options?: ActionOptions): Promise<T[]>;
  top(count: number, key?: actions.KeyOrOptions, options?: ActionOptions): Promise<T[]> {
    return actions.best(
      this.#dataset,
      { method: 'top', count, ascending: false },
      key,
      options,
      (records) => records as T[],
    );
  }

  /** `fn` must be associative, and may change its first argument. An empty RDD is an error. */
  reduce<R>(this: RDD<R>, fn: (a: R, b: R) => R, options?: ActionOptions): Promise<R> {
    return actions.reduce(this.#dataset, fn as never, options) as Promise<R>;
  }

  /** Folds each partition into its own copy of `zero` with `add`, then merges the results in partition order. */
  aggregate<U extends Inferred>(
    zero: U,
    add: (total: U, record: T) => NoInfer<U>,
    merge: (a: U, b: U) => NoInfer<U>,
    options?: ActionOptions,
  ): Promise<U> {
    return actions.aggregate(this.#dataset, zero, add as never, merge as never, options) as Promise<U>;
  }

  /** Calls `fn` on the executors, and awaits what it returns. A retried task calls it again for the same records. */
  forEach(fn: (record: T) => unknown, options?: ActionOptions): Promise<void> {
    return actions.forEach(this.#dataset, 'forEach', fn, options);
  }

  /** Calls `fn` on the executors once for each partition, and awaits what it returns. */
  forEachPartition(fn: (records: PartitionRecords<T>) => unknown, options?: ActionOptions): Promise<void> {
    return actions.forEach(this.#dataset, 'forEachPartition', fn, options);
  }

  // Numbers

  /** 0 for an empty RDD. */
  sum(this: RDD<number>, options?: ActionOptions): Promise<number> {
    return actions.total(this.#dataset, 'sum', options);
  }

  /** The largest record, or the one with the largest key. An empty RDD is an error. */
  max(options?: ActionOptions): Promise<T>;
  max(key: ((record: T) => unknown) | undefined, options?: ActionOptions): Promise<T>;
  max(key?: actions.KeyOrOptions, options?: ActionOptions): Promise<T> {
    const only = (records: unknown[]): T => (records.length > 0 ? (records[0] as T) : actions.refuseEmpty('max'));
    return actions.best(this.#dataset, { method: 'max', count: 1, ascending: false }, key, options, only);
  }

  // Output

  /** Writes a folder with one file of lines per partition. */
  saveAsTextFile(path: string, options?: SaveTextOptions & SaveOptions): Promise<void> {
    return save(this.#dataset, 'saveAsTextFile', 'text', path, options);
  }

  /** Writes a folder with one JSON Lines file per partition. */
  saveAsJsonLines(path: string, options?: SaveJsonLinesOptions & SaveOptions): Promise<void> {
    return save(this.#dataset, 'saveAsJsonLines', 'jsonLines', path, options);
  }

  /** Writes a folder with one CSV file per partition. Without `columns`, an extra job finds them first. */
  saveAsCsv(path: string, options?: SaveCsvOptions & SaveOptions): Promise<void> {
    return save(this.#dataset, 'saveAsCsv', 'csv', path, options);
  }

  /** Writes a folder with one Parquet file per partition. Without `schema`, an extra job finds it first. */
  saveAsParquet(path: string, options?: SaveParquetOptions & SaveOptions): Promise<void> {
    return save(this.#dataset, 'saveAsParquet', 'parquet', path, options);
  }

  /** Writes a folder that `objectFile` reads back exactly. */
  saveAsObjectFile(path: string, options?: SaveObjectOptions & SaveOptions): Promise<void> {
    return save(this.#dataset, 'saveAsObjectFile', 'object', path, options);
  }
}
