import { dirname, join } from 'node:path';
import type { Disk, FileReader, FileWriter, Ports } from '../ports/index.ts';
import { explainingDisk, messageOf } from '../protocol/errors.ts';
import type { Settings } from '../protocol/settings.ts';

export function scratchFolderOf(settings: Settings, executorId: string): string {
  return join(settings.scratchDir, executorId);
}

/** The folder in which one executor keeps its blocks, map outputs and spill files. */
export class Scratch {
  readonly #ports: Ports;
  readonly #folder: string;
  #serial = 0;
  #closed = false;

  constructor(ports: Ports, folder: string) {
    this.#ports = ports;
    this.#folder = folder;
  }

  get disk(): Disk {
    return this.#ports.disk;
  }

  pathOf(name: string): string {
    return join(this.#folder, name);
  }

  /** Whether a file is this executor's, or that of another which shares its disk. */
  isLocal(path: string): boolean {
    return dirname(dirname(path)) === dirname(this.#folder);
  }

  /** A path that has never been used. */
  newPath(stem: string): string {
    return this.pathOf(`${stem}.${this.#serial++}`);
  }

  /** Makes the folder again each time, since cleaners of temporary files take no notice of running programs. */
  async ensureFolder(): Promise<void> {
    if (this.#closed) throw new Error('The executor has stopped.');
    await this.disk.makeFolder(this.#folder, { private: true });
  }

  /** Gives a finished file its final name. A rename, too, can fail on a full disk. */
  async publish(from: string, to: string): Promise<void> {
    await explainingDisk(to, OTHER_LOCAL_DIR, () => this.disk.publish(from, to));
  }

  /** Never rejects: a file that is left now goes with the folder. */
  async remove(path: string): Promise<void> {
    await this.disk
      .remove(path)
      .catch((error: unknown) => this.#ports.warn(`Cannot remove ${path}: ${messageOf(error)}`));
  }

  close(): void {
    this.#closed = true;
  }
}

const OTHER_LOCAL_DIR = "choose another folder with the option 'localDir', or a worker's --local-dir";

/** The files that one piece of work has open or has made. Whatever it does not keep goes when the work ends. */
export class OpenFiles {
  readonly #scratch: Scratch;
  readonly #open = new Set<{ close(): void }>();
  readonly #temporary = new Set<string>();
  #disposed = false;

  constructor(scratch: Scratch) {
    this.#scratch = scratch;
  }

  async open(path: string, source: Pick<Disk, 'open'> = this.#scratch.disk): Promise<FileReader> {
    const file = await source.open(path);
    return { size: file.size, read: (position, length) => file.read(position, length), close: await this.#track(file) };
  }

  /** A temporary file in the executor's folder. */
  async createScratch(stem: string): Promise<{ path: string; file: FileWriter }> {
    const path = this.#scratch.newPath(stem);
    await explainingDisk(path, OTHER_LOCAL_DIR, () => this.#scratch.ensureFolder());
    return { path, file: await this.create(path, OTHER_LOCAL_DIR) };
  }

  /** A temporary folder in the executor's folder. */
  async createScratchFolder(stem: string): Promise<string> {
    const path = this.#scratch.newPath(stem);
    this.#temporary.add(path);
    await explainingDisk(path, OTHER_LOCAL_DIR, async () => {
      await this.#scratch.ensureFolder();
      await this.#scratch.disk.makeFolder(path);
    });
    return path;
  }

  /** A temporary file anywhere. `alternative` is what the user can do if it cannot be written. */
  async create(path: string, alternative: string): Promise<FileWriter> {
    this.#temporary.add(path);
    const file = await explainingDisk(path, alternative, () => this.#scratch.disk.create(path));
    return {
      write: (bytes) => explainingDisk(path, alternative, () => file.write(bytes)),
      close: await this.#track(file, path),
    };
  }

  /** The file now outlives this work. */
  keep(path: string): void {
    this.#temporary.delete(path);
  }

  async remove(path: string): Promise<void> {
    this.#temporary.delete(path);
    await this.#scratch.remove(path);
  }

  async dispose(): Promise<void> {
    this.#disposed = true;
    try {
      for (const file of this.#open) file.close();
    } finally {
      this.#open.clear();
      for (const path of [...this.#temporary]) await this.remove(path);
    }
  }

  async #track(file: { close(): void }, createdPath?: string): Promise<() => void> {
    this.#open.add(file);
    if (this.#disposed) {
      if (createdPath !== undefined) this.#temporary.add(createdPath);
      await this.dispose();
      throw new Error('A file was opened after its attempt had ended.');
    }
    return () => {
      this.#open.delete(file);
      file.close();
    };
  }
}
