import { type Fields, setField } from './plain.ts';

type Columns = readonly (readonly unknown[])[];
type Builder = (columns: Columns, count: number) => unknown[];

/** Fewer rows than this do not repay looking for a compiled builder. */
const MIN_COMPILED_ROWS = 16;
const MAX_BUILDERS = 512;
const builders = new Map<string, Builder>();

/** A loop around one literal, which gives V8 rows of exactly the right size and a single fast shape. */
function builderOf(literal: string, width: number): Builder {
  let builder = builders.get(literal);
  if (builder === undefined) {
    if (builders.size === MAX_BUILDERS) builders.clear();
    builder = new Function(
      'columns',
      'count',
      `${Array.from({ length: width }, (_, i) => `const c${i} = columns[${i}];`).join('')}
      const rows = new Array(count);
      for (let i = 0; i < count; i++) rows[i] = ${literal};
      return rows;`,
    ) as Builder;
    builders.set(literal, builder);
  }
  return builder;
}

export function toTuples(columns: Columns, count: number): unknown[] {
  if (count >= MIN_COMPILED_ROWS) {
    return builderOf(`[${columns.map((_, i) => `c${i}[i]`).join()}]`, columns.length)(columns, count);
  }
  const rows: unknown[] = [];
  for (let i = 0; i < count; i++) rows.push(columns.map((column) => column[i]));
  return rows;
}

export function toStructs(names: readonly string[], columns: Columns, count: number): unknown[] {
  if (count >= MIN_COMPILED_ROWS) {
    // A name enters the code only as a JSON string. Unless computed, `__proto__` in a literal would set the prototype.
    const fields = names.map((name, i) => `${name === '__proto__' ? '["__proto__"]' : JSON.stringify(name)}:c${i}[i]`);
    return builderOf(`{${fields.join()}}`, columns.length)(columns, count);
  }
  const rows: unknown[] = [];
  for (let i = 0; i < count; i++) {
    const row: Fields = {};
    for (let position = 0; position < names.length; position++) setField(row, names[position]!, columns[position]![i]);
    rows.push(row);
  }
  return rows;
}
