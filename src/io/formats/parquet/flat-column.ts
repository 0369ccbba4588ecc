import { ByteWriter } from 'hyparquet-writer';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { writeRleBitPackedHybrid } from 'hyparquet-writer/src/encoding.js';
import { type ChunkOutput, type ColumnChunk, type ColumnWriter, PAGE_BYTES } from './column-writer.ts';
import { doubled, PlainValues } from './plain-values.ts';
import { conformer, type Meter, VALUE_BYTES } from './schema.ts';

type PageHeader = Parameters<typeof writePageHeader>[1];
type Encoding = 'PLAIN' | 'RLE_DICTIONARY';

const NULL = -1;
const INITIAL_ROWS = 64;
const INDEX_BYTES = 4;
/** For fewer bytes, a call into Node costs more than a loop. */
const MAX_BYTES_COPIED_BY_HAND = 64;
/** A dictionary and its indexes must take no more than this share of what the values would take without. */
const MAX_DICTIONARY_SHARE = 0.5;

/** Writes a column of strings or of doubles that is not nested, as most are, in a fraction of hyparquet-writer's time. */
export class FlatColumn implements ColumnWriter {
  readonly #name: string;
  readonly #isText: boolean;
  readonly #meter: Meter;
  readonly #conform: (value: unknown) => unknown;
  #values = new PlainValues();
  /** For each row, the number of its entry in `#values`, or `NULL`. */
  #rows = new Int32Array(INITIAL_ROWS);
  #rowCount = 0;
  #nanCount = 0;

  constructor(name: string, type: 'string' | 'double', meter: Meter) {
    this.#name = name;
    this.#isText = type === 'string';
    this.#meter = meter;
    this.#conform = conformer(type, name, meter);
  }

