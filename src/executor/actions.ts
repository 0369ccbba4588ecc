import { keysEqual } from '../codec/index.ts';
import { loadSink } from '../io/index.ts';
import { BestRecords } from '../pipeline/best.ts';
import { batchesOf, type Columns, columnsOf, drain, type Flow, withStep } from '../pipeline/flow.ts';
import type { RecordFunction } from '../pipeline/loop.ts';
import { isThenable } from '../pipeline/misuse.ts';
import { RecordReader } from '../pipeline/records.ts';
import type { Unpack } from '../plan/packed.ts';
import type { Action, ActionOf } from '../protocol/plan.ts';
import type { Attempt } from './attempt.ts';
import { fold } from './operators/folds.ts';
import { refuseChangedCount } from './operators/positions.ts';
import { addToBuckets, addToMoments, addToSketch, noMoments } from './operators/summaries.ts';
import { savePart } from './save-part.ts';

type Callback = (argument: unknown) => unknown;

/** The values that a ResultTask sends to the driver, in batches. */
export async function* resultsOf(
  action: Action,
  attempt: Attempt,
  flow: Flow,
  unpack: Unpack,
): AsyncGenerator<unknown[]> {
  const method = 'method' in action ? action.method : action.kind;
  const summary = async (total: unknown, add: RecordFunction): Promise<unknown[]> => [
    (await drain(attempt, flow, { kind: 'fold', method, state: { total }, fns: [add] })).total,
  ];
  switch (action.kind) {
    case 'collect':
      return yield* batchesOf(attempt, flow);
    case 'take':
      return yield* take(action.count, batchesOf(attempt, flow));
    case 'count':
    case 'sum':
      return yield [(await drain(attempt, flow, { kind: action.kind, method, state: { total: 0 } })).total];
    case 'fold':
      return yield await fold(action, method, { attempt, unpack }, flow);
    case 'moments':
      return yield await summary(noMoments(), addToMoments(method));
    case 'histogram':
      return yield await summary(new Float64Array(action.edges.length - 1), addToBuckets(action.edges));
    case 'sketch':
      return yield await summary(new Uint8Array(2 ** action.indexBits), addToSketch(action.indexBits));
    case 'lookup':
      return yield* lookup(unpack(action.key), columnsOf(attempt, flow, method));
    case 'pick':
      return yield* pick(action, attempt.description.partitionId, batchesOf(attempt, flow));
    case 'best':
      return yield await best(action, attempt, flow, action.key && unpack(action.key));
    case 'sampleKeys':
      return yield await sampleKeys(
        action.count,
        batchesOf(attempt, withStep(attempt, flow, { kind: 'keys', method })),
      );
    case 'forEach':
      return await forEach(attempt, flow, unpack(action.fn));
    case 'forEachPartition':
      return void (await withRecords(attempt, flow, unpack(action.fn)));
    case 'run':
      return yield [await withRecords(attempt, flow, (records) => unpack(action.fn)(attempt.context, records))];
    case 'survey':
      return yield [await (await loadSink(action.format)).survey!.scan(batchesOf(attempt, flow), action.options)];
    case 'save':
      return yield [await savePart(action, attempt, flow)];
  }
}

async function* take(count: number, batches: AsyncIterable<unknown[]>): AsyncGenerator<unknown[]> {
  for await (const batch of batches) {
    yield batch.slice(0, count);
    count -= batch.length;
    if (count <= 0) return;
  }
}

async function* lookup(key: unknown, pairs: AsyncIterable<Columns>): AsyncGenerator<unknown[]> {
  for await (const { keys, values } of pairs) {
    const found = values.filter((_, index) => keysEqual(keys[index], key));
    if (found.length > 0) yield found;
  }
}

async function* pick(
  action: ActionOf<'pick'>,
  partition: number,
  batches: AsyncIterable<unknown[]>,
): AsyncGenerator<unknown[]> {
  const positions = action.positions.get(partition)!;
  let [seen, next] = [0, 0];
  for await (const batch of batches) {
    const picked = [];
    while (next < positions.length && positions[next]! < seen + batch.length)
      picked.push(batch[positions[next++]! - seen]);
    if (picked.length > 0) yield picked;
    seen += batch.length;
  }
  if (next < positions.length) refuseChangedCount('takeSample', partition);
}

async function best(
  action: ActionOf<'best'>,
  attempt: Attempt,
  flow: Flow,
  key: RecordFunction | undefined,
): Promise<unknown[]> {
  const { count, ascending, method } = action;
  const kept = new BestRecords(count, ascending);
  if (key) {
    const keyed = withStep(attempt, flow, { kind: 'keyBy', fn: key, method });
    for await (const { keys, values } of columnsOf(attempt, keyed, method)) kept.offer(keys, values);
  } else for await (const batch of batchesOf(attempt, flow)) kept.offer(batch, batch);
  const { keys, values } = kept.sorted();
  return keys.map((sortKey, index) => [sortKey, values[index]]);
}

/** Keeps evenly spaced keys, and halves them whenever there are twice as many as wanted. No random numbers are needed. */
async function sampleKeys(count: number, batches: AsyncIterable<unknown[]>): Promise<unknown[]> {
  let sample: unknown[] = [];
  let [seen, gap] = [0, 1];
  for await (const keys of batches) {
    for (let next = sample.length * gap; next < seen + keys.length; next = sample.length * gap) {
      sample.push(keys[next - seen]);
      if (sample.length === 2 * count) [sample, gap] = [sample.filter((_, index) => index % 2 === 0), gap * 2];
    }
    seen += keys.length;
  }
  return [seen, ...sample];
}

async function forEach(attempt: Attempt, flow: Flow, fn: Callback): Promise<void> {
  const cursor = attempt.position.cursor();
  for await (const batch of batchesOf(attempt, flow)) {
    cursor.hold(batch.length);
    let index = 0;
    try {
      for (; index < batch.length; index++) {
        cursor.advance(1);
        const returned = fn(batch[index]);
        if (isThenable(returned)) {
          await returned;
          attempt.check();
        }
        if (attempt.isDueToYield()) await attempt.pace();
      }
    } catch (error) {
      attempt.origins?.blame(error, batch, index);
      throw error;
    }
    cursor.release();
  }
}

async function withRecords(attempt: Attempt, flow: Flow, fn: Callback): Promise<unknown> {
  const records = new RecordReader(attempt, batchesOf(attempt, flow));
  try {
    return await fn(records);
  } finally {
    await records.close();
  }
}
