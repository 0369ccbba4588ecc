import { gzipSync } from 'node:zlib';
import type { FileReader } from '../ports/index.ts';
import type { SinkFile } from './contract.ts';

/** Small enough that a chunk's text and records die young, large enough that awaiting each costs nothing. */
export const CHUNK_BYTES = 64 << 10;
const WRITE_CHARACTERS = 256 << 10;

export async function* readRange(file: FileReader, start: number, end: number): AsyncGenerator<Buffer> {
  for (let position = start; position < end; position += CHUNK_BYTES) {
    yield file.read(position, Math.min(CHUNK_BYTES, end - position));
  }
}

/** Writes pieces of text as UTF-8. Gzip allows a file to be many members, so each block is compressed by itself. */
export async function writeText(
  pieces: AsyncIterable<string>,
  { gzip }: { readonly gzip?: boolean },
  file: SinkFile,
): Promise<void> {
  const write = (text: string): Promise<void> => {
    file.onText?.(text);
    return file.write(gzip ? gzipSync(text) : Buffer.from(text));
  };
  let block = '';
  for await (const piece of pieces) {
    if (block.length >= WRITE_CHARACTERS) {
      await write(block);
      block = '';
    }
    block += piece;
  }
  await write(block);
}
