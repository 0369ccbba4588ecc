import { createGunzip } from 'node:zlib';
import { CHUNK_BYTES } from '../bytes.ts';
import { unreadable } from '../errors.ts';

export const isGzip = (path: string): boolean => /\.gz(ip)?$/i.test(path);

/** Inflates members until the input ends or a zero byte follows one. Returns what is left of the chunk at that point. */
async function* inflateMembers(
  first: Buffer,
  later: AsyncIterator<Buffer>,
  onUsed: (bytes: number) => void,
): AsyncGenerator<Buffer, Buffer> {
  const stream = createGunzip({ chunkSize: CHUNK_BYTES });
  let latest = first;
  let fedBytes = 0;
  // A chunk is fed only once the one before it has been used up, so that all that is left over lies in the latest.
  function feed(chunk: Buffer): void {
    latest = chunk;
    fedBytes += chunk.length;
    stream.write(chunk, (error) => {
      if (error || stream.destroyed || stream.bytesWritten < fedBytes) return;
      later.next().then(
        ({ done, value }) => (done ? stream.end() : feed(value)),
        (failure: Error) => stream.destroy(failure),
      );
    });
  }
  feed(first);
  let usedBytes = 0;
  for await (const chunk of stream) {
    onUsed(stream.bytesWritten - usedBytes);
    usedBytes = stream.bytesWritten;
    yield chunk;
  }
  return latest.subarray(latest.length - (fedBytes - stream.bytesWritten));
}

/** The rest of a chunk from its first byte that is not zero, or of a later chunk. Undefined at the end of the input. */
async function afterZeros(first: Buffer, later: AsyncIterator<Buffer>): Promise<Buffer | undefined> {
  for (let chunk: Buffer | undefined = first; chunk; chunk = (await later.next()).value) {
    const start = chunk.findIndex((byte) => byte !== 0);
    if (start >= 0) return chunk.subarray(start);
  }
  return undefined;
}

/** Every member of a gzip file. Left to itself, zlib takes zero padding for the end, and drops the members after it. */
export async function* gunzip(
  chunks: AsyncIterable<Buffer>,
  path: string,
  onProgress?: (bytes: number) => void,
): AsyncGenerator<Buffer> {
  let usedBytes = 0;
  const onUsed = (bytes: number): void => {
    usedBytes += bytes;
    onProgress?.(usedBytes);
  };
  const source = chunks[Symbol.asyncIterator]();
  try {
    let start: Buffer | undefined = (await source.next()).value ?? Buffer.alloc(0);
    while (start) {
      const leftOver: Buffer = yield* inflateMembers(start, source, onUsed);
      start = await afterZeros(leftOver, source);
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (typeof code !== 'string' || !code.startsWith('Z_')) throw error;
    throw unreadable(path, `it is cut short, damaged or not gzip (${message}). Fetch it again or rename it.`, error);
  }
}
