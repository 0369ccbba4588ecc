import { gzipSync } from 'node:zlib';
import { ByteWriter } from 'hyparquet-writer';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { snappyCompress } from 'hyparquet-writer/src/snappy.js';
import type { SinkFile } from '../../contract.ts';
import { fieldOf, isStruct, type Row, valuesOf } from '../../rows.ts';
import { type ChunkOutput, type ColumnWriter, GeneralColumn } from './column-writer.ts';
import { FlatColumn } from './flat-column.ts';
import { type Columns, type Meter, schemaElements } from './schema.ts';

/** Roughly what the values of a row group may take as objects before it is written. */
const GROUP_BYTES = 16 << 20;
const MAGIC = Buffer.from('PAR1');

type RowGroup = Parameters<typeof writeMetadata>[1]['row_groups'][number];
type RowAdder = (row: Row, columns: readonly ColumnWriter[]) => void;

/** Code that names each field reads it several times faster than a loop over the names does. */
function rowAdderOf(names: readonly string[]): RowAdder {
  // Names enter the code only as string literals.
  const read = (name: string): string =>
    name in Object.prototype ? `fieldOf(row, ${JSON.stringify(name)})` : `row[${JSON.stringify(name)}]`;
  const body = names.map((name, at) => `columns[${at}].add(${read(name)});`).join('');
  return new Function('fieldOf', `return (row, columns) => { ${body} };`)(fieldOf) as RowAdder;
}

/** Writes records to one Parquet file, a row group at a time. */
export class ParquetFileWriter {
  readonly #file: SinkFile;
  readonly #schema: Columns;
  readonly #names: readonly string[];
  readonly #columns: readonly ColumnWriter[];
  readonly #addRow: RowAdder;
  readonly #meter: Meter;
  readonly #output: ChunkOutput;
  readonly #groups: RowGroup[] = [];
  #rowsInGroup = 0;

  constructor(file: SinkFile, schema: Columns, gzip: boolean) {
    const meter = { bytes: 0, onText: file.onText };
    this.#file = file;
    this.#schema = schema;
    this.#meter = meter;
    this.#names = Object.keys(schema);
    this.#addRow = rowAdderOf(this.#names);
    this.#columns = Object.entries(schema).map(([name, type]) =>
      type === 'string' || type === 'double' ? new FlatColumn(name, type, meter) : new GeneralColumn(name, type, meter),
    );
    const bytes = new ByteWriter();
    bytes.appendBytes(MAGIC);
    this.#output = gzip
      ? { bytes, codec: 'GZIP', compress: (page) => gzipSync(page) }
      : { bytes, codec: 'SNAPPY', compress: snappyCompress };
  }

  async write(records: readonly unknown[]): Promise<void> {
    for (let at = this.#fillGroup(records, 0); this.#meter.bytes >= GROUP_BYTES; at = this.#fillGroup(records, at)) {
      await this.#writeGroup();
    }
  }

  async finish(): Promise<void> {
    if (this.#rowsInGroup > 0) await this.#writeGroup();
    const { bytes } = this.#output;
    writeMetadata(bytes, {
      version: 2,
      created_by: 'hyparquet',
      schema: schemaElements(this.#schema),
      num_rows: this.#groups.reduce((sum, group) => sum + group.num_rows, 0n),
      row_groups: this.#groups,
      metadata_length: 0,
    });
    bytes.appendBytes(MAGIC);
    await this.#drain();
  }

  /** Adds records until the row group is full, and gives the index of the first that is left. */
  #fillGroup(records: readonly unknown[], from: number): number {
    let at = from;
    for (; at < records.length && this.#meter.bytes < GROUP_BYTES; at++) {
      const record = records[at];
      if (isStruct(record)) this.#addRow(record, this.#columns);
      else valuesOf(record, this.#names).forEach((value, index) => this.#columns[index]!.add(value));
    }
    this.#rowsInGroup += at - from;
    return at;
  }

  async #writeGroup(): Promise<void> {
    const start = this.#output.bytes.offset;
    const columns = this.#columns.flatMap((column) => column.writeChunks(this.#output));
    this.#groups.push({
      columns,
      num_rows: BigInt(this.#rowsInGroup),
      total_byte_size: columns.reduce((sum, chunk) => sum + chunk.meta_data!.total_uncompressed_size, 0n),
      total_compressed_size: BigInt(this.#output.bytes.offset - start),
    });
    [this.#rowsInGroup, this.#meter.bytes] = [0, 0];
    await this.#drain();
  }

  async #drain(): Promise<void> {
    const { bytes } = this.#output;
    await this.#file.write(bytes.getBytes());
    bytes.index = 0;
  }
}
