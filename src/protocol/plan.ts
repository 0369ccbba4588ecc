import type { ImportedModule, Versions } from '../closure/executor-side.ts';
import type { SinkName, SourceName } from '../io/index.ts';
import type { CacheSpec } from './storage-level.ts';

// What an executor is told about a stage. The user's functions and values are not in these descriptions: they travel
// beside them as closures, under the names given in the comments.

/** Per-record operators. A chain of them is fused into one loop. */
export type StepOperator =
  /** Closure `fn`. `method` is what the user called, for errors. */
  | { kind: 'map' | 'filter' | 'flatMap' | 'mapValues' | 'flatMapValues' | 'keyBy'; method: string }
  | { kind: 'keys' | 'values'; method: string }
  /** Gives each record a target partition as its key, in turn. */
  | { kind: 'roundRobin'; partitionCount: number }
  /** Gives each record its own partition as its key. */
  | { kind: 'keyByPartition'; method: string }
  /** Turns the two groups of a cogroup into joined pairs. A side that is kept needs no match. */
  | { kind: 'joinGroups'; keepLeft: boolean; keepRight: boolean }
  /** Gives the left values of a cogroup that have no match on the right. */
  | { kind: 'unmatched' }
  /** Makes a pair of a number and, as its key, the whole record or the record's own key. */
  | { kind: 'mark'; of: 'record' | 'key'; mark: number; method: string }
  /** Of marked pairs, keeps those with this mark. */
  | { kind: 'havingMark'; mark: number }
  /** Gives each pair as many times as its mark says. */
  | { kind: 'repeatByMark' }
  /** Keeps a record if its random number is at least `from` and less than `to`. */
  | { kind: 'sampleRange'; seed: number; from: number; to: number }
  /** Without a `fraction`, closure `fractions` lists `[key, fraction]` pairs. */
  | { kind: 'sample'; seed: number; withReplacement: boolean; fraction?: number };

/** The numbers for one partition's records. With a `count`, any other number of records is an error. */
export interface Numbering {
  readonly first: number;
  readonly step: number;
  readonly count?: number;
}

/** How a partition becomes one total: by closure `fn`, from closure `zero` or else from its first record. */
export interface Folding {
  readonly hasZero: boolean;
  readonly method: string;
}

