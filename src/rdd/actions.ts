import { checkOptions, checkValue, isBoolean, isCount, isObject, listOf } from '../check/index.ts';
import { cloneRecord, hashKey } from '../codec/index.ts';
import { BestRecords } from '../pipeline/best.ts';
import { ResultDecoder } from '../scheduler/data/result-decoder.ts';
import type { JobSpec } from '../scheduler/jobs/action-run.ts';
import { joined } from '../shuffle/arrays.ts';
import { act, ACTION_CHECKS } from './act.ts';
import { checkKeyFunction, type Dataset, packFunction, packValue } from './dataset.ts';
import { runInAnyOrder, sumInAnyOrder } from './hash-join.ts';
import { partitionerOf } from './partitioning.ts';
import { mapOf } from './result-map.ts';
import { countsOf, headOf } from './sql.ts';
import type { ActionOptions } from './types.ts';

/** An action of one job. `finish` gets what the tasks sent, in partition order. */
export function oneJob<T>(
  { scheduler, node }: Dataset,
  method: string,
  options: ActionOptions | undefined,
  spec: JobSpec,
  finish: (values: unknown[]) => T,
): Promise<T> {
  return act(scheduler, method, options, async (run) => finish(concatenate(await run.run(node, spec))));
}

/** Does what `parts.flat()` does, several times faster. */
const concatenate = (parts: unknown[][]): unknown[] => (parts.length === 1 ? parts[0]! : joined(parts));

/** For an optional argument in front of an action's options, which may stand in its place. */
export function optional<T>(
  given: T | ActionOptions | undefined,
  last: ActionOptions | undefined,
): [argument: T | undefined, options: ActionOptions | undefined] {
  return isObject.test(given) && last === undefined
    ? [undefined, given as ActionOptions]
    : [given as T | undefined, last];
}

export const onlyOf =
  (method: string) =>
  (records: unknown[]): unknown =>
    records.length > 0 ? records[0] : refuseEmpty(method);

export function refuseEmpty(method: string): never {
  throw new Error(`the RDD is empty, so ${method}() has no answer.`);
}

export function collect(dataset: Dataset, options?: ActionOptions): Promise<unknown[]> {
  return oneJob(dataset, 'collect', options, { action: { kind: 'collect' } }, (records) => records);
}

export function total(dataset: Dataset, kind: 'count' | 'sum', options?: ActionOptions): Promise<number> {
  const sumOf = (totals: unknown[][]): number => (totals.flat() as number[]).reduce((a, b) => a + b, 0);
  const counts = kind === 'count' ? countsOf(dataset) : undefined;
  if (counts) return oneJob(counts, kind, options, { action: { kind: 'sum' } }, (totals) => sumOf([totals]));
  return act(dataset.scheduler, kind, options, async (run) =>
    kind === 'count'
      ? sumOf(await runInAnyOrder(dataset, run, { kind }))
      : ((await sumInAnyOrder(dataset, run)) ?? sumOf(await run.run(dataset.node, { action: { kind } }))),
  );
}

/** Tries one partition, then as many more as the records so far suggest, so that a few records cost a few tasks. */
export async function take<T>(
  dataset: Dataset,
  method: string,
  count: number,
  options: ActionOptions | undefined,
  finish: (records: unknown[]) => T,
): Promise<T> {
  checkValue(`The count passed to ${method}()`, count, isCount);
  const { scheduler, node } = headOf(dataset, count);
  return act(scheduler, method, options, async (run) => {
    const partitionCount = await run.prepare(node);
    let records: unknown[] = [];
    for (let next = 0; next < partitionCount && records.length < count;) {
      const wanted = count - records.length;
      const estimate = next === 0 ? 1 : Math.min(4 * next, Math.ceil((1.5 * wanted * next) / records.length));
      const partitions = Array.from({ length: Math.min(estimate, partitionCount - next) }, (_, index) => next + index);
      next += partitions.length;
      records = concatenate([
        records,
        ...(await run.run(node, { action: { kind: 'take', count: wanted }, partitions, copies: 2 })),
      ]);
    }
    records.length = Math.min(records.length, count);
    return finish(records);
  });
}

/** To choose the best of the tasks' records, the driver makes about this many arrays of them. */
const COPIES_FOR_SORTING = 10;

