import { basename, dirname } from 'node:path';
import type { Disk, FileReader, FileWriter } from '../ports/index.ts';
import { isWithin } from '../ports/paths.ts';
import type { Report } from './failure.ts';

/** A file's contents, apart from its name: whoever has it open keeps it after it is renamed or removed. */
export interface MemoryFile {
  bytes: Buffer;
}

/** One process's way to the disk. */
export interface DiskUser {
  /** The files that it has open. */
  readonly handles: Set<{ readonly path: string }>;
  /** Runs an operation when its turn comes. */
  defer<T>(operation: () => T): Promise<T>;
}

export interface DiskWatcher {
  /** Either may throw, to fail the operation. */
  beforeRead(path: string): void;
  beforeWrite(path: string): void;
  afterWrite(path: string): void;
}

export const diskError = (code: string, what: string, path: string): Error =>
  Object.assign(new Error(`${code}: ${what}, '${path}'`), { code });

const missing = (path: string): Error => diskError('ENOENT', 'no such file or directory', path);

/** The disk that the driver and all executors share. */
export class MemoryDisk {
  readonly files = new Map<string, MemoryFile>();
  readonly #folders = new Set<string>();
  watcher: DiskWatcher | undefined;
  readonly #report: Report;

  constructor(report: Report) {
    this.#report = report;
  }

  /** Puts a file there ahead of a run, with its folders. */
  put(path: string, bytes: Uint8Array): void {
    this.#makeFolder(dirname(path));
    this.files.set(path, { bytes: Buffer.from(bytes) });
  }

  has(path: string): boolean {
    return this.files.has(path) || this.#folders.has(path);
  }

  remove(path: string): void {
    this.#move(path, undefined);
  }

  portFor(user: DiskUser): Disk {
    return {
      open: (path) => user.defer(() => this.#open(user, path)),
      create: (path) => user.defer(() => this.#create(user, path)),
      makeFolder: async (path) => this.#makeFolder(path),
      publish: (from, to) => user.defer(() => this.#publish(from, to)),
      exists: async (path) => this.has(path),
      namesIn: async (folder) =>
        [...this.files.keys(), ...this.#folders]
          .filter((path) => path !== folder && dirname(path) === folder)
          .map((path) => basename(path)),
      realPath: async (path) => path,
      remove: (path) => user.defer(() => this.remove(path)),
    };
  }

  #makeFolder(path: string): void {
    for (let folder = path; !this.#folders.has(folder); folder = dirname(folder)) this.#folders.add(folder);
  }

  #open(user: DiskUser, path: string): FileReader {
    const file = this.files.get(path);
    if (!file) throw missing(path);
    const { use, close } = handleOn(user, path);
    const read: FileReader['read'] = (position, length) =>
      use(() => {
        this.watcher?.beforeRead(path);
        const part = file.bytes.subarray(position, position + length);
        const copy = Buffer.allocUnsafeSlow(part.length);
        copy.set(part);
        return copy;
      });
    return { size: file.bytes.length, read, close };
  }

  #create(user: DiskUser, path: string): FileWriter {
    if (!this.#folders.has(dirname(path))) throw missing(path);
    if (this.files.has(path)) this.#report(`The file ${path} was written over, which the engine must never do.`);
    const file = { bytes: Buffer.alloc(0) };
    this.files.set(path, file);
    const { use, close } = handleOn(user, path);
    let position = 0;
    const write: FileWriter['write'] = (bytes) =>
      use(() => {
        this.watcher?.beforeWrite(path);
        // Past the end of a file that was cut short, a write leaves a hole of zeros.
        file.bytes = Buffer.concat([file.bytes], Math.max(file.bytes.length, position + bytes.length));
        file.bytes.set(bytes, position);
        position += bytes.length;
        this.watcher?.afterWrite(path);
      });
    return { write, close };
  }

  #publish(from: string, to: string): boolean {
    if (this.has(to)) return false;
    if (!this.has(from) || !this.#folders.has(dirname(to))) throw missing(from);
    this.#move(from, to);
    return true;
  }

  /** Renames a file or folder, or removes it if it has nowhere to go. */
  #move(from: string, to: string | undefined): void {
    const isFolder = this.#folders.has(from);
    for (const path of isFolder ? [...this.files.keys()] : [from]) {
      const file = this.files.get(path);
      if (!file || !isWithin(path, from)) continue;
      this.files.delete(path);
      if (to !== undefined) this.files.set(to + path.slice(from.length), file);
    }
    for (const path of isFolder ? [...this.#folders] : []) {
      if (!isWithin(path, from)) continue;
      this.#folders.delete(path);
      if (to !== undefined) this.#folders.add(to + path.slice(from.length));
    }
  }
}

function handleOn(user: DiskUser, path: string): { use<T>(operation: () => T): Promise<T>; close(): void } {
  const handle = { path };
  user.handles.add(handle);
  return {
    use: (operation) =>
      user.handles.has(handle)
        ? user.defer(operation)
        : Promise.reject(new Error('The file was used after it was closed.')),
    close: () => void user.handles.delete(handle),
  };
}
