import { type ColumnMetaData, type FileMetaData, parquetMetadata, parquetSchema } from 'hyparquet';
import type { RowGroup, SchemaTree } from 'hyparquet';
import { markGeoColumns } from 'hyparquet/src/geoparquet.js';
import type { FileReader } from '../../../ports/index.ts';
import type { ReadEnvironment, SourceFormat } from '../../contract.ts';
import { unreadable } from '../../errors.ts';
import { folderColumnsOf } from '../../hive.ts';
import { withoutMarkers } from '../../markers.ts';
import type { ParquetFileOptions } from './options.ts';
import { Positions } from '../../positions.ts';
import { batchMaker } from '../../rows.ts';
import { openSplit, planSplits, type SizedSplit } from '../../splits.ts';
import { ColumnError, inColumn, LEAVE_OUT } from './column-error.ts';
import { Assembler } from './nesting.ts';
import type { ColumnChunk } from './pages.ts';
import { type PossibleValues, possibleValues, rulesOut, STORED_BOUNDS } from './statistics.ts';

const BATCH_ROWS = 1024;
/** Most footers fit in this, and so take one read. */
const TAIL_BYTES = 64 << 10;
/** A file ends with the length of its footer, and the magic word. */
const TRAILER_BYTES = 8;

async function readFooter(file: FileReader, path: string): Promise<FileMetaData> {
  const lastBytes = (length: number): Promise<Buffer> => file.read(Math.max(0, file.size - length), length);
  const tail = await lastBytes(TAIL_BYTES);
  if (tail.length < TRAILER_BYTES || tail.subarray(-4).toString() !== 'PAR1') {
    const remedy = 'Fetch it again, or leave it out with a glob such as *.parquet.';
    throw unreadable(path, `it is cut short, encrypted or not Parquet. ${remedy}`);
  }
  const length = tail.readUInt32LE(tail.length - TRAILER_BYTES) + TRAILER_BYTES;
  const footer = length > tail.length && length <= file.size ? await lastBytes(length) : tail;
  try {
    const metadata = parquetMetadata(footer, { geoparquet: false, parsers: STORED_BOUNDS });
    // markGeoColumns would loop for ever on a negative number of children.
    if (metadata.schema.some(({ num_children = 0 }) => num_children < 0)) throw new Error('a count is negative');
    markGeoColumns(metadata.schema, metadata.key_value_metadata);
    // This throws if the schema is not a whole tree.
    parquetSchema(metadata);
    return metadata;
  } catch (error) {
    throw unreadable(path, `its footer is damaged (${(error as Error).message}). Fetch or write it again.`, error);
  }
}

const startOf = (chunk: ColumnMetaData): number => Number(chunk.dictionary_page_offset || chunk.data_page_offset);

/** As in Spark, a row group belongs to the split that holds its middle. */
function middleOf({ columns }: RowGroup): number {
  const chunks = columns.flatMap((column) => column.meta_data ?? []);
  const bytes = chunks.reduce((sum, chunk) => sum + Number(chunk.total_compressed_size), 0);
  return (chunks[0] ? startOf(chunks[0]) : 0) + Math.floor(bytes / 2);
}

/** The leaves in the order of a row group's chunks. Names cannot tell them apart, since a name may hold a dot. */
function leavesOf(node: SchemaTree): SchemaTree[] {
  return node.children.length === 0 && node.element.type ? [node] : node.children.flatMap(leavesOf);
}

function columnNamed(name: string, { children }: SchemaTree, path: string): SchemaTree {
  const [node, twin] = children.filter(({ element }) => element.name === name);
  if (twin) throw new ColumnError(name, `two columns have that name. ${LEAVE_OUT}`);
  if (node) return node;
  const names = children.map(({ element }) => element.name);
  throw unreadable(path, `it has no column '${name}'. Its columns are ${names.join(', ')}.`);
}

async function readChunk(
  file: FileReader,
  chunk: RowGroup['columns'][number] | undefined,
  column: string,
): Promise<ColumnChunk> {
  if (chunk?.crypto_metadata) throw new ColumnError(column, `it is encrypted. ${LEAVE_OUT}`);
  if (chunk?.file_path) throw new ColumnError(column, `its values are in ${chunk.file_path}. Read that file instead.`);
  const metadata = chunk?.meta_data;
  if (!metadata || !(startOf(metadata) >= 0)) throw inColumn(column, new Error('a row group lacks it'));
  return { metadata, bytes: await file.read(startOf(metadata), Number(metadata.total_compressed_size)) };
}

