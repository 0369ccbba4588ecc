import { batchesOf } from '../../pipeline/flow.ts';
import { batchesIn, RecordReader } from '../../pipeline/records.ts';
import type { OperatorOf } from '../../protocol/plan.ts';
import type { OperatorInput } from './input.ts';

export async function* mapPartitions(
  { withIndex }: OperatorOf<'mapPartitions'>,
  input: OperatorInput,
): AsyncGenerator<unknown[]> {
  const { attempt, parcel, partition } = input;
  const fn = parcel<(...args: unknown[]) => unknown>('fn');
  const records = new RecordReader(attempt, batchesOf(attempt, await input.parent()));
  try {
    const returned = await (withIndex ? fn(partition, records) : fn(records));
    yield* batchesIn(attempt, returned, withIndex ? 'mapPartitionsWithIndex' : 'mapPartitions');
  } finally {
    await records.close();
  }
}
