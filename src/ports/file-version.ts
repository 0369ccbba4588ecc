import type { Stats } from 'node:fs';

/**
 * Tells a file from any that takes its place. The inode catches a rename, and the time of the last change of status
 * catches a write after which the old modification time was put back.
 */
export const versionOf = ({ ino, mtimeMs, ctimeMs, mode, uid, gid, nlink }: Stats): string =>
  `${ino}:${mtimeMs} ${ctimeMs} ${mode}:${uid}:${gid}:${nlink}`;

/** A change of status does not count if a new mode, owner or number of links explains it. */
export function isSameVersion(listed: string, found: string): boolean {
  const [listedContent, listedStatusTime, listedStatus] = listed.split(' ');
  const [content, statusTime, status] = found.split(' ');
  return content === listedContent && (statusTime === listedStatusTime || status !== listedStatus);
}

/** The part of a version that a copy of the file can keep: its modification time. */
export const contentVersionOf = (version: string): string => version.split(' ')[0]!.split(':').at(-1)!;
