import { resolve } from 'node:path';
import {
  checkOptions,
  checkValue,
  either,
  isBoolean,
  isCount,
  isFunction,
  isIntegerBetween,
  isNonEmptyString,
  isObject,
  isPositiveInteger,
  isString,
  listOf,
  oneOf,
  recordOf,
} from '../check/index.ts';
import type { UserFunction } from '../plan/operators/declaration.ts';
import { isPartitionCount } from '../plan/partitioner.ts';
import { MAX_DELAY_MS } from '../ports/node.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { chain, type Dataset, derive, packFunction, packValue } from './dataset.ts';
import type { MapAsyncOptions, MapBatchesOptions, MapPartitionsOptions, PipeOptions } from './types.ts';

// Transformations without a shuffle.

type UserStepKind = 'map' | 'filter' | 'flatMap' | 'mapValues' | 'flatMapValues' | 'keyBy';

export function step(parent: Dataset, kind: UserStepKind, fn: unknown, method: string = kind): Dataset {
  return chain(parent, method, { kind, fn: packFunction(parent.scheduler, fn, method) });
}

/** The first or the second half of each pair. */
export function half(parent: Dataset, kind: 'keys' | 'values', method: string = kind): Dataset {
  return chain(parent, method, { kind });
}

export function mapAsync(parent: Dataset, fn: unknown, options: MapAsyncOptions<never, unknown> = {}): Dataset {
  const kind = 'mapAsync';
  const { scheduler } = parent;
  checkOptions('mapAsync()', options, {
    concurrency: isPositiveInteger,
    retries: isCount,
    retryDelayMs: isIntegerBetween(1, MAX_DELAY_MS),
    rateLimit: isObject,
    onError: either(oneOf('fail', 'skip'), isFunction),
  });
  const { concurrency = 8, retries = 0, retryDelayMs = 100, rateLimit, onError = 'fail' } = options;
  if (rateLimit) {
    const where = "mapAsync()'s 'rateLimit'";
    checkOptions(where, rateLimit, { limit: isPositiveInteger, intervalMs: isPositiveInteger });
    for (const name of ['limit', 'intervalMs'] as const)
      checkValue(`The option '${name}' of ${where}`, rateLimit[name], isPositiveInteger);
  }
  const handler = typeof onError === 'function' && packValue(scheduler, onError, "the option 'onError' of mapAsync()");
  return chain(parent, kind, {
    kind,
    fn: packFunction(scheduler, fn, kind),
    onError: (handler as UserFunction<unknown[]> | false) || (onError === 'skip' ? onError : undefined),
    tuning: { concurrency, retries, retryDelayMs, rateLimit: rateLimit && scheduler.rateLimits.of(rateLimit) },
  });
}

export function mapPartitions(
  parent: Dataset,
  given: unknown,
  options: MapPartitionsOptions | undefined,
  { withIndex = false, barrier = false } = {},
): Dataset {
  const method = withIndex ? 'mapPartitionsWithIndex' : 'mapPartitions';
  checkOptions(`${method}()`, options, { preservesPartitioning: isBoolean });
  const fn = packFunction(parent.scheduler, given, method);
  const planning = { keepsPartitioner: options?.preservesPartitioning, isBarrier: barrier };
  return chain(parent, method, { kind: 'mapPartitions', fn, withIndex, planning });
}

export function mapBatches(parent: Dataset, fn: unknown, options: MapBatchesOptions = {}): Dataset {
  const kind = 'mapBatches';
  checkOptions('mapBatches()', options, { size: isPositiveInteger });
  return chain(parent, kind, { kind, fn: packFunction(parent.scheduler, fn, kind), size: options.size });
}

export function pipe(parent: Dataset, command: string | readonly string[], options: PipeOptions = {}): Dataset {
  checkValue(
    'The command passed to pipe()',
    command,
    either(isNonEmptyString, {
      expected: 'an array of strings: a program and its arguments',
      test: (value) => listOf(isString).test(value) && isNonEmptyString.test((value as string[])[0]),
    }),
  );
  checkOptions('pipe()', options, { cwd: isNonEmptyString, env: recordOf(isString) });
  const spec = structuredClone({ command, cwd: options.cwd && resolve(options.cwd), env: options.env });
  return chain(parent, 'pipe', { kind: 'pipe', ...spec });
}

export function numbered(parent: Dataset, method: 'zipWithIndex' | 'zipWithUniqueId'): Dataset {
  return chain(parent, method, { kind: 'numbered', planning: { isConsecutive: method === 'zipWithIndex' } });
}

export function union(scheduler: Scheduler, inputs: readonly Dataset[], method = 'union'): Dataset {
  return derive(scheduler, method, { kind: 'union' }, inputs);
}

export function coalesce(parent: Dataset, maxPartitions: number): Dataset {
  checkValue('The partition count of coalesce()', maxPartitions, isPartitionCount);
  return chain(parent, 'coalesce', { kind: 'coalesce', planning: { maxPartitions } });
}

export function pairs(inputs: [Dataset, Dataset], kind: 'zip' | 'cartesian'): Dataset {
  return derive(inputs[0].scheduler, kind, { kind }, inputs);
}

export function zipPartitions(inputs: readonly Dataset[], fn: unknown, options?: MapPartitionsOptions): Dataset {
  const kind = 'zipPartitions';
  checkOptions('zipPartitions()', options, { preservesPartitioning: isBoolean });
  const { scheduler } = inputs[0]!;
  const planning = { keepsPartitioner: options?.preservesPartitioning };
  return derive(scheduler, kind, { kind, fn: packFunction(scheduler, fn, kind), planning }, inputs);
}
