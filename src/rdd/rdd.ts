// The public methods. A transformation checks its arguments, packs the user's functions and adds a node to the plan
// (`dataset.ts`). An action has the scheduler run that plan (`act.ts`). Start with any method below, and follow it.

import { checkValue, isBoolean, isString } from '../check/index.ts';
import { STAYS, type StaysReason } from '../closure/executor-side.ts';
import type {
  SaveCsvOptions,
  SaveJsonLinesOptions,
  SaveObjectOptions,
  SaveParquetOptions,
  SaveTextOptions,
} from '../io/index.ts';
import type { PartitionRecords } from '../pipeline/records.ts';
import type { StorageLevel } from '../protocol/storage-level.ts';
import type { Partitioner } from '../plan/partitioner.ts';
import { act } from './act.ts';
import * as actions from './actions.ts';
import { chain, type Dataset } from './dataset.ts';
import { debugString } from './debug-string.ts';
import { durable } from './durable.ts';
import * as folds from './folds.ts';
import { iterate } from './iteration.ts';
import { partitionerOf } from './partitioning.ts';
import * as persistence from './persistence.ts';
import * as sampling from './sampling.ts';
import { save } from './save.ts';
import * as sets from './sets.ts';
import * as shuffles from './shuffles.ts';
import * as statistics from './statistics.ts';
import * as transformations from './transformations.ts';
import type {
  ActionOptions,
  DurableOptions,
  Fractions,
  Growing,
  Histogram,
  Inferred,
  IteratorOptions,
  MapAsyncOptions,
  MapBatchesOptions,
  MapPartitionsOptions,
  OrderOptions,
  Pair,
  Partitions,
  PipeOptions,
  Records,
  SaveOptions,
  SortOptions,
  Stats,
  Tuples,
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

  /** What `setName` gave it. */
  get name(): string | undefined {
    return this.#dataset.node.name;
  }

  /** This RDD, then another or each of a list. */
  #with(others: RDD<unknown> | readonly RDD<unknown>[], method: string): Dataset[] {
    const list = Array.isArray(others) && others.length > 0 ? others : [others];
    return [this.#dataset, ...list.map((other) => RDD.datasetOf(other, method))];
  }

  #and(other: RDD<unknown>, method: string): [Dataset, Dataset] {
    return [this.#dataset, RDD.datasetOf(other, method)];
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

  /** One record for each, in order, from a function that may be async. Its calls can be retried and rate-limited. */
  mapAsync<U extends Inferred, Substitute extends Inferred = never>(
    fn: (record: T) => U | PromiseLike<U>,
    options?: MapAsyncOptions<T, Substitute>,
  ): RDD<U | Substitute> {
    return new RDD(transformations.mapAsync(this.#dataset, fn, options));
  }

  /** New records for each array of records, from a function that may be async. It may change the array. */
  mapBatches<U extends Inferred>(fn: (records: T[]) => Records<U>, options?: MapBatchesOptions): RDD<U> {
    return new RDD(transformations.mapBatches(this.#dataset, fn, options));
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

  /** One array for each partition, which must fit in an executor's memory. */
  glom(): RDD<T[]> {
    return new RDD(chain(this.#dataset, 'glom', { kind: 'glom' }));
  }

  /** Pairs of each record's key and the record. */
  keyBy<K extends Inferred>(fn: (record: T) => K): RDD<[K, T]> {
    return new RDD(transformations.step(this.#dataset, 'keyBy', fn));
  }

  /**
   * Runs a command once for each partition, with a line on its stdin for each record, and gives the lines that it writes.
   * A string goes to the shell, and an array is a program and its arguments. Any exit code but 0 fails the attempt.
   */
  pipe(command: string | readonly string[], options?: PipeOptions): RDD<string> {
    return new RDD(transformations.pipe(this.#dataset, command, options));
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
    return new RDD(transformations.union(this.#dataset.scheduler, this.#and(other, 'union')));
  }

  /** One of each set of records that are equal by value. */
  distinct<R>(this: RDD<R>, partitions?: Partitions<R>): RDD<R> {
    return new RDD(sets.distinct(this.#dataset, partitions));
  }

  /** The records that are in both, each once. */
  intersection<R>(this: RDD<R>, other: RDD<unknown>, partitions?: Partitions<R>): RDD<R> {
    return new RDD(sets.intersection(this.#and(other, 'intersection'), partitions));
  }

  /** The records that are not in the other, duplicates included. */
  subtract<R>(this: RDD<R>, other: RDD<unknown>, partitions?: Partitions<R>): RDD<R> {
    return new RDD(sets.subtract(this.#and(other, 'subtract'), partitions));
  }

  /** Every pair of one record from each. */
  cartesian<U>(other: RDD<U>): RDD<[T, U]> {
    return new RDD(transformations.pairs(this.#and(other, 'cartesian'), 'cartesian'));
  }

  /** Pairs by position. Both must have as many partitions, and as many records in each. */
  zip<U>(other: RDD<U>): RDD<[T, U]> {
    return new RDD(transformations.pairs(this.#and(other, 'zip'), 'zip'));
  }

  /** New records from the same partition of this RDD and of one or more others. All must have as many partitions. */
  zipPartitions<B, U extends Inferred>(
    other: RDD<B>,
    fn: (records: PartitionRecords<T>, others: PartitionRecords<B>) => Records<U>,
    options?: MapPartitionsOptions,
  ): RDD<U>;
  zipPartitions<Others extends unknown[], U extends Inferred>(
    others: readonly [...{ [I in keyof Others]: RDD<Others[I]> }],
    fn: (
      records: PartitionRecords<T>,
      ...others: NoInfer<{ [I in keyof Others]: PartitionRecords<Others[I]> }>
    ) => Records<U>,
    options?: MapPartitionsOptions,
  ): RDD<U>;
  zipPartitions(
    others: RDD<unknown> | readonly RDD<unknown>[],
    fn: unknown,
    options?: MapPartitionsOptions,
  ): RDD<unknown> {
    return new RDD(transformations.zipPartitions(this.#with(others, 'zipPartitions'), fn, options));
  }

  /** Each record with its position, from 0. With several partitions, the first action runs an extra job to count them. */
  zipWithIndex(): RDD<[T, number]> {
    return new RDD(transformations.numbered(this.#dataset, 'zipWithIndex'));
  }

  /** Each record with a number of its own, without an extra job: partition k of n gives k, k + n, k + 2n and so on. */
  zipWithUniqueId(): RDD<[T, number]> {
    return new RDD(transformations.numbered(this.#dataset, 'zipWithUniqueId'));
  }

  /** Each record `fraction` times on average. Records in the same order give the same sample, with a seed or without. */
  sample(withReplacement: boolean, fraction: number, seed?: number): RDD<T> {
    return new RDD(sampling.sample(this.#dataset, withReplacement, fraction, seed));
  }

  /** One RDD for each weight, of about that share of the records. Each record is in exactly one. */
  randomSplit<Weights extends readonly number[] | []>(
    weights: Weights,
    seed?: number,
  ): { -readonly [I in keyof Weights]: RDD<T> } {
    return sampling.randomSplit(this.#dataset, weights, seed).map((part) => new RDD(part)) as never;
  }

  /** Each key with an array of its records, which must fit in an executor's memory. */
  groupBy<K extends Inferred>(fn: (record: T) => K, partitions?: Partitions<NoInfer<K>>): RDD<[K, T[]]> {
    return new RDD(
      shuffles.group([transformations.step(this.#dataset, 'keyBy', fn, 'groupBy')], 'groupBy', partitions),
    );
  }

  // Layout

  /** At most this many partitions, by joining neighbours without a shuffle. With `shuffle`, it is `repartition`. */
  coalesce(partitions: number, shuffle = false): RDD<T> {
    checkValue('The second argument of coalesce()', shuffle, isBoolean);
    const dataset = this.#dataset;
    return new RDD(
      shuffle ? shuffles.repartition(dataset, partitions, 'coalesce') : transformations.coalesce(dataset, partitions),
    );
  }

  /** Deals the records out evenly over a new number of partitions. */
  repartition(partitions: number): RDD<T> {
    return new RDD(shuffles.repartition(this.#dataset, partitions));
  }

  /** Moves each pair to its key's partition. Later shuffles by the same partitioner are skipped. */
  partitionBy<P extends Pair>(this: RDD<P>, partitions?: Partitions<P[0]>): RDD<P> {
    return new RDD(shuffles.partitionBy(this.#dataset, partitions));
  }

  /** As `partitionBy`, with each partition sorted by key. */
  repartitionAndSortWithinPartitions<P extends Pair>(
    this: RDD<P>,
    partitions?: Partitions<P[0]>,
    options?: OrderOptions,
  ): RDD<P> {
    return new RDD(shuffles.sortWithin(this.#dataset, partitions, options));
  }

  /** Sorts by each record's key, which may be an array of fields. The first action runs an extra job, to sample them. */
  sortBy(key: (record: T) => unknown, options?: SortOptions): RDD<T> {
    return new RDD(shuffles.sortBy(this.#dataset, key, options));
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

  /** How its keys are spread, if that is known. It is async because a sort has to sample its keys first. */
  getPartitioner(options?: ActionOptions): Promise<Partitioner | undefined> {
    const { scheduler, node } = this.#dataset;
    return act(scheduler, 'getPartitioner', options, (run) => run.prepare(node).then(() => partitionerOf(node)));
  }

  /** A name to know it by, as in `toDebugString`. */
  setName(name: string): this {
    checkValue('The name passed to setName()', name, isString);
    this.#dataset.node.name = name;
    return this;
  }

  /** The lineage, one RDD to a line, this one first. Partition counts show once an action has worked them out. */
  toDebugString(): string {
    return debugString(this.#dataset.node);
  }

  // Pairs

  /** The first half of each pair. */
  keys<K>(this: RDD<Pair<K>>): RDD<K> {
    return new RDD(transformations.half(this.#dataset, 'keys'));
  }

  /** The second half of each pair. */
  values<V>(this: RDD<Pair<unknown, V>>): RDD<V> {
    return new RDD(transformations.half(this.#dataset, 'values'));
  }

  /** A new value for each pair. The partitioning is kept. */
  mapValues<K, V, U extends Inferred>(this: RDD<Pair<K, V>>, fn: (value: V) => U): RDD<[K, U]> {
    return new RDD(transformations.step(this.#dataset, 'mapValues', fn));
  }

  /** Any number of new values for each pair. The partitioning is kept. */
  flatMapValues<K, V, U extends Inferred>(this: RDD<Pair<K, V>>, fn: (value: V) => Iterable<U>): RDD<[K, U]> {
    return new RDD(transformations.step(this.#dataset, 'flatMapValues', fn));
  }

  /** One pair for each key, where values made as `[value]` grow into longer arrays. */
  reduceByKey<K, E>(this: RDD<Pair<K, [E]>>, fn: (a: E[], b: E[]) => E[], partitions?: Partitions<K>): RDD<[K, E[]]>;
  /** One pair for each key. `fn` must be associative and commutative, and may change its first argument. */
  reduceByKey<K, V>(this: RDD<Pair<K, V>>, fn: (a: V, b: V) => V | Tuples, partitions?: Partitions<K>): RDD<[K, V]>;
  reduceByKey(fn: unknown, partitions?: Partitions<never>): RDD<unknown> {
    return new RDD(shuffles.combineWith(this.#dataset, 'reduceByKey', { merge: fn }, partitions));
  }

  /** As `reduceByKey`, from a copy of `zero` for each key in each partition. */
  foldByKey<K, V>(
    this: RDD<Pair<K, V>>,
    zero: NoInfer<V>,
    fn: (a: V, b: V) => V | Tuples,
    partitions?: Partitions<K>,
  ): RDD<[K, V]> {
    return new RDD(shuffles.combineWith(this.#dataset, 'foldByKey', { zero, add: fn, merge: fn }, partitions));
  }

  /** Folds a key's values in each partition into a copy of `zero` with `add`, then joins those totals with `merge`. */
  aggregateByKey<K, V, U>(
    this: RDD<Pair<K, V>>,
    zero: U | Tuples,
    add: (total: U, value: V) => NoInfer<U> | Tuples,
    merge: (a: U, b: U) => NoInfer<U> | Tuples,
    partitions?: Partitions<K>,
  ): RDD<[K, U]> {
    return new RDD(shuffles.combineWith(this.#dataset, 'aggregateByKey', { zero, add, merge }, partitions));
  }

  /** As `aggregateByKey`, but `create` makes a total from a key's first value. */
  combineByKey<K, V, U extends Inferred>(
    this: RDD<Pair<K, V>>,
    create: (value: V) => U,
    add: (total: Growing<U>, value: V) => NoInfer<Growing<U>> | Tuples,
    merge: (a: Growing<U>, b: Growing<U>) => NoInfer<Growing<U>> | Tuples,
    partitions?: Partitions<K>,
  ): RDD<[K, Growing<U>]> {
    return new RDD(shuffles.combineWith(this.#dataset, 'combineByKey', { create, add, merge }, partitions));
  }

  /** Each key with an array of its values, which must fit in an executor's memory. */
  groupByKey<K, V>(this: RDD<Pair<K, V>>, partitions?: Partitions<K>): RDD<[K, V[]]> {
    return new RDD(shuffles.group([this.#dataset], 'groupByKey', partitions));
  }

  /** Each key of any input, with an array of its values in this RDD and one for each other. */
  cogroup<K, V, W>(this: RDD<Pair<K, V>>, other: RDD<Pair<K, W>>, partitions?: Partitions<K>): RDD<[K, [V[], W[]]]>;
  cogroup<K, V, Others extends Pair<K>[]>(
    this: RDD<Pair<K, V>>,
    others: readonly [...{ [I in keyof Others]: RDD<Others[I]> }],
    partitions?: Partitions<K>,
  ): RDD<[K, [V[], ...{ [I in keyof Others]: Others[I][1][] }]]>;
  cogroup(others: RDD<unknown> | readonly RDD<unknown>[], partitions?: Partitions<never>): RDD<unknown> {
    return new RDD(shuffles.group(this.#with(others, 'cogroup'), 'cogroup', partitions));
  }

  /** A pair of values for each match of keys. */
  join<K, V, W>(this: RDD<Pair<K, V>>, other: RDD<Pair<K, W>>, partitions?: Partitions<K>): RDD<[K, [V, W]]> {
    return new RDD(shuffles.join(this.#and(other, 'join'), 'join', partitions));
  }

  /** As `join`, and a pair of this RDD without a match gets `undefined` for the other's value. */
  leftOuterJoin<K, V, W>(
    this: RDD<Pair<K, V>>,
    other: RDD<Pair<K, W>>,
    partitions?: Partitions<K>,
  ): RDD<[K, [V, W | undefined]]> {
    const method = 'leftOuterJoin';
    return new RDD(shuffles.join(this.#and(other, method), method, partitions, { keepLeft: true }));
  }

  /** As `join`, and a pair of the other without a match gets `undefined` for this RDD's value. */
  rightOuterJoin<K, V, W>(
    this: RDD<Pair<K, V>>,
    other: RDD<Pair<K, W>>,
    partitions?: Partitions<K>,
  ): RDD<[K, [V | undefined, W]]> {
    const method = 'rightOuterJoin';
    return new RDD(shuffles.join(this.#and(other, method), method, partitions, { keepRight: true }));
  }

  /** As `join`, and a pair of either without a match gets `undefined` for the missing value. */
  fullOuterJoin<K, V, W>(
    this: RDD<Pair<K, V>>,
    other: RDD<Pair<K, W>>,
    partitions?: Partitions<K>,
  ): RDD<[K, [V | undefined, W | undefined]]> {
    const method = 'fullOuterJoin';
    return new RDD(shuffles.join(this.#and(other, method), method, partitions, { keepLeft: true, keepRight: true }));
  }

  /** The pairs whose key is not in the other. */
  subtractByKey<P extends Pair>(this: RDD<P>, other: RDD<Pair>, partitions?: Partitions<P[0]>): RDD<P> {
    return new RDD(sets.subtractByKey(this.#and(other, 'subtractByKey'), partitions));
  }

  /** As `sample`, with a fraction for each key. A key without one is an error. */
  sampleByKey<P extends Pair>(
    this: RDD<P>,
    withReplacement: boolean,
    fractions: Fractions<P[0]>,
    seed?: number,
  ): RDD<P> {
    return new RDD(sampling.sampleByKey(this.#dataset, withReplacement, fractions, seed));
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

  /**
   * The same records, kept under `checkpointDir`. A later program with the same code, captured values and input reuses
   * what is stored, and computes only the rest.
   */
  durable(name: string, options?: DurableOptions): RDD<T> {
    return new RDD(durable(this.#dataset, name, options));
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

  /** How many records there are. */
  count(options?: ActionOptions): Promise<number> {
    return actions.total(this.#dataset, 'count', options);
  }

  /** The first record. An empty RDD is an error. */
  first(options?: ActionOptions): Promise<T> {
    return actions.take(this.#dataset, 'first', 1, options, actions.onlyOf('first')) as Promise<T>;
  }

  /** The first records. It computes only as many partitions as it needs. */
  take(count: number, options?: ActionOptions): Promise<T[]> {
    return actions.take(this.#dataset, 'take', count, options, (records) => records as T[]);
  }

  /** Exactly this many records at random, in random order, or all if there are too few. It takes two jobs. */
  takeSample(withReplacement: boolean, count: number, options?: ActionOptions): Promise<T[]>;
  takeSample(withReplacement: boolean, count: number, seed: number | undefined, options?: ActionOptions): Promise<T[]>;
  takeSample(
    withReplacement: boolean,
    count: number,
    seed?: number | ActionOptions,
    options?: ActionOptions,
  ): Promise<T[]> {
    return sampling.takeSample(
      this.#dataset,
      withReplacement,
      count,
      ...actions.optional<number>(seed, options),
    ) as Promise<T[]>;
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

  /** The smallest records, or those with the smallest keys, smallest first. */
  takeOrdered(count: number, options?: ActionOptions): Promise<T[]>;
  takeOrdered(count: number, key: ((record: T) => unknown) | undefined, options?: ActionOptions): Promise<T[]>;
  takeOrdered(count: number, key?: actions.KeyOrOptions, options?: ActionOptions): Promise<T[]> {
    const order = { method: 'takeOrdered', count, ascending: true };
    return actions.best(this.#dataset, order, key, options, (records) => records as T[]);
  }

  /** Whether there are no records. It stops at the first. */
  isEmpty(options?: ActionOptions): Promise<boolean> {
    return actions.take(this.#dataset, 'isEmpty', 1, options, (records) => records.length === 0);
  }

  /** `fn` must be associative, and may change its first argument. An empty RDD is an error. */
  reduce<R>(this: RDD<R>, fn: (a: R, b: R) => R | Tuples, options?: ActionOptions): Promise<R> {
    return folds.fold(this.#dataset, 'reduce', { add: fn, merge: fn }, 1, options) as Promise<R>;
  }

  /** As `reduce`, from a copy of `zero` in each partition and one more on the driver. */
  fold<R>(this: RDD<R>, zero: NoInfer<R>, fn: (a: R, b: R) => R | Tuples, options?: ActionOptions): Promise<R> {
    return folds.fold(this.#dataset, 'fold', { zero, add: fn, merge: fn }, 1, options) as Promise<R>;
  }

  /** Folds each partition into its own copy of `zero` with `add`, then merges the results in partition order. */
  aggregate<U>(
    zero: U | Tuples,
    add: (total: U, record: T) => NoInfer<U> | Tuples,
    merge: (a: U, b: U) => NoInfer<U> | Tuples,
    options?: ActionOptions,
  ): Promise<U> {
    return folds.fold(this.#dataset, 'aggregate', { zero, add, merge }, 1, options) as Promise<U>;
  }

  /** As `reduce`, but executors do most of the merging, in a tree of at most `depth` levels. Default 2. */
  treeReduce<R>(this: RDD<R>, fn: (a: R, b: R) => R | Tuples, options?: ActionOptions): Promise<R>;
  treeReduce<R>(
    this: RDD<R>,
    fn: (a: R, b: R) => R | Tuples,
    depth: number | undefined,
    options?: ActionOptions,
  ): Promise<R>;
  treeReduce(fn: unknown, depth?: number | ActionOptions, options?: ActionOptions): Promise<unknown> {
    return folds.fold(this.#dataset, 'treeReduce', { add: fn, merge: fn }, ...actions.optional<number>(depth, options));
  }

  /** As `aggregate`, but executors do most of the merging, in a tree of at most `depth` levels. Default 2. */
  treeAggregate<U>(
    zero: U | Tuples,
    add: (total: U, record: T) => NoInfer<U> | Tuples,
    merge: (a: U, b: U) => NoInfer<U> | Tuples,
    options?: ActionOptions,
  ): Promise<U>;
  treeAggregate<U>(
    zero: U | Tuples,
    add: (total: U, record: T) => NoInfer<U> | Tuples,
    merge: (a: U, b: U) => NoInfer<U> | Tuples,
    depth: number | undefined,
    options?: ActionOptions,
  ): Promise<U>;
  treeAggregate(
    zero: unknown,
    add: unknown,
    merge: unknown,
    depth?: number | ActionOptions,
    options?: ActionOptions,
  ): Promise<unknown> {
    return folds.fold(
      this.#dataset,
      'treeAggregate',
      { zero, add, merge },
      ...actions.optional<number>(depth, options),
    );
  }

  /** Calls `fn` on the executors, and awaits what it returns. A retried task calls it again for the same records. */
  forEach(fn: (record: T) => unknown, options?: ActionOptions): Promise<void> {
    return actions.forEach(this.#dataset, 'forEach', fn, options);
  }

  /** Calls `fn` on the executors once for each partition, and awaits what it returns. */
  forEachPartition(fn: (records: PartitionRecords<T>) => unknown, options?: ActionOptions): Promise<void> {
    return actions.forEach(this.#dataset, 'forEachPartition', fn, options);
  }

  /** The values of one key. With a partitioner, only that key's partition is computed. */
  lookup<K, V>(this: RDD<Pair<K, V>>, key: NoInfer<K>, options?: ActionOptions): Promise<V[]> {
    return actions.lookup(this.#dataset, key, options) as Promise<V[]>;
  }

  /** How many pairs each key has. The map finds compound keys by value. */
  async countByKey<K>(this: RDD<Pair<K>>, options?: ActionOptions): Promise<Map<K, number>> {
    return actions.collectAsMap(sets.counts(this.#dataset, 'key', 'countByKey'), 'countByKey', options) as never;
  }

  /** How often each record occurs. The map finds compound keys by value. */
  async countByValue(options?: ActionOptions): Promise<Map<T, number>> {
    return actions.collectAsMap(sets.counts(this.#dataset, 'record', 'countByValue'), 'countByValue', options) as never;
  }

  /** The last value of each key. The map finds compound keys by value. */
  collectAsMap<K, V>(this: RDD<Pair<K, V>>, options?: ActionOptions): Promise<Map<K, V>> {
    return actions.collectAsMap(this.#dataset, 'collectAsMap', options) as Promise<Map<K, V>>;
  }

  /** Estimates `distinct().count()` without a shuffle. `relativeError` is a standard deviation. Default 0.05. */
  countApproxDistinct(options?: ActionOptions): Promise<number>;
  countApproxDistinct(relativeError: number | undefined, options?: ActionOptions): Promise<number>;
  countApproxDistinct(relativeError?: number | ActionOptions, options?: ActionOptions): Promise<number> {
    return statistics.countApproxDistinct(this.#dataset, ...actions.optional<number>(relativeError, options));
  }

  /** Delivers finished partitions in order, and computes a few ahead. Leaving the loop cancels the rest. */
  [Symbol.asyncIterator](): AsyncIterableIterator<T> {
    return this.toLocalIterator();
  }

  /** What `for await` does, with an action's options and a choice of order. */
  toLocalIterator(options?: IteratorOptions): AsyncIterableIterator<T> {
    return iterate(this.#dataset, options) as AsyncIterableIterator<T>;
  }

  // Numbers

  /** 0 for an empty RDD. */
  sum(this: RDD<number>, options?: ActionOptions): Promise<number> {
    return actions.total(this.#dataset, 'sum', options);
  }

  /** NaN for an empty RDD. */
  async mean(this: RDD<number>, options?: ActionOptions): Promise<number> {
    return (await statistics.stats(this.#dataset, 'mean', options)).mean;
  }

  /** The smallest record, or the first with the smallest key. An empty RDD is an error. */
  min(options?: ActionOptions): Promise<T>;
  min(key: ((record: T) => unknown) | undefined, options?: ActionOptions): Promise<T>;
  min(key?: actions.KeyOrOptions, options?: ActionOptions): Promise<unknown> {
    return actions.best(
      this.#dataset,
      { method: 'min', count: 1, ascending: true },
      key,
      options,
      actions.onlyOf('min'),
    );
  }

  /** The largest record, or the first with the largest key. An empty RDD is an error. */
  max(options?: ActionOptions): Promise<T>;
  max(key: ((record: T) => unknown) | undefined, options?: ActionOptions): Promise<T>;
  max(key?: actions.KeyOrOptions, options?: ActionOptions): Promise<unknown> {
    return actions.best(
      this.#dataset,
      { method: 'max', count: 1, ascending: false },
      key,
      options,
      actions.onlyOf('max'),
    );
  }

  /** Of the population: it divides by the count. NaN for an empty RDD. */
  async variance(this: RDD<number>, options?: ActionOptions): Promise<number> {
    return (await statistics.stats(this.#dataset, 'variance', options)).variance;
  }

  /** The square root of `variance`. */
  async stdev(this: RDD<number>, options?: ActionOptions): Promise<number> {
    return (await statistics.stats(this.#dataset, 'stdev', options)).stdev;
  }

  /** The count, sum, mean, extremes and spread, in one pass. */
  stats(this: RDD<number>, options?: ActionOptions): Promise<Stats> {
    return statistics.stats(this.#dataset, 'stats', options);
  }

  /** Counts by bucket: this many even ones from the smallest number to the largest, or those between the given edges. */
  histogram(this: RDD<number>, buckets: number | readonly number[], options?: ActionOptions): Promise<Histogram> {
    return statistics.histogram(this.#dataset, buckets, options);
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
