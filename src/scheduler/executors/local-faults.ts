import { causesOf, isError } from '../../protocol/errors.ts';

const errorsIn = (thrown: unknown): (NodeJS.ErrnoException & { isLasting?: unknown })[] =>
  causesOf(thrown).filter(isError);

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
export const isLocalFault = (thrown: unknown): boolean =>
  errorsIn(thrown).some(
    ({ name, code, isLasting }) => LOCAL_CODES.has(code) || (name === 'StoreError' && isLasting === true),
  );

/** Whether an error, or one that caused it, says that a disk has no room. */
export const isFullDisk = (thrown: unknown): boolean =>
  errorsIn(thrown).some(({ code }) => code === 'ENOSPC' || code === 'EDQUOT');
