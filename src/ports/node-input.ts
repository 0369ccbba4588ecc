import * as fs from 'node:fs';
import * as path from 'node:path';
import { isSameVersion, versionOf } from './file-version.ts';
import { GLOB_MARK, inOrderOfName, isEmptyOutput, isFolderMarker, isHidden } from './globs.ts';
import { namesWantedBy, nothingToRead, withPlainMarks } from './globs.ts';
import type { FileReader, InputFile, InputFiles, ReadPlan } from './index.ts';
import { Descriptor, readerOf } from './node-disk.ts';
import { COMMIT_MARKER, FileChangedError, halfCommitted, outputsHolding } from './store.ts';

/** How many of an open file's last bytes are kept, to tell an append from a rewrite. */
const END_BYTES = 4096;

function statIfPresent(file: string): fs.Stats | undefined {
  try {
    return fs.statSync(file);
  } catch (error) {
    // A glob need not be a legal path.
    if (['ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'ELOOP'].includes((error as NodeJS.ErrnoException).code ?? ''))
      return undefined;
    throw error;
  }
}

/** The file itself, or all that lies under a folder. `ancestors` stops a link that leads back up. */
function filesAt(file: string, ancestors: readonly string[] = []): InputFile[] {
  const stats = statIfPresent(file);
  if (!stats) throw new Error(`Cannot read ${file}: it is a link to something that does not exist.`);
  if (stats.isFile()) return [{ path: file, size: stats.size, version: versionOf(stats) }];
  if (!stats.isDirectory()) {
    throw new Error(
      `Cannot read ${file}: it is a pipe, socket or device, which tasks cannot share or read twice. ` +
        'Save its content to a file first.',
    );
  }
  const real = fs.realpathSync(file);
  if (ancestors.includes(real)) return [];
  const names = fs.readdirSync(file).filter((name) => !isHidden(name));
  return names.sort().flatMap((name) => filesAt(path.join(file, name), [...ancestors, real]));
}

/** Splits a pattern into the folder that it names outright, whatever characters that holds, and the glob below it. */
function splitPattern(pattern: string): { base: string; rest: string } {
  const absolute = path.resolve(pattern);
  let base = path.dirname(absolute);
  while (!statIfPresent(base)?.isDirectory() && base !== path.dirname(base)) base = path.dirname(base);
  return { base, rest: path.relative(base, absolute).split(path.sep).join('/') };
}

function leadsBackUp(link: string): boolean {
  const target = fs.realpathSync(link);
  for (let folder = link; folder !== path.dirname(folder);) {
    folder = path.dirname(folder);
    if (fs.realpathSync(folder) === target) return true;
  }
  return false;
}

/** A folder's entries, each as a file or a folder. Left to itself, tinyglobby drops pipes and some links in silence. */
function entriesOf(folder: string): Pick<fs.Dirent, 'name' | 'isFile' | 'isDirectory' | 'isSymbolicLink'>[] {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(folder, entry.name);
    const isLinkToFolder = entry.isSymbolicLink() && statIfPresent(file)?.isDirectory() === true;
    if (isLinkToFolder && leadsBackUp(file)) return [];
    const isFolder = isLinkToFolder || entry.isDirectory();
    return { name: entry.name, isFile: () => !isFolder, isDirectory: () => isFolder, isSymbolicLink: () => false };
  });
}

async function filesMatching(pattern: string): Promise<InputFile[]> {
  const { globSync } = await import('tinyglobby');
  const { base, rest } = splitPattern(pattern);
  const isWanted = namesWantedBy(rest);
  // tinyglobby passes over a folder that it may not read, which would leave out that folder's records.
  const failures: unknown[] = [];
  const readdirSync = (folder: string): unknown[] => {
    try {
      return entriesOf(folder);
    } catch (error) {
      if (statIfPresent(folder)?.isDirectory() && isWanted(path.basename(folder))) failures.push(error);
      return [];
    }
  };
  const matches = globSync(withPlainMarks(rest), {
    cwd: base,
    expandDirectories: false,
    onlyFiles: false,
    fs: { readdirSync: readdirSync as unknown as typeof fs.readdirSync },
  });
  if (failures.length > 0) throw failures[0];
  const wanted = matches.filter((match) => match.split('/').every(isWanted)).map((match) => path.resolve(base, match));
  const files = wanted.flatMap((match) => filesAt(match));
  // `**` matches both a folder and the files in it.
  return inOrderOfName([...new Map(files.map((file) => [file.path, file])).values()], path.sep);
}

