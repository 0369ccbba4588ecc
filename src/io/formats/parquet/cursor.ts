import type { SchemaTree } from 'hyparquet';
import { inColumn } from './column-error.ts';
import type { LeafType } from './leaf-type.ts';
import { type ColumnChunk, type Page, pagesOf } from './pages.ts';

/** Stands after the last page. Its one entry ends every open list, and must never be passed. */
const END: Page = { definitions: Int32Array.of(0), repetitions: Int32Array.of(0), values: [], indexes: undefined };

/** A position among the entries of one leaf of the schema. It holds one decoded page at a time. */
export class Cursor {
  readonly column: string;
  readonly #schemaPath: SchemaTree[];
  readonly #type: LeafType;
  #pages: Iterator<Page, undefined> = [].values();
  #page = END;
  #entry = 0;
  #value = 0;

  constructor(column: string, schemaPath: SchemaTree[], type: LeafType) {
    this.column = column;
    this.#schemaPath = schemaPath;
    this.#type = type;
  }

  get leaf(): SchemaTree {
    return this.#schemaPath.at(-1)!;
  }

  /** How many of the optional and repeated fields that lead to the leaf are present in this entry. */
  get definition(): number {
    return this.#page.definitions[this.#entry]!;
  }

  /** The depth of the list that this entry continues, or 0 if it starts a record. */
  get repetition(): number {
    return this.#page.repetitions[this.#entry]!;
  }

  /** Moves to the start of a row group. */
  open(chunk: ColumnChunk): void {
    this.#pages = pagesOf(chunk, this.#schemaPath, this.#type);
    this.#loadPage();
  }

  /** Passes an entry that has a value, and gives that. */
  take(): unknown {
    const { values, indexes } = this.#page;
    const value = values[indexes ? indexes[this.#value]! : this.#value];
    this.#value++;
    if (value === undefined) throw this.#miscount();
    this.skip();
    return this.#type.toObject ? this.#toObject(value) : value;
  }

  /** For a column that is not nested: passes as many entries as `output` has room for, and puts their values in it. */
  takeInto(output: unknown[], isRequired: boolean): void {
    for (let filled = 0; filled < output.length;) {
      if (this.#page === END) throw this.#miscount();
      const { definitions, values, indexes } = this.#page;
      const end = Math.min(definitions.length, this.#entry + output.length - filled);
      const present = isRequired ? 0 : 1;
      let next = this.#value;
      for (let entry = this.#entry; entry < end; entry++)
        output[filled++] = definitions[entry] !== present ? null : indexes ? values[indexes[next++]!] : values[next++];
      this.#value = next;
      this.#entry = end;
      if (end === definitions.length) this.#loadPage();
    }
    if (!this.#type.toObject) return;
    for (let at = 0; at < output.length; at++) if (output[at] !== null) output[at] = this.#toObject(output[at]);
  }

  /** Passes an entry that stands for a null or an empty list. */
  skip(): void {
    this.#entry++;
    if (this.#entry < this.#page.definitions.length) return;
    if (this.#page === END) throw this.#miscount();
    this.#loadPage();
  }

  /** Throws if entries are left over once every record of the row group has been read. */
  checkEnded(): void {
    if (this.#page !== END) throw this.#miscount();
  }

  #toObject(value: unknown): unknown {
    try {
      return this.#type.toObject!(value as never);
    } catch (error) {
      throw inColumn(this.column, error);
    }
  }

  #loadPage(): void {
    this.#entry = this.#value = 0;
    try {
      this.#page = this.#pages.next().value ?? END;
    } catch (error) {
      throw inColumn(this.column, error);
    }
  }

  #miscount(): Error {
    return inColumn(this.column, new Error('it has the wrong number of values'));
  }
}
