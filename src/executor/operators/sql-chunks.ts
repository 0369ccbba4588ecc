// Records to chunks of columns and back. It runs on every executor, and needs no DuckDB.

import { estimateBatchSize } from '../../codec/index.ts';
import { DataError } from '../../io/index.ts';
import { batchesOf, type Columns, columnsOf } from '../../pipeline/flow.ts';
import type { TaskOperator } from '../../plan/operators/index.ts';
import { CHUNK_ROWS, type ChunkSlice, sizeOfVector, ValueError } from '../../sql/chunk.ts';
import { encodeRows } from '../../sql/encode.ts';
import type { OperatorInput } from './input.ts';

/** A slice on its way to a partition. */
export const pairOf = (partition: number, slice: ChunkSlice): Columns => ({
  keys: [partition],
  values: [slice],
  bytes: sizeOfVector(slice.vector),
});

/** A shuffle counts a slice as one record. This adds its other rows. */
export async function* countingRows(
  { attempt }: OperatorInput,
  metric: 'shuffleReadRecords' | 'shuffleWriteRecords',
  pairs: AsyncIterable<Columns>,
): AsyncGenerator<Columns> {
  for await (const columns of pairs) {
    for (const { from, to } of columns.values as ChunkSlice[]) attempt.metrics[metric] += to - from - 1;
    yield columns;
  }
}

/** Runs some work, and says whose values they are if it refuses any. */
export function explaining<T>(subject: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof ValueError ? new DataError(`${subject}: ${error.message}`) : error;
  }
}

export const badTable = (callSite: string): string => `The query at ${callSite} cannot read an RDD as a table`;

async function* encoded({ tuning }: TaskOperator<'sqlChunks'>, input: OperatorInput): AsyncGenerator<Columns> {
  const { attempt } = input;
  const maxBytes = 2 * attempt.settings.batchBytes;
  let [records, bytes] = [[] as unknown[], 0];
  function take(): Columns {
    const chunk = explaining(badTable(tuning.callSite), () => encodeRows(records));
    [records, bytes] = [[], 0];
    return pairOf(0, { ...chunk, from: 0, to: chunk.vector.length });
  }
  for await (const batch of batchesOf(attempt, await input.parent())) {
    const recordBytes = estimateBatchSize(batch) / batch.length;
    for (let from = 0; from < batch.length;) {
      const room = Math.min(CHUNK_ROWS - records.length, Math.ceil((maxBytes - bytes) / recordBytes));
      const taken = batch.slice(from, from + room);
      records = records.concat(taken);
      bytes += taken.length * recordBytes;
      from += taken.length;
      if (records.length === CHUNK_ROWS || bytes >= maxBytes) yield take();
    }
  }
  if (records.length > 0) yield take();
}

export const sqlChunks = (operator: TaskOperator<'sqlChunks'>, input: OperatorInput): AsyncIterable<Columns> =>
  countingRows(input, 'shuffleWriteRecords', encoded(operator, input));

export async function* slicesIn(input: OperatorInput, index?: number, partition?: number): AsyncGenerator<Columns> {
  yield* columnsOf(input.attempt, await input.parent(index, partition), input.spec.method);
}

export const sqlExchange = (input: OperatorInput): AsyncIterable<Columns> =>
  countingRows(input, 'shuffleReadRecords', slicesIn(input));

export async function* sqlRows(operator: TaskOperator<'sqlRows'>, input: OperatorInput): AsyncGenerator<unknown[]> {
  const { attempt } = input;
  const { Decoder } = await import('../../sql/decode.ts');
  const decoder = new Decoder(operator.options, attempt.services.ports.warn);
  const subject = `Cannot read the result of the query at ${operator.tuning.callSite}`;
  for await (const { values } of slicesIn(input)) {
    for (const slice of values as ChunkSlice[]) {
      const { from, to, vector } = slice;
      if (operator.isCounted) {
        yield [to - from];
        continue;
      }
      const stride = Math.ceil((vector.length * attempt.settings.batchBytes) / (1 + sizeOfVector(vector)));
      for (let start = from; start < to; start += stride)
        yield explaining(subject, () => decoder.values(slice, start, Math.min(to, start + stride)));
    }
  }
}
