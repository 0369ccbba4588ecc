import { brotliDecompressSync, crc32, gunzipSync } from 'node:zlib';
import type { ColumnMetaData, Compressors, DecodedArray, SchemaTree } from 'hyparquet';
import { compressors as portableCompressors } from 'hyparquet-compressors';
import { parquetHeader } from 'hyparquet/src/column.js';
import { decompressPage, readDataPage } from 'hyparquet/src/datapage.js';
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from 'hyparquet/src/schema.js';
import type { LeafType } from './leaf-type.ts';
import { readRuns } from './runs.ts';
import { readTexts } from './texts.ts';

type PageHeader = ReturnType<typeof parquetHeader>;
type ValuesHeader = Parameters<typeof readDataPage>[1];
type ColumnDecoder = Parameters<typeof readDataPage>[2];

/** Node's gzip, unlike the portable one, verifies its checksum. */
const compressors: Compressors = {
  ...portableCompressors,
  GZIP: (page) => gunzipSync(page),
  BROTLI: (page) => brotliDecompressSync(page),
};

/** The entries of a data page. Each has two levels, and those that are not null have a value too. */
export interface Page {
  readonly definitions: Int32Array;
  readonly repetitions: Int32Array;
  /** The values in order, or the column's dictionary if the page has `indexes`. Each of those is in range. */
  readonly values: ArrayLike<unknown>;
  readonly indexes: Int32Array | undefined;
}

export interface ColumnChunk {
  readonly bytes: Uint8Array;
  readonly metadata: ColumnMetaData;
}

/** A data page, decompressed and cut into its parts. */
interface Sections {
  readonly repetitions: Uint8Array;
  readonly definitions: Uint8Array;
  readonly values: Uint8Array;
}

type Decompress = (bytes: Uint8Array, length: number) => Uint8Array;

const viewOf = (part: Uint8Array): DataView => new DataView(part.buffer, part.byteOffset, part.length);

/** In the first version of a page, all is compressed, and levels that could only be 0 are not stored. */
function sectionsOfVersion1(
  header: PageHeader,
  page: Uint8Array,
  max: Record<'repetition' | 'definition', number>,
): Sections {
  let rest = page;
  function levels(kind: keyof typeof max): Uint8Array {
    if (max[kind] === 0) return rest;
    if (header.data_page_header![`${kind}_level_encoding`] === 'BIT_PACKED')
      throw new Error('its levels are in the obsolete encoding BIT_PACKED');
    const end = 4 + viewOf(rest).getUint32(0, true);
    const section = rest.subarray(4, end);
    rest = rest.subarray(end);
    return section;
  }
  return { repetitions: levels('repetition'), definitions: levels('definition'), values: rest };
}

function sectionsOfVersion2(header: PageHeader, body: Uint8Array, decompress: Decompress): Sections {
  const {
    repetition_levels_byte_length: middle,
    definition_levels_byte_length,
    is_compressed,
  } = header.data_page_header_v2!;
  const end = middle + definition_levels_byte_length;
  if (!(middle >= 0 && middle <= end && end <= body.length)) throw new Error('the header of a page does not fit it');
  const length = header.uncompressed_page_size - end;
  // A page without values may have no bytes for them, which is not valid in every compression.
  const values = is_compressed === false || length === 0 ? body.subarray(end) : decompress(body.subarray(end), length);
  return { repetitions: body.subarray(0, middle), definitions: body.subarray(middle, end), values };
}

/** Nothing writes to levels, so all that are zero share their memory. */
let zeros = new Int32Array(0);
const MAX_SHARED_ZEROS = 1 << 20;

function readLevels(bytes: Uint8Array, max: number, count: number): Int32Array {
  if (max > 0 || count > MAX_SHARED_ZEROS) return readRuns(bytes, 32 - Math.clz32(max), new Int32Array(count));
  if (zeros.length < count) zeros = new Int32Array(count);
  return zeros.subarray(0, count);
}

