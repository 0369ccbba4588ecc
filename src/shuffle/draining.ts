import type { Columns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BufferAccount } from '../storage/task-memory.ts';
import { BucketFile } from './bucket-file.ts';

export interface Buffered extends Columns {
  readonly bytes: number;
  /** The order in which to give the pairs, if not as they are. */
  readonly order?: Uint32Array;
  /** The relative size of a value, where values differ much. */
  readonly weigh?: (value: unknown) => number;
}

/** Cuts a buffer into batches, and empties it after the last. */
export function* batchesOfBuffer(
  task: RunningTask,
  { keys, values, bytes, order, weigh }: Buffered,
): Generator<Columns> {
  const { batchBytes, maxBatchRecords } = task.settings;
  const totalWeight = weigh ? values.reduce<number>((sum, value) => sum + weigh(value), 0) : keys.length;
  const batchWeight = (totalWeight * batchBytes) / Math.max(bytes, 1);
  for (let position = 0; position < keys.length;) {
    const batch: Columns = { keys: [], values: [] };
    const end = Math.min(keys.length, position + maxBatchRecords);
    for (let weight = 0; position < end && weight < batchWeight; position++) {
      const index = order ? order[position]! : position;
      batch.keys.push(keys[index]);
      batch.values.push(values[index]);
      weight += weigh ? weigh(values[index]) : 1;
    }
    yield batch;
  }
  keys.length = values.length = 0;
}

/**
 * Gives out a full buffer's batches. If its memory is wanted meanwhile, as by the next buffer in the same attempt, the
 * rest goes to disk and is given from there.
 */
export async function* drainBuffer(
  task: RunningTask,
  account: BufferAccount,
  buffered: Buffered,
): AsyncGenerator<Columns> {
  const batches = batchesOfBuffer(task, buffered);
  let spilled = false;
  let file: BucketFile | undefined;
  account.spill = async () => {
    spilled = true;
    file = await BucketFile.create(task, 'spill');
    for (const batch of batches) {
      await file.append(0, batch);
      await task.pace();
    }
    await file.flush();
    task.metrics.spilledDiskBytes += file.writer.size;
  };
  try {
    while (!spilled) {
      const next = batches.next();
      if (next.done) return;
      yield next.value;
    }
    await account.settled();
    yield* file!.read(0);
  } finally {
    account.close();
    await file?.remove();
  }
}
