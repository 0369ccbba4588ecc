// RDDs as tables of a database.

import { loadDuckDb } from './bindings.ts';
import { type Chunk, fieldsText, NULL_TYPE, sizeOfVector, type SqlType } from './chunk.ts';
import type { Database } from './database.ts';
import { checkFields, widen } from './encode.ts';
import { PLACEHOLDER } from './unknown-columns.ts';
import { writeChunk } from './vectors.ts';

const duckdb = loadDuckDb();

/** DuckDB's appender cannot spill what it has gathered, and counts only rows. */
const FLUSH_BYTES = 8 << 20;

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
 * Makes a table, and gives its type. It takes the type of the first rows for that of all. If later
 * rows prove that wrong, it goes through the rest only to learn the type, and then starts again.
 */
export async function loadTable(database: Database, { name, read }: TableSource, known?: SqlType): Promise<SqlType> {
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
  if (isWhole && writer) return type!;
  if (!type?.names!.length) return loadTable(database, { name, read }, NO_COLUMNS);
  checkFields(type);
  return loadTable(database, { name, read }, type);
}
