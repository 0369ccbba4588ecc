import picomatch from 'picomatch';
import { GLOB_MARK, inOrderOfName, isEmptyOutput, isFolderMarker, isHidden } from '../globs.ts';
import { namesWantedBy, nothingToRead, withPlainMarks } from '../globs.ts';
import type { InputFile } from '../index.ts';
import { COMMIT_MARKER, halfCommitted, isCommitMarker, outputsHolding, StoreError, SUCCESS_MARKER } from '../store.ts';
import { hasCode } from './errors.ts';
import { lookUp, objectsUnder } from './objects.ts';
import { isInDirectoryBucket, type S3Requests } from './requests.ts';

// S3 has only keys. Here they are read as folders and files, by the rules for local ones.

const PART_FILE = /\/part-\d+[^/]*$/;

const folderOf = (path: string): string => path.slice(0, path.lastIndexOf('/') + 1);

interface Found {
  readonly files: InputFile[];
  /** The folders that hold any object, wanted or not. */
  readonly folders: Set<string>;
  /** The commit and success markers, which tell how far each save got. */
  readonly markers: string[];
}

async function gather(objects: AsyncIterable<InputFile>, isWanted: (path: string) => boolean): Promise<Found> {
  const found: Found = { files: [], folders: new Set(), markers: [] };
  for await (const object of objects) {
    const { path } = object;
    if (isWanted(path)) found.files.push(object);
    if (isCommitMarker(path) || path.endsWith(`/${SUCCESS_MARKER}`)) found.markers.push(path);
    for (let end = path.indexOf('/'); end >= 0; end = path.indexOf('/', end + 1)) found.folders.add(path.slice(0, end));
  }
  return found;
}

async function isFolder(s3: S3Requests, folder: string, pattern: string): Promise<boolean> {
  return !(await objectsUnder(s3, folder, pattern).next()).done;
}

async function* pathsUnder(s3: S3Requests, folder: string, pattern: string): AsyncGenerator<string> {
  for await (const { path } of objectsUnder(s3, folder, pattern)) yield path.slice(folder.length);
}

/** The folder that a pattern names outright, whatever characters that holds. */
async function baseOf(s3: S3Requests, pattern: string): Promise<string> {
  let base = folderOf(pattern);
  while (GLOB_MARK.test(base) && !(await isFolder(s3, base, pattern))) base = folderOf(base.slice(0, -1));
  return base;
}

async function markersIn(s3: S3Requests, folder: string, pattern: string): Promise<string[]> {
  const markers: string[] = [];
  for (const name of [COMMIT_MARKER, SUCCESS_MARKER])
    for await (const { path } of objectsUnder(s3, folder + name, pattern)) markers.push(path);
  return markers;
}

/** The markers of the output of which a folder such as `day=1/` is a part. A reader may not be allowed to see those. */
async function markersAbove(s3: S3Requests, folder: string, pattern: string): Promise<string[]> {
  const unlessDenied = (error: unknown): string[] => {
    if (hasCode(error, 'AccessDenied')) return [];
    throw error;
  };
  const above = outputsHolding(`${folder}file`).slice(0, -1);
  return (await Promise.all(above.map((output) => markersIn(s3, output, pattern).catch(unlessDenied)))).flat();
}

async function matching(s3: S3Requests, pattern: string): Promise<Found> {
  const base = await baseOf(s3, pattern.replace(/\/$/, ''));
  const glob = pattern.slice(base.length).replace(/\/$/, '');
  const [isMatch, isWanted] = [picomatch(withPlainMarks(glob), { posix: true }), namesWantedBy(glob)];
  const start = isInDirectoryBucket(pattern) ? '' : glob.split(GLOB_MARK, 1)[0]!;
  // A listing of less than the whole folder would miss its markers.
  const markers = [
    ...(await markersAbove(s3, base, pattern)),
    ...(start === '' ? [] : await markersIn(s3, base, pattern)),
  ];
  const found = await gather(objectsUnder(s3, base + start, pattern), (path) => {
    const names = path.slice(base.length).split('/');
    // A glob that matches a folder stands for all that is in it.
    return names.some((_, last) => {
      const [matched, below] = [names.slice(0, last + 1), names.slice(last + 1)];
      return matched.every(isWanted) && !below.some(isHidden) && isMatch(matched.join('/'));
    });
  });
  return { ...found, markers: [...markers, ...found.markers] };
}

