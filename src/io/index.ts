import type { SinkFormat, SinkName, SourceFormat, SourceName } from './contract.ts';
import { jsonLinesSink, jsonLinesSource } from './json-lines.ts';
import { textSink, textSource } from './text.ts';
import { binarySource, wholeTextSource } from './whole-files.ts';

export { checkSinkOptions, checkSourceOptions } from './check-options.ts';
export type { BadRecord, SinkName, SourceName } from './contract.ts';
export { DataError } from './errors.ts';
export type * from './options.ts';

const sources: Partial<Record<SourceName, () => Promise<SourceFormat>>> = {
  text: async () => textSource,
  wholeText: async () => wholeTextSource,
  binary: async () => binarySource,
  jsonLines: async () => jsonLinesSource,
};

const sinks: Partial<Record<SinkName, () => Promise<SinkFormat>>> = {
  text: async () => textSink,
  jsonLines: async () => jsonLinesSink,
};

export const loadSource = (name: SourceName): Promise<SourceFormat> => sources[name]!();
export const loadSink = (name: SinkName): Promise<SinkFormat> => sinks[name]!();
