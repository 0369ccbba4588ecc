import { isError } from '../../protocol/errors.ts';

const MAX_CAUSES = 8;

const LOCAL_CODES = new Set<unknown>([
  // The disk, and what is mounted.
  ...['ENOSPC', 'EDQUOT', 'EROFS', 'EIO', 'ERR_NOT_SHARED'],
  // What is installed.
  ...['ERR_MODULE_NOT_FOUND', 'MODULE_NOT_FOUND', 'ERR_DLOPEN_FAILED', 'ERR_PACKAGE_VERSION'],
]);

/**
 * Whether an error, or one that caused it, may well be the fault of the machine on which it was thrown. That goes for a
 * lasting failure to use S3 too, since each worker has its own credentials.
 */
export function isLocalFault(thrown: unknown, depth = 0): boolean {
  if (!isError(thrown) || depth > MAX_CAUSES) return false;
  const { name, code, isLasting } = thrown as Error & { code?: unknown; isLasting?: unknown };
  return (
    LOCAL_CODES.has(code) || (name === 'StoreError' && isLasting === true) || isLocalFault(thrown.cause, depth + 1)
  );
}

/** Whether an error, or one that caused it, says that a disk has no room. */
export function isFullDisk(thrown: unknown, depth = 0): boolean {
  if (!isError(thrown) || depth > MAX_CAUSES) return false;
  const { code } = thrown as NodeJS.ErrnoException;
  return code === 'ENOSPC' || code === 'EDQUOT' || isFullDisk(thrown.cause, depth + 1);
}
