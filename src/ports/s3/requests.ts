import type { InputFile, Upload } from '../index.ts';

export interface Page {
  /** In order of key. */
  readonly objects: readonly InputFile[];
  /** Asks for the next page. The last has none. */
  readonly next?: string;
}

/**
 * The requests that stagelet makes of S3. Each rejects with a `StoreError`, after the client's own retries, and may have
 * taken effect even so. sdk.ts sends them to a real store, and the simulator has one in memory.
 */
export interface S3Requests {
  /** The size of every piece of an upload but the last. */
  readonly pieceBytes: number;
  /** Rejects with the code `NotFound` if there is no such object. */
  head(path: string, signal?: AbortSignal): Promise<InputFile>;
  /** The objects whose paths start with a prefix. Errors name `subject`. */
  list(prefix: string, subject: string, next?: string): Promise<Page>;
  /** Rejects if the object no longer has this version, or else tells which version it read. */
  read(
    object: InputFile,
    start: number,
    end: number,
    signal: AbortSignal,
  ): Promise<{ bytes: Uint8Array; version?: string }>;
  put(path: string, bytes: Buffer): Promise<void>;
  /** Removes an object, if it is there. */
  remove(path: string): Promise<void>;
  beginUpload(path: string): Promise<Upload>;
  /** Pieces count from 1. Gives the piece's tag. */
  putPiece(upload: Upload, number: number, bytes: Buffer, signal: AbortSignal): Promise<string>;
  complete(upload: Upload, tags: readonly string[]): Promise<void>;
  /** Ends an upload, if it is still open. */
  abort(upload: Upload): Promise<void>;
}

export interface Address {
  readonly Bucket: string;
  readonly Key: string;
}

/** A key is taken as written. It is no URL, so nothing in it is decoded. */
export function addressOf(path: string): Address {
  const [, Bucket, Key] = /^s3:\/\/([^/]+)\/?(.*)$/s.exec(path)!;
  return { Bucket: Bucket!, Key: Key! };
}

/** A directory bucket, known by its name or its access point's, lists only whole folders and takes no MD5. */
export const isInDirectoryBucket = (path: string): boolean => /--xa?-s3$/.test(addressOf(path).Bucket);
