import { isBoolean } from '../../../check/index.ts';
import type { Format } from '../../contract.ts';
import {
  HIVE_READ_CHECKS,
  HIVE_SAVE_CHECKS,
  type HiveReadOptions,
  type HiveSaveOptions,
  withFolderColumns,
} from '../../hive.ts';
import { toJson } from '../../json.ts';
import { type LineFormat, linePlanning, lineSink, readLines } from '../../lines/index.ts';
import { type SaveTextOptions, TEXT_FILE_CHECKS, type TextFileOptions } from '../../lines/options.ts';
import { parseJson, parseObjectLines } from '../../parse-json.ts';
import { Positions } from '../../positions.ts';
import { toRow } from '../../rows.ts';

export type JsonLinesOptions = TextFileOptions & HiveReadOptions;
export type SaveJsonLinesOptions = SaveTextOptions & HiveSaveOptions;

const source: LineFormat = {
  ...linePlanning,
  async *read(split, options, environment) {
    for await (const { lines, first, reject } of readLines(split, options, environment)) {
      const objects = parseObjectLines(lines);
      if (objects) {
        environment.onPositions?.(Positions.from(first));
        yield objects;
        continue;
      }
      const records: unknown[] = [];
      const positions = new Positions();
      for (let index = 0; index < lines.length; index++) {
        const line = lines[index]!;
        if (line.trim() === '') continue;
        try {
          positions.mark(records.length, first + index);
          records.push(parseJson(line));
        } catch (error) {
          const advice = /^[[{]$/.test(line) ? ' For JSON that spans lines, use wholeTextFiles and JSON.parse.' : '';
          await reject(index, `it is not one whole JSON value (${(error as Error).message}).${advice}`);
        }
      }
      environment.onPositions?.(positions);
      yield records;
    }
  },
};

function toLine(record: unknown, { partitionBy }: SaveJsonLinesOptions): string {
  if (!partitionBy) return toJson(record);
  const { toJSON } = record as { toJSON?: unknown };
  const fields = Object.entries(toRow(typeof toJSON === 'function' ? toJSON.call(record) : record));
  return toJson(Object.fromEntries(fields.filter(([name]) => !partitionBy.includes(name))));
}

export const jsonLines = {
  source: {
    method: 'jsonLines',
    checks: { ...TEXT_FILE_CHECKS, ...HIVE_READ_CHECKS },
    load: () => withFolderColumns(source),
  },
  sink: {
    method: 'saveAsJsonLines',
    checks: { gzip: isBoolean, ...HIVE_SAVE_CHECKS },
    load: () => lineSink('.jsonl', toLine),
  },
} satisfies Format;
