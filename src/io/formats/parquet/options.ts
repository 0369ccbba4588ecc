import type { SourceOptions } from '../../contract.ts';
import type { HiveReadOptions, HiveSaveOptions } from '../../hive.ts';

export interface ParquetFileOptions extends SourceOptions, HiveReadOptions {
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
  | `decimal(${number},${number})`
  | readonly [ParquetType]
  | ParquetSchema;

export interface ParquetSchema {
  readonly [column: string]: ParquetType;
}

export interface SaveParquetOptions extends HiveSaveOptions {
  /** The columns to write and their types. By default those that the records have. */
  readonly schema?: ParquetSchema;
  /** Compresses with gzip in place of Snappy. Default false. */
  readonly gzip?: boolean;
}
