import { resolve } from 'node:path';
import {
  checkOptions,
  checkValue,
  either,
  isBoolean,
  isNonEmptyString,
  isPositiveInteger,
  isString,
  listOf,
  recordOf,
} from '../check/index.ts';
import type { Numbering, ParentPartition } from '../protocol/plan.ts';
import { isSamePartitioning } from '../scheduler/plan.ts';
import type { Layout, PlanNode } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { isPartitionCount, MAX_PARTITIONS } from '../shuffle/partitioner.ts';
import { derive, following, narrow, packFunction } from './dataset.ts';
import type { Dataset } from './dataset.ts';
import { sliceOf } from './sources.ts';
import type { MapAsyncOptions, MapBatchesOptions, MapPartitionsOptions, PipeOptions } from './types.ts';

// Transformations without a shuffle.

type StepKind = 'map' | 'filter' | 'flatMap' | 'mapValues' | 'flatMapValues' | 'keyBy';

export function step(parent: Dataset, kind: StepKind, fn: unknown, method: string = kind): Dataset {
  const keepsKeys = kind === 'filter' || kind === 'mapValues' || kind === 'flatMapValues';
  return narrow(
    parent,
    method,
    { operator: { kind, method }, closures: { fn: packFunction(parent.scheduler, fn, method) } },
    keepsKeys,
  );
}

export function half(parent: Dataset, kind: 'keys' | 'values', method: string = kind): Dataset {
  return narrow(parent, method, { operator: { kind, method } });
}

export function mapAsync(parent: Dataset, fn: unknown, options: MapAsyncOptions = {}): Dataset {
  checkOptions('mapAsync()', options, { concurrency: isPositiveInteger });
  const closures = { fn: packFunction(parent.scheduler, fn, 'mapAsync') };
  return narrow(parent, 'mapAsync', {
    operator: { kind: 'mapAsync', concurrency: options.concurrency ?? 8 },
    closures,
  });
}

export function mapPartitions(
  parent: Dataset,
  fn: unknown,
  options: MapPartitionsOptions | undefined,
  { withIndex = false, barrier = false } = {},
): Dataset {
  const method = withIndex ? 'mapPartitionsWithIndex' : 'mapPartitions';
  checkOptions(`${method}()`, options, { preservesPartitioning: isBoolean });
  const closures = { fn: packFunction(parent.scheduler, fn, method) };
  return narrow(
    parent,
    method,
    { operator: { kind: 'mapPartitions', withIndex }, closures, barrier },
    options?.preservesPartitioning,
  );
}

export function mapBatches(parent: Dataset, fn: unknown, options: MapBatchesOptions = {}): Dataset {
  checkOptions('mapBatches()', options, { size: isPositiveInteger });
  const { size } = options;
  const closures = { fn: packFunction(parent.scheduler, fn, 'mapBatches') };
  return narrow(parent, 'mapBatches', {
    operator: { kind: 'mapBatches', size },
    closures,
    orderSensitive: size !== undefined,
  });
}

export function glom(parent: Dataset): Dataset {
  return narrow(parent, 'glom', { operator: { kind: 'glom' }, orderSensitive: true });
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
  return narrow(parent, 'pipe', { operator: { kind: 'pipe', ...spec } });
}

function numberedLayout(parent: Dataset, splitOf: (partition: number) => Numbering): Layout {
  return { ...following(parent), operator: { kind: 'numbered' }, orderSensitive: true, splitOf };
}

export function zipWithIndex(parent: Dataset): Dataset {
  return derive(parent.scheduler, 'zipWithIndex', [parent], async (run) => {
    const counted = countOf(parent.node) > 1 ? await run.runOnly(parent.node, { action: { kind: 'count' } }) : [];
    const counts = counted.flat() as number[];
    const firsts = [0];
    for (const count of counts) firsts.push(firsts.at(-1)! + count);
    return numberedLayout(parent, (at) => ({ first: firsts[at]!, step: 1, count: counts[at] }));
  });
}

