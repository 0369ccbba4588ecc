import { writeText } from '../../bytes.ts';
import type { SinkFormat } from '../../contract.ts';
import { DataError } from '../../errors.ts';
import { columnsInFiles } from '../../hive.ts';
import { toText } from '../../json.ts';
import type { SaveCsvOptions } from './options.ts';
import { columnName, isStruct, valuesOf } from '../../rows.ts';

const FORMULA = /^[=+\-@\t\r]/;
const NUMBER = /^[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?$/i;
/** Any of the usual delimiters is quoted, so that a reader which has to guess guesses right. */
const NEEDS_QUOTES = /[",;|\t\r\n]|^\s|\s$|^$/;

/** The keys of the records that are objects, and the greatest width of those that are not. */
export interface Shape {
  readonly keys: readonly string[];
  readonly width: number;
}

function rowFormatter({
  delimiter = ',',
  escape = '"',
  escapeFormulas = true,
}: SaveCsvOptions): (values: readonly unknown[]) => string {
  const escaped = escape === '"' ? /"/g : /["\\]/g;
  const format = (value: unknown): string => {
    if (value === null || value === undefined) return '';
    let text = toText(value);
    if (escapeFormulas && typeof value !== 'number' && FORMULA.test(text) && !NUMBER.test(text)) text = `'${text}`;
    return NEEDS_QUOTES.test(text) || text.includes(delimiter) ? `"${text.replace(escaped, `${escape}$&`)}"` : text;
  };
  return (values) => {
    const line = values.map(format).join(delimiter);
    // Readers drop a row that has nothing in it.
    return line.length < values.length ? `""${line}\n` : `${line}\n`;
  };
}

async function* pieces(batches: AsyncIterable<readonly unknown[]>, options: SaveCsvOptions): AsyncGenerator<string> {
  if (!options.columns) throw new Error('The columns of a CSV file must be settled before it is written.');
  const columns = columnsInFiles(options.columns, options);
  const formatRow = rowFormatter(options);
  if (options.header !== false && columns.length > 0) yield formatRow(columns);
  for await (const batch of batches) yield batch.map((record) => formatRow(valuesOf(record, columns))).join('');
}

export const csvSink: SinkFormat<SaveCsvOptions, Shape> = {
  extension: ({ delimiter, gzip }) => `${delimiter === '\t' ? '.tsv' : '.csv'}${gzip ? '.gz' : ''}`,
  fieldsOf: ({ columns = [] }) => columns.map((name) => [name]),
  write: (batches, options, file) => writeText(pieces(batches, options), options, file),
  survey: {
    isNeeded: ({ columns }) => columns === undefined,
    async scan(batches) {
      const keys = new Set<string>();
      let width = 0;
      for await (const batch of batches) {
        for (const record of batch) {
          if (isStruct(record)) for (const key of Object.keys(record)) keys.add(key);
          else width = Math.max(width, 1, Array.isArray(record) ? record.length : 1);
        }
      }
      return { keys: [...keys], width };
    },
    settle(shapes, options) {
      const keys = [...new Set(shapes.flatMap((shape) => shape.keys))];
      const width = shapes.reduce((most, shape) => Math.max(most, shape.width), 0);
      if (keys.length > 0 && width > 0) {
        throw new DataError('Cannot save as CSV: only some records are objects. Map them all to objects.');
      }
      return { ...options, columns: width > 0 ? Array.from({ length: width }, (_, index) => columnName(index)) : keys };
    },
  },
};
