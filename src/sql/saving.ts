// Has DuckDB make the part files of a save, so that the rows never become objects.

import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { gzipSync } from 'node:zlib';
import { folderOfRecord } from '../io/hive.ts';
import type { SaveCsvOptions, SaveJsonLinesOptions, SaveParquetOptions } from '../io/index.ts';
import { type Chunk, quoteName, quoteText, type SqlType, typeText, viewOf } from './chunk.ts';
import type { Database } from './database.ts';
import { Decoder } from './decode.ts';
import { type Column, csvLinesOf, jsonLinesOf, type Lines, MACROS, Unspellable } from './lines.ts';
import type { Session } from './session.ts';

export type Saving =
  | { readonly format: 'parquet'; readonly options: SaveParquetOptions }
  | { readonly format: 'csv'; readonly options: SaveCsvOptions }
  | { readonly format: 'jsonLines'; readonly options: SaveJsonLinesOptions };

/** Some bytes of a part file, and the number of rows that they add. */
export interface FilePiece {
  readonly bytes: Uint8Array;
  readonly rows: number;
}

/** The rows to save, in the order of their files. */
interface Source {
  readonly parameters?: readonly Chunk[];
  /** For each file: the path from the output to its folder, such as `day=1/`, and the number of the row that ends it. */
  readonly parts: readonly { readonly folder: string; readonly last: number }[];
  /** A query for some expressions over the rows of one part, or else of all. */
  select(this: void, expressions: string, part?: number): string;
}

type Writer = (source: Source) => AsyncIterable<[folder: string, piece: FilePiece]>;

const READ_BYTES = 1 << 20;

/** The types that DuckDB writes to Parquet in a way that `parquetFile` reads as the same values. */
const EXACT_IN_PARQUET = /^(?!INTERVAL|UNION|TUPLE|BIGNUM|TIME_TZ)/;

/** DuckDB would write a HUGEINT, which any sum of integers is, as a double, and an ARRAY with too many nulls. */
function storedAs(type: SqlType): SqlType {
  if (!EXACT_IN_PARQUET.test(type.id)) throw new Unspellable();
  const children = type.children?.map(storedAs);
  return type.id === 'ARRAY'
    ? { id: 'LIST', children }
    : { ...type, id: type.id.replace('HUGEINT', 'BIGINT'), children };
}

function storedValueOf({ name, type }: Column): string {
  const [column, stored] = [quoteName(name), typeText(storedAs(type))];
  if (stored === typeText(type)) return column;
  const refusal = quoteText(
    `The column '${name}' has an integer that Parquet's 64 bits cannot hold. Cast it to DECIMAL(38, 0).`,
  );
  return `if(try_cast(${column} as ${stored}) is distinct from ${column}, error(${refusal}), ${column}::${stored}) as ${column}`;
}

function parquetWriter(
  database: Database,
  columns: readonly Column[],
  options: SaveParquetOptions,
  path: string,
): Writer {
  const expressions = columns.map(storedValueOf).join(', ');
  const target = `${quoteText(path)} (format parquet, compression ${options.gzip ? 'gzip' : 'snappy'})`;
  const counting = `select num_rows from parquet_file_metadata(${quoteText(path)})`;
  return async function* ({ parts, select, parameters }) {
    for (const [at, { folder }] of parts.entries()) {
      await database.all(`copy (${select(expressions, at)}) to ${target}`, parameters, 'COPY');
      const [written] = await database.all<{ num_rows: bigint }>(counting);
      yield [folder, { bytes: new Uint8Array(), rows: Number(written!.num_rows) }];
      for await (const bytes of createReadStream(path, { highWaterMark: READ_BYTES }))
        yield [folder, { bytes: bytes as Buffer, rows: 0 }];
      await rm(path);
    }
  };
}

/** The strings of a chunk lie end to end, which is how a file wants its lines. */
function textWriter(database: Database, lines: Lines, header: Lines | undefined, isGzip = false): Writer {
  const pieceOf = (bytes: Uint8Array, rows: number): FilePiece => ({ bytes: isGzip ? gzipSync(bytes) : bytes, rows });
  return async function* ({ parts, select, parameters }) {
    await database.command(MACROS);
    const [names = {}] = header ? await database.all<object>(header((texts) => `select ${texts}`)) : [];
    const head = pieceOf(Buffer.from(Object.values(names).join('')), 0);
    let [part, written] = [0, 0];
    yield [parts[0]!.folder, head];
    for await (const { vector } of (await database.run(lines(select), parameters)).chunks) {
      const { data, heap } = vector.children![0]!;
      const ends = viewOf(Uint32Array, data!);
      for (let from = 0; from < vector.length;) {
        if (written === parts[part]!.last) yield [parts[++part]!.folder, head];
        const rows = Math.min(vector.length - from, parts[part]!.last - written);
        yield [parts[part]!.folder, pieceOf(heap!.subarray(ends[from - 1] ?? 0, ends[from + rows - 1]), rows)];
        from += rows;
        written += rows;
      }
    }
  };
}

