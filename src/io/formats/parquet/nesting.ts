import type { SchemaTree } from 'hyparquet';
import { recordMaker, type Row } from '../../rows.ts';
import { ColumnError, LEAVE_OUT } from './column-error.ts';
import { Cursor } from './cursor.ts';
import type { Reading } from './leaf-type.ts';
import { annotationOf, leafType } from './values.ts';
import { variantDecoder } from './variant.ts';

// Parquet stores only the leaves of a nested value. Two levels on each entry tell where it belongs: see `Cursor`.

/** Reads the next value of a field, and moves the cursors of its leaves past it. */
type Read = () => unknown;

/** A field of the schema, with what its ancestors decide about it. */
interface Field {
  readonly node: SchemaTree;
  readonly schemaPath: SchemaTree[];
  /** The name in messages, which leaves out the groups that only wrap the items of a list or a map. */
  readonly column: string;
  /** The levels of an entry in which the field is present, and of one that repeats the list that it is in. */
  readonly definition: number;
  readonly repetition: number;
}

const isRepeated = ({ element }: SchemaTree): boolean => element.repetition_type === 'REPEATED';

function childOf(parent: Field, node: SchemaTree, column = parent.column): Field {
  return {
    node,
    column,
    schemaPath: [...parent.schemaPath, node],
    definition: parent.definition + (node.element.repetition_type === 'REQUIRED' ? 0 : 1),
    repetition: parent.repetition + (isRepeated(node) ? 1 : 0),
  };
}

/** Whether the repeated field of a list is itself the item, as older writers have it, by the format's rules for them. */
function isTwoLevel(list: SchemaTree, { element, children }: SchemaTree): boolean {
  if (children.length !== 1 || isRepeated(children[0]!)) return true;
  return element.name === 'array' || element.name === `${list.element.name}_tuple`;
}

const malformed = ({ column }: Field, what: string): ColumnError =>
  new ColumnError(column, `it is not a well-formed ${what}. ${LEAVE_OUT}`);

/** Builds the functions that put nested values together, and gathers the cursors that they read. */
export class Assembler {
  /** One for each leaf of the columns asked for. */
  readonly cursors: Cursor[] = [];
  readonly #root: Field;
  readonly #reading: Reading;

  constructor(root: SchemaTree, reading: Reading) {
    this.#root = { node: root, schemaPath: [root], column: '', definition: 0, repetition: 0 };
    this.#reading = reading;
  }

  /** Gives a function that fills an array with the next values of a column. */
  column(node: SchemaTree): (output: unknown[]) => void {
    const read = this.#field(childOf(this.#root, node, node.element.name));
    const cursor = this.cursors.at(-1)!;
    if (cursor.leaf === node && !isRepeated(node))
      return (output) => cursor.takeInto(output, node.element.repetition_type === 'REQUIRED');
    return (output) => {
      for (let at = 0; at < output.length; at++) output[at] = read();
    };
  }

  /** `content` builds the reader of one value that is present. This adds what makes the field null, or a list. */
  #field(field: Field, content = (): Read => this.#content(field)): Read {
    const start = this.cursors.length;
    const read = content();
    const { definition, repetition, node } = field;
    if (node.element.repetition_type === 'REQUIRED') return read;
    const cursors = this.cursors.slice(start);
    const first = cursors[0]!;
    const skipAll = (): void => cursors.forEach((cursor) => cursor.skip());
    if (isRepeated(node)) {
      return () => {
        const items: unknown[] = [];
        if (first.definition < definition) skipAll();
        else {
          do items.push(read());
          while (first.repetition === repetition);
        }
        return items;
      };
    }
    return () => {
      if (first.definition >= definition) return read();
      skipAll();
      return null;
    };
  }

  #content(field: Field): Read {
    const { node, column, schemaPath } = field;
    if (node.children.length === 0) {
      const cursor = new Cursor(column, schemaPath, leafType(node.element, column, this.#reading));
      this.cursors.push(cursor);
      return () => cursor.take();
    }
    const kind = annotationOf(node.element, column)?.type;
    if (kind === 'LIST') return this.#list(field);
    if (kind === 'MAP') return this.#map(field);
    const read = this.#struct(field);
    if (kind !== 'VARIANT') return read;
    const decode = variantDecoder(node, column, this.#reading);
    return () => decode(read() as Row);
  }

  #repeatedChild(field: Field, what: string): Field {
    const { children } = field.node;
    if (children.length > 1 || !isRepeated(children[0]!)) throw malformed(field, what);
    return childOf(field, children[0]!);
  }

  #list(field: Field): Read {
    const repeated = this.#repeatedChild(field, 'list');
    if (isTwoLevel(field.node, repeated.node)) return this.#field(repeated);
    return this.#field(repeated, () => this.#field(childOf(repeated, repeated.node.children[0]!)));
  }

  #map(field: Field): Read {
    const repeated = this.#repeatedChild(field, 'map');
    const [key, value, extra] = repeated.node.children;
    if (!key || extra) throw malformed(field, 'map');
    const readEntries = this.#field(repeated, () => {
      const readKey = this.#field(childOf(repeated, key));
      const readValue = value ? this.#field(childOf(repeated, value)) : () => null;
      return () => [readKey(), readValue()];
    }) as () => [unknown, unknown][];
    if (annotationOf(key.element, field.column)?.type !== 'STRING') return () => new Map(readEntries());
    return () => {
      const entries = readEntries();
      if (entries.some(([name]) => name === null)) throw malformed(field, 'map, as a key is null');
      return Object.fromEntries(entries);
    };
  }

  #struct(field: Field): Read {
    const { node, column } = field;
    const names = node.children.map(({ element }) => element.name);
    if (new Set(names).size < names.length)
      throw new ColumnError(column, `two of its fields have the same name. ${LEAVE_OUT}`);
    const reads = node.children.map((child) => this.#field(childOf(field, child, `${column}.${child.element.name}`)));
    return rowReader(names, reads);
  }
}

/** Reads a value for each name, and gives them as an object. */
function rowReader(names: readonly string[], reads: readonly Read[]): () => Row {
  const toRecord = recordMaker(names);
  const values = new Array<unknown>(reads.length).fill(null);
  return () => {
    for (let index = 0; index < reads.length; index++) values[index] = reads[index]!();
    return toRecord(values);
  };
}
