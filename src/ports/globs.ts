import type { InputFile } from './index.ts';
import { SUCCESS_MARKER } from './store.ts';

// The rules for folders and globs that local files and S3 have in common.

/** Markers, checksums and unfinished output, such as `_SUCCESS`, `.part-00000.crc` and `_temporary`. */
export const isHidden = (name: string): boolean => name.startsWith('_') || name.startsWith('.');

const FOLDER_MARKER = '_$folder$';

export const GLOB_MARK = /[*?[{\\]/;

/** The empty file by which Hadoop stands for a folder on S3. A copy of the bucket brings it to a disk. */
export const isFolderMarker = ({ path, size }: InputFile): boolean => size === 0 && path.endsWith(FOLDER_MARKER);

/**
 * Whether the files under a folder, given by their paths from it, are those of saves that wrote no part file. Reading
 * such a folder gives no records, where any other without files is taken for a mistake.
 */
export async function isEmptyOutput(paths: Iterable<string> | AsyncIterable<string>): Promise<boolean> {
  let hasSucceeded = false;
  for await (const path of paths) {
    const [name = '', ...folders] = path.split('/').reverse();
    if (folders.some(isHidden)) continue;
    if (name === SUCCESS_MARKER) hasSucceeded = true;
    else if (name !== '' && !isHidden(name) && !name.endsWith(FOLDER_MARKER)) return false;
  }
  return hasSucceeded;
}

/** A hidden name is wanted only where the glob spells out its first character, as one with `_logs` in it does. */
export function namesWantedBy(glob: string): (name: string) => boolean {
  const spelled = glob.split('/').filter(isHidden);
  return (name) => !isHidden(name) || spelled.some((part) => part[0] === name[0]);
}

/** Escapes marks that are common in names, and mean nothing in Spark's globs. */
export const withPlainMarks = (glob: string): string =>
  glob.replace(/[()!|]/g, (mark, at) => (glob[at - 1] === '[' ? mark : `\\${mark}`));

/** As a walk through the folders meets them: `a/z` comes before `a-b`. */
export const inOrderOfName = (files: readonly InputFile[], separator: string): InputFile[] =>
  files
    .map((file) => ({ file, order: file.path.replaceAll(separator, '\0') }))
    .sort((a, b) => (a.order < b.order ? -1 : 1))
    .map(({ file }) => file);

export function nothingToRead(pattern: string, isFolder: boolean): Error {
  const message = isFolder
    ? `The folder ${pattern} holds no files to read. Names that start with _ or . are skipped.`
    : `No file matches ${pattern}. Check the path.`;
  return Object.assign(new Error(message), { code: 'ENOENT' });
}
