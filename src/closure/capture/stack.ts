import { readFileSync } from 'node:fs';
import { SourceMap, type SourceMapping } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Script } from './scripts.ts';

/** From this line and column of a rebuilt function on, the line is wider by so much than it was. */
export type Shift = readonly [line: number, column: number, width: number];

const shipped = new Map<string, Script>();

/**
 * The file name under which a function is compiled again. A script with a source map gets a mark, so that its frames
 * are mapped once, by `mapStack`, even where Node or a test runner maps stacks too.
 */
export function fileNameFor(script: Script, shifts: readonly Shift[]): string {
  const name = (script.isModule ? script.url : (script.file ?? script.url)) || '<anonymous>';
  const mark = /(?:\?|%3F)generated.*/.exec(script.url)?.[0].replace('%3F', '?');
  if (mark) return name.endsWith(mark) ? name : name + mark;
  if (!script.sourceMapUrl) return name;
  shipped.set(name, script);
  return `${name}?generated${shifts.map((shift) => `_${shift.join('.')}`).join('')}`;
}

function mapUrlOf({ file, sourceMapUrl }: Script): URL {
  return new URL(sourceMapUrl!, pathToFileURL(file ?? '.'));
}

function readMap(script: Script): SourceMap | null {
  try {
    const url = mapUrlOf(script);
    const inline = url.protocol === 'data:' && Buffer.from(url.href.slice(url.href.indexOf(',') + 1), 'base64');
    return new SourceMap(JSON.parse((inline || readFileSync(url)).toString()));
  } catch {
    // Maps are often left out of what is deployed.
    return null;
  }
}

const maps = new WeakMap<Script, SourceMap | null>();

/** Where the script's source map says that a place came from, as `file:line:column`. */
export function originalPlace(script: Script, line: number, column: number): string | undefined {
  if (!maps.has(script)) maps.set(script, script.sourceMapUrl ? readMap(script) : null);
  const map = maps.get(script);
  const found = map?.findEntry(line, column) as Partial<SourceMapping> | undefined;
  if (found?.originalSource === undefined) return undefined;
  const mapUrl = mapUrlOf(script);
  const root = map!.payload.sourceRoot?.replace(/([^/])$/, '$1/') ?? '';
  const base = mapUrl.protocol === 'file:' ? mapUrl : pathToFileURL(script.file ?? '.');
  const url = new URL(root + found.originalSource, base);
  const file = url.protocol === 'file:' ? fileURLToPath(url) : url.href;
  return `${file}:${found.originalLine! + 1}:${found.originalColumn! + 1}`;
}

/** Points the frames of rebuilt functions at the user's source. It runs on the driver, and twice does no harm. */
export function mapStack(stack: string): string {
  const frame = /^(.*)\?generated((?:_[-\d.]+)*):(\d+):(\d+)/gm;
  return stack.replace(frame, (_, before: string, shifts: string, row, col) => {
    const line = Number(row) - 1;
    let column = Number(col) - 1;
    for (const shift of shifts.split('_').slice(1)) {
      const [shiftLine, from, width] = shift.split('.').map(Number) as unknown as Shift;
      if (shiftLine === line && column > from) column = Math.max(from, column - width);
    }
    const name = [...shipped.keys()].filter((key) => before.endsWith(key)).sort((a, b) => b.length - a.length)[0];
    const place = name && originalPlace(shipped.get(name)!, line, column);
    return place ? before.slice(0, -name.length) + place : `${before}:${line + 1}:${column + 1}`;
  });
}
