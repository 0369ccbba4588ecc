import {
  ContentSample,
  decodeBatch,
  detachStrings,
  encodeBatch,
  encodeBriefly,
  estimateBatchSize,
  positions,
} from '../codec/index.ts';
import type { Tiers } from '../protocol/storage-level.ts';
import { type Extent, FrameWriter, readFrame } from './frames.ts';
import type { MemoryPool, Reservation } from './memory-pool.ts';
import type { OpenFiles } from './scratch.ts';

/** One batch of a block, as records or as bytes. A block is cut into the same batches in every tier. */
export type Piece = unknown[] | Uint8Array;

export interface MemoryCopy {
  readonly pieces: readonly Piece[];
  readonly pool: MemoryPool;
  readonly reservation: Reservation;
  readonly bytes: number;
  /** Some of its records as they were stored, if it holds objects. */
  readonly sample?: ContentSample;
}

export interface DiskCopy {
  readonly path: string;
  readonly extents: readonly Extent[];
  readonly bytes: number;
}

export interface Contents {
  memory?: MemoryCopy;
  disk?: DiskCopy;
  /** What the records take as objects, known from when they were written. */
  readonly objectBytes: number;
}

export const toBytes = (piece: Piece): Uint8Array => (Array.isArray(piece) ? encodeBatch(piece) : piece);
export const toRecords = async (piece: Piece): Promise<unknown[]> =>
  Array.isArray(piece) ? piece : decodeBatch(piece);

const [SAMPLED_PIECES, SAMPLED_RECORDS_PER_PIECE] = [4, 5];
const SAMPLE_OPTIONS = { budget: 64, publicOnly: true };

export function sampleOf(pieces: readonly Piece[]): ContentSample | undefined {
  if (!Array.isArray(pieces[0])) return undefined;
  const sample = new ContentSample(SAMPLE_OPTIONS);
  for (const piece of positions(pieces.length, SAMPLED_PIECES).map((at) => pieces[at] as unknown[]))
    for (const at of positions(piece.length, SAMPLED_RECORDS_PER_PIECE)) sample.add(piece.at(at));
  return sample;
}

/** A block's file is missing, cut short or changed. */
export class DamagedBlockError extends Error {}

export async function writeDiskCopy(
  files: OpenFiles,
  blockId: string,
  pieces: Iterable<Piece> | AsyncIterable<Piece>,
): Promise<DiskCopy> {
  const { path, file } = await files.createScratch(blockId);
  try {
    const writer = new FrameWriter(file);
    const extents: Extent[] = [];
    for await (const piece of pieces)
      extents.push(await writer.append(Array.isArray(piece) ? encodeBriefly(piece) : piece));
    await writer.finish();
    return { path, extents, bytes: writer.size };
  } catch (error) {
    file.close();
    await files.remove(path);
    throw error;
  }
}

export async function* readDiskCopy(
  files: OpenFiles,
  { path, extents }: DiskCopy,
  from = 0,
): AsyncGenerator<Uint8Array> {
  const damaged = (error: unknown): never => {
    throw new DamagedBlockError(`Cannot read the cached file ${path}.`, { cause: error });
  };
  const file = await files.open(path).catch(damaged);
  try {
    for (const extent of extents.slice(from)) yield await readFrame(file, extent).catch(damaged);
  } finally {
    file.close();
  }
}

export function readPieces(
  files: OpenFiles,
  { memory, disk }: Contents,
  from = 0,
): Iterable<Piece> | AsyncIterable<Piece> {
  return memory ? memory.pieces.slice(from) : readDiskCopy(files, disk!, from);
}

export interface UnrollTarget {
  readonly blockId: string;
  readonly tiers: Tiers;
  readonly files: OpenFiles;
  /** Absent for a level without memory. The caller releases the reservation unless it ends up in the contents. */
  readonly memory?: {
    readonly pool: MemoryPool;
    readonly reservation: Reservation;
    readonly startBytes: number;
    grow(toBytes: number): Promise<boolean>;
  };
}

/** The records of a partition that could not be cached. None of them is computed twice. */
export interface Uncached {
  readonly uncached: AsyncGenerator<unknown[]>;
}

const UNROLL_GROWTH = 1.5;
/** What a piece costs beyond its bytes. It also keeps the size of an empty block above zero. */
const PIECE_OVERHEAD_BYTES = 64;

/** Reads a partition into memory batch by batch, for as long as memory is granted, and else onto disk. */
export async function unroll(batches: AsyncGenerator<unknown[]>, target: UnrollTarget): Promise<Contents | Uncached> {
  const { blockId, tiers, files, memory } = target;
  const pieces: Piece[] = [];
  let objectBytes = PIECE_OVERHEAD_BYTES;
  const measured = (batch: unknown[]): unknown[] => {
    objectBytes += Math.ceil(estimateBatchSize(batch)) + PIECE_OVERHEAD_BYTES;
    return batch;
  };

  async function* everything<T>(convert: (piece: Piece) => T | Promise<T>): AsyncGenerator<T> {
    try {
      for (pieces.reverse(); pieces.length > 0;) yield convert(pieces.pop()!);
      memory?.pool.release(memory.reservation);
      for await (const batch of batches) yield convert(measured(batch));
    } finally {
      memory?.pool.release(memory.reservation);
      await batches.return(undefined);
    }
  }

  if (memory) {
    let bytes = PIECE_OVERHEAD_BYTES;
    // A budget too tight for the usual margins may still hold the block itself.
    const fits = async (wanted: number): Promise<boolean> => (await memory.grow(wanted)) || memory.grow(bytes);
    let fitting = await fits(memory.startBytes);
    while (fitting) {
      const next = await batches.next();
      if (next.done) {
        const { pool, reservation } = memory;
        return { memory: { pieces, pool, reservation, bytes, sample: sampleOf(pieces) }, objectBytes };
      }
      const batch = measured(next.value);
      if (tiers.objects) detachStrings(batch);
      const piece = tiers.objects ? batch : encodeBatch(batch);
      pieces.push(piece);
      bytes = tiers.objects ? objectBytes : bytes + piece.length + PIECE_OVERHEAD_BYTES;
      if (bytes > memory.reservation.bytes) fitting = await fits(Math.ceil(bytes * UNROLL_GROWTH));
    }
  }
  if (!tiers.disk) return { uncached: everything(toRecords) };
  const allPieces = everything((piece) => piece);
  return { disk: await writeDiskCopy(files, blockId, allPieces), objectBytes };
}
