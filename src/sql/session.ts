import type { Chunk, SqlType } from './chunk.ts';
import { Database, DuckDbError, type Resources, type Rows } from './database.ts';
import { blame, type Statement, textOf } from './statement.ts';
import { loadTable, type TableSource } from './tables.ts';
import { PLACEHOLDER, UnknownColumns } from './unknown-columns.ts';

const NO_RECORDS =
  'One of its RDDs has no records, and so no known columns or types. Name, qualify or cast them, or use UNION ALL BY NAME.';

/** Makes a query of the user's result, which it is given in parentheses. */
export type Around = (result: string) => string;

/** Of something that there is for each column of a result, all but those for the placeholders of tables without columns. */
const realOnes = <T>({ names }: SqlType, all: readonly T[]): T[] =>
  all.filter((_, at) => !names![at]!.startsWith(PLACEHOLDER));

/** One run of a statement: its database, its tables, and the ways to ask for its result. */
export class Session {
  readonly database: Database;
  readonly #statement: Statement;
  readonly #unknown: UnknownColumns;

  private constructor(database: Database, statement: Statement, onAssumed: (doubt: string) => void) {
    this.database = database;
    this.#statement = statement;
    this.#unknown = new UnknownColumns(database, statement, onAssumed);
  }

  /** `onAssumed` hears of a name that was taken for a column of a table without records, where that is in doubt. */
  static async open(statement: Statement, resources: Resources, onAssumed: (doubt: string) => void): Promise<Session> {
    return new Session(await Database.open(resources, statement.folder), statement, onAssumed);
  }

  get parameters(): readonly Chunk[] {
    return this.#statement.parameters;
  }

  textOf(around?: Around): string {
    return textOf(this.#statement, around);
  }

  async load(table: TableSource): Promise<void> {
    this.#unknown.addTable(table.name, await loadTable(this.database, table));
  }

  /** The result, or its first rows. Without any, it is one empty chunk, which tells a later query the columns. */
  async *chunks(limit?: number): AsyncGenerator<Chunk> {
    const around = limit === undefined ? undefined : (result: string) => `select * from ${result} limit ${limit}`;
    const { type: all, chunks } = await this.#runDistinct(around);
    const type = { ...all, names: realOnes(all, all.names!), children: realOnes(all, all.children!) };
    let isEmpty = true;
    for await (const { vector } of chunks) {
      isEmpty = false;
      yield { type, vector: { ...vector, children: realOnes(all, vector.children!) } };
    }
    if (isEmpty) yield { type, vector: { length: 0, children: type.children.map(() => ({ length: 0 })) } };
  }

  /** Every column is computed, so that a query fails whether its rows are counted or read. */
  async count(): Promise<number> {
    const { chunks } = await this.#run((result) => `select count(*), count(columns(*)) from ${result}`);
    let count = 0;
    for await (const { vector } of chunks) count = Number(Buffer.from(vector.children![0]!.data!).readBigInt64LE());
    return count;
  }

  /** The type of the rows, without computing any. */
  async describe(): Promise<SqlType> {
    const { type } = await this.#runDistinct((result) => `select * from ${result} limit 0`);
    return { ...type, names: realOnes(type, type.names!), children: realOnes(type, type.children!) };
  }

  close(): void {
    this.database.close();
  }

  /** Refuses a result that has two columns of one name, which an object cannot hold. */
  async #runDistinct(around?: Around): Promise<Rows> {
    const rows = await this.#run(around);
    const names = realOnes(rows.type, rows.type.names!);
    refuseTwins(names, this.textOf(around));
    // In a larger query, DuckDB renames the second `a` to `a_1`.
    const folded = names.map((name) => name.toLowerCase());
    const mayBeRenamed = folded.some((name) => /_\d+$/.test(name) && folded.includes(name.replace(/_\d+$/, '')));
    if (!mayBeRenamed || this.textOf(around) === this.#statement.queries[0]!.text) return rows;
    const text = this.textOf((result) => `select column_name from (describe ${result})`);
    const columns = await this.database.all<{ column_name: string }>(text, this.parameters);
    refuseTwins(
      columns.map((column) => column.column_name),
      text,
    );
    return this.#run(around);
  }

  async #run(around?: Around): Promise<Rows> {
    for (;;) {
      try {
        await this.#unknown.settle();
        return await this.database.run(this.textOf(around), this.parameters);
      } catch (error) {
        if (!(error instanceof DuckDbError)) throw error;
        // A statement that is not a query looks like a slip of syntax inside a larger one. Alone, it is refused as what it is.
        const { query } = error.message.startsWith('Parser Error')
          ? blame(this.#statement, error.text, error.message)
          : {};
        if (query !== undefined) await this.database.check(this.#statement.queries[query]!.text);
        if (await this.#unknown.supply(error)) continue;
        if (!this.#unknown.hasEmptyTable || !error.message.startsWith('Binder Error')) throw error;
        throw new DuckDbError(`${error.message}\n${NO_RECORDS}`, error.text);
      }
    }
  }
}

/** Names that differ only in case count as one, since a query over this one could not tell them apart. */
function refuseTwins(names: readonly string[], text: string): void {
  const seen = new Set<string>();
  for (const name of names.filter((each) => each !== PLACEHOLDER)) {
    const folded = name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
    if (seen.has(folded)) throw new DuckDbError(`it gives two columns the name '${name}'. Rename one with AS.`, text);
    seen.add(folded);
  }
}
