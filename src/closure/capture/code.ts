import type { Code } from '../../serializer/format.ts';
import type { Analysis } from './analyse.ts';
import type { Edit } from './classes.ts';
import type { Location } from './inspector.ts';
import { offsetOf, type Script, textOf } from './scripts.ts';
import { fileNameFor, type Shift } from './stack.ts';
import { isStrict } from './surroundings.ts';

/** A function's text and where it stands. */
export interface Site {
  readonly source: string;
  readonly analysis: Analysis;
  readonly script: Script;
  readonly location: Location;
  /** Whether it is a method that is rebuilt outside its class. */
  readonly isDetached: boolean;
}

type LineAndColumn = readonly [line: number, column: number];

function advance([line, column]: LineAndColumn, text: string): LineAndColumn {
  const lines = text.split(/\r\n|[\n\r\u2028\u2029]/);
  return [line + lines.length - 1, lines.length > 1 ? lines.at(-1)!.length : column + text.length];
}

/** Where the text starts. V8 locates a function by its parameters, and `anchor` is how far into the text they are. */
function startOf({ source, analysis, script, location }: Site): LineAndColumn {
  const [lines, width] = advance([0, 0], source.slice(0, analysis.anchor));
  if (lines === 0) return [location.lineNumber, location.columnNumber - width];
  const before = textOf(script).slice(0, offsetOf(script, location) - analysis.anchor);
  return advance([script.startLine, script.startColumn], before);
}

export function applyEdits(source: string, edits: readonly Edit[]): string {
  const lastFirst = edits.toSorted((a, b) => b.start - a.start || b.end - a.end);
  return lastFirst.reduce((text, edit) => text.slice(0, edit.start) + edit.text + text.slice(edit.end), source);
}

/** The function as it is compiled again. `cells` numbers the variables that it shares with other functions. */
export function codeFor(site: Site, names: readonly string[], cells: ReadonlyMap<string, number>): Code {
  const { source, analysis, script, location } = site;
  const edits = [...analysis.edits, ...[...cells.keys()].flatMap((name) => analysis.free.get(name)!.toCell)];
  if (site.isDetached) edits.push(...analysis.toPublic!);
  const start = startOf(site);
  const shifts = edits
    .filter((edit) => edit.text.length !== edit.end - edit.start)
    .sort((a, b) => a.start - b.start)
    .map((edit): Shift => [...advance(start, source.slice(0, edit.start)), edit.text.length - edit.end + edit.start]);
  return {
    text: applyEdits(source, edits),
    method: analysis.form === 'method',
    strict: analysis.form === 'class' || isStrict(script, location),
    names,
    cells: [...cells].map(([name, cell]) => [names.indexOf(name), cell]),
    file: fileNameFor(script, shifts),
    line: start[0],
    column: start[1],
  };
}