export interface CommandSpec {
  /** A line for the shell, or a program and its arguments. */
  readonly command: string | readonly string[];
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

export interface Reading {
  readonly format: SourceName;
  readonly options: object;
  readonly skipBadRecords: boolean;
  /** Whether executors may have other files than the driver. */
  readonly onCluster: boolean;
}

/** How one input of a keyed operator arrives: through a shuffle, or from a parent that is already partitioned so. */
export type KeyedInput = { shuffleId: number } | { parent: number };

export type PartitionOperator =
  /** The split is the partition's encoded batches. */
  | { kind: 'parallelize' }
  | { kind: 'range'; start: number; step: number }
  /** The split is a list of file splits. Closure `onBadRecord`, if the user gave a function. */
  | ({ kind: 'files' } & Reading)
  /** The split is a probe of that format, and the one record is its finding. */
  | ({ kind: 'probe' } & Reading)
  /** The split is the path of the partition's file. */
  | { kind: 'checkpoint'; onCluster: boolean }
  /** Stands for the lineage that a local checkpoint cut off. */
  | { kind: 'lostLineage' }
  /** Closure `fn`. */
  | { kind: 'mapPartitions'; withIndex: boolean }
  | { kind: 'mapAsync'; concurrency: number }
  | { kind: 'mapBatches'; size: number | undefined }
  | { kind: 'glom' }
  /** The split is a `Numbering`. */
  | { kind: 'numbered' }
  | ({ kind: 'pipe' } & CommandSpec)
  /** Gives the partition's number and its total, if it has one. */
  | ({ kind: 'partial' } & Folding)
  /** The split of these is the parent partitions to read. `zipPartitions` has closure `fn`. */
  | { kind: 'concat' | 'zip' | 'zipPartitions' | 'cartesian' }
  | { kind: 'shuffled'; input: KeyedInput; method: string; sort?: 'ascending' | 'descending' }
  /** Closures as for `Combining`. */
  | { kind: 'combine'; input: KeyedInput; method: string; combining: Combining }
  /** With one input the groups are arrays of values, and with several they are arrays of such arrays. */
  | { kind: 'group'; inputs: KeyedInput[]; method: string };

export type Operator = StepOperator | PartitionOperator;

export type OperatorOf<Kind extends Operator['kind']> = Operator & { kind: Kind };

/**
 * Where a key's first combiner comes from: its first value (closure `merge`), a zero (`zero`, `add`, `merge`) or a
 * function (`create`, `add`, `merge`). Marks need no closure: they are added up, or their bits are joined.
 */
export type Combining = 'reduce' | 'aggregate' | 'combine' | 'addMarks' | 'joinMarks';

/** How a key finds its partition. `range` has closure `bounds`, `custom` has `partitioner`; a `direct` key is its own. */
export type Routing = { kind: 'hash' | 'custom' | 'direct' } | { kind: 'range'; ascending: boolean };

export interface ShuffleWrite {
  readonly kind: 'shuffle';
  readonly shuffleId: number;
  readonly partitionCount: number;
  readonly routing: Routing;
  readonly method: string;
  /** Present when values are combined on the map side. */
  readonly combining?: Combining;
}

/** What a ResultTask does with its partition. Each sends back a list of values. */
export type Action =
  | { kind: 'collect' | 'count' }
  | { kind: 'take'; count: number }
  /** Closure `fn`. */
  | { kind: 'forEach' | 'forEachPartition' | 'run' }
  | ({ kind: 'fold' } & Folding)
  | { kind: 'sum' }
  | { kind: 'moments'; method: string }
  /** Sends the count of each bucket, as one typed array. */
  | { kind: 'histogram'; edges: readonly number[] }
  /** Sends the registers of a HyperLogLog sketch, as one typed array. */
  | { kind: 'sketch'; indexBits: number }
  /** Sends the values of closure `key`. */
  | { kind: 'lookup' }
  /** Sends the records at these positions, which are listed by partition and in ascending order. */
  | { kind: 'pick'; positions: ReadonlyMap<number, readonly number[]> }
  /** The first records in order, by closure `key` if there is one. Sends `[key, record]` pairs. */
  | { kind: 'best'; count: number; ascending: boolean; method: string }
  /** Sends the number of records, then up to `count` of their keys. */
  | { kind: 'sampleKeys'; count: number; method: string }
  /** Sends the shape of the records, for a format whose part files must agree. */
  | { kind: 'survey'; format: SinkName }
  /** Writes a part where no reader looks, and sends a `SavedPart`. Only the driver puts parts in place. */
  | { kind: 'save'; format: SinkName; options: object; staging: Staging };

/** Where the attempts of a save to `path` write: each to a file of its own in `folder`, or to an upload. */
export type Staging =
  { kind: 'file'; path: string; folder: string; onCluster: boolean } | { kind: 'upload'; path: string };

export interface Receipt {
  /** The name of the file, or the id of the upload. */
  readonly id: string;
  readonly tags: readonly string[];
}

export interface SavedPart extends Receipt {
  /** For each field that the options name, whether the part's records have it: see `noteFields`. */
  readonly findings: readonly number[];
  /** The first text with half of a surrogate pair, up to that half. */
  readonly brokenText: string | undefined;
}

/** Receipts are not the user's results, and saving is the very remedy for results that are too large. */
export const sendsResults = (action: Action): boolean => action.kind !== 'save';

export type ActionOf<Kind extends Action['kind']> = Action & { kind: Kind };

/** `shared` names the objects that a closure has in common with others of the stage. */
export type ClosureBytes = Readonly<
  Record<string, { readonly bytes: Uint8Array; readonly shared: Versions | undefined }>
>;

/** What an executor does ahead of its first task. */
export interface SetupSpec {
  /** A module has no `file` where executors find it from a working folder of their own. */
  readonly modules: readonly (Omit<ImportedModule, 'file'> & { readonly file?: string })[];
  /** The `setup` function. */
  readonly closure: Uint8Array | undefined;
}

export interface NodeSpec {
  readonly rddId: number;
  readonly operator: Operator;
  readonly closures: ClosureBytes;
  /** The narrow parents, by id. */
  readonly parents: readonly number[];
  readonly cache: CacheSpec | undefined;
  /** Whether a rerun gives the same records in the same order. */
  readonly determinate: boolean;
}

/** Everything that the tasks of a stage attempt have in common. It is serialised once and sent once per executor. */
export interface TaskBinary {
  readonly rddId: number;
  readonly nodes: readonly NodeSpec[];
  readonly body: ShuffleWrite | Action;
  readonly closures: ClosureBytes;
  /** The broadcasts that the closures refer to. One that another holds comes first. */
  readonly broadcastIds: readonly string[];
  readonly setup: SetupSpec | undefined;
}

/** A partition of one of a node's parents: the parent's position, then the partition. */
export type ParentPartition = readonly [parent: number, partition: number];

/** Names one partition of one RDD: for its split, and for the accumulator updates made while computing it. */
export function partitionKey(rddId: number, partition: number): string {
  return `${rddId}:${partition}`;
}

/** The scope of updates made by an action's own function, or by map-side combining. */
export const BODY_SCOPE = 'body';

export function partFileName(partition: number, extension: string): string {
  return `part-${String(partition).padStart(5, '0')}${extension}`;
}