/** The files in order of name, without the empty objects by which consoles, Hadoop and others stand for a folder. */
function filesAmong({ files, folders }: Found): InputFile[] {
  const standsForFolder = (file: InputFile): boolean =>
    isFolderMarker(file) || (file.size === 0 && (file.path.endsWith('/') || folders.has(file.path)));
  const real = files.filter((file) => !standsForFolder(file));
  return inOrderOfName(real, '/');
}

function refuseHalfCommitted({ files, markers }: Found, pattern: string): void {
  for (const marker of markers.filter(isCommitMarker)) {
    const folder = folderOf(marker);
    if (!files.some(({ path }) => path.startsWith(folder))) continue;
    throw halfCommitted(pattern, marker);
  }
}

/**
 * A listing is no snapshot, so a commit may begin after it has passed the marker's place. A second listing finds that
 * commit's marker, or else `_SUCCESS` beside the finished parts. Other folders are free to grow meanwhile.
 */
function refuseTorn(first: Found, second: Found, pattern: string): void {
  refuseHalfCommitted({ ...first, markers: second.markers }, pattern);
  const partsOf = ({ files }: Found): Set<string> =>
    new Set(files.map(({ path }) => path).filter((path) => PART_FILE.test(path)));
  const [before, after] = [partsOf(first), partsOf(second)];
  const [folders, markers] = [new Set([...before].flatMap(outputsHolding)), new Set(second.markers)];
  for (const part of [...before, ...after]) {
    if (before.has(part) === after.has(part)) continue;
    const folder = outputsHolding(part).find((output) => folders.has(output) && markers.has(output + SUCCESS_MARKER));
    if (folder === undefined) continue;
    const reason = `a save changed ${folder} while it was being listed. Try again.`;
    throw new StoreError(`Cannot read ${pattern}: ${reason}`, 'HalfCommitted', true);
  }
}

export async function filesOf(s3: S3Requests, pattern: string): Promise<InputFile[]> {
  const object = await lookUp(s3, pattern);
  if (object && 'size' in object && object.size > 0) return [object];

  const folder = pattern.replace(/\/*$/, '/');
  const isVisible = (path: string): boolean => !path.slice(folder.length).split('/').some(isHidden);
  const inFolder = async (): Promise<Found> => {
    const above = await markersAbove(s3, folder, pattern);
    const found = await gather(objectsUnder(s3, folder, pattern), isVisible);
    return { ...found, markers: [...above, ...found.markers] };
  };
  let found = await inFolder();
  const exists = found.folders.size > 0;
  if (!exists && object && 'size' in object) return [object];
  const isGlob = !exists && GLOB_MARK.test(pattern);
  if (isGlob) found = await matching(s3, pattern);
  refuseHalfCommitted(found, pattern);
  if (found.files.some(({ path }) => PART_FILE.test(path)))
    refuseTorn(found, await (isGlob ? matching(s3, pattern) : inFolder()), pattern);
  const files = filesAmong(found);
  if (files.length > 0) return files;
  if (exists || isGlob) {
    const base = exists ? folder : await baseOf(s3, pattern.replace(/\/$/, ''));
    if (await isEmptyOutput(pathsUnder(s3, base, pattern))) return [];
  }
  const wasRefused = object instanceof StoreError && object.code !== 'NotFound';
  throw wasRefused && !exists && !isGlob ? object : nothingToRead(pattern, exists);
}
