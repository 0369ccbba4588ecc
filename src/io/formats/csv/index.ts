// CSV and its dialects. `source.ts` plans and reads: `head.ts` learns the dialect and the columns from the top of a file,
// `quotes.ts` finds the line breaks that end a row, `plain-rows.ts` reads the usual rows from their bytes, and
// `rows.ts` cuts any other into fields, or says what is wrong with it.

import { type Check, isBoolean, oneOf } from '../../../check/index.ts';
import type { Format } from '../../contract.ts';
import { HIVE_READ_CHECKS, HIVE_SAVE_CHECKS, withFolderColumns } from '../../hive.ts';
import { TEXT_FILE_CHECKS } from '../../lines/options.ts';
import { isColumnNames } from '../../rows.ts';

const isDelimiter: Check = {
  expected: 'one ASCII character other than a quote, a backslash or a line break',
  test: (value) => typeof value === 'string' && value.length === 1 && value < '\x80' && !'"\\\r\n'.includes(value),
};

const layout = { delimiter: isDelimiter, header: isBoolean, columns: isColumnNames, escape: oneOf('"', '\\') };

export const csv = {
  source: {
    method: 'csvFile',
    prunes: 'fields',
    checks: { ...TEXT_FILE_CHECKS, ...layout, quote: oneOf('"', false), keepEmptyRows: isBoolean, ...HIVE_READ_CHECKS },
    load: async () => withFolderColumns((await import('./source.ts')).csvSource),
  },
  sink: {
    method: 'saveAsCsv',
    checks: { gzip: isBoolean, ...layout, escapeFormulas: isBoolean, ...HIVE_SAVE_CHECKS },
    load: async () => (await import('./sink.ts')).csvSink,
  },
} satisfies Format;
