import * as fs from 'node:fs';
import type { Disk, FileReader, FileWriter } from './index.ts';

// The calls are synchronous on purpose: a task has nothing to do while it waits for its next few kilobytes, and a trip
// through the thread pool costs more than a read from the page cache.

/** The most that one system call is asked to move; Node refuses lengths past 2 GiB. */
const MAX_CALL_BYTES = 1 << 30;

/** A descriptor that cannot be used once closed, when its number may already name another file. */
export class Descriptor {
  #number: number | undefined;

  constructor(path: string, flags: 'r' | 'w') {
    this.#number = fs.openSync(path, flags);
  }

  get number(): number {
    if (this.#number === undefined) throw new Error('The file was used after it was closed.');
    return this.#number;
  }

  readonly close = (): void => {
    const number = this.#number;
    this.#number = undefined;
    if (number !== undefined) fs.closeSync(number);
  };
}

async function openFile(path: string): Promise<FileReader> {
  const file = new Descriptor(path, 'r');
  return readerOf(file, fs.fstatSync(file.number).size);
}

export function readerOf(file: Descriptor, size: number): FileReader {
  return {
    size,
    async read(position, length) {
      const bytes = Buffer.allocUnsafeSlow(length);
      let filled = 0;
      while (filled < length) {
        const count = fs.readSync(
          file.number,
          bytes,
          filled,
          Math.min(length - filled, MAX_CALL_BYTES),
          position + filled,
        );
        if (count === 0) return bytes.subarray(0, filled);
        filled += count;
      }
      return bytes;
    },
    close: file.close,
  };
}

async function createFile(path: string): Promise<FileWriter> {
  const file = new Descriptor(path, 'w');
  return {
    async write(bytes) {
      for (let written = 0; written < bytes.length;) {
        written += fs.writeSync(file.number, bytes, written, Math.min(bytes.length - written, MAX_CALL_BYTES));
      }
    },
    close: file.close,
  };
}

export const nodeDisk: Disk = {
  open: openFile,
  create: createFile,
  async makeFolder(path, options) {
    fs.mkdirSync(path, { recursive: true, mode: options?.private ? 0o700 : 0o777 });
  },
  async publish(from, to) {
    if (fs.existsSync(to)) return false;
    fs.renameSync(from, to);
    return true;
  },
  exists: async (path) => fs.existsSync(path),
  realPath: async (path) => fs.realpathSync.native(path),
  async remove(path) {
    fs.rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  },
};
