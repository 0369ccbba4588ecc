import { type Fields, setField } from './plain.ts';

type Columns = readonly (readonly unknown[])[];
type Builder = (columns: Columns, count: number) => unknown[];

/** Fewer rows than this do not repay looking for a compiled builder. */
const MIN_COMPILED_ROWS = 16;
const MAX_BUILDERS = 512;
const builders = new Map<string, Builder>();
const MAX_BUILDERS_PER_CLASS = 64;
const instanceBuilders = new WeakMap<object, Map<string, Builder>>();
const ORDINARY = { writable: true, enumerable: true, configurable: true };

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

/** As `builderOf`, with a constructor of its own, which gives V8 instances with room for just these fields. */
function instanceBuilderOf(prototype: object, names: readonly string[]): Builder {
  const ofClass = instanceBuilders.get(prototype) ?? new Map<string, Builder>();
  instanceBuilders.set(prototype, ofClass);
  const assignments = names.map((name, at) => `this[${JSON.stringify(name)}] = v${at};`).join('');
  let builder = ofClass.get(assignments);
  if (builder === undefined) {
    if (ofClass.size === MAX_BUILDERS_PER_CLASS) ofClass.clear();
    builder = new Function(
      'prototype',
      `function Instance(${names.map((_, at) => `v${at}`).join()}) { ${assignments} }
      Instance.prototype = prototype;
      return (columns, count) => {
        ${names.map((_, at) => `const c${at} = columns[${at}];`).join('')}
        const rows = new Array(count);
        for (let i = 0; i < count; i++) rows[i] = new Instance(${names.map((_, at) => `c${at}[i]`).join()});
        return rows;
      };`,
    )(prototype) as Builder;
    ofClass.set(assignments, builder);
  }
  return builder;
}

/** Makes instances without running their class's constructor, or any setter of it. */
export function toInstances(prototype: object, names: readonly string[], columns: Columns, count: number): unknown[] {
  const isInherited = names.map((name) => name in prototype);
  if (count >= MIN_COMPILED_ROWS && !isInherited.includes(true))
    return instanceBuilderOf(prototype, names)(columns, count);
  const rows: unknown[] = [];
  for (let i = 0; i < count; i++) {
    const row = Object.create(prototype) as Fields;
    for (let at = 0; at < names.length; at++) {
      if (isInherited[at]) Object.defineProperty(row, names[at]!, { value: columns[at]![i], ...ORDINARY });
      else row[names[at]!] = columns[at]![i];
    }
    rows.push(row);
  }
  return rows;
}
