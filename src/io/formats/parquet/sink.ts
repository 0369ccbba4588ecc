import type { SinkFormat } from '../../contract.ts';
import { DataError } from '../../errors.ts';
import { columnsInFiles } from '../../hive.ts';
import { ParquetFileWriter } from './file-writer.ts';
import type { SaveParquetOptions } from './options.ts';
import { toRow } from '../../rows.ts';
import { type Columns, fieldsIn, merge, observeRow, type Shape, typeOf } from './schema.ts';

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
    const columns = Object.fromEntries(names.map((name) => [name, schema[name]!]));
    const writer = new ParquetFileWriter(file, columns, gzip === true);
    for await (const batch of batches) await writer.write(batch);
    await writer.finish();
  },

  survey: {
    isNeeded: ({ schema }) => schema === undefined,
    async scan(batches, { partitionBy = [] }) {
      const found = { shape: new Map<string, Shape>(), hasObjects: false, hasOthers: false };
      for await (const batch of batches) {
        for (const record of batch) {
          const row = toRow(record);
          if (row === record) found.hasObjects = true;
          else found.hasOthers = true;
          observeRow(found.shape, row, partitionBy);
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
