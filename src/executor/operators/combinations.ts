import { estimateBatchSize } from '../../codec/index.ts';
import { batchesOf, type Columns } from '../../pipeline/flow.ts';
import type { Reads } from '../../plan/operators/combinations.ts';
import { FatalError } from '../../protocol/errors.ts';
import { BucketFile } from '../../shuffle/bucket-file.ts';
import type { OperatorInput } from './input.ts';

// Operators that read several input partitions, which their split lists.

async function* read(input: OperatorInput<Reads>, position: number): AsyncGenerator<unknown[]> {
  yield* batchesOf(input.attempt, await input.parent(...input.split[position]!));
}

export async function* concat(input: OperatorInput<Reads>): AsyncGenerator<unknown[]> {
  for (const position of input.split.keys()) yield* read(input, position);
}

export async function* zip(input: OperatorInput<Reads>): AsyncGenerator<Columns> {
  const right = read(input, 1);
  const uneven = (longer: string): never => {
    throw new FatalError(
      `zip() needs the same number of records in each partition, but in partition ${input.partition} the ${longer} RDD ` +
        'has more. Use zipWithIndex() and join() for RDDs that are laid out differently.',
    );
  };
  try {
    let spare: unknown[] = [];
    for await (let keys of read(input, 0)) {
      while (keys.length > 0) {
        if (spare.length === 0) spare = (await right.next()).value ?? uneven('first');
        const count = Math.min(keys.length, spare.length);
        yield { keys: keys.slice(0, count), values: spare.slice(0, count) };
        [keys, spare] = [keys.slice(count), spare.slice(count)];
      }
    }
    if (spare.length > 0 || !(await right.next()).done) uneven('second');
  } finally {
    await right.return(undefined);
  }
}

/** Computes the right partition once, and keeps it in memory or else on disk for each record of the left. */
export async function* cartesian(input: OperatorInput<Reads>): AsyncGenerator<Columns> {
  const { attempt } = input;
  let held: unknown[][] = [];
  let file: BucketFile | undefined;
  const account = attempt.memory.openAccount(async () => {
    const batches = held;
    held = [];
    file ??= await BucketFile.create(attempt, 'spill');
    const before = file.writer.size;
    for (const values of batches) await file.append(0, { keys: [], values });
    await file.flush();
    attempt.metrics.spilledDiskBytes += file.writer.size - before;
  });
  const paired = (key: unknown, values: unknown[]): Columns => ({
    keys: new Array<unknown>(values.length).fill(key),
    values,
  });
  try {
    for await (const batch of read(input, 1)) {
      held.push(batch);
      await account.resize(account.bytes + estimateBatchSize(batch));
    }
    for await (const batch of read(input, 0)) {
      for (const key of batch) {
        await account.settled();
        // Both are noted first, since a spill may move the held batches to the file while they are being given out.
        const [inMemory, spilled] = [held, file?.extentsOf(0).length ?? 0];
        if (file) for await (const { values } of file.read(0, spilled)) yield paired(key, values);
        for (const values of inMemory) yield paired(key, values);
      }
    }
  } finally {
    account.close();
    await file?.remove();
  }
}
