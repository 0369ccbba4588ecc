import { compareKeys, sortedOrder } from '../codec/index.ts';
import { type Columns, sizeOfColumns } from '../pipeline/flow.ts';
import type { RunningTask } from '../storage/running-task.ts';
import { joined } from './arrays.ts';
import { batchesOfBuffer, type Buffered, drainBuffer } from './draining.ts';
import { SortedRuns } from './sorted-runs.ts';

/** What sorting needs for each record, beyond the record. */
const SORT_BYTES_PER_RECORD = 32;

/** A stable sort by key. When memory runs out, it spills sorted runs and merges them. */
export async function* sortByKey(
  task: RunningTask,
  input: AsyncIterable<Columns>,
  ascending: boolean,
): AsyncGenerator<Columns> {
  let batches: Columns[] = [];
  const runs = new SortedRuns(task, ascending ? compareKeys : (a, b) => compareKeys(b, a));

  const takeSorted = (): Buffered => {
    const keys = joined(batches.map((batch) => batch.keys));
    const values = joined(batches.map((batch) => batch.values));
    batches = [];
    return { keys, values, bytes: account.bytes, order: sortedOrder(keys, ascending) };
  };
  const spill = (): Promise<void> => runs.add(batchesOfBuffer(task, takeSorted()));
  const account = task.memory.openAccount(spill);

  try {
    for await (const columns of input) {
      batches.push(columns);
      await account.resize(account.bytes + sizeOfColumns(columns) + columns.keys.length * SORT_BYTES_PER_RECORD);
    }
    await account.seal();
    if (runs.isEmpty) return yield* drainBuffer(task, account, batchesOfBuffer(task, takeSorted()));

    account.spill = spill;
    await account.spillNow();
    yield* runs.merged();
  } finally {
    account.close();
    await runs.remove();
  }
}