function writerFor(database: Database, { format, options }: Saving, columns: readonly Column[], path: string): Writer {
  if (format === 'parquet') return parquetWriter(database, columns, options, path);
  if (format === 'jsonLines') return textWriter(database, jsonLinesOf(columns), undefined, options.gzip);
  const names = columns.map(({ name }) => ({ name, type: { id: 'VARCHAR' } }));
  const header = options.header === false ? undefined : csvLinesOf(names, options, quoteText);
  return textWriter(database, csvLinesOf(columns, options), header, options.gzip);
}

/** Sorts the rows into a table by folder, keeping their order within each, so that each folder is a range of it. */
async function sortedByFolder(session: Session, columns: readonly Column[]): Promise<Source> {
  const { database, parameters } = session;
  const names = columns.map(({ name }) => name);
  // A collation could take two names of folders for one.
  const keys = columns
    .map(({ name, type }) => (type.id === 'VARCHAR' ? `encode(${quoteName(name)})` : quoteName(name)))
    .join();
  const sorted = session.textOf(
    (result) =>
      `select *, row_number() over (order by ${keys}, stagelet_arrival) as stagelet_row ` +
      `from (select *, row_number() over () as stagelet_arrival from ${result}) order by stagelet_row`,
  );
  await database.all(`create table stagelet_sorted as ${sorted}`, parameters, 'CREATE');
  const values = names.map((name) => `${quoteName(name)} := first(${quoteName(name)})`).join();
  const { chunks } = await database.run(
    `select struct_pack(${values}) as record, ` +
      `max(stagelet_row) as last from stagelet_sorted group by ${keys} order by last`,
  );
  const decoder = new Decoder({ timestamps: 'date' });
  // Times that differ by less than a millisecond share a folder.
  const lasts = new Map<string, bigint>();
  for await (const chunk of chunks) {
    for (const { record, last } of decoder.values(chunk) as { record: object; last: bigint }[])
      lasts.set(folderOfRecord(record, names), last);
  }
  const parts = [...lasts].map(([folder, last]) => ({ folder, last: Number(last) }));
  const rangeOf = (at?: number): string =>
    at === undefined ? 'true' : `stagelet_row > ${parts[at - 1]?.last ?? 0} and stagelet_row <= ${parts[at]!.last}`;
  return { parts, select: (expressions, at) => `select ${expressions} from stagelet_sorted where ${rangeOf(at)}` };
}

/**
 * Pairs of a folder and a piece of its file, folder by folder. It gives none if only the format's own writer can do what
 * is asked, or say what is wrong with it. `path` is for a temporary file.
 */
export async function* filesOf(session: Session, saving: Saving, path: string): AsyncGenerator<[string, FilePiece]> {
  const { names, children } = await session.describe();
  const byName = new Map(names!.map((name, at): [string, Column] => [name, { name, type: children![at]! }]));
  const { partitionBy = [], columns: wanted = names! } = saving.options as SaveCsvOptions;
  const inFiles = wanted.filter((name) => !partitionBy.includes(name));
  if (inFiles.length === 0 || ![...wanted, ...partitionBy].every((name) => byName.has(name))) return;
  const columnsOf = (some: readonly string[]): Column[] => some.map((name) => byName.get(name)!);
  let write: Writer;
  try {
    write = writerFor(session.database, saving, columnsOf(inFiles), path);
  } catch (error) {
    if (error instanceof Unspellable) return;
    throw error;
  }
  const whole: Source = {
    parameters: session.parameters,
    parts: [{ folder: '', last: Infinity }],
    select: (expressions) => session.textOf((result) => `select ${expressions} from ${result}`),
  };
  const source = partitionBy.length > 0 ? await sortedByFolder(session, columnsOf(partitionBy)) : whole;
  if (source.parts.length > 0) yield* write(source);
}
