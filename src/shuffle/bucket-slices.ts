import { basename } from 'node:path';
import { decodeBatch } from '../codec/index.ts';
import type { FileReader } from '../ports/index.ts';
import { messageOf } from '../protocol/errors.ts';
import type { BucketPlace, BucketSlice, SliceFrames } from '../protocol/messages.ts';
import { type Extent, readFrame } from '../storage/frames.ts';
import type { BucketSource } from './bucket-list.ts';

/** With the frame that straddles its end, a slice mostly fits in one NATS message. */
export const SLICE_BYTES = 512 * 1024;

/** Where a bucket's frames lie in a map task's file. */
export async function extentsOf(file: FileReader, { size, offset, indexBytes }: BucketPlace): Promise<Extent[]> {
  if (indexBytes === 0) return [{ offset, length: size }];
  const numbers = (await decodeBatch(await readFrame(file, { offset, length: indexBytes }))) as number[];
  return Array.from({ length: numbers.length / 2 }, (_, at) => ({
    offset: numbers[2 * at]!,
    length: numbers[2 * at + 1]!,
  }));
}

/** A bucket in pieces that can be asked for one by one, and ahead of need, without knowing its frames. */
export function slicesOf({ status, size, offset, indexBytes, isWholeFile }: BucketSource): BucketSlice[] {
  const [{ executorId }, name] = [status, basename(status.path)];
  const slices: BucketSlice[] = [];
  for (let start = 0; start < size; start += SLICE_BYTES)
    slices.push({ executorId, name, size, offset, indexBytes, isWholeFile, start });
  return slices;
}

/** Reads slices in turn, until one cannot be read. */
export async function readSlices(
  slices: readonly BucketSlice[],
  open: (slice: BucketSlice) => Promise<FileReader>,
): Promise<SliceFrames> {
  const read: Buffer[][] = [];
  let failure: string | undefined;
  try {
    for (const slice of slices) {
      const file = await open(slice);
      read.push(await readSlice(file, slice).finally(file.close));
    }
  } catch (error) {
    failure = messageOf(error);
  }
  const lengths = read.map((frames) => frames.map(({ length }) => length));
  return { bytes: Buffer.concat(read.flat()), lengths, failure };
}

async function readSlice(file: FileReader, slice: BucketSlice): Promise<Buffer[]> {
  if (slice.isWholeFile) return [await file.read(slice.start, Math.min(SLICE_BYTES, slice.size - slice.start))];
  const frames: Buffer[] = [];
  let position = 0;
  for (const extent of await extentsOf(file, slice)) {
    if (position >= slice.start && position < slice.start + SLICE_BYTES) frames.push(await readFrame(file, extent));
    position += extent.length;
  }
  return frames;
}
