import type { Columns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import type { BufferAccount } from '../storage/task-memory.ts';
import { gather } from './arrays.ts';
import { BucketFile } from './bucket-file.ts';

export interface Buffered extends Columns {
  readonly bytes: number;
  /** The order in which to give the pairs, if not as they are. */
  readonly order?: Uint32Array;
}

export function batchLengthOf({ settings }: RunningTask, { keys, bytes }: Buffered): number {
  return Math.min(settings.maxBatchRecords, Math.ceil((keys.length * settings.batchBytes) / Math.max(bytes, 1)));
}

/** Empties the arrays in place, so that the records can be collected even if the buffer is still referred to. */
export function empty({ keys, values }: Buffered): void {
  keys.length = values.length = 0;
}

/** Cuts a buffer into batches, and empties it after the last. */
export function* batchesOfBuffer(task: RunningTask, buffered: Buffered): Generator<Columns> {
  const { keys, values, order } = buffered;
  const length = batchLengthOf(task, buffered);
  for (let start = 0; start < keys.length; start += length) {
    const positions = order?.subarray(start, start + length);
    yield positions
      ? { keys: gather(keys, positions), values: gather(values, positions) }
      : { keys: keys.slice(start, start + length), values: values.slice(start, start + length) };
  }
  empty(buffered);
}

/**
 * Gives out a full buffer's batches. If its memory is wanted meanwhile, as by the next buffer in the same attempt, the
 * rest goes to disk and is given from there.
 */
export async function* drainBuffer(
  task: RunningTask,
  account: BufferAccount,
  batches: Generator<Columns>,
): AsyncGenerator<Columns> {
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
