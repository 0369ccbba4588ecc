import { isBoolean } from '../../../check/index.ts';
import type { Format } from '../../contract.ts';
import { toJson } from '../../json.ts';
import { type LineFormat, linePlanning, lineSink, readLines } from '../../lines/index.ts';
import { type SaveTextOptions, TEXT_FILE_CHECKS, type TextFileOptions } from '../../lines/options.ts';
import { parseJson } from '../../parse-json.ts';
import { Positions } from '../../positions.ts';

export type JsonLinesOptions = TextFileOptions;
export type SaveJsonLinesOptions = SaveTextOptions;

const source: LineFormat = {
  ...linePlanning,
  async *read(split, options, environment) {
    for await (const { lines, first, reject } of readLines(split, options, environment)) {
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

export const jsonLines = {
  source: { method: 'jsonLines', checks: TEXT_FILE_CHECKS, load: () => source },
  sink: { method: 'saveAsJsonLines', checks: { gzip: isBoolean }, load: () => lineSink('.jsonl', toJson) },
} satisfies Format;
