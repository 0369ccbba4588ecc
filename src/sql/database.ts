import { clearTimeout, setTimeout } from 'node:timers';
import type {
  Connection,
  DataChunk,
  Database as NativeDatabase,
  LogicalType,
  PreparedStatement,
  Result,
  Value,
} from '@duckdb/node-bindings';
import { loadDuckDb } from './bindings.ts';
import { type Chunk, quoteText, type SqlType } from './chunk.ts';
import { Decoder } from './decode.ts';
import { atExit } from './exit.ts';
import { mayPivot } from './statement.ts';
import { readChunk, typeOf } from './vectors.ts';

const duckdb = loadDuckDb();

export interface Resources {
  readonly threads: number;
  readonly memoryBytes: number;
  /** Where it spills. DuckDB makes this folder if it needs it. */
  readonly spillFolder: string;
  /** Interrupts whatever is running. */
  readonly signal?: AbortSignal;
}

/** An error that DuckDB reported for a statement. */
export class DuckDbError extends Error {
  readonly text: string;

  constructor(message: string, text: string) {
    super(message);
    this.text = text;
  }
}

/** DuckDB forgets an interrupt that comes before the statement has begun, so it is repeated. */
const INTERRUPT_INTERVAL_MS = 20;

const FIXED_SETTINGS = {
  autoinstall_known_extensions: 'false',
  autoload_known_extensions: 'false',
  allow_community_extensions: 'false',
  allow_persistent_secrets: 'false',
  // A database runs one statement, so it would fill the cache and never gain by it.
  enable_external_file_cache: 'false',
};

function logicalTypeOf({ id, names, children }: SqlType): LogicalType {
  if (id === 'LIST') return duckdb.create_list_type(logicalTypeOf(children![0]!));
  if (id === 'STRUCT') return duckdb.create_struct_type(children!.map(logicalTypeOf), names!);
  return duckdb.create_logical_type(duckdb.Type[id as keyof typeof duckdb.Type]);
}

const LEAF_VALUES: Readonly<Record<string, (value: never) => Value>> = {
  VARCHAR: duckdb.create_varchar,
  DOUBLE: duckdb.create_double,
  BOOLEAN: duckdb.create_bool,
  BIGINT: duckdb.create_int64,
  HUGEINT: duckdb.create_hugeint,
  BLOB: duckdb.create_blob,
  TIMESTAMP: (date: Date) => duckdb.create_timestamp({ micros: BigInt(date.getTime()) * 1000n }),
};

function valueOf(type: SqlType, value: unknown): Value {
  const { id, names, children } = type;
  if (value === null) return duckdb.create_null_value();
  if (!children) return LEAF_VALUES[id]!(value as never);
  if (id === 'LIST') {
    const items = (value as unknown[]).map((item) => valueOf(children[0]!, item));
    return duckdb.create_list_value(logicalTypeOf(children[0]!), items);
  }
  const fields = names!.map((name, at) => valueOf(children[at]!, (value as Record<string, unknown>)[name]));
  return duckdb.create_struct_value(logicalTypeOf(type), fields);
}

type StatementKind = 'SELECT' | 'COPY' | 'CREATE';

/** The rows of a statement that is running. */
export interface Rows {
  readonly type: SqlType;
  readonly chunks: AsyncIterable<Chunk>;
}

/** A DuckDB of one attempt's own, in memory. It runs one statement at a time, and has nothing in it from any other. */
export class Database {
  readonly connection: Connection;
  readonly #database: NativeDatabase;
  readonly #signal: AbortSignal | undefined;
  readonly #ignoreExit: () => void;
  /** What must be destroyed before DuckDB lets go of its memory and its files. */
  readonly #disposals: (() => void)[] = [];

  private constructor(database: NativeDatabase, connection: Connection, signal: AbortSignal | undefined) {
    this.#database = database;
    this.connection = connection;
    this.#signal = signal;
    this.#ignoreExit = atExit(() => duckdb.interrupt(connection));
  }

  static async open({ threads, memoryBytes, spillFolder, signal }: Resources, folder?: string): Promise<Database> {
    const config = duckdb.create_config();
    const settings = { threads: String(threads), memory_limit: `${memoryBytes}B`, temp_directory: spillFolder };
    for (const [name, value] of Object.entries({ ...FIXED_SETTINGS, ...settings }))
      duckdb.set_config(config, name, value);
    const native = await duckdb.open(':memory:', config);
    const database = new Database(native, await duckdb.connect(native), signal);
    // The answer must not depend on the machine that gives it.
    const commands = ["set TimeZone = 'UTC'", "set Calendar = 'gregorian'"];
    if (folder !== undefined && folder !== process.cwd()) commands.push(`set file_search_path = ${quoteText(folder)}`);
    await database.command(commands.join(';')).catch((error: unknown) => {
      database.close();
      throw error;
    });
    return database;
  }

