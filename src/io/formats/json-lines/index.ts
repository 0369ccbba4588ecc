import { toJson } from '../../json.ts';
import { placeOfLine } from '../../lines/line-reader.ts';
import { parseJson } from '../../parse-json.ts';
import { Positions } from '../../positions.ts';
import { type LineFormat, linePlanning, lineSink, readLines } from '../../lines/index.ts';

export const jsonLinesSource: LineFormat = {
  ...linePlanning,
  placeOf: placeOfLine,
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

export const jsonLinesSink = lineSink('.jsonl', toJson);
