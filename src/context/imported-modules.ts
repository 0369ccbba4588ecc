import { realpathSync } from 'node:fs';
import { relative, sep } from 'node:path';
import { executorEntry } from '../backends/executor-entry.ts';
import { createRequire, type ImportedModule } from '../closure/executor-side.ts';

const MODULE_FILE = /(?<!\.d)\.[cm]?[jt]sx?$|\.json$/;

/** The modules that the option `importOnExecutors` names, in the order of its patterns. */
export function findImportedModules(patterns: readonly string[]): ImportedModule[] {
  if (patterns.length === 0) return [];
  // Most programs never need tinyglobby, so it is loaded late, and by `require` since `createContext` cannot await.
  const require = createRequire(executorEntry());
  const { escapePath, globSync } = require('tinyglobby') as typeof import('tinyglobby');
  const exclusions = patterns.filter((pattern) => pattern.startsWith('!'));
  const files = patterns
    .filter((pattern) => !exclusions.includes(pattern))
    .flatMap((pattern) => {
      const glob = pattern.split(sep).join('/');
      const found = globSync([glob, escapePath(glob), ...exclusions], { absolute: true, ignore: '**/node_modules/**' });
      const modules = found.filter((file) => MODULE_FILE.test(file)).sort();
      if (modules.length > 0) return modules;
      throw new Error(
        `No module matches '${pattern}' in the option 'importOnExecutors' of createContext(). Give the path of a ` +
          `file of your own, with its extension, from the working folder ${process.cwd()}.`,
      );
    });
  return [...new Set(files)].map((path) => {
    const file = realpathSync(path);
    const id = `./${relative(process.cwd(), path).split(sep).join('/')}`;
    if (isMainScript(file, require)) {
      throw new Error(
        `The option 'importOnExecutors' of createContext() names ${id}, which is the program itself, and each executor ` +
          'would run it again. Move what executors need into a module of its own, and list that.',
      );
    }
    return { id, file, esm: !(file in require.cache) && !file.endsWith('.json') };
  });
}

function isMainScript(file: string, require: NodeJS.Require): boolean {
  try {
    return require.resolve(process.argv[1]!) === file;
  } catch {
    // The REPL and `node -e` have no script.
    return false;
  }
}
