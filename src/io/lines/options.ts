import { type Check, either, isCount, isFunction, isIntegerBetween, oneOf } from '../../check/index.ts';
import type { BadRecord, Checks, SourceOptions } from '../contract.ts';
import { encodingName } from './encoding.ts';

export interface EncodedFileOptions extends SourceOptions {
  /** A label that `TextDecoder` knows, such as `'utf-16'` or `'windows-1252'`. Default `'utf-8'`. */
  readonly encoding?: string;
}

export interface TextFileOptions extends EncodedFileOptions {
  /** Lines to drop from the top of each file, such as a title. Default 0. */
  readonly skipRows?: number;
  /** The longest line or CSV record allowed. Default 64 MB. */
  readonly maxLineBytes?: number;
  /** `'skip'` or a function carries on past a record that cannot be read. Default `'fail'`. */
  readonly onBadRecord?: 'fail' | 'skip' | ((record: BadRecord) => void);
}

export interface SaveTextOptions {
  /** Compresses each part file. Default false. */
  readonly gzip?: boolean;
}

export const isEncoding: Check = {
  expected: "an encoding that TextDecoder knows, such as 'utf-16' or 'windows-1252'",
  test(value) {
    try {
      return typeof value === 'string' && encodingName(value) !== '';
    } catch {
      return false;
    }
  },
};

export const TEXT_FILE_CHECKS: Checks = {
  encoding: isEncoding,
  skipRows: isCount,
  // A line must fit in a string.
  maxLineBytes: isIntegerBetween(1, 500 << 20),
  onBadRecord: either(oneOf('fail', 'skip'), isFunction),
};
