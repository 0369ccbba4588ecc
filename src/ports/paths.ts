import { join, resolve, sep } from 'node:path';

export const isS3 = (path: string): boolean => path.startsWith('s3://');

/** A local path made absolute, or an `s3://` path without the slashes at its end. */
export const resolveLocation = (path: string): string => (isS3(path) ? path.replace(/\/+$/, '') : resolve(path));

export const joinLocation = (folder: string, ...names: string[]): string =>
  isS3(folder) ? [folder, ...names].join('/') : join(folder, ...names);

/** Whether a resolved location is a folder, or lies under it. */
export function isWithin(path: string, folder: string): boolean {
  const separator = isS3(folder) ? '/' : sep;
  return path === folder || path.startsWith(folder.endsWith(separator) ? folder : folder + separator);
}