/** The `key` of `top` and its like is optional, so their options may stand in its place. */
export type KeyOrOptions = ((record: never) => unknown) | ActionOptions | undefined;

export async function best<T>(
  dataset: Dataset,
  { method, count, ascending }: { method: string; count: number; ascending: boolean },
  keyOrOptions: KeyOrOptions,
  lastOptions: ActionOptions | undefined,
  finish: (records: unknown[]) => T,
): Promise<T> {
  checkValue(`The count passed to ${method}()`, count, isCount);
  const [key, options] = optional(keyOrOptions, lastOptions);
  checkKeyFunction(key, method);
  const packed = key === undefined ? undefined : packFunction(dataset.scheduler, key, method);
  const spec: JobSpec = { action: { kind: 'best', count, ascending, key: packed, method }, copies: COPIES_FOR_SORTING };
  return oneJob(dataset, method, options, spec, (pairs) => {
    const kept = new BestRecords(count, ascending);
    kept.offer(
      (pairs as unknown[][]).map(([sortKey]) => sortKey),
      (pairs as unknown[][]).map(([, record]) => record),
    );
    return finish(kept.sorted().values);
  });
}

export function collectAsMap(
  { scheduler, node }: Dataset,
  method: 'collectAsMap' | 'countByKey' | 'countByValue',
  options?: ActionOptions,
): Promise<Map<unknown, unknown>> {
  return act(scheduler, method, options, async (run) => {
    const batches = (await run.runEncoded(node, { action: { kind: 'collect' } })).flat();
    const decoder = new ResultDecoder(scheduler.ports.collector);
    const map = await mapOf(decoder, batches, { method, areKeysUnique: method !== 'collectAsMap' });
    await run.writeCheckpoints(node);
    return map;
  });
}

export async function lookup({ scheduler, node }: Dataset, key: unknown, options?: ActionOptions): Promise<unknown[]> {
  // Hashing refuses what cannot be a key.
  hashKey(key);
  const wanted = cloneRecord(key);
  const action = { kind: 'lookup', key: packValue(scheduler, wanted, 'the key passed to lookup()') } as const;
  return act(scheduler, 'lookup', options, async (run) => {
    const count = await run.prepare(node);
    const home = partitionerOf(node)?.getPartition(wanted);
    // A key for which the user's partitioner has no partition cannot have been shuffled into one.
    const partitions = home === undefined ? undefined : isCount.test(home) && home < count ? [home] : [];
    return concatenate(await run.run(node, { action, partitions }));
  });
}

export async function forEach(
  dataset: Dataset,
  kind: 'forEach' | 'forEachPartition',
  fn: unknown,
  options?: ActionOptions,
): Promise<void> {
  const action = { kind, fn: packFunction(dataset.scheduler, fn, kind) };
  await oneJob(dataset, kind, options, { action, hasEffects: true }, () => {});
}

export interface RunJobOptions extends ActionOptions {
  /** The partitions to run, in the order in which their results are wanted. Default: all. */
  readonly partitions?: readonly number[];
  /** Runs in the driver, where it may read the cache but stores nothing. It must need no shuffle. Default false. */
  readonly local?: boolean;
}

export async function runJob(
  { scheduler, node }: Dataset,
  fn: unknown,
  options: RunJobOptions = {},
): Promise<unknown[]> {
  checkOptions('runJob()', options, { partitions: listOf(isCount), local: isBoolean, ...ACTION_CHECKS });
  const { partitions: given, local, ...common } = options;
  const asked = given && [...given];
  const action = { kind: 'run', fn: packFunction(scheduler, fn, 'runJob') } as const;
  return act(scheduler, 'runJob', common, async (run) => {
    const count = await run.prepare(node);
    const stray = asked?.find((partition) => partition >= count);
    if (stray !== undefined) throw new RangeError(`there is no partition ${stray}, since the RDD has ${count}.`);
    const partitions = asked && [...new Set(asked)];
    const results = concatenate(await run.run(node, { action, partitions, local, hasEffects: true }));
    const byPartition = new Map(partitions?.map((partition, outputId) => [partition, results[outputId]]));
    return asked?.map((partition) => byPartition.get(partition)) ?? results;
  });
}