/** The paths of the files under a folder, from that folder. Only those that are asked for are looked for. */
function* pathsUnder(folder: string): Generator<string> {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    if (!entry.isDirectory() || isHidden(entry.name)) yield entry.name;
    else for (const below of pathsUnder(path.join(folder, entry.name))) yield `${entry.name}/${below}`;
  }
}

async function filesOf(pattern: string): Promise<InputFile[]> {
  if (pattern === '') throw new Error('Cannot read an empty path. Give a file, a folder or a glob.');
  const stats = statIfPresent(pattern);
  const exists = stats !== undefined;
  const found = exists ? filesAt(path.resolve(pattern)) : await filesMatching(pattern);
  const files = stats?.isFile() ? found : found.filter((file) => !isFolderMarker(file));
  if (files.length > 0) return files;
  const { base, rest } = splitPattern(pattern);
  // A folder that may not be read is no reason to say anything but that nothing matches.
  const isEmpty = (folder: string): Promise<boolean> => isEmptyOutput(pathsUnder(folder)).catch(() => false);
  if (exists ? await isEmpty(pattern) : GLOB_MARK.test(rest.split('/', 1)[0]!) && (await isEmpty(base))) return [];
  throw nothingToRead(exists || path.isAbsolute(pattern) ? pattern : `${pattern} in ${process.cwd()}`, exists);
}

/** A part that a save has added to an existing folder has the id of that save in its name. */
const ADDED_PART = /[\\/]part-\d+-[^\\/]+$/;

/** Refuses files that a save was adding to or removing while they were listed. A file that is named outright is read. */
async function settledFilesOf(pattern: string): Promise<InputFile[]> {
  const files = await filesOf(pattern);
  if (statIfPresent(pattern)?.isFile()) return files;
  const addedAmong = (all: InputFile[]): string[] =>
    all.map((file) => file.path).filter((file) => ADDED_PART.test(file));
  const added = addedAmong(files);
  // A save removes old files only once its own parts are there, so a marker matters only above such parts.
  const outputs = [...new Set(added.flatMap(outputsHolding))];
  for (const output of outputs) {
    const marker = namesIfAllowed(output).find((name) => name.startsWith(COMMIT_MARKER));
    if (marker) throw halfCommitted(pattern, output + marker);
  }
  if (added.length === 0 || addedAmong(await filesOf(pattern)).join() === added.join()) return files;
  throw new Error(`Cannot read ${pattern}: a save changed it while it was being listed. Try again.`);
}

function namesIfAllowed(folder: string): string[] {
  try {
    return fs.readdirSync(folder);
  } catch {
    // A reader may be allowed into one partition's folder, and not into the output above it.
    return [];
  }
}

/** Opening fails if the file is not the one that was listed, and a read if its bytes have been written over since then. */
async function openInput(file: string, { listed }: ReadPlan = {}): Promise<FileReader> {
  const descriptor = new Descriptor(file, 'r');
  const opened = fs.fstatSync(descriptor.number);
  const { size, read, close } = readerOf(descriptor, opened.size);
  const readEnd = (): Promise<Buffer> => read(Math.max(0, size - END_BYTES), Math.min(size, END_BYTES));
  let end: Buffer;
  try {
    // A new size is left to the caller, who can say more about it.
    if (listed?.version !== undefined && listed.size === size && !isSameVersion(listed.version, versionOf(opened)))
      throw new FileChangedError(file);
    end = await readEnd();
  } catch (error) {
    close();
    throw error;
  }
  return {
    size,
    close,
    async read(position, length) {
      const bytes = await read(position, length);
      // An open file that is renamed or removed keeps its bytes, so only a write matters here.
      const now = fs.fstatSync(descriptor.number);
      if (now.mtimeMs === opened.mtimeMs) return bytes;
      // A log that has only grown still has its old end in the same place.
      if (now.size <= size || !end.equals(await readEnd())) throw new FileChangedError(file);
      return bytes;
    },
  };
}

export const nodeInput: InputFiles = {
  async list(patterns) {
    const lists: InputFile[][] = [];
    for (const pattern of patterns) lists.push(await settledFilesOf(pattern));
    return lists.flat();
  },
  open: openInput,
};
