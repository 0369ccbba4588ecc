// Hive-style partitioning: the values of some columns are kept in the names of folders, as in `day=2024-01-01/`.

import { sep } from 'node:path';
import { type Check, either, isBoolean, isFunction, show } from '../check/index.ts';
import type { InputFile } from '../ports/index.ts';
import { isS3 } from '../ports/paths.ts';
import type { FolderColumns, FolderPicker, SourceFormat } from './contract.ts';
import { DataError, unreadable } from './errors.ts';
import { fieldOf, isColumnNames, isStruct } from './rows.ts';

export interface HiveReadOptions {
  /**
   * Adds a column for each folder such as `day=2024-01-01` in a file's path. A function is given those columns, once
   * for each folder, and picks the folders to read. Default false.
   */
  readonly hivePartitioning?: boolean | FolderPicker;
}

export interface HiveSaveOptions {
  /** Columns whose values name the folders, such as `day=2024-01-01`, and are left out of the files. */
  readonly partitionBy?: readonly string[];
}

const NULL_VALUE = '__HIVE_DEFAULT_PARTITION__';
const MAX_NAME_BYTES = 255;
/** What Hive escapes, and what Windows refuses in a name. Beyond ASCII nothing is, as Spark would decode it wrongly. */
const UNSAFE = /[^ -~\x80-\uffff]|["#%'*/:<=>?[\\\]^{|}]|[ .]$/g;

/** DuckDB does not unescape the name of a column, and readers skip a folder that starts with `_` or `.`. */
const isPartitionBy: Check = {
  expected: `${isColumnNames.expected}, each of letters, digits, spaces, _, . and -, and starting with a letter or digit`,
  test: (names) =>
    isColumnNames.test(names) &&
    (names as string[]).every((name) => /^[\p{L}\p{N}][\p{L}\p{M}\p{N} _.-]*$/u.test(name)),
};

export const HIVE_READ_CHECKS = { hivePartitioning: either(isBoolean, isFunction) };
export const HIVE_SAVE_CHECKS = { partitionBy: isPartitionBy };

const escaped = (character: string): string => `%${Buffer.from(character).toString('hex').toUpperCase()}`;

const unescaped = (text: string): string =>
  text.replace(/(?:%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());

function folderName(column: string, value: unknown): string {
  if (value === null || value === undefined) return `${column}=${NULL_VALUE}`;
  const refusal = (problem: string): DataError =>
    new DataError(`Cannot partition by '${column}': ${show(value)} ${problem}`);
  const isDate = value instanceof Date && !Number.isNaN(value.getTime());
  if (!isDate && !['string', 'number', 'bigint', 'boolean'].includes(typeof value))
    throw refusal('cannot name a folder. Map it to a string, a number, a boolean or a valid Date.');
  const text = isDate ? value.toISOString().replace('T00:00:00.000Z', '') : String(value);
  if (!text.isWellFormed()) throw refusal('has half of a surrogate pair. Call toWellFormed() on it.');
  // Text that other programs would take for null is told apart by an escape that it does not otherwise need.
  const looksNull = text === NULL_VALUE || /^null$/i.test(text);
  const name = `${column}=${text.replace(looksNull ? /^./ : UNSAFE, escaped)}`;
  if (Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  throw refusal(`makes the name of a folder longer than ${MAX_NAME_BYTES} bytes. Partition by a shorter value.`);
}

/** The path from an output to the folder of a record, with a slash at its end. */
export function folderOfRecord(record: unknown, partitionBy: readonly string[]): string {
  if (!isStruct(record))
    throw new DataError(`Cannot partition ${show(record)} by its columns. Map each record to an object.`);
  return partitionBy.map((column) => `${folderName(column, fieldOf(record, column))}/`).join('');
}

/** The columns that go into the files, as opposed to the names of folders. */
export function columnsInFiles(names: readonly string[], { partitionBy }: HiveSaveOptions): readonly string[] {
  if (!partitionBy) return names;
  const kept = names.filter((name) => !partitionBy.includes(name));
  if (kept.length > 0) return kept;
  throw new DataError('Cannot save: every column is in partitionBy, which leaves none for the files. Add another.');
}

/** The columns that the folders in the path of a file stand for, outermost first. */
export function folderColumnsOf(path: string): [name: string, value: string | null][] {
  const folders = (isS3(path) ? path : path.replaceAll(sep, '/')).split('/').slice(0, -1);
  return folders.flatMap((folder) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(folder) ?? [];
    return name === undefined ? [] : [[unescaped(name), value === NULL_VALUE ? null : unescaped(value!)]];
  });
}

/** The files in the folders that `pick` wants. All must have the same columns, or some records would lack one. */
async function pickFiles(files: readonly InputFile[], pick: FolderPicker = () => true): Promise<InputFile[]> {
  const columnsOf = ({ path }: InputFile): FolderColumns => Object.fromEntries(folderColumnsOf(path));
  const namesOf = (file: InputFile): string => Object.keys(columnsOf(file)).sort().join(', ') || 'none';
  const expected = files[0] && namesOf(files[0]);
  const odd = files.find((file) => namesOf(file) !== expected);
  if (odd) {
    const problem = `its folders give other columns (${namesOf(odd)}) than those of ${files[0]!.path} (${expected})`;
    throw unreadable(odd.path, `${problem}. Read them apart, or leave one out with a glob.`);
  }
  const answers = new Map<string, unknown>();
  const picked: InputFile[] = [];
  for (const file of files) {
    const columns = columnsOf(file);
    const key = JSON.stringify(columns);
    if (!answers.has(key)) answers.set(key, await pick(columns));
    if (answers.get(key)) picked.push(file);
  }
  return picked;
}

/** Gives the option `hivePartitioning` to a format whose records are objects. */
export function withFolderColumns(source: SourceFormat): SourceFormat<HiveReadOptions> {
  return {
    ...source,
    plan(patterns, options, environment) {
      if (!options.hivePartitioning) return source.plan(patterns, options, environment);
      const { input, pickFolder } = environment;
      const list: typeof input.list = async (paths) => pickFiles(await input.list(paths), pickFolder);
      return source.plan(patterns, options, { ...environment, input: { ...input, list } });
    },
    read(split, options, environment) {
      const batches = source.read(split, options, environment);
      return options.hivePartitioning ? addingColumns(batches, split.path) : batches;
    },
  };
}

async function* addingColumns(batches: AsyncIterable<unknown[]>, path: string): AsyncGenerator<unknown[]> {
  const columns: FolderColumns = Object.fromEntries(folderColumnsOf(path));
  // Assigning to `__proto__` would not make a key, and a spread is too slow to use for every file.
  const mustCopy = Object.hasOwn(columns, '__proto__');
  for await (const batch of batches) {
    yield batch.map((record) => {
      if (isStruct(record)) return mustCopy ? { ...record, ...columns } : Object.assign(record, columns);
      throw unreadable(path, `hivePartitioning cannot add columns to ${show(record)}, which is not an object.`);
    });
  }
}
