// Has DuckDB make the part files of a save, so that the rows never become objects.

import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { gzipSync } from 'node:zlib';
import { folderOfRecord } from '../io/hive.ts';
import type { SaveCsvOptions, SaveJsonLinesOptions, SaveParquetOptions } from '../io/index.ts';
import { type Chunk, quoteName, quoteText, type SqlType, typeText } from './chunk.ts';
import type { Database } from './database.ts';
import { Decoder } from './decode.ts';
import { type Column, csvLineOf, jsonLineOf, MACROS, Unspellable } from './lines.ts';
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

/** The rows of one part file. */
interface Part {
  /** The path from the output to the file's folder, such as `day=1/`, or empty. */
  readonly folder: string;
  readonly parameters?: readonly Chunk[];
  /** A query for some expressions over the rows. */
  select(expressions: string): string;
}

type Writer = (part: Part) => AsyncIterable<FilePiece>;

const READ_BYTES = 1 << 20;

/** The types that DuckDB writes to Parquet in a way that `parquetFile` reads as the same values. */
const EXACT_IN_PARQUET = /^(?!INTERVAL|UNION|TUPLE|BIGNUM|TIME_TZ)/;

/** DuckDB would write a HUGEINT, which any sum of integers is, as a double. */
function storedAs(type: SqlType): SqlType {
  if (!EXACT_IN_PARQUET.test(type.id)) throw new Unspellable();
  return { ...type, id: type.id.replace('HUGEINT', 'BIGINT'), children: type.children?.map(storedAs) };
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
  return async function* ({ select, parameters }) {
    const [written] = await database.all<{ Count: bigint }>(
      `copy (${select(expressions)}) to ${target}`,
      parameters,
      'COPY',
    );
    yield { bytes: new Uint8Array(), rows: Number(written!.Count) };
    for await (const bytes of createReadStream(path, { highWaterMark: READ_BYTES }))
      yield { bytes: bytes as Buffer, rows: 0 };
    await rm(path);
  };
}

/** `line` and `header` are expressions. The strings of a chunk lie end to end, which is how the file wants them. */
function textWriter(database: Database, line: string, header: string | undefined, isGzip = false): Writer {
  const pack = (bytes: Uint8Array): Uint8Array => (isGzip ? gzipSync(bytes) : bytes);
  let head: Promise<{ text: string }[]> | undefined;
  return async function* ({ select, parameters }) {
    head ??= database.command(MACROS).then(() => database.all(`select ${header ?? "''"} as text`));
    yield { bytes: pack(Buffer.from((await head)[0]!.text)), rows: 0 };
    for await (const { vector } of (await database.run(select(line), parameters)).chunks)
      yield { bytes: pack(vector.children![0]!.heap!), rows: vector.length };
  };
}

function writerFor(database: Database, { format, options }: Saving, columns: readonly Column[], path: string): Writer {
  if (format === 'parquet') return parquetWriter(database, columns, options, path);
  if (format === 'jsonLines') return textWriter(database, jsonLineOf(columns), undefined, options.gzip);
  const names = columns.map(({ name }) => ({ name, type: { id: 'VARCHAR' } }));
  const header = options.header === false ? undefined : csvLineOf(names, options, quoteText);
  return textWriter(database, csvLineOf(columns, options), header, options.gzip);
}

/** Sorts the rows into a table by folder, keeping their order within each, so that each folder is a range of it. */
async function partsByFolder(session: Session, columns: readonly Column[]): Promise<Part[]> {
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
  return [...lasts].map(([folder, last], at, all) => {
    const range = `stagelet_row > ${all[at - 1]?.[1] ?? 0} and stagelet_row <= ${last}`;
    return { folder, select: (expressions) => `select ${expressions} from stagelet_sorted where ${range}` };
  });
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
  const select: Part['select'] = (expressions) => session.textOf((result) => `select ${expressions} from ${result}`);
  const whole = { folder: '', parameters: session.parameters, select };
  for (const part of partitionBy.length > 0 ? await partsByFolder(session, columnsOf(partitionBy)) : [whole])
    for await (const piece of write(part)) yield [part.folder, piece];
}
