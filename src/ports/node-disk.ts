import * as fs from 'node:fs';
import { setTimeout } from 'node:timers';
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

/** Windows refuses with these while a virus scanner or an indexer has the file, or a file in the folder, open. */
const PASSING_REFUSALS = ['EPERM', 'EACCES', 'EBUSY'];
/** How long a refused rename is retried. On other systems a refusal is lasting, unless a Windows disk is mounted. */
const RENAME_PATIENCE_MS = process.platform === 'win32' ? 30_000 : 1000;
const MAX_RENAME_PAUSE_MS = 200;

async function publish(from: string, to: string): Promise<boolean> {
  // The target is looked for each time, since another process may publish it during a pause.
  for (let waitedMs = 0; !fs.existsSync(to);) {
    try {
      fs.renameSync(from, to);
      return true;
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      if (!PASSING_REFUSALS.includes(code) || waitedMs >= RENAME_PATIENCE_MS) throw error;
    }
    const pauseMs = Math.min(waitedMs + 5, MAX_RENAME_PAUSE_MS);
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    waitedMs += pauseMs;
  }
  return false;
}

export const nodeDisk: Disk = {
  open: openFile,
  create: createFile,
  async makeFolder(path, options) {
    fs.mkdirSync(path, { recursive: true, mode: options?.private ? 0o700 : 0o777 });
  },
  publish,
  exists: async (path) => fs.existsSync(path),
  namesIn: async (folder) => fs.readdirSync(folder),
  realPath: async (path) => fs.realpathSync.native(path),
  async remove(path) {
    fs.rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  },
};
