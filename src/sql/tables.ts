// RDDs as tables of a database.

import { loadDuckDb } from './bindings.ts';
import { type Chunk, fieldsText, NULL_TYPE, quoteName, sizeOfVector, type SqlType } from './chunk.ts';
import type { Database } from './database.ts';
import { checkFields, widen } from './encode.ts';
import { writeChunk } from './vectors.ts';

const duckdb = loadDuckDb();

/** DuckDB's appender cannot spill what it has gathered, and counts only rows. */
const FLUSH_BYTES = 8 << 20;

/** The column of a table whose records have no keys, as a table needs one. Results leave it out. */
export const PLACEHOLDER = 'stagelet_no_column';

const NO_COLUMNS: SqlType = { id: 'STRUCT', names: [PLACEHOLDER], children: [NULL_TYPE] };

export interface TableSource {
  readonly name: string;
  /** It may be called twice. */
  read(): AsyncIterable<Chunk>;
}

function isFinished(type: SqlType): boolean {
  try {
    checkFields(type);
    return true;
  } catch {
    return false;
  }
}

class TableWriter {
  readonly #type: SqlType;
  readonly #appender: ReturnType<typeof duckdb.appender_create>;
  readonly #native: ReturnType<typeof duckdb.create_data_chunk>;
  #unflushedBytes = 0;

  private constructor({ connection }: Database, name: string, type: SqlType) {
    this.#type = type;
    this.#appender = duckdb.appender_create(connection, null, name);
    this.#native = duckdb.create_data_chunk(
      type.names!.map((_, at) => duckdb.appender_column_type(this.#appender, at)),
    );
  }

  static async create(database: Database, name: string, type: SqlType): Promise<TableWriter> {
    await database.command(`create or replace table ${name} (${fieldsText(type)})`);
    return new TableWriter(database, name, type);
  }

  append(chunk: Chunk): void {
    writeChunk(this.#native, this.#type, chunk);
    duckdb.append_data_chunk(this.#appender, this.#native);
    this.#unflushedBytes += sizeOfVector(chunk.vector);
    if (this.#unflushedBytes >= FLUSH_BYTES) this.flush();
  }

  flush(): void {
    this.#unflushedBytes = 0;
    duckdb.appender_flush_sync(this.#appender);
  }

  /** Drops what has not been flushed. */
  close(): void {
    duckdb.appender_clear(this.#appender);
    duckdb.appender_close_sync(this.#appender);
  }
}

/**
 * Makes a table, and says whether it knows its columns. It takes the type of the first rows for that of all. If later
 * rows prove that wrong, it goes through the rest only to learn the type, and then starts again.
 */
export async function loadTable(database: Database, { name, read }: TableSource, known?: SqlType): Promise<boolean> {
  let type = known;
  let writer = known && (await TableWriter.create(database, name, known));
  let isWhole = true;
  try {
    for await (const chunk of read()) {
      const wider: SqlType = known ?? (type ? widen(type, chunk.type) : chunk.type);
      isWhole &&= type ? wider === type : isFinished(wider);
      type = wider;
      if (!isWhole) continue;
      writer ??= await TableWriter.create(database, name, type);
      writer.append(chunk);
    }
    if (isWhole) writer?.flush();
  } finally {
    writer?.close();
  }
  if (isWhole && writer) return true;
  const hasColumns = type !== undefined && type.names!.length > 0;
  if (hasColumns) checkFields(type!);
  await loadTable(database, { name, read }, hasColumns ? type : NO_COLUMNS);
  return hasColumns;
}

const MISSING_COLUMN =
  /^Binder Error: (?:Referenced column|.* does not have a column named|Column) "(.+?)"(?: not found| was not found| does not exist| referenced that exists| in \w+ list not found|$)/m;

/**
 * The tables of RDDs that have no records, and so no known columns. A query over one should give what it gives for any
 * table without rows, so each gets the columns that DuckDB finds missing, as columns of nulls.
 */
export class UnknownTables {
  readonly #database: Database;
  readonly #tables: { readonly name: string; readonly columns: Set<string> }[] = [];

  constructor(database: Database) {
    this.#database = database;
  }

  add(name: string): void {
    this.#tables.push({ name, columns: new Set() });
  }

  /** Says whether it has added a column that the message asks for. */
  async supply(message: string): Promise<boolean> {
    const column = MISSING_COLUMN.exec(message)?.[1];
    const table = column && this.#tables.find(({ columns }) => !columns.has(column.toLowerCase()));
    if (!table) return false;
    table.columns.add(column.toLowerCase());
    await this.#database.command(`alter table ${table.name} add column ${quoteName(column)} "NULL"`);
    return true;
  }
}
