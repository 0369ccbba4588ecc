import { isBoolean } from '../../../check/index.ts';
import type { Format } from '../../contract.ts';
import { toText } from '../../json.ts';
import { type LineFormat, linePlanning, lineSink, readLines } from '../../lines/index.ts';
import { TEXT_FILE_CHECKS } from '../../lines/options.ts';
import { Positions } from '../../positions.ts';

const source: LineFormat = {
  ...linePlanning,
  async *read(split, options, environment) {
    for await (const { lines, first } of readLines(split, options, environment)) {
      environment.onPositions?.(Positions.from(first));
      yield lines;
    }
  },
};

export const text = {
  source: { method: 'textFile', checks: TEXT_FILE_CHECKS, load: () => source },
  sink: { method: 'saveAsTextFile', checks: { gzip: isBoolean }, load: () => lineSink('', toText) },
} satisfies Format;
