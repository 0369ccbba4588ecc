import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe } from 'vitest';

/**
 * A program that some suites need. Its `path` is the value of `variable`, or else the first of `commands` on PATH.
 * Its `describe(name, options?, define)` runs a suite if it is there. If not, that names the suite as skipped, or under
 * CI fails.
 */
export function needs({ name: program, variable, commands }) {
  const path =
    process.env[variable] ||
    process.env.PATH.split(delimiter)
      .flatMap((folder) => commands.map((command) => join(folder, command)))
      .find((candidate) => existsSync(candidate));
  return { path, describe: describeWith(program, path, `Install it, or set ${variable} to its path.`) };
}

/** The same for the packages of a folder of tests that has a package.json of its own. */
export function needsInstall(folder) {
  const isInstalled = existsSync(join(folder, 'node_modules', '.package-lock.json'));
  return { describe: describeWith('packages of its own', isInstalled, `Run "npm ci" in ${folder}.`) };
}

function describeWith(needed, isThere, advice) {
  return (name, ...rest) => {
    if (!isThere) {
      if (process.env.CI) throw new Error(`The suite "${name}" needs ${needed}. ${advice}`);
      // Not through the console, which vitest drops for a file whose tests are all skipped.
      process.stderr.write(`Skipped the suite "${name}", which needs ${needed}. ${advice}\n`);
    }
    describe.skipIf(!isThere)(name, ...rest);
  };
}
