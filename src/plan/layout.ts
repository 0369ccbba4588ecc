import type { FileSplit } from '../io/contract.ts';
import type { FolderPicker, SourceName } from '../io/index.ts';
import type { Packed } from './packed.ts';
import type { Partitioning } from './partitioning.ts';

/** A partition of one of an RDD's inputs: the input's position, then the partition. */
export type InputPartition = readonly [input: number, partition: number];

/** An RDD's partitions. They are worked out at the first action, as they may depend on files or on the data. */
export interface Layout<Split = unknown> {
  readonly partitionCount: number;
  readonly partitioning?: Partitioning;
  /** How each input is read. By default all are `narrow`, which means in the same task. */
  readonly dependencies?: readonly ('narrow' | 'shuffle' | 'unused')[];
  /** The partitions of narrow inputs that a partition reads. By default, the same partition of each. */
  readsOf?(partition: number): readonly InputPartition[];
  /** What the operator needs for this partition alone. It travels with the task. */
  splitOf?(partition: number): Split;
  /** For progress reports: how much a source's partition holds, in a unit that its operator also counts as it reads. */
  sizeOf?(partition: number): number;
  /** Executors or hosts. */
  preferredLocations?(partition: number): readonly string[];
}

/** What a rerun gives: the same records in the same order, the same records, or neither. Weakest last. */
export const DETERMINISM = ['determinate', 'unordered', 'indeterminate'] as const;
export type Determinism = (typeof DETERMINISM)[number];

export interface LaidOut {
  readonly layout: Layout;
  readonly determinism: Determinism;
  readonly inputs: readonly LaidOut[];
}

export interface Reading {
  readonly format: SourceName;
  readonly options: object;
  readonly skipBadRecords: boolean;
}

/** What a task is told about one file split or partition of a durable RDD. */
export interface DurableUnit {
  readonly key: string;
  /** The names of its stored segments, in order. The last of them need not be the unit's last. */
  readonly segments: readonly string[];
  /** For a unit that is a file's split: that split, or the unit of the durable RDD that reads it. */
  readonly input: FileSplit | DurableUnit | undefined;
  /** Whether it would no longer fit with the other units if it were computed again. */
  readonly isIrreplaceable: boolean;
}

/** The bytes of the file split that a unit is computed from, or 0 if it is a partition. */
export const splitBytesOf = ({ input }: Pick<DurableUnit, 'input'>): number =>
  input === undefined ? 0 : 'path' in input ? input.length : splitBytesOf(input);

/** Some records of `fromAsync`, as a frame of the file on the driver. */
export interface SpooledBatch {
  readonly offset: number;
  readonly length: number;
  readonly count: number;
  /** A hash of the records, by which a later program knows them. */
  readonly digest: string;
}

/** What laying out one RDD may look at or ask for. Its inputs have been laid out already. */
export interface LayoutContext {
  /** What the user called, for errors. */
  readonly method: string;
  readonly inputs: readonly LaidOut[];
  defaultPartitions(): number;
  packKeys<T>(this: void, keys: T): Packed<T>;
  splitFiles(reading: Reading, patterns: readonly string[], pickFolder?: FolderPicker): Promise<Layout<FileSplit[]>>;
  findStored(): Promise<Layout<readonly DurableUnit[]>>;
  /** Makes the statement that a query's task runs. */
  composeQuery(): Promise<Layout>;
  /** Reads the source of `fromAsync` to its end. */
  fillSpool(spoolId: string): Promise<readonly SpooledBatch[]>;
  /** Runs a job, and gives the number of records in each partition of the first input. */
  countRecords(): Promise<number[]>;
  /** Runs a job, and gives for each partition of the first input its number of records, then about `count` keys. */
  sampleKeys(count: number): Promise<unknown[][]>;
}

export const countOf = ({ layout }: LaidOut): number => layout.partitionCount;

/** Where a partition starts and ends, when `length` things are cut evenly. */
export function sliceOf(length: number, partitionCount: number, partition: number): [start: number, end: number] {
  const boundary = (index: number): number => Number((BigInt(index) * BigInt(length)) / BigInt(partitionCount));
  return [boundary(partition), boundary(partition + 1)];
}

export const totalLength = (parts: readonly { readonly length: number }[]): number =>
  parts.reduce((sum, { length }) => sum + length, 0);
