import { detached, estimateBatchSize } from '../codec/index.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { BucketFile, type PositionedPairs } from './bucket-file.ts';

type Compare = (a: unknown, b: unknown) => number;
type Batches = Iterable<PositionedPairs> | AsyncIterable<PositionedPairs>;

interface Run {
  /** The first key of each frame, so that a merge reads no frame before its turn. A frame may be one very large group. */
  readonly firstKeys: unknown[];
  read(frame: number): Promise<PositionedPairs>;
}

interface Cursor {
  readonly run: Run;
  /** Of equal keys, the one whose cursor has the lower number comes first. */
  readonly number: number;
  key: unknown;
  frame: number;
  /** The frame's pairs, once it has been read. */
  batch: PositionedPairs | undefined;
  index: number;
}

const sortKeysOf = ({ keys, positions }: PositionedPairs): unknown[] => positions ?? keys;

/** Sorted series of pairs in a spill file, and their merge. Pairs that have positions are sorted by those. */
export class SortedRuns {
  readonly #task: RunningTask;
  readonly #compare: Compare;
  #file: BucketFile | undefined;
  /** Oldest first. */
  #runs: Run[] = [];
  #nextBucket = 0;

  constructor(task: RunningTask, compare: Compare) {
    this.#task = task;
    this.#compare = compare;
  }

  get isEmpty(): boolean {
    return this.#runs.length === 0;
  }

  async add(sorted: Batches): Promise<void> {
    const run = await this.#write(sorted);
    if (run.firstKeys.length > 0) this.#runs.push(run);
  }

  /** All the pairs in order. Of equal keys, those of the earlier run come first. */
  async *merged(): AsyncGenerator<PositionedPairs> {
    const width = this.#task.settings.maxMergeWidth;
    while (this.#runs.length > width) {
      const fewer = [];
      for (let at = 0; at < this.#runs.length; at += width)
        fewer.push(await this.#write(this.#merge(this.#runs.slice(at, at + width))));
      this.#runs = fewer;
    }
    yield* this.#merge(this.#runs);
  }

  async remove(): Promise<void> {
    await this.#file?.remove();
  }

  async #write(sorted: Batches): Promise<Run> {
    const task = this.#task;
    this.#file ??= await BucketFile.create(task, 'spill');
    const file = this.#file;
    const bucket = this.#nextBucket++;
    const run: Run = { firstKeys: [], read: (frame) => file.readFrame(bucket, frame) };
    const before = file.writer.size;
    for await (const batch of sorted) {
      for (const frame of halvedToFit(batch, 2 * task.settings.batchBytes)) {
        run.firstKeys.push(detached(sortKeysOf(frame)[0]));
        await file.append(bucket, frame);
      }
      await task.pace();
    }
    await file.flush();
    task.metrics.spilledDiskBytes += file.writer.size - before;
    return run;
  }

  async *#merge(runs: readonly Run[]): AsyncGenerator<PositionedPairs> {
    const compareKeys = this.#compare;
    const compare = (a: Cursor, b: Cursor): number => compareKeys(a.key, b.key) || a.number - b.number;
    const heap = runs
      .map((run, number): Cursor => ({ run, number, key: run.firstKeys[0], frame: 0, batch: undefined, index: 0 }))
      .sort(compare);
    let out: PositionedPairs | undefined;
    while (heap.length > 0) {
      const least = heap[0]!;
      least.batch ??= await least.run.read(least.frame);
      const { keys, values, positions } = least.batch;
      out ??= { keys: [], values: [], positions: positions && [] };
      out.positions?.push(least.key as number);
      out.keys.push(keys[least.index]);
      out.values.push(values[least.index]);
      if (!advance(least)) {
        const last = heap.pop()!;
        if (last !== least) heap[0] = last;
      }
      siftDown(heap, compare);
      // A batch as long as the frame that is being read is of about the right size.
      if (out.keys.length < keys.length && heap.length > 0) continue;
      yield out;
      out = undefined;
    }
  }
}

/** Leaves a very large value in a batch of its own, so that reading its neighbours does not bring it into memory. */
function* halvedToFit(batch: PositionedPairs, maxBytes: number): Generator<PositionedPairs> {
  const { keys, values, positions } = batch;
  if (keys.length === 1 || estimateBatchSize(values) <= maxBytes) return yield batch;
  const half = keys.length >> 1;
  for (const range of [[0, half], [half]]) {
    const part = { keys: keys.slice(...range), values: values.slice(...range), positions: positions?.slice(...range) };
    yield* halvedToFit(part, maxBytes);
  }
}

/** Moves a cursor to its next pair, and says whether it has one. */
function advance(cursor: Cursor): boolean {
  const keys = sortKeysOf(cursor.batch!);
  if (++cursor.index < keys.length) {
    cursor.key = keys[cursor.index];
    return true;
  }
  cursor.batch = undefined;
  cursor.index = 0;
  cursor.key = cursor.run.firstKeys[++cursor.frame];
  return cursor.frame < cursor.run.firstKeys.length;
}

function siftDown(heap: Cursor[], compare: (a: Cursor, b: Cursor) => number): void {
  for (let parent = 0, child = 1; child < heap.length; parent = child, child = 2 * child + 1) {
    if (child + 1 < heap.length && compare(heap[child + 1]!, heap[child]!) < 0) child++;
    const sinking = heap[parent]!;
    if (compare(sinking, heap[child]!) < 0) return;
    heap[parent] = heap[child]!;
    heap[child] = sinking;
  }
}
