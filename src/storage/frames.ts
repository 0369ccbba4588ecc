import { crc32 } from 'node:zlib';
import type { FileReader, FileWriter } from '../ports/index.ts';

// Every scratch file is a series of frames: a CRC-32, then the bytes that it covers. Whoever wrote a file keeps the
// frames' positions, so a file that was cut short is as plain to see as one that was changed.

export const CHECKSUM_BYTES = 4;
const WRITE_BUFFER_BYTES = 256 * 1024;
const KEPT_BUFFER_BYTES = 4 * 1024 * 1024;

export interface Extent {
  readonly offset: number;
  readonly length: number;
}

/** Seeded with the frame's length, or a run of zeros would pass for a frame. */
const checksumOf = (bytes: Uint8Array): number => crc32(bytes, (bytes.length + CHECKSUM_BYTES) >>> 0);

/** Writes one frame at a time: `add` its parts, then await `endFrame`. */
export class FrameWriter {
  readonly #file: FileWriter;
  #buffer = Buffer.alloc(0);
  #filled = 0;
  #frameStart = 0;
  /** The bytes of the frames that have been ended. */
  size = 0;

  constructor(file: FileWriter) {
    this.#file = file;
  }

  /** Copies the bytes at once. */
  add(bytes: Uint8Array): void {
    const at = Math.max(this.#filled, this.#frameStart + CHECKSUM_BYTES);
    if (at + bytes.length > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(at + bytes.length, 2 * this.#buffer.length));
      this.#buffer.copy(larger, 0, 0, this.#filled);
      this.#buffer = larger;
    }
    this.#buffer.set(bytes, at);
    this.#filled = at + bytes.length;
  }

  async endFrame(): Promise<Extent> {
    const frame = this.#buffer.subarray(this.#frameStart, this.#filled);
    frame.writeUInt32LE(checksumOf(frame.subarray(CHECKSUM_BYTES)));
    const extent = { offset: this.size, length: frame.length };
    this.size += frame.length;
    this.#frameStart = this.#filled;
    if (this.#filled >= WRITE_BUFFER_BYTES) await this.flush();
    return extent;
  }

  append(bytes: Uint8Array): Promise<Extent> {
    this.add(bytes);
    return this.endFrame();
  }

  async flush(): Promise<void> {
    if (this.#filled === 0) return;
    await this.#file.write(this.#buffer.subarray(0, this.#filled));
    this.#filled = this.#frameStart = 0;
    if (this.#buffer.length > KEPT_BUFFER_BYTES) this.#buffer = Buffer.alloc(0);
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
  if (frame.readUInt32LE(0) !== checksumOf(bytes)) throw new Error('the file is corrupt');
  return bytes;
}
