import { setMaxListeners } from 'node:events';
import type { FileReader, InputFile, ReadPlan } from '../index.ts';
import { StoreError } from '../store.ts';
import { changed } from './errors.ts';
import type { S3Requests } from './requests.ts';

/** Windows start small, for a header or a footer, and grow while reading goes straight on. */
const FIRST_WINDOW_BYTES = 128 << 10;
const MAX_WINDOW_BYTES = 8 << 20;
const GROWTH = 4;
/** The windows kept are the one being read, the one fetched ahead, and an earlier one to come back to. */
const KEPT_WINDOWS = 3;

interface Window {
  readonly start: number;
  readonly end: number;
  readonly bytes: Promise<Uint8Array>;
}

const unquoted = (tag: string): string => tag.replace(/^W\/|"/g, '');

const isOtherVersion = ({ version }: InputFile, tag: string | undefined): boolean =>
  version !== undefined && tag !== undefined && unquoted(version) !== unquoted(tag);

/** Serves small reads from a few large ranged requests, all for one version of the object. */
class ObjectReader implements FileReader {
  readonly size: number;
  readonly #s3: S3Requests;
  readonly #object: InputFile;
  readonly #likelyEnd: number;
  readonly #closing = new AbortController();
  readonly #unfollow: () => void;
  #windows: Window[] = [];

  constructor(s3: S3Requests, object: InputFile, { end = object.size, signal }: ReadPlan) {
    this.size = object.size;
    this.#s3 = s3;
    this.#object = object;
    // The last record of a split runs on a little.
    this.#likelyEnd = Math.min(object.size, end + FIRST_WINDOW_BYTES);
    const abort = (): void => this.#closing.abort(signal!.reason);
    signal?.addEventListener('abort', abort);
    this.#unfollow = () => signal?.removeEventListener('abort', abort);
    setMaxListeners(0, this.#closing.signal);
  }

  async read(position: number, length: number): Promise<Buffer> {
    const end = Math.min(position + length, this.size);
    const bytes = Buffer.allocUnsafeSlow(Math.max(0, end - position));
    for (let at = position; at < end;) {
      const window = this.#windowAt(at, end);
      const stop = Math.min(end, window.end);
      bytes.set((await window.bytes).subarray(at - window.start, stop - window.start), at - position);
      at = stop;
    }
    return bytes;
  }

  readonly close = (): void => {
    this.#unfollow();
    this.#closing.abort(new Error('The file was used after it was closed.'));
    this.#windows = [];
  };

  #windowAt(position: number, wantedEnd: number): Window {
    const holding = (at: number): Window | undefined => this.#windows.find(({ start, end }) => start <= at && at < end);
    const previous = this.#windows.find(({ end }) => end === position);
    const window = holding(position) ?? this.#fetch(position, wantedEnd, previous);
    if (previous && window.end < this.#likelyEnd && !holding(window.end)) this.#fetch(window.end, window.end, window);
    return window;
  }

  #fetch(start: number, wantedEnd: number, previous: Window | undefined): Window {
    const ahead = previous ? GROWTH * (previous.end - previous.start) : FIRST_WINDOW_BYTES;
    const limit = start < this.#likelyEnd ? this.#likelyEnd : this.size;
    const useful = Math.max(wantedEnd, Math.min(start + ahead, limit));
    const end = Math.min(useful, start + MAX_WINDOW_BYTES);
    const window = { start, end, bytes: this.#download(start, end) };
    // A window that was fetched ahead may never be read, and its failure must not be an unhandled rejection.
    window.bytes.catch(() => {});
    this.#windows = [...this.#windows, window].slice(-KEPT_WINDOWS);
    return window;
  }

  async #download(start: number, end: number): Promise<Uint8Array> {
    const { path } = this.#object;
    const { bytes, version } = await this.#s3.read(this.#object, start, end, this.#closing.signal);
    // Not every store heeds the condition.
    if (isOtherVersion(this.#object, version)) throw changed(path);
    if (bytes.length === end - start) return bytes;
    const reason = `the store sent ${bytes.length} bytes for a range of ${end - start}. It must support ranged reads.`;
    throw new StoreError(`Cannot read ${path}: ${reason}`, 'InvalidRange', false);
  }
}

export async function openObject(s3: S3Requests, path: string, plan: ReadPlan = {}): Promise<FileReader> {
  const { listed, signal } = plan;
  // No range of an empty object is ever asked for, so nothing else would show that it has changed.
  const object = listed?.size ? listed : await s3.head(path, signal);
  if (listed && object.size !== listed.size) throw changed(path);
  signal?.throwIfAborted();
  return new ObjectReader(s3, object, plan);
}
