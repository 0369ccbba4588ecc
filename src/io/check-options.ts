import {
  type Check,
  checkOptions,
  either,
  isBoolean,
  isCount,
  isFunction,
  isIntegerBetween,
  isObject,
  isPositiveInteger,
  oneOf,
} from '../check/index.ts';
import type { SinkName, SourceName } from './contract.ts';
import { encodingName } from './lines/encoding.ts';

type Checks = Readonly<Record<string, Check>>;

const isEncoding: Check = {
  expected: "an encoding that TextDecoder knows, such as 'utf-16' or 'windows-1252'",
  test(value) {
    try {
      return typeof value === 'string' && encodingName(value) !== '';
    } catch {
      return false;
    }
  },
};

const isDelimiter: Check = {
  expected: 'one ASCII character other than a quote, a backslash or a line break',
  test: (value) => typeof value === 'string' && value.length === 1 && value < '\x80' && !'"\\\r\n'.includes(value),
};

const isNames: Check = {
  expected: 'an array of one or more different names',
  test: (value) =>
    Array.isArray(value) &&
    value.length > 0 &&
    new Set(value.filter((name) => typeof name === 'string')).size === value.length,
};

const PARQUET_TYPES = ['string', 'boolean', 'int32', 'int64', 'float', 'double', 'timestamp', 'date', 'binary'];

function isParquetType(type: unknown): boolean {
  if (typeof type === 'string') return PARQUET_TYPES.includes(type);
  return Array.isArray(type) ? type.length === 1 && isParquetType(type[0]) : isSchema.test(type);
}

const isSchema: Check = {
  expected: `an object that gives each column a type: ${PARQUET_TYPES.join(', ')}, [type] or another such object`,
  test(value) {
    const types = isObject.test(value) ? Object.values(value as object) : [];
    return types.length > 0 && types.every(isParquetType);
  },
};

const anyFile: Checks = { partitions: isPositiveInteger };
const lines: Checks = {
  ...anyFile,
  encoding: isEncoding,
  skipRows: isCount,
  // A line must fit in a string.
  maxLineBytes: isIntegerBetween(1, 500 << 20),
  onBadRecord: either(oneOf('fail', 'skip'), isFunction),
};
const csv: Checks = { delimiter: isDelimiter, header: isBoolean, columns: isNames, escape: oneOf('"', '\\') };
const gzip = isBoolean;

const SOURCES: Record<SourceName, [string, Checks]> = {
  text: ['textFile()', lines],
  wholeText: ['wholeTextFiles()', { ...anyFile, encoding: isEncoding }],
  binary: ['binaryFiles()', anyFile],
  jsonLines: ['jsonLines()', lines],
  csv: ['csvFile()', { ...lines, ...csv, quote: oneOf('"', false), keepEmptyRows: isBoolean }],
  parquet: [
    'parquetFile()',
    { ...anyFile, columns: isNames, decimals: oneOf('number', 'string'), timestamps: oneOf('date', 'string') },
  ],
  object: ['objectFile()', anyFile],
};

const SINKS: Record<SinkName, [string, Checks]> = {
  text: ['saveAsTextFile()', { gzip }],
  jsonLines: ['saveAsJsonLines()', { gzip }],
  csv: ['saveAsCsv()', { gzip, ...csv, escapeFormulas: isBoolean }],
  parquet: ['saveAsParquet()', { gzip, schema: isSchema }],
  object: ['saveAsObjectFile()', { gzip }],
};

export function checkSourceOptions(name: SourceName, options: unknown): void {
  const [where, checks] = SOURCES[name];
  checkOptions(where, options, checks);
}

/** `shared` checks the options that every sink takes, such as `overwrite`, if the caller has left them in. */
export function checkSinkOptions(name: SinkName, options: unknown, shared: Checks = {}): void {
  const [where, checks] = SINKS[name];
  checkOptions(where, options, { ...checks, ...shared });
}
