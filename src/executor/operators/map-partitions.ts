import { batchesOf } from '../../pipeline/flow.ts';
import type { Pulled } from '../../pipeline/loop.ts';
import { RecordReader, sourceIn } from '../../pipeline/records.ts';
import type { OperatorOf, ParentPartition } from '../../protocol/plan.ts';
import type { OperatorInput } from './input.ts';

// Operators whose function gets many records at once.

type UserFunction = (...args: unknown[]) => unknown;
type Returned = AsyncGenerator<unknown[] | Pulled>;

export async function* mapPartitions({ withIndex }: OperatorOf<'mapPartitions'>, input: OperatorInput): Returned {
  const { attempt, closure, partition } = input;
  const fn = closure<UserFunction>('fn');
  const records = new RecordReader(attempt, batchesOf(attempt, await input.parent()));
  try {
    const returned = await (withIndex ? fn(partition, records) : fn(records));
    yield* sourceIn(returned, withIndex ? 'mapPartitionsWithIndex' : 'mapPartitions');
  } finally {
    await records.close();
  }
}

export async function* zipPartitions(input: OperatorInput): Returned {
  const { attempt, closure, split } = input;
  const readers: RecordReader<unknown>[] = [];
  try {
    for (const read of split as ParentPartition[])
      readers.push(new RecordReader(attempt, batchesOf(attempt, await input.parent(...read))));
    yield* sourceIn(await closure<UserFunction>('fn')(...readers), 'zipPartitions');
  } finally {
    for (const reader of readers) await reader.close();
  }
}

/** Batches that the user may change or keep. With a size, all but the last have it. */
async function* rebatched(batches: AsyncIterable<unknown[]>, size: number | undefined): AsyncGenerator<unknown[]> {
  let filling: unknown[] = [];
  for await (const batch of batches) {
    if (size === undefined) yield batch.slice();
    else {
      for (const record of batch) {
        if (filling.push(record) < size) continue;
        yield filling;
        filling = [];
      }
    }
  }
  if (filling.length > 0) yield filling;
}

export async function* mapBatches({ size }: OperatorOf<'mapBatches'>, input: OperatorInput): Returned {
  const { attempt } = input;
  const fn = input.closure<UserFunction>('fn');
  for await (const batch of rebatched(batchesOf(attempt, await input.parent()), size)) {
    yield* sourceIn(await fn(batch), 'mapBatches');
    await attempt.pace();
  }
}
