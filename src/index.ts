export type { StoryEntry } from './actors/stories.ts';
export { ClosureError } from './closure/executor-side.ts';
export type { NatsOptions } from './cluster/access.ts';
export type { Context, ContextEvents, KillOptions, SqlTag } from './context/context.ts';
export { createContext } from './context/create-context.ts';
export type { ContextOptions } from './context/options.ts';
export { perExecutor, type PerExecutor } from './executor/per-executor.ts';
export { BarrierTaskContext, TaskContext } from './executor/task-context.ts';
export type { ExecutorMetrics, InputFile, MemoryUse } from './executor/task-context.ts';
export type {
  BadRecord,
  BinaryFilesOptions,
  CsvFileOptions,
  FolderColumns,
  JsonLinesOptions,
  ObjectFileOptions,
  ParquetFileOptions,
  ParquetSchema,
  ParquetType,
  SaveCsvOptions,
  SaveJsonLinesOptions,
  SaveObjectOptions,
  SaveParquetOptions,
  SaveTextOptions,
  TextFileOptions,
  WholeTextFilesOptions,
} from './io/index.ts';
export type { PartitionRecords } from './pipeline/records.ts';
export { JobFailedError } from './protocol/errors.ts';
export type { TaskMetrics } from './protocol/metrics.ts';
export type { BlockStatus, StorageLevel } from './protocol/storage-level.ts';
export type { RunJobOptions } from './rdd/actions.ts';
export type { Paths } from './rdd/file-sources.ts';
export type { BarrierRDD, RDD } from './rdd/rdd.ts';
export type { SqlOptions } from './rdd/sql.ts';
export type {
  ActionOptions,
  DurableOptions,
  Fractions,
  FromAsyncOptions,
  Histogram,
  IteratorOptions,
  MapAsyncOptions,
  MapBatchesOptions,
  MapPartitionsOptions,
  OrderOptions,
  Pair,
  Partitions,
  PipeOptions,
  RateLimitOptions,
  Records,
  SaveOptions,
  SortOptions,
  Stats,
} from './rdd/types.ts';
export type {
  AccumulatorUpdate,
  AttemptEndEvent,
  AttemptStartEvent,
  BlockUpdatedEvent,
  DurableEvent,
  ExecutorAddedEvent,
  ExecutorLostEvent,
  JobEndEvent,
  JobStartEvent,
  StageEndEvent,
  StageProgressEvent,
  StageStartEvent,
} from './scheduler/events.ts';
export type { Accumulator, AccumulatorOptions, Broadcast } from './scheduler/data/shared-values.ts';
export { HashPartitioner, type Partitioner } from './plan/partitioner.ts';
export { RangePartitioner, type RangePartitionerOptions } from './plan/range-partitioner.ts';
