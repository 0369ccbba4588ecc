import { batchesOf } from '../../pipeline/flow.ts';
import type { Pulled } from '../../pipeline/loop.ts';
import type { BatchCursor } from '../../pipeline/read-position.ts';
import { RecordReader, sourceIn } from '../../pipeline/records.ts';
import type { Reads } from '../../plan/operators/combinations.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import type { OperatorInput } from './input.ts';

// Operators whose function gets many records at once.

type Returned = AsyncGenerator<unknown[] | Pulled>;

export async function* mapPartitions(operator: TaskOperator<'mapPartitions'>, input: OperatorInput): Returned {
  const { attempt, partition } = input;
  const fn = input.unpack(operator.fn);
  const records = new RecordReader(attempt, batchesOf(attempt, await input.parent()));
  try {
    const returned = await (operator.withIndex ? fn(partition, records) : fn(records));
    yield* sourceIn(returned, input.spec.method);
  } finally {
    await records.close();
  }
}

export async function* zipPartitions(operator: TaskOperator<'zipPartitions'>, input: OperatorInput<Reads>): Returned {
  const { attempt, split } = input;
  const readers: RecordReader<unknown>[] = [];
  try {
    for (const read of split) readers.push(new RecordReader(attempt, batchesOf(attempt, await input.parent(...read))));
    yield* sourceIn(await input.unpack(operator.fn)(...readers), 'zipPartitions');
  } finally {
    for (const reader of readers) await reader.close();
  }
}

/** Batches that the user may change or keep. With a size, all but the last have it. */
async function* rebatched(
  batches: AsyncIterable<unknown[]>,
  size: number | undefined,
  cursor: BatchCursor,
): AsyncGenerator<unknown[]> {
  let filling: unknown[] = [];
  for await (const batch of batches) {
    if (size === undefined) yield batch.slice();
    else {
      cursor.hold(batch.length);
      for (const record of batch) {
        cursor.advance(1);
        filling.push(record);
        if (filling.length < size) continue;
        yield filling;
        filling = [];
      }
      cursor.release();
    }
  }
  if (filling.length > 0) yield filling;
}

export async function* mapBatches(operator: TaskOperator<'mapBatches'>, input: OperatorInput): Returned {
  const { attempt } = input;
  const fn = input.unpack(operator.fn);
  const batches = batchesOf(attempt, await input.parent());
  for await (const batch of rebatched(batches, operator.size, attempt.position.cursor())) {
    yield* sourceIn(await fn(batch), 'mapBatches');
    await attempt.pace();
  }
}
