import type { SinkFormat, SinkName, SourceFormat, SourceName } from './contract.ts';
import { csvSink } from './formats/csv/sink.ts';
import { jsonLinesSink, jsonLinesSource } from './formats/json-lines/index.ts';
import { textSink, textSource } from './lines/index.ts';
import { binarySource, wholeTextSource } from './formats/whole-files/index.ts';

export { checkSinkOptions, checkSourceOptions } from './check-options.ts';
export type { BadRecord, SinkName, SourceName } from './contract.ts';
export { DataError } from './errors.ts';
export { absentFields, noteFields } from './fields.ts';
export type * from './options.ts';

/** Only the first call waits for the module loader; later ones resolve without leaving the current turn. */
function once<Value>(load: () => Promise<Value>): () => Promise<Value> {
  let loading: Promise<Value> | undefined;
  return () => (loading ??= load());
}

const sources: Record<SourceName, () => Promise<SourceFormat>> = {
  text: async () => textSource,
  wholeText: async () => wholeTextSource,
  binary: async () => binarySource,
  jsonLines: async () => jsonLinesSource,
  csv: once(async () => (await import('./formats/csv/source.ts')).csvSource),
  parquet: once(async () => (await import('./formats/parquet/source.ts')).parquetSource),
  object: once(async () => (await import('./formats/object/index.ts')).objectSource),
};

const sinks: Record<SinkName, () => Promise<SinkFormat>> = {
  text: async () => textSink,
  jsonLines: async () => jsonLinesSink,
  csv: async () => csvSink,
  parquet: once(async () => (await import('./formats/parquet/sink.ts')).parquetSink),
  object: once(async () => (await import('./formats/object/index.ts')).objectSink),
};

export const loadSource = (name: SourceName): Promise<SourceFormat> => sources[name]();
export const loadSink = (name: SinkName): Promise<SinkFormat> => sinks[name]();
