import type { FileReader, InputFiles } from '../ports/index.ts';
import { FatalError } from '../protocol/errors.ts';

// A cluster's worker can use a local path only if it sees the same files there as the driver.

export const isMissing = (error: unknown): boolean =>
  ['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '');

export function notShared(problem: string, cause?: unknown): FatalError {
  const remedy = 'Use a shared file system, mounted at the same path on the driver and every worker, or an s3:// path.';
  return new FatalError(`${problem}. ${remedy}`, cause === undefined ? undefined : { cause });
}

/** Opens a file that the driver has seen. */
export async function openShared(files: Pick<InputFiles, 'open'>, path: string, size?: number): Promise<FileReader> {
  const reasons = "Either it has changed since, or the worker does not share the driver's file system";
  const file = await files.open(path).catch((error: unknown) => {
    if (!isMissing(error)) throw error;
    throw notShared(`Cannot read ${path}: the driver found it, but this worker has no such file. ${reasons}`, error);
  });
  if (size === undefined || file.size === size) return file;
  file.close();
  throw notShared(
    `Cannot read ${path}: the driver found ${size} bytes, but this worker finds ${file.size}. ${reasons}`,
  );
}
