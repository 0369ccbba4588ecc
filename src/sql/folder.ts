import { existsSync } from 'node:fs';

let home = '';
let guests = 0;

/**
 * On a cluster's worker, moves the process to the driver's working folder, and gives a function that moves it back. DuckDB
 * looks in the process's own folder first, where it could find another file of the same name. `otherwise` is an empty
 * folder, for a worker that lacks the driver's.
 */
export function enterFolder(folder: string, otherwise: string): () => void {
  if (guests === 0) home = process.cwd();
  process.chdir(existsSync(folder) ? folder : otherwise);
  guests++;
  return () => {
    guests--;
    if (guests === 0 && existsSync(home)) process.chdir(home);
  };
}
