import { compareKeys, sortedOrder } from '../codec/index.ts';
import { sizeOfColumns } from '../pipeline/flow.ts';
import type { Columns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { joined } from './arrays.ts';
import { BucketFile } from './bucket-file.ts';
import { batchesOfBuffer, drainBuffer } from './draining.ts';
import type { Buffered } from './draining.ts';

/** What sorting needs for each record, beyond the record. */
const SORT_BYTES_PER_RECORD = 32;

/** A stable sort by key. When memory runs out, it spills sorted runs and merges them. */
export async function* sortByKey(
  task: RunningTask,
  input: AsyncIterable<Columns>,
  ascending: boolean,
): AsyncGenerator<Columns> {
  let batches: Columns[] = [];
  let file: BucketFile | undefined;
  /** Buckets of the file, oldest first. */
  let runs: number[] = [];
  let nextRun = 0;

  const takeSorted = (): Buffered => {
    const keys = joined(batches.map((batch) => batch.keys));
    const values = joined(batches.map((batch) => batch.values));
    batches = [];
    return { keys, values, bytes: account.bytes, order: sortedOrder(keys, ascending) };
  };
  const writeRun = async (sorted: Iterable<Columns> | AsyncIterable<Columns>): Promise<number> => {
    file ??= await BucketFile.create(task, 'spill');
    const [run, before] = [nextRun++, file.writer.size];
    for await (const batch of sorted) {
      await file.append(run, batch);
      await task.pace();
    }
    await file.flush();
    task.metrics.spilledDiskBytes += file.writer.size - before;
    return run;
  };
  const spill = async (): Promise<void> => void runs.push(await writeRun(batchesOfBuffer(task, takeSorted())));
  const account = task.memory.openAccount(spill);
  const merged = (some: number[]): AsyncGenerator<Columns> =>
    merge(
      some.map((run) => file!.read(run)),
      ascending,
    );

  try {
    for await (const columns of input) {
      batches.push(columns);
      await account.resize(account.bytes + sizeOfColumns(columns) + columns.keys.length * SORT_BYTES_PER_RECORD);
    }
    await account.seal();
    if (runs.length === 0) return yield* drainBuffer(task, account, batchesOfBuffer(task, takeSorted()));

    account.spill = spill;
    await account.spillNow();
    const width = task.settings.maxMergeWidth;
    while (runs.length > width) {
      const fewer = [];
      for (let at = 0; at < runs.length; at += width) fewer.push(await writeRun(merged(runs.slice(at, at + width))));
      runs = fewer;
    }
    yield* merged(runs);
  } finally {
    account.close();
    await file?.remove();
  }
}

interface Cursor {
  readonly rank: number;
  readonly batches: AsyncGenerator<Columns>;
  batch: Columns;
  position: number;
}

/** Merges sorted runs. Of equal keys, those of the earlier run come first. */
async function* merge(runs: AsyncGenerator<Columns>[], ascending: boolean): AsyncGenerator<Columns> {
  const direction = ascending ? 1 : -1;
  const compare = (a: Cursor, b: Cursor): number =>
    direction * compareKeys(a.batch.keys[a.position], b.batch.keys[b.position]) || a.rank - b.rank;
  const heap: Cursor[] = [];
  for (const [rank, batches] of runs.entries()) {
    const first = await batches.next();
    if (!first.done) heap.push({ rank, batches, batch: first.value, position: 0 });
  }
  heap.sort(compare);

  while (heap.length > 0) {
    // As long as one of the runs' own batches, and so of about the right size.
    const length = heap[0]!.batch.keys.length;
    const out: Columns = { keys: [], values: [] };
    while (out.keys.length < length && heap.length > 0) {
      const least = heap[0]!;
      out.keys.push(least.batch.keys[least.position]);
      out.values.push(least.batch.values[least.position]);
      if (++least.position === least.batch.keys.length) {
        const next = await least.batches.next();
        if (!next.done) [least.batch, least.position] = [next.value, 0];
        else {
          const last = heap.pop()!;
          if (last !== least) heap[0] = last;
        }
      }
      siftDown(heap, compare);
    }
    yield out;
  }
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
