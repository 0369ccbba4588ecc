import type { InputFile, InputFiles, Ports } from './index.ts';
import { isS3 } from './paths.ts';

/** A failure to use S3. It keeps no `cause`, since the client's own errors can hold keys and tokens. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
  /** S3's own, such as `NoSuchBucket`, or Node's, such as `ECONNREFUSED`. */
  readonly code: string;
  /** Whether another attempt would fail in the same way. */
  readonly isLasting: boolean;

  constructor(message: string, code: string, isLasting: boolean) {
    super(message);
    this.code = code;
    this.isLasting = isLasting;
  }
}

/** Why an input, local or on S3, is refused rather than read as a mix of two versions. */
export const CHANGED = 'it has changed since it was first listed. Let it settle, then create the RDD again.';

/** A local input file is no longer the one that was listed or opened. */
export class FileChangedError extends Error {
  constructor(path: string) {
    super(`Cannot read ${path}: ${CHANGED}`);
  }
}

/** The name of the empty file that shows that a save to its folder is complete. */
export const SUCCESS_MARKER = '_SUCCESS';

/** Starts the name of an object that stands in a folder for as long as a save is changing what is there. */
export const COMMIT_MARKER = '_COMMITTING-';

export const isCommitMarker = (path: string): boolean => path.startsWith(COMMIT_MARKER, path.lastIndexOf('/') + 1);

/**
 * The folders, each with its last separator, that a save of this file may have been given: the file's own, and each one
 * above it for as long as folders are named like `day=1`.
 */
export function outputsHolding(file: string): string[] {
  const names = file.split(/(?<=[\\/])/).slice(0, -1);
  const outermost = names.findLastIndex((name) => !name.includes('='));
  return names.map((_, index) => names.slice(0, index + 1).join('')).slice(Math.max(0, outermost));
}

export function halfCommitted(pattern: string, marker: string): StoreError {
  const reason = `${marker} shows that a save is changing that folder, or was cut short while it did`;
  return new StoreError(`Cannot read ${pattern}: ${reason}. Wait for it, or save again.`, 'HalfCommitted', true);
}

/** Input that sends each path to the local disk or to S3, as the path asks. */
export function inputOf(ports: Ports): InputFiles {
  const sourceOf = async (path: string): Promise<InputFiles> => (isS3(path) ? ports.storeFor(path) : ports.input);
  return {
    async list(patterns) {
      const lists: InputFile[][] = [];
      for (const pattern of patterns) lists.push(await (await sourceOf(pattern)).list([pattern]));
      return lists.flat();
    },
    open: async (path, plan) => (await sourceOf(path)).open(path, plan),
  };
}
