import type { ParquetFileOptions } from './options.ts';

/** What the values of one file are read with. */
export interface Reading {
  readonly options: ParquetFileOptions;
  /** The program that wrote the file, as it names itself. */
  readonly writer: string;
  readonly warn?: (message: string) => void;
}

/** How a stored value becomes a record's. With neither function, the stored value is used as it is. */
export interface LeafType {
  /** Gives an immutable value, so the records that have one dictionary entry may share the result. */
  readonly toPrimitive?: (stored: never) => unknown;
  /** Whether `toPrimitive` only decodes UTF-8, so that it can be left out for bytes that are known to be valid. */
  readonly isText?: boolean;
  /** Called anew for each record, which then owns the result. */
  readonly toObject?: (stored: never) => unknown;
}
