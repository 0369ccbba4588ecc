import type { Debugger } from 'node:inspector';
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import { REBUILT } from '../compile.ts';
import { type Location, post, session, withDebugger } from './inspector.ts';

/** A script that V8 has compiled in this thread. */
export interface Script {
  readonly id: string;
  /** The script's name, as stack traces show it. */
  readonly url: string;
  readonly file: string | undefined;
  /** The folder of the package that it belongs to. */
  readonly packageFolder: string | undefined;
  readonly isModule: boolean;
  /** Computed by V8 from the script's text. */
  readonly hash: string;
  readonly sourceMapUrl: string | undefined;
  readonly startLine: number;
  readonly startColumn: number;
  source?: string;
  /** V8 has dropped it, so its text is that of its file, which may be TypeScript or JSX. */
  readonly isUncompiled?: boolean;
}

const scripts = new Map<string, Script>();
/**
 * Scripts with no name. Nearly all are the inspector's own, of which each request makes one, so they are forgotten after
 * the capture unless a function turns out to be from one.
 */
const nameless = new Map<string, Script>();
const byFile = new Map<string, Script>();
const packages = new Map<string, readonly Script[]>();

export const packageFolderOf = (file: string): string | undefined =>
  /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/.][^\\/]*(?=[\\/])/.exec(file)?.[0];

function record({ params }: { params: Debugger.ScriptParsedEventDataType }): void {
  const { scriptId: id, url, hash, isModule = false, sourceMapURL, startLine, startColumn } = params;
  if (scripts.has(id)) return;
  const path = url.replace(/(?:\?|%3F)generated.*/, '');
  const file = path.startsWith('file:') ? fileURLToPath(path) : isAbsolute(path) ? path : undefined;
  const packageFolder = file && packageFolderOf(file);
  if (packageFolder) packages.delete(packageFolder);
  const sourceMapUrl = sourceMapURL || undefined;
  const script = { id, url, file, packageFolder, isModule, hash, sourceMapUrl, startLine, startColumn };
  if (url === '' && nameless.size === 0) void Promise.resolve().then(() => nameless.clear());
  (url === '' ? nameless : scripts).set(id, script);
  // Functions that are rebuilt from a file bear its name too, but come later. Node itself may compile a file twice, first
  // only to tell its format.
  const rival = file === undefined ? undefined : byFile.get(file);
  const isLater = Number(id) > Number(rival?.id);
  if (file && (!rival || (rival.hash === hash ? isLater : !isLater))) byFile.set(file, script);
}

let isListening = false;

/** Turning the Debugger domain on replays every script, and it reports new ones for as long as it stays on. */
export function refreshScripts(): void {
  if (!isListening) session().on('Debugger.scriptParsed', record);
  isListening = true;
  withDebugger(() => {});
}

export function scriptAt({ scriptId: id }: Location): Script {
  if (!scripts.has(id) && !nameless.has(id)) refreshScripts();
  if (!scripts.has(id) && nameless.has(id)) scripts.set(id, nameless.get(id)!);
  if (!scripts.has(id)) record({ params: { scriptId: id, url: 'node:', startLine: 0, startColumn: 0 } as never });
  return scripts.get(id)!;
}

/** The script that a file was loaded as, among those known at the last refresh. */
export const scriptOfFile = (file: string): Script | undefined => byFile.get(file);

/** One script for each file, among those known at the last refresh. */
export const scriptsOfFiles = (): Script[] => [...byFile.values()];

/** In the order in which they were loaded. The list is the same object until the package loads more. */
export function scriptsOfPackage(folder: string): readonly Script[] {
  if (!packages.has(folder)) {
    const members = [...scripts.values()].filter((script) => script.packageFolder === folder);
    packages.set(
      folder,
      members.sort((a, b) => Number(a.id) - Number(b.id)),
    );
  }
  return packages.get(folder)!;
}

export const isNodeScript = (script: Script): boolean => script.url.startsWith('node:');

export function textOf(script: Script): string {
  const fetch = () => post<{ scriptSource: string }>('Debugger.getScriptSource', { scriptId: script.id });
  script.source ??= withDebugger(fetch).scriptSource;
  return script.source;
}

/** Whether the script holds a function that a task runs, rather than one that the program loaded. */
export const isRebuilt = (script: Script): boolean => !script.isModule && textOf(script).startsWith(REBUILT);

const lineStarts = new WeakMap<Script, number[]>();

function linesOf(script: Script): number[] {
  if (!lineStarts.has(script)) {
    const breaks = textOf(script).matchAll(/\r\n|[\n\r\u2028\u2029]/g);
    lineStarts.set(script, [0, ...Array.from(breaks, (match) => match.index + match[0].length)]);
  }
  return lineStarts.get(script)!;
}

export function offsetOf(script: Script, { lineNumber, columnNumber }: Omit<Location, 'scriptId'>): number {
  const line = lineNumber - script.startLine;
  return linesOf(script)[line]! + columnNumber - (line === 0 ? script.startColumn : 0);
}
