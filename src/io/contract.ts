import type { Check } from '../check/index.ts';
import type { Condition } from '../closure/outline.ts';
import type { FileWriter, InputFiles } from '../ports/index.ts';
import type { FieldPath } from './fields.ts';
import type { Positions } from './positions.ts';

/** What the `index.ts` of a format's folder exports, for `formats/index.ts` to register. */
export interface Format {
  readonly source?: FormatSide<SourceFormat> & { readonly prunes?: Prunes };
  readonly sink?: FormatSide<SinkFormat>;
}

/** What the functions after a reader are known not to need. The reader may leave it out, and need not. */
export interface Pruning {
  /** The only fields that they read. */
  readonly fields?: readonly string[];
  /** A row that fails it is dropped before anything else sees it. */
  readonly condition?: Condition;
  /** Only the keys of the records and the types of their values matter, so one may stand for all that are like it. */
  readonly isSurvey?: boolean;
}

/** How much of a `Pruning` a reader makes use of. */
export type Prunes = 'fields' | 'fieldsAndRows';

interface FormatSide<Code> {
  /** The public method, such as `csvFile`, which messages name. */
  readonly method: string;
  /** A check for each option of the format's own. Any other option is refused. */
  readonly checks: Checks;
  /** Called at the first use. Code that needs a package is imported here, so that `import 'stagelet'` stays quick. */
  load(): Code | Promise<Code>;
}

export type Checks = Readonly<Record<string, Check>>;

/** The options that every reader takes. */
export interface SourceOptions {
  /**
   * How many partitions to read into; fewer when files cannot be split. By default, enough to use every core with
   * about 32 MB at most in each.
   */
  readonly partitions?: number;
}

/** A range of one file. A record belongs to the split in which it starts. Formats may add plain data of their own. */
export interface FileSplit {
  readonly path: string;
  readonly offset: number;
  readonly length: number;
}

/** The values that the folders in a file's path stand for. Null is Hive's `__HIVE_DEFAULT_PARTITION__`. */
export type FolderColumns = Readonly<Record<string, string | null>>;
export type FolderPicker = (columns: FolderColumns) => unknown;

export interface PlanEnvironment<Probe = unknown, Finding = unknown> {
  readonly input: InputFiles;
  /** The partition count to aim for when the user gave none. */
  readonly defaultPartitions: number;
  /** The function given as `hivePartitioning`, which stays on the driver. */
  readonly pickFolder?: FolderPicker;
  /** Runs the format's `probe` on the executors, one task each, for plans that must look at every byte first. */
  probe(probes: readonly Probe[]): Promise<Finding[]>;
}

/** A record that could not be read. */
export interface BadRecord {
  readonly file: string;
  /** Counted from 1 in the whole file. */
  readonly line: number;
  readonly text: string;
  readonly message: string;
}

/** Where a record starts, counted from 1 in the whole file. */
export type Place = { readonly line: number } | { readonly row: number };

export interface ReadEnvironment {
  /** Files opened here are closed when the attempt ends, and their reads are counted and checked for a kill. */
  readonly input: Pick<InputFiles, 'open'>;
  readonly pruning?: Pruning;
  /** Present when the user asked to carry on past bad records. Without it, the reader throws at the first. */
  readonly onBadRecord?: (record: BadRecord) => void | Promise<void>;
  /** A format that has `placeOf` calls this just before it yields a batch, with the positions of that batch's records. */
  readonly onPositions?: (positions: Positions) => void;
  /** Hears how many of the split's bytes the records so far stand for, where that is not how many have been read. */
  readonly onProgress?: (bytes: number) => void;
  /** Tells the user of a doubt that does not stop the reading. The driver drops repeats of a message. */
  readonly warn?: (message: string) => void;
}

/** One way of reading files. Options and splits are plain data, since they cross to the executors. */
export interface SourceFormat<
  Options = unknown,
  Split extends FileSplit = FileSplit,
  Probe = unknown,
  Finding = unknown,
> {
  /** On the driver, at the first action: the splits of each partition, in order. */
  plan(patterns: readonly string[], options: Options, environment: PlanEnvironment<Probe, Finding>): Promise<Split[][]>;
  probe?(probe: Probe, options: Options, environment: ReadEnvironment): Promise<Finding>;
  /** On an executor: the records of one split, in batches that the caller may keep. No two share an object. */
  read(split: Split, options: Options, environment: ReadEnvironment): AsyncIterable<unknown[]>;
  /** After a failure: what a position that `read` gave for the split comes to in the whole file. */
  placeOf?(position: number, split: Split, options: Options, environment: ReadEnvironment): Promise<Place>;
}

/** What a source offers if a sample of its records can be had without reading them all. */
export interface Excerpting<Options = unknown, Split extends FileSplit = FileSplit> {
  /** Whether any range within the split can be read as a split too, with nothing changed but its offset and length. */
  canCut(split: Split, options: Options): boolean;
}

/** A pass over every record before any is written, for formats whose part files must agree on their columns. */
export interface Survey<Options, Shape> {
  /** False when the options already give the columns. */
  isNeeded(options: Options): boolean;
  /** On an executor: the shape of one partition's records, as plain data. */
  scan(batches: AsyncIterable<readonly unknown[]>, options: Options): Promise<Shape>;
  /** On the driver: the options to write with, given the shape of each partition in order, or none for no part files. */
  settle(shapes: readonly Shape[], options: Options): Options | undefined;
}

/** One way of writing a partition to a part file. */
export interface SinkFormat<Options = unknown, Shape = unknown> {
  readonly survey?: Survey<Options, Shape>;
  /** The fields that the options name, for a format that takes its values by key. */
  fieldsOf?(options: Options): FieldPath[];
  /** The end of a part file's name, such as `.csv.gz`. */
  extension(options: Options): string;
  /** On an executor. The caller opens, closes and commits the file. */
  write(batches: AsyncIterable<readonly unknown[]>, options: Options, file: SinkFile): Promise<void>;
}

export interface SinkFile extends Pick<FileWriter, 'write'> {
  /** Hears of each text that is about to be written as UTF-8, which cannot hold every string. */
  onText?(text: string): void;
}
