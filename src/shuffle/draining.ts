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

/** With `at`, and a loop of their own, numbers stay unboxed. */
function gather(array: readonly unknown[], positions: Uint32Array): unknown[] {
  if (typeof array.at(positions[0]!) === 'number') {
    const numbers = new Array<unknown>(positions.length);
    for (let i = 0; i < positions.length; i++) numbers[i] = array.at(positions[i]!);
    return numbers;
  }
  const gathered = new Array<unknown>(positions.length);
  for (let i = 0; i < positions.length; i++) gathered[i] = array.at(positions[i]!);
  return gathered;
}

/** Gives a function that cuts a buffer's pairs into batches: those at some positions, or else all as they are. */
export function cutterOf(
  task: RunningTask,
  { keys, values, bytes, weigh }: Buffered,
): (order?: Uint32Array) => Generator<Columns> {
  const { batchBytes, maxBatchRecords } = task.settings;
  let weights: Uint32Array | undefined;
  let totalWeight = keys.length;
  if (weigh && bytes > batchBytes) {
    weights = new Uint32Array(keys.length);
    totalWeight = 0;
    for (let index = 0; index < weights.length; index++) totalWeight += weights[index] = weigh(values[index]);
  }
  const batchWeight = Math.ceil((totalWeight * batchBytes) / Math.max(bytes, 1));
  return function* (order) {
    const count = (order ?? keys).length;
    for (let start = 0, end = 0; start < count; start = end) {
      const limit = Math.min(count, start + maxBatchRecords, start + batchWeight);
      if (!weights) end = limit;
      else for (let sum = 0; end < limit && sum < batchWeight; end++) sum += weights[order ? order[end]! : end]!;
      const positions = order?.subarray(start, end);
      yield positions
        ? { keys: gather(keys, positions), values: gather(values, positions) }
        : { keys: keys.slice(start, end), values: values.slice(start, end) };
    }
  };
}

/** Lets the records go, whoever still refers to the buffer. */
export function empty({ keys, values }: Buffered): void {
  keys.length = values.length = 0;
}

/** Cuts a buffer into batches, and empties it after the last. */
export function* batchesOfBuffer(task: RunningTask, buffered: Buffered): Generator<Columns> {
  yield* cutterOf(task, buffered)(buffered.order);
  empty(buffered);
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
