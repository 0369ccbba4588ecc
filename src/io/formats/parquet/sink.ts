import { gzipSync } from 'node:zlib';
import { ByteWriter, type ColumnSource, ParquetWriter } from 'hyparquet-writer';
import type { SinkFormat } from '../../contract.ts';
import { DataError } from '../../errors.ts';
import { columnsInFiles } from '../../hive.ts';
import type { SaveParquetOptions } from './options.ts';
import { isStruct, toRow, valuesOf } from '../../rows.ts';
import { type Columns, conformer, fieldsIn, merge, observeRow, schemaElements, type Shape, typeOf } from './schema.ts';

/** Roughly what the values of a row group may take in memory before it is written. */
const GROUP_BYTES = 16 << 20;

function hasNegativeZero(value: unknown): boolean {
  if (typeof value !== 'object') return Object.is(value, -0);
  if (Array.isArray(value)) return value.some(hasNegativeZero);
  return isStruct(value) && Object.values(value).some(hasNegativeZero);
}

/** hyparquet-writer's dictionaries take 0 and -0 for one value, so a column with -0 in it is written without one. */
const withEncoding = (column: ColumnSource): ColumnSource =>
  hasNegativeZero(column.data) ? { ...column, encoding: 'PLAIN' } : column;

export interface Survey {
  readonly shape: Shape;
  readonly hasObjects: boolean;
  readonly hasOthers: boolean;
}

type SinkOptions = Omit<SaveParquetOptions, 'schema'> & { readonly schema?: Columns };

export const parquetSink: SinkFormat<SinkOptions, Survey> = {
  extension: () => '.parquet',
  fieldsOf: ({ schema = {} }) => fieldsIn(schema),

  async write(batches, options, file) {
    const { schema, gzip } = options;
    if (!schema) throw new Error('The schema of a Parquet file must be settled before it is written.');
    const names = columnsInFiles(Object.keys(schema), options);
    const bytes = new ByteWriter();
    const writer = new ParquetWriter({
      writer: bytes,
      schema: schemaElements(Object.fromEntries(names.map((name) => [name, schema[name]!]))),
      codec: gzip ? 'GZIP' : 'SNAPPY',
      compressors: { GZIP: (page) => gzipSync(page) },
    });
    const drain = async (): Promise<void> => {
      await file.write(bytes.getBytes());
      bytes.index = 0;
    };
    const columnData = names.map((name) => ({ name, data: [] as unknown[] }));
    const meter = { bytes: 0, onText: file.onText };
    const conformers = names.map((name) => conformer(schema[name]!, name, meter));
    const writeGroup = async (): Promise<void> => {
      await writer.write({ columnData: columnData.map(withEncoding), rowGroupSize: Infinity });
      for (const column of columnData) column.data = [];
      meter.bytes = 0;
      await drain();
    };

    for await (const batch of batches) {
      for (const record of batch) {
        const values = valuesOf(record, names);
        columnData.forEach(({ data }, index) => data.push(conformers[index]!(values[index])));
        if (meter.bytes >= GROUP_BYTES) await writeGroup();
      }
    }
    await writeGroup();
    await writer.finish();
    await drain();
  },

  survey: {
    isNeeded: ({ schema }) => schema === undefined,
    async scan(batches, { partitionBy = [] }) {
      const found = { shape: new Map<string, Shape>(), hasObjects: false, hasOthers: false };
      for await (const batch of batches) {
        for (const record of batch) {
          found[isStruct(record) ? 'hasObjects' : 'hasOthers'] = true;
          observeRow(found.shape, toRow(record), partitionBy);
        }
      }
      return found.hasObjects || found.hasOthers ? found : { ...found, shape: null };
    },
    settle(surveys, options) {
      if (surveys.some((survey) => survey.hasObjects) && surveys.some((survey) => survey.hasOthers)) {
        throw new DataError('Cannot save as Parquet: only some records are objects. Map them all to objects.');
      }
      const shape = surveys.reduce((all: Shape, survey) => merge(all, survey.shape), null);
      // A Parquet file must have a column, and an invented one would clash with the files that are read beside it.
      return shape === null ? undefined : { ...options, schema: typeOf(shape) as Columns };
    },
  },
};
