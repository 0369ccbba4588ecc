/*
 * Every file of durable work has this layout, which later releases must read. Numbers are little-endian.
 *
 *   file    "STAGEDUR", u8 version, u32 CRC-32 of the file's name and of the rest, u32 number of overflow files, frames
 *   frame   u32 length, then one batch of the codec, or the table of a pack (see `packs.ts`)
 */
import { crc32 } from 'node:zlib';
import type { Ports } from '../ports/index.ts';
import { isS3, joinLocation } from '../ports/paths.ts';
import { explainingDisk } from '../protocol/errors.ts';

export const FORMAT_VERSION = 1;
const MAGIC = Buffer.from([...Buffer.from('STAGEDUR'), FORMAT_VERSION]);
const CHECKED_FROM = MAGIC.length + 4;
const HEADER_BYTES = CHECKED_FROM + 4;
const READS_AT_ONCE = 16;

export interface Contents {
  readonly frames: readonly Uint8Array[];
  /** For a segment that was too large to hold: how many other files have the frames that come before these. */
  readonly overflowCount: number;
}

export const isAbsent = (error: unknown): boolean =>
  ['ENOENT', 'NotFound', 'NoSuchKey'].includes((error as NodeJS.ErrnoException).code ?? '');

const checksumOf = (name: string, bytes: Buffer): number => crc32(bytes.subarray(CHECKED_FROM), crc32(name));

function encode(name: string, { frames, overflowCount }: Contents): Buffer {
  const bytes = Buffer.allocUnsafe(frames.reduce((sum, { length }) => sum + 4 + length, HEADER_BYTES));
  bytes.set(MAGIC);
  let at = bytes.writeUInt32LE(overflowCount, CHECKED_FROM);
  for (const frame of frames) {
    at = bytes.writeUInt32LE(frame.length, at);
    bytes.set(frame, at);
    at += frame.length;
  }
  bytes.writeUInt32LE(checksumOf(name, bytes), MAGIC.length);
  return bytes;
}

function decode(name: string, bytes: Buffer): Contents | undefined {
  if (bytes.length < HEADER_BYTES || !MAGIC.equals(bytes.subarray(0, MAGIC.length))) return undefined;
  if (bytes.readUInt32LE(MAGIC.length) !== checksumOf(name, bytes)) return undefined;
  const frames: Uint8Array[] = [];
  for (let at = HEADER_BYTES; at < bytes.length; at += 4 + frames.at(-1)!.length)
    frames.push(bytes.subarray(at + 4, at + 4 + bytes.readUInt32LE(at)));
  return { frames, overflowCount: bytes.readUInt32LE(CHECKED_FROM) };
}

/** Reads several files at a time, since on S3 each takes a round trip. The results keep the order of the names. */
export async function readEach<T>(
  names: readonly string[],
  read: (name: string) => Promise<T>,
): Promise<Map<string, T>> {
  const results: T[] = [];
  for (let at = 0; at < names.length; at += READS_AT_ONCE)
    results.push(...(await Promise.all(names.slice(at, at + READS_AT_ONCE).map(read))));
  return new Map(names.map((name, at) => [name, results[at]!]));
}

/** A folder of small files, on a disk or on S3. A file appears whole, has a name that is new, and never changes. */
export class DurableFolder {
  readonly path: string;
  readonly #ports: Ports;

  constructor(ports: Ports, path: string) {
    this.#ports = ports;
    this.path = path;
  }

  async make(): Promise<void> {
    if (!isS3(this.path)) await this.#writing(() => this.#ports.disk.makeFolder(this.path));
  }

  /** The folder must have been made. */
  async names(): Promise<string[]> {
    if (!isS3(this.path)) return (await this.#ports.disk.namesIn(this.path)).sort();
    const paths = await (await this.#ports.storeFor(this.path)).contentsOf(this.path);
    return paths.map((path) => path.slice(this.path.length + 1)).sort();
  }

  /** Gives nothing for a file that is gone or damaged. */
  async read(name: string): Promise<Contents | undefined> {
    const bytes = await this.#bytesOf(name, Infinity);
    return bytes && decode(name, bytes);
  }

  /** A file's first frame, as far as it lies in the first `maxBytes`. Nothing checks it, so it may be damaged. */
  async peek(name: string, maxBytes: number): Promise<Uint8Array | undefined> {
    const rest = (await this.#bytesOf(name, maxBytes))?.subarray(HEADER_BYTES);
    return rest && rest.length >= 4 ? rest.subarray(4, 4 + rest.readUInt32LE(0)) : undefined;
  }

  async write(name: string, contents: Contents): Promise<void> {
    const [path, bytes] = [joinLocation(this.path, name), encode(name, contents)];
    if (isS3(path)) return (await this.#ports.storeFor(path)).put(path, bytes);
    const { disk, chance } = this.#ports;
    const temporary = `${path}.${chance.id()}.tmp`;
    let isPublished = false;
    try {
      await this.#writing(async () => {
        const file = await disk.create(temporary);
        await file.write(bytes).finally(() => file.close());
        isPublished = await disk.publish(temporary, path);
      });
    } finally {
      if (!isPublished) await disk.remove(temporary).catch(() => {});
    }
  }

  async remove(name: string): Promise<void> {
    const path = joinLocation(this.path, name);
    await (isS3(path) ? await this.#ports.storeFor(path) : this.#ports.disk).remove(path);
  }

  async #bytesOf(name: string, maxBytes: number): Promise<Buffer | undefined> {
    const path = joinLocation(this.path, name);
    try {
      const file = await (isS3(path)
        ? (await this.#ports.storeFor(path)).open(path, { end: maxBytes })
        : this.#ports.disk.open(path));
      return await file.read(0, Math.min(file.size, maxBytes)).finally(() => file.close());
    } catch (error) {
      if (isAbsent(error)) return undefined;
      throw error;
    }
  }

  #writing(write: () => Promise<void>): Promise<void> {
    return explainingDisk(this.path, "choose another 'checkpointDir'", write);
  }
}
