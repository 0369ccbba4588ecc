import { join } from 'node:path';
import type * as Bindings from '@duckdb/node-bindings';
import { createRequire } from '../closure/executor-side.ts';
import { DataError } from '../io/errors.ts';

/** DuckDB's C API. The classes of `@duckdb/node-api` are built on it, make an object of each value, and are slow to load. */
export type DuckDb = typeof Bindings;

const PACKAGE = '@duckdb/node-api';

let loaded: DuckDb | undefined;

/** Finds the package without loading it: beside stagelet or, if that is linked or bundled, in the working folder. */
export function locateDuckDb(): string {
  for (const from of [import.meta.url, join(process.cwd(), 'index.js')]) {
    try {
      return createRequire(from).resolve(PACKAGE);
    } catch {
      // The next place may have it.
    }
  }
  throw new DataError(
    `sc.sql needs DuckDB, which is not installed. Run "npm install ${PACKAGE}" where stagelet is installed, ` +
      'on the driver and on every worker.',
  );
}

/** The version is checked here, not in package.json. DuckDB's are all pre-releases to npm, which no range would match for long. */
export function loadDuckDb(): DuckDb {
  loaded ??= createRequire(locateDuckDb())('@duckdb/node-bindings') as DuckDb;
  const version = loaded.library_version();
  if (version.startsWith('v2.')) return loaded;
  throw new DataError(`sc.sql needs DuckDB 2, but found ${version}. Run "npm install ${PACKAGE}@latest".`);
}
