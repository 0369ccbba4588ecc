import { isAbsolute, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import threads from 'node:worker_threads';
import { createRequire } from '../closure/executor-side.ts';

// Which of the driver's Node flags its executors get. The rest, such as --inspect, --watch or --test, are its alone.

/** Node looked for what the flags name from the folder in which the program started, which it may have left since. */
export const START_FOLDER = process.cwd();

const REQUIRES = /^(?:-r|--require)$/;
const IMPORTS = /^--(?:import|loader|experimental-loader)$/;

/** These bear on how modules resolve and load, on which built-ins there are, and on warnings. */
const FOR_EVERY_EXECUTOR = [
  REQUIRES,
  IMPORTS,
  /^(?:-C|--conditions)$/,
  /^--(?:no-)?(?:preserve-symlinks|addons|global-search-paths|require-module|strip-types|webstorage)$/,
  /^--(?:no-)?experimental-(?!test-|bench|sea-|repl-|.*config-file|.*inspect)/,
  /^--(?:no-)?(?:enable-source-maps|warnings|deprecation|disable-warning|dns-result-order)$/,
];

/** A thread shares these with its process, and refuses to start if it is given them. */
const FOR_PROCESSES = [
  /^--(?:expose-gc|icu-data-dir|use-(?:openssl|system|bundled)-ca|use-env-proxy)$/,
  /^--(?:no-)?(?:harmony|js-|experimental-wasm-(?!modules)|experimental-shadow-realm)/,
];

interface Flag {
  readonly name: string;
  readonly value: string | undefined;
}

/** Node takes `--name=value` or `--name value`, with `_` for `-`, and no value that starts with a dash. */
function parseFlags(words: readonly string[]): Flag[] {
  return words.flatMap((word, i) => {
    const [, name, joined] = /^(-[^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const next = words[i + 1]?.startsWith('-') ? undefined : words[i + 1];
    return name ? [{ name: name.replaceAll('_', '-'), value: joined ?? next }] : [];
  });
}

function spell({ name, value }: Flag): string[] {
  if (value === undefined) return [name];
  const isRelative = /^\.\.?[\\/]/.test(value);
  if (isRelative && REQUIRES.test(name)) return [name, resolve(START_FOLDER, value)];
  if (isRelative && IMPORTS.test(name)) return [name, new URL(value, pathToFileURL(`${START_FOLDER}/`)).href];
  return name.startsWith('--') ? [`${name}=${value}`] : [name, value];
}

const TSX_LOADER = /^tsx(?:\/esm)?$|\/tsx\/dist\/(?:loader|esm\/index)\.mjs$/;

/** Before Node had `isInternalThread`, tsx could not tell a worker from the thread of its own hooks, and skips both. */
function tsxForThread(): string[] {
  const flags = parseFlags([...process.execArgv, ...(process.env.NODE_OPTIONS?.split(/\s+/) ?? [])]);
  const loader = flags.find(({ value }) => TSX_LOADER.test(value ?? ''))?.value;
  if (loader === undefined || 'isInternalThread' in threads) return [];
  const require = createRequire(
    loader.startsWith('file:') || isAbsolute(loader) ? loader : join(START_FOLDER, '[eval]'),
  );
  return ['tsx/cjs/api', 'tsx/esm/api'].map((api) => {
    const url = pathToFileURL(require.resolve(api).replace(/cjs$/, 'mjs'));
    return `--import=data:text/javascript,${encodeURIComponent(`import { register } from "${url}"; register();`)}`;
  });
}

export function inheritedFlags(kind: 'process' | 'thread'): string[] {
  const isInherited = ({ name }: Flag): boolean =>
    FOR_PROCESSES.some((pattern) => pattern.test(name))
      ? kind === 'process'
      : FOR_EVERY_EXECUTOR.some((pattern) => pattern.test(name));
  const flags = parseFlags(process.execArgv).filter(isInherited).flatMap(spell);
  return kind === 'thread' ? [...tsxForThread(), ...flags] : flags;
}
