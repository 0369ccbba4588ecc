import { type AsyncBuffer, parquetMetadataAsync, parquetRead, parquetSchema, type RowGroup } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import type { FileReader } from '../../ports/index.ts';
import type { SourceFormat } from '../contract.ts';
import { unreadable } from '../errors.ts';
import type { ParquetFileOptions } from '../options.ts';
import { recordMaker } from '../rows.ts';
import { openSplit, planSplits, type SizedSplit } from '../splits.ts';
import { converter } from './values.ts';

const BATCH_ROWS = 1024;

/** As in Spark, a row group belongs to the split that holds its middle. */
function middleOf({ columns }: RowGroup): number {
  const chunks = columns.map((column) => column.meta_data!);
  const start = Number(chunks[0]!.dictionary_page_offset || chunks[0]!.data_page_offset);
  return start + Math.floor(chunks.reduce((bytes, chunk) => bytes + Number(chunk.total_compressed_size), 0) / 2);
}

async function* readGroups(
  file: AsyncBuffer,
  split: SizedSplit,
  options: ParquetFileOptions,
): AsyncGenerator<unknown[]> {
  const metadata = await parquetMetadataAsync(file, { initialFetchSize: 64 << 10 });
  const nodes = new Map(parquetSchema(metadata).children.map((node) => [node.element.name, node]));
  const columns = [...(options.columns ?? nodes.keys())];
  const converters = columns.map((name) => {
    const node = nodes.get(name);
    if (!node) throw new Error(`it has no column '${name}'. Its columns are ${[...nodes.keys()].join(', ')}`);
    return converter(node, options);
  });
  const toRecord = recordMaker(columns);

  let rowEnd = 0;
  for (const group of metadata.row_groups) {
    const rowStart = rowEnd;
    const count = Number(group.num_rows);
    rowEnd += count;
    if (count === 0) continue;
    const middle = Math.min(middleOf(group), file.byteLength - 1);
    if (middle < split.offset || middle >= split.offset + split.length) continue;

    // A group stays in columns, which take far less memory than records, until each batch is wanted.
    const values = new Map(columns.map((name) => [name, [] as unknown[]]));
    await parquetRead({
      ...{ file, metadata, columns, rowStart, rowEnd, compressors, utf8: false },
      onChunk({ columnName, columnData }) {
        const column = values.get(columnName)!;
        for (let index = 0; index < columnData.length; index++) column.push(columnData[index]);
      },
    });
    const data = [...values.values()];
    if (data.some((column) => column.length !== count)) throw new Error('a column has the wrong number of values');
    const row = new Array<unknown>(columns.length);
    for (let start = 0; start < count; start += BATCH_ROWS) {
      const batch: unknown[] = [];
      for (let index = start; index < Math.min(count, start + BATCH_ROWS); index++) {
        for (let column = 0; column < data.length; column++) {
          const value = data[column]![index];
          const convert = converters[column];
          row[column] = convert ? convert(value) : value;
        }
        batch.push(toRecord(row));
      }
      yield batch;
    }
  }
}

function asyncBuffer(file: FileReader, onFailure: (error: unknown) => never): AsyncBuffer {
  return {
    byteLength: file.size,
    async slice(start, end = file.size) {
      const { buffer, byteOffset, length } = await file.read(start, end - start).catch(onFailure);
      return (length === buffer.byteLength ? buffer : buffer.slice(byteOffset, byteOffset + length)) as ArrayBuffer;
    },
  };
}

export const parquetSource: SourceFormat<ParquetFileOptions, SizedSplit> = {
  plan: async (patterns, { partitions }, { input, defaultPartitions }) =>
    planSplits(await input.list(patterns), () => true, { partitions, defaultPartitions }),
  async *read(split, options, environment) {
    const file = await openSplit(split, environment);
    // A kill or a failing disk is not the file's fault, so it passes through as it is.
    let readFailure: { error: unknown } | undefined;
    const buffer = asyncBuffer(file, (error) => {
      readFailure = { error };
      throw error;
    });
    try {
      const end = Buffer.from(await buffer.slice(Math.max(0, file.size - 4)));
      if (end.toString() !== 'PAR1') throw new Error('it is cut short, encrypted or not Parquet');
      yield* readGroups(buffer, split, options);
    } catch (error) {
      throw readFailure ? readFailure.error : unreadable(split.path, `${(error as Error).message}.`, error);
    } finally {
      file.close();
    }
  },
};
