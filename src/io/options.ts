import type { BadRecord } from './contract.ts';

interface SourceOptions {
  /**
   * How many partitions to read into; fewer when files cannot be split. By default, enough to use every core with
   * about 32 MB at most in each.
   */
  readonly partitions?: number;
}

export type BinaryFilesOptions = SourceOptions;
export type ObjectFileOptions = SourceOptions;

export interface WholeTextFilesOptions extends SourceOptions {
  /** A label that `TextDecoder` knows, such as `'utf-16'` or `'windows-1252'`. Default `'utf-8'`. */
  readonly encoding?: string;
}

export interface TextFileOptions extends WholeTextFilesOptions {
  /** Lines to drop from the top of each file, such as a title. Default 0. */
  readonly skipRows?: number;
  /** The longest line or CSV record allowed. Default 64 MB. */
  readonly maxLineBytes?: number;
  /** `'skip'` or a function carries on past a record that cannot be read. Default `'fail'`. */
  readonly onBadRecord?: 'fail' | 'skip' | ((record: BadRecord) => void);
}

export type JsonLinesOptions = TextFileOptions;

export interface CsvFileOptions extends TextFileOptions {
  /** The character between fields. By default a comma, semicolon, tab or `|`, as each file's first rows show. */
  readonly delimiter?: string;
  /** Whether each file starts with the names of its columns. Without them, they are `_c0`, `_c1`… Default true. */
  readonly header?: boolean;
  /** Names for all the columns, in order, in place of the header's. */
  readonly columns?: readonly string[];
  /** False reads quotes as ordinary text, as some TSV needs. Default `'"'`. */
  readonly quote?: '"' | false;
  /** What stands before a quote inside a quoted field. Spark writes a backslash. Default `'"'`. */
  readonly escape?: '"' | '\\';
  /** Keeps a row whose cells are all empty, as pandas writes a row of nulls. Default false. */
  readonly keepEmptyRows?: boolean;
}

export interface ParquetFileOptions extends SourceOptions {
  /** The columns to read. Default all. */
  readonly columns?: readonly string[];
  /** What a decimal becomes. With `'number'`, the default, one that a number would round is an error. */
  readonly decimals?: 'number' | 'string';
  /**
   * What a date, time or timestamp becomes. `'string'` gives exact ISO 8601 text. `'date'` gives a `Date`, cut to the
   * millisecond. By default a `Date`, with a warning if it loses digits.
   */
  readonly timestamps?: 'date' | 'string';
}

export interface SaveTextOptions {
  /** Compresses each part file. Default false. */
  readonly gzip?: boolean;
}

export type SaveJsonLinesOptions = SaveTextOptions;

export interface SaveCsvOptions extends SaveTextOptions {
  /** The character between fields. Default `','`. */
  readonly delimiter?: string;
  /** Whether each part file starts with the names of its columns. Default true. */
  readonly header?: boolean;
  /** The keys to write, in order. By default every key of every record. */
  readonly columns?: readonly string[];
  /** What stands before a quote inside a quoted field. Spark expects a backslash by default. Default `'"'`. */
  readonly escape?: '"' | '\\';
  /** Puts `'` before text that a spreadsheet would run as a formula. Default true. */
  readonly escapeFormulas?: boolean;
}

/** The type of a Parquet column: a name, `[type]` for a list, or an object for a struct. Any value may be null. */
export type ParquetType =
  | 'string'
  | 'boolean'
  | 'int32'
  | 'int64'
  | 'float'
  | 'double'
  | 'timestamp'
  | 'date'
  | 'binary'
  | readonly [ParquetType]
  | ParquetSchema;

export interface ParquetSchema {
  readonly [column: string]: ParquetType;
}

export interface SaveParquetOptions {
  /** The columns to write and their types. By default those that the records have. */
  readonly schema?: ParquetSchema;
  /** Compresses with gzip in place of Snappy. Default false. */
  readonly gzip?: boolean;
}

export interface SaveObjectOptions {
  /** Compresses the records in each part file. Default false. */
  readonly gzip?: boolean;
}
