import { isSameVersion } from '../ports/file-version.ts';
import type { FileReader, InputFile, InputFiles } from '../ports/index.ts';
import { FileChangedError } from '../ports/store.ts';
import { FatalError } from '../protocol/errors.ts';
import type { Attempt } from './attempt.ts';

// A cluster's worker can use a local path only if it sees the same files there as the driver.

export const isMissing = (error: unknown): boolean =>
  ['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '');

export function notShared(problem: string, cause?: unknown): FatalError {
  const remedy = 'Use a shared file system, mounted at the same path on the driver and every worker, or an s3:// path.';
  const error = new FatalError(`${problem}. ${remedy}`, cause === undefined ? undefined : { cause });
  // The code lets the driver try another worker, which may have the mount that this one lacks.
  return Object.assign(error, { code: 'ERR_NOT_SHARED' });
}

type Files = Pick<InputFiles, 'open'>;

/**
 * A file that is not the version listed is either a replacement or this machine's own copy. On a shared file system the
 * driver would see a replacement too, so it is asked, once the file is open and can no longer be swapped.
 */
async function openCopy(attempt: Attempt, files: Files, { path, version }: InputFile): Promise<FileReader> {
  const file = await files.open(path);
  try {
    const asking = attempt.services.driver.ask('inputVersion', { path });
    const found = await attempt.wait('driver', "an input file's version", asking);
    if (found !== undefined && isSameVersion(version!, found)) return file;
    throw new FileChangedError(path);
  } catch (error) {
    file.close();
    throw error;
  }
}

/** Opens a file that the driver has seen. */
export async function openShared(
  attempt: Attempt,
  files: Files,
  path: string,
  listed?: InputFile,
): Promise<FileReader> {
  const reasons = "Either it has changed since, or the worker does not share the driver's file system";
  const file = await files.open(path, { listed }).catch((error: unknown) => {
    if (listed && error instanceof FileChangedError) return openCopy(attempt, files, listed);
    if (!isMissing(error)) throw error;
    throw notShared(`Cannot read ${path}: the driver found it, but this worker has no such file. ${reasons}`, error);
  });
  if (listed === undefined || file.size === listed.size) return file;
  file.close();
  throw notShared(
    `Cannot read ${path}: the driver found ${listed.size} bytes, but this worker finds ${file.size}. ${reasons}`,
  );
}