export function zipWithUniqueId(parent: Dataset): Dataset {
  return derive(parent.scheduler, 'zipWithUniqueId', [parent], () =>
    numberedLayout(parent, (at) => ({ first: at, step: countOf(parent.node) })),
  );
}

/** The layout of an operator whose split is the parent partitions that it reads. */
function reading(
  kind: 'concat' | 'zip' | 'zipPartitions' | 'cartesian',
  parents: readonly PlanNode[],
  partitionCount: number,
  readsOf: (partition: number) => readonly ParentPartition[],
): Layout {
  if (partitionCount > MAX_PARTITIONS) {
    throw new RangeError(
      `An RDD would have ${partitionCount} partitions, and the limit is ${MAX_PARTITIONS}. Coalesce its inputs first.`,
    );
  }
  return { operator: { kind }, parents, partitionCount, readsOf, splitOf: readsOf };
}

const countOf = ({ layout }: PlanNode): number => layout.partitionCount;

/** Inputs that are partitioned alike stay so: each partition is theirs put together. */
export function union(scheduler: Scheduler, inputs: readonly Dataset[], method = 'union'): Dataset {
  return derive(scheduler, method, inputs, () => {
    const parents = inputs.map(({ node }) => node).filter((node) => countOf(node) > 0);
    const partitioning = parents[0]?.layout.partitioning;
    if (partitioning && parents.every(({ layout }) => isSamePartitioning(layout.partitioning, partitioning))) {
      return {
        ...reading('concat', parents, partitioning.partitionCount, (at) => parents.map((_, index) => [index, at])),
        partitioning,
      };
    }
    const starts = [0];
    for (const parent of parents) starts.push(starts.at(-1)! + countOf(parent));
    return reading('concat', parents, starts.at(-1)!, (at) => {
      const index = starts.findLastIndex((start) => start <= at);
      return [[index, at - starts[index]!]];
    });
  });
}

/** Each partition is a run of neighbouring partitions, so the order of the records is kept. */
export function coalesce(parent: Dataset, wanted: number): Dataset {
  checkValue('The partition count of coalesce()', wanted, isPartitionCount);
  return derive(parent.scheduler, 'coalesce', [parent], () => {
    const before = countOf(parent.node);
    const count = Math.min(wanted, before);
    return reading('concat', [parent.node], count, (at) => {
      const [start, end] = sliceOf(before, count, at);
      return Array.from({ length: end - start }, (_, index) => [0, start + index]);
    });
  });
}

function zippedLayout(method: 'zip' | 'zipPartitions', inputs: readonly Dataset[]): Layout {
  const parents = inputs.map(({ node }) => node);
  const counts = parents.map(countOf);
  if (new Set(counts).size > 1)
    throw new Error(
      `${method}() needs RDDs with the same number of partitions, but these have ${counts.join(' and ')}.`,
    );
  return {
    ...reading(method, parents, counts[0]!, (at) => parents.map((_, index) => [index, at])),
    orderSensitive: true,
  };
}

export function zip(left: Dataset, right: Dataset): Dataset {
  return derive(left.scheduler, 'zip', [left, right], () => zippedLayout('zip', [left, right]));
}

export function zipPartitions(inputs: readonly Dataset[], fn: unknown, options?: MapPartitionsOptions): Dataset {
  checkOptions('zipPartitions()', options, { preservesPartitioning: isBoolean });
  const { scheduler, node } = inputs[0]!;
  const closures = { fn: packFunction(scheduler, fn, 'zipPartitions') };
  const keepsKeys = options?.preservesPartitioning;
  return derive(scheduler, 'zipPartitions', inputs, () => ({
    ...zippedLayout('zipPartitions', inputs),
    closures,
    partitioning: keepsKeys ? node.layout.partitioning : undefined,
  }));
}

export function cartesian(left: Dataset, right: Dataset): Dataset {
  const parents = [left.node, right.node] as const;
  return derive(left.scheduler, 'cartesian', [left, right], () => {
    const width = countOf(parents[1]);
    return reading('cartesian', parents, countOf(parents[0]) * width, (at) => [
      [0, Math.floor(at / width)],
      [1, at % width],
    ]);
  });
}
