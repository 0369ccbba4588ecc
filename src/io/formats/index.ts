import { checkOptions, isPositiveInteger } from '../../check/index.ts';
import type { Checks, Format, Prunes, SinkFormat, SourceFormat } from '../contract.ts';
import { csv } from './csv/index.ts';
import { jsonLines } from './json-lines/index.ts';
import { object } from './object/index.ts';
import { parquet } from './parquet/index.ts';
import { text } from './text/index.ts';
import { binary, wholeText } from './whole-files/index.ts';

export type { CsvFileOptions, SaveCsvOptions } from './csv/options.ts';
export type { JsonLinesOptions, SaveJsonLinesOptions } from './json-lines/index.ts';
export type { ObjectFileOptions, SaveObjectOptions } from './object/index.ts';
export type { ParquetFileOptions, ParquetSchema, ParquetType, SaveParquetOptions } from './parquet/options.ts';
export type { SaveTextOptions, TextFileOptions } from '../lines/options.ts';
export type { BinaryFilesOptions, WholeTextFilesOptions } from './whole-files/index.ts';

/** Every format, under the name by which a plan refers to it. */
const FORMATS = { text, wholeText, binary, jsonLines, csv, parquet, object };

type NameWith<Side extends keyof Format> = {
  [Name in keyof typeof FORMATS]: Side extends keyof (typeof FORMATS)[Name] ? Name : never;
}[keyof typeof FORMATS];

export type SourceName = NameWith<'source'>;
export type SinkName = NameWith<'sink'>;

/** Only the first use of a format waits for the module loader. Later ones resolve without leaving the current turn. */
const loaded = new Map<object, Promise<unknown>>();

function load<Code>(side: { load(): Code | Promise<Code> }): Promise<Code> {
  if (!loaded.has(side)) loaded.set(side, Promise.resolve(side.load()));
  return loaded.get(side) as Promise<Code>;
}

export const loadSource = (name: SourceName): Promise<SourceFormat> => load<SourceFormat>(FORMATS[name].source);
export const loadSink = (name: SinkName): Promise<SinkFormat> => load<SinkFormat>(FORMATS[name].sink);

export const pruningOf = (name: SourceName): Prunes | undefined => (FORMATS[name] as Format).source!.prunes;

export function loadEveryFormat(): Promise<unknown> {
  return Promise.all(Object.values(FORMATS).flatMap((format) => Object.values(format).map(load)));
}

export function checkSourceOptions(name: SourceName, options: unknown): void {
  const { method, checks } = FORMATS[name].source;
  checkOptions(`${method}()`, options, { partitions: isPositiveInteger, ...checks });
}

/** `shared` checks the options that every sink takes, such as `overwrite`. */
export function checkSinkOptions(name: SinkName, options: unknown, shared: Checks = {}): void {
  const { method, checks } = FORMATS[name].sink;
  checkOptions(`${method}()`, options, { ...checks, ...shared });
}