  /** Runs statements of stagelet's own. */
  async command(text: string): Promise<void> {
    this.#forgetStatement();
    duckdb.destroy_result_sync(await this.#interruptibly(text, () => duckdb.query(this.connection, text)));
  }

  /** Refuses a text unless it is a query, without running it. */
  async check(text: string): Promise<void> {
    await this.#interruptibly(text, () => this.#prepare(text, ['SELECT']));
  }

  /** Starts a statement, and refuses it unless it is of the given kind. */
  async run(text: string, parameters: readonly Chunk[] = [], kind: StatementKind = 'SELECT'): Promise<Rows> {
    const result = await this.#interruptibly(text, () => this.#start(text, parameters, kind));
    const names = Array.from({ length: duckdb.column_count(result) }, (_, at) => duckdb.column_name(result, at));
    const type = {
      id: 'STRUCT',
      names,
      children: names.map((_, at) => typeOf(duckdb.column_logical_type(result, at))),
    };
    return { type, chunks: this.#chunksOf(text, result, type) };
  }

  /** All the rows of a small result. */
  async all<Row>(text: string, parameters?: readonly Chunk[], kind?: StatementKind): Promise<Row[]> {
    const rows: unknown[][] = [];
    for await (const chunk of (await this.run(text, parameters, kind)).chunks) rows.push(new Decoder().values(chunk));
    return rows.flat() as Row[];
  }

  /** No statement may be under way. */
  close(): void {
    this.#forgetStatement();
    duckdb.disconnect_sync(this.connection);
    duckdb.close_sync(this.#database);
    this.#ignoreExit();
  }

  async #prepare(text: string, kinds: readonly string[]): Promise<PreparedStatement> {
    this.#forgetStatement();
    const prepared = await duckdb.prepare(this.connection, text);
    this.#disposals.push(() => duckdb.destroy_prepare_sync(prepared));
    const kind = duckdb.StatementType[duckdb.prepared_statement_type(prepared)];
    if (kinds.includes(kind)) return prepared;
    throw new Error(`sc.sql takes a query, such as SELECT, and this statement is of the kind ${kind}.`);
  }

  async #start(text: string, parameters: readonly Chunk[], kind: StatementKind): Promise<Result> {
    const prepared = await this.#prepare(text, mayPivot(text) ? [kind, 'MULTI'] : [kind]);
    for (let index = 1; index <= duckdb.nparams(prepared); index++) {
      const parameter = parameters[Number(duckdb.parameter_name(prepared, index)) - 1]!;
      duckdb.bind_value(prepared, index, valueOf(parameter.type, new Decoder().values(parameter)[0]));
    }
    const result = await (kind === 'SELECT' ? duckdb.execute_prepared_streaming : duckdb.execute_prepared)(prepared);
    this.#disposals.push(() => {
      // A streamed query runs on between fetches, and destroying its result blocks this thread until it stops.
      if (kind === 'SELECT') duckdb.interrupt(this.connection);
      duckdb.destroy_result_sync(result);
    });
    return result;
  }

  async *#chunksOf(text: string, result: Result, type: SqlType): AsyncGenerator<Chunk> {
    const fetch = (): Promise<DataChunk | null> => {
      const fetching = this.#interruptibly(text, () => duckdb.fetch_chunk(result));
      // It is fetched ahead, so it may fail before it is awaited.
      fetching.catch(() => {});
      return fetching;
    };
    let next = fetch();
    try {
      for (let native; (native = await next) && duckdb.data_chunk_get_size(native) > 0;) {
        next = fetch();
        const chunk = readChunk(native, type);
        // Only the garbage collector can destroy a chunk, and it does not know how much this frees.
        duckdb.data_chunk_reset(native);
        yield chunk;
      }
    } finally {
      await next.catch(() => {});
    }
  }

  async #interruptibly<T>(text: string, work: () => Promise<T>): Promise<T> {
    const signal = this.#signal;
    signal?.throwIfAborted();
    let timer: NodeJS.Timeout | undefined;
    const interrupt = (): void => {
      duckdb.interrupt(this.connection);
      timer = setTimeout(interrupt, INTERRUPT_INTERVAL_MS);
    };
    signal?.addEventListener('abort', interrupt);
    try {
      const outcome = await work();
      // An interrupted stream may simply end, which must not pass for the end of its rows.
      signal?.throwIfAborted();
      return outcome;
    } catch (error) {
      signal?.throwIfAborted();
      throw new DuckDbError((error as Error).message, text);
    } finally {
      signal?.removeEventListener('abort', interrupt);
      clearTimeout(timer);
    }
  }

  #forgetStatement(): void {
    for (const dispose of this.#disposals.splice(0).reverse()) dispose();
  }
}
