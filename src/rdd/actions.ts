import { checkOptions, checkValue, isBoolean, isCount, isFunction, listOf } from '../check/index.ts';
import { cloneRecord } from '../codec/index.ts';
import { BestRecords } from '../pipeline/best.ts';
import { isThenable, refusePromise } from '../pipeline/misuse.ts';
import type { JobSpec } from '../scheduler/action-run.ts';
import type { ParcelMap } from '../scheduler/plan.ts';
import { act, ACTION_CHECKS } from './act.ts';
import { packFunction, packValue } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import type { ActionOptions } from './types.ts';

type Fold = (total: unknown, value: unknown) => unknown;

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

/** `flat` is several times slower. */
function concatenate(parts: unknown[][]): unknown[] {
  const all = parts[0] ?? [];
  for (const part of parts.slice(1)) for (const value of part) all.push(value);
  return all;
}

/** Merges on the driver, with the same refusal of promises as on the executors. */
const checked =
  (fn: Fold, method: string): Fold =>
  (total, value) => {
    const merged = fn(total, value);
    return isThenable(merged) ? refusePromise(merged, method) : merged;
  };

export function refuseEmpty(method: string): never {
  throw new Error(`the RDD is empty, so ${method}() has no answer.`);
}

export function collect(dataset: Dataset, options?: ActionOptions): Promise<unknown[]> {
  return oneJob(dataset, 'collect', options, { action: { kind: 'collect' } }, (records) => records);
}

export function total(dataset: Dataset, kind: 'count' | 'sum', options?: ActionOptions): Promise<number> {
  return oneJob(dataset, kind, options, { action: { kind } }, (totals) =>
    (totals as number[]).reduce((a, b) => a + b, 0),
  );
}

export async function reduce(dataset: Dataset, fn: Fold, options?: ActionOptions, method = 'reduce'): Promise<unknown> {
  const spec: JobSpec = { action: { kind: 'reduce' }, parcels: { fn: packFunction(dataset.scheduler, fn, method) } };
  return oneJob(dataset, method, options, spec, (totals) =>
    totals.length > 0 ? totals.reduce(checked(fn, method)) : refuseEmpty(method),
  );
}

export async function aggregate(
  dataset: Dataset,
  zero: unknown,
  add: Fold,
  merge: Fold,
  options?: ActionOptions,
  method = 'aggregate',
): Promise<unknown> {
  const { scheduler } = dataset;
  const parcels = {
    zero: packValue(scheduler, zero, `the zero value of ${method}()`),
    fn: packFunction(scheduler, add, method),
  };
  checkValue(`The merging function of ${method}()`, merge, isFunction);
  const start = cloneRecord(zero);
  return oneJob(dataset, method, options, { action: { kind: 'aggregate', method }, parcels }, (totals) =>
    totals.reduce(checked(merge, method), start),
  );
}

/** Tries one partition, then as many more as the records so far suggest, so that a few records cost a few tasks. */
export async function take(
  { scheduler, node }: Dataset,
  count: number,
  options?: ActionOptions,
  method = 'take',
): Promise<unknown[]> {
  checkValue(`The count passed to ${method}()`, count, isCount);
  return act(scheduler, method, options, async (run) => {
    const partitionCount = await run.prepare(node);
    let records: unknown[] = [];
    for (let next = 0; next < partitionCount && records.length < count;) {
      const wanted = count - records.length;
      const estimate = next === 0 ? 1 : Math.min(4 * next, Math.ceil((1.5 * wanted * next) / records.length));
      const partitions = Array.from({ length: Math.min(estimate, partitionCount - next) }, () => next++);
      records = concatenate([
        records,
        ...(await run.run(node, { action: { kind: 'take', count: wanted }, partitions })),
      ]);
    }
    return records.slice(0, count);
  });
}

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
  const [key, options] = typeof keyOrOptions === 'object' ? [undefined, keyOrOptions] : [keyOrOptions, lastOptions];
  if (typeof key === 'function' && key.length > 1) {
    throw new TypeError(`${method}() takes a function that gives a record's key, not one that compares two records.`);
  }
  const parcels: ParcelMap = key === undefined ? {} : { key: packFunction(dataset.scheduler, key, method) };
  return oneJob(dataset, method, options, { action: { kind: 'best', count, ascending, method }, parcels }, (pairs) => {
    const kept = new BestRecords(count, ascending);
    kept.offer(
      (pairs as unknown[][]).map(([sortKey]) => sortKey),
      (pairs as unknown[][]).map(([, record]) => record),
    );
    return finish(kept.sorted().values);
  });
}

export async function forEach(
  dataset: Dataset,
  kind: 'forEach' | 'forEachPartition',
  fn: unknown,
  options?: ActionOptions,
): Promise<void> {
  const parcels = { fn: packFunction(dataset.scheduler, fn, kind) };
  await oneJob(dataset, kind, options, { action: { kind }, parcels, hasEffects: true }, () => {});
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
  const parcels = { fn: packFunction(scheduler, fn, 'runJob') };
  return act(scheduler, 'runJob', common, async (run) => {
    const count = await run.prepare(node);
    const stray = asked?.find((partition) => partition >= count);
    if (stray !== undefined) throw new RangeError(`there is no partition ${stray}, since the RDD has ${count}.`);
    const partitions = asked && [...new Set(asked)];
    const results = concatenate(
      await run.run(node, { action: { kind: 'run' }, parcels, partitions, local, hasEffects: true }),
    );
    const byPartition = new Map(partitions?.map((partition, outputId) => [partition, results[outputId]]));
    return asked?.map((partition) => byPartition.get(partition)) ?? results;
  });
}