  add(value: unknown): void {
    const meter = this.#meter;
    let entry = NULL;
    if (typeof value === 'string' && this.#isText) {
      meter.bytes += VALUE_BYTES + value.length;
      entry = this.#values.addText(value, meter.onText);
    } else if (typeof value === 'number' && !this.#isText) {
      meter.bytes += VALUE_BYTES;
      if (value !== value) this.#nanCount++;
      entry = this.#values.addDouble(value);
    } else {
      // This refuses anything but null and undefined.
      this.#conform(value);
    }
    if (this.#rowCount === this.#rows.length) this.#rows = doubled(this.#rows);
    this.#rows[this.#rowCount++] = entry;
  }

  writeChunks(output: ChunkOutput): ColumnChunk[] {
    const values = this.#values;
    const rows = this.#rows.subarray(0, this.#rowCount);
    const start = BigInt(output.bytes.offset);
    const dictionary = values.bytes.subarray(0, values.offsets[values.entryCount]);
    const indexBits = Math.max(1, 32 - Math.clz32(values.entryCount - 1));
    const bytesWithDictionary = dictionary.length + (values.valueCount * indexBits) / 8;
    const hasDictionary =
      values.isDictionary && values.valueCount > 0 && bytesWithDictionary <= MAX_DICTIONARY_SHARE * values.valueBytes;
    const encoding: Encoding = hasDictionary ? 'RLE_DICTIONARY' : 'PLAIN';

    let uncompressedBytes = 0;
    if (hasDictionary) {
      const header = { num_values: values.entryCount, encoding: 'PLAIN' } as const;
      uncompressedBytes += writePage(output, { type: 'DICTIONARY_PAGE', dictionary_page_header: header }, dictionary);
    }
    const dataStart = BigInt(output.bytes.offset);
    const pages = cutIntoPages(rows, hasDictionary ? undefined : values.offsets);
    for (const page of pages) {
      const entries = values.valueCount === rows.length ? page : page.filter((entry) => entry !== NULL);
      const body = hasDictionary ? encodeIndexes(entries, indexBits) : encodePlain(entries, values);
      uncompressedBytes += writeDataPage(output, page, entries.length, encoding, body);
    }

    const [min, max] = (this.#isText ? values.textBounds() : values.doubleBounds()) ?? [];
    const statistics = {
      min_value: min,
      max_value: max,
      null_count: BigInt(rows.length - values.valueCount),
      nan_count: this.#isText ? undefined : BigInt(this.#nanCount),
    };
    [this.#values, this.#rowCount, this.#nanCount] = [new PlainValues(), 0, 0];
    const metadata: ColumnChunk['meta_data'] = {
      type: this.#isText ? 'BYTE_ARRAY' : 'DOUBLE',
      encodings: hasDictionary ? ['PLAIN', encoding] : [encoding],
      path_in_schema: [this.#name],
      codec: output.codec,
      num_values: BigInt(rows.length),
      total_compressed_size: BigInt(output.bytes.offset) - start,
      total_uncompressed_size: BigInt(uncompressedBytes),
      data_page_offset: dataStart,
      dictionary_page_offset: hasDictionary ? start : undefined,
      statistics,
      encoding_stats: [
        ...(hasDictionary ? [{ page_type: 'DICTIONARY_PAGE', encoding: 'PLAIN', count: 1 } as const] : []),
        { page_type: 'DATA_PAGE_V2', encoding, count: pages.length },
      ],
    };
    return [{ meta_data: metadata, file_offset: start }];
  }
}

/** `offsets` are those of the entries, if the pages hold the values themselves. */
function cutIntoPages(rows: Int32Array, offsets: Int32Array | undefined): Int32Array[] {
  const pages: Int32Array[] = [];
  for (let start = 0, end = 0; start < rows.length; start = end) {
    for (let bytes = 0; end < rows.length && bytes < PAGE_BYTES; end++) {
      const entry = rows[end]!;
      if (entry !== NULL) bytes += offsets ? offsets[entry + 1]! - offsets[entry]! : INDEX_BYTES;
    }
    pages.push(rows.subarray(start, end));
  }
  return pages;
}

function encodeIndexes(entries: Int32Array, indexBits: number): Uint8Array {
  const body = new ByteWriter(16 + Math.ceil((entries.length * indexBits) / 8));
  body.appendUint8(indexBits);
  writeRleBitPackedHybrid(body, entries, indexBits);
  return body.getBytes();
}

/** The entries' bytes. Those that follow each other in `values` are taken together. */
function encodePlain(entries: Int32Array, { bytes, offsets }: PlainValues): Uint8Array {
  let size = 0;
  for (let at = 0; at < entries.length; at++) size += offsets[entries[at]! + 1]! - offsets[entries[at]!]!;
  const body = Buffer.allocUnsafe(size);
  for (let first = 0, last = 0, filled = 0; first < entries.length; first = ++last) {
    while (last + 1 < entries.length && entries[last + 1] === entries[last]! + 1) last++;
    let from = offsets[entries[first]!]!;
    const to = offsets[entries[last]! + 1]!;
    if (to - from > MAX_BYTES_COPIED_BY_HAND) filled += bytes.copy(body, filled, from, to);
    else while (from < to) body[filled++] = bytes[from++]!;
  }
  return body;
}

function writeDataPage(
  output: ChunkOutput,
  rows: Int32Array,
  valueCount: number,
  encoding: Encoding,
  body: Uint8Array,
): number {
  const isPresent = new Int32Array(rows.length);
  for (let at = 0; at < rows.length; at++) isPresent[at] = rows[at] === NULL ? 0 : 1;
  const levels = new ByteWriter();
  writeRleBitPackedHybrid(levels, isPresent, 1);
  const header = {
    num_values: rows.length,
    num_nulls: rows.length - valueCount,
    num_rows: rows.length,
    encoding,
    definition_levels_byte_length: levels.offset,
    repetition_levels_byte_length: 0,
    is_compressed: true,
  };
  return writePage(output, { type: 'DATA_PAGE_V2', data_page_header_v2: header }, body, levels.getBytes());
}

/** Gives the size that the page would have uncompressed, with its header. Levels are never compressed. */
function writePage(
  { bytes, compress }: ChunkOutput,
  header: Omit<PageHeader, `${string}_size`>,
  body: Uint8Array,
  levels: Uint8Array = new Uint8Array(0),
): number {
  const start = bytes.offset;
  const compressed = compress(body);
  writePageHeader(bytes, {
    uncompressed_page_size: levels.length + body.length,
    compressed_page_size: levels.length + compressed.length,
    ...header,
  });
  bytes.appendBytes(levels);
  const size = bytes.offset - start + body.length;
  bytes.appendBytes(compressed);
  return size;
}
