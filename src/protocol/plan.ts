import type { ImportedModule, Versions } from '../closure/executor-side.ts';
import type { FieldPath, SinkName } from '../io/index.ts';
import type { UserFunction } from '../plan/operators/declaration.ts';
import type { TaskOperator } from '../plan/operators/index.ts';
import type { Combining } from '../plan/operators/keyed.ts';
import type { Folding } from '../plan/operators/partitions.ts';
import type { Packed } from '../plan/packed.ts';
import type { Routing } from '../plan/partitioning.ts';
import type { CacheSpec } from './storage-level.ts';

// What an executor is told about a stage: its part of the plan, and what to do with the last RDD's records.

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
  | { kind: 'forEach' | 'forEachPartition'; fn: UserFunction }
  | { kind: 'run'; fn: UserFunction<[context: unknown, records: unknown]> }
  | ({ kind: 'fold'; method: string } & Folding)
  | { kind: 'sum' }
  | { kind: 'moments'; method: string }
  /** Sends the count of each bucket, as one typed array. */
  | { kind: 'histogram'; edges: readonly number[] }
  /** Sends the registers of a HyperLogLog sketch, as one typed array. */
  | { kind: 'sketch'; indexBits: number }
  /** Sends the values of one key. */
  | { kind: 'lookup'; key: Packed }
  /** Sends the records at these positions, which are listed by partition and in ascending order. */
  | { kind: 'pick'; positions: ReadonlyMap<number, readonly number[]> }
  /** The first records in order, by `key` if there is one. Sends `[key, record]` pairs. */
  | { kind: 'best'; count: number; ascending: boolean; key?: UserFunction; method: string }
  /** Sends the number of records, then up to `count` of their keys. */
  | { kind: 'sampleKeys'; count: number; method: string }
  /** Sends the shape of the records, for a format whose part files must agree. */
  | { kind: 'survey'; format: SinkName; options: object }
  /**
   * Writes part files where no reader looks, and sends a `SavedPart`. Only the driver puts them in place. With
   * `hasFolders` the records are pairs of a folder and a record, sorted by folder.
   */
  | {
      kind: 'save';
      format: SinkName;
      options: object;
      staging: Staging;
      fields: readonly FieldPath[];
      hasFolders: boolean;
      /** The records are pairs of a folder, which may be empty, and a `FilePiece` to write as it is. */
      isEncoded?: boolean;
    };

/** Where the attempts of a save to `path` write: each to a file of its own in `folder`, or to an upload. */
export type Staging = { kind: 'file'; path: string; folder: string } | { kind: 'upload'; path: string };

/** One finished file of a save. */
export interface Receipt {
  readonly partition: number;
  /** The path from the output to the file's folder, such as `day=1/`, or empty. */
  readonly folder: string;
  /** The name of the file, or the id of the upload. */
  readonly id: string;
  readonly tags: readonly string[];
}

export interface SavedPart {
  readonly receipts: readonly Receipt[];
  /** For each of the action's `fields`, whether the part's records have it: see `noteFields`. */
  readonly findings: readonly number[];
  /** The first text with half of a surrogate pair, up to that half. */
  readonly brokenText: string | undefined;
}

/** Receipts are not the user's results, and saving is the very remedy for results that are too large. */
export const sendsResults = (action: Action): boolean => action.kind !== 'save';

export type ActionOf<Kind extends Action['kind']> = Action & { kind: Kind };

/** What an executor does ahead of its first task. */
export interface SetupSpec {
  /** A module has no `file` where executors find it from a working folder of their own. */
  readonly modules: readonly (Omit<ImportedModule, 'file'> & { readonly file?: string })[];
  /** The `setup` function. */
  readonly closure: Uint8Array | undefined;
}

/** A durable RDD runs the per-record operators above it by itself, so that it can start them at any input record. */
export interface DurableSpec {
  readonly folder: string;
  /** Where units are splits of files: the RDD that reads those. Otherwise records come from the node's one input. */
  readonly source: NodeSpec | undefined;
  readonly chain: readonly NodeSpec[];
  /** Whether a unit's input comes in a fixed order, so that part of a unit can be stored. */
  readonly isResumable: boolean;
}

export interface NodeSpec {
  readonly rddId: number;
  readonly method: string;
  readonly operator: TaskOperator;
  /** Each is computed in the same task, or read from a shuffle. */
  readonly inputs: readonly ({ readonly rddId: number } | { readonly shuffleId: number })[];
  readonly cache: CacheSpec | undefined;
  readonly durable: DurableSpec | undefined;
  /** Whether a rerun gives the same records in the same order. */
  readonly determinate: boolean;
  /** For a cached RDD: the partitions whose accumulator updates the driver has merged, with all that were made upstream. */
  readonly counted?: ReadonlySet<number>;
  /** It was fully cached, so its operator and inputs were left out. The driver's `lineage` gives them. */
  readonly isCut?: boolean;
}

/** Everything that the tasks of a stage attempt have in common. It is serialised once and sent once per executor. */
export interface TaskBinary {
  readonly rddId: number;
  readonly nodes: readonly NodeSpec[];
  readonly body: ShuffleWrite | Action;
  /** All that is packed in the nodes and the body, each with the objects that it has in common with the others. */
  readonly closures: ReadonlyMap<Packed, Versions | undefined>;
  /** The broadcasts that the closures refer to. One that another holds comes first. */
  readonly broadcastIds: readonly string[];
  readonly setup: SetupSpec | undefined;
}

/** Names one partition of one RDD: for its split, and for the accumulator updates made while computing it. */
export function partitionKey(rddId: number, partition: number): string {
  return `${rddId}:${partition}`;
}

/** The scope of updates made by an action's own function, or by map-side combining. */
export const BODY_SCOPE = 'body';

export function partFileName(partition: number, extension: string): string {
  return `part-${String(partition).padStart(5, '0')}${extension}`;
}
