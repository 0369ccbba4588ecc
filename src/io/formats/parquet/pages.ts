import { brotliDecompressSync, crc32, gunzipSync } from 'node:zlib';
import type { ColumnMetaData, Compressors, DecodedArray, SchemaTree } from 'hyparquet';
import { compressors as portableCompressors } from 'hyparquet-compressors';
import { parquetHeader } from 'hyparquet/src/column.js';
import { decompressPage, readDataPage, readDataPageV2 } from 'hyparquet/src/datapage.js';
import { readPlain } from 'hyparquet/src/plain.js';

type PageHeader = ReturnType<typeof parquetHeader>;
type ColumnDecoder = Parameters<typeof readDataPage>[2];

/** Node's gzip, unlike the portable one, verifies its checksum. */
const compressors: Compressors = {
  ...portableCompressors,
  GZIP: (page) => gunzipSync(page),
  BROTLI: (page) => brotliDecompressSync(page),
};

/** The entries of a data page. Each has two levels, and those that are not null have a value too. */
export interface Page {
  readonly definitions: ArrayLike<number>;
  readonly repetitions: ArrayLike<number>;
  readonly values: ArrayLike<unknown>;
}

export interface ColumnChunk {
  readonly bytes: Uint8Array;
  readonly metadata: ColumnMetaData;
}

function lookUp(indexes: DecodedArray, dictionary: ArrayLike<unknown>): unknown[] {
  const values = new Array<unknown>(indexes.length);
  for (let at = 0; at < values.length; at++) {
    values[at] = dictionary[indexes[at] as number];
    if (values[at] === undefined) throw new Error('a value is missing from its dictionary');
  }
  return values;
}

function decodeData(header: PageHeader, body: Uint8Array, decoder: ColumnDecoder): ReturnType<typeof readDataPage> {
  const { data_page_header: version1, data_page_header_v2: version2, uncompressed_page_size: size } = header;
  if (!version1) {
    // No checksum covers a header, and hyparquet would loop for ever on one that lacks these lengths.
    const levelBytes = version2!.repetition_levels_byte_length + version2!.definition_levels_byte_length;
    if (!(levelBytes <= body.length)) throw new Error('the header of a page does not fit it');
    return readDataPageV2(body, header, decoder);
  }
  const data = readDataPage(decompressPage(body, size, decoder.codec, compressors), version1, decoder);
  // hyparquet takes all levels for run-length encoded.
  const isBitPacked =
    (data.definitionLevels.length > 0 && version1.definition_level_encoding === 'BIT_PACKED') ||
    (data.repetitionLevels.length > 0 && version1.repetition_level_encoding === 'BIT_PACKED');
  if (isBitPacked) throw new Error('its levels are in the obsolete encoding BIT_PACKED');
  return data;
}

/**
 * Verifies and decodes the pages of a column chunk, each when it is wanted. `schemaPath` leads from the root of the
 * schema to the column. `convert` sees each stored value once, so a dictionary's entries serve many records.
 */
export function* pagesOf(
  { bytes, metadata }: ColumnChunk,
  schemaPath: SchemaTree[],
  convert?: (stored: never) => unknown,
): Generator<Page, undefined> {
  const { element } = schemaPath.at(-1)!;
  const decoder = { type: element.type, element, schemaPath, codec: metadata.codec, compressors } as ColumnDecoder;
  const converted = (stored: DecodedArray): ArrayLike<unknown> =>
    convert
      ? (Array.isArray(stored) ? stored : Array.from<unknown>(stored)).map((value) => convert(value as never))
      : stored;
  const viewOf = (part: Uint8Array): DataView => new DataView(part.buffer, part.byteOffset, part.length);
  const reader = { view: viewOf(bytes), offset: 0 };
  let dictionary: ArrayLike<unknown> = [];

  for (let left = Number(metadata.num_values); left > 0;) {
    const header = parquetHeader(reader);
    const body = bytes.subarray(reader.offset, reader.offset + header.compressed_page_size);
    if (body.length !== header.compressed_page_size) throw new Error('a page is cut short');
    reader.offset += body.length;
    if (header.crc !== undefined && header.crc >>> 0 !== crc32(body))
      throw new Error('the checksum of a page is wrong');

    if (header.dictionary_page_header) {
      const view = viewOf(decompressPage(body, header.uncompressed_page_size, metadata.codec, compressors));
      const count = header.dictionary_page_header.num_values;
      dictionary = converted(readPlain({ view, offset: 0 }, decoder.type, count, element.type_length));
    }
    const entries = header.data_page_header ?? header.data_page_header_v2;
    if (!entries || entries.num_values === 0) continue;
    if (!(entries.num_values > 0 && entries.num_values <= left)) throw new Error('a page has too many values');
    left -= entries.num_values;
    const { definitionLevels, repetitionLevels, dataPage } = decodeData(header, body, decoder);
    // Levels that could only be 0 are not stored.
    const orZeros = (levels: ArrayLike<number>): ArrayLike<number> =>
      levels.length > 0 ? levels : new Uint8Array(entries.num_values);
    yield {
      definitions: orZeros(definitionLevels),
      repetitions: orZeros(repetitionLevels),
      values: entries.encoding.endsWith('_DICTIONARY') ? lookUp(dataPage, dictionary) : converted(dataPage),
    };
  }
}
