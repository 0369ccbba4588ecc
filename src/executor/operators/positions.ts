import { batchesOf, type Columns } from '../../pipeline/flow.ts';
import type { Numbering } from '../../plan/operators/partitions.ts';
import { FatalError } from '../../protocol/errors.ts';
import type { OperatorInput } from './input.ts';

// Operators that go by a record's position in its partition.

/** For a partition that one job counted and the next found to be different. */
export function refuseChangedCount(method: string, partition: number): never {
  throw new FatalError(
    `${method}() counted the records of partition ${partition}, but computing it again gave another number. ` +
      'Make the functions before it repeatable, or checkpoint() the RDD first.',
  );
}

export async function* glom(input: OperatorInput): AsyncGenerator<unknown[]> {
  const records: unknown[] = [];
  for await (const batch of batchesOf(input.attempt, await input.parent()))
    for (const record of batch) records.push(record);
  yield [records];
}

export async function* numbered(input: OperatorInput<Numbering>): AsyncGenerator<Columns> {
  const { first, step, count } = input.split;
  let seen = 0;
  for await (const batch of batchesOf(input.attempt, await input.parent())) {
    if (seen + batch.length > (count ?? Infinity)) refuseChangedCount('zipWithIndex', input.partition);
    const pairs = { keys: batch.slice(), values: batch.map((_, index) => first + step * (seen + index)) };
    seen += batch.length;
    // The pairs come from the same input lines as the batch.
    const locator = input.attempt.origins?.locatorOf(batch);
    if (locator) input.attempt.origins!.note(pairs, locator);
    yield pairs;
  }
  if (seen < (count ?? 0)) refuseChangedCount('zipWithIndex', input.partition);
}
