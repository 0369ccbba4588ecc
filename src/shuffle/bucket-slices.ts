import { decodeBatch } from '../codec/index.ts';
import type { FileReader } from '../ports/index.ts';
import type { BucketSlice, MapStatus } from '../protocol/messages.ts';
import { type Extent, readFrame } from '../storage/frames.ts';

/** With the frame that straddles its end, a slice mostly fits in one NATS message. */
const SLICE_BYTES = 512 * 1024;

export function indexOf({ indexOffsets }: MapStatus, bucket: number): Extent {
  return { offset: indexOffsets[bucket]!, length: indexOffsets[bucket + 1]! - indexOffsets[bucket]! };
}

/** Where a bucket's frames lie in a map task's file. */
export async function readIndex(file: FileReader, index: Extent): Promise<Extent[]> {
  const numbers = (await decodeBatch(await readFrame(file, index))) as number[];
  return Array.from({ length: numbers.length / 2 }, (_, at) => ({
    offset: numbers[2 * at]!,
    length: numbers[2 * at + 1]!,
  }));
}

/** A bucket in pieces that can be asked for one by one, and ahead of need, without knowing its frames. */
export function slicesOf(status: MapStatus, bucket: number): BucketSlice[] {
  const index = indexOf(status, bucket);
  return Array.from({ length: Math.ceil(status.sizes[bucket]! / SLICE_BYTES) }, (_, at) => ({
    path: status.path,
    index,
    start: at * SLICE_BYTES,
    end: (at + 1) * SLICE_BYTES,
  }));
}

export async function readBucketSlice(file: FileReader, { index, start, end }: BucketSlice): Promise<Buffer[]> {
  const frames: Buffer[] = [];
  let position = 0;
  for (const extent of await readIndex(file, index)) {
    if (position >= start && position < end) frames.push(await readFrame(file, extent));
    position += extent.length;
  }
  return frames;
}
