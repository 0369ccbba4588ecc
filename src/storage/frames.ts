import { crc32 } from 'node:zlib';
import type { FileReader, FileWriter } from '../ports/index.ts';

// Every scratch file is a series of frames: a CRC-32, then the bytes that it covers. Whoever wrote a file keeps the
// frames' positions, so a file that was cut short is as plain to see as one that was changed.

const CHECKSUM_BYTES = 4;
const WRITE_BUFFER_BYTES = 256 * 1024;

export interface Extent {
  readonly offset: number;
  readonly length: number;
}

/** Seeded with the frame's length, or a run of zeros would pass for a frame. */
const checksumOf = (parts: readonly Uint8Array[], length: number): number =>
  parts.reduce((sum, part) => (part.length > 0 ? crc32(part, sum) : sum), length >>> 0);

export class FrameWriter {
  readonly #file: FileWriter;
  #pending: Uint8Array[] = [];
  #flushedBytes = 0;
  /** Bytes appended so far. */
  size = 0;

  constructor(file: FileWriter) {
    this.#file = file;
  }

  /** Appends one frame made of the parts, which the caller must not change afterwards. */
  async append(...parts: Uint8Array[]): Promise<Extent> {
    const length = parts.reduce((sum, part) => sum + part.length, CHECKSUM_BYTES);
    const extent = { offset: this.size, length };
    const checksum = Buffer.allocUnsafe(CHECKSUM_BYTES);
    checksum.writeUInt32LE(checksumOf(parts, length));
    this.#pending.push(checksum, ...parts);
    this.size += length;
    if (this.size - this.#flushedBytes >= WRITE_BUFFER_BYTES) await this.flush();
    return extent;
  }

  async flush(): Promise<void> {
    if (this.#pending.length === 0) return;
    const bytes = Buffer.concat(this.#pending);
    this.#pending = [];
    this.#flushedBytes = this.size;
    await this.#file.write(bytes);
  }

  async finish(): Promise<void> {
    await this.flush();
    this.#file.close();
  }
}

export async function readFrame(file: FileReader, { offset, length }: Extent): Promise<Buffer> {
  const frame = await file.read(offset, length);
  if (frame.length < length) throw new Error('the file was cut short');
  const bytes = frame.subarray(CHECKSUM_BYTES);
  if (frame.readUInt32LE(0) !== checksumOf([bytes], length)) throw new Error('the file is corrupt');
  return bytes;
}
