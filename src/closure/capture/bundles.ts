import { packageNameOf } from '../modules.ts';
import type { Location } from './inspector.ts';
import { isUsers, locationOf } from './origin.ts';
import { offsetOf, type Script, scriptAt, textOf } from './scripts.ts';
import { originalPlace } from './stack.ts';

// A package that a bundler has put into the program's script cannot be imported on an executor, and so is copied.

/** The comments with which esbuild, webpack and Rolldown start each module, unless they minify. */
const MODULE_START =
  /^[ \t]*(?:\/\/ |\/\/#region |;?\/\/ CONCATENATED MODULE: |\/\*\*\*\/ ")(\S+\.[cm]?[jt]sx?)"?:?$/gm;

type ScriptLocation = { readonly script: Script; readonly location: Location };

const starts = new WeakMap<Script, { offset: number; file: string }[]>();

function commentedFile(script: Script, location: Location): string | undefined {
  if (!starts.has(script)) {
    const matches = textOf(script).matchAll(MODULE_START);
    starts.set(
      script,
      Array.from(matches, (match) => ({ offset: match.index, file: match[1]! })),
    );
  }
  const at = offsetOf(script, location);
  return starts.get(script)!.findLast(({ offset }) => offset < at)?.file;
}

/** The name of the package that a function of a bundle came from, if the bundle still tells. */
export function bundledPackage({ script, location }: ScriptLocation): string | undefined {
  if (script.packageFolder) return undefined;
  // For development, webpack evaluates each module under a URL of its own.
  const file = script.url.startsWith('webpack')
    ? script.url
    : (originalPlace(script, location.lineNumber, location.columnNumber) ?? commentedFile(script, location));
  return file && /node_modules[\\/]/.test(file) ? packageNameOf(`/${file}`).replace('\\', '/') : undefined;
}

/** A script with a line of this length is taken to be minified. */
const MINIFIED_COLUMN = 1000;

/** Whether a function may have come from a package, with nothing left to tell. */
export const isMinified = ({ script, location }: ScriptLocation): boolean =>
  !script.packageFolder && !script.sourceMapUrl && location.columnNumber > MINIFIED_COLUMN;

/** A limit on the methods of a bundled package that are copied, since each takes some milliseconds. */
const MAX_METHODS = 250;

/** Why a function that carries a whole bundled package as its methods is not even tried, if it is one. */
export function bundledMonolith(fn: object): { what: string; advice: string } | undefined {
  const keys = Object.keys(fn);
  if (keys.length <= MAX_METHODS || !isUsers(fn)) return undefined;
  const methods = keys.filter((key) => typeof Object.getOwnPropertyDescriptor(fn, key)!.value === 'function');
  const location = locationOf(fn)!;
  const place = { script: scriptAt(location), location };
  const name = bundledPackage(place);
  if (methods.length <= MAX_METHODS || !(name || isMinified(place))) return undefined;
  const which = name ? `the package '${name}'` : `a package (it has ${methods.slice(-3).join(', ')})`;
  return {
    what: `all ${methods.length} functions of ${which}, bundled into the program and too many to copy`,
    advice: `Mark the package ${markExternal(name)}`,
  };
}

export function markExternal(name = 'NAME'): string {
  return `as external (esbuild: --external:${name}; webpack: externals: { '${name}': 'commonjs ${name}' }), and install it where the bundle runs.`;
}