async function* readGroups(
  file: FileReader,
  { path, offset, length }: SizedSplit,
  options: ParquetFileOptions,
  { warn, onPositions, onProgress, pruning: { fields, condition } = {} }: ReadEnvironment,
): AsyncGenerator<unknown[]> {
  const footer = await readFooter(file, path);
  const root = parquetSchema(footer);
  const inFolders = new Map(options.hivePartitioning ? folderColumnsOf(path) : []);
  const wanted = options.columns ?? root.children.map(({ element }) => element.name);
  const inFile = new Map(
    wanted.filter((name) => !inFolders.has(name)).map((name) => [name, columnNamed(name, root, path)]),
  );
  const names = [...inFile.keys()].filter((name) => fields?.includes(name) ?? true);
  const reading = { options, writer: footer.created_by ?? '', warn };
  const assembler = new Assembler(root, reading);
  const readers = names.map((name) => assembler.column(inFile.get(name)!));
  const toBatch = batchMaker(names);
  const leaves = root.children.flatMap(leavesOf);
  const positions = new Map(leaves.map((leaf, position) => [leaf, position]));

  function valuesIn({ columns, num_rows: rows }: RowGroup, name: string): PossibleValues | undefined {
    if (inFolders.has(name)) return { listed: [inFolders.get(name)] };
    const node = inFile.get(name);
    if (!node) return name in Object.prototype ? undefined : { listed: [undefined] };
    const chunk = columns[positions.get(node) ?? -1]?.meta_data;
    return chunk && possibleValues(node.element, chunk.statistics, rows, reading);
  }

  /** With no column to read, nothing else would notice a damaged count of rows. */
  function checkCount({ columns, num_rows: rows }: RowGroup): void {
    const flat = root.children.find((node) => positions.has(node) && node.element.repetition_type !== 'REPEATED');
    const entries = columns[positions.get(flat ?? leaves[0]!) ?? -1]?.meta_data?.num_values ?? rows;
    if (rows < 0 || (flat ? entries !== rows : entries < rows))
      throw unreadable(path, 'its footer is damaged (its counts of rows disagree). Fetch or write it again.');
  }

  const isOwn = (group: RowGroup): boolean => {
    const middle = Math.min(middleOf(group), file.size - 1);
    return middle >= offset && middle < offset + length;
  };
  const ownRows = footer.row_groups.filter(isOwn).reduce((sum, group) => sum + Number(group.num_rows), 0);
  let [rowsToEnd, rowsGiven] = [0, 0];
  for (const group of footer.row_groups) {
    const count = Number(group.num_rows);
    rowsToEnd += count;
    if (count === 0 || !isOwn(group)) continue;
    if (names.length === 0) checkCount(group);
    if (condition && rulesOut(condition, (name) => valuesIn(group, name))) {
      rowsGiven += count;
      continue;
    }
    // All are asked for at once, since on S3 each may be a request.
    const chunks = await Promise.all(
      assembler.cursors.map(({ leaf, column }) => readChunk(file, group.columns[positions.get(leaf)!], column)),
    );
    assembler.cursors.forEach((cursor, index) => cursor.open(chunks[index]!));
    for (let left = count; left > 0; left -= BATCH_ROWS) {
      const rows = Math.min(left, BATCH_ROWS);
      // The arrays are new each time, since storing young values in an old array costs the collector more.
      const columns = readers.map((read) => {
        const values = new Array<unknown>(rows).fill(null);
        read(values);
        return values;
      });
      const batch = toBatch(columns, rows);
      onPositions?.(Positions.from(rowsToEnd - left));
      rowsGiven += batch.length;
      onProgress?.((length * rowsGiven) / ownRows);
      yield batch;
    }
    for (const cursor of assembler.cursors) cursor.checkEnded();
  }
}

export const parquetSource: SourceFormat<ParquetFileOptions, SizedSplit> = {
  async plan(patterns, { partitions }, { input, defaultPartitions }) {
    const files = withoutMarkers(await input.list(patterns), patterns);
    return planSplits(files, () => true, { partitions, defaultPartitions });
  },
  placeOf: async (position) => ({ row: position + 1 }),
  async *read(split, options, environment) {
    const file = await openSplit(split, environment);
    try {
      yield* readGroups(file, split, options, environment);
    } catch (error) {
      if (!(error instanceof ColumnError)) throw error;
      throw unreadable(`${split.path}, column '${error.column}'`, error.message, error.cause);
    } finally {
      file.close();
    }
  },
};
