import { parquetSchema } from 'hyparquet';
import type { ByteWriter } from 'hyparquet-writer';
import { writeColumn } from 'hyparquet-writer/src/column.js';
import { encodeNestedValues } from 'hyparquet-writer/src/dremel.js';
import { isStruct } from '../../rows.ts';
import { type ColumnType, conformer, type Meter, schemaElements } from './schema.ts';

// hyparquet-writer has a copy of hyparquet of its own, and does not export that copy's types.
export type ColumnChunk = ReturnType<typeof writeColumn>['chunk'];
type SchemaTree = Parameters<typeof encodeNestedValues>[0][number];

/** About how much a page holds before it is compressed. */
export const PAGE_BYTES = 1 << 20;

/** The file that column chunks are appended to. */
export interface ChunkOutput {
  readonly bytes: ByteWriter;
  readonly codec: 'SNAPPY' | 'GZIP';
  readonly compress: (page: Uint8Array) => Uint8Array;
}

/** Gathers one column of the records, a row group at a time. */
export interface ColumnWriter {
  /** Throws if the value does not fit the column's type. A later change to the value changes nothing in the file. */
  add(value: unknown): void;
  /** Writes the values that were added since the last call, as a chunk for each leaf of the column's type. */
  writeChunks(output: ChunkOutput): ColumnChunk[];
}

/** Writes a column of any type, by hyparquet-writer. */
export class GeneralColumn implements ColumnWriter {
  readonly #conform: (value: unknown) => unknown;
  readonly #leafPaths: SchemaTree[][];
  #values: unknown[] = [];

  constructor(name: string, type: ColumnType, meter: Meter) {
    this.#conform = conformer(type, name, meter);
    this.#leafPaths = pathsToLeaves(parquetSchema({ schema: schemaElements({ [name]: type }) }) as SchemaTree);
  }

  add(value: unknown): void {
    this.#values.push(this.#conform(value));
  }

  writeChunks({ bytes, codec, compress }: ChunkOutput): ColumnChunk[] {
    const values = this.#values;
    this.#values = [];
    // hyparquet-writer's dictionaries take 0 and -0 for one value, so a column with -0 in it is written without one.
    const encoding = hasNegativeZero(values) ? 'PLAIN' : undefined;
    return this.#leafPaths.map((path) => {
      const { element, path: names } = path.at(-1)!;
      const column = {
        columnName: names.join('.'),
        element,
        schemaPath: path.map((node) => node.element),
        codec,
        compressors: { [codec]: compress },
        stats: true,
        pageSize: PAGE_BYTES,
        columnIndex: false,
        offsetIndex: false,
        encoding,
      } as const;
      return writeColumn({ writer: bytes, column, pageData: encodeNestedValues(path, values) }).chunk;
    });
  }
}

function pathsToLeaves(node: SchemaTree): SchemaTree[][] {
  if (node.children.length === 0) return [[node]];
  return node.children.flatMap(pathsToLeaves).map((path) => [node, ...path]);
}

function hasNegativeZero(value: unknown): boolean {
  if (typeof value !== 'object') return Object.is(value, -0);
  if (Array.isArray(value)) return value.some(hasNegativeZero);
  return isStruct(value) && Object.values(value).some(hasNegativeZero);
}