function countOf(levels: Int32Array, level: number): number {
  let count = 0;
  for (let at = 0; at < levels.length; at++) if (levels[at] === level) count++;
  return count;
}

function readIndexes(bytes: Uint8Array, count: number, limit: number): Int32Array {
  const indexes = new Int32Array(count);
  if (count > 0) readRuns(bytes.subarray(1), viewOf(bytes).getUint8(0), indexes);
  for (let at = 0; at < count; at++)
    if (indexes[at]! >>> 0 >= limit) throw new Error('a value is missing from its dictionary');
  return indexes;
}

/**
 * Verifies and decodes the pages of a column chunk, each when it is wanted. `schemaPath` leads from the root of the
 * schema to the column. `toPrimitive` sees each stored value once, so a dictionary's entries serve many records.
 */
export function* pagesOf(
  { bytes, metadata }: ColumnChunk,
  schemaPath: SchemaTree[],
  { toPrimitive, isText }: LeafType,
): Generator<Page, undefined> {
  const { element } = schemaPath.at(-1)!;
  const max = { repetition: getMaxRepetitionLevel(schemaPath.slice(1)), definition: getMaxDefinitionLevel(schemaPath) };
  const decompress: Decompress = (body, length) => decompressPage(body, length, metadata.codec, compressors);
  // With no path to the column, hyparquet looks for no levels.
  const decoder = { type: element.type, element, schemaPath: [] as SchemaTree[] } as ColumnDecoder;
  function readValues(stored: Uint8Array, encoding: ValuesHeader['encoding'], count: number): ArrayLike<unknown> {
    if (count === 0) return [];
    if (isText && encoding === 'PLAIN' && element.type === 'BYTE_ARRAY') return readTexts(stored, count, toPrimitive!);
    const values: DecodedArray = readDataPage(
      stored,
      { encoding, num_values: count } as ValuesHeader,
      decoder,
    ).dataPage;
    if (values.length < count) throw new Error('a page has too few values');
    if (!toPrimitive) return values;
    return (Array.isArray(values) ? values : Array.from<unknown>(values)).map((value) => toPrimitive(value as never));
  }
  const reader = { view: viewOf(bytes), offset: 0 };
  let dictionary: unknown[] = [];

  for (let left = Number(metadata.num_values); left > 0;) {
    const header = parquetHeader(reader);
    const body = bytes.subarray(reader.offset, reader.offset + header.compressed_page_size);
    if (body.length !== header.compressed_page_size) throw new Error('a page is cut short');
    reader.offset += body.length;
    if (header.crc !== undefined && header.crc >>> 0 !== crc32(body))
      throw new Error('the checksum of a page is wrong');

    if (header.dictionary_page_header) {
      const page = decompress(body, header.uncompressed_page_size);
      // An array holds its bigints as objects, where a typed array would make a new one for each record.
      dictionary = Array.from(readValues(page, 'PLAIN', header.dictionary_page_header.num_values));
    }
    const entries = header.data_page_header ?? header.data_page_header_v2;
    if (!entries || entries.num_values === 0) continue;
    const { num_values: count, encoding } = entries;
    if (!(count > 0 && count <= left)) throw new Error('a page has too many values');
    left -= count;
    const sections = header.data_page_header
      ? sectionsOfVersion1(header, decompress(body, header.uncompressed_page_size), max)
      : sectionsOfVersion2(header, body, decompress);
    const definitions = readLevels(sections.definitions, max.definition, count);
    const present = countOf(definitions, max.definition);
    const isIndexed = encoding.endsWith('_DICTIONARY');
    yield {
      definitions,
      repetitions: readLevels(sections.repetitions, max.repetition, count),
      values: isIndexed ? dictionary : readValues(sections.values, encoding, present),
      indexes: isIndexed ? readIndexes(sections.values, present, dictionary.length) : undefined,
    };
  }
}
