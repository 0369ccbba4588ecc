import type { HiveReadOptions, HiveSaveOptions } from '../../hive.ts';
import type { SaveTextOptions, TextFileOptions } from '../../lines/options.ts';

export interface CsvFileOptions extends TextFileOptions, HiveReadOptions {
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

export interface SaveCsvOptions extends SaveTextOptions, HiveSaveOptions {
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
