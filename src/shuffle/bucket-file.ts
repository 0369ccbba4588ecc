import { decodeBatch, encodeBriefly } from '../codec/index.ts';
import type { Columns } from '../pipeline/flow.ts';
import type { FileReader, FileWriter } from '../ports/index.ts';
import { messageOf } from '../protocol/errors.ts';
import { type Extent, FrameWriter, readFrame } from '../storage/frames.ts';
import type { RunningTask } from '../storage/running-task.ts';

const LENGTH_BYTES = 4;

/** Pairs that may have been spilled with their positions: numbers that rise in the order in which they first arrived. */
export interface PositionedPairs extends Columns {
  readonly positions?: number[];
}

/** A frame of pairs is the encoded keys, the values, and the positions if there are any, each behind its length. */
export async function decodeColumns(frame: Buffer): Promise<PositionedPairs> {
  const columns: unknown[][] = [];
  for (let at = 0; at < frame.length;) {
    const start = at + LENGTH_BYTES;
    at = start + frame.readUInt32LE(at);
    columns.push(await decodeBatch(frame.subarray(start, at)));
  }
  return { keys: columns[0]!, values: columns[1]!, positions: columns[2] as number[] | undefined };
}

/**
 * A temporary file of pairs in numbered buckets: a map task's output, or what a buffer spilled. The frames of different
 * buckets are interleaved as they come, so writing never has to merge.
 */
export class BucketFile {
  readonly path: string;
  readonly writer: FrameWriter;
  /** Pairs appended so far. */
  records = 0;
  readonly #task: RunningTask;
  readonly #file: FileWriter;
  readonly #extents = new Map<number, Extent[]>();
  #reader: FileReader | undefined;

  private constructor(task: RunningTask, path: string, file: FileWriter) {
    this.#task = task;
    this.path = path;
    this.#file = file;
    this.writer = new FrameWriter(file);
  }

  static async create(task: RunningTask, stem: string): Promise<BucketFile> {
    const { path, file } = await task.files.createScratch(`${stem}-${task.attemptId}`);
    return new BucketFile(task, path, file);
  }

  /** Those that have pairs, in ascending order. */
  get buckets(): number[] {
    return [...this.#extents.keys()].sort((a, b) => a - b);
  }

  extentsOf(bucket: number): readonly Extent[] {
    return this.#extents.get(bucket) ?? [];
  }

  async append(bucket: number, { keys, values, positions }: PositionedPairs): Promise<void> {
    const length = Buffer.allocUnsafe(LENGTH_BYTES);
    for (const column of positions ? [keys, values, positions] : [keys, values]) {
      const bytes = encodeBriefly(column);
      length.writeUInt32LE(bytes.length);
      this.writer.add(length);
      this.writer.add(bytes);
    }
    this.records += values.length;
    const extents = this.#extents.get(bucket) ?? [];
    this.#extents.set(bucket, extents);
    extents.push(await this.writer.endFrame());
  }

  /** Makes what was appended readable. */
  async flush(): Promise<void> {
    await this.writer.flush();
    this.#reader ??= await this.#task.files.open(this.path).catch(this.#unreadable);
  }

  async *read(bucket: number, frames = this.extentsOf(bucket).length): AsyncGenerator<PositionedPairs> {
    for (let frame = 0; frame < frames; frame++) yield this.readFrame(bucket, frame);
  }

  async readFrame(bucket: number, frame: number): Promise<PositionedPairs> {
    return decodeColumns(await readFrame(this.#reader!, this.extentsOf(bucket)[frame]!).catch(this.#unreadable));
  }

  async remove(): Promise<void> {
    this.#file.close();
    this.#reader?.close();
    await this.#task.files.remove(this.path);
  }

  readonly #unreadable = (error: unknown): never => {
    throw new Error(`Cannot read back the spill file ${this.path}: ${messageOf(error)}.`, { cause: error });
  };
}
