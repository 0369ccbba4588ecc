import { createHash } from 'node:crypto';
import type { InputFile, Upload } from '../ports/index.ts';
import { changed } from '../ports/s3/errors.ts';
import type { Page, S3Requests } from '../ports/s3/requests.ts';
import { StoreError } from '../ports/store.ts';
import type { EventLoop } from './event-loop.ts';
import type { FaultOf, S3RequestKind } from './schedule.ts';

/** Small, so that a few parts take several pages to list, and a few records several pieces to upload. */
const PAGE_OBJECTS = 4;
const PIECE_BYTES = 256;

export const PLANTED_FAILURE = 'the simulator made this request fail';

interface StoredObject {
  readonly bytes: Buffer;
  readonly version: string;
  /** The upload that made it, whose completion can be repeated for as long as the object stands. */
  readonly uploadId?: string;
}

interface OpenUpload {
  readonly path: string;
  readonly pieces: Map<number, StoredObject>;
  /** Its id has reached the client. Nobody can abort one whose answer was lost. */
  isKnown: boolean;
}

/** Runs an operation when its turn comes, `delayMs` from now at the soonest. */
export type Defer = <T>(operation: () => T, delayMs?: number) => Promise<T>;

const stored = (bytes: Buffer): StoredObject => ({
  bytes,
  version: `"${createHash('md5').update(bytes).digest('hex')}"`,
});
const fileOf = (path: string, { bytes, version }: StoredObject): InputFile => ({ path, size: bytes.length, version });

/** An S3 in which every bucket exists. test/s3/contract.test.js holds it to what a real store does. */
export class MemoryS3 {
  readonly objects = new Map<string, StoredObject>();
  readonly uploads = new Map<string, OpenUpload>();
  /** Asked about each request. Gives the fault that befalls it, if one does. */
  faultFor: (request: S3RequestKind, path: string) => FaultOf<'badS3Request'> | undefined = () => undefined;
  readonly #loop: EventLoop;
  #uploadCount = 0;

  constructor(loop: EventLoop) {
    this.#loop = loop;
  }

  put(path: string, bytes: Uint8Array): void {
    this.objects.set(path, stored(Buffer.from(bytes)));
  }

  /** One process's way to the store. Each request takes a step. */
  requestsFor(defer: Defer): S3Requests {
    const request = async <T>(kind: S3RequestKind, path: string, effect: () => T, signal?: AbortSignal): Promise<T> => {
      const answer = await this.#send(defer, kind, path, effect);
      signal?.throwIfAborted();
      return answer;
    };
    return {
      pieceBytes: PIECE_BYTES,
      head: (path, signal) => request('read', path, () => fileOf(path, this.#find(path, 'NotFound')), signal),
      list: (prefix, subject, next) => request('list', subject, () => this.#list(prefix, next)),
      read: (object, start, end, signal) => request('read', object.path, () => this.#read(object, start, end), signal),
      put: (path, bytes) => request('put', path, () => this.put(path, bytes)),
      remove: (path) => request('remove', path, () => void this.objects.delete(path)),
      beginUpload: async (path) => {
        const uploadId = await request('begin', path, () => this.#begin(path));
        this.uploads.get(uploadId)!.isKnown = true;
        return { path, uploadId };
      },
      putPiece: (upload, number, bytes, signal) => {
        const piece = stored(Buffer.from(bytes));
        const put = (): void => void this.#open(upload).pieces.set(number, piece);
        return request('piece', upload.path, put, signal).then(() => piece.version);
      },
      complete: (upload, tags) => request('complete', upload.path, () => this.#complete(upload, tags)),
      abort: ({ path, uploadId }) => request('abort', path, () => void this.uploads.delete(uploadId)),
    };
  }

  async #send<T>(defer: Defer, kind: S3RequestKind, path: string, effect: () => T): Promise<T> {
    const fault = this.faultFor(kind, path);
    if (!fault) return defer(effect);
    const { how, ms } = fault;
    if (how === 'slow') return defer(effect, ms);
    // What the store answers to a request whose client has stopped waiting is of no interest.
    const unanswered = (): void => void (async () => effect())().catch(() => {});
    await defer(how === 'repeat' || how === 'loseReply' ? unanswered : () => {});
    if (how === 'repeat') return defer(effect, ms);
    if (how === 'late') this.#loop.after(ms, undefined, unanswered);
    throw new StoreError(`Cannot reach ${path}: ${PLANTED_FAILURE}.`, 'ECONNRESET', false);
  }

  #find(path: string, code: string): StoredObject {
    const object = this.objects.get(path);
    if (!object) throw new StoreError(`Cannot read ${path}: it is not there.`, code, true);
    return object;
  }

  #list(prefix: string, after = ''): Page {
    const paths = [...this.objects.keys()].filter((path) => path.startsWith(prefix) && path > after).sort();
    const objects = paths.slice(0, PAGE_OBJECTS).map((path) => fileOf(path, this.objects.get(path)!));
    return { objects, next: paths.length > PAGE_OBJECTS ? objects.at(-1)!.path : undefined };
  }

  #read({ path, version }: InputFile, start: number, end: number): StoredObject {
    const object = this.#find(path, 'NoSuchKey');
    if (version !== undefined && version !== object.version) throw changed(path);
    if (start >= object.bytes.length)
      throw new StoreError(`Cannot read ${path}: the range starts after its end.`, 'InvalidRange', false);
    return { ...object, bytes: object.bytes.subarray(start, end) };
  }

  #begin(path: string): string {
    const uploadId = `upload-${this.#uploadCount++}`;
    this.uploads.set(uploadId, { path, pieces: new Map(), isKnown: false });
    return uploadId;
  }

  #open({ path, uploadId }: Upload): OpenUpload {
    const upload = this.uploads.get(uploadId);
    if (!upload) throw new StoreError(`Cannot write ${path}: its upload has ended.`, 'NoSuchUpload', false);
    return upload;
  }

  #complete(upload: Upload, tags: readonly string[]): void {
    const { uploadId } = upload;
    if (this.objects.get(upload.path)?.uploadId === uploadId) return;
    const { path, pieces } = this.#open(upload);
    const chosen = tags.map((tag, index) => {
      const piece = pieces.get(index + 1);
      if (piece?.version !== tag)
        throw new StoreError(`Cannot write ${path}: a piece is missing.`, 'InvalidPart', false);
      return piece.bytes;
    });
    // SeaweedFS takes pieces of any size, but AWS refuses small ones, and other stores those of unequal size.
    if (chosen.length === 0 || chosen.slice(0, -1).some(({ length }) => length !== PIECE_BYTES))
      throw new StoreError(`Cannot write ${path}: it has no piece, or one of a wrong size.`, 'EntityTooSmall', false);
    this.uploads.delete(uploadId);
    this.objects.set(path, { ...stored(Buffer.concat(chosen)), uploadId });
  }
}
