import { readFileSync } from 'node:fs';
import { workingFile } from '../modules.ts';
import { createRequire } from '../require.ts';
import { packageFolderOf, type Script, scriptOfFile, scriptsOfFiles, textOf } from './scripts.ts';

const readable = new Map<string, Script | undefined>();

/** The program's own modules that have been loaded, each with its text. */
export function programScripts(): Script[] {
  const files = new Set([
    ...scriptsOfFiles().map(({ file }) => file!),
    ...Object.keys(createRequire(workingFile()).cache),
  ]);
  return [...files].flatMap((file) => {
    if (!readable.has(file))
      readable.set(file, packageFolderOf(file) || !/\.[cm]?[jt]sx?$/.test(file) ? undefined : read(file));
    return readable.get(file) ?? [];
  });
}

function read(file: string): Script | undefined {
  const script = scriptOfFile(file);
  try {
    if (script && textOf(script)) return script;
  } catch {
    // V8 drops a script once none of its functions is left, as with one that only gives a package its settings.
  }
  try {
    const source = readFileSync(file, 'utf8');
    const isModule = /^(?:import|export)\b/m.test(source);
    const unknown = { id: '', hash: '', packageFolder: undefined, sourceMapUrl: undefined };
    return { ...unknown, url: file, file, isModule, source, isUncompiled: true, startLine: 0, startColumn: 0 };
  } catch {
    // A loader may have made it up.
    return undefined;
  }
}
